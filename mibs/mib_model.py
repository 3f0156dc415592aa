"""Reads the SMIv2 modules, and resolves them into tables and objects."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from pysmi.parser.smi import parserFactory

Oid = tuple[int, ...]
Bounds = tuple[tuple[int, int], ...]
Node = tuple[Any, ...]  # a piece of pysmi's syntax tree


@dataclass(frozen=True)
class Type:
    name: str
    syntax: str
    bounds: Bounds  # the numbers allowed, or the sizes
    enums: dict[str, int] = field(default_factory=dict)
    bits: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Object:
    """A column, or a scalar."""

    name: str
    module: str
    oid: Oid
    table: str | None
    type: Type
    access: str
    default: int | bytes | Oid | None


@dataclass(frozen=True)
class Table:
    name: str
    oid: Oid
    index: list[str]
    columns: list[Object]  # those of augmenting entries too

    def column_of_type(self, type_name: str) -> str | None:
        return next((c.name for c in self.columns if c.type.name == type_name), None)


@dataclass(frozen=True)
class Notification:
    name: str
    oid: Oid
    objects: list[str]


@dataclass(frozen=True)
class Mib:
    """Tables and objects, both in OID order."""

    tables: list[Table]
    objects: list[Object]
    notifications: list[Notification]


class _Clause(NamedTuple):
    """An OBJECT-TYPE, as pysmi's parser gives it."""

    kind: str
    name: str
    syntax: Node
    units: Node | None
    access: Node
    status: Node
    description: Node
    reference: Node | None
    augments: str | None
    index_part: Node | None
    default: Node | None
    position: Node


_INT32 = ((-(2**31), 2**31 - 1),)
_UINT32 = ((0, 2**32 - 1),)
_BASE_TYPES = {
    base.name: base
    for base in (
        Type("INTEGER", "integer", _INT32),
        Type("Integer32", "integer", _INT32),
        Type("Unsigned32", "unsigned", _UINT32),
        Type("TimeTicks", "timeticks", _UINT32),
        Type("Counter32", "counter32", _UINT32),
        Type("Counter64", "counter64", ((0, 2**64 - 1),)),
        Type("OCTET STRING", "octets", ((0, 65535),)),
        Type("OBJECT IDENTIFIER", "oid", ()),
    )
}
_ACCESS = {
    "not-accessible": "none",
    "accessible-for-notify": "none",
    "read-only": "read",
    "read-write": "write",
    "read-create": "write",
}


def load(directory: Path) -> Mib:
    """Resolves all the modules in `directory`, whose names share one scope."""
    return _Resolver(directory).resolve()


def _declarations(directory: Path) -> Iterator[tuple[str, Node]]:
    parser = parserFactory()()
    for path in sorted(directory.glob("*.txt")):
        for module, _oid, _imports, declarations in parser.parse(path.read_text()):
            yield from ((module, node) for node in declarations if node)


class _Resolver:
    def __init__(self, directory: Path) -> None:
        self.modules: dict[str, str] = {}
        self.nodes: dict[str, Node] = {}
        for module, node in _declarations(directory):
            name = node[1]
            if name in self.nodes:
                raise ValueError(f"{module}: {name} is also in {self.modules[name]}. Rename it.")
            self.modules[name], self.nodes[name] = module, node

    def resolve(self) -> Mib:
        clauses = [_Clause(*node) for node in self.nodes.values() if node[0] == "objectTypeClause"]
        clauses.sort(key=lambda clause: self.oid(clause.name))

        entries = [clause for clause in clauses if clause.index_part or clause.augments]
        table_of = {entry.name: self.parent(entry.augments or entry.name) for entry in entries}
        objects = [
            self.object(clause, table_of.get(self.parent(clause.name)))
            for clause in clauses
            if clause.name not in table_of and clause.syntax[0] != "conceptualTable"
        ]
        tables = [
            Table(
                name=table_of[entry.name],
                oid=self.oid(table_of[entry.name]),
                index=[name for _implied, name in entry.index_part[1]],
                columns=[column for column in objects if column.table == table_of[entry.name]],
            )
            for entry in entries
            if entry.index_part
        ]
        notifications = [
            Notification(name, self.oid(name), objects=node[2][1])
            for name, node in self.nodes.items()
            if node[0] == "notificationTypeClause"
        ]
        return Mib(tables, objects, notifications)

    def parent(self, name: str) -> str:
        return str(self.nodes[name][-1][1][0])

    def oid(self, name: str) -> Oid:
        if name == "iso":
            return (1,)
        parent, *arcs = self.nodes[name][-1][1]
        return (*self.oid(parent), *arcs)

    def object(self, clause: _Clause, table: str | None) -> Object:
        resolved = self.type(clause.syntax)
        return Object(
            name=clause.name,
            module=self.modules[clause.name],
            oid=self.oid(clause.name),
            table=table,
            type=resolved,
            access=_ACCESS[clause.access[1]],
            default=self.default(clause.default[1], resolved) if clause.default else None,
        )

    def type(self, syntax: Node) -> Type:
        match syntax:
            case ("BITS", labels):
                bits = dict(labels)
                return Type("BITS", "octets", ((0, max(bits.values()) // 8 + 1),), bits=bits)
            case (_, name, ("enumSpec", labels)):
                enums = dict(labels)
                return replace(self.named_type(name), bounds=_runs(enums), enums=enums)
            case (_, name, (_, ranges)):
                bounds = tuple((limits[0], limits[-1]) for limits in ranges)
                return replace(self.named_type(name), bounds=bounds)
        return self.named_type(syntax[1])

    def named_type(self, name: str) -> Type:
        if name in _BASE_TYPES:
            return _BASE_TYPES[name]
        base = self.type(self.nodes[name][2][-1])
        return replace(base, name=name, syntax="text" if name == "SnmpAdminString" else base.syntax)

    def default(self, value: Any, of: Type) -> int | bytes | Oid:
        match value:
            case int():
                return value
            case ("BitNames", labels):
                size = of.bounds[0][1]
                return sum(1 << (8 * size - 1 - of.bits[label]) for label in labels).to_bytes(size)
            case str() if value.startswith('"'):
                return value[1:-1].encode()
            case str() if value.endswith("'H"):
                return bytes.fromhex(value[1:-2])
        return self.oid(value) if of.syntax == "oid" else of.enums[value]


def _runs(enums: dict[str, int]) -> Bounds:
    """The values of an enumeration, as the fewest ranges."""
    numbers = sorted(enums.values())
    firsts = [number for number in numbers if number - 1 not in numbers]
    lasts = [number for number in numbers if number + 1 not in numbers]
    return tuple(zip(firsts, lasts, strict=True))
