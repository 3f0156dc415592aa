"""Finding what is wrong with a gateway, layer by layer, from the network up."""

import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from palisade.errors import listing, printable
from palisade.manifest import Manifest
from palisade.services import fleet
from palisade.services.store import Enrolled
from palisade.snmp import codec
from palisade.snmp.agent import Agent
from palisade.snmp.errors import AgentAbsentError, CredentialsError, GatewayError
from palisade.snmp.session import Session
from palisade.snmp.varbinds import OIDS, SCALAR_INDEX

_MOST_SKEW = 60  # seconds

# An object that can be set, from each subtree that a deployment writes.
_WRITTEN = {
    "palisadeChangeTag": "1.3.6.1.4.1.8072.9999.4807",
    "spdIngressPolicyGroupName": "1.3.6.1.2.1.153",
    "diffServMultiFieldClfrStatus": "1.3.6.1.2.1.97.1.2",
}
_SET_UP = "Run `palisade-agent setup` there, and restart snmpd."


class Health(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


@dataclass(frozen=True)
class Check:
    subject: str
    health: Health
    finding: str
    mend: str = ""


@dataclass(frozen=True)
class Examination:
    gateway: str
    checks: tuple[Check, ...]  # they end at one that hides the rest

    @property
    def ok(self) -> bool:
        return all(check.health is not Health.FAILED for check in self.checks)


def examine(gateway: Enrolled, deployed: Manifest) -> Examination:
    checks: list[Check] = []
    reached = Check("reachability", Health.OK, f"snmpd answers at {gateway.info.address}.")

    async def job(gateway: Enrolled, agent: Agent) -> None:
        async for check in _checks(agent, deployed):
            checks.append(check)

    def stopped(gateway: Enrolled, error: GatewayError) -> None:
        subjects = {CredentialsError: "credentials", AgentAbsentError: "AgentX"}
        cause, _, mend = str(error).rpartition("\n")
        checks.append(Check(subjects.get(type(error), "reachability"), Health.FAILED, cause, mend))

    fleet.visit([gateway], job, stopped)
    answered = checks[0].subject != reached.subject
    return Examination(gateway.name, (reached, *checks) if answered else tuple(checks))


async def _checks(agent: Agent, deployed: Manifest) -> AsyncIterator[Check]:
    absence = None
    try:
        head = await agent.head()
    except AgentAbsentError as error:
        absence = error
    yield Check("credentials", Health.OK, "snmpd accepts the user and both keys.")

    refusals = {tree: await _refusal(agent.session, name) for name, tree in _WRITTEN.items()}
    if hidden := [tree for tree, status in refusals.items() if status == "noAccess"]:
        yield Check("view", Health.FAILED, f"the user may not write {listing(hidden)}.", _SET_UP)
        return
    if absence and "wrongType" in refusals.values():
        yield Check("view", Health.FAILED, "the user may write, but not read.", _SET_UP)
        return
    if absence:
        raise absence
    yield Check("view", Health.OK, "the user may read and write the policy.")

    optional = "palisadeClock", "palisadeForwarding"
    names = "palisadeVersion", "palisadeBackend", "palisadeManagersRestricted"
    before = time.time()
    facts: dict[str, Any] = await agent.get(*names, optional=optional)
    after = time.time()
    yield Check("AgentX", Health.OK, f"agent {printable(facts['palisadeVersion'])} is connected.")

    capabilities = await agent.table("palisadeCapabilityTable", "palisadeCapabilityAvailable")
    has_esp = any(
        key.instance[-1] == "esp" and row["palisadeCapabilityAvailable"] == "true"
        for key, row in capabilities.items()
    )
    if head.fault:
        yield Check("policy", Health.FAILED, head.fault, "See the agent's log.")
    for check in _of_the_host(facts, head.ike_daemon, has_esp, deployed):
        yield check
    if "palisadeClock" in facts:
        yield _of_the_clock(facts["palisadeClock"], before, after)


async def _refusal(session: Session, name: str) -> str | None:
    """How a SET that cannot work fails: noAccess from the view, or wrongType from the agent."""
    varbind = codec.encode_varbind(OIDS[name] + SCALAR_INDEX, codec.TIMETICKS, b"\0")
    response = await session.request(codec.SET, varbind)
    return response.status if response else None


def _of_the_host(
    facts: dict[str, Any], has_charon: bool, has_esp: bool, deployed: Manifest
) -> Iterator[Check]:
    def check(subject: str, holds: bool, good: str, bad: Health, cause: str, mend: str) -> Check:
        return Check(subject, Health.OK, good) if holds else Check(subject, bad, cause, mend)

    yield check(
        "charon",
        has_charon,
        "it answers on its VICI socket.",
        Health.FAILED if deployed.needs_ike else Health.WARNING,
        "it is absent, so no tunnel can be negotiated.",
        "Start strongSwan with its vici plugin, and check the agent's --vici.",
    )
    yield check(
        "kernel",
        has_esp,
        f"it has {facts['palisadeBackend']} and ESP.",
        Health.FAILED if deployed.tunnels else Health.WARNING,
        f"it has {facts['palisadeBackend']}, but no ESP, so protected traffic is dropped.",
        "Load the modules xfrm_user, esp4 and esp6, or boot a kernel that has them.",
    )
    if forwarding := facts.get("palisadeForwarding"):
        yield check(
            "forwarding",
            forwarding != "none",
            f"on for {'IPv4 and IPv6' if forwarding == 'both' else f'IPv{forwarding[-1]} only'}.",
            Health.WARNING,
            "off, so the gateway carries only its own traffic.",
            "Set net.ipv4.ip_forward = 1, and for IPv6 net.ipv6.conf.all.forwarding = 1.",
        )
    yield check(
        "managers",
        facts["palisadeManagersRestricted"] == "true",
        "only their SNMP is exempt from the policy.",
        Health.WARNING,
        "SNMP from any address is exempt from the policy.",
        "Give the agent --manager with this server's address.",
    )


def _of_the_clock(theirs: int, asked_at: float, answered_at: float) -> Check:
    skew = round(theirs - min(max(theirs, asked_at), answered_at))
    if abs(skew) <= _MOST_SKEW:
        return Check("clock", Health.OK, f"within {_MOST_SKEW} s of this server's.")
    return Check(
        "clock",
        Health.FAILED,
        f"{abs(skew):,} s {'ahead of' if skew > 0 else 'behind'} this server's, which upsets "
        "schedules and certificates.",
        "Run NTP on both, and give the gateway a rule that accepts it.",
    )
