"""What the services answer. These are plain data: `--json` prints them field for field."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from palisade.errors import Problem


@dataclass(frozen=True)
class GatewayInfo:
    """What the store knows of a gateway, without asking it."""

    name: str
    address: str  # HOST:PORT of its snmpd
    user: str
    engine_id: str  # in hex
    revision: int | None  # the last that it took whole
    deployed_at: datetime | None


class State(StrEnum):
    """A gateway's condition in a word or two. The first that applies is given."""

    UNREACHABLE = "unreachable"
    WRONG_CREDENTIALS = "wrong credentials"
    AGENT_ABSENT = "agent absent"
    FAULT = "fault"  # the agent cannot make the kernel equal to its rows
    BEHIND = "behind"  # the last `apply` that covered it did not finish here
    DRIFT = "drift"  # its rows changed after the deployment
    IN_SYNC = "in sync"
    SCRIPTED = "scripted"  # it enforces a policy that did not come from this store
    UNMANAGED = "unmanaged"  # all traffic passes


@dataclass(frozen=True)
class RuleStatus:
    """A rule of the deployed revision, as the policy file words it, and what it has decided."""

    policy: str
    name: str
    source: str
    destination: str
    service: str
    action: str  # accept, drop or protect
    protection: str | None
    log: bool
    packets: int
    octets: int


@dataclass(frozen=True)
class SaStatus:
    direction: str  # inbound or outbound
    spi: int
    source: str
    destination: str
    protocol: str
    mode: str
    algorithms: str
    packets: int
    octets: int
    age: int  # seconds


@dataclass(frozen=True)
class TunnelStatus:
    name: str  # of its action on the gateway
    peer: str | None  # the other gateway's name; None for a tunnel that a script made
    protection: str | None
    peer_address: str
    kind: str  # static or negotiated
    state: str  # idle, connecting, up, degraded or down
    detail: str  # why it is down
    sas: tuple[SaStatus, ...]


@dataclass(frozen=True)
class AgentStatus:
    """What a gateway's agent says of itself."""

    version: str
    backend: str
    managed: bool  # in either direction
    managers_restricted: bool  # if not, SNMP from any address is exempt from the policy
    ike_daemon: bool
    fault: str
    default_drops: int
    rules: tuple[RuleStatus, ...]
    tunnels: tuple[TunnelStatus, ...]
    exemptions: tuple[str, ...]


@dataclass(frozen=True)
class GatewayStatus:
    gateway: GatewayInfo
    state: State
    detail: str  # the cause and the mend, if something is wrong
    agent: AgentStatus | None  # None if the agent could not be asked

    @property
    def healthy(self) -> bool:
        return self.state in (State.IN_SYNC, State.SCRIPTED, State.UNMANAGED)


@dataclass(frozen=True)
class RuleChange:
    change: str  # added, changed, moved or removed
    policy: str
    name: str
    summary: str


@dataclass(frozen=True)
class GatewayChange:
    """What a deployment would do to one gateway, or did."""

    name: str
    error: str | None = None
    warning: str | None = None
    rules: tuple[RuleChange, ...] = ()
    rows: int = 0  # created, edited and destroyed
    pdus: int = 0
    script_rows: tuple[str, ...] = ()  # left in place
    unbound: tuple[str, ...] = ()  # groups that a script had bound


@dataclass(frozen=True)
class DeploymentReport:
    revision: int | None  # None for a plan
    gateways: tuple[GatewayChange, ...]
    warnings: tuple[Problem, ...]

    @property
    def ok(self) -> bool:
        return all(gateway.error is None for gateway in self.gateways)
