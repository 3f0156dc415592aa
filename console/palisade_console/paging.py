"""Long lists, a page at a time."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from flask import request

T = TypeVar("T")

PAGE_SIZE = 100


@dataclass(frozen=True)
class Page:
    items: Sequence[object]
    number: int
    last_number: int
    skipped: int  # items on earlier pages
    total: int


def search(items: Iterable[T], fields: Callable[[T], Iterable[str]]) -> list[T]:
    """The items whose fields hold every word of the request's search."""
    words = request.args.get("q", "").casefold().split()
    if not words:
        return list(items)
    texts = ((item, " ".join(fields(item)).casefold()) for item in items)
    return [item for item, text in texts if all(word in text for word in words)]


def paginate(items: Sequence[object]) -> Page:
    """The page that the request asks for, or the nearest that exists."""
    last_number = max(1, math.ceil(len(items) / PAGE_SIZE))
    number = min(max(1, request.args.get("page", 1, type=int)), last_number)
    skipped = (number - 1) * PAGE_SIZE
    return Page(items[skipped : skipped + PAGE_SIZE], number, last_number, skipped, len(items))
