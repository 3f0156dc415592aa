"""The time to install SAs, and one tunnel's throughput beside them, against their number."""

import time
from contextlib import closing
from ipaddress import IPv4Address
from typing import NamedTuple

from palisade.policy import reader
from palisade.services import Services
from palisade_bench import suites, testbed
from palisade_bench.bench import Bench
from palisade_bench.clocks import daemon_seconds
from palisade_bench.link import renew
from palisade_bench.results import BenchError, Measure, Point, Target, interleave, ratio
from palisade_bench.server import Server, require_ok
from palisade_bench.suites import MODERN, StaticTunnel
from palisade_bench.testbed import BY_HAND, PALISADE, Testbed, timed_ip
from palisade_bench.throughput import LabHost, Tool

TARGET = Target(">=", 0.95)
AXIS = "other SAs"
_KEYS = {PALISADE: "palisade", BY_HAND: "hand"}


class _Peer(NamedTuple):
    """No traffic goes to it."""

    address: str
    network: str


def _peers(count: int) -> list[_Peer]:
    address, network = IPv4Address("172.16.0.1"), IPv4Address("172.24.0.0")
    return [_Peer(str(address + n), f"{network + 256 * n}/24") for n in range(count)]


def _policy(peers: list[_Peer]) -> bytes:
    names = [f"peer{number}" for number in range(len(peers))]
    lines = [
        "version: 1",
        "gateways:",
        "  paris: {address: 192.0.2.1, networks: 10.1.0.0/24}",
        "  oslo: {address: 192.0.2.2, networks: 10.2.0.0/24}",
        "peers:",
        *(
            f"  {name}: {{address: {peer.address}, networks: {peer.network}}}"
            for name, peer in zip(names, peers, strict=True)
        ),
        "protections:",
        f"  manual: {{auth: static, esp: {MODERN.name}}}",
        "policies:",
        "  bench:",
        "    gateways: [paris, oslo]",
        "    rules:",
        *(
            f"      - {{name: to-{name}, from: paris, to: {name}, action: protect, with: manual}}"
            for name in (*names, "oslo")
        ),
    ]
    return "\n".join(lines).encode()


def measure(bench: Bench) -> list[Measure]:
    tool, bed = bench.tool(), testbed.of(bench)
    most = bench.settings.sas // 2
    pairs = sorted({1, *bench.settings.steps(most)[1:]})
    with bed.listening(tool):
        return [
            measure
            for count in pairs
            for measure in _beside(bench, bed, tool, _peers(count), judged=count in (1, most))
        ]


def _beside(
    bench: Bench, bed: Testbed, tool: Tool, peers: list[_Peer], *, judged: bool
) -> list[Measure]:
    settings, others = bench.settings, 2 * len(peers)
    bench.say(f"installing {others:,} other SAs")
    trials = {PALISADE: lambda: _apply(bench, bed, peers), BY_HAND: lambda: _by_hand(bed, peers)}
    times = interleave(trials, settings.long_rounds)
    for pair in bed.pairs.values():
        pair.confirm("esp")
        if (found := int(pair.near.run("ip xfrm state count").split()[-1])) != others + 2:
            raise BenchError(f"{pair.near.name} has {found:,} SAs, not {others + 2:,}.")

    bench.say("throughput")
    meters = {name: pair.meter(tool, settings.seconds) for name, pair in bed.pairs.items()}
    start, spent = time.perf_counter(), daemon_seconds([bed.managed.near])
    rates = interleave(meters, settings.short_rounds if judged else settings.rounds)
    busy = 100 * (daemon_seconds([bed.managed.near]) - spent) / (time.perf_counter() - start)
    for name, pair in bed.pairs.items():
        suites.Counters(LabHost(pair.near), pair.far.address).confirm(MODERN, meters[name].octets)

    beside = f"beside {others:,} SAs"
    measures = [
        Measure(
            f"sadb.{key}.{_KEYS[name]}.{others}",
            f"{plot}, {others:,} others, {name}",
            unit,
            samples,
            point=Point(plot, name, others, AXIS),
        )
        for key, plot, unit, found in (
            ("insert", "Installing all SAs", "s", times),
            ("rate", "A tunnel's throughput", "Mbit/s", rates),
        )
        for name, samples in found.items()
    ]
    target = TARGET if judged else None
    title = f"Throughput {beside}, Palisade / by hand"
    return [
        *measures,
        ratio(f"sadb.ratio.{others}", title, rates[PALISADE], rates[BY_HAND], target),
        Measure(f"sadb.agent.{others}", "  the agent's share of a CPU meanwhile", "%", [busy]),
    ]


def _apply(bench: Bench, bed: Testbed, peers: list[_Peer]) -> float:
    for end in bed.managed.ends:
        renew(end, bed.links[end.name])
    server = Server(bench.folder(), *bed.managed.ends)
    with closing(Services.open(server.environment)) as services:
        start = time.perf_counter()
        require_ok(services.apply(reader.parse(_policy(peers), "policy.yaml")))
        return time.perf_counter() - start


def _by_hand(bed: Testbed, peers: list[_Peer]) -> float:
    bed.flush()
    near, far = bed.by_hand.ends
    measured = bed.by_hand.tunnel(MODERN)
    others = [StaticTunnel(MODERN, near.address, at, near.network, net) for at, net in peers]
    commands = [line for tunnel in (*others, measured) for line in tunnel.commands()]
    return timed_ip(near, commands) + timed_ip(far, measured.mirrored().commands())
