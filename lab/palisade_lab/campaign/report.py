"""The invariants, and how a campaign went."""

from collections import Counter
from dataclasses import dataclass, field

NO_CLEARTEXT = "no protected packet in clear"
NO_HALVES = "no packet judged by half a policy"
NO_LOSS = "no acknowledged change lost"
CONVERGENCE = "the fleet converges"
NO_CRASH = "no process crashes"
INVARIANTS = NO_CLEARTEXT, NO_HALVES, NO_LOSS, CONVERGENCE, NO_CRASH


class BreachError(Exception):
    def __init__(self, invariant: str, evidence: str) -> None:
        super().__init__(f"{invariant}: {evidence}")
        self.invariant, self.evidence = invariant, evidence


@dataclass
class Report:
    faults: Counter[str] = field(default_factory=Counter)
    """By kind, those that met something to harm."""
    deployments: Counter[str] = field(default_factory=Counter)
    """By the state in which each was last seen."""
    acknowledged: int = 0
    applied_again: int = 0
    """After a storm, because the last deployment had failed."""
    recoveries: list[float] = field(default_factory=list)
    """The seconds from the end of each storm until the fleet had converged."""
    datagrams: int = 0
    esp: int = 0
    breaches: dict[str, str] = field(default_factory=dict)
    """The first evidence against each invariant that was broken."""

    def __str__(self) -> str:
        states = ", ".join(f"{count} {state}" for state, count in sorted(self.deployments.items()))
        return "\n".join(
            [
                *(f"{count:6}  {kind}" for kind, count in sorted(self.faults.items())),
                f"{self.faults.total():6}  faults in all",
                "",
                f"Deployments: {states}. A gateway acknowledged one {self.acknowledged} times.",
                f"Traffic: {self.datagrams:,} datagrams sent, {self.esp:,} ESP packets seen.",
                f"Storms weathered: {len(self.recoveries)}, the slowest in "
                f"{max(self.recoveries, default=0):.0f} s. Applied again: {self.applied_again}.",
                "",
                *(
                    f"BROKEN  {each}: {self.breaches[each]}"
                    if each in self.breaches
                    else f"held    {each}"
                    for each in INVARIANTS
                ),
            ]
        )
