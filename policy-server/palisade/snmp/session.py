"""SNMPv3 requests and responses, over a socket for each gateway.

An answer counts only if it bears the random IDs of a request that still waits, so an old one cannot
be replayed. That is why a boot counter that goes backwards need not end the conversation.
"""

import asyncio
import secrets
import socket
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from palisade.errors import printable, quote
from palisade.snmp import codec, message
from palisade.snmp.errors import CredentialsError, GatewayError, MalformedError, UnreachableError
from palisade.snmp.message import Message
from palisade.snmp.usm import Credentials

PATIENCE = (0.5, 1.0, 1.5, 2.0)
"""Seconds to wait after each sending of a request."""

_STATUSES = (
    *("noError", "tooBig", "noSuchName", "badValue", "readOnly", "genErr", "noAccess"),
    *("wrongType", "wrongLength", "wrongEncoding", "wrongValue", "noCreation"),
    *("inconsistentValue", "resourceUnavailable", "commitFailed", "undoFailed"),
    *("authorizationError", "notWritable", "inconsistentName"),
)
_NO_PRIVACY, _OUT_OF_TIME, _UNKNOWN_USER, _UNKNOWN_ENGINE, _WRONG_DIGEST, _UNDECIPHERABLE = (
    codec.encode_oid((1, 3, 6, 1, 6, 3, 15, 1, 1, number, 0)) for number in range(1, 7)
)  # the counters of usmStats, one of which a report names
_LARGEST_DATAGRAM = 65_535
_LATEST_TIME = (1 << 31) - 1


def format_endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class Response(NamedTuple):
    status: str  # noError, or the name of the error
    varbinds: bytes


@dataclass
class Clock:
    """An snmpd's, which its requests must show, and the size that they must keep to."""

    boots: int = 0
    most_boots: int = 0
    max_size: int = _LARGEST_DATAGRAM
    started: float = field(default_factory=time.monotonic)

    def set(self, answer: Message) -> None:
        self.boots, self.started = answer.boots, time.monotonic() - answer.time
        self.max_size = answer.max_size
        if answer.level != message.OPEN:
            self.most_boots = max(self.most_boots, answer.boots)

    @property
    def seconds(self) -> int:
        return min(int(time.monotonic() - self.started), _LATEST_TIME)


class _Call:
    """A request. Each sending has a message ID of its own, and an answer to any of them will do."""

    def __init__(self, level: int, *, wary: bool = False) -> None:
        self.id, self.level, self.wary = secrets.randbits(31), level, wary
        self.message_ids: set[int] = set()
        self.answer: Message | OSError | None = None
        self.hearsay: Message | None = None
        self.woken = asyncio.Event()

    def offer(self, answer: Message) -> bool:
        """A report may be open, since snmpd cannot sign for a user whom it does not know.

        But anyone on the path could send that, or damage one copy of a request that takes effect.
        So a `wary` call believes it only if no authentic answer comes.
        """
        echoes = (answer.request_id, answer.level) == (self.id, self.level)
        fits = answer.id in self.message_ids and (echoes or answer.kind == codec.REPORT)
        if fits and self.wary and answer.level == message.OPEN:
            self.hearsay = answer
        elif fits and self.answer is None:
            self.answer = answer
            self.woken.set()
        return fits


class Manager:
    """Serves one operation on any number of gateways, and remembers their clocks."""

    def __init__(self) -> None:
        self._clocks: dict[bytes, Clock] = {}

    def knows(self, engine_id: bytes) -> bool:
        """Whether it has given an authentic answer, so that it needs no discovery."""
        return engine_id in self._clocks

    @asynccontextmanager
    async def session(self, host: str, port: int) -> AsyncIterator["Session"]:
        endpoint, loop = printable(format_endpoint(host, port)), asyncio.get_running_loop()
        try:
            link = await _connect(host, port)
        except OSError as error:
            raise UnreachableError(
                f"cannot reach {endpoint}: {error.strerror}.\nCheck the address and the route."
            ) from None
        with link:
            session = Session(link, endpoint, self._clocks)
            loop.add_reader(link.fileno(), session.receive)
            try:
                yield session
            finally:
                loop.remove_reader(link.fileno())


async def _connect(host: str, port: int) -> socket.socket:
    kind: dict[str, Any] = {"type": socket.SOCK_DGRAM}
    try:
        found = socket.getaddrinfo(host, port, flags=socket.AI_NUMERICHOST, **kind)
    except socket.gaierror:  # a name, whose look-up takes a thread
        found = await asyncio.get_running_loop().getaddrinfo(host, port, **kind)
    *others, last = found
    for family, *_, address in others:
        with suppress(OSError):
            return _socket_to(family, address)
    return _socket_to(last[0], last[-1])


def _socket_to(family: int, address: Any) -> socket.socket:
    link = socket.socket(family, socket.SOCK_DGRAM)
    try:
        link.setblocking(False)
        link.connect(address)
    except OSError:
        link.close()
        raise
    return link


class Session:
    """A conversation with one snmpd: `discover`, `sign_in`, and then `request`."""

    def __init__(self, link: socket.socket, endpoint: str, clocks: dict[bytes, Clock]) -> None:
        self.endpoint = endpoint
        self.clock = Clock()
        self.accepted = False  # snmpd is known to have the keys of the last `sign_in`
        self._link = link
        self._clocks = clocks
        self._credentials: Credentials | None = None
        self._calls: list[_Call] = []

    async def discover(self) -> bytes:
        """Ask snmpd for its engine ID."""
        answer = await self._call(_Call(message.OPEN), b"", PATIENCE)
        if isinstance(answer, OSError):
            raise UnreachableError(
                f"cannot reach {self.endpoint}: {answer.strerror}.\n"
                "Check that snmpd runs there, and that its agentaddress includes this address."
            )
        if answer is None:
            raise self.silence()
        self.clock.set(answer)
        return answer.engine_id

    def sign_in(self, credentials: Credentials) -> None:
        self._credentials, self.accepted = credentials, False
        self.clock = self._clocks.get(credentials.engine_id, self.clock)

    async def request(
        self,
        kind: int,
        varbinds: bytes,
        waits: Sequence[float] = PATIENCE,
        *,
        repetitions: int = 0,
        non_repeaters: int = 0,
        encrypted: bool = True,
    ) -> Response | None:
        """Send once for each of `waits`, until any sending is answered. None if none is."""
        for again in False, True:
            call = _Call(message.ENCRYPTED if encrypted else message.SIGNED, wary=self.accepted)
            pdu = message.pdu(kind, call.id, varbinds, repetitions, non_repeaters)
            answer = await self._call(call, pdu, waits)
            if not isinstance(answer, Message):
                break
            if answer.kind == codec.RESPONSE:
                known = 0 <= answer.status < len(_STATUSES)
                return Response(_STATUSES[answer.status] if known else "genErr", answer.varbinds)
            counters = codec.decode_varbinds(answer.varbinds)
            counter = counters[0].oid if counters else b""
            if again or counter != _OUT_OF_TIME:  # that report has set our clock
                raise self._explain(counter)
        return None

    def silence(self) -> UnreachableError:
        return UnreachableError(
            f"no answer from {self.endpoint}.\n"
            "Check that the gateway is up, that snmpd runs, and that this host is among the "
            "agent's --manager addresses."
        )

    def wrong_privacy(self) -> CredentialsError:
        return CredentialsError(
            f"snmpd at {self.endpoint} answers only requests that are not encrypted.\n"
            "Check the privacy passphrase and protocol. If they are right, the agent may hang."
        )

    def receive(self) -> None:
        try:
            answer = message.decode(self._link.recv(_LARGEST_DATAGRAM), self._credentials)
        except (MalformedError, BlockingIOError):
            return
        except OSError as error:
            self._fail(error)
            return
        if any(call.offer(answer) for call in self._calls) and answer.level != message.OPEN:
            self.accepted = True
            self.clock.set(answer)
            self._clocks[answer.engine_id] = self.clock

    async def _call(
        self, call: _Call, pdu: bytes, waits: Sequence[float]
    ) -> Message | OSError | None:
        self._calls.append(call)
        try:
            for wait in waits:
                self._send(call, pdu)
                timer = asyncio.get_running_loop().call_later(wait, call.woken.set)
                try:
                    await call.woken.wait()
                finally:
                    timer.cancel()
                if call.answer is None:
                    self.receive()  # work for another gateway may have held the loop meanwhile
                if call.answer is not None:
                    break
                call.woken.clear()
            return call.answer or call.hearsay
        finally:
            self._calls.remove(call)

    def _send(self, call: _Call, pdu: bytes) -> None:
        call.message_ids.add(number := secrets.randbits(31))
        if self._credentials is None:
            datagram = message.encode_probe(number)
        else:
            clock = self.clock.boots, self.clock.seconds
            datagram = message.encode(number, call.level, self._credentials, *clock, pdu)
        try:
            self._link.send(datagram)
        except BlockingIOError:  # as good as lost on the way
            pass
        except OSError as error:
            self._fail(error)

    def _fail(self, error: OSError) -> None:
        # Later on, a closed port may be snmpd restarting, which is worth waiting for.
        if self._credentials is None:
            for call in self._calls:
                call.answer = error
                call.woken.set()

    def _explain(self, counter: bytes) -> GatewayError:
        snmpd = f"snmpd at {self.endpoint}"
        user = quote(self._credentials.user if self._credentials else "")
        if counter == _UNKNOWN_USER:
            return CredentialsError(f"{snmpd} has no user {user}.\nCheck its createUser line.")
        if counter == _WRONG_DIGEST:
            return CredentialsError(
                f"{snmpd} does not accept the signature of {user}.\n"
                "Check the authentication passphrase and protocol."
            )
        if counter == _UNDECIPHERABLE:
            return self.wrong_privacy()
        if counter == _NO_PRIVACY:
            return CredentialsError(
                f"{snmpd} has no privacy key for {user}.\nAdd AES to its createUser line."
            )
        if counter == _UNKNOWN_ENGINE:
            return CredentialsError(
                f"{snmpd} has another engine ID than a moment ago.\n"
                "If it was reinstalled, run `palisade gateway remove`, and add it again."
            )
        if counter == _OUT_OF_TIME:
            return GatewayError(
                f"{snmpd} finds every request out of date, at a boot counter of "
                f"{self.clock.boots:,}.\nCheck that no clone of it answers at the same address."
            )
        return GatewayError(f"{snmpd} refused a request.\nSee its log.")
