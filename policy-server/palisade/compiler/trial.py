"""Trial mode: log what the policy would drop, and let it pass."""

from collections.abc import Iterator, Sequence

from palisade.compiler.actions import ACCEPT, DROP, logged
from palisade.compiler.clauses import Clause
from palisade.compiler.pool import Pool
from palisade.policy.conflicts import may_overlap
from palisade.policy.model import Action, Rule
from palisade.rows import Key

Share = tuple[str, Rule, list[Clause]]
"""A rule of a policy, and one gateway's clauses for it."""


def on_trial(pool: Pool, shares: Sequence[Share]) -> list[Share]:
    """Drop rules accept instead, but not in clear what a protect rule further down matches."""
    below: list[tuple[str, Clause]] = []
    tried = []
    for policy, rule, clauses in reversed(shares):
        if rule.action is Action.DROP:
            clauses = [each for clause in clauses for each in _spared(pool, clause, below)]
        elif rule.protect:
            below[:0] = [(ascii((policy, rule.name, clause.role)), clause) for clause in clauses]
        tried.append((policy, rule, clauses))
    return tried[::-1]


def _spared(pool: Pool, drop: Clause, below: Sequence[tuple[str, Clause]]) -> Iterator[Clause]:
    for role, protecting in below:
        if may_overlap(drop.traffic, protecting.traffic):
            conditions = (*protecting.conditions, drop.traffic, *drop.conditions)
            actions = (_with_log(pool, each) for each in (protecting.ingress, protecting.egress))
            yield Clause(role, protecting.traffic, conditions, *actions)
    yield drop._replace(ingress=ACCEPT[True], egress=ACCEPT[True])


def _with_log(pool: Pool, action: Key | None) -> Key | None:
    """Every packet of a tunnel meets its protecting half, so that is the one to log."""
    if action is None or action in ACCEPT.values():
        return action and ACCEPT[False]
    return DROP[True] if action in DROP.values() else logged(pool, action)
