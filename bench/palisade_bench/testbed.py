"""Two pairs of gateways with ESP, side by side: one that Palisade manages, and one set up by hand.

A guest is slow to start daemons, so all the experiments of a run share them.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from palisade_bench import throughput
from palisade_bench.backends import Backend
from palisade_bench.bench import Bench
from palisade_bench.link import Link, renew
from palisade_bench.results import BenchError
from palisade_bench.suites import StaticTunnel, Suite
from palisade_lab import Flow, Gateway, Lab, Network, sites
from palisade_lab.inside import stopwatch

PALISADE, BY_HAND = "Palisade", "by hand"


@dataclass(frozen=True)
class Pair:
    net: Network
    near: Gateway
    far: Gateway
    site: int  # the near one's; the far one has the next

    @property
    def ends(self) -> tuple[Gateway, Gateway]:
        return self.near, self.far

    def target(self, subnet: int = 0) -> str:
        return f"10.{self.site + 1}.{subnet}.5"

    def tunnel(self, suite: Suite, subnet: int = 0) -> StaticTunnel:
        far = f"10.{self.site + 1}.{subnet}.0/24"
        return StaticTunnel(suite, self.near.address, self.far.address, self.near.network, far)

    def meter(self, tool: throughput.Tool, seconds: float, subnet: int = 0) -> throughput.Meter:
        sender = throughput.LabHost(self.near.host)
        return throughput.Meter(tool, sender, self.target(subnet), seconds)

    def confirm(self, verdict: str, subnet: int = 0) -> None:
        """By a capture at the router between the two."""
        outcome = self.net.probe(Flow(f"10.{self.site}.0.5", self.target(subnet)))
        if outcome.verdict != verdict or not outcome.replied:
            raise BenchError(
                f"a ping from {self.near.name} to {self.target(subnet)} should go as {verdict} "
                f"and be answered: {outcome}."
            )


def timed_ip(gateway: Gateway, commands: Sequence[str]) -> float:
    argv, text = ["ip", "-batch", "-"], "\n".join(commands)
    return gateway.lab.call(stopwatch.command, gateway.machine, argv, text)


class Testbed:
    def __init__(self, net: Network) -> None:
        self.managed = Pair(net, net["paris"], net["oslo"], 1)
        self.by_hand = Pair(net, net["lyon"], net["bergen"], 3)
        self.pairs = {PALISADE: self.managed, BY_HAND: self.by_hand}
        self.links = {end.name: Link.to(end) for end in self.managed.ends}
        self._used = False
        for pair in self.pairs.values():
            throughput.send_single_packets(pair.near.host)

    def renew(self) -> None:
        """No rows and no SAs, but for any that charon still holds."""
        if self._used:
            for end in self.managed.ends:
                renew(end, self.links[end.name])
            self.flush()
        self._used = True

    def flush(self) -> None:
        for end in self.by_hand.ends:
            end.ip("xfrm policy flush", "xfrm state flush")

    @contextmanager
    def listening(self, tool: throughput.Tool) -> Iterator[None]:
        one, other = (throughput.LabHost(pair.far.host) for pair in self.pairs.values())
        with tool.listening(one), tool.listening(other):
            yield


@contextmanager
def _build(lab: Lab, backend: Backend) -> Iterator[Testbed]:
    plain = "lyon", "bergen"
    with sites(
        lab, "paris", "oslo", *plain, plain=plain, agent_options=backend.agent_options
    ) as net:
        backend.confirm(net["paris"])
        yield Testbed(net)


def of(bench: Bench) -> Testbed:
    testbed = bench.workshop.keep(
        (Testbed, bench.backend), lambda: _build(bench.lab, bench.backend)
    )
    testbed.renew()
    return testbed
