"""Insertion time, throughput and a packet's cost against the number of filters that never match."""

from collections.abc import Callable
from functools import partial

from palisade.rows import RULES
from palisade_bench import filter_kinds, pdus, throughput
from palisade_bench.bench import Bench
from palisade_bench.filter_kinds import KINDS, Kind
from palisade_bench.link import Link, renew
from palisade_bench.results import BenchError, Measure, Point, interleave
from palisade_bench.route import Route, compile_source
from palisade_lab import Gateway, Network, rows, sites
from palisade_lab.inside import stopwatch

PALISADE, IPTABLES, NFTABLES = "palisade", "iptables", "nftables"
SERIES = {PALISADE: "Palisade", IPTABLES: "linear iptables", NFTABLES: "linear nftables"}
SINK = "203.0.113.1"
CONTROL_PORT = 9  # a rule after all the filters drops this
PACKETS = 1024

Figure = tuple[str, str, str]  # its key, its words and its unit
INSERTION = "insert", "insertion", "ms"
THROUGHPUT = "rate", "throughput", "Mbit/s"
PACKET = "packet", "a small packet", "µs"


def measure(bench: Bench) -> list[Measure]:
    settings, tool = bench.settings, bench.tool()
    source = bench.lab.install(compile_source(bench.folder()))
    options = bench.backend.agent_options
    with sites(bench.lab, *SERIES, plain=[IPTABLES, NFTABLES], agent_options=options) as net:
        bench.backend.confirm(net[PALISADE])
        walls = {
            name: _Firewall(net, name, site, source, tool, settings.seconds / 4)
            for site, name in enumerate(SERIES, 1)
        }
        sink = net.nodes["internet"]
        sink.run("iptables-legacy -t raw -I PREROUTING -p tcp -j ACCEPT")
        with tool.listening(throughput.LabHost(sink)):
            bare = [walls[IPTABLES].rate() for _ in range(settings.rounds)]
            measures = [Measure("filters.none", "Throughput with no rules", "Mbit/s", bare)]
            for kind in KINDS:
                bench.say(f"{kind.name} filters")
                able = walls if kind.iptables else {PALISADE: walls[PALISADE]}
                for count in settings.steps(settings.filters):
                    measures += _compare(able, kind, count, settings.rounds)
    return measures


def _compare(walls: dict[str, "_Firewall"], kind: Kind, count: int, rounds: int) -> list[Measure]:
    figures: dict[Figure, dict[str, Callable[[], float]]] = {
        INSERTION: {n: partial(w.load, kind, count) for n, w in walls.items()},
        THROUGHPUT: {name: wall.rate for name, wall in walls.items()},
        PACKET: {name: wall.cost for name, wall in walls.items()},
    }
    return [
        point(kind, count, name, figure, samples)
        for figure, trials in figures.items()
        for name, samples in interleave(trials, rounds).items()
    ]


def point(kind: Kind, count: int, name: str, figure: Figure, samples: list[float]) -> Measure:
    key, what, unit = figure
    return Measure(
        f"filters.{kind.name.lower()}.{key}.{name}.{count}",
        f"{count:,} {kind.name} filters, {SERIES[name]}: {what}",
        unit,
        samples,
        point=Point(
            f"{kind.name[0].upper()}{kind.name[1:]} filters: {what}", SERIES[name], count, "filters"
        ),
    )


class _Firewall:
    def __init__(
        self, net: Network, name: str, site: int, source: str, tool: throughput.Tool, seconds: float
    ) -> None:
        self._net, self._site = net, site
        self._gateway: Gateway = net[name]
        self._link = Link.to(self._gateway) if self._gateway.managed else None
        self._route = Route(source, self._gateway, net.nodes["internet"], PACKETS)
        throughput.send_single_packets(self._gateway.host)
        self.rate = throughput.Meter(tool, throughput.LabHost(self._gateway.host), SINK, seconds)
        self.cost = self._route.cost

    def load(self, kind: Kind, count: int) -> float:
        """The milliseconds from no rules to these."""
        if self._link:
            seconds, found = self._load_rows(self._link, kind, count)
        elif self._gateway.name == IPTABLES:
            seconds, found = self._load_iptables(kind, count)
        else:
            seconds, found = self._load_nftables(kind, count)
        if found != count + 1:
            raise BenchError(f"{self._gateway.name} has {found} drop rules, not {count + 1}.")
        self._confirm_drop(SINK, CONTROL_PORT)
        if kind.by_address:
            self._confirm_drop(str(filter_kinds.first(count - 1)), filter_kinds.port(count - 1))
        self._route.prepare(filter_kinds.packets(count, self._site, PACKETS))
        return 1000 * seconds

    def _confirm_drop(self, address: str, port: int) -> None:
        if self._net.verdict(f"10.{self._site}.0.5", address, f"udp/{port}") != "dropped":
            raise BenchError(f"{self._gateway.name} passed a packet that a rule should drop.")

    def _load_rows(self, link: Link, kind: Kind, count: int) -> tuple[float, int]:
        renew(self._gateway, link)
        control = rows.rule("control", rows.match(service=f"udp/{CONTROL_PORT}"), rows.DROP)
        encoded = pdus.of_rows([filter_kinds.policy(kind, count, rows.DROP, control)])
        return link.send(encoded), link.count(RULES) - 1

    def _load_iptables(self, kind: Kind, count: int) -> tuple[float, int]:
        assert kind.iptables
        matches = [*map(kind.iptables, range(count)), f"-p udp --dport {CONTROL_PORT}"]
        text = "".join(f"-A FORWARD {each} -j DROP\n" for each in matches)
        self._gateway.run("iptables-legacy -F")
        seconds = self._timed(["iptables-legacy-restore"], f"*filter\n{text}COMMIT\n")
        return seconds, self._gateway.run("iptables-legacy -S").count("-j DROP")

    def _load_nftables(self, kind: Kind, count: int) -> tuple[float, int]:
        assert kind.nftables
        matches = [*map(kind.nftables, range(count)), f"udp dport {CONTROL_PORT}"]
        text = "".join(f"{each} drop\n" for each in matches)
        self._gateway.run("nft flush ruleset")
        chain = f"chain forward {{ type filter hook forward priority 0\n{text}}}"
        seconds = self._timed(["nft", "-f", "-"], f"table ip linear {{\n{chain}\n}}\n")
        return seconds, self._gateway.run("nft list ruleset").count(" drop\n")

    def _timed(self, command: list[str], text: str) -> float:
        return self._net.lab.call(stopwatch.command, self._gateway.machine, command, text)
