"""Reading the counters of a gateway's defences."""

from typing import Any

from palisade.errors import printable
from palisade.manifest import DeployedDefence, Manifest
from palisade.policy.defences import KINDS
from palisade.rows import Key
from palisade.services.reports import DefenceCounter, DefenceLine, DefenceStatus
from palisade.snmp.agent import Agent


async def statuses(agent: Agent, manifest: Manifest) -> tuple[DefenceStatus, ...]:
    """Only of those that were deployed, so that a gateway with none is asked nothing."""
    return tuple([await _status(agent, defence) for defence in manifest.defences])


async def _status(agent: Agent, defence: DeployedDefence) -> DefenceStatus:
    kind = KINDS[defence.key]
    readings: dict[Key, dict[str, Any]] = {}
    for table in kind.watched:
        readings |= await agent.table(table)
    headings, lines = kind.figures(readings)
    return DefenceStatus(
        kind.key,
        kind.title,
        defence.policy,
        defence.summary,
        tuple(DefenceCounter(printable(name), value) for name, value in kind.counters(readings)),
        headings,
        tuple(DefenceLine(printable(name), values) for name, values in lines),
    )
