"""Seeded traffic of several kinds, to load the first site's gateway with."""

import random
from collections.abc import Callable, Iterator
from ipaddress import IPv4Address

from palisade_bench.workload import DESTINATIONS, SEED
from palisade_lab.crafted import SYN, Ends

FLOWS = 4096
MANY_SOURCES = 65_536
SHUFFLED_OVER = 2000  # packets

_HEADERS = 28  # of IPv4 and UDP
_SMALLEST = 46  # that Ethernet carries
_SIMPLE_IMIX = [_SMALLEST] * 7 + [576] * 4 + [1500]
_FRAGMENT, _FRAGMENTS = 512, 4
_FIRST_SOURCE = IPv4Address("10.1.0.2")


def _flows(count: int, sources: int) -> Iterator[Ends]:
    """To odd addresses, which no rule of the workload drops."""
    chance = random.Random(SEED)
    for number in range(count):
        destination = DESTINATIONS[chance.randrange(1, DESTINATIONS.num_addresses - 2, 2)]
        source = _FIRST_SOURCE + number % sources
        yield Ends(str(source), str(destination), 1024 + number % FLOWS, 80)


def _udp(ends: Ends, size: int) -> bytes:
    return ends.udp(bytes(size - _HEADERS))


def small() -> list[bytes]:
    return [_udp(ends, _SMALLEST) for ends in _flows(FLOWS, 16)]


def mixed() -> list[bytes]:
    chance = random.Random(SEED)
    return [_udp(ends, chance.choice(_SIMPLE_IMIX)) for ends in _flows(FLOWS, 16)]


def fragments() -> list[bytes]:
    """Each datagram has a source of its own, since Linux gives up on one whose fragments are
    more than 64 apart among those of its source."""
    count, size = SHUFFLED_OVER // _FRAGMENTS, _FRAGMENTS * _FRAGMENT
    packets = [
        ends.fragment(ends.datagram(bytes(size - 8)), first, first + _FRAGMENT)
        for ends in _flows(count, count)
        for first in range(0, size, _FRAGMENT)
    ]
    random.Random(SEED).shuffle(packets)
    return packets


def syns() -> list[bytes]:
    return [ends.tcp(SYN) for ends in _flows(FLOWS, FLOWS)]


def sources() -> list[bytes]:
    return [_udp(ends, _SMALLEST) for ends in _flows(MANY_SOURCES, MANY_SOURCES)]


MIXES: dict[str, tuple[str, Callable[[], list[bytes]]]] = {
    "small": ("Small UDP", small),
    "mixed": ("Mixed sizes", mixed),
    "fragments": ("Shuffled fragments", fragments),
    "syns": ("SYNs", syns),
    "sources": ("Many sources", sources),
}
