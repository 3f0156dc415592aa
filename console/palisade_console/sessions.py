"""Who is signed in. The record is the server's, so a copied cookie dies with the sign-out."""

import secrets
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

LIFETIME_SECONDS = 12 * 3600


class _Session(NamedTuple):
    user: str
    ends: float


class Sessions:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._open: dict[str, _Session] = {}

    def open(self, user: str) -> str:
        """Returns the key to keep in the user's cookie."""
        key, now = secrets.token_urlsafe(32), self._clock()
        with self._lock:
            self._open = {other: held for other, held in self._open.items() if held.ends > now}
            self._open[key] = _Session(user, now + LIFETIME_SECONDS)
        return key

    def user(self, key: str) -> str | None:
        session = self._open.get(key)
        return session.user if session and session.ends > self._clock() else None

    def close(self, key: str) -> None:
        with self._lock:
            self._open.pop(key, None)
