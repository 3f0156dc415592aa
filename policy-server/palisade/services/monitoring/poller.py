"""A job that repeats in the background."""

import logging
import threading
import time
from collections.abc import Callable

from palisade.errors import PalisadeError
from palisade_db import DatabaseError

LONGEST_SLOTH = 20.0  # seconds, unless the job itself took longer

log = logging.getLogger(__name__)


class Poller(threading.Thread):
    """Rests for `pause` seconds, or for `sloth` times as long as the job took if that is longer.

    A job may have been slow only in waiting for a gateway, so sloth has its limit.
    """

    def __init__(self, job: Callable[[], None], pause: float, sloth: float = 1.0) -> None:
        super().__init__(name=job.__name__, daemon=True)
        self.failing = False
        self.took = 0.0  # seconds, in the last round that went well
        self._job, self._pause, self._sloth = job, pause, sloth
        self._wake = threading.Event()
        self._stopping = False

    def hurry(self) -> None:
        self._wake.set()

    def stop(self) -> None:
        """A job in progress changes no gateway, so nothing waits for it."""
        self._stopping = True
        self._wake.set()

    def run(self) -> None:
        while not self._stopping:
            began = time.monotonic()
            try:
                self._job()
                self.failing, self.took = False, time.monotonic() - began
            except Exception as error:
                if not (self.failing or self._stopping):
                    explained = isinstance(error, PalisadeError | DatabaseError)
                    log.error("cannot watch the gateways: %s", error, exc_info=not explained)
                self.failing = True
            took = time.monotonic() - began
            self._wake.wait(max(self._pause, min(self._sloth * took, max(took, LONGEST_SLOTH))))
            self._wake.clear()
