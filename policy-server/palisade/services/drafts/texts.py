"""Policy texts with all that has been worked out from them, kept from one request to the next."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cached_property
from typing import Generic, TypeVar

from palisade.editing import changes, references
from palisade.editing.outline import Outline, Ref
from palisade.errors import PolicyError
from palisade.policy import reader
from palisade.policy.model import PolicyFile

T = TypeVar("T")

NAME = "policy.yaml"
"""What messages call a text."""


class Text:
    def __init__(
        self, source: str, *, outline: Outline | None = None, file: PolicyFile | None = None
    ) -> None:
        """Whatever is not given is read when it is first needed."""
        self.source = source
        self.digest = hashlib.sha256(source.encode()).hexdigest()[:32]
        self._outline = outline
        self._file: PolicyFile | PolicyError | None = file
        self._outlining, self._reading = threading.Lock(), threading.Lock()
        self._changes: Recent[list[changes.Change]] = Recent(1)

    def __reduce__(self) -> tuple[type["Text"], tuple[str]]:
        """Another process reads it again sooner than it could unpickle what was read."""
        return Text, (self.source,)

    @classmethod
    def read(cls, data: bytes, name: str = NAME) -> "Text":
        """Raises PolicyError."""
        file = reader.parse(data, name)
        return cls(file.source, file=file if name == NAME else None)

    @property
    def outline(self) -> Outline:
        with self._outlining:
            self._outline = self._outline or Outline.of(self.source)
            return self._outline

    def file(self) -> PolicyFile:
        """Raises PolicyError."""
        with self._reading:
            try:
                self._file = self._file or reader.parse(self.source.encode(), NAME)
            except PolicyError as error:
                self._file = error
        if isinstance(self._file, PolicyError):
            raise PolicyError(self._file.problems)
        return self._file

    def read_ahead(self, base: "Text") -> None:
        """Works out now what pages would otherwise wait for."""
        self.changes_since(base)
        _ = self.uses
        for each in self.outline.lists():
            self.outline.searchable(*each)
        with suppress(PolicyError):
            self.file()

    def changes_since(self, base: "Text") -> list[changes.Change]:
        return self._changes.get(base.digest, lambda: changes.between(base.outline, self.outline))

    @cached_property
    def uses(self) -> dict[Ref, list[references.Use]]:
        return references.uses(self.outline)


class Recent(Generic[T]):
    """The few values that were last asked for. Safe between threads."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._values: OrderedDict[Hashable, T] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """`make` runs without the lock, so it may wait for the database."""
        found = self.peek(key)
        value = make() if found is None else found
        with self._lock:
            value = self._values.setdefault(key, value)
            self._values.move_to_end(key)
            if len(self._values) > self._size:
                self._values.popitem(last=False)
        return value

    def peek(self, key: Hashable) -> T | None:
        with self._lock:
            return self._values.get(key)

    def forget(self, key: Hashable) -> None:
        with self._lock:
            self._values.pop(key, None)
