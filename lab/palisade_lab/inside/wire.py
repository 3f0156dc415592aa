"""Captures packets."""

import socket
import struct
from collections.abc import Iterator

from palisade_lab.base import LabError
from palisade_lab.inside.machine import SO_RCVBUFFORCE, Machine
from palisade_lab.traffic import Packet

ETH_P_ALL, ETH_P_IP, ETH_P_IPV6 = 0x0003, 0x0800, 0x86DD
SOL_PACKET, PACKET_STATISTICS, PACKET_IGNORE_OUTGOING = 263, 6, 23
HOP_BY_HOP, FRAGMENT = 0, 44


def _parse_ipv4(interface: str, data: bytes) -> Packet:
    source, destination = socket.inet_ntoa(data[12:16]), socket.inet_ntoa(data[16:20])
    offset = (int.from_bytes(data[6:8]) & 0x1FFF) * 8
    return Packet(interface, source, destination, data[9], offset, data[(data[0] & 15) * 4 :])


def _parse_ipv6(interface: str, data: bytes) -> Packet:
    source, destination = (socket.inet_ntop(socket.AF_INET6, data[n : n + 16]) for n in (8, 24))
    protocol, offset, payload = data[6], 0, data[40:]
    if protocol == HOP_BY_HOP:
        protocol, payload = payload[0], payload[(payload[1] + 1) * 8 :]
    if protocol == FRAGMENT:
        protocol, offset, payload = payload[0], int.from_bytes(payload[2:4]) & ~7, payload[8:]
    return Packet(interface, source, destination, protocol, offset, payload)


PARSERS = {ETH_P_IP: _parse_ipv4, ETH_P_IPV6: _parse_ipv6}


class Tap:
    """What a machine sends on one interface, or, if none is named, all that it receives."""

    def __init__(self, machine: Machine, interface: str | None = None) -> None:
        self._outgoing = interface is not None
        self._socket = machine.open_socket(
            socket.AF_PACKET, socket.SOCK_DGRAM, 0 if interface else socket.htons(ETH_P_ALL)
        )
        self._socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
        if interface:
            self._socket.bind((interface, ETH_P_ALL))
        else:
            self._socket.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)

    def drain(self) -> Iterator[Packet]:
        """Yield what was captured since the last call. A gap could hide a leak, so it fails."""
        while True:
            try:
                data, (interface, ethertype, kind, *_) = self._socket.recvfrom(1 << 17)
            except BlockingIOError:
                break
            if (kind == socket.PACKET_OUTGOING) == self._outgoing and ethertype in PARSERS:
                yield PARSERS[ethertype](interface, data)
        _, lost = struct.unpack("II", self._socket.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))
        if lost:
            raise LabError(f"the capture lost {lost} packets. Read it more often.")

    def close(self) -> None:
        self._socket.close()


class Capture(Tap):
    def __init__(self, machine: Machine, interface: str) -> None:
        super().__init__(machine, interface)
        self._packets: list[Packet] = []

    def packets(self) -> list[Packet]:
        self._packets += self.drain()
        return self._packets
