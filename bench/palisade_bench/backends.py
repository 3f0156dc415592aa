"""The agent's back ends, and the stock tool that each is compared with."""

from dataclasses import dataclass

from palisade_bench.results import BenchError
from palisade_lab import Gateway


@dataclass(frozen=True)
class Backend:
    name: str
    iptables: str  # the command that writes to the same part of the kernel

    @property
    def agent_options(self) -> list[str]:
        return ["--backend", self.name]

    def confirm(self, gateway: Gateway) -> None:
        if (found := gateway.snmp.get("palisadeBackend.0")) != self.name:
            raise BenchError(f"{gateway.name} enforces through {found!r}, not {self.name}.")


BACKENDS = {
    "nftables": Backend("nftables", "iptables-nft"),
    "iptables": Backend("iptables", "iptables-legacy"),
}
DEFAULT_BACKEND = "nftables"
