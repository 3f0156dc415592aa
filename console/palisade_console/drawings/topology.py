"""The map: a figure for each set of gateways that tunnels join.

A figure is a ring, with any hubs inside it. As it grows it leaves out what is well, first the lines
and then the names, so that what is wrong always stands out.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median_low

from palisade.services.monitoring import Reading, Tunnel

MAX_LINES = 500
MAX_NAMES = 210
_MAX_LEVEL_NAMES = 16  # a larger ring has its names turned along the radius
_MAX_ROOMY = 60
_NAME_LENGTH = 16
_NAME_ROOM = 115
_LINE_HEIGHT = 10.5


@dataclass(frozen=True)
class Node:
    name: str
    state: str  # a gateway's, or "external"
    troubled: bool
    x: float
    y: float
    angle: float | None  # in degrees, on the ring; None for a hub
    label: str


@dataclass(frozen=True)
class Edge:
    tunnel: Tunnel
    path: str
    trunk: bool  # between two hubs


@dataclass(frozen=True)
class Figure:
    radius: float
    width: float
    height: float
    turned: bool  # whether names run along the radius
    nodes: Sequence[Node]
    edges: Sequence[Edge]  # the troubled last, and so on top
    states: Counter[str]  # of all its tunnels

    @property
    def dense(self) -> bool:
        return len(self.nodes) > _MAX_ROOMY

    @property
    def undrawn(self) -> int:
        return self.states.total() - len(self.edges)


def figures(readings: Iterable[Reading], tunnels: Sequence[Tunnel]) -> list[Figure]:
    """The largest first. `tunnels` has the troubled first."""
    by_name = {reading.gateway.name: reading for reading in readings}
    ends = [(tunnel.near.gateway, tunnel.peer) for tunnel in tunnels]
    neighbours: dict[str, set[str]] = defaultdict(set)
    for one, other in ends:
        neighbours[one].add(other)
        neighbours[other].add(one)
    groups = sorted(_groups(neighbours), key=lambda group: (-len(group), min(group)))
    group_of = {name: number for number, group in enumerate(groups) for name in group}
    shares: list[list[Tunnel]] = [[] for _ in groups]
    for tunnel, (one, _) in zip(tunnels, ends, strict=True):
        shares[group_of[one]].append(tunnel)
    return [
        _figure({name: neighbours[name] for name in group}, share, by_name)
        for group, share in zip(groups, shares, strict=True)
    ]


def _groups(neighbours: dict[str, set[str]]) -> Iterator[set[str]]:
    unseen = set(neighbours)
    while unseen:
        group = frontier = {unseen.pop()}
        while frontier:
            frontier = set().union(*(neighbours[name] for name in frontier)) - group
            group = group | frontier
        unseen -= group
        yield group


def _figure(
    neighbours: dict[str, set[str]], tunnels: list[Tunnel], readings: dict[str, Reading]
) -> Figure:
    usual = median_low(map(len, neighbours.values()))
    hubs = sorted((name for name in neighbours if len(neighbours[name]) > 2 * usual), key=_natural)
    homes = {
        name: [number for number, hub in enumerate(hubs) if hub in near]
        for name, near in neighbours.items()
        if name not in hubs
    }
    ring = sorted(homes, key=lambda name: (homes[name], _natural(name)))
    radius = min(62.0 + 7 * len(ring), 175) + 25 * min(len(hubs), 4)
    radius = max(radius, min(len(ring), MAX_NAMES) * _LINE_HEIGHT / math.tau)
    first = 180 if len(ring) == 2 else -90
    angles = {name: first + 360 * place / len(ring) for place, name in enumerate(ring)}

    troubled = {name for name in neighbours if name in readings and readings[name].troubled}
    troubled |= _most_to_blame(tunnels) - set(hubs)
    named = set(hubs) | _named(ring, troubled)

    def node(name: str, distance: float, angle: float) -> Node:
        x, y = (round(distance * part(math.radians(angle)), 1) for part in (math.cos, math.sin))
        state = readings[name].state if name in readings else "external"
        label = name if len(name) <= _NAME_LENGTH else f"{name[: _NAME_LENGTH - 1]}…"
        label = label if name in named else ""
        return Node(name, state, name in troubled, x, y, angles.get(name), label)

    nodes = {name: node(name, radius, angle) for name, angle in angles.items()}
    for hub, angle in zip(hubs, _hub_angles(len(hubs), homes, angles), strict=True):
        nodes[hub] = node(hub, 0.4 * radius if len(hubs) > 1 else 0, angle)

    turned = len(ring) > _MAX_LEVEL_NAMES
    room = min(_NAME_ROOM, 22 + 7.2 * max(len(each.label) for each in nodes.values()))
    height = 60 if len(nodes) == 2 else 2 * (radius + (room if turned else 32))
    edges = _edges(tunnels, nodes)
    states = Counter(tunnel.state for tunnel in tunnels)
    return Figure(radius, 2 * (radius + room), height, turned, list(nodes.values()), edges, states)


def _most_to_blame(tunnels: Iterable[Tunnel]) -> set[str]:
    """For each troubled tunnel its ends, or the one end that is in most such tunnels."""
    pairs = [(tunnel.near.gateway, tunnel.peer) for tunnel in tunnels if tunnel.troubled]
    counts = Counter(name for pair in pairs for name in pair)
    if len(counts) <= MAX_NAMES // 4:
        return set(counts)
    return {max(pair, key=counts.__getitem__) for pair in pairs}


def _named(ring: Sequence[str], troubled: set[str]) -> set[str]:
    """All names while they fit, and then as many of the troubled as do."""
    if len(ring) <= MAX_NAMES:
        return set(ring)
    named, free_from = set(), 0.0
    for place, name in enumerate(ring):
        if name in troubled and place >= free_from:
            named.add(name)
            free_from = place + len(ring) / MAX_NAMES
    return named


def _hub_angles(count: int, homes: dict[str, list[int]], angles: dict[str, float]) -> list[float]:
    """Each hub faces its own spokes. Hubs that share theirs stand evenly."""
    own = [[angles[name] for name in homes if homes[name][:1] == [hub]] for hub in range(count)]
    if all(own):
        return [(min(spokes) + max(spokes)) / 2 for spokes in own]
    return [180 + 360 * hub / count for hub in range(count)]


def _edges(tunnels: Sequence[Tunnel], nodes: dict[str, Node]) -> list[Edge]:
    """Further tunnels between the same two ends bow out, to either side in turn."""
    if len(tunnels) > max(MAX_LINES, 2 * len(nodes)):
        tunnels = [tunnel for tunnel in tunnels[:MAX_LINES] if tunnel.troubled]
    seen: Counter[tuple[str, ...]] = Counter()
    edges = []
    for tunnel in tunnels:
        pair = tuple(sorted((tunnel.near.gateway, tunnel.peer)))
        one, other = (nodes[name] for name in pair)
        bow = 0.12 * math.ceil(seen[pair] / 2) * (-1) ** seen[pair]
        seen[pair] += 1
        x = (one.x + other.x) / 2 + bow * (one.y - other.y)
        y = (one.y + other.y) / 2 + bow * (other.x - one.x)
        path = f"M{one.x},{one.y}Q{x:.1f},{y:.1f} {other.x},{other.y}"
        edges.append(Edge(tunnel, path, one.angle is None and other.angle is None))
    return edges[::-1]


def _natural(name: str) -> str:
    """Sorts shop-9 before shop-10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name)
