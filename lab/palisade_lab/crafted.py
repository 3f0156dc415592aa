"""Packets that no socket would send, and a way to put them on a link of the lab."""

import contextlib
import struct
from dataclasses import dataclass
from ipaddress import ip_address
from socket import IPPROTO_FRAGMENT, IPPROTO_ICMP, IPPROTO_ICMPV6, IPPROTO_TCP, IPPROTO_UDP

from palisade_lab.inside.cable import Cable
from palisade_lab.node import MACS, Node

FIN, SYN, RST, ACK = 0x01, 0x02, 0x04, 0x10
RESERVED, DONT_FRAGMENT, MORE_FRAGMENTS = 0x8000, 0x4000, 0x2000


def cable(node: Node, interface: str) -> contextlib.closing[Cable]:
    far = 1 if node.links[interface][0].node is node else 0
    mac = bytes.fromhex(MACS[far].replace(":", ""))
    return contextlib.closing(node.lab.create(Cable, node.machine, interface, mac))


def checksum(data: bytes) -> bytes:
    """Of data that holds its right checksum, this is all ones."""
    return (0xFFFF - int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF).to_bytes(2)


@dataclass(frozen=True)
class Ends:
    """Makes the packets of one direction of a flow."""

    source: str
    destination: str
    source_port: int
    port: int

    @property
    def ipv6(self) -> bool:
        return ":" in self.source

    @property
    def back(self) -> "Ends":
        return Ends(self.destination, self.source, self.port, self.source_port)

    def ip(
        self,
        protocol: int,
        payload: bytes,
        *,
        ttl: int = 64,
        tos: int = 0,
        flags: int = 0,
        options: bytes = b"",
    ) -> bytes:
        """`flags`, with the fragment offset, and `options` are IPv4's."""
        if self.ipv6:
            start = struct.pack("!IHBB", 6 << 28 | tos << 20, len(payload), protocol, ttl)
            return start + self._addresses + payload
        size = 20 + len(options)
        fields = 0x40 | size // 4, tos, size + len(payload), self.source_port, flags, ttl, protocol
        start, rest = struct.pack("!BBHHHBB", *fields), self._addresses + options
        return start + checksum(start + rest) + rest + payload

    def datagram(self, data: bytes, length: int | None = None) -> bytes:
        """A UDP header and its data."""
        start = struct.pack("!HHH", self.source_port, self.port, length or 8 + len(data))
        return start + self._checksum(IPPROTO_UDP, start + bytes(2) + data) + data

    def udp(self, data: bytes = b"data") -> bytes:
        return self.ip(IPPROTO_UDP, self.datagram(data))

    def tcp(
        self, flags: int, sequence: int = 0, ack: int = 0, data: bytes = b"", words: int = 5
    ) -> bytes:
        ports = self.source_port, self.port
        numbers = sequence % (1 << 32), ack % (1 << 32)
        start = struct.pack("!HHIIHH", *ports, *numbers, words << 12 | flags, 0xFFFF)
        total = self._checksum(IPPROTO_TCP, start + bytes(4) + data)
        return self.ip(IPPROTO_TCP, start + total + bytes(2) + data)

    def echo(self, data: bytes) -> bytes:
        """A request."""
        rest = struct.pack("!HH", self.source_port, self.port) + data
        if self.ipv6:
            start = bytes((128, 0))
            total = self._checksum(IPPROTO_ICMPV6, start + bytes(2) + rest)
            return self.ip(IPPROTO_ICMPV6, start + total + rest)
        start = bytes((8, 0))
        return self.ip(IPPROTO_ICMP, start + checksum(start + rest) + rest)

    def fragment(self, datagram: bytes, first: int, end: int) -> bytes:
        part, more = datagram[first:end], end < len(datagram)
        if not self.ipv6:
            return self.ip(IPPROTO_UDP, part, flags=MORE_FRAGMENTS * more | first // 8)
        header = struct.pack("!BxHI", IPPROTO_UDP, first | more, self.source_port)
        return self.ip(IPPROTO_FRAGMENT, header + part)

    @property
    def _addresses(self) -> bytes:
        return ip_address(self.source).packed + ip_address(self.destination).packed

    def _checksum(self, protocol: int, segment: bytes) -> bytes:
        return checksum(self._addresses + struct.pack("!HH", protocol, len(segment)) + segment)
