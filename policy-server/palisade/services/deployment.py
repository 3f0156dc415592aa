"""Planning and applying a policy file."""

from collections.abc import Callable, Iterator
from functools import partial

from palisade import push
from palisade.compiler import Program, Renewal, compile_gateway
from palisade.differ import script_rows
from palisade.errors import PolicyError, Problem, quote, suggest
from palisade.graph import Graph
from palisade.manifest import DeployedRule, Manifest
from palisade.policy import checks
from palisade.policy.model import PolicyFile
from palisade.rows import BINDINGS, ENDPOINTS, OWN_NAME, RULES, Key
from palisade.sequences import longest_rising
from palisade.services import fleet
from palisade.services.keys import Keys
from palisade.services.reports import DeploymentReport, GatewayChange, RuleChange
from palisade.services.store import Enrolled, Store
from palisade.snmp.agent import Agent, Head
from palisade.snmp.errors import GatewayError

Progress = Callable[[str, str], None]
"""Takes a gateway's name, and a few words on how its deployment goes."""

_GROUP_COLUMNS = ("spdIngressPolicyGroupName", "spdEgressPolicyGroupName", "spdEndGroupName")


class Deployment:
    """A policy file, found fit for this store's gateways."""

    def __init__(self, store: Store, file: PolicyFile, progress: Progress) -> None:
        self._store = store
        self._file = file
        self._progress = progress
        enrolled = store.gateways()
        self._keys = Keys(store, enrolled)
        problems = [*checks.failed_tests(file), *self._keys.missing(file)]
        problems += _not_enrolled(file, enrolled)
        if problems:
            raise PolicyError(problems)
        self._gateways = [enrolled[name] for name in file.covered]

    def plan(self) -> DeploymentReport:
        return self._report(None, fleet.visit(self._gateways, self._plan_one, _failed))

    def apply(self) -> DeploymentReport:
        """The caller holds the lock that keeps other deployments out."""
        revision = self._store.begin_deployment(self._file.source, self._gateways)
        changes = fleet.visit(self._gateways, partial(self._apply_one, revision), _failed)
        return self._report(revision, changes)

    async def _plan_one(self, gateway: Enrolled, agent: Agent) -> GatewayChange:
        holding = await self._read(gateway, agent)
        plan = push.plan(holding.rows, partial(self._compile, gateway), agent.pdu_size)
        pdus = sum(1 for _ in push.pack(plan.difference, agent.pdu_size))
        return self._change(gateway, holding, plan, len(plan.difference.changes), pdus)

    async def _apply_one(self, revision: int, gateway: Enrolled, agent: Agent) -> GatewayChange:
        def compile_(held: Graph, renewal: Renewal) -> Program:
            program = self._compile(gateway, held, renewal)
            self._keys.save()
            return program

        before = await self._read(gateway, agent)
        progress = partial(self._progress, gateway.name)
        plan, after, rows = await push.push(agent, before, compile_, progress)
        if rows:
            self._store.remember_rows(gateway, after.head.digest, after.rows)
        if after.head.fault:
            raise GatewayError(
                f"it has the rows, but does not enforce them: {after.head.fault.rstrip('.')}.\n"
                "See the agent's log."
            )
        change = self._change(gateway, before, plan, rows, agent.pdus_sent)
        self._store.finish_deployment(gateway, revision, after.head.digest, plan.program.manifest)
        progress("done")
        return change

    async def _read(self, gateway: Enrolled, agent: Agent) -> push.Holding:
        head = await agent.head()
        rows = self._store.recall_rows(gateway, head.digest)
        if rows is not None:
            return push.Holding(head, rows)
        self._progress(gateway.name, "reading its rows")
        holding = await push.read(agent)
        self._store.remember_rows(gateway, holding.head.digest, holding.rows)
        return holding

    def _compile(self, gateway: Enrolled, held: Graph, renewal: Renewal) -> Program:
        return compile_gateway(self._file, gateway.name, self._keys, held, renewal)

    def _change(
        self, gateway: Enrolled, before: push.Holding, plan: push.Plan, rows: int, pdus: int
    ) -> GatewayChange:
        manifest = plan.program.manifest

        def is_rewritten(rule: DeployedRule) -> bool:
            """Its words may stay while a network or a service that it names changes."""
            keys = (Key(RULES, (name,)) for name in rule.rows)
            return any(before.rows.get(key) != plan.program.rows[key] for key in keys)

        deployed = self._store.manifest(gateway).rules
        return GatewayChange(
            gateway.name,
            warning=_warning(before.head, manifest),
            rules=tuple(_rule_changes(deployed, manifest.rules, is_rewritten)),
            rows=rows,
            pdus=pdus,
            script_rows=tuple(map(str, script_rows(plan.held))),
            unbound=_bound_by_scripts(before),
        )

    def _report(self, revision: int | None, changes: list[GatewayChange]) -> DeploymentReport:
        warnings = (*checks.warnings(self._file), *checks.lockouts(self._file))
        return DeploymentReport(revision, tuple(changes), warnings)


def _failed(gateway: Enrolled, error: GatewayError) -> GatewayChange:
    return GatewayChange(gateway.name, error=str(error))


def _not_enrolled(file: PolicyFile, enrolled: dict[str, Enrolled]) -> Iterator[Problem]:
    spare = enrolled.keys() - file.gateways.keys()
    for name, gateway in file.covered.items():
        if name not in enrolled:
            mend = suggest(name, spare, "Run `palisade gateway add NAME HOST --user USER`.")
            yield Problem(file.name, gateway.line, f"gateway {quote(name)} was never added.", mend)


def _warning(head: Head, manifest: Manifest) -> str | None:
    if manifest.tunnels and not head.ike_daemon:
        return "its IKE daemon is absent, so protected traffic is dropped.\nStart strongSwan there."
    return None


def _bound_by_scripts(holding: push.Holding) -> tuple[str, ...]:
    names = {
        str(row[column])
        for key, row in holding.rows.items()
        if key == BINDINGS or key.table == ENDPOINTS
        for column in _GROUP_COLUMNS
        if column in row
    }
    return tuple(sorted(name for name in names if not OWN_NAME.fullmatch(name)))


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
