"""Asking gateways how they are."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from palisade.errors import printable
from palisade.manifest import Manifest
from palisade.rows import RULES, Key
from palisade.services import defences, drift, fleet, tunnels
from palisade.services.deployments import journal
from palisade.services.reports import (
    AgentStatus,
    GatewayStatus,
    RowDifference,
    RuleStatus,
    State,
)
from palisade.services.store import Enrolled, Store
from palisade.snmp.agent import Agent, OvertakenError
from palisade.snmp.errors import AgentAbsentError, CredentialsError, GatewayError

_SCALARS = (
    "palisadeVersion",
    "palisadeBackend",
    "palisadeDigest",
    "palisadeFault",
    "palisadeIkeDaemon",
    "palisadeManagersRestricted",
    "palisadeIngressState",
    "palisadeEgressState",
    "palisadeDefaultDrops",
    "palisadeUntrackedDrops",
    "palisadeUnprotectedDrops",
    "palisadeRepairs",
    "palisadeIpsecRepairs",
)
_COUNTERS = ("palisadeRulePackets", "palisadeRuleOctets")
_EXEMPT = "palisadeExemptionPackets"
_FAILURES: dict[type[GatewayError], State] = {
    AgentAbsentError: State.AGENT_ABSENT,
    CredentialsError: State.WRONG_CREDENTIALS,
}


def statuses(store: Store, gateways: Sequence[Enrolled], *, rules: bool) -> list[GatewayStatus]:
    behind = any(gateway.pending_revision is not None for gateway in gateways)
    setbacks = journal.setbacks(store.database) if behind else {}
    return fleet.visit(gateways, partial(_ask, store, setbacks, rules), _failed)


def _failed(gateway: Enrolled, error: GatewayError) -> GatewayStatus:
    state = _FAILURES.get(type(error), State.UNREACHABLE)
    return GatewayStatus(gateway.info, state, str(error), None)


async def _ask(
    store: Store, setbacks: dict[str, str], rules: bool, gateway: Enrolled, agent: Agent
) -> GatewayStatus:
    values: dict[str, Any] = await agent.get(*_SCALARS)
    manifest = store.manifest(gateway) if rules else store.manifest_without_rules(gateway)
    exemptions = await agent.table("palisadeExemptionTable")
    status = AgentStatus(
        version=printable(values["palisadeVersion"]),
        backend=str(values["palisadeBackend"]),
        managed="managed" in (values["palisadeIngressState"], values["palisadeEgressState"]),
        managers_restricted=values["palisadeManagersRestricted"] == "true",
        ike_daemon=values["palisadeIkeDaemon"] == "connected",
        fault=printable(values["palisadeFault"]),
        default_drops=values["palisadeDefaultDrops"],
        rules=await _rules(agent, manifest) if rules and manifest.rules else (),
        tunnels=await tunnels.statuses(agent, manifest),
        exemptions=tuple(
            printable(row["palisadeExemptionDescription"]) for row in exemptions.values()
        ),
        repairs=values["palisadeRepairs"] + values["palisadeIpsecRepairs"],
        defences=await defences.statuses(agent, manifest),
        untracked_drops=values["palisadeUntrackedDrops"],
        unprotected_drops=values["palisadeUnprotectedDrops"],
        exempt_packets=tuple(row[_EXEMPT] for row in exemptions.values() if _EXEMPT in row),
    )
    state, detail = _judge(gateway, status, values["palisadeDigest"], setbacks.get(gateway.name))
    differences = await _differences(store, gateway, agent) if state is State.DRIFT else ()
    warning = boots_warning(gateway, agent)
    return GatewayStatus(gateway.info, state, detail, status, differences, warning)


async def _differences(store: Store, gateway: Enrolled, agent: Agent) -> tuple[RowDifference, ...]:
    try:
        holding = await drift.read(store, gateway, agent, await agent.head())
    except OvertakenError:  # it is still being changed
        return ()
    return drift.differences(store, gateway, holding)


def boots_warning(gateway: Enrolled, agent: Agent) -> str | None:
    before = max(gateway.engine_boots, agent.most_boots)
    if agent.boots >= before:
        return None
    return (
        f"snmpd's boot counter went backwards, from {before} to {agent.boots}, as after a restore "
        "from a snapshot. Palisade goes on, but other managers may time out, and old requests "
        "could be replayed.\nKeep /var/lib/snmp on a disk that lasts, and change the SNMP keys."
    )


def _judge(
    gateway: Enrolled, agent: AgentStatus, digest: bytes, setback: str | None
) -> tuple[State, str]:
    again = "Run `palisade apply` again."
    if agent.fault:
        return State.FAULT, f"{agent.fault.rstrip('.')}.\nSee the agent's log."
    if gateway.pending_revision is not None:
        cause = f"the deployment of revision {gateway.pending_revision} has not finished here."
        return State.BEHIND, f"{cause}\n{setback or again}"
    if gateway.deployed_digest is None:
        return State.SCRIPTED if agent.managed else State.UNMANAGED, ""
    if digest == gateway.deployed_digest:
        return State.TRIAL if gateway.info.trial else State.IN_SYNC, ""
    what = "its rows changed" if agent.managed else "it stopped enforcing"
    return State.DRIFT, f"{what} after revision {gateway.info.revision} was deployed.\n{again}"


async def _rules(agent: Agent, manifest: Manifest) -> tuple[RuleStatus, ...]:
    counters = await agent.table(RULES, *_COUNTERS)

    def total(column: str, names: tuple[str, ...]) -> int:
        rows = (counters.get(Key(RULES, (name,))) for name in names)
        return sum(row[column] for row in rows if row)

    return tuple(
        RuleStatus(
            rule.policy,
            rule.name,
            rule.source,
            rule.destination,
            rule.service,
            rule.action,
            rule.protection,
            rule.log,
            total("palisadeRulePackets", rule.rows),
            total("palisadeRuleOctets", rule.rows),
            rows=rule.rows,
        )
        for rule in manifest.rules
    )
