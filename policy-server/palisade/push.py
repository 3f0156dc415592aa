"""Making one gateway's rows equal to its program, so that no packet meets half of it."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate

from palisade.compiler import Program, Renewal
from palisade.differ import Difference, Step, diff
from palisade.graph import Graph, unit_of
from palisade.rows import Change, Rows
from palisade.snmp.agent import LARGEST_PDU, Agent, Head, OvertakenError, ShrunkError, next_serial
from palisade.snmp.errors import GatewayError
from palisade.snmp.varbinds import encode_change, encode_value

Compile = Callable[[Graph, Renewal], Program]
Progress = Callable[[str], None]

_PROGRESS_INTERVAL = 1.0


@dataclass(frozen=True)
class Holding:
    """The rows that a gateway had when its history stood at `head`."""

    head: Head
    rows: Rows


@dataclass(frozen=True, eq=False)
class Plan:
    held: Graph
    program: Program
    difference: Difference

    def split(self) -> tuple[Difference, Difference]:
        """What no packet or peer can notice, and the rest, which begins with the new keys."""
        stage, live = self.difference.stage, self.held.live
        quiet = [step for step in stage if unit_of(step[0].key) not in live]
        keys = [step for step in stage if unit_of(step[0].key) in live]
        return Difference(quiet), replace(self.difference, stage=keys)


async def read(agent: Agent) -> Holding:
    """Walk the gateway."""
    head = await agent.head()
    rows = await agent.read_rows()
    if (await agent.head()).serial != head.serial:
        raise OvertakenError
    return Holding(head, rows)


def plan(rows: Rows, compile_: Compile, pdu_size: int) -> Plan:
    """The least change whose visible part fits one PDU."""
    held = Graph(rows)
    for renewal in Renewal:
        program = compile_(held, renewal)
        difference = diff(held, Graph(program.rows))
        if _fits(difference.switch, pdu_size):
            break
    else:
        if not _fits(difference.switch, LARGEST_PDU):
            raise GatewayError(
                "it has more per-interface bindings than one SET can remove.\n"
                "Destroy them, or run `palisade gateway release` first."
            )
    return Plan(held, program, difference)


def pack(difference: Difference, pdu_size: int) -> Iterator[tuple[Step, bytes]]:
    """The changes of each PDU, and their encoding.

    PDUs are atomic and sent in order, so phases may share one: a small change is a single PDU.
    """
    changes: Step = []
    encoded = bytearray()
    for step in (*difference.stage, difference.switch, *difference.sweep):
        more = b"".join(map(encode_change, step))
        if changes and len(encoded) + len(more) > pdu_size:
            yield changes, bytes(encoded)
            changes, encoded = [], bytearray()
        changes += step
        encoded += more
    if changes:
        yield changes, bytes(encoded)


class Push:
    """Follows a gateway's rows and serial from one PDU to the next.

    If it stops at any point, the gateway enforces all of its old policy or all of the new.
    """

    def __init__(
        self, holding: Holding, compile_: Compile, progress: Progress, ready: Plan | None = None
    ) -> None:
        """A plan that is `ready` must have been made for the same rows."""
        self.head = holding.head
        self.rows = dict(holding.rows)
        self.rows_sent = self.pdus_sent = 0
        self._compile = compile_
        self._progress = progress
        self._serial = holding.head.serial
        self._pdu_size = LARGEST_PDU
        self._total = 0
        self._reported = time.monotonic()
        self._in_flight: deque[tuple[asyncio.Task[None], Step]] = deque()
        self._replan(ready)

    async def stage(self, agent: Agent) -> None:
        """Create the rows that nothing uses yet."""
        await self._advance(agent, b"", only_quiet=True)

    async def finish(self, agent: Agent, confirm_within: int | None = None) -> None:
        """Send all the rest. With a time in seconds, the agent undoes it unless it is confirmed."""
        timer = encode_value("palisadeConfirmTimeout", confirm_within) if confirm_within else b""
        await self._advance(agent, timer, only_quiet=False)

    def _replan(self, ready: Plan | None = None) -> None:
        self.plan = ready or plan(dict(self.rows), self._compile, self._pdu_size)
        self._quiet, self._rest = self.plan.split()

    async def _advance(self, agent: Agent, timer: bytes, *, only_quiet: bool) -> None:
        agent.pdu_size = min(agent.pdu_size, self._pdu_size)
        while True:
            if agent.pdu_size < self._pdu_size:
                self._pdu_size = agent.pdu_size
                self._replan()
            try:
                await self._send(agent, Difference() if only_quiet else self._rest, timer)
            except ShrunkError:
                self._progress("large datagrams do not get through; sending smaller ones")
            except OvertakenError as error:
                if not error.by_us:
                    raise
                holding = await read(agent)
                self._serial, self.rows = holding.head.serial, holding.rows
                self._pdu_size = agent.pdu_size
                self._replan()
            else:
                break
        self._quiet = Difference()
        self.head = await agent.head()
        if self.head.serial != self._serial:
            raise OvertakenError

    async def _send(self, agent: Agent, rest: Difference, timer: bytes) -> None:
        """While staging, the next PDU waits at the gateway, which therefore never waits for us.

        What can be noticed leaves only when all before it is acknowledged. Each PDU from there on
        winds the timer up, so that a long sweep cannot use up the time to confirm.
        """
        pdu_size, serial = agent.pdu_size, self._serial
        difference = replace(rest, stage=self._quiet.stage + rest.stage)
        self._total = self.rows_sent + len(difference.changes)
        quiet = sum(map(len, self._quiet.stage))
        try:
            for changes, encoded in pack(difference, pdu_size):
                quiet -= len(changes)
                await self._settle(leaving=1 if quiet >= 0 and agent.steady else 0)
                if agent.pdu_size < pdu_size:
                    await self._settle(leaving=0)
                    raise ShrunkError
                behind = self._in_flight[-1][0] if self._in_flight else None
                pdu = encoded if quiet >= 0 else timer + encoded
                commit = asyncio.create_task(agent.commit(serial, pdu, behind=behind))
                self._in_flight.append((commit, changes))
                serial = next_serial(serial)
            await self._settle(leaving=0)
        finally:
            abandoned = [commit for commit, _ in self._in_flight]
            self._in_flight.clear()
            for commit in abandoned:
                commit.cancel()
            await asyncio.gather(*abandoned, return_exceptions=True)

    async def _settle(self, leaving: int) -> None:
        while len(self._in_flight) > leaving:
            commit, changes = self._in_flight.popleft()
            await commit
            self._serial = next_serial(self._serial)
            self.rows_sent += len(changes)
            self.pdus_sent += 1
            for key, _, after in changes:
                if after is None:
                    del self.rows[key]
                else:
                    self.rows[key] = after
            if time.monotonic() - self._reported > _PROGRESS_INTERVAL:
                self._reported = time.monotonic()
                self._progress(f"{self.rows_sent:,} of {self._total:,} rows")


def _fits(changes: Iterable[Change], size: int) -> bool:
    return all(total <= size for total in accumulate(map(len, map(encode_change, changes))))
