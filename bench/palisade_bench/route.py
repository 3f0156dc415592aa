"""Timed packets through one gateway."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from palisade_bench.results import BenchError
from palisade_bench.workload import Packet
from palisade_lab import Gateway, Node

FLOWS = 4096
PACKETS = 2 * FLOWS
SOURCE_INTERFACE = "palisade-bench"  # the only one that packet_source.c sends through


def compile_source(directory: Path, name: str = "packet_source") -> Path:
    program = directory / name.replace("_", "-")
    source = Path(__file__).with_name(f"{name}.c")
    subprocess.run(["cc", "-std=gnu11", "-O2", "-Wall", "-o", program, source], check=True)
    return program


class Route:
    """From a site's host, through its gateway, to a sink that counts packets and discards them."""

    def __init__(self, source: str, gateway: Gateway, sink: Node, packets: int = PACKETS) -> None:
        self._source, self._gateway, self._sink, self._packets = source, gateway, sink, packets
        self._flows = ""
        gateway.host.ip(f"link property add dev eth0 altname {SOURCE_INTERFACE}")
        sink.run(f"iptables-legacy -t raw -A PREROUTING -i {gateway.name} -j DROP")

    def prepare(self, flows: Sequence[Packet]) -> None:
        """Chooses the flows, and lets neighbour discovery and connection tracking learn them."""
        self._flows = _lines(flows)
        self._gateway.host.run([self._source, str(self._packets // 2)], self._flows)

    def cost(self) -> float:
        """Microseconds for each packet. All of them must arrive."""
        return self._send(self._flows, expected=self._packets) / 1000

    def confirm_drops(self, flows: Sequence[Packet]) -> None:
        """Shows that the rules are in force: none of these may arrive."""
        self._send(_lines(flows), expected=0)

    def _send(self, flows: str, expected: int) -> float:
        before = self._arrivals()
        nanoseconds = float(self._gateway.host.run([self._source, str(self._packets)], flows))
        arrived = self._arrivals() - before
        if arrived != expected:
            raise BenchError(
                f"{self._gateway.name} forwarded {arrived} of {self._packets} packets, "
                f"not {expected}."
            )
        return nanoseconds

    def _arrivals(self) -> int:
        lines = self._sink.run("iptables-legacy -t raw -L PREROUTING -nvx").splitlines()
        return next(int(line.split()[0]) for line in lines if self._gateway.name in line.split())


def _lines(flows: Sequence[Packet]) -> str:
    return "".join(" ".join(map(str, flow)) + "\n" for flow in flows)
