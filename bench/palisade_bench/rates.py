"""What the rate monitor costs a packet, and how well a guarantee holds on a full link."""

import random
from collections.abc import Iterator
from functools import partial
from ipaddress import IPv4Address
from socket import IPPROTO_UDP
from typing import NamedTuple

from palisade_bench import workload
from palisade_bench.bench import Bench
from palisade_bench.defences import SERVER, enforce
from palisade_bench.results import BenchError, Measure, Point, Target, interleave, ratios
from palisade_bench.route import PACKETS, Route, Sink, compile_source
from palisade_lab import Gateway, Node, crafted, eventually, sites
from palisade_lab.crafted import Ends

MEMORIES = (128, 1024, 16_384)  # KB
SOURCES = (256, 4096, 65_536)
ROOTS = 8  # KB: the tree before it grows

LINK, GUARANTEE, LIMIT = 40, 30, 10  # Mbit/s
FRAME, HEADERS = 1250, 42  # octets on the link, and those before the data
STREAM_RATE = GUARANTEE * 1_000_000 // (8 * FRAME)  # packets a second
STREAM, BULK, CAPPED, BARRED, UNKNOWN = 5060, 443, 873, 23, 7  # ports
MIX = (STREAM, BULK, CAPPED, BULK, BARRED, UNKNOWN)


def _forged(sources: int) -> list[workload.Packet]:
    """Sixteen to a /24, in no order, so that the most of them fill the largest tree."""
    first, server = IPv4Address("100.64.0.1"), IPv4Address(SERVER)
    numbers = random.Random(0).sample(range(sources), sources)
    return [
        workload.Packet(first + (n // 16 << 8 | n % 16), server, IPPROTO_UDP, 1024, 9)
        for n in numbers
    ]


def _reading(gateway: Gateway, name: str) -> int:
    """Of all the instances together."""
    return sum(int(str(value)) for value in gateway.snmp.walk(name).values())


def _has_grown(route: Route, gateway: Gateway) -> bool:
    route.cost()
    return _reading(gateway, "palisadeRateMonitorMemoryUsed") > ROOTS


def monitor(b: Bench) -> list[Measure]:
    source = b.lab.install(compile_source(b.scratch))
    memories = {f"kb{memory}": memory for memory in MEMORIES}
    with sites(b.lab, "plain", *memories, agent_options=b.backend.agent_options) as net:
        enforce(b, net["plain"], 1, "")
        for site, (name, memory) in enumerate(memories.items(), 2):
            enforce(b, net[name], site, f"rate_monitor: {{threshold: 10, memory: {memory}KB}}")
        routes = {
            name: Route(source, gateway, net.nodes["internet"])
            for name, gateway in net.gateways.items()
        }

        def sweep(sources: int) -> Iterator[Measure]:
            b.say(f"{sources:,} sources")
            flows, packets, rounds = (
                _forged(sources),
                max(PACKETS, sources),
                b.settings.short_rounds,
            )
            for route in routes.values():
                route.prepare(flows, packets)
            routes["plain"].cost()
            for name in memories:
                eventually(partial(_has_grown, routes[name], net[name]), "the tree to grow")
            before = {name: _reading(net[name], "palisadeRateMonitorPackets") for name in memories}
            costs = interleave({name: route.cost for name, route in routes.items()}, rounds)

            series = f"{sources:,} sources"
            yield Measure(f"monitor.{sources}", f"Plain packet, {series}", "µs", costs["plain"])
            for name, memory in memories.items():
                counted = _reading(net[name], "palisadeRateMonitorPackets") - before[name]
                if counted != rounds * packets:
                    raise BenchError(f"{name} counted {counted} of {rounds * packets} packets.")
                used = _reading(net[name], "palisadeRateMonitorMemoryUsed")
                yield Measure(
                    f"monitor.{sources}.{memory}",
                    f"  Monitored / plain rate, using {used:,} of {memory:,} KB",
                    "x",
                    ratios(costs["plain"], costs[name]),
                    Target(">=", 0.85),
                    point=Point("Monitored / plain packet rate", series, memory, "KB of memory"),
                )

        most = b.settings.sources
        sizes = sorted({min(each, most) for each in SOURCES})
        return [measure for sources in sizes for measure in sweep(sources)]


class Sample(NamedTuple):
    stream: float  # Mbit/s that arrived
    unjudged: int  # how far the rules' and the default's counters are from what was sent
    lost: int  # and those of the drops, from what did not arrive


class Contest:
    """A stream at its guaranteed rate, among five times as much of other rules' traffic."""

    def __init__(self, b: Bench, gateway: Gateway, site: int, sink: Node, guarantee: str) -> None:
        rules = (
            f"{{name: stream, service: udp/{STREAM}, action: accept{guarantee}}}",
            f"{{name: capped, service: udp/{CAPPED}, action: accept, limit: {LIMIT}Mbit}}",
            f"{{name: bulk, service: udp/{BULK}, action: accept}}",
            f"{{name: barred, service: udp/{BARRED}, action: drop}}",
        )
        enforce(b, gateway, site, f"bandwidth: {{links: {{wan: {LINK}Mbit}}}}", rules)
        Sink(gateway, sink)
        self._gateway, self._sink = gateway, sink
        self._seconds = max(1.0, b.settings.seconds)
        self._source = b.lab.install(compile_source(b.scratch, "load_source"))
        flows = (Ends(f"10.{site}.0.5", SERVER, 1024, port) for port in MIX)
        self._packets = "".join(f"{each.udp(bytes(FRAME - HEADERS)).hex()}\n" for each in flows)
        self._offer(100, 0.05)  # so that no packet of a sample waits for ARP

    def sample(self) -> Sample:
        with crafted.cable(self._sink, self._gateway.name) as far:
            judged, dropped = self._counts()
            sent = self._offer(STREAM_RATE * len(MIX), self._seconds)
            queues = partial(self._gateway.run, "tc -s qdisc show dev wan root")
            eventually(lambda: "backlog 0b" in queues(), "the queues to empty")
            arrived = far.receive_timed()
        judged_after, dropped_after = self._counts()
        if len(arrived) * FRAME * 8 < 0.9 * LINK * 1e6 * self._seconds:
            raise BenchError(f"the link of {self._gateway.name} was not full.")
        times = [time for time, packet in arrived if int.from_bytes(packet[22:24]) == STREAM]
        refused = sum(MIX[n % len(MIX)] in (BARRED, UNKNOWN) for n in range(sent))
        return Sample(
            (len(times) - 1) * FRAME * 8 / (times[-1] - times[0]) / 1e6 if times[1:] else 0,
            abs(sent - (judged_after - judged)),
            abs(sent - refused - len(arrived) - (dropped_after - dropped)),
        )

    def _offer(self, rate: int, seconds: float) -> int:
        printed = self._gateway.host.run([self._source, str(rate), str(seconds)], self._packets)
        return int(printed.split()[0])

    def _counts(self) -> tuple[int, int]:
        judged = "palisadeRulePackets", "palisadeDefaultDrops", "palisadeUntrackedDrops"
        dropped = (f"palisadeBandwidth{each}Drops" for each in ("Limit", "Queue", "LinkOther"))
        read = partial(_reading, self._gateway)
        return sum(map(read, judged)), sum(map(read, dropped))


def guarantee(b: Bench) -> list[Measure]:
    keys = {"guaranteed": f", guarantee: {GUARANTEE}Mbit", "unaided": ""}
    with sites(b.lab, *keys, agent_options=b.backend.agent_options) as net:
        trials = {
            name: Contest(b, net[name], site, net.nodes["internet"], keys[name]).sample
            for site, name in enumerate(keys, 1)
        }
        found = interleave(trials, b.settings.rounds)

    unaided, rates = ([each.stream for each in found[name]] for name in ("unaided", "guaranteed"))
    errors = [100 * abs(rate / GUARANTEE - 1) for rate in rates]
    both = found["guaranteed"] + found["unaided"]
    miscounted = [sum(each.unjudged + each.lost for each in both)]
    stream = f"Stream of {GUARANTEE} Mbit/s on a full link of {LINK}"
    return [
        Measure("guarantee.none", stream, "Mbit/s", unaided),
        Measure("guarantee.rate", "  With a guarantee", "Mbit/s", rates),
        Measure("guarantee.error", "  Away from its rate", "%", errors, Target("<=", 2)),
        Measure(
            "guarantee.miscounted", "Miscounted in all", "packets", miscounted, Target("<=", 0)
        ),
    ]
