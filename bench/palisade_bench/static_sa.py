"""One static tunnel from the server, with an empty store and a crowded one; and a second SA."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from palisade.policy import reader
from palisade.policy.model import PolicyFile
from palisade.services import Services
from palisade.snmp.agent import Agent
from palisade_bench import pdus, suites, testbed
from palisade_bench.bench import Bench
from palisade_bench.c_client import CClient
from palisade_bench.link import Link
from palisade_bench.results import BenchError, Measure, Target, interleave, ratio
from palisade_bench.server import Server, require_ok
from palisade_bench.suites import SHAREABLE, StaticTunnel
from palisade_bench.testbed import Testbed, timed_ip
from palisade_bench.throughput import LabHost
from palisade_db import models
from palisade_lab import rows
from palisade_lab.rows import Row

UNUSED_ROWS = 10_000
FEWEST_ROWS = 2  # ipsaSaPreconfiguredActionTable is indexed by direction, and a row has one SPI
POLICY = """\
version: 1
gateways:
  paris: {{address: 192.0.2.1, networks: 10.1.0.0/16}}
  oslo: {{address: 192.0.2.2, networks: 10.2.0.0/16}}
{protections}
policies:
  bench:
    gateways: [paris, oslo]
    rules:
{rules}
      - {{name: rest, action: accept}}
"""


def _policy(tunnels: int) -> PolicyFile:
    """Tunnel N carries the traffic to 10.2.N.0/24."""
    numbers = range(tunnels)
    protections = ", ".join(f"p{n}: {{auth: static, esp: {SHAREABLE.name}}}" for n in numbers)
    rules = "\n".join(
        f"      - {{name: r{n}, from: paris, to: 10.2.{n}.0/24, action: protect, with: p{n}}}"
        for n in numbers
    )
    text = POLICY.format(protections=f"protections: {{{protections}}}", rules=rules)
    return reader.parse(text.encode(), "policy.yaml")


def measure(bench: Bench) -> list[Measure]:
    bench.say("a first tunnel")
    first = _first(bench, testbed.of(bench))
    bench.say("a second pair of SAs")
    return first + _second(bench, testbed.of(bench))


def _first(bench: Bench, bed: Testbed) -> list[Measure]:
    link, client = bed.links["paris"], CClient(bench.folder())
    none, one = _policy(0), _policy(1)
    stores = [Server(bench.folder(), *bed.managed.ends).environment for _ in range(2)]
    with closing(Services.open(stores[0])) as empty, closing(Services.open(stores[1])) as crowded:
        _crowd(crowded)
        for services in empty, crowded:
            require_ok(services.apply(none))

        def by_server(services: Services) -> float:
            start = time.perf_counter()
            require_ok(services.apply(one))
            seconds = time.perf_counter() - start
            bed.managed.confirm("esp")
            require_ok(services.apply(none))
            bed.managed.confirm("clear")
            return seconds

        trials: dict[str, Callable[[], float]] = {
            "server": partial(by_server, empty),
            "crowded": partial(by_server, crowded),
            "c": partial(_by_c, bed, client, none, one),
            "hand": partial(_by_hand, bed, bed.by_hand.tunnel(SHAREABLE)),
            "contact": lambda: link.timed(Agent.head)[0],
        }
        interleave(trials, 1)  # loads the kernel's modules
        times = _milliseconds(interleave(trials, bench.settings.rounds))
        sent = empty.plan(one).gateways[0].rows
        require_ok(empty.apply(one))
        again = empty.plan(_policy(2)).gateways[0].rows

    rounds = zip(times["server"], times["contact"], strict=True)
    each_row = [(whole / 2 - contact) / sent for whole, contact in rounds]
    crowd = f"{UNUSED_ROWS:,} unused rows in the store"
    return [
        Measure("static.server", "A tunnel from the server, both ends", "ms", times["server"]),
        Measure("static.rows", "  sent to each end", "rows", [sent], in_2003="11 rows, 345 ms"),
        Measure("static.contact", "  first contact", "ms", times["contact"], in_2003="140 ms"),
        Measure("static.row", "  each row after that", "ms", each_row, in_2003="under 10 ms"),
        Measure("static.c", "The same rows from a C client", "ms", times["c"]),
        Measure("static.hand", "The same tunnel by ip xfrm", "ms", times["hand"]),
        Measure("static.crowded", f"With {crowd}", "ms", times["crowded"], in_2003="no effect"),
        ratio("static.crowding", "  with them / without", times["crowded"], times["server"]),
        Measure("static.again", "A second tunnel from the server, with new keys", "rows", [again]),
    ]


def _crowd(services: Services) -> None:
    """Secrets that no policy names."""
    seal = services.store.vault.seal
    names = (f"unused{number}" for number in range(UNUSED_ROWS))
    with services.database.transaction() as session:
        session.add_all(
            models.Secret(name=name, sealed_value=seal(b"unused", f"secret {name}"))
            for name in names
        )


def _by_c(bed: Testbed, client: CClient, none: PolicyFile, one: PolicyFile) -> float:
    seconds = 0.0
    for end in bed.managed.ends:
        link = bed.links[end.name]
        seconds += client.send(end, link.head().serial, pdus.of_policy(one, end.name, link.rows()))
    bed.managed.confirm("esp")
    for name, link in bed.links.items():
        link.send(pdus.of_policy(none, name, link.rows()))
    return seconds


def _by_hand(bed: Testbed, tunnel: StaticTunnel) -> float:
    near, far = bed.by_hand.ends
    seconds = timed_ip(near, tunnel.commands()) + timed_ip(far, tunnel.mirrored().commands())
    bed.by_hand.confirm("esp")
    bed.flush()
    return seconds


def _second(bench: Bench, bed: Testbed) -> list[Measure]:
    """Each round adds a pair of SAs that share the first pair's peer, transform and keys."""
    first = bed.managed.tunnel(SHAREABLE)
    ends = [_End(bed.links["paris"], first), _End(bed.links["oslo"], first.mirrored())]
    bed.managed.confirm("esp")
    defining, steering = [], []
    for subnet in range(1, bench.settings.rounds + 1):
        tunnel = bed.managed.tunnel(SHAREABLE, subnet)
        bed.managed.confirm("clear", subnet)
        ends[1].add(tunnel.mirrored(), subnet)
        costs = ends[0].add(tunnel, subnet)
        bed.managed.confirm("esp", subnet)
        counters = suites.Counters(LabHost(bed.managed.near), tunnel.peer)
        counters.confirm(SHAREABLE, 1, tunnel.spi_out)
        defining.append(costs[0])
        steering.append(costs[1])
    (times, counts), (steering_times, steering_counts) = (
        zip(*each, strict=True) for each in (defining, steering)
    )
    title = "A second pair of SAs that reuses transform and keys"
    return [
        Measure("second.rows", title, "rows", counts, Target("<=", FEWEST_ROWS), in_2003="2 rows"),
        Measure("second.time", "  to set them", "ms", times, in_2003="about 12 ms"),
        Measure("second.steering", "  filters and rules that use them", "rows", steering_counts),
        Measure("second.steering_time", "  to set those, and install it", "ms", steering_times),
    ]


class _End:
    def __init__(self, link: Link, first: StaticTunnel) -> None:
        self._link, self._model, self._sent = link, first.action(), set[Row]()
        link.send(pdus.of_rows([suites.binding([first.rules(self._model)])], self._sent))

    def add(self, tunnel: StaticTunnel, number: int) -> list[tuple[float, int]]:
        """The milliseconds and the new rows of the SAs, and then of what steers traffic to them."""
        name, outbound = f"second{number}", self._model
        (inbound,) = (part for part in outbound.parts if part.prefix == outbound.prefix)
        arriving, leaving = (
            Row(model.prefix, (name, *model.key[1:]), model.columns | {"ESPSPI": spi})
            for model, spi in ((inbound, tunnel.spi_in), (outbound, tunnel.spi_out))
        )
        members = [
            rows.member(group, 1 + number, rule)
            for group, rule in zip(("bench-in", "bench-out"), tunnel.rules(leaving), strict=True)
        ]
        return [self._send([arriving, leaving]), self._send(members)]

    def _send(self, new: list[Row]) -> tuple[float, int]:
        before = len(self._link.rows())
        seconds = self._link.send(pdus.of_rows(new, self._sent))
        if not (added := len(self._link.rows()) - before):
            raise BenchError("the gateway acknowledged rows that it does not have.")
        return 1000 * seconds, added


def _milliseconds(times: dict[str, list[float]]) -> dict[str, list[float]]:
    return {name: [1000 * each for each in seconds] for name, seconds in times.items()}
