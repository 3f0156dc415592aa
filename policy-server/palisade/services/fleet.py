"""Doing one job on many gateways at once."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from typing import NoReturn, TypeVar

from palisade.errors import PalisadeError, quote
from palisade.services.store import Enrolled
from palisade.snmp.agent import Agent, connect
from palisade.snmp.errors import GatewayError
from palisade.snmp.session import Manager

T = TypeVar("T")

# Waiting for a first answer costs only a socket, so dead gateways take none of the places at work.
_CALLING = 256
_WORKING = 20


class Visitor:
    """Shares the gateways' clocks, and the places at work, among the jobs of one event loop."""

    def __init__(self) -> None:
        self._manager = Manager()
        self._calling = asyncio.Semaphore(_CALLING)
        self._calling_urgently = asyncio.Semaphore(_CALLING)
        self._working = asyncio.Semaphore(_WORKING)

    @asynccontextmanager
    async def at(
        self, gateway: Enrolled, *, urgent: bool = False, patience: float = 0.0
    ) -> AsyncIterator[Agent]:
        """An `urgent` job is light and runs against a timer, so it queues behind no other kind."""
        address = gateway.host, gateway.port
        async with (
            self._calling_urgently if urgent else self._calling,
            connect(self._manager, *address, gateway.credentials, patience) as agent,
            nullcontext() if urgent else self._working,
        ):
            yield agent


def visit(
    gateways: Sequence[Enrolled],
    job: Callable[[Enrolled, Agent], Awaitable[T]],
    on_error: Callable[[Enrolled, GatewayError], T],
) -> list[T]:
    """The result for each gateway, in order. One that fails does not stop the others."""

    async def visit_all() -> list[T]:
        visitor = Visitor()

        async def visit_one(gateway: Enrolled) -> T:
            try:
                async with visitor.at(gateway) as agent:
                    return await job(gateway, agent)
            except GatewayError as error:
                return on_error(gateway, error)

        return await asyncio.gather(*map(visit_one, gateways))

    return asyncio.run(visit_all()) if gateways else []


def refuse(gateway: Enrolled, error: GatewayError) -> NoReturn:
    """For `visit`, where the one gateway's failure is the command's."""
    raise PalisadeError(f"gateway {quote(gateway.name)}: {error}")
