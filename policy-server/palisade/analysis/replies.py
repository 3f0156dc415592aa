"""Protection one way alone: a reply lacks what its protect rule asks of each packet."""

from collections.abc import Iterator

from palisade.analysis.book import Book, items_of
from palisade.analysis.clauses import Fate
from palisade.analysis.index import after, before
from palisade.analysis.lineup import Lineup
from palisade.analysis.results import Finding, FindingKind
from palisade.analysis.search import TooIntricateError, Wall, escape
from palisade.analysis.space import Box
from palisade.errors import quote
from palisade.policy.conditions import Dscp, FlowLabel, Ipso, Octets
from palisade.policy.model import PolicyFile, Rule


def clear_replies(file: PolicyFile) -> Iterator[Finding]:
    rules = [rule for policy in file.policies for rule in policy.rules]
    if not any(map(_protects_by_packet, rules)):
        return
    book = Book(items_of(file), file)
    lineup = Lineup(book, file, file.covered)
    for position, rule in zip(book.rules, rules, strict=True):
        if not _protects_by_packet(rule):
            continue
        gateways = sorted(lineup.runners[position])
        accepts = (at for name in gateways for at in _accepts(book, lineup, position, name))
        try:
            accept = next(accepts, None)
        except TooIntricateError:
            continue
        if accept is not None:
            own, other = lineup.refs[position], lineup.refs[accept]
            yield Finding(
                FindingKind.ONE_WAY,
                file.name,
                rule.line,
                f"rule {quote(rule.name)}: it judges each packet, so a reply that does not match "
                f"goes on to rule {other}, and passes in clear.",
                "Follow it with a rule that protects or drops the same addresses and services.",
                own.policy,
                own.name,
                (other,),
            )


def _protects_by_packet(rule: Rule) -> bool:
    parts = rule.condition.walk() if rule.protect and rule.condition else ()
    return any(isinstance(part, Dscp | FlowLabel | Ipso | Octets) for part in parts)


def _accepts(book: Book, lineup: Lineup, position: int, gateway: str) -> Iterator[int]:
    """The later accepts that a packet of one of the rule's flows can reach."""
    rules = lineup.of(gateway).certain
    later = Wall(book, rules & after(position) & book.may(Fate.CLEAR), gateway)
    for box, effect in book.clauses(position, gateway):
        for at, clause in later.overlaps(_flows(book, box)) if effect.protection else ():
            if escape(clause.box, Wall(book, rules & before(at), gateway)):
                yield at


def _flows(book: Book, box: Box) -> Box:
    """All the packets of the flows that these begin."""
    fields = zip(book.frame.dimensions, box, strict=True)
    return tuple(each.whole if each.per_packet else numbers for each, numbers in fields)
