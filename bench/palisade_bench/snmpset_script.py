"""The quickest shell script of snmpset calls that creates the rows which the server would.

It has every advantage that a script can: numeric OIDs, so that no call parses a MIB module; no
column that has its default; and calls as full as snmpset allows.
"""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NoReturn

from palisade import mib
from palisade.compiler import Renewal, compile_gateway
from palisade.differ import Step, diff
from palisade.graph import Graph
from palisade.policy.reader import load
from palisade.rows import BINDINGS, Key, Value
from palisade.snmp import codec
from palisade.snmp.varbinds import assignments, encode_index
from palisade_lab import Gateway
from palisade_lab.snmp import MOST_VARBINDS

VarBind = tuple[str, str, str]  # OID, type letter, value


def render(policy: Path, gateway: Gateway) -> str:
    """For a policy without tunnels, and a gateway that has no rows."""
    empty = Graph({BINDINGS: {}})
    program = compile_gateway(load(policy), gateway.name, _no_keys, empty, Renewal.NOTHING)
    difference = diff(empty, Graph(program.rows))
    command = ["snmpset", *gateway.snmp.options, "-m", "", "-M", "", "-t", "30", gateway.endpoint]
    calls = (
        shlex.join([*command, *(word for varbind in batch for word in varbind)])
        for batch in _batches([*difference.stage, difference.switch])
    )
    return "\n".join(["set -e", *calls]) + "\n"


def _no_keys(*_: object) -> NoReturn:
    raise ValueError("the script cannot make tunnels")


def _batches(steps: Iterable[Step]) -> Iterator[Sequence[VarBind]]:
    batch: list[VarBind] = []
    for step in steps:
        varbinds = [
            _varbind(mib.OBJECTS[column], change.key, value)
            for change in step
            for column, value in assignments(change).items()
        ]
        if len(batch) + len(varbinds) > MOST_VARBINDS:
            yield batch
            batch = []
        batch += varbinds
    yield batch


def _varbind(column: mib.Object, row: Key, value: Value) -> VarBind:
    instance = _instance(column, row)
    match value:
        case Key(table, index):
            target = mib.TABLES[table].columns[0] if index else mib.OBJECTS[table]
            return instance, "o", _instance(target, value)
        case bytes():
            return instance, "x", value.hex()
        case str() if value in column.numbers:
            return instance, "i", str(column.numbers[value])
    return instance, {"integer": "i", "unsigned": "u", "text": "s"}[column.syntax], str(value)


def _instance(column: mib.Object, row: Key) -> str:
    return "".join(f".{arc}" for arc in (*column.oid, *codec.decode_arcs(encode_index(row))))
