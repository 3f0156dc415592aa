"""Long lists, a page at a time."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from flask import request

T = TypeVar("T")

PAGE_SIZE = 100
_MAX_PAGE = 1_000_000
_MAX_SEARCH = 200


@dataclass(frozen=True)
class Page:
    items: Sequence[object]
    number: int
    last_number: int
    skipped: int  # items on earlier pages
    total: int


def search(items: Iterable[T], fields: Callable[[T], Iterable[str]]) -> list[T]:
    """The items whose fields hold every word of the request's search."""
    words = search_text().casefold().split()
    if not words:
        return list(items)
    texts = ((item, " ".join(fields(item)).casefold()) for item in items)
    return [item for item, text in texts if all(word in text for word in words)]


def paginate(items: Sequence[object]) -> Page:
    """The page that the request asks for, or the nearest that exists."""
    return fetch_page(lambda skip, limit: (items[skip : skip + limit], len(items)))


def fetch_page(fetch: Callable[[int, int], tuple[Sequence[object], int]]) -> Page:
    """The same for a list that stays in the database. `fetch` skips, limits, and counts all."""
    number = min(max(1, request.args.get("page", 1, type=int)), _MAX_PAGE)
    items, total = fetch((number - 1) * PAGE_SIZE, PAGE_SIZE)
    last_number = max(1, math.ceil(total / PAGE_SIZE))
    if number > last_number:
        number = last_number
        items, _ = fetch((number - 1) * PAGE_SIZE, PAGE_SIZE)
    return Page(items, number, last_number, (number - 1) * PAGE_SIZE, total)


def search_text() -> str:
    return request.args.get("q", "")[:_MAX_SEARCH]
