"""Packets, and the addresses and services by which a rule describes them."""

from dataclasses import dataclass
from datetime import datetime

from palisade.policy.addresses import EVERYWHERE, Addresses
from palisade.policy.ports import EVERY_PORT, Ports


@dataclass(frozen=True)
class Packet:
    """The first packet of a flow."""

    source: int
    destination: int
    protocol: int
    port: int = 0
    source_port: int = 49152  # the first ephemeral one
    dscp: int = 0
    flow_label: int = 0
    time: datetime | None = None  # with its zone; None is now
    in_interface: str | None = None  # None is one that no rule names
    out_interface: str | None = None
    classification: str | None = None  # of its IPSO option, if it has one
    authorities: frozenset[str] = frozenset()
    octets: bytes = b""  # from the start of its IP header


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


ANY_HOST = Hosts()
ANY_SERVICE = Service()
