"""What the analyses answer. These are plain data: `--json` prints them field for field."""

from dataclasses import dataclass
from enum import StrEnum

from palisade.errors import Problem, quote
from palisade.policy.model import Action


@dataclass(frozen=True)
class RuleRef:
    policy: str
    name: str
    line: int

    def __str__(self) -> str:
        return f"{quote(self.name)} (line {self.line})"


@dataclass(frozen=True)
class Flow:
    """The first packet of a flow, in the words of a policy file."""

    source: str
    destination: str
    service: str
    given: tuple[str, ...] = ()  # what else must hold, such as "source port 53"

    def __str__(self) -> str:
        return ", ".join((f"{self.source} -> {self.destination} {self.service}", *self.given))


class FindingKind(StrEnum):
    """The gravest come first."""

    FAILED_TEST = "failed test"
    LOCKOUT = "lock-out"
    ONE_SIDED = "one-sided"  # one end protects what the other does not
    ONE_WAY = "one-way"  # a protected flow's replies may pass in clear
    WEAK = "weak"
    SHADOWED = "shadowed"
    REDUNDANT = "redundant"
    UNUSED = "unused"


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    file: str
    line: int
    cause: str
    mend: str
    policy: str | None = None
    rule: str | None = None
    causes: tuple[RuleRef, ...] = ()  # the other rules that bring it about

    @property
    def is_error(self) -> bool:
        """Whether it blocks a deployment."""
        return self.kind is FindingKind.FAILED_TEST

    @property
    def problem(self) -> Problem:
        return Problem(self.file, self.line, self.cause, self.mend)


@dataclass(frozen=True)
class Leg:
    """One direction of a tunnel: the SA that carries a packet from one hop to the next."""

    sender: str
    receiver: str
    protection: str
    mode: str  # tunnel or transport
    algorithms: str
    state: str | None = None  # of the tunnel, if the gateway was asked
    spis: tuple[int, ...] = ()  # of its live SAs in this direction


@dataclass(frozen=True)
class Hop:
    gateway: str
    role: str  # gateway, external (a peer), or unmanaged (in no policy)
    action: Action
    rule: RuleRef | None  # None if no rule matched, or the policy is not Palisade's
    reason: str
    arrives: Leg | None = None  # None is in clear
    leaves: Leg | None = None


@dataclass(frozen=True)
class Trace:
    flow: Flow
    action: Action  # its fate from end to end
    reason: str
    hops: tuple[Hop, ...]  # they end where it is dropped
    notes: tuple[str, ...] = ()  # what was assumed, or could not be asked


@dataclass(frozen=True)
class Outcome:
    """How an entry of `tests:` went."""

    line: int
    text: str
    expected: str
    got: str
    passed: bool
    trace: Trace


class ChangeKind(StrEnum):
    """The gravest come first."""

    UNPROTECTED = "no longer encrypted"  # and still passes
    OPENED = "newly accepted"
    CLOSED = "newly dropped"
    PROTECTED = "newly encrypted"
    REROUTED = "encrypted differently"
    AUTHENTICATION = "authenticated differently"  # by AH, or by ESP with no cipher


@dataclass(frozen=True)
class Decision:
    action: Action
    rule: RuleRef | None  # None: no rule matches (drop), or nothing is enforced (accept)
    tunnel: str = ""  # of the example, such as `to "oslo" with "strong" (ESP aes256gcm16)`


@dataclass(frozen=True)
class VerdictChange:
    """The traffic that one rule decided, and that another now decides differently."""

    kind: ChangeKind
    gateways: tuple[str, ...]
    before: Decision
    after: Decision
    traffic: tuple[Flow, ...]  # with sets of addresses and ports
    partial: bool  # some of `traffic` does not change, in too many pieces to list
    example: Flow  # one packet, whose verdict changes on the first of `gateways`


@dataclass(frozen=True)
class VerdictDiff:
    changes: tuple[VerdictChange, ...] = ()
    complete: bool = True  # if not, there are more changes than these
