"""A policy file once it is read: every name resolved, every value valid."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from palisade.policy.addresses import Addresses
from palisade.policy.conditions import Condition, asks_about_floods
from palisade.policy.identities import Identity
from palisade.policy.ports import Ports
from palisade.policy.proposals import Proposal
from palisade.policy.traffic import Hosts as Hosts
from palisade.policy.traffic import Packet as Packet
from palisade.policy.traffic import Service as Service
from palisade.rows import Rows


class Action(StrEnum):
    ACCEPT = "accept"
    DROP = "drop"
    PROTECT = "protect"


class Auth(StrEnum):
    PSK = "psk"
    CERTIFICATE = "certificate"
    STATIC = "static"  # keys that are set by hand, with no IKE


class Shape(StrEnum):
    HUB_AND_SPOKE = "hub-and-spoke"
    FULL_MESH = "full-mesh"
    POINT_TO_POINT = "point-to-point"


@dataclass(frozen=True)
class Supports:
    """What one end is stated to take. Where nothing is stated, it takes anything."""

    auth: Auth | None = None
    ike_version: int | None = None
    ike: tuple[Proposal, ...] = ()
    esp: tuple[Proposal, ...] = ()
    ah: tuple[Proposal, ...] = ()


@dataclass(frozen=True)
class Gateway:
    name: str
    line: int
    address: int | None
    public_address: int | None
    networks: Addresses
    dynamic: bool = False  # the address that its peers see changes, so only it can call
    external: bool = False  # a peer that Palisade does not manage
    identity: Identity | None = None  # in IKE between a gateway and an external peer
    authority: bytes | None = None  # an external peer's CA, in PEM
    backup: str | None = None  # carries the traffic of its networks while its tunnel is down
    supports: Supports | None = None

    @cached_property
    def territory(self) -> Addresses:
        """The addresses whose protected traffic enters and leaves tunnels here."""
        return self.networks | Addresses.single(self.address)

    @property
    def endpoint(self) -> int | None:
        """The address at which its peers reach it."""
        if self.dynamic:
            return None
        return self.address if self.public_address is None else self.public_address


@dataclass(frozen=True)
class Protection:
    """Proposals are in the order of preference. Times are in seconds, and 0 is the default."""

    name: str
    line: int
    ike: tuple[Proposal, ...]
    esp: tuple[Proposal, ...]
    secret: str | None  # the name of its key; without one, each tunnel gets a generated key
    always_up: bool
    auth: Auth = Auth.PSK
    ah: tuple[Proposal, ...] = ()
    compress: bool = False
    transport: bool = False
    ike_version: int = 2
    ike_lifetime: int = 0
    lifetime: int = 0
    lifetime_kb: int = 0
    idle_timeout: int = 0
    dpd: int = 10  # 0 never asks
    replay_window: int | None = None  # 0 turns the check off
    clear_df: bool = False
    log_sas: bool = False
    log_packets: int | None = None  # the octets of each that a notification holds

    @property
    def weaknesses(self) -> tuple[str, ...]:
        """The keywords of its weak algorithms, to which the file has opted in."""
        proposals = *self.ike, *self.esp, *self.ah
        return tuple(dict.fromkeys(word for each in proposals for word in each.weaknesses))


@dataclass(frozen=True)
class Topology:
    name: str
    line: int
    shape: Shape
    members: frozenset[str]  # with the hub
    hub: str | None = None
    spoke_to_spoke: bool = False  # through the hub
    summary: Addresses = field(default_factory=Addresses)  # covers what the hub relays
    protection: Protection | None = None


@dataclass(frozen=True)
class End:
    """One side of a protect rule, divided among the gateways and peers that it lies behind."""

    addresses: Addresses
    parts: Mapping[str, Addresses]


@dataclass(frozen=True)
class Protect:
    protection: Protection
    near: End
    far: End
    topology: Topology | None = None  # without one, each pair of ends has its own tunnel

    @property
    def hub(self) -> str | None:
        return self.topology.hub if self.topology else None

    @property
    def relays(self) -> bool:
        """Whether its hub carries traffic from spoke to spoke."""
        return self.topology is not None and self.topology.spoke_to_spoke

    @cached_property
    def beyond_hub(self) -> Addresses:
        """The hub's selectors in a tunnel that carries traffic from spoke to spoke."""
        summary = self.topology.summary if self.topology else Addresses()
        return summary | self.near.addresses | self.far.addresses


@dataclass(frozen=True, slots=True)
class Rule:
    """It matches if its sides, its service, its condition and its interfaces all do."""

    name: str
    line: int
    source: Hosts
    destination: Hosts
    service: Service
    action: Action
    log: bool
    protect: Protect | None
    condition: Condition | None = None
    condition_text: str = ""  # with the interfaces
    # Where a flow arrives or leaves. Empty is anywhere; at most one of the two is not.
    in_interfaces: frozenset[str] = frozenset()
    out_interfaces: frozenset[str] = frozenset()
    limit: int = 0  # these two are in kbit/s, and 0 is none
    guarantee: int = 0

    @property
    def has_class(self) -> bool:
        return bool(self.limit or self.guarantee)

    @property
    def needs(self) -> tuple[str, ...]:
        """The keys of the defences that it cannot work without."""
        floods = asks_about_floods(self.condition)
        return ("rate_monitor",) * floods + ("bandwidth",) * self.has_class


@dataclass(frozen=True)
class IkeRule:
    """Decides on negotiations, and on no packet."""

    name: str
    line: int
    condition: Condition
    condition_text: str
    allow: bool
    log: bool


@dataclass(frozen=True)
class Defence(ABC):
    """The settings of something that works on forwarded packets, beside the rules."""

    line: int
    summary: str

    @property
    def interfaces(self) -> Collection[str]:
        """Those that a gateway must have."""
        return ()

    @abstractmethod
    def rows(self) -> Rows: ...

    @abstractmethod
    def remarks(self, packet: Packet, rule: Rule) -> Iterator[str]:
        """What it does to a flow that the rule passes. Each follows its name in a sentence."""

    def forwarded(self, packet: Packet) -> Packet:
        """The packet as the next gateway sees it."""
        return packet

    def objections(self, rules: Sequence[Rule]) -> Iterator[str]:
        """Why it cannot share a gateway with these rules, if it cannot."""
        yield from ()


@dataclass(frozen=True)
class Policy:
    name: str
    line: int
    gateways: frozenset[str]
    rules: tuple[Rule, ...]
    ike_rules: tuple[IkeRule, ...] = ()
    defences: Mapping[str, Defence] = field(default_factory=dict, hash=False)  # by their keys


@dataclass(frozen=True)
class Expectation:
    """An entry of `tests:`."""

    line: int
    text: str
    packet: Packet
    action: Action
    peer: str | None = None  # the gateway or external peer to which it must be encrypted


class Definition(NamedTuple):
    kind: str
    name: str
    line: int


@dataclass(frozen=True)
class PolicyFile:
    name: str
    source: str
    gateways: Mapping[str, Gateway]
    policies: tuple[Policy, ...]
    tests: tuple[Expectation, ...]
    peers: Mapping[str, Gateway] = field(default_factory=dict)  # the external ones
    protections: Mapping[str, Protection] = field(default_factory=dict)
    topologies: Mapping[str, Topology] = field(default_factory=dict)
    unused: tuple[Definition, ...] = ()  # objects that nothing names
    networks: Mapping[str, Addresses] = field(default_factory=dict)  # all that have a name
    services: Mapping[str, tuple[Ports, ...]] = field(default_factory=dict)

    @cached_property
    def ends(self) -> Mapping[str, Gateway]:
        """Gateways and external peers: all that a tunnel can end at."""
        return {**self.gateways, **self.peers}

    @cached_property
    def primaries(self) -> Mapping[str, str]:
        """For each backup, the end that it stands in for."""
        return {end.backup: name for name, end in self.ends.items() if end.backup}

    @cached_property
    def covered(self) -> Mapping[str, Gateway]:
        """The gateways that are in a policy. The others are left alone."""
        names = {name for policy in self.policies for name in policy.gateways}
        return {name: gateway for name, gateway in self.gateways.items() if name in names}

    def policies_of(self, gateway: str) -> Iterator[Policy]:
        return (policy for policy in self.policies if gateway in policy.gateways)

    def rules_of(self, gateway: str) -> Iterator[tuple[Policy, Rule]]:
        """The rules that a gateway runs, in order."""
        for policy in self.policies_of(gateway):
            for rule in policy.rules:
                yield policy, rule

    def defences_of(self, gateway: str) -> dict[str, tuple[Policy, Defence]]:
        """Of each kind, a gateway has that of its first policy to give one."""
        found: dict[str, tuple[Policy, Defence]] = {}
        for policy in self.policies_of(gateway):
            for key, defence in policy.defences.items():
                found.setdefault(key, (policy, defence))
        return found

    def interfaces_of(self, gateway: str) -> set[str]:
        """The interfaces that a gateway's rules and defences name."""
        rules = (rule for _, rule in self.rules_of(gateway))
        named = {name for rule in rules for name in (*rule.in_interfaces, *rule.out_interfaces)}
        return named.union(*(each.interfaces for _, each in self.defences_of(gateway).values()))
