"""Makes a gateway's snmpd reachable at a loopback port of the host."""

import contextlib
import socket
import threading
from collections.abc import Callable, Sequence

from palisade_lab.channel import Kind
from palisade_lab.inside.relay import Line
from palisade_lab.node import Node

LOOPBACK = "127.0.0.1"


def free_port(preferred: int = 0) -> int:
    """A TCP port of the host's loopback."""
    with socket.socket() as trial:
        try:
            trial.bind((LOOPBACK, preferred))
        except OSError:
            trial.bind((LOOPBACK, 0))
        return int(trial.getsockname()[1])


class Relay:
    """Datagrams leave from the manager node, so they meet the gateway's policy like any others."""

    def __init__(self, manager: Node, target: tuple[str, int]) -> None:
        self.requests = self.octets = self.dropped = 0
        self.delay = 0.0  # seconds added to each round trip
        self.weather: Callable[[], Sequence[float]] | None = None
        """Asked for each datagram, either way: after how many seconds each copy of it arrives."""
        self._lab = manager.lab
        self._to_drop = 0
        self._droppable: Callable[[bytes], bool] | None = None
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        self._socket.bind((LOOPBACK, 0))
        self.port: int = self._socket.getsockname()[1]
        self._line = self._lab.create(Line, self.port, manager.machine, target)
        self._lab.on_datagram[self.port] = self._reply
        self._thread = threading.Thread(target=self._forward, daemon=True)
        self._thread.start()

    def drop_replies(self, count: int = 1, when: Callable[[bytes], bool] | None = None) -> None:
        """Lose the next `count` replies, or the next of those that `when` picks."""
        self._droppable = when
        self._to_drop = count

    def _forward(self) -> None:
        with contextlib.suppress(OSError):  # closed meanwhile
            while True:
                datagram, client = self._socket.recvfrom(65535)
                if client is None:
                    return
                self.requests += 1
                self.octets += len(datagram)
                self._carry(self._request, client[1], datagram)

    def _carry(
        self, arrive: Callable[[int, bytes], None], client: int, datagram: bytes, delay: float = 0
    ) -> None:
        weather = self.weather
        for more in weather() if weather else [0]:
            if delay + more:
                threading.Timer(delay + more, arrive, (client, datagram)).start()
            else:
                arrive(client, datagram)

    def _request(self, client: int, datagram: bytes) -> None:
        if self.port in self._lab.on_datagram:  # or else closed meanwhile
            with contextlib.suppress(OSError):  # the lab has ended
                self._lab.channel.send(Kind.DATAGRAM, self.port << 16 | client, datagram)

    def _reply(self, client: int, datagram: bytes) -> None:
        if self._to_drop and (self._droppable is None or self._droppable(datagram)):
            self._to_drop -= 1
            self.dropped += 1
        else:
            self._carry(self._deliver, client, datagram, self.delay)

    def _deliver(self, client: int, datagram: bytes) -> None:
        with contextlib.suppress(OSError):  # closed meanwhile
            self._socket.sendto(datagram, (LOOPBACK, client))

    def close(self) -> None:
        del self._lab.on_datagram[self.port]
        try:
            self._line.close()
        finally:
            # On a socket with no peer this reports an error, but it does wake the reader.
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RD)
            self._thread.join()
            self._socket.close()
