"""What happened on a gateway, told from the difference between two of its readings.

Traps would need a sink in each snmpd.conf, a privileged port here and a path back through NAT, and
are lost whenever the network is the trouble. The agent's counters lose nothing between polls.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from palisade.errors import count
from palisade.services.monitoring.readings import Reading
from palisade.services.reports import AgentStatus, GatewayStatus, State, TunnelStatus

_MAX_TUNNELS_TOLD = 20  # in one reading: a hub that loses its uplink loses all at once


class Severity(StrEnum):
    INFO = "info"
    RECOVERY = "recovery"
    WARNING = "warning"
    ERROR = "error"


@dataclass(frozen=True)
class Event:
    at: datetime
    gateway: str
    severity: Severity
    summary: str
    detail: str = ""
    tunnel: str | None = None  # its name on that gateway


_STATES = {
    State.UNREACHABLE: (Severity.ERROR, "Stopped answering"),
    State.WRONG_CREDENTIALS: (Severity.ERROR, "Refused the server's credentials"),
    State.AGENT_ABSENT: (Severity.ERROR, "Lost its agent"),
    State.FAULT: (Severity.ERROR, "Cannot enforce its policy"),
    State.DRIFT: (Severity.WARNING, "Drifted from its revision"),
    State.SCRIPTED: (Severity.INFO, "Enforces a script's policy"),
    State.UNMANAGED: (Severity.INFO, "Enforces no policy"),
}


def between(old: Reading, new: GatewayStatus, at: datetime) -> Iterator[Event]:
    """A first reading tells of nothing, so that a restart of the server repeats nothing."""
    if old.status is None:
        return
    name = new.gateway.name
    if change := _gateway_change(old.status, new):
        yield Event(at, name, *change, new.detail)
    if old.last_agent and new.agent:
        yield from _repairs(name, old.last_agent, new.agent, at)
        yield from _tunnel_events(name, old.last_agent, new.agent, at)


def _gateway_change(old: GatewayStatus, new: GatewayStatus) -> tuple[Severity, str] | None:
    if new.state != old.state and new.state in _STATES and not new.healthy:
        return _STATES[new.state]
    if new.agent and not old.agent:
        return Severity.RECOVERY, "Answers again"
    if new.gateway.revision and new.gateway.revision != old.gateway.revision:
        return Severity.INFO, f"Took revision {new.gateway.revision}"
    if new.healthy and old.state in (State.FAULT, State.DRIFT):
        return Severity.RECOVERY, "Is in order again"
    return _STATES.get(new.state) if new.state != old.state else None


def _repairs(name: str, old: AgentStatus, new: AgentStatus, at: datetime) -> Iterator[Event]:
    if old.ike_daemon and not new.ike_daemon:
        yield Event(at, name, Severity.ERROR, "Lost its IKE daemon", "Start strongSwan's charon.")
    elif new.ike_daemon and not old.ike_daemon:
        yield Event(at, name, Severity.RECOVERY, "Has its IKE daemon")
    if new.repairs > old.repairs:
        detail = "Another program had removed part of the packet filter, or of IPsec."
        yield Event(at, name, Severity.WARNING, "Restored its policy in the kernel", detail)


def _tunnel_events(name: str, old: AgentStatus, new: AgentStatus, at: datetime) -> Iterator[Event]:
    before = {tunnel.name: tunnel for tunnel in old.tunnels}
    events = []
    for tunnel in new.tunnels:
        if change := _tunnel_change(before.get(tunnel.name), tunnel):
            severity, words, detail = change
            summary = f"Tunnel to {tunnel.peer or tunnel.peer_address or tunnel.name} {words}"
            events.append(Event(at, name, severity, summary, detail, tunnel.name))
    events.sort(key=lambda event: list(Severity).index(event.severity), reverse=True)
    yield from events[:_MAX_TUNNELS_TOLD]
    if rest := events[_MAX_TUNNELS_TOLD:]:
        yield Event(at, name, rest[0].severity, f"{count(len(rest), 'more tunnel')} changed state")


def _tunnel_change(old: TunnelStatus | None, new: TunnelStatus) -> tuple[Severity, str, str] | None:
    was = old.state if old else "idle"
    if new.state == was:
        if old and new.state == "up" and _failed_since(old, new):
            return Severity.WARNING, "had a failure", new.last_failure
        return None
    if new.state == "down":
        return Severity.ERROR, "is down", new.detail
    if new.state == "degraded":
        return Severity.WARNING, "is degraded", new.detail
    if new.state == "up":
        return Severity.RECOVERY, "is up", ""
    return (Severity.INFO, "closed", "") if was in ("up", "degraded") else None


def _failed_since(old: TunnelStatus, new: TunnelStatus) -> bool:
    """The age of the last failure only rises, until there is another."""
    if new.last_failure_age is None:
        return False
    return old.last_failure_age is None or new.last_failure_age < old.last_failure_age
