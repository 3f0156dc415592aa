"""Defences. A new kind is a module here, a line in `KINDS`, and its keys in the vocabulary."""

from collections.abc import Mapping

from palisade.policy import fields
from palisade.policy.defences import bandwidth, normalize, rate_monitor, syn_guard
from palisade.policy.document import Node
from palisade.policy.model import Defence
from palisade.policy.objects import Objects

KINDS = {
    kind.key: kind
    for kind in (
        normalize.KIND,
        rate_monitor.KIND,
        syn_guard.KIND,
        bandwidth.KIND,
    )
}
TABLES = frozenset(table for kind in KINDS.values() for table in kind.tables)


def read(node: Node, objects: Objects) -> Mapping[str, Defence]:
    given = fields.record(node, KINDS)
    return {key: kind.read(given[key], objects) for key, kind in KINDS.items() if key in given}
