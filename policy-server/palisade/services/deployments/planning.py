"""Comparing a policy file with what the gateways hold."""

from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

from sqlalchemy.exc import IntegrityError

from palisade import analysis, push
from palisade.analysis.results import VerdictDiff
from palisade.compiler import Program, Renewal, check_interfaces, compile_gateway, likeness
from palisade.compiler.rules import is_on_trial
from palisade.errors import InvalidError, PolicyError, Problem, quote, suggest
from palisade.graph import Graph
from palisade.policy.model import PolicyFile
from palisade.services import drift, fleet, revisions
from palisade.services.deployments import changes, ties, vetting
from palisade.services.deployments.options import Options
from palisade.services.keys import Keys
from palisade.services.reports import DeploymentReport, GatewayChange
from palisade.services.status import boots_warning
from palisade.services.store import Enrolled, Store
from palisade.snmp.agent import Agent, Head
from palisade.snmp.errors import GatewayError

Progress = Callable[[str, str], None]
"""Takes a gateway's name, and a few words on how its deployment goes."""

_PRECEDENTS = 16


@dataclass(frozen=True)
class Proposal:
    """What one gateway is to get."""

    push: push.Push
    change: GatewayChange
    ties: list[ties.Tie]


class Planner:
    """A policy file, found fit for this store's gateways."""

    def __init__(
        self, store: Store, file: PolicyFile, options: Options, among: Collection[str] | None = None
    ) -> None:
        """A stored revision may be deployed `among` some gateways. The rest need not exist."""
        self.store, self.file, self.options = store, file, options
        self._enrolled = store.gateways()
        wanted = file.covered.keys() if among is None else self._enrolled.keys() & among
        self._left_out = file.covered.keys() - wanted
        self._keys = self._read_keys()
        problems = list(self._keys.missing(file))
        if among is None:
            problems += _not_enrolled(file, self._enrolled)
        if problems:
            raise PolicyError([*problems, *analysis.blockers(file)])
        self.gateways = {name: self._enrolled[name] for name in file.covered if name in wanted}
        # Gateways that have the same rows and run the same rules are compiled once.
        self._precedents: dict[Hashable, tuple[push.Plan, GatewayChange, list[ties.Tie]]] = {}

    def vet(self) -> tuple[Problem, ...]:
        """Raise what blocks a deployment, and return the warnings."""
        if problems := analysis.blockers(self.file):
            raise PolicyError(problems)
        return vetting.warnings(self.file, self._enrolled)

    def plan(self, progress: Progress) -> DeploymentReport:
        async def plan_one(gateway: Enrolled, agent: Agent) -> GatewayChange:
            say = partial(progress, gateway.name)
            proposal = await self.propose(gateway, agent, await agent.head(), say, dry=True)
            plan = proposal.push.plan
            if not changes.is_bound(plan.held.rows):
                enforced[gateway.name] = 0
            elif not plan.difference.changes:
                del enforced[gateway.name]
            parts = plan.split() if proposal.ties else [plan.difference]
            pdus = sum(1 for part in parts for _ in push.pack(part, agent.pdu_size))
            return replace(proposal.change, rows=len(plan.difference.changes), pdus=pdus)

        def failed(gateway: Enrolled, error: GatewayError) -> GatewayChange:
            return GatewayChange(gateway.name, error=str(error))

        warnings, based_on = self.vet(), revisions.latest(self.store.database)
        enforced = {name: gateway.info.revision for name, gateway in self.gateways.items()}
        found = fleet.visit(list(self.gateways.values()), plan_one, failed)
        return DeploymentReport(None, tuple(found), warnings, self._verdicts(enforced), based_on)

    def _verdicts(self, enforced: dict[str, int | None]) -> VerdictDiff:
        """Takes the revision of each gateway that would change: 0 for none, None if unknown."""
        files: dict[int | None, PolicyFile | None] = {0: None}
        for number in filter(None, set(enforced.values())):
            with suppress(PolicyError):  # this version of Palisade would refuse it
                files[number] = revisions.policy(self.store.database, number)
        old = {name: files[number] for name, number in enforced.items() if number in files}
        diff = analysis.verdict_diff(old, self.file, old)
        return replace(diff, complete=diff.complete and len(old) == len(enforced))

    async def propose(
        self, gateway: Enrolled, agent: Agent, head: Head, say: push.Progress, *, dry: bool = False
    ) -> Proposal:
        """Reads the gateway, and changes none of its rows. A `dry` proposal makes no key."""
        if not dry and await self._keys.prepare(gateway, agent, self.file):
            head = await agent.head()
        trial, interfaces = self.options.tries(gateway), await self._interfaces(gateway, agent)
        compile_: push.Compile = partial(self._compile, gateway, interfaces)
        compile_ = compile_ if dry else partial(self._store_keys, compile_)

        kind = likeness(self.file, gateway.name)
        stored = None if kind is None else self._deployed.get((gateway.id, head.digest))
        case = stored and (kind, stored, trial, *interfaces.items())
        if case and case in self._precedents:
            plan, change, tied = self._precedents[case]
            work = push.Push(push.Holding(head, plan.held.rows), compile_, say, plan)
        else:
            on_walk = partial(say, "reading its rows")
            before = await drift.read(self.store, gateway, agent, head, on_walk)
            work, deployed = push.Push(before, compile_, say), self.store.manifest(gateway)
            tied = ties.find(work.plan, deployed.tunnels)
            change = replace(
                changes.describe(gateway.name, work.plan, deployed, tied),
                differences=drift.differences(self.store, gateway, before),
            )
            if case and len(self._precedents) < _PRECEDENTS:
                self._precedents[case] = work.plan, change, tied

        held = work.plan.held
        if trial and (change.unbound or (changes.is_bound(held.rows) and not is_on_trial(held))):
            whose = "a script's policy" if change.unbound else "a policy already"
            raise GatewayError(
                f"it enforces {whose}, and a trial would pass what that drops.\n"
                "Apply without --trial, or run `palisade gateway release` first."
            )
        change = replace(
            change,
            name=gateway.name,
            warning=changes.one_sided(tied, self._left_out)
            or changes.warning(head, work.plan.program.manifest)
            or boots_warning(gateway, agent),
            trial=trial,
            ends_trial=gateway.info.trial and not trial,
        )
        return Proposal(work, change, tied)

    def _read_keys(self) -> Keys:
        return Keys(self.store, self._enrolled, self.file.peers, self._left_out)

    @cached_property
    def _deployed(self) -> dict[tuple[int, bytes], bytes]:
        return self.store.deployed_hashes()

    async def _interfaces(self, gateway: Enrolled, agent: Agent) -> dict[str, int]:
        interfaces = await agent.interfaces() if self.file.interfaces_of(gateway.name) else {}
        try:
            check_interfaces(self.file, gateway.name, interfaces)
        except InvalidError as error:
            raise GatewayError(str(error)) from None
        return interfaces

    def _compile(
        self, gateway: Enrolled, interfaces: dict[str, int], held: Graph, renewal: Renewal
    ) -> Program:
        trial = self.options.tries(gateway)
        return compile_gateway(
            self.file, gateway.name, self._keys, held, renewal, trial=trial, interfaces=interfaces
        )

    def _store_keys(self, compile_: push.Compile, held: Graph, renewal: Renewal) -> Program:
        """If the worker at a tunnel's far end stores its key first, that is the key."""
        for _ in self.gateways:  # each of the others can come first only once
            program = compile_(held, renewal)
            try:
                self._keys.save()
            except IntegrityError:
                self._keys = self._read_keys()
            else:
                return program
        raise GatewayError("the keys of its tunnels cannot be stored.\nApply again.")


def _not_enrolled(file: PolicyFile, enrolled: dict[str, Enrolled]) -> Iterator[Problem]:
    spare = enrolled.keys() - file.gateways.keys()
    for name, gateway in file.covered.items():
        if name not in enrolled:
            mend = suggest(name, spare, "Run `palisade gateway add NAME HOST --user USER`.")
            yield Problem(file.name, gateway.line, f"gateway {quote(name)} was never added.", mend)
