"""What a forwarded packet costs under one rule and under many, beside a linear iptables list."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from palisade_bench import workload
from palisade_bench.backends import Backend
from palisade_bench.results import BenchError, Measure, Target, interleave, ratios
from palisade_bench.server import Server
from palisade_bench.workload import Rule
from palisade_lab import Gateway, Lab, Node, sites

FLOWS = 4096
PACKETS = 2 * FLOWS
SLOW_PACKETS = 256  # for the long list, where one can take a millisecond
SOURCE_INTERFACE = "palisade-bench"  # the only one that packet_source.c sends through


def measure(
    lab: Lab, backend: Backend, rules: Sequence[Rule], rounds: int, scratch: Path
) -> list[Measure]:
    policies = {"tree-one": (), "tree-many": rules, "list-one": (), "list-many": rules}
    source = lab.install(compile_source(scratch))
    plain = ["list-one", "list-many"]
    with sites(lab, *policies, plain=plain, agent_options=backend.agent_options) as net:
        routes = {}
        for site, (name, policy) in enumerate(policies.items(), start=1):
            _enforce(net[name], backend, site, policy, scratch)
            packets = SLOW_PACKETS if name == "list-many" else PACKETS
            routes[name] = Route(source, net[name], site, net.nodes["internet"], packets)
            routes[name].prepare(workload.near_misses(rules, packets // 2))
            if policy:
                routes[name].confirm_drops(policy[:: max(1, len(policy) // FLOWS)])
        costs = interleave({name: route.cost for name, route in routes.items()}, rounds)

    many = f"{len(rules):,} rules"
    return [
        Measure("packet.one", "Packet under 1 rule", "µs", costs["tree-one"]),
        Measure("packet.many", f"Packet under {many}", "µs", costs["tree-many"]),
        Measure(
            "packet.ratio",
            f"  {many} / 1 rule",
            "x",
            ratios(costs["tree-many"], costs["tree-one"]),
            Target("<=", 1.3),
        ),
        Measure("linear.one", f"Linear {backend.iptables}, 1 rule", "µs", costs["list-one"]),
        Measure("linear.many", f"Linear {backend.iptables}, {many}", "µs", costs["list-many"]),
        Measure(
            "linear.ratio", f"  {many} / 1 rule", "x", ratios(costs["list-many"], costs["list-one"])
        ),
    ]


def compile_source(directory: Path) -> Path:
    program = directory / "packet-source"
    source = Path(__file__).with_name("packet_source.c")
    subprocess.run(["cc", "-std=gnu11", "-O2", "-Wall", "-o", program, source], check=True)
    return program


def _enforce(
    gateway: Gateway, backend: Backend, site: int, rules: Sequence[Rule], scratch: Path
) -> None:
    if gateway.managed:
        backend.confirm(gateway)
        server = Server(Path(tempfile.mkdtemp(dir=scratch)), gateway)
        server.policy.write_text(workload.policy_file(gateway.name, site, rules))
        server.apply()
    else:
        gateway.run(f"{backend.iptables}-restore", workload.iptables_file(site, rules))


class Route:
    """From a site's host, through its gateway, to a sink that counts packets and discards them."""

    def __init__(
        self, source: str, gateway: Gateway, site: int, sink: Node, packets: int = PACKETS
    ) -> None:
        self._source, self._gateway, self._site, self._sink = source, gateway, site, sink
        self._packets = packets
        self._flows = ""
        gateway.host.ip(f"link property add dev eth0 altname {SOURCE_INTERFACE}")
        sink.run(f"iptables-legacy -t raw -A PREROUTING -i {gateway.name} -p udp -j DROP")

    def prepare(self, targets: Sequence[Rule]) -> None:
        """Chooses the flows, and lets neighbour discovery and connection tracking learn them."""
        self._flows = workload.flow_lines(targets, self._site)
        self._gateway.host.run([self._source, str(self._packets // 2)], self._flows)

    def cost(self) -> float:
        """Microseconds for each packet."""
        return self._send(self._flows, expected=self._packets) / 1000

    def confirm_drops(self, rules: Sequence[Rule]) -> None:
        """Shows that the rules are in force: packets that do match them must not arrive."""
        self._send(workload.flow_lines(rules, self._site), expected=0)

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
