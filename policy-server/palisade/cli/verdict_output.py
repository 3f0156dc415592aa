"""The traffic that changes verdict, for a terminal."""

from collections.abc import Iterator
from itertools import groupby

from palisade.analysis.results import ChangeKind, Decision, VerdictChange, VerdictDiff
from palisade.errors import printable, some_of
from palisade.policy.model import Action

_SHOWN = 10  # changes of one kind; what stops being encrypted is always shown whole


def lines(diff: VerdictDiff) -> Iterator[str]:
    if diff.complete and not diff.changes:
        yield "No traffic changes verdict."
    for kind, group in groupby(diff.changes, key=lambda change: change.kind):
        changes = list(group)
        grave = kind is ChangeKind.UNPROTECTED
        shown = changes if grave else changes[:_SHOWN]
        yield f"{kind.upper() if grave else kind.capitalize()}:"
        for change in shown:
            yield from map(printable, _change(change))
        if len(changes) > len(shown):
            yield f"  ... and {len(changes) - len(shown):,} more; --json lists them"
    if not diff.complete:
        yield "The change is too large to list whole: other traffic may change verdict too."


def _change(change: VerdictChange) -> Iterator[str]:
    for traffic in change.traffic:
        yield f"  {'some of ' if change.partial else ''}{traffic}"
    yield f"    on    {some_of(change.gateways)}"
    yield f"    was   {_decision(change.before)}"
    yield f"    now   {_decision(change.after)}"
    yield f"    e.g.  {change.example}"


def _decision(decision: Decision) -> str:
    if decision.rule:
        return (
            " ".join(filter(None, (decision.action, decision.tunnel)))
            + f", by rule {decision.rule}"
        )
    if decision.action is Action.DROP:
        return "drop, as no rule matches"
    return "accept, as no policy is enforced"
