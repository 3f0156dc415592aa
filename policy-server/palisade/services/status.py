"""Asking gateways how they are."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from palisade import mib
from palisade.errors import printable
from palisade.manifest import Manifest
from palisade.policy.addresses import format_packed
from palisade.rows import RULES, Key
from palisade.services import fleet
from palisade.services.reports import (
    AgentStatus,
    GatewayStatus,
    RuleStatus,
    SaStatus,
    State,
    TunnelStatus,
)
from palisade.services.store import Enrolled, Store
from palisade.snmp.agent import Agent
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
)
_COUNTERS = ("palisadeRulePackets", "palisadeRuleOctets")
_FAILURES: dict[type[GatewayError], State] = {
    AgentAbsentError: State.AGENT_ABSENT,
    CredentialsError: State.WRONG_CREDENTIALS,
}


def statuses(store: Store, gateways: Sequence[Enrolled], *, rules: bool) -> list[GatewayStatus]:
    return fleet.visit(gateways, partial(_ask, store, rules), _failed)


def _failed(gateway: Enrolled, error: GatewayError) -> GatewayStatus:
    state = _FAILURES.get(type(error), State.UNREACHABLE)
    return GatewayStatus(gateway.info, state, str(error), None)


async def _ask(store: Store, rules: bool, gateway: Enrolled, agent: Agent) -> GatewayStatus:
    values: dict[str, Any] = await agent.get(*_SCALARS)
    manifest = store.manifest(gateway)
    exemptions = await _walk(agent, "palisadeExemptionTable")
    status = AgentStatus(
        version=printable(values["palisadeVersion"]),
        backend=str(values["palisadeBackend"]),
        managed="managed" in (values["palisadeIngressState"], values["palisadeEgressState"]),
        managers_restricted=values["palisadeManagersRestricted"] == "true",
        ike_daemon=values["palisadeIkeDaemon"] == "connected",
        fault=printable(values["palisadeFault"]),
        default_drops=values["palisadeDefaultDrops"],
        rules=await _rules(agent, manifest) if rules and manifest.rules else (),
        tunnels=await _tunnels(agent, manifest),
        exemptions=tuple(
            printable(row["palisadeExemptionDescription"]) for row in exemptions.values()
        ),
    )
    return GatewayStatus(gateway.info, *_judge(gateway, status, values["palisadeDigest"]), status)


def _judge(gateway: Enrolled, agent: AgentStatus, digest: bytes) -> tuple[State, str]:
    again = "Run `palisade apply` again."
    if agent.fault:
        return State.FAULT, f"{agent.fault.rstrip('.')}.\nSee the agent's log."
    if gateway.pending_revision is not None:
        cause = f"the deployment of revision {gateway.pending_revision} has not finished here."
        return State.BEHIND, f"{cause}\n{again}"
    if gateway.deployed_digest is None:
        return State.SCRIPTED if agent.managed else State.UNMANAGED, ""
    if digest == gateway.deployed_digest:
        return State.IN_SYNC, ""
    what = "its rows changed" if agent.managed else "it stopped enforcing"
    return State.DRIFT, f"{what} after revision {gateway.info.revision} was deployed.\n{again}"


async def _rules(agent: Agent, manifest: Manifest) -> tuple[RuleStatus, ...]:
    counters = await _walk(agent, RULES, *_COUNTERS)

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
            *(total(column, rule.rows) for column in _COUNTERS),
        )
        for rule in manifest.rules
    )


async def _tunnels(agent: Agent, manifest: Manifest) -> tuple[TunnelStatus, ...]:
    # An older agent has no other columns.
    shown = ("Action", "Kind", "State", "PeerAddress", "Detail")
    tunnels = await _walk(agent, "palisadeTunnelTable", *(f"palisadeTunnel{n}" for n in shown))
    sas = defaultdict(list)
    for key, row in (await _walk(agent, "palisadeSaTable") if tunnels else {}).items():
        tunnel, direction, spi = key.instance
        sas[tunnel].append(_sa(str(direction), int(spi), row))
    return tuple(_tunnel(row, manifest, sas[key.instance[0]]) for key, row in tunnels.items())


def _tunnel(row: dict[str, Any], manifest: Manifest, sas: list[SaStatus]) -> TunnelStatus:
    ours = manifest.tunnels.get(row["palisadeTunnelAction"])
    return TunnelStatus(
        name=printable(row["palisadeTunnelAction"]),
        peer=ours.peer if ours else None,
        protection=ours.protection if ours else None,
        peer_address=format_packed(row["palisadeTunnelPeerAddress"]),
        kind=str(row["palisadeTunnelKind"]),
        state=str(row["palisadeTunnelState"]),
        detail=printable(row["palisadeTunnelDetail"]),
        sas=tuple(sas),
    )


def _sa(direction: str, spi: int, row: dict[str, Any]) -> SaStatus:
    return SaStatus(
        direction=direction,
        spi=spi,
        source=format_packed(row["palisadeSaSource"]),
        destination=format_packed(row["palisadeSaDestination"]),
        protocol=str(row["palisadeSaProtocol"]),
        mode=str(row["palisadeSaMode"]),
        algorithms=printable(row["palisadeSaAlgorithms"]),
        packets=row["palisadeSaPackets"],
        octets=row["palisadeSaOctets"],
        age=row["palisadeSaAge"],
    )


async def _walk(agent: Agent, name: str, *wanted: str) -> dict[Key, dict[str, Any]]:
    """Leaves out rows that came or went while their columns were being read."""
    table = mib.TABLES[name]
    columns = [mib.OBJECTS[column] for column in wanted] or table.columns
    rows = await agent.walk(table, columns)
    return {key: row for key, row in rows.items() if len(row) == len(columns)}
