"""Traces through the latest revision, with what the gateways say of their SAs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from palisade.analysis.results import Leg, Trace
from palisade.errors import PalisadeError, quote
from palisade.policy import reader
from palisade.policy.model import PolicyFile
from palisade.services.monitoring import Monitor
from palisade.services.reports import GatewayStatus, State

if TYPE_CHECKING:
    from palisade.services import Services


def latest_policy(services: Services) -> PolicyFile:
    source = services.export()
    if source is None:
        raise PalisadeError("no policy has been applied yet.\nGive a policy file to trace through.")
    return reader.parse(source.encode(), "the latest revision")


def with_live_state(services: Services, trace: Trace) -> Trace:
    """Ask the gateways on the way. One that does not answer, or is not in sync, gets a note."""
    names = _on_the_way(trace)
    asked = [gateway.name for gateway in services.gateways() if gateway.name in names]
    return _with_statuses(trace, services.statuses(asked, rules=False))


def with_readings(monitor: Monitor, trace: Trace) -> Trace:
    """The same from what the gateways said last, so that nobody waits for them."""
    readings = map(monitor.reading, sorted(_on_the_way(trace)))
    return _with_statuses(trace, (each.status for each in readings if each and each.status))


def _on_the_way(trace: Trace) -> set[str]:
    legs = [leg for hop in trace.hops for leg in (hop.arrives, hop.leaves) if leg]
    return {hop.gateway for hop in trace.hops} | {leg.receiver for leg in legs}


def _with_statuses(trace: Trace, heard: Iterable[GatewayStatus]) -> Trace:
    statuses = {each.gateway.name: each for each in heard}
    notes = [
        f"Gateway {quote(name)} may do otherwise: its state is {quote(status.state)}."
        for name, status in statuses.items()
        if status.state not in (State.IN_SYNC, State.UNMANAGED)
    ]
    hops = (
        replace(hop, arrives=_live(hop.arrives, statuses), leaves=_live(hop.leaves, statuses))
        for hop in trace.hops
    )
    return replace(trace, hops=tuple(hops), notes=(*trace.notes, *notes))


def _live(leg: Leg | None, statuses: Mapping[str, GatewayStatus]) -> Leg | None:
    """The sender's word counts. The receiver's serves if the sender cannot be asked."""
    if leg is None:
        return None
    views = (leg.sender, leg.receiver, "outbound"), (leg.receiver, leg.sender, "inbound")
    for name, peer, direction in views:
        agent = statuses[name].agent if name in statuses else None
        for tunnel in agent.tunnels if agent else ():
            if (tunnel.peer, tunnel.protection) == (peer, leg.protection):
                sas = [sa for sa in tunnel.sas if sa.direction == direction]
                algorithms = ", ".join(dict.fromkeys(sa.algorithms for sa in sas)) or leg.algorithms
                spis = tuple(sa.spi for sa in sas)
                return replace(leg, state=tunnel.state, spis=spis, algorithms=algorithms)
    return leg
