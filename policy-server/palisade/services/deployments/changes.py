"""What a plan means to its gateway, in the words of the policy file."""

from collections.abc import Callable, Collection, Iterator, Sequence

from palisade.differ import script_rows
from palisade.errors import printable, quote, some_of
from palisade.manifest import DeployedRule, Manifest
from palisade.policy.defences import KINDS
from palisade.push import Plan
from palisade.rows import BINDINGS, ENDPOINTS, OWN_NAME, RULES, Key, Rows
from palisade.sequences import longest_rising
from palisade.services.deployments.ties import Tie
from palisade.services.reports import GatewayChange, RuleChange
from palisade.snmp.agent import Head

_GROUP_COLUMNS = ("spdIngressPolicyGroupName", "spdEgressPolicyGroupName", "spdEndGroupName")


def describe(name: str, plan: Plan, deployed: Manifest, ties: Sequence[Tie]) -> GatewayChange:
    def is_rewritten(rule: DeployedRule) -> bool:
        """Its words may stay while a network or a service that it names changes."""
        keys = (Key(RULES, (name,)) for name in rule.rows)
        return any(plan.held.rows.get(key) != plan.program.rows[key] for key in keys)

    return GatewayChange(
        name,
        rules=tuple(_rule_changes(deployed.rules, plan.program.manifest.rules, is_rewritten)),
        defences=tuple(_defence_changes(deployed, plan)),
        script_rows=tuple(map(str, script_rows(plan.held))),
        unbound=_bound_by_scripts(plan.held.rows),
        interrupted=tuple(str(tie) for tie in ties if tie.interrupted),
    )


def warning(head: Head, manifest: Manifest) -> str | None:
    if manifest.needs_ike and not head.ike_daemon:
        return "its IKE daemon is absent, so protected traffic is dropped.\nStart strongSwan there."
    if head.unconfirmed is None:
        return "its agent has no confirm timer, so it cannot go back.\nUpgrade the agent."
    return None


def one_sided(ties: Sequence[Tie], left_out: Collection[str]) -> str | None:
    peers = sorted({quote(tie.peer) for tie in ties if tie.peer in left_out})
    if not peers:
        return None
    return (
        f"its tunnel changes without {some_of(peers)}, so traffic between them may be dropped.\n"
        "Add the far end if it was removed, or take it out of the policy, and apply again."
    )


def is_bound(rows: Rows) -> bool:
    return bool(rows[BINDINGS]) or any(key.table == ENDPOINTS for key in rows)


def _bound_by_scripts(rows: Rows) -> tuple[str, ...]:
    names = {
        str(row[column])
        for key, row in rows.items()
        if key == BINDINGS or key.table == ENDPOINTS
        for column in _GROUP_COLUMNS
        if column in row
    }
    return tuple(sorted(printable(name) for name in names if not OWN_NAME.fullmatch(name)))


def _defence_changes(deployed: Manifest, plan: Plan) -> Iterator[RuleChange]:
    gone = {each.key: each for each in deployed.defences}
    touched = {change.key.table for change in plan.difference.switch}
    for defence in plan.program.manifest.defences:
        if gone.pop(defence.key, None) is None:
            yield RuleChange("added", *defence)
        elif not touched.isdisjoint(KINDS[defence.key].tables):
            yield RuleChange("changed", *defence)
    yield from (RuleChange("removed", *defence) for defence in gone.values())


def _rule_changes(
    old: list[DeployedRule], new: list[DeployedRule], is_rewritten: Callable[[DeployedRule], bool]
) -> Iterator[RuleChange]:
    gone = {(rule.policy, rule.name): (position, rule) for position, rule in enumerate(old)}
    common = [gone[key][0] for rule in new if (key := (rule.policy, rule.name)) in gone]
    in_order = {common[at] for at in longest_rising(common)}
    for rule in new:
        position, before = gone.pop((rule.policy, rule.name), (-1, None))
        if before is None:
            change = "added"
        elif before != rule or is_rewritten(rule):
            change = "changed"
        elif position not in in_order:
            change = "moved"
        else:
            continue
        yield RuleChange(change, rule.policy, rule.name, rule.summary)
    for _, rule in gone.values():
        yield RuleChange("removed", rule.policy, rule.name, rule.summary)
