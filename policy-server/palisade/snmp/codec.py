"""The fast path for varbind lists.

pyasn1 spends some 250 µs on each varbind, which is a minute for a large policy. So the PDUs here
declare their varbind list as ANY, which pyasn1 copies unread, and this module encodes and decodes
it. pysnmp still does the rest: the message, its authentication and its encryption.

An OID is kept as the content octets of its encoding, which can be joined and matched by prefix.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from pyasn1.type import namedtype, univ
from pysnmp.proto import rfc1905
from pysnmp.proto.mpmod import rfc3412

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
        if octet < 0x80:
            arcs.append(0)
    if octets[-1] >= 0x80:
        raise MalformedError("an OID ends inside a sub-identifier")
    return arcs[:-1]


def encode_oid(oid: tuple[int, ...]) -> bytes:
    return encode_arcs((oid[0] * 40 + oid[1], *oid[2:]))


def encode_integer(number: int) -> bytes:
    return number.to_bytes((number + (number < 0)).bit_length() // 8 + 1, signed=True)


def encode_varbind(oid: bytes, tag: int = NULL, content: bytes = b"") -> bytes:
    size = 4 + len(oid) + len(content)
    if size < 0x80:
        return b"\x30%c\x06%c%b%c%c%b" % (size, len(oid), oid, tag, len(content), content)
    return _wrap(SEQUENCE, _wrap(OBJECT_IDENTIFIER, oid) + _wrap(tag, content))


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


def _wrap(tag: int, content: bytes) -> bytes:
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
    after = start + size - 0x80
    return after, after + int.from_bytes(data[start:after])


def _replace(spec: Any, path: list[str], new: Any) -> Any:
    """A copy of an ASN.1 type in which the component at `path` has the type `new`."""
    if not path:
        return new
    components = (
        namedtype.NamedType(part.name, _replace(part.asn1Object, path[1:], new))
        if part.name == path[0]
        else part
        for part in spec.componentType.namedTypes
    )
    attributes = {"componentType": namedtype.NamedTypes(*components)}
    return type(type(spec).__name__, (type(spec),), attributes)()


GET, GET_NEXT, GET_BULK, SET = (
    _replace(pdu(), ["variable-bindings"], univ.Any())
    for pdu in (
        rfc1905.GetRequestPDU,
        rfc1905.GetNextRequestPDU,
        rfc1905.GetBulkRequestPDU,
        rfc1905.SetRequestPDU,
    )
)
_MESSAGE = _replace(
    rfc3412.SNMPv3Message(),
    ["msgData", "plaintext", "data", "response", "variable-bindings"],
    univ.Any(),
)


def request(kind: Any, request_id: int, varbinds: bytes, repetitions: int = 0) -> Any:
    """A PDU for pysnmp, around varbinds that are already encoded."""
    pdu = kind.clone()
    for position, value in enumerate((request_id, 0, repetitions, _wrap(SEQUENCE, varbinds))):
        pdu.setComponentByPosition(position, value)
    return pdu


def install(engine: Any) -> None:
    """Make one engine leave the varbind lists of responses encoded. Others are not affected."""
    model = rfc3412.SnmpV3MessageProcessingModel.MESSAGE_PROCESSING_MODEL_ID
    engine.message_processing_subsystems[model]._snmpMsgSpec = _MESSAGE.clone()
