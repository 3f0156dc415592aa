"""The latest that is known of gateways, and of the tunnels between them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from palisade.services.reports import (
    AgentStatus,
    GatewayInfo,
    GatewayStatus,
    RuleStatus,
    TunnelStatus,
)

# Where two ends differ, the tunnel has the first. Their readings are not of one moment.
TUNNEL_STATES = ("down", "degraded", "up", "connecting", "idle", "unknown")


@dataclass(frozen=True)
class Reading:
    gateway: GatewayInfo
    status: GatewayStatus | None = None  # None before the first answer, and once it is too old
    taken_at: datetime | None = None
    rules: tuple[RuleStatus, ...] | None = None  # only while the gateway is watched
    last_agent: AgentStatus | None = None  # what the agent said when it last answered

    @property
    def state(self) -> str:
        if self.status:
            return self.status.state
        return "unknown" if self.taken_at else "checking"

    @property
    def agent(self) -> AgentStatus | None:
        return self.status.agent if self.status else None

    @property
    def tunnel_states(self) -> Counter[str]:
        return Counter(tunnel.state for tunnel in self.agent.tunnels) if self.agent else Counter()

    @property
    def troubled(self) -> bool:
        return not self.status.healthy if self.status else self.taken_at is not None

    @property
    def silent(self) -> bool:
        return self.status is not None and self.status.agent is None


class End(NamedTuple):
    gateway: str
    status: TunnelStatus
    current: bool  # if not, the status is the last that was heard

    @property
    def state(self) -> str:
        return self.status.state if self.current else "unknown"


@dataclass(frozen=True, slots=True)
class Tunnel:
    """The far end is missing if it is no gateway of ours, or has not reported the tunnel."""

    near: End
    far: End | None
    state: str

    @property
    def ends(self) -> tuple[End, ...]:
        return (self.near, self.far) if self.far else (self.near,)

    @property
    def peer(self) -> str:
        return self.near.status.peer or self.near.status.peer_address or "any address"

    @property
    def troubled(self) -> bool:
        return self.state in ("down", "degraded")

    @property
    def detail(self) -> str:
        return next((e.status.detail for e in self.ends if e.current and e.status.detail), "")

    def seen_from(self, gateway: str) -> "Tunnel":
        if self.far and self.far.gateway == gateway:
            return Tunnel(self.far, self.near, self.state)
        return self


def pair_ends(readings: Iterable[Reading]) -> list[Tunnel]:
    """Each tunnel once, the troubled first. A silent gateway's tunnels stay on the list."""
    pairs: list[list[End]] = []
    waiting: dict[tuple[str | None, ...], list[list[End]]] = {}
    for reading in readings:
        name, current = reading.gateway.name, reading.agent is not None
        for status in reading.last_agent.tunnels if reading.last_agent else ():
            end = End(name, status, current)
            if begun := waiting.get((status.peer, name, status.protection)):
                begun.pop(0).append(end)
            else:
                pairs.append([end])
                waiting.setdefault((name, status.peer, status.protection), []).append(pairs[-1])
    return sorted((_tunnel(*pair) for pair in pairs), key=lambda tunnel: not tunnel.troubled)


def _tunnel(near: End, far: End | None = None) -> Tunnel:
    state = min(near.state, far.state, key=TUNNEL_STATES.index) if far else near.state
    return Tunnel(near, far, state)
