"""Experiments between two hosts that the user names and owns.

What they install applies only to the benchmark's own connection, or accepts everything, and is
removed after each trial.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial

from palisade.errors import quote
from palisade.rows import RULES
from palisade.services import Services
from palisade_bench import ciphers, filter_kinds, filters, pdus, suites, throughput
from palisade_bench.bench import Bench
from palisade_bench.filter_kinds import KINDS, Kind
from palisade_bench.link import Link
from palisade_bench.results import BenchError, Measure, interleave
from palisade_bench.suites import StaticTunnel, Suite
from palisade_bench.testbed import BY_HAND, PALISADE
from palisade_bench.throughput import PORT, Host, Meter, Tool
from palisade_lab import rows
from palisade_lab.rows import Row

NAME = "palisade-bench"  # of the chain and the table
_LEFTOVERS = f"(ip xfrm policy; nft list tables; iptables -S) | grep -w -e {NAME} -e '.port {PORT}'"
_STATES = "palisadeIngressState", "palisadeEgressState"
_SPARE_SECONDS = 120  # on the confirm timer, beyond the samples


@dataclass(frozen=True)
class End:
    host: Host
    address: str
    link: Link | None = None  # to its agent, if that is to be measured


Ends = tuple[End, End]
Loader = Callable[[Kind, int], AbstractContextManager[float]]


def path(bench: Bench) -> list[Measure]:
    """Changes nothing, so it measures whatever policy and tunnels are on the way."""
    (one, other), tool = _connect(bench, as_root=False)
    ways, seconds = {"there": (one, other), "back": (other, one)}, bench.settings.seconds
    meters = {
        key: Meter(tool, near.host, far.address, seconds) for key, (near, far) in ways.items()
    }
    with tool.listening(one.host, one.address), tool.listening(other.host, other.address):
        rates = interleave(meters, bench.settings.short_rounds, bench.say)
    return [
        Measure(f"path.{key}", f"{near.host.name} to {far.host.name}", "Mbit/s", rates[key])
        for key, (near, far) in ways.items()
    ]


def host_ciphers(bench: Bench) -> list[Measure]:
    return compare_ciphers(bench, *_connect(bench, as_root=True))


def host_filters(bench: Bench) -> list[Measure]:
    return compare_filters(bench, *_connect(bench, as_root=True))


def _connect(bench: Bench, *, as_root: bool) -> tuple[Ends, Tool]:
    one, other = bench.workshop.hosts()
    for host in (one, other) if as_root else ():
        if host.run(["id", "-u"]).strip() != "0":
            raise BenchError(f"{host.name}: this experiment needs root.\nName root@ in --between.")
        if host.run(["sh", "-c", _LEFTOVERS], check=False):
            raise BenchError(
                f"{host.name} has a chain or table {NAME}, or an XFRM policy for port {PORT}.\n"
                "Wait for the run that made it, or if that was killed, remove it."
            )

    def find(program: str) -> str | None:
        return one.find(program) and other.find(program)

    tool = throughput.choose(bench.settings.tool, find, "on both hosts", bench.say)
    bench.tool_name = tool.name
    names = bench.settings.enrolled if as_root else None
    near, far = _links(names) if names else (None, None)
    return (End(one, one.address, near), End(other, other.address, far)), tool


def _links(names: Sequence[str]) -> list[Link]:
    """Binding a group would replace a policy, so only a gateway with none will do."""
    with closing(Services.open()) as services:
        gateways = services.store.named(names)
    links = [Link(each.host, each.port, each.credentials) for each in gateways]
    for gateway, link in zip(gateways, links, strict=True):
        managed = "managed" in link.ask(lambda agent: agent.get(*_STATES)).values()
        if managed or link.head().unconfirmed is not False:
            raise BenchError(
                f"gateway {quote(gateway.name)} enforces a policy, or is in a deployment.\n"
                "Use one that is not in service, or leave --enrolled out."
            )
    return links


@contextmanager
def _on_trial(link: Link, seconds: float, *new: Row) -> Iterator[float]:
    """Gives the seconds that the rows took. If this process dies, the agent removes them."""
    digest, encoded = link.head().digest, pdus.of_rows(new)
    link.set("palisadeConfirmTimeout.0", _SPARE_SECONDS + round(4 * seconds))
    try:
        yield link.send(encoded)
    finally:
        link.set("palisadeConfirm.0", "revert")
    if link.head().digest != digest:
        raise BenchError(f"the agent at {link.host} did not go back to its former rows.")


@contextmanager
def _by_ip_xfrm(host: Host, tunnel: StaticTunnel) -> Iterator[None]:
    try:
        host.run(["ip", "-batch", "-"], "\n".join(tunnel.commands()))
        yield
    finally:
        host.run(["ip", "-force", "-batch", "-"], "\n".join(tunnel.removal()), check=False)


def compare_ciphers(bench: Bench, ends: Ends, tool: Tool) -> list[Measure]:
    (near, far), settings = ends, bench.settings
    chosen = suites.named(settings.ciphers)
    contenders = [PALISADE, BY_HAND] if near.link else [BY_HAND]

    def trial(suite: Suite, contender: str, meter: Meter) -> float:
        hosts = f"{near.address}/32", f"{far.address}/32"
        tunnel = StaticTunnel(suite, near.address, far.address, *hosts, far_port=PORT)
        with ExitStack() as installed:
            for end, view in zip(ends, (tunnel, tunnel.mirrored()), strict=True):
                if end.link and contender == PALISADE:
                    new = suites.allow_weak(), suites.binding([view.rules(view.action())])
                    installed.enter_context(_on_trial(end.link, settings.seconds, *new))
                else:
                    installed.enter_context(_by_ip_xfrm(end.host, view))
            before, rate = meter.octets, meter()
            counters = suites.Counters(near.host, far.address)
            counters.confirm(suite, meter.octets - before, tunnel.spi_out)
        return rate

    meter = partial(Meter, tool, near.host, far.address, settings.seconds)
    trials: dict[str, Callable[[], float]] = {ciphers.CLEAR: meter()}
    for suite in chosen:
        if suite.cipher.kernel and all(_has(end, suite) for end in ends):
            for name in contenders:
                if not ciphers.why_not(suite, name):
                    trials[ciphers.label(suite, name)] = partial(trial, suite, name, meter())
    if len(trials) == 1:
        raise BenchError("the kernels have ESP with none of these algorithms.\nLoad esp4 on both.")
    with tool.listening(far.host, far.address):
        rates = interleave(trials, settings.rounds, bench.say)
    return list(ciphers.shares(chosen, rates, contenders))


def _has(end: End, suite: Suite) -> bool:
    """Whether its kernel takes such an SA. This one, on loopback, carries nothing."""
    own = "127.0.0.2", "127.0.0.3"
    try:
        with _by_ip_xfrm(end.host, StaticTunnel(suite, *own, *own, far_port=PORT)):
            return True
    except BenchError:
        return False


def compare_filters(bench: Bench, ends: Ends, tool: Tool) -> list[Measure]:
    """The filters are on the second host, which receives."""
    (near, far), settings = ends, bench.settings
    loaders: dict[str, Loader] = {}
    if far.link:
        loaders[filters.PALISADE] = partial(_by_rows, far.link, settings.seconds)
    if far.host.run(["sh", "-c", "command -v iptables-restore"], check=False):
        loaders[filters.IPTABLES] = partial(_by_iptables, far.host)
    if far.host.run(["sh", "-c", "command -v nft"], check=False):
        loaders[filters.NFTABLES] = partial(_by_nftables, far.host)
    meter = Meter(tool, near.host, far.address, settings.seconds)

    def trial(load: Loader, kind: Kind, count: int) -> tuple[float, float]:
        with load(kind, count) as seconds:
            return 1000 * seconds, meter()

    with tool.listening(far.host, far.address):
        bare = [meter() for _ in range(settings.rounds)]
        measures = [Measure("filters.none", "Throughput with no filters", "Mbit/s", bare)]
        for kind in KINDS:
            bench.say(f"{kind.name} filters")
            able = [name for name in loaders if kind.iptables or name == filters.PALISADE]
            for count in settings.steps(settings.filters) if able else ():
                trials = {name: partial(trial, loaders[name], kind, count) for name in able}
                measures += [
                    filters.point(kind, count, name, figure, [each[place] for each in found])
                    for name, found in interleave(trials, settings.rounds).items()
                    for place, figure in enumerate((filters.INSERTION, filters.THROUGHPUT))
                ]
    return measures


@contextmanager
def _by_rows(link: Link, seconds: float, kind: Kind, count: int) -> Iterator[float]:
    with _on_trial(link, seconds, filter_kinds.policy(kind, count, rows.ACCEPT)) as elapsed:
        yield elapsed
        hits = link.ask(lambda agent: agent.table(RULES, "palisadeRulePackets"))
        if not any(row["palisadeRulePackets"] for row in hits.values()):
            raise BenchError(f"no packet met the rules of the agent at {link.host}.")


@contextmanager
def _by_iptables(host: Host, kind: Kind, count: int) -> Iterator[float]:
    assert kind.iptables
    jump = f"INPUT -p tcp --dport {PORT} -j {NAME}"
    lines = [f"-A {NAME} {kind.iptables(number)} -j RETURN" for number in range(count)]
    restore = ["iptables-restore", "--wait", "--noflush"]
    elapsed = _timed(host, restore, "*filter", f":{NAME} -", *lines, f"-I {jump}", "COMMIT")
    try:
        yield elapsed
        listing = host.run(["iptables", "--wait", "-vS", "INPUT"])
        _confirm_met(host, any(NAME in x and "-c 0 0" not in x for x in listing.splitlines()))
    finally:
        _timed(host, restore, "*filter", f"-D {jump}", f"-F {NAME}", f"-X {NAME}", "COMMIT")


@contextmanager
def _by_nftables(host: Host, kind: Kind, count: int) -> Iterator[float]:
    assert kind.nftables
    lines = [f"{kind.nftables(number)} accept" for number in range(count)]
    head = f"table ip {NAME} {{", "chain input { type filter hook input priority 0"
    others = "meta l4proto != tcp accept", f"tcp dport != {PORT} accept"
    elapsed = _timed(host, ["nft", "-f", "-"], *head, *others, *lines, "counter", "}", "}")
    try:
        yield elapsed
        _confirm_met(host, "packets 0 " not in host.run(["nft", "list", "table", "ip", NAME]))
    finally:
        host.run(["nft", "delete", "table", "ip", NAME])


def _confirm_met(host: Host, met: bool) -> None:
    if not met:
        raise BenchError(f"no packet met the rules on {host.name}.")


def _timed(host: Host, command: Sequence[str], *lines: str) -> float:
    start = time.perf_counter()
    host.run(command, "\n".join([*lines, ""]))
    return time.perf_counter() - start
