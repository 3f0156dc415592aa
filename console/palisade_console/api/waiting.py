"""Requests that wait for gateways: how many at once, and their progress as a stream.

A stream, unlike a task to be polled, needs no state that the servers of one store would share.
"""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import asdict
from http import HTTPStatus
from queue import Empty, SimpleQueue

from flask import Response

from palisade.services.deployments.planning import Progress
from palisade_console.api import failures

STREAM = "application/x-ndjson"
MAX_WAITING = 8  # half the server's threads, so that pages and metrics still answer
HEARTBEAT_SECONDS = 10.0  # an empty line, by which proxies and clients know that it goes on

_slots = threading.BoundedSemaphore(MAX_WAITING)


def slot() -> AbstractContextManager[object]:
    """Taken at once, and given back when the context ends."""
    if not _slots.acquire(blocking=False):
        raise failures.RequestError(
            HTTPStatus.TOO_MANY_REQUESTS,
            f"{MAX_WAITING} requests are waiting for gateways already.",
            "Try again when one of them is done.",
        )
    taken = ExitStack()
    taken.callback(_slots.release)
    return taken


def stream(job: Callable[[Progress, Callable[[], None]], bytes]) -> Response:
    """`job` gives its result as JSON. It runs to its end even if the client leaves."""
    lines: SimpleQueue[bytes | None] = SimpleQueue()

    def tell(event: str, **fields: object) -> None:
        lines.put(json.dumps({"event": event, **fields}).encode())

    def progress(gateway: str, words: str) -> None:
        tell("progress", gateway=gateway, words=words)

    def work(taken: AbstractContextManager[object]) -> None:
        try:
            with taken:
                result = job(progress, lambda: tell("waiting"))
            lines.put(b'{"event": "result", "result": %b}' % result)
        except Exception as error:
            status, failure = failures.explain(error)
            tell("failure", status=status, **asdict(failure))
        finally:
            lines.put(None)

    def relay() -> Iterator[bytes]:
        while True:
            try:
                line = lines.get(timeout=HEARTBEAT_SECONDS)
            except Empty:
                line = b""
            if line is None:
                return
            yield line + b"\n"

    threading.Thread(target=work, args=(slot(),), name="api request", daemon=True).start()
    return Response(relay(), mimetype=STREAM, headers={"X-Accel-Buffering": "no"})
