"""What the server knows of each kind of defence."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from palisade.policy.document import Node
from palisade.policy.model import Defence
from palisade.policy.objects import Objects
from palisade.rows import Key

Readings = Mapping[Key, Mapping[str, Any]]


class Figures(NamedTuple):
    """A table. The first heading is for the names."""

    headings: tuple[str, ...] = ()
    lines: Sequence[tuple[str, tuple[int, ...]]] = ()


@dataclass(frozen=True)
class Kind:
    key: str  # in `vocabulary.DEFENCES`
    title: str
    read: Callable[[Node, Objects], Defence]
    tables: tuple[str, ...]  # of the rows that turn it on
    watched: tuple[str, ...]  # the tables that are read for its status
    counters: Callable[[Readings], Iterator[tuple[str, int]]]
    figures: Callable[[Readings], Figures] = lambda readings: Figures()


def rows_in(readings: Readings, table: str) -> Iterator[tuple[int | str, Mapping[str, Any]]]:
    """Each with its index, which has one part."""
    return ((key.instance[0], row) for key, row in readings.items() if key.table == table)
