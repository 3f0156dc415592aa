"""Work that has to reach a gateway. It runs in the background, and pages show how it goes."""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from palisade.errors import PalisadeError
from palisade_db import DatabaseError

MAX_RUNNING = 32
_SHOWN_SECONDS = {"good": 20, "bad": 120}  # after its end
_KEPT_SECONDS = 900

log = logging.getLogger(__name__)


@dataclass
class Task:
    subject: str  # the path of the page that shows it
    doing: str
    job: Callable[[], str] | None = field(repr=False)  # kept only until it has succeeded
    outcome: str = ""
    tone: str = "busy"  # and then good or bad
    ended: float | None = None
    details: dict[str, str] = field(default_factory=dict)
    id: str = field(default_factory=lambda: secrets.token_urlsafe(12))

    @property
    def message(self) -> str:
        return self.outcome or self.doing

    def within(self, seconds: float) -> bool:
        return self.ended is None or time.monotonic() - self.ended < seconds


class Tasks:
    def __init__(self, on_end: Callable[[], None]) -> None:
        self._on_end = on_end
        self._lock = threading.Lock()
        self._tasks: list[Task] = []

    def start(self, subject: str, doing: str, job: Callable[[], str], /, **details: str) -> Task:
        """`job` returns what it did, in words. A second click joins the task of the first."""
        with self._lock:
            running = [task for task in self._tasks if task.ended is None]
            for task in running:
                if (task.subject, task.doing, task.details) == (subject, doing, details):
                    return task
            if len(running) >= MAX_RUNNING:
                raise PalisadeError("too much is under way.\nTry again when some of it is done.")
            task = Task(subject, doing, job, details=details)
            self._tasks = [*(old for old in self._tasks if old.within(_KEPT_SECONDS)), task]
        threading.Thread(target=self._run, args=(task, job), name=doing, daemon=True).start()
        return task

    def retry(self, task: Task) -> Task:
        return self.start(task.subject, task.doing, task.job, **task.details) if task.job else task

    def get(self, task_id: str) -> Task | None:
        kept = (task for task in self._tasks if task.within(_KEPT_SECONDS))
        return next((task for task in kept if task.id == task_id), None)

    def shown(self, subject: str) -> list[Task]:
        """Those under way, the latest if it has just ended, and failures not tried again."""
        tasks = [task for task in self._tasks if task.subject == subject]
        return [
            task
            for task in {task.doing: task for task in tasks}.values()
            if task.within(_SHOWN_SECONDS.get(task.tone, 0))
            and (task.tone != "good" or task is tasks[-1])
        ]

    def _run(self, task: Task, job: Callable[[], str]) -> None:
        try:
            task.outcome, task.tone, task.job = job(), "good", None
        except PalisadeError as error:
            task.outcome, task.tone = str(error), "bad"
        except Exception as error:
            log.error("%s: %s", task.doing, error, exc_info=not isinstance(error, DatabaseError))
            task.outcome, task.tone = "That failed.\nThe log of `palisade serve` says why.", "bad"
        task.ended = time.monotonic()
        self._on_end()
