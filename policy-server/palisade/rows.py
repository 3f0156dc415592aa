"""MIB rows as plain values: what the compiler makes, the differ compares and the store keeps."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from palisade.errors import quote

CLASSES = "palisadeBandwidthTable"
CLASSIFIERS = "diffServMultiFieldClfrTable"
COMPOUND_FILTERS = "spdCompoundFilterTable"
ENDPOINTS = "spdEndpointToGroupTable"
GROUPS = "spdGroupContentsTable"
RULES = "spdRuleDefinitionTable"
SECRET_COLUMN = "ipsaCredCredential"

# The server owns the rows with such names and ids. All others are a script's.
NAME_PREFIX = "p."
OWN_NAME = re.compile(r"p\.[0-9a-f]{8}x?")
OWN_CLASSIFIERS = range(1 << 30, 1 << 31)
OWN_CLASSES = range(1 << 10, 1 << 11)


class Key(NamedTuple):
    """Names a row, or with no instance a scalar. As the value of a column, it is a pointer."""

    table: str
    instance: tuple[int | str, ...] = ()

    def __str__(self) -> str:
        parts = (quote(part) if isinstance(part, str) else str(part) for part in self.instance)
        return ".".join([self.table, *parts])


@dataclass(frozen=True)
class Secret:
    """A key. Only its fingerprint is ever compared, stored or shown."""

    fingerprint: str
    value: bytes = field(default=b"", compare=False, repr=False)


Value = int | str | bytes | Key | Secret  # an enumeration is its label
Row = dict[str, Value]  # without the columns at their default, and without an active status
Rows = dict[Key, Row]

BINDINGS = Key("bindings")
"""Stands for the scalars below, as if they were the columns of a row that always exists."""
BINDING_COLUMNS = (
    "spdIngressPolicyGroupName",
    "spdEgressPolicyGroupName",
    "palisadeIngressStateful",
    "palisadeEgressStateful",
)

WEAK_ALGORITHMS = Key("palisadeWeakAlgorithms")
"""A row that holds this one scalar, and exists while it is true. A script may need it too, so the
server never turns it off."""


class Change(NamedTuple):
    """Creates a row if there is nothing `before`, and destroys it if there is nothing `after`."""

    key: Key
    before: Row | None
    after: Row | None


def is_ours(key: Key) -> bool:
    if key.table == CLASSIFIERS:
        return key.instance[0] in OWN_CLASSIFIERS
    if key.table == CLASSES:
        return key.instance[0] in OWN_CLASSES
    return any(isinstance(part, str) and OWN_NAME.fullmatch(part) for part in key.instance)
