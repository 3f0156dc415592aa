"""Puts hand-made packets on a lab link, and takes them off another."""

import contextlib
import socket
import struct
from collections.abc import Sequence

from palisade_lab.base import LabError
from palisade_lab.inside.flows import Observer, pin
from palisade_lab.inside.machine import SO_RCVBUFFORCE, Machine
from palisade_lab.inside.wire import ETH_P_ALL, ETH_P_IP, ETH_P_IPV6

MOST_PACKETS = 4096
SO_TIMESTAMPNS = 35


class Cable:
    """One end of a link, below its machine's IP."""

    def __init__(self, machine: Machine, interface: str, peer_mac: bytes) -> None:
        self._interface, self._peer_mac = interface, peer_mac
        self._socket = machine.open_socket(socket.AF_PACKET, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20)
        self._socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        self._socket.bind((interface, ETH_P_ALL))
        self._observer = Observer(machine)

    def send(self, packets: Sequence[bytes]) -> None:
        """Returns once each has arrived or been dropped."""
        if len(packets) > MOST_PACKETS:
            raise LabError(f"send at most {MOST_PACKETS} packets at a time")
        pin()
        for packet in packets:
            ethertype = ETH_P_IPV6 if packet[0] >> 4 == 6 else ETH_P_IP
            self._socket.sendto(packet, (self._interface, ethertype, 0, 0, self._peer_mac))
        self._observer.settle()

    def receive(self) -> list[bytes]:
        """The IP packets that have arrived since the last call, but for ICMPv6's chatter."""
        return [packet for _, packet in self.receive_timed()]

    def receive_timed(self) -> list[tuple[float, bytes]]:
        """The same, each with the time of its arrival."""
        packets = []
        with contextlib.suppress(BlockingIOError):
            while True:
                packet, notes, _, (_, ethertype, kind, *_) = self._socket.recvmsg(1 << 17, 64)
                ipv6 = ethertype == ETH_P_IPV6 and packet[6] != socket.IPPROTO_ICMPV6
                if kind == socket.PACKET_HOST and (ipv6 or ethertype == ETH_P_IP):
                    seconds, nanoseconds = struct.unpack("qq", notes[0][2])
                    packets.append((seconds + nanoseconds / 1e9, packet))
        return packets

    def close(self) -> None:
        self._socket.close()
        self._observer.close()
