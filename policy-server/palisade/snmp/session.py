"""SNMPv3 requests and responses, through pysnmp's engine, over a socket for each gateway."""

import asyncio
import secrets
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple, cast

from pyasn1.error import PyAsn1Error
from pysnmp.entity import config
from pysnmp.entity.engine import SnmpEngine
from pysnmp.error import PySnmpError
from pysnmp.proto import errind, rfc1905
from pysnmp.proto.api import v2c

from palisade.errors import printable, quote
from palisade.snmp import codec
from palisade.snmp.errors import CredentialsError, GatewayError, UnreachableError
from palisade.snmp.usm import AUTH_PROTOCOLS, PRIV_PROTOCOLS, Credentials

PATIENCE = (0.5, 1.0, 1.5, 2.0)
"""Seconds to wait after each sending of a request."""

_SNMP_V3 = _USM = _AUTH_PRIV = 3
_AUTH_ONLY = 2
_UDP = config.SNMP_UDP_DOMAIN
_SENDING = threading.Lock()  # every pysnmp engine draws its AES salts from one counter


def format_endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class Response(NamedTuple):
    status: str  # noError, or the name of the error
    varbinds: bytes


class _Report(NamedTuple):
    indication: Any
    engine_id: bytes


_Answers = asyncio.Queue[Response | _Report | OSError]


class _Carrier:
    """Stands in for pysnmp's transport dispatcher. Its "addresses" are sessions.

    The clock never ticks, because sessions time their own requests.
    """

    def send_message(self, message: bytes, _domain: Any, session: "Session") -> None:
        session.transport.sendto(message)

    def get_timer_ticks(self) -> int:
        return 0

    def get_timer_resolution(self) -> float:
        return 1.0


class Manager:
    """One SNMP engine, for one operation on any number of gateways."""

    def __init__(self) -> None:
        self.engine = SnmpEngine()
        self.engine.transport_dispatcher = _Carrier()
        codec.install(self.engine)
        self.last_report: dict[str, Any] = {}
        self.engine.observer.register_observer(
            lambda _engine, _point, variables, _context: self.last_report.update(variables),
            "rfc3412.prepareDataElements:internal",
        )

    @asynccontextmanager
    async def session(self, host: str, port: int) -> AsyncIterator["Session"]:
        session = Session(self, printable(format_endpoint(host, port)))
        loop = asyncio.get_running_loop()
        try:
            await loop.create_datagram_endpoint(lambda: session, remote_addr=(host, port))
        except OSError as error:
            raise UnreachableError(
                f"cannot reach {session.endpoint}: {error.strerror}.\n"
                "Check the address and the route."
            ) from None
        try:
            yield session
        finally:
            session.transport.abort()


class Session(asyncio.DatagramProtocol):
    """A conversation with one snmpd: `discover`, `sign_in`, and then `request`."""

    transport: asyncio.DatagramTransport

    def __init__(self, manager: Manager, endpoint: str) -> None:
        self.endpoint = endpoint
        self.boots = self.most_boots = 0
        self._manager = manager
        self._credentials: Credentials | None = None
        self._discovery: _Answers = asyncio.Queue()

    async def discover(self) -> bytes:
        """Ask snmpd for its engine ID."""
        pdu = rfc1905.GetRequestPDU()
        v2c.apiPDU.set_defaults(pdu)
        for wait in PATIENCE:
            answer = await self._exchange(pdu, _AUTH_PRIV, self._discovery, wait)
            if isinstance(answer, _Report):
                return answer.engine_id
            if isinstance(answer, OSError):
                raise UnreachableError(
                    f"cannot reach {self.endpoint}: {answer.strerror}.\n"
                    "Check that snmpd runs there, and that its agentaddress includes this address."
                )
        raise self.silence()

    def sign_in(self, credentials: Credentials) -> None:
        self._credentials = credentials
        config.add_v3_user(
            self._manager.engine,
            credentials.user.encode(),
            AUTH_PROTOCOLS[credentials.auth_protocol],
            credentials.auth_key,
            PRIV_PROTOCOLS[credentials.priv_protocol],
            credentials.priv_key,
            securityEngineId=v2c.OctetString(credentials.engine_id),
            authKeyType=config.USM_KEY_TYPE_LOCALIZED,
            privKeyType=config.USM_KEY_TYPE_LOCALIZED,
        )

    async def request(
        self,
        kind: Any,
        varbinds: bytes,
        waits: Sequence[float] = PATIENCE,
        *,
        repetitions: int = 0,
        encrypted: bool = True,
    ) -> Response | None:
        """Send once for each of `waits`, until any sending is answered. None if none is."""
        pdu = codec.request(kind, secrets.randbits(31), varbinds, repetitions)
        level = _AUTH_PRIV if encrypted else _AUTH_ONLY
        answers: _Answers = asyncio.Queue()
        for wait in waits:
            answer = await self._exchange(pdu, level, answers, wait)
            if isinstance(answer, _Report) and answer.indication is errind.notInTimeWindow:
                answer = await self._exchange(pdu, level, answers, wait)  # it has set our clock
            if isinstance(answer, Response):
                return answer
            if isinstance(answer, _Report):
                raise self._explain(answer.indication)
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

    async def _exchange(
        self, pdu: Any, level: int, answers: _Answers, wait: float
    ) -> Response | _Report | OSError | None:
        user = self._credentials.user.encode() if self._credentials else b""
        engine = self._manager.engine
        with _SENDING:
            engine.message_dispatcher.send_pdu(
                *(engine, _UDP, self, _SNMP_V3, _USM, user, level, None, b"", 1, pdu),
                expectResponse=True,
                cbFun=self._answered,
                cbCtx=answers,
            )
        with suppress(TimeoutError):
            async with asyncio.timeout(wait):
                return await answers.get()
        # Work for another gateway may have held the loop while the answer waited.
        return None if answers.empty() else answers.get_nowait()

    def _answered(self, *arguments: Any) -> None:
        *_, pdu, status, _handle, answers = arguments
        if status:
            engine_id = bytes(self._manager.last_report["securityEngineId"])
            answers.put_nowait(_Report(status.get("errorIndication"), engine_id))
        else:
            answers.put_nowait(Response(pdu[1].prettyPrint(), bytes(pdu[3])))

    def _explain(self, indication: Any) -> GatewayError:
        snmpd = f"snmpd at {self.endpoint}"
        user = quote(self._credentials.user if self._credentials else "")
        if indication is errind.unknownUserName:
            return CredentialsError(f"{snmpd} has no user {user}.\nCheck its createUser line.")
        if indication is errind.wrongDigest:
            return CredentialsError(
                f"{snmpd} does not accept the signature of {user}.\n"
                "Check the authentication passphrase and protocol."
            )
        if indication is errind.decryptionError:
            return self.wrong_privacy()
        if indication is errind.unsupportedSecLevel:
            return CredentialsError(
                f"{snmpd} has no privacy key for {user}.\nAdd AES to its createUser line."
            )
        return GatewayError(f"{snmpd} refused a request: {indication}.\nSee its log.")

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.DatagramTransport, transport)

    def datagram_received(self, data: bytes, addr: Any) -> None:
        engine = self._manager.engine
        # pysnmp lets these escape for a datagram that is not SNMP.
        with suppress(PySnmpError, PyAsn1Error, TypeError, ValueError):
            engine.message_dispatcher.receive_message(engine, _UDP, self, data)

    def error_received(self, exc: Exception) -> None:
        # Later on, a closed port may be snmpd restarting, which is worth waiting for.
        if self._credentials is None and isinstance(exc, OSError):
            self._discovery.put_nowait(exc)
