"""The one byte stream between the host and the controller.

Both ends are this package under the same interpreter, so messages are pickles.
"""

import enum
import os
import struct
import threading
from collections.abc import Iterator

HEADER = struct.Struct("!BII")
CHUNK = 1 << 17


class Kind(enum.IntEnum):
    CALL = 1
    RESULT = 2
    FAILURE = 3
    DATAGRAM = 4


class Channel:
    """Frames of a kind, a tag and a body. Any thread may send; one receives."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._sending = threading.Lock()

    def send(self, kind: Kind, tag: int, body: bytes) -> None:
        rest = memoryview(HEADER.pack(kind, tag, len(body)) + body)
        with self._sending:
            while rest:
                rest = rest[os.write(self._fd, rest) :]

    def __iter__(self) -> Iterator[tuple[Kind, int, bytes]]:
        """Yield frames until the other end goes away."""
        pending = bytearray()
        while chunk := self._read():
            pending += chunk
            while len(pending) >= HEADER.size:
                kind, tag, length = HEADER.unpack_from(pending)
                end = HEADER.size + length
                if len(pending) < end:
                    break
                yield Kind(kind), tag, bytes(pending[HEADER.size : end])
                del pending[:end]

    def _read(self) -> bytes:
        try:
            return os.read(self._fd, CHUNK)
        except ConnectionError:
            return b""
