"""Offers a gateway more and more packets, until it cannot forward them all."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from statistics import median
from typing import NamedTuple

from palisade_bench import captures, mixes, workload
from palisade_bench.bench import Bench
from palisade_bench.results import BenchError, Measure, Point, interleave
from palisade_bench.route import Sink, compile_source
from palisade_bench.server import Server
from palisade_lab import Gateway, Node, eventually, sites

RATES = (25_000, 50_000, 100_000, 200_000, 400_000, 800_000)
WARMING_RATE = 50_000
UNIT = "kpacket/s"


class Sample(NamedTuple):
    """In thousands of packets a second."""

    offered: float
    forwarded: float


class Loader:
    """The source has the first processor. The gateway works on the last, behind a queue that drops
    what it has no room for, as a network card's does."""

    def __init__(self, source: str, gateway: Gateway, sink: Node) -> None:
        cpus = [0] if gateway.lab.kernel == "guest" else sorted(os.sched_getaffinity(0))
        mask = f"{1 << cpus[-1] % 32:x}" + ",0" * (cpus[-1] // 32)
        gateway.run(["sh", "-c", f"echo {mask} > /sys/class/net/lan/queues/rx-0/rps_cpus"])
        self._command = ["taskset", "--cpu-list", str(cpus[0]), source]
        self._host, self._sink = gateway.host, Sink(gateway, sink)
        self._sink.take_ipv6()

    def prepare(self, packets: Sequence[bytes]) -> None:
        self._host.write("/run/load", "".join(f"{each.hex()}\n" for each in packets))

    def offer(self, rate: int, seconds: float) -> Sample:
        before = self._sink.count()
        command = ["sh", "-c", '"$@" < /run/load', "sh", *self._command, str(rate), str(seconds)]
        sent, elapsed = map(float, self._host.run(command).split())
        counts = [before]

        def drained() -> bool:
            counts.append(self._sink.count())
            return counts[-1] == counts[-2]

        eventually(drained, "the gateway's queue to empty")
        return Sample(sent / elapsed / 1000, (counts[-1] - before) / elapsed / 1000)


def measure(b: Bench) -> list[Measure]:
    with _gateways(b) as loaders:
        return [
            measure
            for key, (title, make) in mixes.MIXES.items()
            for measure in _sweep(b, loaders, f"load.{key}", title, make())
        ]


def replay(b: Bench) -> list[Measure]:
    assert b.settings.pcap
    packets, left_out = captures.read(b.settings.pcap)
    b.say(f"{len(packets):,} packets; {left_out:,} left out as not IP, or over the MTU")
    with _gateways(b) as loaders:
        return _sweep(b, loaders, "replay", b.settings.pcap.name, packets)


@contextmanager
def _gateways(b: Bench) -> Iterator[dict[str, Loader]]:
    source = b.lab.install(compile_source(b.scratch, "load_source"))
    names, options = ("palisade", "bare"), b.backend.agent_options
    with sites(b.lab, *names, plain=["bare"], agent_options=options) as net:
        b.backend.confirm(net["palisade"])
        rules, server = workload.make_rules(b.settings.rules), Server(b.folder(), net["palisade"])
        server.policy.write_text(workload.policy_file("palisade", 1, rules))
        server.apply()
        workload.confirm_enforced(net, rules[-1])
        yield {name: Loader(source, net[name], net.nodes["internet"]) for name in names}


def _sweep(
    b: Bench, loaders: Mapping[str, Loader], key: str, title: str, packets: Sequence[bytes]
) -> list[Measure]:
    b.say(title)
    seconds = b.settings.seconds
    for name, loader in loaders.items():
        loader.prepare(packets)
        # Neighbour discovery and connection tracking learn the flows.
        if not loader.offer(WARMING_RATE, seconds).forwarded:
            raise BenchError(f"the {name} gateway forwarded nothing of {title}.")

    measures, peaks = [], [0.0] * b.settings.rounds
    for rate in RATES:
        trials = {name: partial(each.offer, rate, seconds) for name, each in loaders.items()}
        found = interleave(trials, b.settings.rounds)
        samples = found["palisade"]
        curves = {
            "offered": [each.offered for each in samples],
            "forwarded": [each.forwarded for each in samples],
            "dropped": [max(0.0, each.offered - each.forwarded) for each in samples],
            "forwarded with no firewall": [each.forwarded for each in found["bare"]],
        }
        x = round(median(curves["offered"]) * 1000)
        for series, values in curves.items():
            point = Point(title, series, x, "packets offered a second")
            name = f"{key}.{rate}.{series.replace(' ', '_')}"
            measures.append(Measure(name, f"{title}: {series}", UNIT, values, point=point))
        peaks = [max(most, each.forwarded) for most, each in zip(peaks, samples, strict=True)]
    return [*measures, Measure(f"{key}.most", f"{title}: most forwarded", UNIT, peaks)]
