"""Naming rows by their content, so that equal objects share one row, in every revision.

Names are short because each character costs four bytes of AgentX's 64 KiB. One bit of each name is
its generation: flipping it yields a second, disjoint set of names for the same policy.
"""

from collections.abc import Callable, Hashable
from hashlib import blake2b
from itertools import count

from palisade import mib
from palisade.rows import (
    CLASSES,
    CLASSIFIERS,
    NAME_PREFIX,
    OWN_CLASSES,
    OWN_CLASSIFIERS,
    OWN_NAME,
    Key,
    Row,
    Rows,
)

_NAME_BITS = 31
_DEFAULTS = {name: column.default for name, column in mib.OBJECTS.items()}


def generation_of(name: str) -> int:
    if not OWN_NAME.fullmatch(name):
        return 0
    return int(name.removeprefix(NAME_PREFIX)[:8], 16) >> _NAME_BITS


def digest(content: Hashable, size: int) -> bytes:
    return blake2b(ascii(content).encode(), digest_size=size).digest()


def _without_defaults(row: Row) -> Row:
    return {name: value for name, value in row.items() if value != _DEFAULTS[name]}


class Pool:
    """The rows made so far for one gateway."""

    def __init__(self, generation: int) -> None:
        self.rows: Rows = {}
        self.generation = generation
        self._contents: dict[int | str, Hashable] = {}
        self._included: set[Pool] = set()

    def name(self, content: Hashable, avoid: Callable[[str], bool] = lambda name: False) -> str:
        """The name of `content`, and of nothing else in this pool."""
        for attempt in count():
            name = f"{NAME_PREFIX}{self._hash(content, attempt, _NAME_BITS):08x}"
            if not avoid(name) and self._claim(name, content):
                break
        return name

    def put(self, table: str, index: tuple[int | str, ...], row: Row) -> Key:
        key = Key(table, index)
        self.rows[key] = _without_defaults(row)
        return key

    def share(self, table: str, row: Row, options: Row | None = None) -> str:
        """Add a row unless there is an equal one, and return its name.

        `options` are more columns, which leave the name alone while they have their defaults.
        """
        given = _without_defaults(options or {})
        name = self.name((table, *row.values(), *given.items()))
        self.put(table, (name,), row | given)
        return name

    def share_classifier(self, row: Row, more: Row | None = None) -> Key:
        """Every classifier has the same columns in `row`."""
        number = self._number((*row.values(), *(more or {}).items()), OWN_CLASSIFIERS)
        return self.put(CLASSIFIERS, (number,), row | more if more else row)

    def share_class(self, row: Row) -> Key:
        return self.put(CLASSES, (self._number(tuple(row.values()), OWN_CLASSES),), row)

    def include(self, other: "Pool") -> bool:
        """Add the rows of a finished pool, unless one of its names is taken for something else."""
        if other not in self._included:
            ours, theirs = self._contents, other._contents
            for name in ours.keys() & theirs.keys():
                if ours[name] != theirs[name]:
                    return False
            ours |= theirs
            self.rows |= other.rows
            self._included.add(other)
        return True

    def _number(self, content: Hashable, among: range) -> int:
        """`among` runs from one power of two to the next."""
        bits = among.start.bit_length() - 2  # and one for the generation
        for attempt in count():
            number = among.start + self._hash(content, attempt, bits)
            if self._claim(number, content):
                break
        return number

    def _hash(self, content: Hashable, attempt: int, bits: int) -> int:
        number = int.from_bytes(digest((attempt, content), 4))
        return self.generation << bits | number >> 32 - bits

    def _claim(self, name: int | str, content: Hashable) -> bool:
        return self._contents.setdefault(name, content) == content
