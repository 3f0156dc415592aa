"""Limits how often a password can be guessed."""

import math
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ipaddress import IPv4Address, ip_address, ip_network
from typing import NamedTuple

WINDOW_SECONDS = 300
# The limit for a name is the higher, so that no single address can lock its owner out.
FAILURES_PER_ADDRESS = 10
FAILURES_PER_NAME = 50

_WITH_PORT = re.compile(r"\[(.*)\](?::\d+)?|([\d.]+):\d+")  # as some proxies write an address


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
            attempt = _Attempt(self._clock(), _client(address), name)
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


def _client(text: str) -> str:
    """Without what a client is free to change: its port, and in IPv6 the host's 64 bits."""
    parts = _WITH_PORT.fullmatch(text)
    try:
        address = ip_address(parts[1] or parts[2] or "" if parts else text)
    except ValueError:
        return text
    if isinstance(address, IPv4Address):
        return str(address)
    return str(address.ipv4_mapped or ip_network((address.packed, 64), strict=False))
