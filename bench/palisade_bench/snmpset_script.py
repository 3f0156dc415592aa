"""The quickest shell script of snmpset calls that creates the rows which the server would.

It has every advantage that a script can: numeric OIDs, so that no call parses a MIB module; no
column that has its default; and calls as full as snmpset allows.
"""

import shlex
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from palisade import mib
from palisade.compiler import Renewal
from palisade.differ import Step, diff
from palisade.graph import Graph
from palisade.policy.reader import load
from palisade.rows import BINDINGS, Key, Value
from palisade.snmp import codec
from palisade.snmp.varbinds import assignments, encode_index
from palisade_bench import pdus
from palisade_bench.results import BenchError
from palisade_lab import Gateway
from palisade_lab.base import SYSTEM_PATH
from palisade_lab.snmp import MOST_VARBINDS

VarBind = tuple[str, str, str]  # OID, type letter, value

_NO_ROWS = Graph({BINDINGS: {}})


def render(policy: Path, gateway: Gateway) -> str:
    """For a policy without tunnels, and a gateway that has no rows."""
    return _script([gateway], _NO_ROWS, _compile(policy, gateway, _NO_ROWS))


def render_change(first: Path, second: Path, gateways: Sequence[Gateway]) -> str:
    """A loop that takes gateways from the first policy to the second."""
    before = _compile(first, gateways[0], _NO_ROWS)
    after = _compile(second, gateways[0], before)
    return _script(gateways, before, after)


def run(script: Path) -> None:
    private = str(script.parent)  # keeps snmpset from the user's and the system's settings
    environment = {"PATH": SYSTEM_PATH, "SNMPCONFPATH": private, "SNMP_PERSISTENT_DIR": private}
    done = subprocess.run(
        ["sh", script],
        env=environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    if done.returncode != 0:
        raise BenchError(f"snmpset failed:\n{done.stderr}")


def _compile(policy: Path, gateway: Gateway, held: Graph) -> Graph:
    return Graph(pdus.compiler(load(policy), gateway.name)(held, Renewal.NOTHING).rows)


def _script(gateways: Sequence[Gateway], held: Graph, wanted: Graph) -> str:
    difference = diff(held, wanted)
    batches = list(_batches([*difference.stage, difference.switch, *difference.sweep]))
    calls = (
        shlex.join(
            [
                *("snmpset", *gateway.snmp.options, "-m", "", "-M", "", "-t", "30"),
                gateway.endpoint,
                *(word for varbind in batch for word in varbind),
            ]
        )
        for gateway in gateways
        for batch in batches
    )
    return "\n".join(["set -e", *calls]) + "\n"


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
