"""A manager that knows only the MIB descriptors, and is quick enough for thousands of SETs."""

import itertools
import json
import socket
from importlib.resources import files
from typing import NamedTuple

from pysnmp.proto.rfc1905 import errorStatus

from palisade.snmp import codec

_DESCRIPTORS = json.loads(files("palisade").joinpath("mib.json").read_bytes())
OBJECTS, TABLES = _DESCRIPTORS["objects"], _DESCRIPTORS["tables"]

COMMUNITY = "conformance"
GET, GET_NEXT, SET = 0xA0, 0xA1, 0xA3
TAGS = {
    "integer": codec.INTEGER,
    "unsigned": codec.UNSIGNED32,
    "timeticks": codec.TIMETICKS,
    "counter32": codec.COUNTER32,
    "counter64": codec.COUNTER64,
    "octets": codec.OCTET_STRING,
    "text": codec.OCTET_STRING,
    "oid": codec.OBJECT_IDENTIFIER,
}
ABSENT = {0x80: "noSuchObject", 0x81: "noSuchInstance"}


class Typed(NamedTuple):
    """A number, bytes, or the tuple of an OID."""

    tag: int
    value: int | bytes | tuple


NULL = Typed(codec.NULL, b"")


def instance(*parts):
    arcs = []
    for part in parts:
        arcs += [part] if isinstance(part, int) else [len(part), *part.encode()]
    return tuple(arcs)


def oid(name, index=(0,)):
    return (*OBJECTS[name]["oid"], *index)


def typed(name, value):
    """The value with the column's own type. Text is a label, or else UTF-8."""
    if isinstance(value, str):
        value = OBJECTS[name]["enums"].get(value, value.encode())
    return Typed(TAGS[OBJECTS[name]["syntax"]], value)


def _tlv(tag, *contents):
    content = b"".join(contents)
    return bytes([tag, 0x82]) + len(content).to_bytes(2) + content


def _integer(number):
    return _tlv(codec.INTEGER, codec.encode_integer(number))


def _contents(data):
    """The content of each value in a run of them."""
    while data:
        start = 2 + (data[1] - 0x80 if data[1] > 0x80 else 0)
        end = start + (int.from_bytes(data[2:start]) if start > 2 else data[1])
        yield data[start:end]
        data = data[end:]


def _encode(value):
    if isinstance(value, tuple):
        return codec.encode_oid(value)
    return codec.encode_integer(value) if isinstance(value, int) else value


def _decode_oid(content):
    first, *rest = codec.decode_arcs(content)
    return (*divmod(first, 40), *rest)


def _decode(tag, content):
    if tag in ABSENT:
        return ABSENT[tag]
    if tag == codec.OBJECT_IDENTIFIER:
        return Typed(tag, _decode_oid(content))
    if tag == codec.OCTET_STRING:
        return Typed(tag, content)
    return Typed(tag, int.from_bytes(content, signed=tag == codec.INTEGER))


class Manager:
    """Speaks SNMPv2c, which costs a tenth of v3 here, and looks the same to the agent."""

    def __init__(self, port):
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.connect(("127.0.0.1", port))
        self.socket.settimeout(30)
        self._ids = itertools.count(1)

    def close(self):
        self.socket.close()

    def _request(self, kind, varbinds):
        encoded = (
            codec.encode_varbind(codec.encode_oid(name), tag, _encode(value))
            for name, (tag, value) in varbinds.items()
        )
        header = map(_integer, (next(self._ids), 0, 0))
        pdu = _tlv(kind, *header, _tlv(codec.SEQUENCE, *encoded))
        community = _tlv(codec.OCTET_STRING, COMMUNITY.encode())
        self.socket.send(_tlv(codec.SEQUENCE, _integer(1), community, pdu))

        (message,) = _contents(self.socket.recv(65535))
        *_, response = _contents(message)
        _, status, _, answers = _contents(response)
        status = errorStatus.namedValues[int.from_bytes(status)]
        return status, codec.decode_varbinds(_tlv(codec.SEQUENCE, answers))

    def _read(self, kind, name):
        status, (answer,) = self._request(kind, {name: NULL})
        assert status == "noError"
        return answer

    def get(self, name, index=(0,)):
        """A Typed, or the name of the exception."""
        answer = self._read(GET, oid(name, index))
        return _decode(answer.tag, answer.content)

    def walk(self, name):
        """Each instance of a column, and its value."""
        at = root = oid(name, ())
        while (answer := self._read(GET_NEXT, at)).tag != codec.END_OF_MIB_VIEW:
            at = _decode_oid(answer.oid)
            if at[: len(root)] != root:
                break
            yield at[len(root) :], _decode(answer.tag, answer.content)

    def firsts(self, names):
        """The value in the first row of each column, or None, by one request."""
        _, answers = self._request(GET_NEXT, {oid(name, ()): NULL for name in names})
        return {
            name: _decode(tag, content) if at.startswith(codec.encode_oid(oid(name, ()))) else None
            for name, (at, tag, content) in zip(names, answers, strict=True)
        }

    def set(self, index, **values):
        """Sets columns of one row, and returns the error status."""
        return self.set_all([(index, values)])

    def set_all(self, rows):
        varbinds = {
            oid(name, index): value if isinstance(value, Typed) else typed(name, value)
            for index, values in rows
            for name, value in values.items()
        }
        return self._request(SET, varbinds)[0]

    def reason(self):
        return self.get("palisadeLastError").value.decode()
