"""Which gateways switch together, and which must wait. Nothing here does I/O.

Two gateways are tied if each has to change its end of a tunnel between them. A cohort is all that
ties join: a hub with its spokes, say, or a mesh. It switches as one, and goes back as one.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import Enum, auto


class Standing(Enum):
    UNKNOWN = auto()  # it is being staged
    READY = auto()  # staged, or it has the revision already
    ABSENT = auto()
    UNFIT = auto()  # it answers, but cannot take the revision


@dataclass(frozen=True)
class Cohort:
    members: tuple[str, ...]
    missing: tuple[str, ...]  # far ends that will not switch with it
    may_switch: bool


class Cohorts:
    def __init__(self, gateways: Collection[str]) -> None:
        self._standings = dict.fromkeys(gateways, Standing.UNKNOWN)
        self._peers: dict[str, set[str]] = {}  # of the staged gateways that are in no cohort yet

    def settle(self, gateway: str, standing: Standing) -> None:
        """The gateway is not going to switch."""
        self._standings[gateway] = standing

    def stage(self, gateway: str, peers: Collection[str]) -> None:
        """Peers outside the deployment, such as external ones, tie nothing."""
        self._standings[gateway] = Standing.READY
        self._peers[gateway] = self._standings.keys() & peers

    def complete(self) -> Iterator[Cohort]:
        """Each cohort once, as soon as all its far ends are accounted for."""
        seen: set[str] = set()
        for gateway in list(self._peers):
            if gateway not in seen:
                members = self._tied_to(gateway)
                seen |= members
                if cohort := self._judge(members):
                    for member in members:
                        del self._peers[member]
                    yield cohort

    def _tied_to(self, gateway: str) -> set[str]:
        members, unvisited = {gateway}, [gateway]
        while unvisited:
            member = unvisited.pop()
            tied = {p for p in self._peers[member] if member in self._peers.get(p, ())} - members
            members |= tied
            unvisited += tied
        return members

    def _judge(self, members: set[str]) -> Cohort | None:
        """A dead spoke must not hold up the fleet, nor a dead hub cut its spokes off. So a cohort
        switches if the gateways that are ready outnumber those that are absent."""
        concerned = members.union(*(self._peers[member] for member in members))
        standings = {self._standings[name] for name in concerned}
        if Standing.UNKNOWN in standings:
            return None
        missing = sorted(name for name in concerned if self._standings[name] is not Standing.READY)
        may_switch = Standing.UNFIT not in standings and 2 * len(missing) < len(concerned)
        return Cohort(tuple(sorted(members)), tuple(missing), may_switch)
