"""The varbinds of SETs, encoded beforehand: for rows built by hand, and for a policy file."""

import hashlib
from collections.abc import Iterable
from typing import NoReturn

from palisade import mib, push
from palisade.compiler import compile_gateway
from palisade.policy.model import PolicyFile, Protection
from palisade.rows import Rows, Secret
from palisade.snmp import codec
from palisade.snmp.agent import LARGEST_PDU
from palisade.snmp.varbinds import OIDS, encode_value
from palisade_bench.results import BenchError
from palisade_lab.rows import Row, Value
from palisade_lab.snmp import missing


class FixedKeys:
    """A keyring that needs no store."""

    def __call__(self, one: str, other: str, protection: Protection, /) -> Secret:
        key = hashlib.sha256(ascii(sorted([one, other])).encode())
        return Secret(key.hexdigest(), key.digest())

    def certificate(self, gateway: str, /) -> NoReturn:
        raise BenchError("the policy uses no certificates")

    trust = certificate


def compiler(file: PolicyFile, gateway: str) -> push.Compile:
    return lambda held, renewal: compile_gateway(file, gateway, FixedKeys(), held, renewal)


def of_policy(file: PolicyFile, gateway: str, held: Rows) -> list[bytes]:
    """What the server would send to a gateway that holds those rows."""
    plan = push.plan(held, compiler(file, gateway), LARGEST_PDU)
    return [encoded for _, encoded in push.pack(plan.difference, LARGEST_PDU)]


def of_rows(rows: Iterable[Row], sent: set[Row] | None = None) -> list[bytes]:
    """The rows and all that they need, but for those in `sent`, to which they are added."""
    pdus = [b""]
    for row in missing(rows, set() if sent is None else sent):
        more = b"".join(varbind(name, value) for name, value in row.varbinds().items())
        if len(pdus[-1]) + len(more) > LARGEST_PDU:
            pdus.append(b"")
        pdus[-1] += more
    return pdus


def varbind(instance: str, value: Value) -> bytes:
    name, index = _split(instance)
    if mib.OBJECTS[name].syntax == "oid":
        target, place = _split(value.pointer if isinstance(value, Row) else str(value))
        pointer = OIDS[target] + place
        return codec.encode_varbind(OIDS[name] + index, codec.OBJECT_IDENTIFIER, pointer)
    assert not isinstance(value, Row)
    return encode_value(name, str(value).lower() if isinstance(value, bool) else value, index)


def _split(instance: str) -> tuple[str, bytes]:
    name, *arcs = instance.split(".")
    return name, codec.encode_arcs(map(int, arcs))
