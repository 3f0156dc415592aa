"""Reading the counters of a gateway's defences."""

from palisade import mib
from palisade.manifest import Manifest
from palisade.policy.defences import KINDS
from palisade.services.reports import DefenceCounter, DefenceStatus
from palisade.snmp.agent import Agent


async def statuses(agent: Agent, manifest: Manifest) -> tuple[DefenceStatus, ...]:
    """Only of those that were deployed, so that a gateway with none is asked nothing."""
    found = []
    for defence in manifest.defences:
        kind = KINDS[defence.key]
        table = mib.TABLES[kind.tables[0]]
        measured = (column.name for column in table.columns if column.access == "read")
        readings = await agent.table(table.name, *measured)
        counters = tuple(DefenceCounter(*each) for each in kind.counters(readings))
        found.append(DefenceStatus(kind.key, kind.title, defence.policy, defence.summary, counters))
    return tuple(found)
