"""Chains that call one another, to one list in which the first match decides.

A rule with a condition that cannot be translated may match or not. So the walk keeps two sets:
the packets that surely reach a rule, and those that possibly do. The action that is preferred in
doubt takes all that possibly meets it, and the other only what surely does. The list therefore
errs to one side alone, however the jumps and returns are nested.
"""

from typing import NamedTuple

from palisade.errors import InvalidError, quote
from palisade.importers.iptables import rules
from palisade.importers.iptables.boxes import Algebra, Box, TooComplexError
from palisade.importers.iptables.dump import HOOKS, Chain, Dump
from palisade.importers.iptables.rules import Rule, Stage
from palisade.importers.iptables.wiring import LOOPBACK, Wiring
from palisade.importers.source import Report
from palisade.policy.sections.policies import MAX_RULES

MAX_DEPTH = 32
LOG = "log"

_ACTIONS = {"ACCEPT": "accept", "DROP": "drop", "REJECT": "drop"}
_ACTIONS |= dict.fromkeys(("LOG", "NFLOG", "ULOG"), LOG)
_PASSING = {
    *("AUDIT", "CHECKSUM", "CLASSIFY", "CONNMARK", "CONNSECMARK", "IDLETIMER", "LED", "MARK"),
    *("RATEEST", "SECMARK", "SET", "TCPMSS", "TEE", "TRACE"),
}
_OUTCOMES = {"accept": "more", "drop": "less"}


class Step(NamedTuple):
    rule: Rule
    boxes: list[Box]
    action: str  # accept, drop or log


class Table:
    """The chains that the hooks reach, with their rules parsed."""

    def __init__(self, dump: Dump, family: int, wiring: Wiring, report: Report) -> None:
        self.dump = dump
        self.rules: dict[str, list[Rule]] = {}
        self.family = family
        self._wiring = wiring
        self._report = report
        self._extents: dict[str, tuple[int, int]] = {}
        for hook in HOOKS:
            self._visit(dump.chains[hook], ())
        for chain in dump.chains.values():
            if chain.lines and chain.name not in self.rules:
                cause = f"no rule leads to chain {quote(chain.name)}, so it is left out."
                report.warning(chain.place, cause, "Check whether a jump to it is missing.")

    def callee(self, rule: Rule) -> Chain | None:
        return self.dump.chains.get(rule.target) or (
            None if rule.target.upper() in (*_ACTIONS, "RETURN") else self.dump.find(rule.target)
        )

    def _visit(self, chain: Chain, callers: tuple[str, ...]) -> tuple[int, int]:
        """How many rules the chain has once every jump is expanded, and how deep they go."""
        if chain.name not in self._extents:
            self.rules[chain.name] = self._parse(chain)
            path, size, depth = (*callers, chain.name), 0, 0
            for rule in self.rules[chain.name]:
                size += 1
                if callee := self.callee(rule):
                    if callee.name in (*path, *HOOKS):
                        cause = f"this jump to {quote(callee.name)} makes a loop."
                        raise rule.place.refusal(cause, "Remove it; the kernel refuses it too.")
                    inner = self._visit(callee, path) if len(path) <= MAX_DEPTH else (0, 0)
                    size, depth = size + inner[0], max(depth, inner[1] + 1)
                if len(callers) + depth > MAX_DEPTH:
                    cause = f"chains are nested more than {MAX_DEPTH} deep."
                    raise rule.place.refusal(cause, "Join some of them.")
                if size > MAX_RULES:
                    raise rule.place.refusal(
                        f"chain {quote(chain.name)} expands to more than {MAX_RULES:,} rules.",
                        "Jump to each chain from fewer places.",
                    )
            self._extents[chain.name] = size, depth
        return self._extents[chain.name]

    def _parse(self, chain: Chain) -> list[Rule]:
        parsed = []
        for position, line in enumerate(chain.lines, 1):
            label = f"{chain.name.lower()}-{position}"
            try:
                parsed.append(rules.parse(line, label, self.family, self._wiring))
            except InvalidError as error:
                self._report.error(line.place, error.cause, error.mend)
        return parsed


class Walk:
    """The steps that one hook takes for the first packets of flows, or for their later ones."""

    def __init__(
        self, table: Table, hook: str, stage: Stage, in_doubt: str, algebra: Algebra, report: Report
    ) -> None:
        self._table = table
        self._hook = hook
        self._stage = stage
        self._in_doubt = in_doubt
        self._algebra = algebra
        self._report = report
        self._steps: list[Step] = []
        self._verdicts = 0

    def run(self, packets: Box) -> list[Step]:
        """The last step takes all of `packets`."""
        whole, chain = [packets], self._table.dump.chains[self._hook]
        self._chain(chain, whole, whole)
        for at, step in enumerate(self._steps):
            if step.boxes == whole and step.action != LOG:
                return self._steps[: at + 1]
        policy = Rule(chain.place, f"{self._hook.lower()}-policy")
        return [*self._steps, Step(policy, whole, _ACTIONS[chain.policy])]

    def _chain(self, chain: Chain, surely: list[Box], possibly: list[Box]) -> None:
        for rule in self._table.rules[chain.name]:
            if not possibly:
                return
            self._remark(rule)
            if self._stage in rule.stages and (self._hook == "INPUT" or not rule.only_input):
                try:
                    surely, possibly = self._rule(rule, surely, possibly)
                except TooComplexError:
                    raise rule.place.refusal(
                        "the jumps and returns up to here cut the traffic into too many pieces.",
                        "Replace some RETURN and -g rules by the verdict that they lead to.",
                    ) from None

    def _rule(
        self, rule: Rule, surely: list[Box], possibly: list[Box]
    ) -> tuple[list[Box], list[Box]]:
        """Returns what goes on to the chain's next rule."""
        algebra = self._algebra
        may = algebra.common(possibly, rule.boxes)
        if not may or not rule.target:
            return surely, possibly
        must = (
            [] if rule.doubts else may if surely is possibly else algebra.common(surely, rule.boxes)
        )
        target, verdicts = rule.target.upper(), self._verdicts
        callee = self._table.callee(rule)
        if callee:
            self._chain(callee, must, may)
        elif target != "RETURN":
            self._target(rule, target, must, may)
        leaves = rule.goto if callee else target == "RETURN"
        if rule.doubts and (leaves or self._verdicts > verdicts):
            self._report_doubt(rule, None if callee else _ACTIONS.get(target))
        if not leaves:
            decided = not callee and _ACTIONS.get(target, LOG) != LOG and must == possibly
            return ([], []) if decided else (surely, possibly)
        rest = algebra.without(surely, rule.boxes)
        if rule.doubts:
            return rest, possibly
        return rest, rest if surely is possibly else algebra.without(possibly, rule.boxes)

    def _target(self, rule: Rule, target: str, must: list[Box], may: list[Box]) -> None:
        if target in _PASSING:
            cause = f"the target {target} is left out. It gives no verdict."
            self._report.warning(rule.place, cause, "Keep the rule in iptables, if it is needed.")
            return
        action = _ACTIONS.get(target, self._in_doubt)
        if target not in _ACTIONS:
            self._report.difference(
                rule.place,
                f"{quote(rule.target)} is neither a chain nor a target that a policy has, so the "
                f"policy {action}s all that this rule matches.",
                "Declare the chain, or write the verdict that you want.",
            )
        if target == "REJECT":
            cause = "REJECT becomes drop, so the sender is not told."
            self._report.warning(rule.place, cause, "Expect a time-out in place of a refusal.")
        self._verdicts += action != LOG
        if boxes := may if action in (self._in_doubt, LOG) else must:
            self._steps.append(Step(rule, boxes, action))

    def _report_doubt(self, rule: Rule, action: str | None) -> None:
        if Stage.FIRST not in rule.stages:
            effect = "It concerns running flows, all of whose packets the policy passes."
        else:
            if action is None:
                deed = "What the rule might match is judged both ways"
            elif action == self._in_doubt:
                deed = f"The rule {action}s without that condition"
            else:
                deed = "The rule is left out"
            effect = f"{deed}, so the policy may accept {_OUTCOMES[self._in_doubt]}."
        doubt = rule.doubts[0]
        self._report.difference(rule.place, f"{doubt.cause} {effect}", doubt.mend)

    def _remark(self, rule: Rule) -> None:
        """On a rule about packets that a policy treats in a way of its own."""
        accepts = rule.target.upper() == "ACCEPT"
        if not accepts and any(LOOPBACK in (box.inputs, box.outputs) for box in rule.boxes):
            cause = "loopback is exempt from every policy, so this rule is left out."
            self._report.warning(rule.place, cause, "Keep it in iptables, if it is needed.")
        elif accepts and rule.strays:
            cause = "a policy drops INVALID and UNTRACKED packets, which this rule accepts."
            self._report.warning(rule.place, cause, "Check that nothing depends on them.")
        elif rule.finer and not (accepts and Stage.FIRST in rule.stages):
            self._report.warning(
                rule.place,
                f"this rule picks packets by {rule.finer}, and a policy judges whole flows.",
                "It passes a flow's own packets, and drops strays. Check that this suffices.",
            )
