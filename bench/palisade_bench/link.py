"""The policy server's SNMP client, without the rest of the server."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

from palisade import mib
from palisade.rows import Rows
from palisade.snmp.agent import Agent, Head, connect, next_serial
from palisade.snmp.session import Manager
from palisade.snmp.usm import Credentials, Login
from palisade_bench import pdus
from palisade_lab import Gateway
from palisade_lab.gateway import STATE_DIR
from palisade_lab.relay import LOOPBACK

T = TypeVar("T")


@dataclass(frozen=True)
class Link:
    """Each call is a new session, which begins with discovery, as a command's would."""

    host: str
    port: int
    credentials: Credentials

    @classmethod
    def to(cls, gateway: Gateway) -> Self:
        async def discover() -> bytes:
            async with Manager().session(LOOPBACK, gateway.relay.port) as session:
                return await session.discover()

        login = Login(gateway.user, gateway.auth_pass.encode(), gateway.priv_pass.encode())
        return cls(LOOPBACK, gateway.relay.port, login.localize(asyncio.run(discover())))

    def timed(self, job: Callable[[Agent], Awaitable[T]]) -> tuple[float, T]:
        async def visit() -> tuple[float, T]:
            start = time.perf_counter()
            async with connect(Manager(), self.host, self.port, self.credentials) as agent:
                outcome = await job(agent)
            return time.perf_counter() - start, outcome

        return asyncio.run(visit())

    def ask(self, job: Callable[[Agent], Awaitable[T]]) -> T:
        return self.timed(job)[1]

    def head(self) -> Head:
        return self.ask(Agent.head)

    def rows(self) -> Rows:
        return self.ask(Agent.read_rows)

    def count(self, table: str) -> int:
        found = mib.TABLES[table]
        return len(self.ask(lambda agent: agent.walk(found, found.columns[-1:])))

    def send(self, encoded: Sequence[bytes]) -> float:
        """The seconds until the last SET is acknowledged."""

        async def commit(agent: Agent) -> None:
            serial = (await agent.head()).serial
            for pdu in encoded:
                await agent.commit(serial, pdu)
                serial = next_serial(serial)

        return self.timed(commit)[0]

    def set(self, instance: str, value: int | str) -> None:
        self.send([pdus.varbind(instance, value)])


def renew(gateway: Gateway, link: Link) -> None:
    """Leaves a lab's gateway with a new agent, no rows and no rules."""
    link.set("palisadeRelease.0", "release")
    gateway.agent.stop()
    gateway.run(["rm", "-r", STATE_DIR])
    gateway.agent.start()
