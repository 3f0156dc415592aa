"""The fields of a packet that rules can ask about, each as a set of numbers, and words for them.

Fields count as independent, although a few are not: two time zones, say, or an octet and the header
field that it lies in. That only adds packets, so what is proved of all packets holds of real ones.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import IntEnum

from palisade.analysis.space import Ranges, ranges, spans, without
from palisade.errors import some_of
from palisade.policy.addresses import EVERYWHERE, Addresses, Span
from palisade.policy.conditions import DAY
from palisade.policy.ports import LAST_PORT, PROTOCOLS, WITH_PORTS, Ports
from palisade.policy.traffic import Packet
from palisade.policy.vocabulary import CLASSIFICATIONS

_PROTOCOL_NAMES = {number: name for name, number in PROTOCOLS.items()}
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_NAME_OCTETS = 16  # of an interface
_SECOND = timedelta(seconds=1)
_DAWN = datetime.fromordinal(1)
_LAST_SECOND = (datetime.fromisoformat("9999-12-31 23:59:59") - _DAWN) // _SECOND
MONTH_LENGTHS = range(28, 32)


@dataclass(frozen=True)
class Dimension:
    key: Hashable
    whole: Ranges = field(compare=False)
    phrase: str = field(compare=False)  # with {} for the values
    words: Callable[[int, int], str] = field(compare=False)  # for a span of values
    likely: tuple[Ranges, ...] = field(default=(), compare=False)  # for an example, the best first
    vague: bool = field(default=False, compare=False)  # an example gives all its values, not one
    per_packet: bool = field(default=False, compare=False)  # it may differ within a flow

    def describe(self, numbers: Ranges) -> str:
        rest = without(self.whole, numbers)
        if not rest:
            return self.phrase.format("any")
        # A set that reaches both ends of the field is easier to name by what it lacks.
        negated = numbers[0] == self.whole[0] and numbers[-1] == self.whole[-1]
        words = dict.fromkeys(self.words(*span) for span in spans(rest if negated else numbers))
        text = some_of(list(words), 4, "or")
        return self.phrase.format(f"any but {text}" if negated else text)


class Role(IntEnum):
    """What the gateway is to a packet. It cannot be both ends, since loopback is exempt."""

    FORWARDER = 0
    SENDER = 1
    RECEIVER = 2


def one(number: int) -> Ranges:
    return number, number + 1


def numbers_of(addresses: Addresses) -> Ranges:
    return tuple(edge for first, last in addresses.spans for edge in (first, last + 1))


def services(ports: Iterable[Ports]) -> Ranges:
    """A service is its protocol in the high bits, and its port in the low ones."""
    return ranges(
        (0, (1 << 24) - 1) if protocol is None else (protocol << 16 | first, protocol << 16 | last)
        for protocol, first, last in ports
    )


def interfaces(names: Iterable[str]) -> Ranges:
    """An interface is its name, read as a number. 0 is one that no rule names."""
    numbers = (int.from_bytes(name.encode().ljust(_NAME_OCTETS, b"\0")) for name in names)
    return ranges((number, number) for number in numbers)


def seconds(moment: datetime) -> int:
    return (moment - _DAWN) // _SECOND


def service_words(first: int, last: int) -> str:
    if first >> 16 != last >> 16:
        return f"{service_words(first, first)} to {service_words(last, last)}"
    protocol, ports = first >> 16, (first & LAST_PORT, last & LAST_PORT)
    name = _PROTOCOL_NAMES.get(protocol, f"ip/{protocol}")
    if protocol not in WITH_PORTS or ports == (0, LAST_PORT):
        return name
    return f"{name}/{_between(str)(*ports)}"


def _between(word: Callable[[int], str]) -> Callable[[int, int], str]:
    return lambda first, last: word(first) if first == last else f"{word(first)}-{word(last)}"


def _each(*names: str) -> Callable[[int, int], str]:
    return lambda first, last: " or ".join(names[first : last + 1])


def _address_words(first: int, last: int) -> str:
    return str(Span(first, last))


def _interface_words(first: int, last: int) -> str:
    name = first.to_bytes(_NAME_OCTETS).rstrip(b"\0").decode(errors="replace")
    return name or "that no rule names"


def _time_of_week(second: int) -> str:
    day, rest = divmod(second, DAY)
    return f"{_WEEKDAYS[day]} {_DAWN + rest * _SECOND:%H:%M:%S}".removesuffix(":00")


def _period_words(first: int, last: int) -> str:
    start, end = (_DAWN + each * _SECOND for each in (first, last))
    bounds = [f"from {start}"] * (first > 0) + [f"until {end}"] * (last < _LAST_SECOND)
    return " ".join(bounds)


_ADDRESSES = numbers_of(EVERYWHERE)
_USUAL = ("tcp/443", "tcp/1-65535", "udp/1-65535", "icmp", "icmpv6", "gre", "sctp/1-65535")
_ROLES = _each("passing through the gateway", "from the gateway itself", "to the gateway itself")

SOURCE = Dimension("source", _ADDRESSES, "{}", _address_words)
DESTINATION = Dimension("destination", _ADDRESSES, "{}", _address_words)
SERVICE = Dimension(
    "service",
    (0, 1 << 24),
    "{}",
    service_words,
    tuple(services([Ports.parse(each)]) for each in _USUAL),
)
ROLE = Dimension("role", (0, len(Role)), "{}", _ROLES, tuple(map(one, Role)))
SOURCE_PORT = Dimension(
    "source port",
    (0, LAST_PORT + 1),
    "source port {}",
    _between(str),
    ((Packet.source_port, LAST_PORT + 1), (1, LAST_PORT + 1)),
)
DSCP = Dimension("dscp", (0, 64), "DSCP {}", _between(str), per_packet=True)
FLOW_LABEL = Dimension("flow label", (0, 1 << 20), "flow label {}", _between(str), per_packet=True)
IN_INTERFACE = Dimension("in", (0, 256**_NAME_OCTETS), "in by interface {}", _interface_words)
OUT_INTERFACE = Dimension("out", (0, 256**_NAME_OCTETS), "out by interface {}", _interface_words)
IPSO_LEVELS = ("none", *CLASSIFICATIONS, "of another level")
IPSO = Dimension("ipso", (0, len(IPSO_LEVELS)), "IPSO {}", _each(*IPSO_LEVELS), per_packet=True)


def flag(key: Hashable, phrase: str) -> Dimension:
    """Something that a packet has (1) or lacks (0)."""
    return Dimension(key, (0, 2), "{} " + phrase, _each("without", "with"), per_packet=True)


def octets(offset: int, length: int) -> Dimension:
    """The number after the greatest value stands for a packet that is too short."""
    absent = 256**length

    def words(first: int, last: int) -> str:
        between = _between(lambda number: f"0x{number:0{2 * length}x}")
        return "absent" if first == absent else between(first, min(last, absent - 1))

    phrase = f"bytes at {offset} {{}}"
    return Dimension((offset, length), (0, absent + 1), phrase, words, per_packet=True)


def week(zone: str) -> Dimension:
    words = _between(_time_of_week)
    return Dimension(("week", zone), (0, 7 * DAY), f"time {{}} {zone}", words)


def month(zone: str) -> Dimension:
    words = _between(lambda number: _MONTHS[number - 1])
    return Dimension(("month", zone), (1, 13), "month {}", words, vague=True)


def date(zone: str) -> Dimension:
    """A date is the length of its month in the high bits, and its day in the low ones."""
    whole = ranges((length << 6 | 1, length << 6 | length) for length in MONTH_LENGTHS)
    return Dimension(("date", zone), whole, "day {}", _between(lambda number: str(number & 63)))


def period(zone: str) -> Dimension:
    whole = 0, _LAST_SECOND + 1
    return Dimension(("period", zone), whole, f"date {{}} {zone}", _period_words, vague=True)
