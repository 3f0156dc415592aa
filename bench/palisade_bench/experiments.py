"""Every experiment. A new one is a module with a function of a `Bench`, and a line here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from palisade.errors import quote, suggest
from palisade_bench import (
    change,
    checking,
    ciphers,
    compilation,
    console,
    defences,
    deployment,
    filters,
    fleet,
    forwarding,
    ike,
    load,
    memory,
    pushing,
    rates,
    remote,
    sadb,
    scaling,
    ssh,
    static_sa,
    suites,
    tables,
    workload,
)
from palisade_bench.backends import BACKENDS, DEFAULT_BACKEND
from palisade_bench.bench import Bench
from palisade_bench.results import BenchError, Measure
from palisade_bench.settings import Settings

BOTH = tuple(BACKENDS)
ONE = (DEFAULT_BACKEND,)  # for those that take long, and spend little of it in the back end


class Place(StrEnum):
    SERVER = "server"  # it needs no gateway
    HOST = "host"  # a lab, on the host's kernel if it may make namespaces
    IPSEC = "ipsec"  # a lab with ESP: in a guest, if the host's kernel has none
    REMOTE = "remote"  # the two hosts of --between


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    measure: Callable[[Bench], list[Measure]]
    place: Place = Place.HOST
    backends: tuple[str, ...] = ONE  # unless others are named
    throughput: bool = False  # whether it needs netperf or iperf3 on this machine
    needs: str = ""  # a setting without which it is left out
    in_2003: str = ""


def _rules(b: Bench) -> list[workload.Rule]:
    return workload.make_rules(b.settings.rules)


def _large(b: Bench) -> list[workload.Rule]:
    return workload.make_rules(b.settings.memory_rules - 1)


def _packet(b: Bench) -> list[Measure]:
    return forwarding.measure(b.lab, b.backend, _rules(b), b.settings.short_rounds, b.scratch)


def _large_packet(b: Bench) -> list[Measure]:
    return forwarding.measure_large(b.lab, b.backend, _large(b), b.settings.short_rounds, b.scratch)


def _classbench(b: Bench) -> list[Measure]:
    assert b.settings.classbench
    folder, rounds = b.settings.classbench, b.settings.short_rounds
    return forwarding.measure_classbench(b.lab, b.backend, folder, rounds, b.scratch)


def _deployment(b: Bench) -> list[Measure]:
    return deployment.measure(b.lab, b.backend, _rules(b), b.settings.rounds, b.scratch)


def _change(b: Bench) -> list[Measure]:
    return change.measure(b.lab, b.backend, _rules(b), b.settings.short_rounds, b.scratch)


def _memory(b: Bench) -> list[Measure]:
    return memory.measure(b.lab, b.backend, _large(b), b.scratch)


def _fleet(b: Bench) -> list[Measure]:
    return fleet.measure(b.lab, b.backend, b.settings.gateways, b.settings.rounds, b.scratch)


def _console(b: Bench) -> list[Measure]:
    views = 7 * b.settings.rounds
    return console.measure(b.lab, b.backend, b.settings.watched, _rules(b), views, b.scratch)


def _compile(b: Bench) -> list[Measure]:
    return compilation.measure(b.settings.spokes, b.settings.rounds, b.scratch)


def _check(b: Bench) -> list[Measure]:
    assert b.settings.classbench
    return checking.measure(b.settings.classbench, b.settings.rounds, b.scratch)


EXPERIMENTS = (
    Experiment("packet", "A packet's cost", _packet, backends=BOTH),
    Experiment("large", "A packet's cost under a large policy", _large_packet, backends=BOTH),
    Experiment(
        "classbench",
        "A packet's cost under ClassBench sets",
        _classbench,
        backends=BOTH,
        needs="classbench",
    ),
    Experiment("normalizer", "The normalizer's cost", defences.normalizer),
    Experiment("syn-guard", "Trusted connections in a SYN flood", defences.syn_guard),
    Experiment("rate-monitor", "The rate monitor's cost", rates.monitor),
    Experiment("guarantee", "A guaranteed stream on a full link", rates.guarantee),
    Experiment("load", "Offered and forwarded packets", load.measure),
    Experiment("replay", "A capture's packets, offered and forwarded", load.replay, needs="pcap"),
    Experiment("deployment", "A deployment, beside a script", _deployment),
    Experiment("change", "One more rule", _change, backends=BOTH),
    Experiment("memory", "The agent's memory", _memory, backends=BOTH),
    Experiment("fleet", "A change to a fleet", _fleet),
    Experiment("console", "The console's pages", _console),
    Experiment("compile", "Compiling a hub and its spokes", _compile, Place.SERVER, ()),
    Experiment("check", "Checking ClassBench sets", _check, Place.SERVER, (), needs="classbench"),
    Experiment("push", "A push, beside a C client", pushing.measure),
    Experiment("scale", "Ten times the rules", scaling.measure),
    Experiment("tables", "Setting and walking rows over SNMPv3", tables.measure),
    Experiment(
        "filters",
        "Filters that never match",
        filters.measure,
        throughput=True,
        in_2003="100 of the slowest filters still let 1 Gbit/s through.",
    ),
    Experiment("ciphers", "Throughput by algorithm", ciphers.measure, Place.IPSEC, throughput=True),
    Experiment("sadb", "A tunnel beside other SAs", sadb.measure, Place.IPSEC, throughput=True),
    Experiment("ike", "First packet to working tunnel", ike.measure, Place.IPSEC),
    Experiment("static", "Static SAs from the server", static_sa.measure, Place.IPSEC),
    Experiment(
        "path", "Throughput between two hosts", remote.path, Place.REMOTE, (), needs="between"
    ),
    Experiment(
        "host-filters", "Filters on a host", remote.host_filters, Place.REMOTE, (), needs="between"
    ),
    Experiment(
        "host-ciphers",
        "Algorithms between two hosts",
        remote.host_ciphers,
        Place.REMOTE,
        (),
        needs="between",
    ),
)


def rank(name: str) -> int:
    """An experiment's place in reports."""
    names = [each.name for each in EXPERIMENTS]
    return names.index(name) if name in names else len(names)


def choose(
    only: Sequence[str],
    skip: Sequence[str],
    settings: Settings,
    say: Callable[[str], None] = lambda _: None,
) -> list[Experiment]:
    """A name is an experiment's or a place's. With none, all are run in the lab; but on the user's
    hosts only the one that changes nothing."""
    known = [*(each.name for each in EXPERIMENTS), *map(str, Place)]
    for name in *only, *skip:
        if name not in known:
            mend = suggest(name, known, "`palisade bench --list` names them all.")
            raise BenchError(f"there is no experiment or place {quote(name)}.\n{mend}")
    if settings.enrolled and not settings.between:
        raise BenchError("--enrolled names the hosts of --between.\nGive both.")
    suites.named(settings.ciphers)
    for host in settings.between or ():
        ssh.parse(host)
    asked = only or (["path"] if settings.between else list(Place))
    chosen = []
    for each in EXPERIMENTS:
        names = {each.name, each.place}
        if names.isdisjoint(asked) or not names.isdisjoint(skip):
            continue
        if not each.needs or getattr(settings, each.needs):
            chosen.append(each)
        elif each.name in only or (each.place in only and each.place is Place.REMOTE):
            raise BenchError(f"--only {each.name} needs --{each.needs}.")
        elif each.place is not Place.REMOTE:
            say(f"Leaving out {each.name}, which needs --{each.needs}.")
    if not chosen:
        raise BenchError("--skip leaves no experiment.\nSkip fewer.")
    return chosen
