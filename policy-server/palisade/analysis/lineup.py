"""Which entries of a book each gateway runs."""

from collections.abc import Collection, Iterable
from functools import reduce
from operator import and_, or_
from typing import NamedTuple

from palisade.analysis.book import Book
from palisade.analysis.results import RuleRef
from palisade.policy.model import PolicyFile


class View(NamedTuple):
    """The rules of one gateway, or what can be said of several at once."""

    gateway: str | None
    certain: int  # run by all, and the same on each
    possible: int  # run by any


class Lineup:
    def __init__(
        self,
        book: Book,
        file: PolicyFile | None,
        gateways: Collection[str],
        positions: Iterable[int] | None = None,
    ) -> None:
        """`positions` places the file's rules in the book, if it holds others too.

        A gateway that the file does not cover passes everything.
        """
        self._book = book
        self.refs: dict[int, RuleRef] = {}
        managed = frozenset(file.covered if file else ()).intersection(gateways)
        self.runners = {book.default: managed, book.unmanaged: frozenset(gateways) - managed}
        self._rules = {
            gateway: book.phantoms | 1 << (book.default if gateway in managed else book.unmanaged)
            for gateway in gateways
        }
        self._views: dict[frozenset[str], View] = {}
        places = iter(book.rules if positions is None else positions)
        for policy in file.policies if file else ():
            runners, rules = policy.gateways & managed, 0
            for rule, position in zip(policy.rules, places, strict=False):
                self.refs[position] = RuleRef(policy.name, rule.name, rule.line)
                self.runners[position] = runners
                rules |= 1 << position
            for gateway in runners:
                self._rules[gateway] |= rules

    def of(self, gateway: str) -> View:
        return View(gateway, self._rules[gateway], self._rules[gateway])

    def of_all(self, gateways: frozenset[str]) -> View:
        if len(gateways) == 1:
            return self.of(*gateways)
        if gateways not in self._views:
            sets = [self._rules[gateway] for gateway in gateways]
            certain = reduce(and_, sets) & ~self._book.varying
            self._views[gateways] = View(None, certain, reduce(or_, sets))
        return self._views[gateways]
