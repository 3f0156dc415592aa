"""Timed packets through one gateway."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from palisade_bench.results import BenchError
from palisade_bench.workload import Packet
from palisade_lab import Gateway, Node

FLOWS = 4096
PACKETS = 2 * FLOWS
SOURCE_INTERFACE = "palisade-bench"  # the only one that source.h lets packets leave by


def compile_source(directory: Path, name: str = "packet_source") -> Path:
    program = directory / name.replace("_", "-")
    source = Path(__file__).with_name(f"{name}.c")
    subprocess.run(["cc", "-std=gnu11", "-O2", "-Wall", "-o", program, source], check=True)
    return program


class Sink:
    """Counts and discards what a gateway forwards, and lets its host's programs send."""

    def __init__(self, gateway: Gateway, node: Node) -> None:
        self._name, self._node = gateway.name, node
        gateway.host.ip(f"link property add dev eth0 altname {SOURCE_INTERFACE}")
        self._tools = ["iptables-legacy"]
        node.run(f"iptables-legacy -t raw -A PREROUTING -i {self._name} -j DROP")

    def take_ipv6(self) -> None:
        """All but the link's own messages."""
        forwarded = f"-i {self._name} ! -s fe80::/10 -m hl ! --hl-eq 255"
        self._node.run(f"ip6tables-legacy -t raw -A PREROUTING {forwarded} -j DROP")
        self._tools.append("ip6tables-legacy")

    def count(self) -> int:
        listings = (self._node.run(f"{tool} -t raw -L PREROUTING -nvx") for tool in self._tools)
        rules = (line.split() for listing in listings for line in listing.splitlines())
        return sum(int(words[0]) for words in rules if self._name in words)


class Route:
    """From a site's host, through its gateway, to a sink."""

    def __init__(self, source: str, gateway: Gateway, sink: Node, packets: int = PACKETS) -> None:
        self._source, self._gateway, self._packets = source, gateway, packets
        self._sink = Sink(gateway, sink)
        self._flows = ""

    def prepare(self, flows: Sequence[Packet], packets: int | None = None) -> None:
        """Chooses the flows, and lets neighbour discovery and connection tracking learn them."""
        self._flows, self._packets = _lines(flows), packets or self._packets
        self._gateway.host.run([self._source, str(self._packets // 2)], self._flows)

    def cost(self) -> float:
        """Microseconds for each packet. All of them must arrive."""
        return self._send(self._flows, expected=self._packets) / 1000

    def confirm_drops(self, flows: Sequence[Packet]) -> None:
        """Shows that the rules are in force: none of these may arrive."""
        self._send(_lines(flows), expected=0)

    def _send(self, flows: str, expected: int) -> float:
        before = self._sink.count()
        nanoseconds = float(self._gateway.host.run([self._source, str(self._packets)], flows))
        arrived = self._sink.count() - before
        if arrived != expected:
            raise BenchError(
                f"{self._gateway.name} forwarded {arrived} of {self._packets} packets, "
                f"not {expected}."
            )
        return nanoseconds


def _lines(flows: Sequence[Packet]) -> str:
    return "".join(" ".join(map(str, flow)) + "\n" for flow in flows)
