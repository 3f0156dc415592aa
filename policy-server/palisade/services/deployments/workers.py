"""A deployment's steps as jobs, which any number of processes share.

Procrastinate runs one job at a time for each lock, and here a lock is a gateway. But the job of a
worker that dies stays "doing", and keeps its lock, until someone retries it. The conductor does.
A job counts only while its ticket is the gateway's errand, so one that is left over does nothing.
"""

import asyncio
import logging
import secrets
import signal
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from importlib.metadata import version
from typing import Any, NamedTuple

import procrastinate.worker
import psycopg
from procrastinate.exceptions import ConnectorException
from pydantic import ConfigDict, TypeAdapter
from sqlalchemy import delete, insert, select, update

from palisade.errors import PalisadeError
from palisade.services import revisions
from palisade.services.deployments import journal, queue
from palisade.services.deployments.conductor import Conductor
from palisade.services.deployments.planning import Planner
from palisade.services.deployments.steps import Order, Result, Step, Steps
from palisade.services.reports import Phase
from palisade.services.store import Store
from palisade_db import DatabaseError
from palisade_db.models.fleet import Errand

log = logging.getLogger(__name__)

_QUEUE = f"palisade {version('palisade')}"  # so that orders and results never cross versions
_BYTES = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
_ORDER = TypeAdapter(tuple[Order], config=_BYTES)
_RESULT = TypeAdapter(tuple[Result], config=_BYTES)
_JOBS_AT_ONCE = 100  # most of them wait, for a gateway or for a place at work
_PRIORITIES = {Step.STAGE: 0, Step.SWITCH: 1}
_URGENT = 2  # the other steps run against a confirm timer
_POLL_SECONDS = 0.05
_FORGET_SECONDS = 86_400.0  # a worker that is forgotten while it lives can take no more jobs


class _Taker(procrastinate.worker.Worker):
    """Stops if it cannot record a job's end. While it lived, nobody would retry that job."""

    async def _process_job(self, context: procrastinate.JobContext) -> None:
        try:
            await super()._process_job(context)
        except ConnectorException as error:
            # The queue itself objects if the job was retried meanwhile, and has been dealt with.
            if not isinstance(error.__cause__, psycopg.errors.RaiseException):
                self.stop()  # type: ignore[no-untyped-call]


class Worker:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._steps: dict[str, Steps] = {}  # of the latest pass
        self.app = queue.app(store.database)
        retry = procrastinate.RetryStrategy(wait=1, retry_exceptions=[DatabaseError])
        self.task = self.app.task(name="step", queue=_QUEUE, retry=retry)(self._take)

    def adopt(self, pass_: str, steps: Steps) -> None:
        self._steps = {pass_: steps}

    async def run(self, poll_seconds: float) -> None:
        """Until it is cancelled. No notice comes when a lock is freed, hence the polling."""
        worker = _Taker(
            self.app,
            queues=[_QUEUE],
            concurrency=_JOBS_AT_ONCE,
            delete_jobs="always",
            fetch_job_polling_interval=poll_seconds,
            stalled_worker_timeout=_FORGET_SECONDS,
            install_signal_handlers=False,
        )
        with queue.heartbeat(self._store.database, lambda: worker.worker_id):
            await worker.run()  # type: ignore[no-untyped-call]
        raise ConnectorException  # it returns only when it has lost a connection

    async def _take(self, deployment: int, pass_: str, name: str, ticket: str, order: str) -> None:
        database = self._store.database
        current = Errand.ticket == ticket, Errand.result.is_(None)
        with database.transaction() as session:
            if session.scalar(select(Errand.gateway_id).where(*current)) is None:
                return
        try:
            (parsed,) = _ORDER.validate_json(order)
            log.info("%s: %s", name, parsed.step)
            result = await self._steps_of(deployment, pass_).take(name, parsed)
            answer = _RESULT.dump_json((result,))
        except DatabaseError:
            raise
        except Exception as error:  # the conductor must get an answer
            log.exception("%s: the step failed", name)
            cause = str(error) if isinstance(error, PalisadeError) else "See its log."
            answer = _RESULT.dump_json((Result(f"a worker failed.\n{cause}"),))
        with database.transaction() as session:
            session.execute(update(Errand).where(*current).values(result=answer))

    def _steps_of(self, deployment: int, pass_: str) -> Steps:
        if pass_ not in self._steps:
            entry = journal.get(self._store.database, deployment)
            file = revisions.policy(self._store.database, entry.status.revision)
            planner = Planner(self._store, file, entry.options, entry.names(*Phase))
            self.adopt(pass_, Steps(planner, lambda name, words: log.info("%s: %s", name, words)))
        return self._steps[pass_]


def work(store: Store, on_ready: Callable[[], None]) -> None:
    """Take jobs until SIGINT or SIGTERM, and then finish those in hand."""

    async def main() -> None:
        worker = Worker(store)
        async with worker.app.open_async():
            running = asyncio.create_task(worker.run(poll_seconds=0.25))
            for number in signal.SIGINT, signal.SIGTERM:
                asyncio.get_running_loop().add_signal_handler(number, running.cancel)
            on_ready()
            with suppress(asyncio.CancelledError):
                await running

    queue.create(store.database)
    _run(main())


def conduct(conductor: Conductor, planner: Planner, steps: Steps, deployment: int) -> None:
    """This process takes jobs too, so the deployment goes on if every worker dies."""

    async def main() -> None:
        worker, pass_ = Worker(planner.store), secrets.token_hex(8)
        worker.adopt(pass_, steps)
        dispatcher = _Dispatcher(worker, planner, {"deployment": deployment, "pass_": pass_})
        async with worker.app.open_async():
            jobs = worker.run(_POLL_SECONDS), dispatcher.run(), conductor.run(dispatcher.take)
            tasks = [asyncio.create_task(job) for job in jobs]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
            for task in done:
                task.result()

    _run(main())
    journal.cancel_errands(planner.store.database)


def _run(main: Coroutine[None, None, None]) -> None:
    try:
        asyncio.run(main)
    except (ConnectorException, psycopg.OperationalError) as error:  # the latter as the pool opens
        cause = error if isinstance(error, psycopg.Error) else error.__cause__
        raise DatabaseError(
            f"the job queue in the database cannot be used: {cause or 'it went away'}\n"
            "Check PostgreSQL. An unfinished deployment is resumed by `palisade serve`."
        ) from None


class _Call(NamedTuple):
    name: str
    order: Order
    ticket: str
    answer: asyncio.Future[Result]


class _Dispatcher:
    """Sends orders and fetches results, many to a transaction."""

    def __init__(self, worker: Worker, planner: Planner, arguments: dict[str, Any]) -> None:
        self._worker, self._arguments = worker, arguments
        self._database = planner.store.database
        self._ids = {name: gateway.id for name, gateway in planner.gateways.items()}
        self._unsent: list[_Call] = []
        self._awaited: dict[str, _Call] = {}

    async def take(self, name: str, order: Order) -> Result:
        call = _Call(name, order, secrets.token_hex(8), asyncio.Future())
        self._unsent.append(call)
        return await call.answer

    async def run(self) -> None:
        next_rescue = 0.0
        while True:
            await self._send()
            await asyncio.sleep(_POLL_SECONDS)
            self._collect()
            if time.monotonic() > next_rescue:
                next_rescue = time.monotonic() + queue.HEARTBEAT_SECONDS
                await self._rescue()

    async def _send(self) -> None:
        calls, self._unsent = self._unsent, []
        if not calls:
            return
        self._awaited |= {call.ticket: call for call in calls}
        errands = [{"gateway_id": self._ids[call.name], "ticket": call.ticket} for call in calls]
        with self._database.transaction() as session:
            session.execute(insert(Errand), errands)
        await self._worker.app.job_manager.batch_defer_jobs_async(list(map(self._job, calls)))

    def _job(self, call: _Call) -> procrastinate.jobs.Job:
        priority = _PRIORITIES.get(call.order.step, _URGENT)
        deferrer = self._worker.task.configure(lock=f"gateway {call.name}", priority=priority)
        order = _ORDER.dump_json((call.order,)).decode()
        return deferrer.make_new_job(
            **self._arguments, name=call.name, ticket=call.ticket, order=order
        )

    def _collect(self) -> None:
        answered = delete(Errand).where(Errand.result.is_not(None))
        with self._database.transaction() as session:
            found = session.execute(answered.returning(Errand.ticket, Errand.result)).all()
        for ticket, result in found:
            answer = self._awaited.pop(ticket).answer
            if not answer.cancelled():
                answer.set_result(*_RESULT.validate_json(result or b""))

    async def _rescue(self) -> None:
        jobs = self._worker.app.job_manager
        for job in await jobs.get_stalled_jobs(seconds_since_heartbeat=queue.STALLED_SECONDS):
            with suppress(ConnectorException):  # its worker was only slow, and has finished it
                await jobs.retry_job(job)
        queue.discard_others(self._database, _QUEUE)
