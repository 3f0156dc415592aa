"""Sets of IPv4 and IPv6 addresses.

An address is an integer. IPv6 lies far above IPv4 on the same line, so one sorted list of spans
holds both families, and no span reaches from one into the other.
"""

import socket
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from palisade.errors import InvalidError, quote

_IPV6 = 1 << 128
_WIDTH = {4: 32, 6: 128}


def family_of(address: int) -> int:
    return 6 if address >= _IPV6 else 4


def pack(address: int) -> bytes:
    return (address - _IPV6).to_bytes(16) if address >= _IPV6 else address.to_bytes(4)


def format_packed(packed: bytes) -> str:
    family = {4: socket.AF_INET, 16: socket.AF_INET6}.get(len(packed))
    return socket.inet_ntop(family, packed) if family else packed.hex()


def format_address(address: int) -> str:
    return format_packed(pack(address))


def parse_address(text: str) -> int:
    try:
        if ":" in text:
            return _IPV6 + int.from_bytes(socket.inet_pton(socket.AF_INET6, text))
        return int.from_bytes(socket.inet_pton(socket.AF_INET, text))
    except (OSError, ValueError):
        raise InvalidError(
            f"{quote(text)} is not an IP address.",
            "Write one such as 10.1.0.5 or 2001:db8::5, without leading zeros.",
        ) from None


class Span(NamedTuple):
    """The addresses from `first` to `last`."""

    first: int
    last: int

    @classmethod
    def parse(cls, text: str) -> "Span":
        """Read an address, a prefix or a range."""
        if "/" in text:
            return cls._parse_prefix(text)
        start, dash, end = text.partition("-")
        first = parse_address(start.strip())
        last = parse_address(end.strip()) if dash else first
        if family_of(first) != family_of(last):
            raise InvalidError(f"{quote(text)} mixes IPv4 and IPv6.", "Write two ranges.")
        if first > last:
            raise InvalidError(f"{quote(text)} ends before it starts.", f"Write {end}-{start}.")
        return cls(first, last)

    @classmethod
    def _parse_prefix(cls, text: str) -> "Span":
        start, _, length = text.partition("/")
        first = parse_address(start)
        width = _WIDTH[family_of(first)]
        if not (length.isascii() and length.isdigit() and len(length) < 4 and int(length) <= width):
            raise InvalidError(
                f"{quote(text)} has no valid prefix length.", f"Give one from 0 to {width}."
            )
        hosts = (1 << width - int(length)) - 1
        span = cls(first & ~hosts, first | hosts)
        if span.first != first:
            raise InvalidError(
                f"{quote(text)} has host bits set.",
                f"Write {span} for the network, or {start} for the one address.",
            )
        return span

    @property
    def family(self) -> int:
        return family_of(self.first)

    @property
    def prefix_length(self) -> int | None:
        """None if the span is not a prefix."""
        hosts = self.last - self.first
        if hosts & (hosts + 1) or self.first & hosts:
            return None
        return _WIDTH[self.family] - hosts.bit_length()

    def prefixes(self) -> Iterator["Span"]:
        """The fewest prefixes that make up the span."""
        first = self.first
        while first <= self.last:
            size = 1 << (self.last - first + 1).bit_length() - 1
            size = min(size, first & -first or size)
            yield Span(first, first + size - 1)
            first += size

    def __str__(self) -> str:
        first, length = format_address(self.first), self.prefix_length
        if self.first == self.last:
            return first
        return f"{first}-{format_address(self.last)}" if length is None else f"{first}/{length}"


@dataclass(frozen=True, slots=True)
class Addresses:
    """A set of addresses, as sorted spans that neither overlap nor touch."""

    spans: tuple[Span, ...] = ()

    @classmethod
    def of(cls, spans: Iterable[Span]) -> "Addresses":
        merged: list[Span] = []
        for span in sorted(spans):
            if not merged or span.first > merged[-1].last + 1:
                merged.append(span)
            elif span.last > merged[-1].last:
                merged[-1] = Span(merged[-1].first, span.last)
        return cls(tuple(merged))

    @classmethod
    def single(cls, address: int | None) -> "Addresses":
        return cls(() if address is None else (Span(address, address),))

    def __bool__(self) -> bool:
        return bool(self.spans)

    def __contains__(self, address: int) -> bool:
        after = bisect_right(self.spans, address, key=lambda span: span.first)
        return after > 0 and address <= self.spans[after - 1].last

    def __or__(self, other: "Addresses") -> "Addresses":
        return Addresses.of(self.spans + other.spans)

    def __sub__(self, other: "Addresses") -> "Addresses":
        if not other:
            return self
        low = bisect_right(self.spans, other.spans[0].first - 1, key=lambda span: span.last)
        high = bisect_right(self.spans, other.spans[-1].last, key=lambda span: span.first)
        left = list(self.spans[:low])
        for first, last in self.spans[low:high]:
            at = bisect_right(other.spans, first - 1, key=lambda span: span.last)
            while at < len(other.spans) and other.spans[at].first <= last:
                if other.spans[at].first > first:
                    left.append(Span(first, other.spans[at].first - 1))
                first = other.spans[at].last + 1
                at += 1
            if first <= last:
                left.append(Span(first, last))
        return Addresses((*left, *self.spans[high:]))

    def __and__(self, other: "Addresses") -> "Addresses":
        return self - (self - other)

    @property
    def families(self) -> set[int]:
        spans = self.spans
        return {family_of(spans[0].first), family_of(spans[-1].first)} if spans else set()

    def prefixes(self) -> list[Span]:
        return [prefix for span in self.spans for prefix in span.prefixes()]

    def __str__(self) -> str:
        return ", ".join(map(str, self.spans[:3])) + (", ..." if len(self.spans) > 3 else "")


EVERYWHERE = Addresses((Span(0, (1 << 32) - 1), Span(_IPV6, 2 * _IPV6 - 1)))
