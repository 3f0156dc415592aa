"""Servers and workers that die in the middle of a deployment."""

import asyncio
import signal
import subprocess
import sys
import threading
from contextlib import closing

import pytest
from procrastinate.exceptions import ConnectorException
from procrastinate.manager import JobManager

from palisade.rows import SECRET_COLUMN
from palisade.services import Options, Services
from palisade.services.deployments import queue, workers
from palisade.services.deployments.conductor import Conductor
from palisade.services.deployments.planning import Planner
from palisade.services.deployments.service import quietly
from palisade.services.deployments.steps import Order, Step, Steps
from palisade_db import DatabaseError
from palisade_lab import eventually, postgres

from ..server.support import policy, rule
from .support import BOTH, FOUR, NEW, OLD, PAIR

# The command, killed when paris has been through a step and oslo has not.
DYING = """
import asyncio, os, sys
from palisade.cli import main
from palisade.services.deployments.steps import Steps

take, last_step = Steps.take, sys.argv.pop(1)

async def take_or_die(steps, name, order):
    if (name, order.step) == ("oslo", last_step):
        await asyncio.Future()
    result = await take(steps, name, order)
    if (name, order.step) == ("paris", last_step):
        os.kill(os.getpid(), 9)
    return result

Steps.take = take_or_die
main()
"""


def assert_finished(palisade, fleet, names):
    assert {fleet.timer(name) for name in names} == {"confirmed"}
    assert all(fleet.passes(name, 81) for name in names)
    statuses = palisade.status()
    assert {statuses[name]["state"] for name in names} == {"in sync"}


@pytest.mark.parametrize(
    ("step", "timers"),
    [
        ("stage", ("confirmed", "confirmed")),
        ("switch", ("pending", "confirmed")),
        ("check", ("pending", "pending")),
        ("confirm", ("confirmed", "pending")),
    ],
)
def test_a_server_that_is_killed_resumes(palisade, fleet, step, timers):
    palisade.apply([OLD], BOTH)
    command = [sys.executable, "-c", DYING, step, "apply", "-y", palisade.file([PAIR, NEW], BOTH)]
    assert subprocess.run(command, env=palisade.environ).returncode == -signal.SIGKILL
    assert (fleet.timer("paris"), fleet.timer("oslo")) == timers
    with fleet.services.reconciler():
        eventually(lambda: fleet.services.deployments.get(2).state == "done", "it is resumed")
    assert_finished(palisade, fleet, BOTH)


@pytest.mark.parametrize("fate", ["reverted", "failed"])
def test_a_server_that_dies_after_a_canary_failed_does_not_go_on(
    palisade, fleet, monkeypatch, fate
):
    def end_or_die(conductor, name, phase, error=None):
        end(conductor, name, phase, error)
        conductor._journal.flush()
        raise DatabaseError("the server dies here")

    palisade.apply([OLD], BOTH)
    policies = {"main": {"gateways": list(BOTH), "rules": [NEW]}}
    if fate == "reverted":
        fleet.cut_off_by_switch("oslo")
    else:
        policies["own"] = {"gateways": ["oslo"], "rules": [rule("in", in_interface="absent")]}
    file, end = palisade.file([], BOTH, policies=policies), Conductor._end
    with monkeypatch.context() as patch:
        patch.setattr(Conductor, "_end", end_or_die)
        palisade("apply", "-y", "--canary=oslo", file, status=1)
    assert fleet.progress()["oslo"] == fate
    assert fleet.progress()["paris"] in ("waiting", "staged")
    if fate == "failed":
        fleet.services.reconciler().resume()
    else:  # nor does a key command, which finds it interrupted
        fleet.reconnect("oslo")
        assert fleet.services.deploy_keys().ok
    assert (fleet.progress()["paris"], fleet.passes("paris", 81)) == ("halted", False)


def test_two_workers_give_a_tunnel_one_key(palisade, fleet):
    palisade.apply([OLD], BOTH)
    store, file = fleet.services.store, policy([PAIR], BOTH)
    keys = []
    for name, planner in {name: Planner(store, file, Options()) for name in BOTH}.items():
        head = asyncio.run(Steps(planner, quietly).take(name, Order(Step.STAGE))).head
        rows = store.recall_rows(planner.gateways[name], head.digest).values()
        keys += [row[SECRET_COLUMN] for row in rows if SECRET_COLUMN in row]
    assert keys == [keys[0]] * 2


def leave_a_job_of_another_version(database, gateway):
    async def defer():
        async with queue.app(database).open_async() as app:
            job = app.configure_task("step", queue="palisade 0.0", lock=f"gateway {gateway}")
            await job.defer_async()

    asyncio.run(defer())


def test_a_worker_that_is_killed_in_a_switch_loses_nothing(palisade, fleet, monkeypatch):
    monkeypatch.setattr(queue, "STALLED_SECONDS", 2.5)
    killed, run = threading.Event(), workers.Worker.run

    async def stand_by(worker, poll_seconds):
        """The conductor leaves every job to the worker, while that lives."""
        await asyncio.to_thread(killed.wait, 60)
        await run(worker, poll_seconds)

    def kill_at_switch(datagram, is_request):
        if not is_request and not killed.is_set() and fleet.timer("oslo") == "pending":
            worker.kill()
            killed.set()

    monkeypatch.setattr(workers.Worker, "run", stand_by)
    with postgres.running() as server:
        palisade.environ["PALISADE_DATABASE_URL"] = server.new_database()
        for name, path in fleet.paths.items():
            palisade.enrol(fleet.net[name], endpoint=path.endpoint)
        palisade.apply([OLD], FOUR)
        with (
            closing(Services.open(palisade.environ)) as services,
            palisade.start("worker") as worker,
        ):
            try:
                eventually(lambda: queue.count_workers(services.database), "the worker is ready")
                leave_a_job_of_another_version(services.database, "paris")
                fleet.paths["oslo"].lose = kill_at_switch
                palisade.apply([PAIR, NEW], FOUR)
            finally:
                worker.kill()
            assert "oslo: switch" in worker.stderr.read()
        assert killed.is_set()
        assert_finished(palisade, fleet, FOUR)


def test_a_job_whose_end_was_not_recorded_does_not_hold_its_gateway(palisade, fleet, monkeypatch):
    async def lose_the_connection(*_, **__):
        raise ConnectorException

    monkeypatch.setattr(queue, "count_workers", lambda _: 1)
    with postgres.running() as server:
        palisade.environ["PALISADE_DATABASE_URL"] = server.new_database()
        for name in BOTH:
            palisade.enrol(fleet.net[name], endpoint=fleet.paths[name].endpoint)
        file = palisade.file([NEW], BOTH)
        with closing(Services.open(palisade.environ)) as services, monkeypatch.context() as patch:
            queue.create(services.database)
            patch.setattr(JobManager, "finish_job", lose_the_connection)
            assert "job queue" in palisade("apply", "--yes", file, status=1).stderr
        palisade("apply", "--yes", file)
        assert_finished(palisade, fleet, BOTH)
