"""The MIB modules, from the descriptors that the build generates."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

Oid = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Object:
    """A scalar or a column."""

    name: str
    oid: Oid
    syntax: str
    access: str
    numbers: Mapping[str, int]  # of an enumeration's labels
    labels: Mapping[int, str]
    default: int | str | bytes | Oid  # its DEFVAL, or else zero or empty


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    oid: Oid
    index: tuple[Object, ...]
    columns: tuple[Object, ...]  # those that can be read, with those of augmenting tables
    status: Object | None


def _object(name: str, entry: dict[str, Any]) -> Object:
    syntax, given = entry["syntax"], entry["default"]
    labels = {number: label for label, number in entry["enums"].items()}
    default: int | str | bytes | Oid
    if syntax == "oid":
        default = tuple(given or (0, 0))
    elif syntax == "octets":
        default = bytes.fromhex(given or "")
    elif syntax == "text":
        default = bytes.fromhex(given or "").decode()
    else:
        default = labels.get(given or 0, given or 0)
    oid = tuple(entry["oid"])
    return Object(name, oid, syntax, entry["access"], entry["enums"], labels, default)


def _table(name: str, entry: dict[str, Any]) -> Table:
    columns = (OBJECTS[column] for column in entry["columns"])
    return Table(
        name,
        tuple(entry["oid"]),
        tuple(OBJECTS[column] for column in entry["index"]),
        tuple(column for column in columns if column.access != "none"),
        OBJECTS.get(entry["status"]),
    )


_DESCRIPTORS = json.loads(files("palisade").joinpath("mib.json").read_bytes())
OBJECTS = {name: _object(name, entry) for name, entry in _DESCRIPTORS["objects"].items()}
SCALARS = {name for name, entry in _DESCRIPTORS["objects"].items() if entry["table"] is None}
TABLES = {name: _table(name, entry) for name, entry in _DESCRIPTORS["tables"].items()}

# As much of IF-MIB as a per-interface binding needs. snmpd itself serves it.
_IF_INDEX = Object("ifIndex", (1, 3, 6, 1, 2, 1, 2, 2, 1, 1), "integer", "read", {}, {}, 0)
_IF_DESCR = Object("ifDescr", (1, 3, 6, 1, 2, 1, 2, 2, 1, 2), "text", "read", {}, {}, "")
_IF_NAME = Object("ifName", (1, 3, 6, 1, 2, 1, 31, 1, 1, 1, 1), "text", "read", {}, {}, "")
INTERFACES = Table("ifTable", _IF_INDEX.oid[:-2], (_IF_INDEX,), (_IF_DESCR, _IF_NAME), None)
