"""What the draft's services answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from palisade.analysis.results import Finding, Outcome, VerdictDiff
from palisade.editing.changes import Change, Kind
from palisade.editing.layout import Value
from palisade.editing.lines import Line
from palisade.editing.outline import Ref, Section
from palisade.errors import Problem
from palisade.services.reports import DeploymentReport


@dataclass(frozen=True)
class DraftStatus:
    version: str  # whatever acts on the whole draft must give this, to show what it saw
    based_on: int  # a revision; 0 before the first
    latest: int  # the newest revision. If that is another, the draft must catch up.
    edited: bool  # if not, it is the latest revision
    authors: tuple[str, ...]  # the most recent last
    edited_at: datetime | None
    needs_approval: bool
    approver: str | None

    @property
    def behind(self) -> bool:
        return self.based_on != self.latest


@dataclass(frozen=True)
class Item:
    """A rule, an object, a policy or a test, in the words of the file."""

    ref: Ref
    position: int  # from 1
    follows: str  # the name of the item before it; a move must give this
    fields: Mapping[str, Value]
    stamp: str  # a change or a removal must give this
    comment: str
    change: Kind | None  # since the revision that the draft is based on
    users: Mapping[Section, int]  # how many items of each section use it


@dataclass(frozen=True)
class Listing:
    section: Section
    policy: str
    items: tuple[Item, ...]
    skipped: int
    found: int  # by the search
    total: int


@dataclass(frozen=True)
class Choice:
    """Something that a field could name."""

    word: str
    kind: str
    detail: str


@dataclass(frozen=True)
class Checks:
    """What `palisade check` would say."""

    errors: tuple[Problem, ...] = ()  # they block a deployment
    findings: tuple[Finding, ...] = ()
    outcomes: tuple[Outcome, ...] = ()


@dataclass(frozen=True)
class TunnelChange:
    kind: Kind
    ends: tuple[str, str]
    protection: str


@dataclass(frozen=True)
class Difference:
    """How two policy files differ in their words."""

    changes: tuple[Change, ...]
    hunks: tuple[tuple[Line, ...], ...]
    error: str | None = None  # why that cannot be said


@dataclass(frozen=True)
class Effects:
    """How they differ in what they do."""

    verdicts: VerdictDiff
    tunnels: tuple[TunnelChange, ...]
    error: str | None = None  # why that cannot be said


@dataclass(frozen=True)
class Plan:
    made_at: datetime
    report: DeploymentReport | None
    error: str | None = None


@dataclass(frozen=True)
class Comparison:
    """A part is None while it is being worked out. Ask again."""

    difference: Difference | None
    effects: Effects | None


@dataclass(frozen=True)
class Review:
    """A part is None while it is being worked out. Ask again."""

    draft: DraftStatus
    comparison: Comparison
    checks: Checks | None
    plan: Plan | None
