"""Rows to varbinds and back, as the MIB descriptors direct."""

from collections.abc import Iterator
from itertools import islice

from palisade import mib
from palisade.rows import Change, Key, Row, Secret, Value
from palisade.snmp import codec
from palisade.snmp.codec import VarBind
from palisade.snmp.errors import MalformedError

OIDS = {name: codec.encode_oid(entry.oid) for name, entry in mib.OBJECTS.items()}
SCALAR_INDEX = b"\x00"

_TAGS = {
    "integer": codec.INTEGER,
    "unsigned": codec.UNSIGNED32,
    "timeticks": codec.TIMETICKS,
    "counter32": codec.COUNTER32,
    "counter64": codec.COUNTER64,
    "octets": codec.OCTET_STRING,
    "text": codec.OCTET_STRING,
    "oid": codec.OBJECT_IDENTIFIER,
}
_STRINGS = ("text", "octets")
_ENTRIES = {codec.encode_oid((*table.oid, 1)): table for table in mib.TABLES.values()}
_ENTRY_SIZES = sorted({len(oid) for oid in _ENTRIES})
_SCALARS = {OIDS[name] + index: Key(name) for name in mib.SCALARS for index in (b"", SCALAR_INDEX)}
_STATUS = {name: table.status.name for name, table in mib.TABLES.items() if table.status}
# A `Row` leaves these values out, but the agent takes no default for them.
_REQUIRED: dict[str, Row] = {
    "spdIpOffsetFilterTable": {"spdIpOffFiltOffset": 0},
    "spdIpsoHeaderFilterTable": {"spdIpsoHeadFiltProtectionAuth": "genser"},
}


def encode_change(change: Change) -> bytes:
    index = encode_index(change.key)
    return b"".join([encode_value(*item, index) for item in assignments(change).items()])


def assignments(change: Change) -> Row:
    """The columns that a change must set."""
    key, before, after = change
    if after is None:
        return {_STATUS[key.table]: "destroy"}
    if before is None and key.instance:
        return _REQUIRED.get(key.table, {}) | after | {_STATUS[key.table]: "createAndGo"}
    reset = {name: DEFAULTS[name] for name in before or () if name not in after}
    return reset | {
        name: value for name, value in after.items() if (before or {}).get(name) != value
    }


def encode_value(name: str, value: Value, index: bytes = SCALAR_INDEX) -> bytes:
    column = mib.OBJECTS[name]
    if isinstance(value, int):
        content = codec.encode_integer(value)
    elif isinstance(value, str):
        number = column.numbers.get(value)
        content = _bytes_of(value) if number is None else codec.encode_integer(number)
    elif isinstance(value, Key):
        target = mib.TABLES[value.table].columns[0].name if value.instance else value.table
        content = OIDS[target] + encode_index(value)
    else:
        content = value.value if isinstance(value, Secret) else value
    return codec.encode_varbind(OIDS[name] + index, _TAGS[column.syntax], content)


def decode_value(column: mib.Object, varbind: VarBind) -> Value:
    _, tag, content = varbind
    if tag != _TAGS[column.syntax]:
        raise MalformedError(f"{column.name} has the wrong type")
    if column.syntax in _STRINGS:
        return _text_of(content) if column.syntax == "text" else content
    if column.syntax == "oid":
        return _decode_pointer(content)
    number = codec.decode_number(tag, content)
    return column.labels.get(number, number)


def encode_index(key: Key) -> bytes:
    if not key.instance:
        return SCALAR_INDEX
    index = b""
    for column, part in zip(mib.TABLES[key.table].index, key.instance, strict=True):
        if isinstance(part, int):
            index += codec.encode_arcs([part])
        elif column.syntax in _STRINGS:
            octets = _bytes_of(part)
            arcs = bytes([len(octets)]) + octets
            index += arcs if arcs.isascii() else codec.encode_arcs(arcs)
        else:
            index += codec.encode_arcs([column.numbers[part]])
    return index


def decode_index(table: mib.Table, index: bytes) -> Key:
    arcs = iter(codec.decode_arcs(index))
    try:
        key = Key(table.name, tuple([_index_part(column, arcs) for column in table.index]))
    except (StopIteration, ValueError):
        raise MalformedError(f"an index of {table.name} is malformed") from None
    if next(arcs, None) is not None:
        raise MalformedError(f"an index of {table.name} is too long")
    return key


def _index_part(column: mib.Object, arcs: Iterator[int]) -> int | str:
    arc = next(arcs)
    if column.syntax in _STRINGS:
        octets = bytes(islice(arcs, arc))
        if len(octets) < arc:
            raise ValueError
        return _text_of(octets)
    return column.labels.get(arc, arc)


def _decode_pointer(oid: bytes) -> Key | bytes:
    """The same key, whichever column the pointer names. One that leads nowhere stays bytes."""
    for size in _ENTRY_SIZES:
        if table := _ENTRIES.get(oid[:size]):
            try:
                return decode_index(table, oid[size + 1 :])
            except MalformedError:
                break
    return _SCALARS.get(oid, oid)


def _bytes_of(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _text_of(octets: bytes) -> str:
    return octets.decode(errors="surrogateescape")  # a script's names need not be UTF-8


def _default(column: mib.Object) -> Value:
    if column.name in _STATUS.values():
        return "active"
    if isinstance(column.default, tuple):
        return _decode_pointer(codec.encode_oid(column.default))
    return column.default


DEFAULTS = {name: _default(column) for name, column in mib.OBJECTS.items()}
"""The value of each column that a `Row` leaves out."""
