"""Asking a large fleet from other processes.

Python runs one thread at a time, so a poller that decodes SNMP all day would slow every page.
"""

import multiprocessing
import signal
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Protocol

from palisade.errors import PalisadeError
from palisade.services.reports import GatewayStatus
from palisade_db import DatabaseError

LIGHT_SECONDS = 0.1  # of CPU


class Asker(Protocol):
    def statuses(self, names: Iterable[str], *, rules: bool) -> list[GatewayStatus]: ...


class Apart(threading.local):
    """Each thread asks by itself until that proves heavy, and then has a process ask for it."""

    def __init__(self, here: Asker, reopen: Callable[[], Asker]) -> None:
        """`reopen` gives another process the like of `here`, and must be fit to pickle."""
        self._here, self._reopen = here, reopen
        self._is_heavy = False
        self._pipe: Connection | None = None

    def statuses(self, names: Iterable[str], *, rules: bool) -> list[GatewayStatus]:
        if not self._is_heavy:
            began = time.thread_time()
            found = self._here.statuses(names, rules=rules)
            self._is_heavy = time.thread_time() - began > LIGHT_SECONDS
            return found
        self._pipe = self._pipe or self._start()
        try:
            self._pipe.send((list(names), rules))
            answer: list[GatewayStatus] | PalisadeError = self._pipe.recv()
        except (EOFError, OSError):
            self._pipe.close()
            self._pipe = None
            raise PalisadeError("the process that asks them has ended.\nAnother starts.") from None
        if isinstance(answer, PalisadeError):
            raise answer
        return answer

    def _start(self) -> Connection:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        with theirs:
            context.Process(target=_answer, args=(self._reopen, theirs), daemon=True).start()
        return ours


def _answer(reopen: Callable[[], Asker], pipe: Connection) -> None:
    """Until the server has gone, however it went."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it here too
    asker = None
    with suppress(EOFError, ConnectionError):
        while True:
            names, rules = pipe.recv()
            try:
                asker = asker or reopen()
                pipe.send(asker.statuses(names, rules=rules))
            except (PalisadeError, DatabaseError) as error:
                pipe.send(PalisadeError(str(error)))  # not every subclass can be unpickled
