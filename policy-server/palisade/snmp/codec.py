"""BER, as much of it as SNMP needs. The tests compare it with pyasn1, which is far slower.

An OID is kept as the content octets of its encoding, which can be joined and matched by prefix.
"""

from collections.abc import Iterable
from typing import NamedTuple

from palisade.snmp.errors import MalformedError

INTEGER = 0x02
OCTET_STRING = 0x04
NULL = 0x05
OBJECT_IDENTIFIER = 0x06
SEQUENCE = 0x30
COUNTER32 = 0x41
UNSIGNED32 = 0x42
TIMETICKS = 0x43
COUNTER64 = 0x46
NO_SUCH_OBJECT = 0x80  # the lowest tag of an exception
END_OF_MIB_VIEW = 0x82
GET, GET_NEXT, RESPONSE, SET, GET_BULK, REPORT = 0xA0, 0xA1, 0xA2, 0xA3, 0xA5, 0xA8

_BITS = {INTEGER: 31, COUNTER64: 64}  # beside the sign; the other numbers have 32


class VarBind(NamedTuple):
    oid: bytes
    tag: int
    content: bytes


def encode_arcs(arcs: Iterable[int]) -> bytes:
    """Sub-identifiers that follow the first two of an OID."""
    octets = bytearray()
    for arc in arcs:
        for shift in range((arc.bit_length() - 1) // 7 * 7, 0, -7):
            octets.append(arc >> shift & 0x7F | 0x80)
        octets.append(arc & 0x7F)
    return bytes(octets)


def decode_arcs(octets: bytes) -> list[int]:
    if octets.isascii():
        return list(octets)
    arcs = [0]
    for octet in octets:
        arcs[-1] = arcs[-1] << 7 | octet & 0x7F
        if arcs[-1] >> 32:
            raise MalformedError("a sub-identifier has more than 32 bits")
        if octet < 0x80:
            arcs.append(0)
    if octets[-1] >= 0x80:
        raise MalformedError("an OID ends inside a sub-identifier")
    return arcs[:-1]


def encode_oid(oid: tuple[int, ...]) -> bytes:
    return encode_arcs((oid[0] * 40 + oid[1], *oid[2:]))


def encode_integer(number: int) -> bytes:
    return number.to_bytes((number + (number < 0)).bit_length() // 8 + 1, signed=True)


def decode_number(tag: int, content: bytes) -> int:
    """Only an INTEGER has a sign: some agents leave out the zero that keeps others positive."""
    number = int.from_bytes(content, signed=tag == INTEGER)
    if not content or number >> _BITS.get(tag, 32) not in (0, -1):
        raise MalformedError("a number is beyond its type")
    return number


def encode_varbind(oid: bytes, tag: int = NULL, content: bytes = b"") -> bytes:
    size = 4 + len(oid) + len(content)
    if size < 0x80:
        return b"\x30%c\x06%c%b%c%c%b" % (size, len(oid), oid, tag, len(content), content)
    return wrap(SEQUENCE, wrap(OBJECT_IDENTIFIER, oid) + wrap(tag, content))


def decode_varbinds(data: bytes) -> list[VarBind]:
    """Decode a whole list, with its header."""
    varbinds = []
    try:
        at, end = _content(data, 0, SEQUENCE)
        while at < end:
            at, varbind_end = _content(data, at, SEQUENCE)
            oid, value = _content(data, at, OBJECT_IDENTIFIER)
            content, at = _content(data, value, data[value])
            if at != varbind_end:
                raise MalformedError("a varbind's length is not that of its parts")
            varbinds.append(VarBind(data[oid:value], data[value], data[content:at]))
    except IndexError:
        raise MalformedError("the varbind list is cut short") from None
    if not at == end == len(data):
        raise MalformedError("the varbind list's length is not that of its parts")
    return varbinds


def wrap(tag: int, content: bytes) -> bytes:
    size = len(content)
    if size < 0x80:
        return bytes((tag, size)) + content
    length = size.to_bytes((size.bit_length() + 7) // 8)
    return bytes((tag, 0x80 | len(length))) + length + content


def _content(data: bytes, at: int, tag: int) -> tuple[int, int]:
    """Where the content of the value at `at` starts and ends."""
    if data[at] != tag:
        raise MalformedError(f"found tag {data[at]:#x} in place of {tag:#x}")
    size, start = data[at + 1], at + 2
    if size < 0x80:
        return start, start + size
    if size == 0x80:
        raise MalformedError("a length is indefinite")
    after = start + size - 0x80
    return after, after + int.from_bytes(data[start:after])


def wrap_integer(number: int) -> bytes:
    return wrap(INTEGER, encode_integer(number))


class Reader:
    """Reads values from left to right."""

    def __init__(self, data: bytes) -> None:
        self.at = 0
        self._data = data

    @property
    def rest(self) -> bytes:
        return self._data[self.at :]

    def enter(self, tag: int = SEQUENCE) -> None:
        """Go on with the content of the next value."""
        self.at, _ = self._locate(tag)

    def octets(self, tag: int = OCTET_STRING) -> bytes:
        start, self.at = self._locate(tag)
        return self._data[start : self.at]

    def integer(self) -> int:
        return decode_number(INTEGER, self.octets(INTEGER))

    def _locate(self, tag: int) -> tuple[int, int]:
        if self.at + 2 <= len(self._data):
            start, end = _content(self._data, self.at, tag)
            if end <= len(self._data):
                return start, end
        raise MalformedError("it is cut short")
