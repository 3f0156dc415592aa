"""Generates descriptors from the MIB modules: C for the agent, and JSON for the server."""

import argparse
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from mib_model import Mib, Notification, Object, Oid, Table, load

BANNER = "/* Generated from the MIB modules by mibs/generate.py. */"
SCALARS = "mib_scalars"
INT64_MAX = 2**63 - 1


def to_json(mib: Mib) -> str:
    tables = {
        table.name: {
            "oid": table.oid,
            "index": table.index,
            "columns": [column.name for column in table.columns],
            "status": table.column_of_type("RowStatus"),
            "storage": table.column_of_type("StorageType"),
        }
        for table in mib.tables
    }
    objects = {
        item.name: {
            "module": item.module,
            "oid": item.oid,
            "table": item.table,
            "syntax": item.type.syntax,
            "type": item.type.name,
            "access": item.access,
            "bounds": item.type.bounds,
            "enums": item.type.enums,
            "default": item.default.hex() if isinstance(item.default, bytes) else item.default,
        }
        for item in mib.objects
    }
    return json.dumps({"tables": tables, "objects": objects}) + "\n"


def to_header(mib: Mib) -> str:
    tables = _c_tables(mib)
    lines = [
        BANNER,
        "#pragma once",
        "",
        '#include "store/schema.h"',
        "",
        f"enum {{ MIB_TABLE_COUNT = {len(tables)}, MIB_COLUMN_COUNT = {len(mib.objects)} }};",
        "extern const struct table *const mib_tables[MIB_TABLE_COUNT];",
        "extern const struct column *const mib_columns[MIB_COLUMN_COUNT];",
    ]
    for table in tables:
        lines += ["", f"extern const struct table {table.name};"]
        for column in table.columns:
            lines.append(f"extern const struct column {column.name};")
            if labels := column.type.enums | column.type.bits:
                constants = (f"{column.name}_{label} = {n}" for label, n in labels.items())
                lines.append(f"enum {_braces(constants)};")
    lines += [f"extern const struct notification_type {each.name};" for each in mib.notifications]
    return "\n".join(lines) + "\n"


def to_source(mib: Mib) -> str:
    tables = _c_tables(mib)
    parts = [f'{BANNER}\n#include "mib.h"']
    for position, table in enumerate(tables):
        parts += [_c_column(column, slot) for slot, column in enumerate(table.columns)]
        parts.append(_c_table(table, position))
    parts += map(_c_notification, mib.notifications)
    parts.append(_c_list("table", "mib_tables", tables))
    parts.append(_c_list("column", "mib_columns", mib.objects))
    return "\n\n".join(parts) + "\n"


def _c_tables(mib: Mib) -> list[Table]:
    scalars = [item for item in mib.objects if item.table is None]
    return [*mib.tables, Table(SCALARS, oid=(), index=[], columns=scalars)]


def _c_table(table: Table, position: int) -> str:
    changed = next((c.name for c in table.columns if c.name.endswith("LastChanged")), None)
    pointer = "struct column *const"
    return _c_struct(
        f"table {table.name}",
        name=f'"{table.name}"',
        id=position,
        columns=_c_array(pointer, [f"&{column.name}" for column in table.columns]),
        column_count=len(table.columns),
        index=_c_array(pointer, [f"&{name}" for name in table.index]),
        index_count=len(table.index),
        status=_c_address(table.column_of_type("RowStatus")),
        storage=_c_address(table.column_of_type("StorageType")),
        changed=_c_address(changed),
    )


def _c_column(column: Object, slot: int) -> str:
    bounds = [_braces((low, min(high, INT64_MAX))) for low, high in column.type.bounds]
    return _c_struct(
        f"column {column.name}",
        name=f'"{column.name}"',
        table=_c_address(column.table or SCALARS),
        oid=_c_array("uint32_t", column.oid),
        oid_length=len(column.oid),
        slot=slot,
        syntax=f"SYNTAX_{column.type.syntax.upper()}",
        access=f"ACCESS_{column.access.upper()}",
        bounds=_c_array("struct bounds", bounds),
        bound_count=len(bounds),
        initial=_c_value(column.default),
    )


def _c_notification(notification: Notification) -> str:
    return _c_struct(
        f"notification_type {notification.name}",
        oid=_c_array("uint32_t", notification.oid),
        oid_length=len(notification.oid),
        objects=_c_array("struct column *const", [f"&{name}" for name in notification.objects]),
        object_count=len(notification.objects),
    )


def _c_value(value: int | bytes | Oid | None) -> str:
    match value:
        case None:
            return "{.present = false}"
        case int():
            fields = f".number = {value}"
        case bytes():
            escaped = "".join(f"\\x{byte:02x}" for byte in value)
            fields = f'.data = "{escaped}", .size = {len(value)}'
        case _:
            fields = f".data = {_c_array('uint32_t', value)}, .size = {4 * len(value)}"
    return f"{{.present = true, {fields}}}"


def _c_struct(declaration: str, **fields: object) -> str:
    body = "".join(f"    .{name} = {value},\n" for name, value in fields.items())
    return f"const struct {declaration} = {{\n{body}}};"


def _c_list(struct: str, name: str, items: Sequence[Table | Object]) -> str:
    body = "".join(f"    &{item.name},\n" for item in items)
    return f"const struct {struct} *const {name}[] = {{\n{body}}};"


def _c_array(element: str, items: Sequence[object]) -> str:
    return f"(const {element}[]){_braces(items)}" if items else "NULL"


def _c_address(name: str | None) -> str:
    return f"&{name}" if name else "NULL"


def _braces(items: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--c", type=Path, metavar="DIR", help="write mib.h and mib.c here")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the server's descriptors")
    arguments = parser.parse_args()
    if not (arguments.c or arguments.json):
        parser.error("nothing to write: give --c, --json or both")

    mib = load(Path(__file__).parent)
    if arguments.c:
        arguments.c.mkdir(parents=True, exist_ok=True)
        (arguments.c / "mib.h").write_text(to_header(mib))
        (arguments.c / "mib.c").write_text(to_source(mib))
    if arguments.json:
        arguments.json.write_text(to_json(mib))


if __name__ == "__main__":
    main()
