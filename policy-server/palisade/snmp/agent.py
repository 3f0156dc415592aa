"""Reading a gateway's agent, and changing it exactly once over a network that loses datagrams."""

import asyncio
import secrets
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from itertools import cycle
from typing import Any, NamedTuple, TypeVar

from palisade import mib
from palisade.errors import printable
from palisade.rows import BINDING_COLUMNS, BINDINGS, WEAK_ALGORITHMS, Key, Row, Rows
from palisade.snmp import codec, varbinds
from palisade.snmp.codec import VarBind
from palisade.snmp.errors import (
    AgentAbsentError,
    CredentialsError,
    GatewayError,
    MalformedError,
    UnreachableError,
)
from palisade.snmp.key_change import sign_in
from palisade.snmp.session import PATIENCE, Manager, Response, Session
from palisade.snmp.usm import Credentials
from palisade.snmp.varbinds import DEFAULTS, OIDS, SCALAR_INDEX

# Sizes are of encoded varbinds. AgentX takes at most four times as much, and 64 KiB is its limit.
LARGEST_PDU = 15_000
SMALLEST_PDU = 900  # with all headers, this needs no fragments on any IPv6 path

_AGENTX_GROWTH = 4
_GUARDS = 100  # the size of a SET's serial, tag and timer
_SET_WAIT = 1.0
_LONGEST_SET = 60.0
_SET_ATTEMPTS = 6
_AFTERMATH = ("palisadeChangeSerial", "palisadeChangeTag", "palisadeLastError")
_BUSY = (1.0, 1.0, 2.0, 2.0, 4.0, 5.0, 5.0)  # snmpd answers nothing while a SET is in progress
_TYPICAL_VARBIND = 50
_MAX_ROWS = 2_000_000
_PAUSE = 0.25  # before asking again for an agent that is absent
_WITHOUT_AGENT = ("genErr", "notWritable", "noCreation")  # what snmpd then makes of a SET
# While the agent is away, snmpd passes over its tables as if they were empty. The successor of this
# OID, asked for in the same request, tells the two apart.
_WITNESS = OIDS["palisadeVersion"]

T = TypeVar("T")


def next_serial(serial: int) -> int:
    return (serial + 1) % (1 << 31)


class ShrunkError(Exception):
    """`pdu_size` has become smaller, so what is still to be sent must be planned again."""


class OvertakenError(GatewayError):
    """Another SET took effect since the gateway was read."""

    def __init__(self, *, by_us: bool = False) -> None:
        super().__init__(
            "something else changed the gateway meanwhile, so the work stopped there.\n"
            "Run the command again once the other change is done."
        )
        self.by_us = by_us  # by another SET of ours, so it is safe to read again and go on


class Head(NamedTuple):
    """Where a gateway's history stands."""

    serial: int
    digest: bytes
    fault: str
    ike_daemon: bool
    unconfirmed: bool | None = False  # its confirm timer runs; None if the agent has none


@asynccontextmanager
async def connect(
    manager: Manager, host: str, port: int, credentials: Credentials, patience: float = 0.0
) -> AsyncIterator["Agent"]:
    """Whatever finds snmpd or the agent absent is tried again, for `patience` seconds.

    Patience is for a gateway that has just answered, and whose keys are thus known to work.
    """
    async with manager.session(host, port) as session:
        known = manager.knows(credentials.engine_id)
        engine_id = credentials.engine_id if known else await _persist(session.discover, patience)
        if engine_id != credentials.engine_id:
            raise CredentialsError(
                f"snmpd at {session.endpoint} has the engine ID {engine_id.hex()}, but this "
                f"gateway had {credentials.engine_id.hex()}.\n"
                "If it was reinstalled, run `palisade gateway remove`, and add it again."
            )
        await sign_in(session, credentials)
        session.accepted |= patience > 0
        yield Agent(session, patience)


async def _persist(attempt: Callable[[], Awaitable[T]], seconds: float) -> T:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return await attempt()
        except (UnreachableError, AgentAbsentError):
            if time.monotonic() >= deadline:
                raise
        await asyncio.sleep(_PAUSE)


class Agent:
    def __init__(self, session: Session, patience: float = 0.0) -> None:
        self.pdu_size = LARGEST_PDU
        self.pdus_sent = 0
        self.steady = True  # no SET has gone wrong, so it may pay to have two in flight
        self._session = session
        self._patience = patience
        self._author = secrets.token_bytes(8)
        self._losses = 0
        self._has_answered = patience > 0  # only one that has is worth waiting for

    @property
    def session(self) -> Session:
        """For requests to snmpd itself."""
        return self._session

    @property
    def boots(self) -> int:
        """snmpd's boot counter."""
        return self._session.clock.boots

    @property
    def most_boots(self) -> int:
        """The highest that it has been during this operation."""
        return self._session.clock.most_boots

    async def get(
        self, *names: str, waits: Sequence[float] = PATIENCE, optional: Sequence[str] = ()
    ) -> Row:
        """The values of scalars, all of one moment. An older agent may lack the `optional`."""
        required, names = len(names), (*names, *optional)
        oids = [OIDS[name] + SCALAR_INDEX for name in names]
        found = await self._read(codec.GET, oids, waits, required=required)
        if len(found) != len(names):
            raise MalformedError("it has the wrong number of varbinds")
        return {
            name: varbinds.decode_value(mib.OBJECTS[name], varbind)
            for name, varbind in zip(names, found, strict=True)
            if varbind.tag < codec.NO_SUCH_OBJECT
        }

    async def head(self) -> Head:
        names = "palisadeChangeSerial", "palisadeDigest", "palisadeFault", "palisadeIkeDaemon"
        values: dict[str, Any] = await self.get(*names, optional=["palisadeConfirmState"])
        timer = values.pop("palisadeConfirmState", None)
        serial, digest, fault, ike_daemon = values.values()
        unconfirmed = None if timer is None else timer == "pending"
        return Head(serial, digest, printable(fault), ike_daemon == "connected", unconfirmed)

    async def walk(self, table: mib.Table, columns: Sequence[mib.Object] = ()) -> Rows:
        """The rows of a table, with all its columns unless some are given.

        A table that nothing serves is empty. To be sure of the agent's, use `table`.
        """
        return await self._walk(table, columns, [])

    async def _walk(
        self, table: mib.Table, columns: Sequence[mib.Object], witnesses: list[bytes]
    ) -> Rows:
        rows: defaultdict[bytes, Row] = defaultdict(dict)
        cursors = {column: codec.encode_oid(column.oid) for column in columns or table.columns}
        prefixes = dict(cursors)
        repetitions = 2  # what runs past the end of a small table is wasted
        while cursors:
            found = await self._read_on(witnesses, list(cursors.values()), repetitions)
            for column, varbind in zip(cycle(list(cursors)), found):
                prefix = prefixes[column]
                if varbind.tag == codec.END_OF_MIB_VIEW or not varbind.oid.startswith(prefix):
                    cursors.pop(column, None)
                elif column in cursors:
                    row = rows[varbind.oid[len(prefix) :]]
                    if column.name in row or len(rows) > _MAX_ROWS:
                        raise MalformedError(f"{table.name} has no end")
                    row[column.name] = varbinds.decode_value(column, varbind)
                    cursors[column] = varbind.oid
            repetitions = min(4 * repetitions, self.pdu_size)
        return {varbinds.decode_index(table, index): row for index, row in rows.items()}

    async def table(self, name: str, *columns: str) -> dict[Key, dict[str, Any]]:
        """A table of live state, without the rows that came or went while it was being read."""
        chosen = [mib.OBJECTS[column] for column in columns]
        rows = await self._walk(mib.TABLES[name], chosen, [_WITNESS])
        served = set().union(*rows.values())  # an older agent has fewer columns
        first = columns[0] if columns else mib.TABLES[name].columns[0].name
        return {key: row for key, row in rows.items() if first in row and len(row) == len(served)}

    async def interfaces(self) -> dict[str, int]:
        """The ifIndex of each name. snmpd answers this, and may be a few seconds behind."""
        rows = await self.walk(mib.INTERFACES)
        # A view may hide ifName. ifDescr is the same, but for a PCI card, where it is the model.
        return {
            str(row.get("ifName") or row.get("ifDescr")): int(key.instance[0])
            for key, row in rows.items()
        }

    async def read_bindings(self) -> Row:
        return _without_defaults(await self.get(*BINDING_COLUMNS))

    async def read_rows(self) -> Rows:
        """Every row that can be set. Secrets read as empty."""
        rows = {BINDINGS: await self.read_bindings()}
        if weak := _without_defaults(await self.get(optional=[WEAK_ALGORITHMS.table])):
            rows[WEAK_ALGORITHMS] = weak
        tables = {OIDS[table.status.name]: table for table in mib.TABLES.values() if table.status}
        del tables[OIDS["palisadeKeyRowStatus"]]  # the gateway's own keys are not policy
        statuses, at_once = list(tables), SMALLEST_PDU // (2 * _TYPICAL_VARBIND)
        for start in range(0, len(statuses), at_once):  # most tables are empty: ask many at once
            asked = statuses[start : start + at_once]
            _, *firsts = await self._read(codec.GET_NEXT, [_WITNESS, *asked], required=1)
            for status, first in zip(asked, firsts, strict=False):
                if first.oid.startswith(status) and first.oid != status:
                    table = tables[status]
                    settable = [column for column in table.columns if column.access == "write"]
                    rows |= await self._walk(table, settable, [_WITNESS])
        return {key: _without_defaults(row) for key, row in rows.items()}

    async def commit(
        self, serial: int, changes: bytes, *, behind: asyncio.Future[None] | None = None
    ) -> None:
        """Make encoded changes once, if the gateway is at `serial`.

        The serial makes a repeated SET harmless, and the tag tells whose SET took effect. A SET may
        be sent `behind` a commit that is still in flight, but only if it does no harm without that
        one, whose serial another manager's SET could take.
        """
        self.pdus_sent += 1
        number = self.pdus_sent
        tag = self._author + number.to_bytes(4)
        pdu = (
            varbinds.encode_value("palisadeChangeSerial", serial)
            + varbinds.encode_value("palisadeChangeTag", tag)
            + changes
        )
        self._check_size(len(pdu))
        for attempt in range(_SET_ATTEMPTS):
            response, (present, last_tag, reason) = await self._set(pdu, behind)
            if response and response.status == "noError":
                return
            self.steady = False
            shrunk = self._adapt(len(changes), response)
            if last_tag == tag:
                return
            if present != serial:
                ours = last_tag.startswith(self._author)
                raise OvertakenError(by_us=ours and (last_tag < tag or response is None))
            if shrunk:
                raise ShrunkError
            # The refusal may be due to a neighbour in flight, or to an agent that is back by now.
            crowded = behind or self.pdus_sent > number
            if response and (attempt or not (crowded or response.status in _WITHOUT_AGENT)):
                raise self._refusal(response, reason)
        raise GatewayError(
            f"snmpd at {self._session.endpoint} answers reads, but no SET.\n"
            "See its log, and the agent's."
        )

    def _check_size(self, size: int) -> None:
        """snmpd holds AgentX to its own limit too. Beyond that it never says tooBig, but hangs."""
        limit = self._session.clock.max_size
        room = limit // _AGENTX_GROWTH
        if size <= room:
            return
        if SMALLEST_PDU <= room - _GUARDS < self.pdu_size:
            self.pdu_size = room - _GUARDS
            raise ShrunkError
        raise GatewayError(
            f"snmpd at {self._session.endpoint} takes messages of only {limit:,} bytes, which is "
            "too few for this change.\nRemove sendMessageMaxSize from its configuration."
        )

    async def _set(
        self, pdu: bytes, behind: asyncio.Future[None] | None
    ) -> tuple[Response | None, tuple[Any, ...]]:
        """The response, if any; and unless that is a success, the serial, tag and last error."""
        answer = asyncio.create_task(self._session.request(codec.SET, pdu, [_LONGEST_SET]))
        try:
            if behind:
                await asyncio.shield(behind)
            await asyncio.wait([answer], timeout=_SET_WAIT)
            if answer.done() and (response := answer.result()) and response.status == "noError":
                return response, (None, None, None)
            # snmpd answers in order, so after this a response that has not come never will.
            state = await self.get(*_AFTERMATH, waits=_BUSY)
            return answer.result() if answer.done() else None, tuple(state.values())
        finally:
            answer.cancel()

    def _adapt(self, size: int, response: Response | None) -> bool:
        """Lower `pdu_size` if the fate of a SET of that size calls for it."""
        before = self.pdu_size
        if size <= SMALLEST_PDU:
            return False
        if response is None:
            self._losses += 1
            if self._losses > 1:  # perhaps the path drops fragments
                self.pdu_size = SMALLEST_PDU
        elif response.status == "tooBig":
            self.pdu_size = max(min(size, before) // 2, SMALLEST_PDU)
        return self.pdu_size < before

    async def _read_on(
        self, witnesses: list[bytes], oids: list[bytes], repetitions: int
    ) -> list[VarBind]:
        def fitting() -> int:
            return max(1, min(repetitions, self.pdu_size // _TYPICAL_VARBIND // len(oids)))

        asked, once, found = witnesses + oids, len(witnesses), []
        if self.pdu_size > SMALLEST_PDU:
            request = b"".join(map(codec.encode_varbind, asked))
            response = await self._session.request(
                codec.GET_BULK, request, PATIENCE[:3], repetitions=fitting(), non_repeaters=once
            )
            if response and response.status == "noError":
                found = codec.decode_varbinds(response.varbinds)
            else:
                self.pdu_size = SMALLEST_PDU
        if not (found and _are_served(witnesses, found)):
            found = await self._read(codec.GET_BULK, asked, PATIENCE, fitting(), required=once)
        if len(found) == once:
            raise MalformedError("it is empty")
        return found[once:]

    async def _read(
        self,
        kind: int,
        oids: list[bytes],
        waits: Sequence[float] = PATIENCE,
        repetitions: int = 0,
        required: int = 0,
    ) -> list[VarBind]:
        """Unless the first `required` have values, the agent is absent. Those are not repeated."""
        request = b"".join(map(codec.encode_varbind, oids))
        once = required if kind == codec.GET_BULK else 0

        async def attempt() -> list[VarBind]:
            response = await self._session.request(
                kind, request, waits, repetitions=repetitions, non_repeaters=once
            )
            if response is None:
                raise await self._diagnose_silence()
            self._has_answered = True
            if response.status == "genErr":
                raise self._absent()
            if response.status != "noError":
                raise self._refusal(response, "")
            found = codec.decode_varbinds(response.varbinds)
            if not found:
                raise MalformedError("it is empty")
            if not _are_served(oids[:required], found):
                raise self._absent()
            return found

        return await _persist(attempt, self._patience)

    async def _diagnose_silence(self) -> GatewayError:
        """Requests with no varbinds involve snmpd alone, and give nothing away in clear."""
        if await self._session.request(codec.GET, b"", PATIENCE[:1]):
            return self._absent()
        if await self._session.request(codec.GET, b"", PATIENCE[:1], encrypted=False):
            # That is refused at once, even while snmpd waits for the agent to finish a SET.
            return self._absent() if self._has_answered else self._session.wrong_privacy()
        return self._session.silence()

    def _absent(self) -> AgentAbsentError:
        return AgentAbsentError(
            f"snmpd at {self._session.endpoint} answers, but palisade-agent does not.\n"
            'Start the agent. Check that snmpd.conf has "master agentx", and that the user\'s view '
            "includes Palisade's objects."
        )

    def _refusal(self, response: Response, reason: str) -> GatewayError:
        if response.status in ("authorizationError", "noAccess"):
            return CredentialsError(
                f"snmpd at {self._session.endpoint} denies this user access ({response.status}).\n"
                'Give it an "rwuser USER priv" line in snmpd.conf.'
            )
        # The agent's reason is stale after an error that snmpd made up by itself.
        if not reason or response.status in ("genErr", "tooBig"):
            reason = "it gave no reason"
        effect = "Nothing of the refused request took effect."
        if response.status == "undoFailed":
            effect = "Part of the refused request may be in force."
        return GatewayError(
            f"the gateway refused ({response.status}): {printable(reason).rstrip('.')}.\n"
            f"See the agent's log. {effect}"
        )


def _are_served(oids: list[bytes], found: list[VarBind]) -> bool:
    return all(
        varbind.tag < codec.NO_SUCH_OBJECT and varbind.oid.startswith(oid)
        for oid, varbind in zip(oids, found, strict=False)
    )


def _without_defaults(row: Row) -> Row:
    return {name: value for name, value in row.items() if value != DEFAULTS[name]}
