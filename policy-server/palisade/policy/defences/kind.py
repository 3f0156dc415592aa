"""What the server knows of each kind of defence."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from palisade.policy.document import Node
from palisade.policy.model import Defence
from palisade.policy.objects import Objects
from palisade.rows import Key

Readings = Mapping[Key, Mapping[str, Any]]


@dataclass(frozen=True)
class Kind:
    key: str  # in `vocabulary.DEFENCES`
    title: str
    read: Callable[[Node, Objects], Defence]
    tables: tuple[str, ...]
    counters: Callable[[Readings], Iterator[tuple[str, int]]]  # names what the first table counts
