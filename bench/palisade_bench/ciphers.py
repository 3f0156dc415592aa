"""Throughput under each of ESP's algorithms, as a share of that in clear."""

from collections.abc import Iterator, Mapping, Sequence

from palisade_bench import pdus, suites, testbed
from palisade_bench.bench import Bench
from palisade_bench.results import Measure, Point, interleave, ratios
from palisade_bench.suites import StaticTunnel, Suite
from palisade_bench.testbed import BY_HAND, PALISADE, Testbed, timed_ip
from palisade_bench.throughput import LabHost

CLEAR = "clear"


def measure(bench: Bench) -> list[Measure]:
    """Each algorithm has a tunnel to a subnet of its own, so that all take turns in each round."""
    settings, tool, bed = bench.settings, bench.tool(), testbed.of(bench)
    chosen = suites.named(settings.ciphers)
    paths = {
        label(suite, name): (pair, subnet, pair.tunnel(suite, subnet))
        for subnet, suite in enumerate(chosen, 1)
        for name, pair in bed.pairs.items()
        if not why_not(suite, name)
    }
    bench.say(f"installing {len(paths)} tunnels")
    _install(bed, [tunnel for _, _, tunnel in paths.values()])
    bed.by_hand.confirm("clear")
    meters = {CLEAR: bed.by_hand.meter(tool, settings.seconds)}
    for key, (pair, subnet, _) in paths.items():
        pair.confirm("esp", subnet)
        meters[key] = pair.meter(tool, settings.seconds, subnet)
    with bed.listening(tool):
        rates = interleave(meters, settings.rounds, bench.say)
    for pair in bed.pairs.values():
        counters = suites.Counters(LabHost(pair.near), pair.far.address)
        for key, (owner, _, tunnel) in paths.items():
            if owner is pair:
                counters.confirm(tunnel.suite, meters[key].octets, tunnel.spi_out)
    return list(shares(chosen, rates, [PALISADE, BY_HAND]))


def _install(bed: Testbed, tunnels: Sequence[StaticTunnel]) -> None:
    both_ends = [*tunnels, *(tunnel.mirrored() for tunnel in tunnels)]
    for end in *bed.by_hand.ends, *bed.managed.ends:
        own = [tunnel for tunnel in both_ends if tunnel.local == end.address]
        if own and end.managed:
            binding = suites.binding(tunnel.rules(tunnel.action()) for tunnel in own)
            bed.links[end.name].send(pdus.of_rows([suites.allow_weak(), binding]))
        elif own:
            timed_ip(end, [line for tunnel in own for line in tunnel.commands()])


def label(suite: Suite, contender: str) -> str:
    return f"{suite.name}, {contender}"


def why_not(suite: Suite, contender: str) -> str:
    if not suite.cipher.kernel:
        return "absent from Linux"
    return "refused: packets could be forged" if suite.forgeable and contender == PALISADE else ""


def shares(
    chosen: Sequence[Suite], rates: Mapping[str, Sequence[float]], contenders: Sequence[str]
) -> Iterator[Measure]:
    """`rates` has CLEAR, and the label of each path that was measured."""
    yield Measure("ciphers.clear", "In clear", "Mbit/s", rates[CLEAR])
    for suite in chosen:
        plot = f"Throughput, with {'the algorithms of 2003' if suite.in_2003 else 'newer ones'}"
        for name in contenders if suite.cipher.kernel else contenders[:1]:
            title, absent = label(suite, name), why_not(suite, name)
            samples = rates.get(title, [])
            yield Measure(
                f"ciphers.{suite.name}.{'palisade' if name == PALISADE else 'hand'}",
                title if suite.cipher.kernel else suite.name,
                "% of clear",
                [100 * each for each in ratios(samples, rates[CLEAR])] if samples else [],
                point=Point(plot, name, suite.name),
                in_2003=suite.in_2003,
                absent=absent or ("" if samples else "this kernel cannot"),
            )
