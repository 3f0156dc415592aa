"""Long lists, a page at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from flask import request

PAGE_SIZE = 100


@dataclass(frozen=True)
class Page:
    items: Sequence[object]
    number: int
    last_number: int
    skipped: int  # items on earlier pages
    total: int


def paginate(items: Sequence[object]) -> Page:
    """The page that the request asks for, or the nearest that exists."""
    last_number = max(1, math.ceil(len(items) / PAGE_SIZE))
    number = min(max(1, request.args.get("page", 1, type=int)), last_number)
    skipped = (number - 1) * PAGE_SIZE
    return Page(items[skipped : skipped + PAGE_SIZE], number, last_number, skipped, len(items))
