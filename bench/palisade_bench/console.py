"""How long the console's pages take, while the server watches a large fleet."""

import math
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from palisade.policy import reader
from palisade.services import Options, Services, revisions
from palisade.services.access import Role
from palisade_bench import workload
from palisade_bench.backends import Backend
from palisade_bench.results import BenchError, Measure, Target
from palisade_bench.server import Server
from palisade_bench.visitor import PASSWORD, USER, Visitor
from palisade_console import create_app
from palisade_lab import Gateway, Lab, Network, eventually, sites
from palisade_lab.gateway import LEAN_SNMPD

TARGET = Target("<=", 200)
SILENT_ONE_IN = 10
_SITES_AT_ONCE = 25
_BUILDERS = 3
_PATIENCE = 600  # seconds, for the first readings of all gateways
_STARTS = (
    *("/", "/gateways/hub", "/first-tunnel", "/history/compare?old=1&new=2"),
    "/trace?source=10.0.0.5&destination=10.255.0.5&service=tcp/443",
)

_HEAD = """\
peers:
  partner: {address: 203.0.113.9, networks: 172.31.255.0/24}
networks:
  admins: [203.0.113.0/28]
services:
  ssh: [tcp/22]
protections:
  strong: {}
topologies:
  wan: {type: hub-and-spoke, hub: hub, spokes: tag:spoke, with: strong}
tests:
  - {from: 10.0.0.5, to: 10.255.0.5, service: tcp/443, expect: protect}
policies:
  all:
    gateways: wan
    rules:
      - {name: ssh, from: admins, to: self, service: ssh, action: accept}
      - {name: vpn, action: protect, via: wan}
  large:
    gateways: [hub]
    rules:
      - {name: partner, from: hub, to: partner, action: protect, with: strong}"""


def measure(
    lab: Lab, backend: Backend, size: int, rules: Sequence[workload.Rule], views: int, scratch: Path
) -> list[Measure]:
    """Each spoke has a tunnel to the hub, and the hub has the rules. There is a draft, and a tenth
    of the spokes have fallen silent. The lab runs no charon, so every tunnel is down."""
    with _fleet(lab, backend, size) as gateways:
        server = Server(Path(tempfile.mkdtemp(dir=scratch)), *gateways)
        with closing(Services.open(server.environment)) as services:
            _prepare(services, size, rules)
            app = create_app(services, {})
        silent = gateways[1::SILENT_ONE_IN]
        with _serving(server) as url, closing(Visitor(url, app)) as visitor:
            _await_count(visitor, "in sync", size)
            for gateway in silent:
                gateway.snmpd.stop()
            _await_count(visitor, "unreachable", len(silent))

            of_silent = [
                f"/gateways/{silent[0].name}{tab}" for tab in ("", "/rules", "/exemptions")
            ]
            pages = visitor.explore(*_STARTS, *of_silent)
            visitor.await_finished(pages, _PATIENCE)
            asked = gateways[0].relay.requests
            began, times = time.monotonic(), _view(visitor, pages, views)
            polls = (gateways[0].relay.requests - asked) / (time.monotonic() - began)
            if not polls:
                raise BenchError("the server asked the hub nothing while its pages were measured.")

    by_route = defaultdict(list)
    for path, route in pages.items():
        by_route[route].append(_p95(times[path]))
    slowest = {route: max(each) for route, each in sorted(by_route.items())}
    title = f"Slowest page, p95; {size} gateways, {len(rules):,} rules"
    all_times = [each for views_of_one in times.values() for each in views_of_one]
    of_silent_times = [each for path in of_silent for each in times[path]]
    return [
        Measure("console.slowest", title, "ms", [max(slowest.values())], TARGET),
        Measure("console.all", "All views together, p95", "ms", [_p95(all_times)]),
        *(Measure(f"console.{route}", f"  {route}", "ms", [ms]) for route, ms in slowest.items()),
        Measure(
            "console.silent", "Pages of a silent gateway", "ms", [_p95(of_silent_times)], TARGET
        ),
        Measure("console.first", "Slowest first view of a page", "ms", [visitor.slowest_first]),
    ]


@contextmanager
def _fleet(lab: Lab, backend: Backend, size: int) -> Iterator[list[Gateway]]:
    """In small networks, whose daemons start together. No packet has to cross between them."""
    names = ["hub", *(f"spoke-{number}" for number in range(size - 1))]
    parts = [names[first : first + _SITES_AT_ONCE] for first in range(0, size, _SITES_AT_ONCE)]
    stacks = [ExitStack() for _ in parts]

    def build(stack: ExitStack, part: list[str]) -> Network:
        return stack.enter_context(
            sites(lab, *part, agent_options=backend.agent_options, snmpd_options=LEAN_SNMPD)
        )

    try:
        with ThreadPoolExecutor(_BUILDERS) as pool:
            networks = list(pool.map(build, stacks, parts))
        yield [gateway for network in networks for gateway in network.gateways.values()]
    finally:
        with ThreadPoolExecutor(_BUILDERS) as pool:
            closings = [pool.submit(stack.close) for stack in stacks]
    for closing_one in closings:
        closing_one.result()  # raises if an agent was at fault


def _policy(size: int, rules: Sequence[workload.Rule]) -> bytes:
    lines = ["version: 1", "gateways:", "  hub: {address: 192.0.2.1, networks: 10.255.0.0/16}"]
    for number in range(size - 1):
        high, low = divmod(number, 250)
        site = f"address: 198.19.{high}.{low + 1}, networks: 10.{high}.{low}.0/24, tags: spoke"
        lines.append(f"  spoke-{number}: {{{site}}}")
    _, _, listed = workload.policy_file("hub", 255, rules).partition("    rules:\n")
    return "\n".join([*lines, _HEAD, listed]).encode()


def _prepare(services: Services, size: int, rules: Sequence[workload.Rule]) -> None:
    """Two revisions and a draft, each with one rule more than the last. The second is deployed."""
    services.access.users.add(USER, Role.ADMINISTRATOR, PASSWORD)
    more = workload.make_rules(len(rules) + 1)
    with services.database.transaction() as session:
        revisions.store(session, _policy(size, more[:-2]).decode(), USER, "", None)
    file = reader.parse(_policy(size, more[:-1]), "policy")
    report = services.apply(file, options=Options(force=True))
    if failed := [change for change in report.gateways if change.error]:
        raise BenchError(f"{failed[0].name} did not take the policy: {failed[0].error}")
    drafts = services.drafts
    drafts.replace(drafts.view().status.version, _policy(size, more))


@contextmanager
def _serving(server: Server) -> Iterator[str]:
    with server.start("serve", "--listen", "127.0.0.1:0") as process:
        try:
            assert process.stderr
            line = process.stderr.readline()
            if not (url := re.search(r"http://\S+(?=/)", line)):
                raise BenchError(f"palisade serve did not start: {line}")
            yield url[0]
        finally:
            process.terminate()


def _await_count(visitor: Visitor, state: str, number: int) -> None:
    def reached() -> bool:
        page = visitor.get(f"/gateways?q={state}").text
        paged = re.search(r"of ([\d,]+)\s*</span>", page)
        found = int(paged[1].replace(",", "")) if paged else page.count('<th scope="row">')
        return found == number

    eventually(reached, f"{number} gateways that are {state}", timeout=_PATIENCE)


def _view(visitor: Visitor, paths: Collection[str], views: int) -> dict[str, list[float]]:
    """One page after another, so that each meets every phase of the polling."""
    times: dict[str, list[float]] = {path: [] for path in paths}
    for _ in range(views):
        for path in paths:
            times[path].append(visitor.time(path))
    return times


def _p95(samples: Sequence[float]) -> float:
    return sorted(samples)[math.ceil(0.95 * len(samples)) - 1]
