"""What the services answer. These are plain data: `--json` prints them field for field."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from palisade.analysis.results import VerdictDiff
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
    trial: bool = False  # it has that revision on trial


class State(StrEnum):
    """A gateway's condition in a word or two. The first that applies is given."""

    UNREACHABLE = "unreachable"
    WRONG_CREDENTIALS = "wrong credentials"
    AGENT_ABSENT = "agent absent"
    FAULT = "fault"  # the agent cannot make the kernel equal to its rows
    BEHIND = "behind"  # the last `apply` that covered it did not finish here
    DRIFT = "drift"  # its rows changed after the deployment
    TRIAL = "trial"  # in sync, but it logs and passes what it would drop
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
    rows: tuple[str, ...] = ()  # its names in the agent's log and notifications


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
    # Totals over all its SAs. They start again with the agent, and `counting_time` then falls.
    in_packets: int = 0
    in_octets: int = 0
    out_packets: int = 0
    out_octets: int = 0
    rekeys: int = 0
    ike_rekeys: int = 0
    counting_time: int = 0  # seconds
    last_failure: str = ""
    last_failure_age: int | None = None  # seconds


@dataclass(frozen=True)
class DefenceCounter:
    name: str
    value: int


@dataclass(frozen=True)
class DefenceLine:
    name: str
    values: tuple[int, ...]


@dataclass(frozen=True)
class DefenceStatus:
    key: str  # in the policy file
    title: str
    policy: str
    settings: str  # as they were written
    counters: tuple[DefenceCounter, ...]
    headings: tuple[str, ...] = ()  # of a table: for the names, and then for each value
    lines: tuple[DefenceLine, ...] = ()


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
    repairs: int = 0  # how often it restored what another program took from the kernel
    defences: tuple[DefenceStatus, ...] = ()
    untracked_drops: int = 0
    unprotected_drops: int = 0  # most are in a rule's count too
    exempt_packets: tuple[int, ...] = ()  # for each exemption; empty if the agent counts none


@dataclass(frozen=True)
class RowDifference:
    """A row that is not as it was deployed. It never holds a secret."""

    change: str  # added, changed or removed
    row: str
    detail: str  # the columns that differ
    rule: str | None  # POLICY/NAME, if the row stands for one


@dataclass(frozen=True)
class GatewayStatus:
    gateway: GatewayInfo
    state: State
    detail: str  # the cause and the mend, if something is wrong
    agent: AgentStatus | None  # None if the agent could not be asked
    differences: tuple[RowDifference, ...] = ()
    warning: str | None = None

    @property
    def healthy(self) -> bool:
        return self.state in (State.IN_SYNC, State.TRIAL, State.SCRIPTED, State.UNMANAGED)


@dataclass(frozen=True)
class RuleChange:
    change: str  # added, changed, moved or removed
    policy: str
    name: str
    summary: str


class Phase(StrEnum):
    """Where a deployment stands on one gateway."""

    WAITING = "waiting"
    STAGED = "staged"  # it awaits its wave
    SWITCHING = "switching"
    CHECKING = "checking"
    DONE = "done"
    OFFLINE = "offline"  # it catches up when it returns
    HELD = "held"  # the far end of a tunnel that changes is not ready
    FAILED = "failed"  # it did not switch
    REVERTED = "reverted"  # it switched and went back, or will when its timer ends
    HALTED = "halted"  # an earlier wave failed, or a rollback came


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
    interrupted: tuple[str, ...] = ()  # tunnels that lose their SAs
    differences: tuple[RowDifference, ...] = ()  # drift, which the deployment mends
    trial: bool = False
    ends_trial: bool = False
    phase: Phase | None = None  # None in a plan
    defences: tuple[RuleChange, ...] = ()  # each named by its key


@dataclass(frozen=True)
class DeploymentReport:
    revision: int | None  # None for a plan, or if each gateway kept its own
    gateways: tuple[GatewayChange, ...]
    warnings: tuple[Problem, ...]
    verdicts: VerdictDiff | None = None  # only in a plan
    based_on: int | None = None  # in a plan, the latest revision; 0 if there is none

    @property
    def ok(self) -> bool:
        return all(gateway.error is None for gateway in self.gateways)


@dataclass(frozen=True)
class GatewayProgress:
    name: str
    phase: Phase
    detail: str
    wave: int  # 1 is the canaries'; 0 until it has one, or if it needs no change
    rows: int


class DeploymentState(StrEnum):
    RUNNING = "running"
    DONE = "done"
    WAITING = "waiting"  # for gateways that are offline
    FAILED = "failed"
    SUPERSEDED = "superseded"  # a later one began before it was done


@dataclass(frozen=True)
class DeploymentStatus:
    id: int
    revision: int
    author: str
    started_at: datetime
    finished_at: datetime | None
    state: DeploymentState
    gateways: tuple[GatewayProgress, ...]


@dataclass(frozen=True)
class RevisionInfo:
    number: int
    created_at: datetime
    author: str
    message: str


@dataclass(frozen=True)
class Revision(RevisionInfo):
    source: str


@dataclass(frozen=True)
class KeyOutcome:
    """How a change of keys went at one gateway."""

    gateway: str
    error: str | None = None
