"""Reading a gateway's tunnels, and giving them commands."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from palisade.errors import InvalidError, listing, printable, quote
from palisade.manifest import Manifest
from palisade.policy.addresses import format_packed
from palisade.rows import Key
from palisade.services import fleet
from palisade.services.reports import SaStatus, TunnelStatus
from palisade.services.store import Enrolled, Store
from palisade.snmp.agent import Agent
from palisade.snmp.errors import GatewayError
from palisade.snmp.varbinds import encode_index, encode_value

COMMANDS = ("initiate", "rekey", "clear")

_TABLE = "palisadeTunnelTable"
_CHILD_COLUMNS = "palisadeChildSaTunnel", "palisadeChildSaState"
_COMMANDS_PER_PDU = 25  # few enough for the smallest PDU
_POLL_SECONDS = 0.2


async def statuses(agent: Agent, manifest: Manifest) -> tuple[TunnelStatus, ...]:
    tunnels = await _read(agent)
    sas = defaultdict(list)
    for key, row in (await agent.table("palisadeSaTable") if tunnels else {}).items():
        tunnel, direction, spi = key.instance
        sas[tunnel].append(_sa(str(direction), int(spi), row))
    return tuple(_tunnel(row, manifest, sas[key.instance[0]]) for key, row in tunnels.items())


async def down(agent: Agent) -> set[str]:
    """The actions whose tunnels cannot carry traffic."""
    return {row["Action"] for row in (await _read(agent)).values() if row["State"] == "down"}


def command(store: Store, gateway: Enrolled, tunnel: str, verb: str) -> list[str]:
    """`tunnel` is an action's name, PEER/PROTECTION, or PEER for all tunnels to that peer.

    Returns the tunnels' titles. The agent does not wait for the peer.
    """
    if verb not in COMMANDS:
        raise InvalidError(f"{quote(verb)} is no command.", f"Use {listing(COMMANDS, 'or')}.")
    manifest = store.manifest(gateway)

    async def job(gateway: Enrolled, agent: Agent) -> list[str]:
        found = {key: _tunnel(row, manifest, []) for key, row in (await _read(agent)).items()}
        titles = {
            key: f"{each.peer}/{each.protection}" if each.peer else each.name
            for key, each in found.items()
        }
        chosen = [key for key, t in found.items() if tunnel in (t.name, t.peer, titles[key])]
        if not chosen:
            raise GatewayError(
                f"it has no tunnel {quote(tunnel)}.\n"
                "Name a peer, or PEER/PROTECTION; `palisade status` shows them."
            )
        await _give(agent, chosen, verb)
        return [titles[key] for key in chosen]

    return fleet.visit([gateway], job, fleet.refuse)[0]


async def bring_up(agent: Agent, actions: Collection[str], seconds: float) -> dict[str, str]:
    """Start the negotiated tunnels of `actions`. Returns why each that is not up in time is not."""

    async def lagging() -> dict[Key, dict[str, Any]]:
        """A tunnel still reads as up while the peer fails to answer the closing of its old SAs."""
        children = await agent.table("palisadeChildSaTable", *_CHILD_COLUMNS)
        tunnel, state = _CHILD_COLUMNS
        sound = {
            row[tunnel] for row in children.values() if row[state] in ("installed", "rekeying")
        }
        return {
            key: row
            for key, row in (await _read(agent)).items()
            if row["Action"] in actions
            and row["Kind"] == "negotiated"
            and not (row["State"] in ("up", "degraded") and key.instance[0] in sound)
        }

    deadline = time.monotonic() + seconds
    rows = await lagging()
    await _give(agent, list(rows), "initiate")
    while rows and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
        rows = await lagging()
    return {
        row["Action"]: printable(row["Detail"]).rstrip(".") or "the peer does not answer"
        for row in rows.values()
    }


async def _give(agent: Agent, tunnels: list[Key], verb: str) -> None:
    commands = [encode_value("palisadeTunnelCommand", verb, encode_index(key)) for key in tunnels]
    for start in range(0, len(commands), _COMMANDS_PER_PDU):
        pdu = b"".join(commands[start : start + _COMMANDS_PER_PDU])
        await agent.commit((await agent.head()).serial, pdu)


async def _read(agent: Agent) -> dict[Key, dict[str, Any]]:
    """Columns go by their short names."""
    return {
        key: {name.removeprefix("palisadeTunnel"): value for name, value in row.items()}
        for key, row in (await agent.table(_TABLE)).items()
    }


def _tunnel(row: dict[str, Any], manifest: Manifest, sas: list[SaStatus]) -> TunnelStatus:
    ours = manifest.tunnels.get(row["Action"])
    failure = printable(row.get("LastFailure", ""))
    return TunnelStatus(
        name=printable(row["Action"]),
        peer=ours.peer if ours else None,
        protection=ours.protection if ours else None,
        peer_address=format_packed(row["PeerAddress"]),
        kind=str(row["Kind"]),
        state=str(row["State"]),
        detail=printable(row["Detail"]),
        sas=tuple(sas),
        # An older agent has none of the rest.
        in_packets=row.get("InPackets", 0),
        in_octets=row.get("InOctets", 0),
        out_packets=row.get("OutPackets", 0),
        out_octets=row.get("OutOctets", 0),
        rekeys=row.get("Rekeys", 0),
        ike_rekeys=row.get("IkeRekeys", 0),
        counting_time=row.get("CountingTime", 0),
        last_failure=failure,
        last_failure_age=row["LastFailureAge"] if failure else None,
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
