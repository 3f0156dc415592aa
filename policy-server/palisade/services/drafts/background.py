"""Work that no request should wait for."""

import logging
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from typing import Any, Generic, TypeVar

from palisade.services.drafts.texts import Recent
from palisade_db import DatabaseError

T = TypeVar("T")

KEPT = 8

log = logging.getLogger(__name__)


class Background(Generic[T]):
    """Does one job at a time, and remembers the last few results.

    Only the job last asked for waits its turn. A burst of edits thus costs two analyses, not one
    for each; whoever still wants a job that was passed over asks again anyway.
    """

    def __init__(self, failure: Callable[[], T]) -> None:
        """`failure` makes the result of a job that raised, which is logged."""
        self._failure = failure
        self._results: Recent[Future[T]] = Recent(KEPT)
        self._next: tuple[Future[T], Callable[[], T]] | None = None
        self._busy = False
        self._lock = threading.Lock()

    def ask(self, key: Hashable, job: Callable[[], T]) -> Future[T]:
        future = self._results.get(key, Future)
        with self._lock:
            if not future.done() and not future.running():
                self._next = future, job
                if not self._busy:
                    self._busy = True
                    threading.Thread(target=self._work, name="draft", daemon=True).start()
        return future

    def forget(self, key: Hashable) -> None:
        self._results.forget(key)

    def _work(self) -> None:
        while True:
            with self._lock:
                if self._next is None:
                    self._busy = False
                    return
                (future, job), self._next = self._next, None
                future.set_running_or_notify_cancel()
            try:
                future.set_result(job())
            except Exception as error:
                explained = isinstance(error, DatabaseError)
                log.error("cannot work out what a policy does: %s", error, exc_info=not explained)
                future.set_result(self._failure())


def await_all(patience: float, *futures: Future[Any]) -> None:
    wait(futures, patience)


def result(future: Future[T]) -> T | None:
    """None if it is not ready."""
    return future.result() if future.done() else None
