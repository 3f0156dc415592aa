"""Setting and walking filters and actions over SNMPv3, by the server's client and by one in C."""

from collections.abc import Callable, Sequence
from functools import partial

from palisade import mib
from palisade_bench import filter_kinds, pdus
from palisade_bench.bench import Bench
from palisade_bench.c_client import CClient
from palisade_bench.link import Link, renew
from palisade_bench.results import BenchError, Measure, Point, interleave
from palisade_bench.suites import MODERN, StaticTunnel
from palisade_lab import Gateway, sites
from palisade_lab.rows import OUTBOUND, Row

SERVER, C = "Palisade's client", "C client"


def _filters(count: int) -> list[Row]:
    return [filter_kinds.classifier(number) for number in range(count)]


def _actions(count: int) -> list[Row]:
    """Static SAs that share a peer, a transform and a key. No rule reaches them."""
    model = StaticTunnel(MODERN, "192.0.2.1", "192.0.2.2", "10.1.0.0/24", "10.2.0.0/24").action()
    shared = tuple(part for part in model.parts if part.prefix != model.prefix)
    return [
        Row(model.prefix, (f"sa{n}", OUTBOUND), model.columns | {"ESPSPI": 256 + n}, after=shared)
        for n in range(count)
    ]


_TABLES: dict[str, tuple[str, Callable[[int], list[Row]]]] = {
    "filters": ("diffServMultiFieldClfrTable", _filters),
    "actions": ("ipsaSaPreconfiguredActionTable", _actions),
}


def measure(bench: Bench) -> list[Measure]:
    measures = []
    with sites(bench.lab, "paris", agent_options=bench.backend.agent_options) as net:
        trials = _Trials(net["paris"], CClient(bench.folder()))
        for kind, (table, make) in _TABLES.items():
            for count in bench.settings.steps(bench.settings.filters):
                bench.say(f"{count:,} {kind}")
                times = trials.run(mib.TABLES[table], make(count), bench.settings.rounds)
                measures += [
                    Measure(
                        f"tables.{deed.lower()}.{kind}.{'c' if client == C else 'server'}.{count}",
                        f"{deed} {count:,} {kind}, {client}",
                        "ms",
                        [1000 * each for each in seconds],
                        point=Point(f"{deed} {kind}", client, count, "rows"),
                    )
                    for (deed, client), seconds in times.items()
                ]
    return measures


class _Trials:
    def __init__(self, gateway: Gateway, client: CClient) -> None:
        self._gateway, self._client, self._link = gateway, client, Link.to(gateway)

    def run(
        self, table: mib.Table, rows: Sequence[Row], rounds: int
    ) -> dict[tuple[str, str], list[float]]:
        encoded = pdus.of_rows(rows)
        trials = {SERVER: self._by_server, C: self._by_c}
        found = interleave(
            {name: partial(each, table, encoded, len(rows)) for name, each in trials.items()},
            rounds,
        )
        return {
            (deed, name): [times[place] for times in found[name]]
            for place, deed in enumerate(("Set", "Walk"))
            for name in found
        }

    def _by_server(
        self, table: mib.Table, encoded: Sequence[bytes], count: int
    ) -> tuple[float, float]:
        renew(self._gateway, self._link)
        setting = self._link.send(encoded)
        walking, rows = self._link.timed(lambda agent: agent.walk(table))
        _confirm(table, count, sum(map(len, rows.values())))
        return setting, walking

    def _by_c(self, table: mib.Table, encoded: Sequence[bytes], count: int) -> tuple[float, float]:
        renew(self._gateway, self._link)
        setting = self._client.send(self._gateway, self._link.head().serial, encoded)
        walking, varbinds = self._client.walk(self._gateway, table)
        _confirm(table, count, varbinds)
        return setting, walking


def _confirm(table: mib.Table, rows: int, varbinds: int) -> None:
    if varbinds != (wanted := rows * len(table.columns)):
        raise BenchError(f"a walk of {table.name} found {varbinds:,} varbinds, not {wanted:,}.")
