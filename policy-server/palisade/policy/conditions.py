"""What a rule can ask beyond its two sides and its service. Each kind can judge a packet."""

import calendar
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from palisade.policy.addresses import family_of
from palisade.policy.identities import Identity
from palisade.policy.ports import WITH_PORTS
from palisade.policy.traffic import ANY_HOST, ANY_SERVICE, Hosts, Packet, Service

DAY = 86_400
COMPARISONS: Mapping[str, Callable[[bytes, bytes], bool]] = {
    "is": operator.eq,
    "is_not": operator.ne,
    "below": operator.lt,
    "above": operator.gt,
    "at_most": operator.le,
    "at_least": operator.ge,
}


class Condition(ABC):
    @abstractmethod
    def holds(self, packet: Packet, own: Container[int]) -> bool:
        """`own` is the addresses that `self` stands for."""

    @property
    def operands(self) -> "tuple[Condition, ...]":
        return ()

    def walk(self) -> "Iterator[Condition]":
        yield self
        for operand in self.operands:
            yield from operand.walk()


@dataclass(frozen=True)
class _Junction(Condition):
    parts: tuple[Condition, ...]

    @property
    def operands(self) -> tuple[Condition, ...]:
        return self.parts


class AllOf(_Junction):
    def holds(self, packet: Packet, own: Container[int]) -> bool:
        return all(part.holds(packet, own) for part in self.parts)


class AnyOf(_Junction):
    def holds(self, packet: Packet, own: Container[int]) -> bool:
        return any(part.holds(packet, own) for part in self.parts)


def all_of(*parts: Condition) -> Condition:
    return parts[0] if len(parts) == 1 else AllOf(parts)


def any_of(*parts: Condition) -> Condition:
    return parts[0] if len(parts) == 1 else AnyOf(parts)


@dataclass(frozen=True)
class Not(Condition):
    part: Condition

    @property
    def operands(self) -> tuple[Condition, ...]:
        return (self.part,)

    def holds(self, packet: Packet, own: Container[int]) -> bool:
        return not self.part.holds(packet, own)


@dataclass(frozen=True)
class Traffic(Condition):
    source: Hosts = ANY_HOST
    destination: Hosts = ANY_HOST
    service: Service = ANY_SERVICE

    def holds(self, packet: Packet, own: Container[int]) -> bool:
        sides = (self.source, packet.source), (self.destination, packet.destination)
        return (
            all(each in hosts.addresses or (hosts.local and each in own) for hosts, each in sides)
            and family_of(packet.source) in self.service.families
            and any(ports.covers(packet.protocol, packet.port) for ports in self.service.ports)
        )


@dataclass(frozen=True)
class SourcePorts(Condition):
    """Never the whole range, so it holds only for protocols that have ports."""

    first: int
    last: int

    def holds(self, packet: Packet, own: Container[int]) -> bool:
        return packet.protocol in WITH_PORTS and self.first <= packet.source_port <= self.last


@dataclass(frozen=True)
class Dscp(Condition):
    value: int

    def holds(self, packet: Packet, own: Container[int]) -> bool:
        return packet.dscp == self.value


@dataclass(frozen=True)
class FlowLabel(Condition):
    value: int

    def holds(self, packet: Packet, own: Container[int]) -> bool:
        return family_of(packet.source) == 6 and packet.flow_label == self.value


@dataclass(frozen=True)
class Octets(Condition):
    """Compares the packet's octets at an offset, on the left, with a value."""

    offset: int
    comparison: str  # one of COMPARISONS
    value: bytes

    def holds(self, packet: Packet, own: Container[int]) -> bool:
        found = packet.octets[self.offset : self.offset + len(self.value)]
        return len(found) == len(self.value) and COMPARISONS[self.comparison](found, self.value)


@dataclass(frozen=True)
class Ipso(Condition):
    """The packet has a basic security option (RFC 1108), with the values that are given."""

    classification: str | None
    authority: str | None

    def holds(self, packet: Packet, own: Container[int]) -> bool:
        return (
            family_of(packet.source) == 4
            and packet.classification is not None
            and self.classification in (None, packet.classification)
            and (self.authority is None or self.authority in packet.authorities)
        )


@dataclass(frozen=True)
class Flood(Condition):
    """The rate monitor holds the flow's source to send a flood, or its destination to suffer one.

    Only a gateway can know that, so here there is never a flood. Its own traffic is never in one.
    """

    role: str  # source or victim

    def holds(self, packet: Packet, own: Container[int]) -> bool:
        return False


def asks_about_floods(condition: Condition | None) -> bool:
    return condition is not None and any(isinstance(part, Flood) for part in condition.walk())


class Window(NamedTuple):
    """Some seconds of some days of the week, with both ends. Monday is 0."""

    weekdays: frozenset[int]
    first: int = 0
    last: int = DAY - 1


@dataclass(frozen=True)
class Schedule(Condition):
    name: str
    zone: str
    windows: tuple[Window, ...]
    months: frozenset[int]
    dates: frozenset[int]  # days of the month, where -1 is the last; empty is all
    start: datetime | None  # on the zone's clock
    end: datetime | None  # the last second

    def holds(self, packet: Packet, own: Container[int]) -> bool:
        now = (packet.time or datetime.now(UTC)).astimezone(ZoneInfo(self.zone))
        now = now.replace(tzinfo=None, microsecond=0)
        from_end = now.day - calendar.monthrange(now.year, now.month)[1] - 1
        second = (now.hour * 60 + now.minute) * 60 + now.second
        return (
            (self.start or now) <= now <= (self.end or now)
            and now.month in self.months
            and (not self.dates or not self.dates.isdisjoint((now.day, from_end)))
            and any(
                now.weekday() in days and first <= second <= last
                for days, first, last in self.windows
            )
        )


class _AboutNegotiation(Condition):
    def holds(self, packet: Packet, own: Container[int]) -> bool:
        return False


@dataclass(frozen=True)
class Phase(_AboutNegotiation):
    number: int


@dataclass(frozen=True)
class PeerIdentity(_AboutNegotiation):
    pattern: Identity


@dataclass(frozen=True)
class CertificateField(_AboutNegotiation):
    field: str  # subject, issuer, alt_name, serial or signature
    pattern: str
