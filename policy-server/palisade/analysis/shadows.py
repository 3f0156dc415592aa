"""Rules that never match, and rules that make no difference.

Any of the rules found here can be removed, alone or together, and no verdict changes.
"""

from collections.abc import Callable, Iterator
from functools import partial

from palisade.analysis.book import Book, items_of
from palisade.analysis.clauses import unlike
from palisade.analysis.index import after, before, members
from palisade.analysis.lineup import Lineup, View
from palisade.analysis.results import Finding, FindingKind, RuleRef
from palisade.analysis.search import TooIntricateError, Wall, escape
from palisade.errors import quote, some_of
from palisade.policy.conflicts import may_overlap
from palisade.policy.model import Action, PolicyFile

Proof = Callable[[View], int | None]
"""The rules that it rests on, or None if there is no proof."""


def needless_rules(file: PolicyFile) -> Iterator[Finding]:
    book = Book(items_of(file), file)
    lineup = Lineup(book, file, file.covered)
    needless, rationing = 0, set(_rationing(file, book))
    # From the last rule up, so that no rule is excused by one that is needless itself.
    for position in reversed(book.rules):
        prove = partial(_on_every_gateway, lineup, lineup.runners[position])
        if (rules := prove(partial(_shadowed, book, position))) is not None:
            yield _shadow_finding(file, book, lineup, position, rules)
        elif position in rationing or _states_the_default(book, position):
            continue
        elif (rules := prove(partial(_redundant, book, position, needless))) is not None:
            yield _redundancy_finding(file, book, lineup, position, rules)
        else:
            continue
        needless |= 1 << position


def shadowed_protect_rules(file: PolicyFile) -> Iterator[Finding]:
    """These matter before any deployment, since their traffic may pass in clear."""
    if not any(rule.protect for policy in file.policies for rule in policy.rules):
        return
    book = Book(items_of(file), file)
    lineup = Lineup(book, file, file.covered)
    for position in (at for at in book.rules if book.entries[at].shares):
        proof = partial(_shadowed, book, position)
        if (rules := _on_every_gateway(lineup, lineup.runners[position], proof)) is not None:
            yield _shadow_finding(file, book, lineup, position, rules)


def _rationing(file: PolicyFile, book: Book) -> Iterator[int]:
    """The rules that may give traffic a limit or a guarantee, or keep it from a later one."""
    rules = [rule for policy in file.policies for rule in policy.rules]
    classed = []
    for position, rule in zip(reversed(book.rules), reversed(rules), strict=True):
        if rule.has_class:
            classed.append(rule)
        if rule.action is not Action.DROP and any(may_overlap(rule, each) for each in classed):
            yield position


def _states_the_default(book: Book, position: int) -> bool:
    """Many like a policy to end with a drop of everything."""
    entry, default = book.entries[position], book.entries[book.default]
    return (entry.extent, entry.effect) == (default.extent, default.effect)


def _on_every_gateway(lineup: Lineup, gateways: frozenset[str], proof: Proof) -> int | None:
    """One gateway refutes most claims, and one proof for all settles most of the rest."""
    try:
        rules = proof(lineup.of(min(gateways)))
        if rules is None or len(gateways) == 1:
            return rules
        if (general := proof(lineup.of_all(gateways))) is not None:
            return general
        for gateway in gateways:
            if (more := proof(lineup.of(gateway))) is None:
                return None
            rules |= more
    except TooIntricateError:
        return None
    return rules


def _shadowed(book: Book, position: int, view: View) -> int | None:
    earlier = Wall(book, view.certain & before(position), view.gateway)
    if any(escape(clause.box, earlier) for clause in book.clauses(position, view.gateway)):
        return None
    return earlier.used


def _redundant(book: Book, position: int, needless: int, view: View) -> int | None:
    """Whether each later rule that would treat its packets differently is kept from them."""
    if view.gateway is None and book.varying >> position & 1:
        return None
    kept = view.certain & ~needless & ~(1 << position)
    heirs = 0
    for box, effect in book.clauses(position, view.gateway):
        last = Wall(book, kept & after(position), view.gateway).container(box) or book.default
        reach = after(position) & before(last + 1)
        rivals = Wall(book, view.possible & reach & ~book.always(effect), view.gateway)
        for at, rival in rivals.overlaps(box):
            ahead = Wall(book, kept & before(at), view.gateway)
            same = (effect.log, effect.protection) == (rival.effect.log, rival.effect.protection)
            known = view.gateway or not book.varying >> at & 1
            parts = unlike(rival.box, effect, rival.effect) if same and known else [rival.box]
            if any(escape(part, ahead) for part in parts):
                return None
        alike = reach & book.may(effect.fate)
        others = Wall(book, kept & (before(position) | alike), view.gateway)
        escape(box, others)
        heirs |= others.used & reach
    return heirs


def _shadow_finding(
    file: PolicyFile, book: Book, lineup: Lineup, position: int, rules: int
) -> Finding:
    causes = _refs(lineup, rules)
    if not causes:
        cause = "is redundant: no packet that a gateway judges can match it."
        return _finding(FindingKind.REDUNDANT, file, lineup.refs[position], cause, "Remove it.", ())
    verb = "matches" if len(causes) == 1 else "together match"
    cause = f"is shadowed: {_named(causes)} {verb} all of its traffic first."
    if rules & ~book.phantoms & ~book.always(book.entries[position].effect):
        mend = "Move it up, or remove it."
    else:
        mend = "The action is the same, so it is redundant: remove it."
    return _finding(FindingKind.SHADOWED, file, lineup.refs[position], cause, mend, causes)


def _redundancy_finding(
    file: PolicyFile, book: Book, lineup: Lineup, position: int, rules: int
) -> Finding:
    causes = _refs(lineup, rules)
    heirs = [_named(causes)] if causes else []
    if rules >> book.default & 1:
        heirs.append("the default of drop")
    cause = f"is redundant: without it, {' and '.join(heirs)} would treat its traffic the same."
    mend = "Remove it, unless you want its counters."
    return _finding(FindingKind.REDUNDANT, file, lineup.refs[position], cause, mend, causes)


def _refs(lineup: Lineup, rules: int) -> tuple[RuleRef, ...]:
    return tuple(lineup.refs[at] for at in members(rules) if at in lineup.refs)


def _named(rules: tuple[RuleRef, ...]) -> str:
    return f"rule{'s' if len(rules) > 1 else ''} {some_of(list(map(str, rules)), 5)}"


def _finding(
    kind: FindingKind,
    file: PolicyFile,
    rule: RuleRef,
    cause: str,
    mend: str,
    causes: tuple[RuleRef, ...],
) -> Finding:
    cause = f"rule {quote(rule.name)} {cause}"
    return Finding(kind, file.name, rule.line, cause, mend, rule.policy, rule.name, causes)
