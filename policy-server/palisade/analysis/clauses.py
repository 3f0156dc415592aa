"""What a rule does on one gateway: boxes of packets, each with its effect."""

from collections.abc import Hashable, Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple

from palisade.analysis.frame import DESTINATION, SOURCE
from palisade.analysis.space import Box, Point, Ranges, narrow, ranges, without
from palisade.errors import quote
from palisade.policy.addresses import Addresses
from palisade.policy.model import Action, Protection, Rule
from palisade.policy.proposals import NULL


class Peers:
    """The other end of the tunnel, by the packet's address on that side."""

    def __init__(self, parts: Mapping[str, Addresses]) -> None:
        self.parts = parts
        self._agreements: dict[Peers, Ranges] = {}

    def agreement(self, other: "Peers") -> Ranges:
        """The addresses that both give to the same peer."""
        if other not in self._agreements:
            names = self.parts.keys() & other.parts.keys()
            shared = (self.parts[name] & other.parts[name] for name in names)
            self._agreements[other] = ranges(span for part in shared for span in part.spans)
        return self._agreements[other]


class Fate(Enum):
    DROPPED = auto()
    CLEAR = auto()
    SIGNED = auto()  # protected, but readable: AH, or ESP with no cipher
    ENCRYPTED = auto()

    @classmethod
    def of(cls, rule: Rule) -> "Fate":
        if rule.protect is None:
            return cls.CLEAR if rule.action is Action.ACCEPT else cls.DROPPED
        return cls.ENCRYPTED if encrypts(rule.protect.protection) else cls.SIGNED


class Effect(NamedTuple):
    fate: Fate
    log: bool = False
    protection: Protection | None = None
    arrives: Peers | None = None  # None is in clear
    leaves: Peers | None = None

    @property
    def action(self) -> Action:
        if self.protection:
            return Action.PROTECT
        return Action.DROP if self.fate is Fate.DROPPED else Action.ACCEPT

    def tunnel_of(self, point: Point) -> str:
        if self.protection is None:
            return ""
        sides = ("from", self.arrives, point[SOURCE]), ("to", self.leaves, point[DESTINATION])
        words = [
            f"{side} {quote(name)}"
            for side, peers, address in sides
            for name, part in (peers.parts.items() if peers else ())
            if address in part
        ]
        return f"{' '.join(words)} with {quote(self.protection.name)} ({cipher(self.protection)})"


class Clause(NamedTuple):
    """The clauses of a rule overlap only where they have the same effect."""

    box: Box
    effect: Effect


def encrypts(protection: Protection) -> bool:
    return bool(protection.esp) and all(each.cipher != NULL for each in protection.esp)


def cipher(protection: Protection) -> str:
    """The algorithms that it prefers."""
    offers = ("ESP", protection.esp), ("AH", protection.ah)
    return ", ".join(f"{kind} {proposals[0]}" for kind, proposals in offers if proposals)


def strength(protection: Protection | None) -> Hashable:
    """The settings that bear on how safe its traffic is."""
    it = protection
    return it and (it.auth, it.ike_version, it.ike, it.esp, it.ah, it.transport)


def unlike(box: Box, one: Effect, other: Effect) -> Iterator[Box]:
    """The parts of `box` to which two effects give different verdicts."""
    if one.fate is not other.fate or strength(one.protection) != strength(other.protection):
        yield box
        return
    for at, these, those in (
        (SOURCE, one.arrives, other.arrives),
        (DESTINATION, one.leaves, other.leaves),
    ):
        if these is not those:
            agreed = these.agreement(those) if these and those else ()
            if part := narrow(box, at, without(box[at], agreed)):
                yield part
