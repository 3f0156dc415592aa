"""Steps as jobs on a real queue, with stand-ins for the conductor and the gateways."""

import asyncio
from contextlib import closing
from types import SimpleNamespace

import pytest
from psycopg_pool import AsyncConnectionPool
from sqlalchemy import select, text

from palisade.rows import BINDINGS
from palisade.services import Services
from palisade.services.deployments import changes, queue, workers
from palisade.services.deployments.steps import Order, Result, Step
from palisade.services.reports import GatewayChange
from palisade.snmp.usm import Credentials
from palisade_db import DatabaseError
from palisade_db.models.fleet import Errand

NAMES = "paris", "oslo", "rome"
STAGE = Order(Step.STAGE)


@pytest.fixture(scope="module")
def store(postgresql, tmp_path_factory):
    environ = {
        "PALISADE_DATA_DIR": str(tmp_path_factory.mktemp("data")),
        "PALISADE_DATABASE_URL": postgresql.new_database(),
    }
    with closing(Services.open(environ)) as services:
        for name in NAMES:
            keys = Credentials(name.encode(), "palisade", "sha256", "aes128", bytes(32), bytes(16))
            services.store.add_gateway(name, "127.0.0.1", 161, keys)
        queue.create(services.database)
        yield services.store


@pytest.fixture
def conduct(store, monkeypatch):
    """`run` gives the orders, and `step` takes them, one at a time."""

    def conduct(run, step):
        conductor = SimpleNamespace(run=lambda take: asyncio.wait_for(run(take), 20))
        planner = SimpleNamespace(store=store, gateways=store.gateways())
        workers.conduct(conductor, planner, SimpleNamespace(take=step), 1)

    monkeypatch.setattr(workers, "_JOBS_AT_ONCE", 1)
    return conduct


def test_a_confirmation_goes_before_a_switch_and_that_before_staging(conduct):
    given, taken = [Step.STAGE, Step.SWITCH, Step.CONFIRM], []

    async def run(take):
        await asyncio.gather(*map(take, NAMES, map(Order, given)))

    async def step(name, order):
        taken.append(order.step)
        return Result()

    conduct(run, step)
    assert taken == given[::-1]


def test_a_job_that_a_slow_worker_finishes_after_all_stops_nobody(store, conduct):
    async def run(take):
        for name in NAMES[:2]:
            assert await take(name, STAGE) == Result()

    async def step(name, order):
        with store.database.transaction() as session:
            session.execute(text(f"SET LOCAL search_path = {queue._schema()}"))
            session.execute(text("DELETE FROM procrastinate_jobs WHERE status = 'doing'"))
        return Result()

    conduct(run, step)


def test_a_name_that_is_not_utf8_does_not_leave_the_conductor_waiting(conduct):
    raw = b"caf\xe9".decode(errors="surrogateescape")
    described = changes._bound_by_scripts({BINDINGS: {"spdIngressPolicyGroupName": raw}})

    async def run(take):
        assert (await take("paris", STAGE)).change.unbound == (r"caf\udce9",)
        assert "a worker failed" in (await take("oslo", STAGE)).error

    async def step(name, order):
        return Result(change=GatewayChange(name, unbound=described if name == "paris" else (raw,)))

    conduct(run, step)


def test_a_halt_leaves_no_step_for_a_worker_to_take_later(store, conduct):
    begun, halted = asyncio.Event(), asyncio.Event()

    async def run(take):
        stagings = asyncio.gather(*(take(name, STAGE) for name in NAMES), return_exceptions=True)
        await begun.wait()
        stagings.cancel()
        halted.set()

    async def step(name, order):
        begun.set()
        await halted.wait()
        return Result()

    conduct(run, step)
    with store.database.reading() as session:
        assert session.scalars(select(Errand)).all() == []


def test_a_queue_that_cannot_be_connected_to_is_explained(store, monkeypatch):
    wait = AsyncConnectionPool.wait
    monkeypatch.setattr(AsyncConnectionPool, "wait", lambda pool, timeout: wait(pool, 0))
    with pytest.raises(DatabaseError, match=r"job queue .* pool initialization incomplete"):
        workers.work(store, lambda: pytest.fail("it became ready"))
