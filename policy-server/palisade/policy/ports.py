"""What a service is made of: a protocol, and a range of its destination ports."""

import re
from typing import NamedTuple

from palisade.errors import InvalidError, quote

PROTOCOLS = {
    "icmp": 1,
    "igmp": 2,
    "tcp": 6,
    "udp": 17,
    "dccp": 33,
    "gre": 47,
    "esp": 50,
    "ah": 51,
    "icmpv6": 58,
    "ospf": 89,
    "vrrp": 112,
    "sctp": 132,
    "udplite": 136,
}
_WITH_PORTS = ("tcp", "udp", "dccp", "sctp", "udplite")
WITH_PORTS = frozenset(PROTOCOLS[name] for name in _WITH_PORTS)
_ONE_FAMILY = {PROTOCOLS["icmp"]: {4}, PROTOCOLS["icmpv6"]: {6}}
_RANGE = re.compile(r"([0-9]{1,9})(?: *- *([0-9]{1,9}))?")
LAST_PORT = 65535


class Ports(NamedTuple):
    protocol: int | None = None  # None is any
    first: int = 0
    last: int = LAST_PORT

    @classmethod
    def parse(cls, text: str) -> "Ports":
        """Read `tcp`, `tcp/80`, `tcp/8000-8080` or `ip/47`."""
        name, slash, rest = text.lower().partition("/")
        if name in PROTOCOLS and not slash:
            return cls(PROTOCOLS[name])
        numbers = _RANGE.fullmatch(rest)
        if name == "ip":
            if numbers and not numbers[2] and 1 <= int(numbers[1]) <= 254:
                return cls(int(numbers[1]))
            raise InvalidError(
                f"{quote(text)} names no IP protocol.", "Give a number from 1 to 254: ip/47."
            )
        if name in PROTOCOLS and name not in _WITH_PORTS:
            raise InvalidError(f"{name} has no ports.", f"Write just {name}.")
        if name not in PROTOCOLS or not numbers:
            raise InvalidError(
                f"{quote(text)} is not a service.",
                "Write a protocol and its ports, such as tcp/443 or udp/5000-5010.",
            )
        first, last = int(numbers[1]), int(numbers[2] or numbers[1])
        if max(first, last) > LAST_PORT:
            raise InvalidError(f"{quote(text)} has no such port.", f"Ports end at {LAST_PORT}.")
        if first > last:
            raise InvalidError(
                f"{quote(text)} ends before it starts.", f"Write {name}/{last}-{first}."
            )
        return cls(PROTOCOLS[name], first, last)

    @property
    def families(self) -> set[int]:
        return _ONE_FAMILY.get(self.protocol or 0, {4, 6})

    def covers(self, protocol: int, port: int) -> bool:
        return self.protocol in (None, protocol) and self.first <= port <= self.last

    def overlaps(self, other: "Ports") -> bool:
        same = None in (self.protocol, other.protocol) or self.protocol == other.protocol
        return same and self.first <= other.last and other.first <= self.last


EVERY_PORT = Ports()
