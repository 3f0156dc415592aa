"""The inner end of the relays: sends the host's datagrams from a manager node."""

import contextlib
import selectors
import socket
import threading

from palisade_lab.channel import Channel, Kind
from palisade_lab.inside.machine import SO_RCVBUFFORCE, Machine

CLIENTS_KEPT = 64


class Switchboard:
    """Holds one socket for each client of each relay.

    A datagram's tag is the relay's port on the host in its upper half, and the client's in its
    lower half.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._targets: dict[int, tuple[Machine, tuple[str, int]]] = {}
        self._clients: dict[int, dict[int, socket.socket]] = {}
        self._selector = selectors.DefaultSelector()

    def start(self, channel: Channel) -> None:
        threading.Thread(target=self._return_replies, args=(channel,), daemon=True).start()

    def open(self, relay: int, manager: Machine, target: tuple[str, int]) -> None:
        with self._lock:
            self._targets[relay] = manager, target
            self._clients[relay] = {}

    def close(self, relay: int) -> None:
        with self._lock:
            del self._targets[relay]
            for client in self._clients.pop(relay).values():
                self._forget(client)

    def forward(self, tag: int, datagram: bytes) -> None:
        relay = tag >> 16
        with self._lock:
            if relay not in self._targets:
                return
            manager, target = self._targets[relay]
            clients = self._clients[relay]
            # Popping and inserting again keeps the least recently used client first.
            clients[tag] = client = clients.pop(tag, None) or self._admit(manager, tag)
            if len(clients) > CLIENTS_KEPT:
                self._forget(clients.pop(next(iter(clients))))
            with contextlib.suppress(OSError):  # the link is down: the datagram is lost
                client.sendto(datagram, target)

    def _admit(self, manager: Machine, tag: int) -> socket.socket:
        client = manager.lend_socket(socket.AF_INET, socket.SOCK_DGRAM)
        client.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 4 << 20)
        self._selector.register(client, selectors.EVENT_READ, (client, tag))
        return client

    def _forget(self, client: socket.socket) -> None:
        self._selector.unregister(client)
        client.close()

    def _return_replies(self, channel: Channel) -> None:
        while True:
            for key, _ in self._selector.select():
                client, tag = key.data
                with contextlib.suppress(OSError):  # forgotten since it became readable
                    channel.send(Kind.DATAGRAM, tag, client.recv(65535))


switchboard = Switchboard()


class Line:
    """One relay's entry in the switchboard."""

    def __init__(self, relay: int, manager: Machine, target: tuple[str, int]) -> None:
        self._relay = relay
        switchboard.open(relay, manager, target)

    def close(self) -> None:
        switchboard.close(self._relay)
