"""A policy file once it is read: every name resolved, every value valid."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from palisade.policy.addresses import EVERYWHERE, Addresses
from palisade.policy.ports import EVERY_PORT, Ports
from palisade.policy.proposals import Proposal


class Action(StrEnum):
    ACCEPT = "accept"
    DROP = "drop"
    PROTECT = "protect"


@dataclass(frozen=True)
class Gateway:
    name: str
    line: int
    address: int | None
    public_address: int | None
    networks: Addresses

    @cached_property
    def territory(self) -> Addresses:
        """The addresses whose protected traffic enters and leaves tunnels here."""
        return self.networks | Addresses.single(self.address)

    @property
    def endpoint(self) -> int | None:
        """The address at which its peers reach it."""
        return self.address if self.public_address is None else self.public_address


@dataclass(frozen=True)
class Protection:
    name: str
    line: int
    ike: Proposal
    esp: Proposal
    secret: str | None  # the name of its key; without one, each tunnel gets a generated key
    always_up: bool


@dataclass(frozen=True, slots=True)
class Hosts:
    """One side of a rule."""

    addresses: Addresses = EVERYWHERE
    local: bool = False  # also the addresses of the gateway itself
    text: str = "any"

    @property
    def families(self) -> set[int]:
        return {4, 6} if self.local else self.addresses.families


@dataclass(frozen=True, slots=True)
class Service:
    ports: tuple[Ports, ...] = (EVERY_PORT,)
    text: str = "any"

    @property
    def families(self) -> set[int]:
        return {family for ports in self.ports for family in ports.families}


@dataclass(frozen=True)
class End:
    """One side of a protect rule, divided among the gateways that it lies behind."""

    addresses: Addresses
    parts: Mapping[str, Addresses]


@dataclass(frozen=True)
class Protect:
    protection: Protection
    near: End
    far: End


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    line: int
    source: Hosts
    destination: Hosts
    service: Service
    action: Action
    log: bool
    protect: Protect | None


@dataclass(frozen=True)
class Policy:
    name: str
    line: int
    gateways: frozenset[str]
    rules: tuple[Rule, ...]


@dataclass(frozen=True)
class Packet:
    """The first packet of a flow."""

    source: int
    destination: int
    protocol: int
    port: int = 0


@dataclass(frozen=True)
class Expectation:
    """An entry of `tests:`."""

    line: int
    text: str
    packet: Packet
    action: Action


@dataclass(frozen=True)
class PolicyFile:
    name: str
    source: str
    gateways: Mapping[str, Gateway]
    policies: tuple[Policy, ...]
    tests: tuple[Expectation, ...]

    @cached_property
    def covered(self) -> Mapping[str, Gateway]:
        """The gateways that are in a policy. The others are left alone."""
        names = {name for policy in self.policies for name in policy.gateways}
        return {name: gateway for name, gateway in self.gateways.items() if name in names}

    def rules_of(self, gateway: str) -> Iterator[tuple[Policy, Rule]]:
        """The rules that a gateway runs, in order."""
        for policy in self.policies:
            if gateway in policy.gateways:
                for rule in policy.rules:
                    yield policy, rule
