"""Making one gateway's rows equal to its program, so that no packet meets half of it."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from palisade.compiler import Program, Renewal
from palisade.differ import Difference, Step, diff
from palisade.graph import Graph
from palisade.rows import Change, Rows
from palisade.snmp.agent import LARGEST_PDU, Agent, Head, OvertakenError, ShrunkError, next_serial
from palisade.snmp.errors import GatewayError
from palisade.snmp.varbinds import encode_change

Compile = Callable[[Graph, Renewal], Program]
Progress = Callable[[str], None]

_PROGRESS_INTERVAL = 1.0


@dataclass(frozen=True)
class Holding:
    """The rows that a gateway had when its history stood at `head`."""

    head: Head
    rows: Rows


@dataclass(frozen=True)
class Plan:
    held: Graph
    program: Program
    difference: Difference


class Outcome(NamedTuple):
    plan: Plan
    holding: Holding
    rows_sent: int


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


async def push(agent: Agent, holding: Holding, compile_: Compile, progress: Progress) -> Outcome:
    """If this stops at any point, the gateway enforces all of its old policy or all of the new."""
    sender = _Sender(agent, holding, progress)
    while True:
        current = plan(dict(sender.rows), compile_, agent.pdu_size)
        try:
            await sender.send(current.difference)
        except ShrunkError:
            progress("large datagrams do not get through; sending smaller ones")
        except OvertakenError as error:
            if not error.by_us:
                raise
            holding = await read(agent)
            sender.serial, sender.rows = holding.head.serial, holding.rows
        else:
            head = await agent.head()
            if head.serial != sender.serial:
                raise OvertakenError
            return Outcome(current, Holding(head, sender.rows), sender.sent)


class _Sender:
    """Follows the gateway's rows and serial from one PDU to the next."""

    def __init__(self, agent: Agent, holding: Holding, progress: Progress) -> None:
        self.serial = holding.head.serial
        self.rows = dict(holding.rows)
        self.sent = 0
        self._agent = agent
        self._progress = progress
        self._total = 0
        self._reported = time.monotonic()
        self._in_flight: deque[tuple[asyncio.Task[None], Step]] = deque()

    async def send(self, difference: Difference) -> None:
        """While staging, the next PDU waits at the gateway, which therefore never waits for us.

        The switch leaves only when all before it is acknowledged, and the sweep after that.
        """
        agent, pdu_size, serial = self._agent, self._agent.pdu_size, self.serial
        self._total = self.sent + len(difference.changes)
        to_stage = sum(map(len, difference.stage))
        try:
            for changes, encoded in pack(difference, pdu_size):
                to_stage -= len(changes)
                await self._settle(leaving=1 if to_stage >= 0 and agent.steady else 0)
                if agent.pdu_size < pdu_size:
                    await self._settle(leaving=0)
                    raise ShrunkError
                behind = self._in_flight[-1][0] if self._in_flight else None
                commit = asyncio.create_task(agent.commit(serial, encoded, behind=behind))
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
            self.serial = next_serial(self.serial)
            self.sent += len(changes)
            for key, _, after in changes:
                if after is None:
                    del self.rows[key]
                else:
                    self.rows[key] = after
            if time.monotonic() - self._reported > _PROGRESS_INTERVAL:
                self._reported = time.monotonic()
                self._progress(f"{self.sent:,} of {self._total:,} rows")


def _fits(changes: Iterable[Change], size: int) -> bool:
    return all(total <= size for total in accumulate(map(len, map(encode_change, changes))))
