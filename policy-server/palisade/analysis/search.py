"""The one question that every proof comes down to: does some packet of a box escape these rules?

The search tries a corner of the box. If no rule matches it, that packet is the answer, and for most
rules this first try ends the matter. Otherwise it cuts away the rule that matched, and goes on with
the pieces. So the work grows with the rules needed to cover the box, not with all that overlap it.
"""

from collections.abc import Iterator

from palisade.analysis.book import Book
from palisade.analysis.clauses import Clause
from palisade.analysis.index import members
from palisade.analysis.space import Box, corner, holds, meet, minus

MAX_PIECES = 20_000  # of one box; covering is coNP-complete, so some limit there must be


class TooIntricateError(Exception):
    """The search gave up, so nothing is known."""


class Wall:
    """Some of a book's rules, as one gateway runs them; with no gateway, as far as any might."""

    def __init__(self, book: Book, rules: int, gateway: str | None) -> None:
        self._book = book
        self._rules = rules
        self._gateway = gateway
        self.used = 0  # the rules that have stopped something

    def stop(self, box: Box) -> Box | None:
        """A clause that matches the corner of `box`, and all of it if one does."""
        point = corner(box)
        rules = self._book.index.at(point, self._rules)
        found = self._container(box, rules) or next(
            (each for each in self._clauses(rules) if holds(each[1].box, point)), None
        )
        if found is None:
            return None
        self.used |= 1 << found[0]
        return found[1].box

    def container(self, box: Box) -> int | None:
        """The first rule with a clause that holds all of `box`."""
        found = self._container(box, self._book.index.at(corner(box), self._rules))
        return found[0] if found else None

    def overlaps(self, box: Box) -> Iterator[tuple[int, Clause]]:
        """The clauses that match some of `box`, in order, each cut down to that part."""
        for position, clause in self._clauses(self._book.index.touching(box, self._rules)):
            if shared := meet(box, clause.box):
                yield position, Clause(shared, clause.effect)

    def _container(self, box: Box, rules: int) -> tuple[int, Clause] | None:
        if not rules:
            return None
        least, greatest = corner(box), [numbers[-1] - 1 for numbers in box]
        for position, clause in self._clauses(self._book.index.at(greatest, rules)):
            likely = holds(clause.box, least) and holds(clause.box, greatest)
            if likely and meet(clause.box, box) == box:
                return position, clause
        return None

    def _clauses(self, rules: int) -> Iterator[tuple[int, Clause]]:
        for position in members(rules):
            for clause in self._book.clauses(position, self._gateway):
                yield position, clause


def escape(box: Box, *walls: Wall) -> Box | None:
    """A part of `box` whose corner passes all the walls. None if they stop all of it."""
    pieces = [box]
    for _ in range(MAX_PIECES):
        piece = pieces.pop()
        stopped = next(filter(None, (wall.stop(piece) for wall in walls)), None)
        if stopped is None:
            return piece
        pieces += minus(piece, stopped)
        if not pieces:
            return None
    raise TooIntricateError
