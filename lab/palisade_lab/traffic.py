"""Flows to send, and what became of them."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from palisade_lab.base import LabError

Verdict = Literal["esp", "clear", "dropped"]

ICMP, TCP, UDP, ESP, ICMPV6 = 1, 6, 17, 50, 58


@lru_cache(4096)
def parse_service(service: str, ipv6: bool) -> tuple[int, int, int]:
    """Turn tcp/N, udp/N-M, icmp or ip/N into a protocol and its first and last port."""
    match service.replace("-", "/").split("/"):
        case ["icmp"]:
            return ICMPV6 if ipv6 else ICMP, 0, 65535
        case ["ip", number]:
            return int(number), 0, 65535
        case ["tcp" | "udp" as name, *ports] if len(ports) <= 2:
            ports = ports or ["0", "65535"]
            return TCP if name == "tcp" else UDP, int(ports[0]), int(ports[-1])
    raise LabError(f'"{service}" is not a service. Write tcp/N, udp/N, icmp or ip/N.')


@dataclass(frozen=True)
class Flow:
    source: str
    destination: str
    service: str = "icmp"
    source_port: int | None = None
    size: int = 64
    dscp: int = 0
    label: int = 0
    listen: bool = True
    sender: str | None = None
    """The node that sends, if it is not the one that owns the source address."""
    lands: tuple[str, int] | None = None
    """The address and port that DNAT is expected to give the flow."""

    @property
    def ipv6(self) -> bool:
        return ":" in self.destination

    @property
    def protocol(self) -> int:
        return parse_service(self.service, self.ipv6)[0]

    @property
    def port(self) -> int:
        return parse_service(self.service, self.ipv6)[1]

    @property
    def landing(self) -> tuple[str, int]:
        return self.lands or (self.destination, self.port)


@dataclass(frozen=True)
class Outcome:
    delivered: bool
    """The packet got through the receiver's own firewall."""
    replied: bool
    refused: bool
    """The sender heard that the port is closed."""
    esp: frozenset[str]
    """The gateways that sent ESP meanwhile."""
    clear: frozenset[str]
    """The gateways that sent a packet of this flow in clear."""

    @property
    def verdict(self) -> Verdict:
        if self.clear:
            return "clear"
        if not self.delivered:
            return "dropped"
        return "esp" if self.esp else "clear"


@dataclass
class Counts:
    """How many of a stream's datagrams met each fate."""

    sent: int = 0
    delivered: int = 0
    replied: int = 0
    esp: int = 0
    clear: int = 0


@dataclass(frozen=True)
class Transfer:
    received: int
    seconds: float
    esp: frozenset[str]
    clear: frozenset[str]


@dataclass(frozen=True)
class Packet:
    interface: str
    source: str
    destination: str
    protocol: int
    offset: int
    """Where this fragment belongs in its datagram."""
    payload: bytes
    """All that follows the IP headers."""

    @property
    def ports(self) -> tuple[int, ...]:
        if self.protocol not in (TCP, UDP) or self.offset:
            return ()
        return int.from_bytes(self.payload[:2]), int.from_bytes(self.payload[2:4])

    @property
    def spi(self) -> int | None:
        """The SPI of ESP, bare or in UDP."""
        if self.protocol == ESP and not self.offset:
            return int.from_bytes(self.payload[:4])
        if self.protocol == UDP and 4500 in self.ports and len(self.payload) > 12:
            return int.from_bytes(self.payload[8:12]) or None
        return None

    @property
    def is_esp(self) -> bool:
        return self.protocol == ESP or self.spi is not None
