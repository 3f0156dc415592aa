"""Sends flows through real sockets, and watches what becomes of them."""

import contextlib
import errno
import itertools
import os
import random
import select
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from palisade_lab.base import LabError
from palisade_lab.inside.machine import SO_RCVBUFFORCE, Machine
from palisade_lab.inside.wire import Tap
from palisade_lab.traffic import ICMP, ICMPV6, TCP, UDP, Counts, Flow, Outcome, Transfer

IP_MTU_DISCOVER, IP_PMTUDISC_DONT = 10, 0
IPV6_FLOWINFO_SEND, IPV6_TRANSPARENT = 33, 75
ECHO_REQUEST = {ICMP: 8, ICMPV6: 128}
ECHO_REPLY = {ICMP: 0, ICMPV6: 129}

# The ways in which a socket reports that the network, or a firewall, would not carry a packet.
UNDELIVERABLE = {
    errno.EACCES,
    errno.EAGAIN,
    errno.ECONNREFUSED,
    errno.ECONNRESET,
    errno.EHOSTUNREACH,
    errno.EINPROGRESS,
    errno.EMSGSIZE,
    errno.ENETUNREACH,
    errno.ENOTCONN,
    errno.EPERM,
    errno.EPIPE,
    errno.EREMOTE,  # XFRM is waiting for IKE
}

LONGEST_PATH = 32
CRYPTO_PATIENCE = 0.05
LONGEST_STREAM = 600

# No flow meets the connection tracking entry of a recent one.
_source_ports = itertools.cycle(range(20000, 32768))


@dataclass(frozen=True)
class Path:
    flow: Flow
    sender: Machine
    receiver: Machine
    router: Machine
    """Receives all that the gateways send to each other, on interfaces named after them."""


def pin() -> None:
    os.sched_setaffinity(0, [random.choice(list(os.sched_getaffinity(0)))])


def _checksum(data: bytes) -> bytes:
    total = int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF
    return (0xFFFF - total if total else 0).to_bytes(2)


class Observer:
    """Sees the wire, and knows when it has fallen quiet."""

    def __init__(self, router: Machine) -> None:
        self.tap = Tap(router)
        self._echo = router.open_socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._echo.bind(("127.0.0.1", 0))
        self._echo.connect(self._echo.getsockname())
        self._echo.setblocking(True)

    def settle(self) -> None:
        """Wait until all that this thread has sent has arrived or been dropped.

        A packet that crosses a veth waits in this CPU's backlog, which is first in, first out,
        and so does one on loopback. Each round trip there thus moves every other packet on by a
        hop, and a drop can be told from a delay without a time-out.
        """
        for _ in range(LONGEST_PATH):
            self._echo.send(b"")
            self._echo.recv(1)

    def close(self) -> None:
        self.tap.close()
        self._echo.close()


class Conversation:
    """One flow, with a socket at each end."""

    def __init__(self, path: Path, observer: Observer | None = None) -> None:
        self._flow = flow = path.flow
        self._protocol = flow.protocol
        self._family = socket.AF_INET6 if flow.ipv6 else socket.AF_INET
        self._source_port = flow.source_port or next(_source_ports)
        self._token = os.urandom(8)
        self._payload = (self._token * (flow.size // 8 + 1))[: max(flow.size, 8)]
        self._connected = self._refused = False
        self._esp: set[str] = set()
        self._clear: set[str] = set()
        self._server: socket.socket | None = None
        self._listener: socket.socket | None = None
        self._reply_to: tuple[str, int] | None = None

        with contextlib.ExitStack() as undo:
            self._owned = undo
            self._observer = observer or self._owned.enter_context(
                contextlib.closing(Observer(path.router))
            )
            # A raw socket sees what the receiver's firewall lets in, whoever listens.
            self._witness = self._open(path.receiver, socket.SOCK_RAW)
            self._witness.bind((flow.landing[0], 0))
            kind = {TCP: socket.SOCK_STREAM, UDP: socket.SOCK_DGRAM}.get(self._protocol)
            self._client = self._open(path.sender, kind or socket.SOCK_RAW)
            self._client.bind((flow.source, self._source_port if kind else 0))
            if kind and flow.listen:
                self._listen(self._open(path.receiver, kind))
            self._owned = undo.pop_all()

    def _open(self, machine: Machine, kind: int) -> socket.socket:
        end = self._owned.enter_context(machine.open_socket(self._family, kind, self._protocol))
        if self._flow.ipv6:
            end.setsockopt(socket.IPPROTO_IPV6, IPV6_TRANSPARENT, 1)
            end.setsockopt(socket.IPPROTO_IPV6, IPV6_FLOWINFO_SEND, 1)
            end.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_TCLASS, self._flow.dscp << 2)
        else:
            end.setsockopt(socket.IPPROTO_IP, socket.IP_TRANSPARENT, 1)
            end.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, self._flow.dscp << 2)
        if kind == socket.SOCK_STREAM:
            # Closing resets, so nothing is left to retransmit during the next flow.
            end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            end.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        else:
            end.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 4 << 20)
            if not self._flow.ipv6:
                end.setsockopt(socket.IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DONT)
        return end

    def _listen(self, end: socket.socket) -> None:
        try:
            end.bind(self._flow.landing)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return  # a daemon has the port; the witness still sees what arrives
        if self._protocol == TCP:
            end.listen()
            self._listener = end
        else:
            self._server = end

    def close(self) -> None:
        self._owned.close()

    @contextlib.contextmanager
    def _trying(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in UNDELIVERABLE:
                raise
            self._refused |= error.errno == errno.ECONNREFUSED

    def _watch(self) -> None:
        """Note who has sent ESP, and who has sent this flow in clear."""
        ports = {self._flow.port, self._flow.landing[1]} if self._protocol == TCP else set()
        for packet in self._observer.tap.drain():
            if packet.is_esp:
                self._esp.add(packet.interface)
            elif self._token in packet.payload or (
                packet.protocol == TCP and ports.intersection(packet.ports)
            ):
                self._clear.add(packet.interface)

    def _happens(self, event: Callable[[], bool]) -> bool:
        if event():
            return True
        self._observer.settle()
        self._watch()
        # Ciphers may finish in a worker thread, out of the backlog's order.
        deadline = time.monotonic() + (CRYPTO_PATIENCE if self._esp else 0)
        while not (happened := event()) and time.monotonic() < deadline:
            time.sleep(CRYPTO_PATIENCE / 5)
        return happened

    def _received(self, end: socket.socket) -> list[bytes]:
        messages = []
        with self._trying():
            while True:
                data, sender = end.recvfrom(1 << 17)
                if not data and end.type == socket.SOCK_STREAM:
                    break
                if end is self._server and self._protocol == UDP:
                    self._reply_to = sender
                has_header = end.type == socket.SOCK_RAW and not self._flow.ipv6
                messages.append(data[(data[0] & 15) * 4 :] if has_header else data)
        return messages

    def _witnessed(self) -> bool:
        port = self._flow.landing[1].to_bytes(2)
        return any(
            data[2:4] == port if self._protocol == TCP else self._token in data
            for data in self._received(self._witness)
        )

    def _hears(self, end: socket.socket | None) -> bool:
        reply = ECHO_REPLY.get(self._protocol)
        return end is not None and any(
            self._token in data and reply in (None, data[0]) for data in self._received(end)
        )

    def _accepted(self) -> bool:
        if self._listener and not self._server:
            with self._trying():
                self._server = self._owned.enter_context(self._listener.accept()[0])
                self._server.setblocking(False)
        return self._server is not None

    def _connect(self) -> None:
        if not self._connected:
            with self._trying():
                label = (self._flow.label, 0) if self._flow.ipv6 else ()
                self._connected = self._protocol == TCP
                self._client.connect((self._flow.destination, self._flow.port, *label))
                self._connected = True

    def _speak(self) -> None:
        message = self._payload
        if self._protocol in ECHO_REQUEST:
            kind = bytes([ECHO_REQUEST[self._protocol], 0])
            rest = struct.pack("!HH", self._source_port, 1) + message
            message = kind + _checksum(kind + rest) + rest
        if self._connected:
            with self._trying():
                self._client.send(message)

    def _speak_back(self) -> None:
        assert self._server
        with self._trying():
            if self._reply_to:
                self._server.sendto(self._payload, self._reply_to)
            else:
                self._server.send(self._payload)

    def _begin(self) -> None:
        pin()
        self._received(self._witness)
        if self._connected:
            self._received(self._client)
        self._esp, self._refused = set(), False

    def _outcome(self, delivered: bool, replied: bool) -> Outcome:
        self._watch()
        clear, self._clear = frozenset(self._clear), set()
        return Outcome(delivered, replied, self._refused, frozenset(self._esp), clear)

    def send(self) -> Outcome:
        """Send from the source, and let the destination answer."""
        self._begin()
        self._connect()
        if self._protocol == TCP and not self._server:
            arrived = self._happens(self._witnessed)
            if not arrived or not self._happens(self._accepted):
                self._received(self._client)
                return self._outcome(arrived, replied=False)
        self._speak()
        if self._server:
            delivered = self._happens(lambda: self._hears(self._server))
            if delivered:
                self._speak_back()
        else:
            delivered = self._happens(self._witnessed)
        replied = delivered and self._happens(lambda: self._hears(self._client))
        return self._outcome(delivered, replied)

    def send_back(self) -> Outcome:
        """Send from the destination, which must have heard from the source before."""
        if not self._server or not (self._protocol == TCP or self._reply_to):
            raise LabError("the destination has not heard of this flow, so it cannot send back")
        self._begin()
        self._speak_back()
        return self._outcome(self._happens(lambda: self._hears(self._client)), replied=False)

    def transfer(self, size: int, timeout: float) -> Transfer:
        """Send `size` bytes over TCP, or as many as get through in time."""
        start = time.monotonic()
        opening = self.send()
        self._esp, self._clear = set(opening.esp), set(opening.clear)
        block = memoryview(self._token * 8192)
        sent = received = 0
        while self._server and received < size and time.monotonic() < start + timeout:
            writing = [self._client] if sent < size else []
            if select.select([self._server], writing, [], 0.1)[1]:
                with self._trying():
                    sent += self._client.send(block[: size - sent])
            received += sum(map(len, self._received(self._server)))
            self._received(self._witness)
            self._watch()
        seconds = time.monotonic() - start
        return Transfer(received, seconds, frozenset(self._esp), frozenset(self._clear))


def probe(paths: Sequence[Path]) -> list[Outcome]:
    """Try each flow once. They go one at a time, so that ESP can be put down to its flow."""
    if not paths:
        return []
    outcomes = []
    with contextlib.closing(Observer(paths[0].router)) as observer:
        for path in paths:
            with contextlib.closing(Conversation(path, observer)) as conversation:
                outcomes.append(conversation.send())
            if path.flow.protocol == TCP:
                observer.settle()
            list(observer.tap.drain())
    return outcomes


class Stream:
    """Keeps one flow going in the background."""

    def __init__(self, path: Path, rate: float) -> None:
        self._conversation = Conversation(path)
        self._counts = Counts()
        self._failure: Exception | None = None
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(1 / rate,), daemon=True)
        self._thread.start()

    def _run(self, interval: float) -> None:
        deadline = time.monotonic() + LONGEST_STREAM
        try:
            while not self._stopping.wait(interval):
                if time.monotonic() > deadline:
                    raise LabError(f"a stream lasts at most {LONGEST_STREAM} s")
                self._count(self._conversation.send())
        except Exception as error:
            self._failure = error

    def _count(self, outcome: Outcome) -> None:
        with self._lock:
            self._counts.sent += 1
            self._counts.delivered += outcome.delivered
            self._counts.replied += outcome.replied
            self._counts.esp += bool(outcome.esp)
            self._counts.clear += bool(outcome.clear)

    def counts(self) -> Counts:
        if self._failure:
            raise self._failure
        with self._lock:
            return replace(self._counts)

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._conversation.close()
