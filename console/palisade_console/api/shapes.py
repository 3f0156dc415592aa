"""What the bodies and the answers of several resources share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, NewType, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from palisade.errors import printable
from palisade.policy import document, reader
from palisade.policy.model import PolicyFile

T = TypeVar("T")

MAX_POLICY_BYTES = 2 * document.MAX_BYTES  # with room for JSON's escapes

IfMatch = NewType("IfMatch", str)
"""A parameter of this type takes the request's If-Match header, which it then must have."""

Offset = Annotated[int, Field(ge=0, le=1_000_000_000, description="How many to skip.")]
Limit = Annotated[int, Field(ge=1, le=1000, description="How many to give at most.")]
Search = Annotated[str, Field(max_length=200, description="Only those that hold every word.")]
Label = Annotated[str, Field(max_length=4096), AfterValidator(printable)]


class Body(BaseModel):
    """A misspelt field is refused: ignoring it might deploy without the care that it asked for."""

    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        frozen=True,
        defer_build=True,
        use_attribute_docstrings=True,
        val_json_bytes="base64",
    )


class Binary(Body):
    """Bytes that are not text."""

    base64: bytes


Octets = str | Binary


def octets(value: Octets) -> bytes:
    return value.encode() if isinstance(value, str) else value.base64


class File(Body):
    content: Octets
    name: Label = "the file"
    """For messages."""


class PolicyText(Body):
    source: str
    """A policy file."""
    name: Label = "policy.yaml"
    """For messages."""

    def parse(self) -> PolicyFile:
        return reader.parse(self.source.encode(), self.name)


@dataclass(frozen=True)
class Page(Generic[T]):
    """Part of a list. `next_offset` is null at its end."""

    items: Sequence[T]
    total: int
    next_offset: int | None


@dataclass(frozen=True)
class Window:
    """A parameter of this type takes `offset` and `limit` from the query."""

    offset: Offset = 0
    limit: Limit = 100

    def cut(self, items: Sequence[T]) -> Page[T]:
        return self.page(items[self.offset : self.offset + self.limit], len(items))

    def page(self, items: Sequence[T], total: int) -> Page[T]:
        """For items that were cut from their list already."""
        end = self.offset + self.limit
        return Page(items, total, end if end < total else None)


@dataclass(frozen=True)
class Reply(Generic[T]):
    """An answer with headers."""

    value: T
    etag: str | None = None
    location: str | None = None


@dataclass(frozen=True)
class Pem:
    pem: str
