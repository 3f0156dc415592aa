"""Limits how often a password can be guessed."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

WINDOW_SECONDS = 300
# The limit for a name is the higher, so that no single address can lock its owner out.
FAILURES_PER_ADDRESS = 10
FAILURES_PER_NAME = 50


class ThrottledError(Exception):
    def __init__(self, seconds: int) -> None:
        super().__init__(f"Too many failed attempts. Try again in {seconds} seconds.")
        self.seconds = seconds


class _Attempt(NamedTuple):
    time: float
    address: str
    name: str


class Throttle:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._failures: deque[_Attempt] = deque()

    @contextmanager
    def attempt(self, address: str, name: str) -> Iterator[None]:
        """Raises ThrottledError, or runs a block that fails by raising.

        An attempt counts as a failure until it succeeds, so concurrent guesses gain nothing.
        """
        with self._lock:
            attempt = _Attempt(self._clock(), address, name)
            self._admit(attempt)
        yield
        with self._lock:
            if attempt in self._failures:
                self._failures.remove(attempt)

    def _admit(self, attempt: _Attempt) -> None:
        while self._failures and self._failures[0].time <= attempt.time - WINDOW_SECONDS:
            self._failures.popleft()
        from_address = [past for past in self._failures if past.address == attempt.address]
        for_name = [past for past in self._failures if past.name == attempt.name]
        for failures, limit in (from_address, FAILURES_PER_ADDRESS), (for_name, FAILURES_PER_NAME):
            if len(failures) >= limit:
                raise ThrottledError(math.ceil(failures[0].time + WINDOW_SECONDS - attempt.time))
        self._failures.append(attempt)
