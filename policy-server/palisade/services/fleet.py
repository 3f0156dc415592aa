"""Doing one job on many gateways at once."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from palisade.services.store import Enrolled
from palisade.snmp.agent import Agent, connect
from palisade.snmp.errors import GatewayError
from palisade.snmp.session import Manager

T = TypeVar("T")

# Waiting for a first answer costs only a socket, so dead gateways take none of the places at work.
_CALLING = 256
_WORKING = 20


def visit(
    gateways: Sequence[Enrolled],
    job: Callable[[Enrolled, Agent], Awaitable[T]],
    on_error: Callable[[Enrolled, GatewayError], T],
) -> list[T]:
    """The result for each gateway, in order. One that fails does not stop the others."""

    async def visit_all() -> list[T]:
        manager = Manager()
        calling, working = asyncio.Semaphore(_CALLING), asyncio.Semaphore(_WORKING)

        async def visit_one(gateway: Enrolled) -> T:
            address = gateway.host, gateway.port
            try:
                async with (
                    calling,
                    connect(manager, *address, gateway.credentials) as agent,
                    working,
                ):
                    return await job(gateway, agent)
            except GatewayError as error:
                return on_error(gateway, error)

        return await asyncio.gather(*map(visit_one, gateways))

    return asyncio.run(visit_all()) if gateways else []
