"""Working out, in the background, what a draft or a revision would change."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TypeVar

from palisade import analysis
from palisade.analysis.results import VerdictDiff
from palisade.editing import lines
from palisade.editing.changes import Kind
from palisade.errors import PalisadeError, PolicyError, Problem
from palisade.policy import routes
from palisade.policy.model import PolicyFile
from palisade.services.drafts import elsewhere
from palisade.services.drafts.background import Background, await_all, result
from palisade.services.drafts.reports import (
    Checks,
    Comparison,
    Difference,
    Effects,
    Plan,
    Review,
    TunnelChange,
)
from palisade.services.drafts.storage import State
from palisade.services.drafts.texts import NAME, Text
from palisade.services.reports import DeploymentReport

T = TypeVar("T")

PLAN_LASTS = timedelta(minutes=5)
LARGE = 100_000  # characters, or about a thousand rules

_FAILURE = "this could not be worked out.", "The log of `palisade serve` says why."
_FAILURE_TEXT = "\n".join(_FAILURE)

Planner = Callable[[PolicyFile], DeploymentReport]


class Reviewer:
    """Each method waits for at most `patience` seconds, and then answers with what is ready."""

    def __init__(self) -> None:
        self._checks = Background(lambda: Checks((Problem(NAME, 1, *_FAILURE),)))
        self._differences = Background(lambda: Difference((), (), _FAILURE_TEXT))
        self._effects = Background(lambda: Effects(VerdictDiff(), (), _FAILURE_TEXT))
        self._plans = Background(lambda: Plan(datetime.now(UTC), None, _FAILURE_TEXT))
        self._readings = Background(lambda: None)

    def read_ahead(self, load: Callable[[], State]) -> None:
        """Reads the draft in the background, so that no search or trace has to."""

        def read() -> None:
            state = load()
            state.text.read_ahead(state.base)

        self._readings.ask(object(), read)

    def checks(self, text: Text, patience: float) -> Checks | None:
        future = self._ask_checks(text)
        await_all(patience, future)
        return result(future)

    def compare(self, old: Text, new: Text, patience: float) -> Comparison:
        difference, effects = self._ask_comparison(old, new)
        await_all(patience, difference, effects)
        return Comparison(result(difference), result(effects))

    def review(self, state: State, planner: Planner, patience: float) -> Review:
        plan = self._ask_plan(state, planner)
        if (made := result(plan)) and datetime.now(UTC) - made.made_at > PLAN_LASTS:
            self.forget_plan(state)
            plan = self._ask_plan(state, planner)
        checks = self._ask_checks(state.text)
        difference, effects = self._ask_comparison(state.base, state.text)
        await_all(patience, checks, difference, effects)
        comparison = Comparison(result(difference), result(effects))
        return Review(state.status, comparison, result(checks), result(plan))

    def forget_plan(self, state: State) -> None:
        self._plans.forget((state.text.digest, state.status.latest))

    def _ask_checks(self, text: Text) -> Future[Checks]:
        return self._checks.ask(text.digest, partial(_work_out, _check, text))

    def _ask_comparison(self, old: Text, new: Text) -> tuple[Future[Difference], Future[Effects]]:
        key = old.digest, new.digest
        return (
            self._differences.ask(key, partial(_difference, old, new)),
            self._effects.ask(key, partial(_work_out, _effects, old, new)),
        )

    def _ask_plan(self, state: State, planner: Planner) -> Future[Plan]:
        key = state.text.digest, state.status.latest
        return self._plans.ask(key, partial(_plan, state.text, planner))


def _work_out(function: Callable[..., T], *texts: Text) -> T:
    is_large = any(len(text.source) > LARGE for text in texts)
    return elsewhere.call(function, *texts) if is_large else function(*texts)


def _check(text: Text) -> Checks:
    try:
        file = text.file()
    except PolicyError as error:
        return Checks(tuple(error.problems))
    findings = tuple(analysis.findings(file))
    errors = tuple(finding.problem for finding in findings if finding.is_error)
    return Checks(errors, findings, tuple(analysis.outcomes(file)))


def _difference(old: Text, new: Text) -> Difference:
    return Difference(tuple(new.changes_since(old)), tuple(lines.hunks(old.source, new.source)))


def _effects(old: Text, new: Text) -> Effects:
    try:
        before, after = old.file(), new.file()
        return Effects(analysis.verdict_diff(before, after), _tunnel_changes(before, after))
    except PalisadeError as error:
        return Effects(VerdictDiff(), (), str(error))


def _tunnel_changes(old: PolicyFile, new: PolicyFile) -> tuple[TunnelChange, ...]:
    before, after = _tunnels(old), _tunnels(new)
    found = []
    for key in sorted(before.keys() | after.keys()):
        if before.get(key) != after.get(key):
            kind = (
                Kind.ADDED if key not in before else Kind.CHANGED if key in after else Kind.REMOVED
            )
            found.append(TunnelChange(kind, *key))
    return tuple(found)


def _tunnels(file: PolicyFile) -> dict[tuple[tuple[str, str], str], object]:
    """By their ends and protection, all else that is said of them, but for the lines it is on."""
    return {
        ((tunnel.local.name, tunnel.remote.name), tunnel.protection.name): (
            *(replace(part, line=0) for part in (tunnel.local, tunnel.remote, tunnel.protection)),
            tunnel.local_selectors,
            tunnel.remote_selectors,
        )
        for tunnel in routes.tunnels(file)
    }


def _plan(text: Text, planner: Planner) -> Plan:
    try:
        report = planner(text.file())
    except PalisadeError as error:
        return Plan(datetime.now(UTC), None, str(error))
    return Plan(datetime.now(UTC), report)
