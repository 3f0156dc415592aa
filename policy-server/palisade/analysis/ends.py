"""Protection at one end alone: another gateway on the route accepts the same packet in clear."""

from collections.abc import Iterator

from palisade.analysis import dimensions as dim
from palisade.analysis.book import Book, items_of
from palisade.analysis.clauses import Fate
from palisade.analysis.dimensions import Role, numbers_of
from palisade.analysis.frame import DESTINATION, ROLE, SOURCE
from palisade.analysis.index import before
from palisade.analysis.lineup import Lineup
from palisade.analysis.results import Finding, FindingKind
from palisade.analysis.search import TooIntricateError, Wall, escape
from palisade.analysis.space import Box, corner, holds, meet, narrow, put, without
from palisade.errors import quote
from palisade.policy.addresses import Addresses
from palisade.policy.model import PolicyFile


class _Post(Wall):
    """A gateway's rules, for a packet that other gateways see too.

    The packet's role differs from one to the next, so its boxes leave that field open. Here it
    follows from the gateway's `address`.
    """

    def __init__(self, book: Book, lineup: Lineup, gateway: str, position: int) -> None:
        super().__init__(book, lineup.of(gateway).certain & before(position), gateway)
        own = numbers_of(Addresses.single(book.file.gateways[gateway].address))
        others, everything = without(dim.SOURCE.whole, own), book.frame.everything
        cells = {
            Role.SENDER: narrow(everything, SOURCE, own),
            Role.RECEIVER: narrow(put(everything, SOURCE, others), DESTINATION, own),
            Role.FORWARDER: put(put(everything, SOURCE, others), DESTINATION, others),
        }
        self._cells = {role: cell for role, cell in cells.items() if cell}

    def seen(self, box: Box) -> Iterator[Box]:
        """The packets that fall in `box` on this gateway."""
        for role, cell in self._cells.items():
            if (part := meet(box, cell)) and narrow(part, ROLE, dim.one(role)):
                yield put(part, ROLE, dim.ROLE.whole)

    def stop(self, box: Box) -> Box | None:
        role, cell = next(each for each in self._cells.items() if holds(each[1], corner(box)))
        found = super().stop(put(meet(box, cell) or box, ROLE, dim.one(role)))
        return found and meet(put(found, ROLE, dim.ROLE.whole), cell)


def one_sided(file: PolicyFile) -> Iterator[Finding]:
    if not any(rule.protect for policy in file.policies for rule in policy.rules):
        return
    book = Book(items_of(file), file)
    lineup = Lineup(book, file, file.covered)
    for position in book.rules:
        for accept, clear, protected in _rivals(book, lineup, position):
            rule, other = lineup.refs[position], lineup.refs[accept]
            yield Finding(
                FindingKind.ONE_SIDED,
                file.name,
                rule.line,
                f"rule {quote(rule.name)}: at one end, rule {other} comes first, and accepts some "
                f"of it in clear on {quote(clear)}, while {quote(protected)} protects it.",
                "Put the protect rule first, or narrow the other rule.",
                rule.policy,
                rule.name,
                (other,),
            )


def _rivals(book: Book, lineup: Lineup, position: int) -> Iterator[tuple[int, str, str]]:
    """Each accept that overrides the rule on one gateway, with that one and one that protects."""
    extent, _, shares = book.entries[position]
    if shares is None:
        return
    ends = lineup.runners[position] & shares.carriers
    accepts = Wall(book, book.may(Fate.CLEAR) & before(position), None)
    for accept in sorted({at for box in extent for at, _ in accepts.overlaps(box)}):
        runners = lineup.runners[accept] & ends
        by_role = any(box[ROLE] != dim.ROLE.whole for box in book.entries[accept].extent)
        if runners != ends or by_role:
            others = ends if by_role else ends - runners
            pairs = (
                (clear, protected)
                for clear in sorted(runners)
                for protected in _protectors(book, lineup, position, accept, clear, others)
            )
            try:
                if pair := next(pairs, None):
                    yield accept, *pair
            except TooIntricateError:
                continue


def _protectors(
    book: Book, lineup: Lineup, position: int, accept: int, clear: str, others: frozenset[str]
) -> Iterator[str]:
    """The gateways that protect a packet by one rule, which `clear` accepts by the other."""
    post = _Post(book, lineup, clear, accept)
    accepted = [box for each in book.entries[accept].extent for box in post.seen(each)]
    for box in _carried(book, post, position, clear, accepted):
        for name in sorted(others - {clear}) if escape(box, post) else ():
            other = _Post(book, lineup, name, position)
            if any(
                escape(part, post, other) for part in _carried(book, other, position, name, [box])
            ):
                yield name


def _carried(book: Book, post: _Post, position: int, gateway: str, among: list[Box]) -> list[Box]:
    """The parts of some boxes that a protect rule would put in a tunnel of the gateway."""
    clauses = (clause for clause in book.clauses(position, gateway) if clause.effect.protection)
    seen = (box for clause in clauses for box in post.seen(clause.box))
    return [part for box in seen for other in among if (part := meet(box, other))]
