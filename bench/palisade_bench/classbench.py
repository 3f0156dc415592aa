"""ClassBench's rule sets: packets drawn from their rules, and the verdict that each is due.

The verdicts come from the set's own text, so they check the importer and the compiler too.
"""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from socket import IPPROTO_ICMP, IPPROTO_TCP, IPPROTO_UDP

from palisade_bench.results import BenchError
from palisade_bench.workload import SEED, Packet

DRAWS_PER_PACKET = 50
ANY_PROTOCOL = range(256)
USUAL_PROTOCOLS = (IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP)

# No router forwards the first three, and the lab's own links have the others.
UNROUTED = [
    IPv4Network(each)
    for each in (
        *("0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3"),
        *("10.0.0.0/8", "192.0.2.0/24", "198.18.0.0/15"),
    )
]


@dataclass(frozen=True)
class Filter:
    source: range
    destination: range
    protocol: range
    source_port: range
    port: range

    @property
    def fields(self) -> tuple[range, ...]:
        return self.source, self.destination, self.protocol, self.source_port, self.port


def read(path: Path) -> list[Filter]:
    filters = []
    for number, line in enumerate(path.read_text().splitlines(), start=1):
        try:
            filters += [_parse(line)] if line.strip() else []
        except ValueError:
            raise BenchError(f"{path}:{number}: this is not a ClassBench filter.") from None
    return filters


def _parse(line: str) -> Filter:
    source, destination, *ports, protocol = line.lstrip("@").replace(":", " ").split()[:7]
    low_source, high_source, low, high = map(int, ports)
    number, mask = (int(part, 16) for part in protocol.split("/"))
    networks = (IPv4Network(each, strict=False) for each in (source, destination))
    sources, destinations = (range(int(each[0]), int(each[-1]) + 1) for each in networks)
    protocols = range(number, number + 1) if mask else ANY_PROTOCOL
    return Filter(
        sources, destinations, protocols, range(low_source, high_source + 1), range(low, high + 1)
    )


def first_matches(filters: Sequence[Filter], points: Sequence[tuple[int, ...]]) -> list[int | None]:
    """Sweeps each field in turn, with a bit for each filter that holds the value."""
    candidates = [-1] * len(points)
    for field in range(len(filters[0].fields)):
        flips: defaultdict[int, int] = defaultdict(int)
        for position, each in enumerate(filters):
            flips[each.fields[field].start] ^= 1 << position
            flips[each.fields[field].stop] ^= 1 << position
        edges, holding = sorted(flips, reverse=True), 0
        for value, which in sorted((point[field], which) for which, point in enumerate(points)):
            while edges and edges[-1] <= value:
                holding ^= flips[edges.pop()]
            candidates[which] &= holding
    return [(bits & -bits).bit_length() - 1 if bits else None for bits in candidates]


def draw(filters: Sequence[Filter], count: int) -> tuple[list[Packet], list[Packet]]:
    """Packets from anywhere within rules taken at random: `count` that the set accepts, and as
    many that it drops. The importer has its rules accept and drop by turns."""
    chance = random.Random(SEED)
    accepted: list[Packet] = []
    dropped: list[Packet] = []
    for _ in range(DRAWS_PER_PACKET):
        drawn = (_point_in(each, chance) for each in chance.choices(filters, k=count))
        points = [point for point in drawn if _is_routed(point)]
        for point, first in zip(points, first_matches(filters, points), strict=True):
            packet = Packet(IPv4Address(point[0]), IPv4Address(point[1]), *point[2:])
            (accepted if first is not None and first % 2 == 0 else dropped).append(packet)
        if min(len(accepted), len(dropped)) >= count:
            return accepted[:count], dropped[:count]
    raise BenchError("too few of the set's rules match packets that the lab can forward.")


def _point_in(rule: Filter, chance: random.Random) -> tuple[int, ...]:
    source, destination, protocol, source_port, port = map(chance.choice, rule.fields)
    if rule.protocol == ANY_PROTOCOL:
        protocol = chance.choice(USUAL_PROTOCOLS)
    return source, destination, protocol, source_port, port


def _is_routed(point: tuple[int, ...]) -> bool:
    if point[2] in (IPPROTO_TCP, IPPROTO_UDP) and point[4] == 0:
        return False
    return not any(IPv4Address(end) in network for end in point[:2] for network in UNROUTED)
