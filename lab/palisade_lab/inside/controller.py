"""Serves the host's calls. As process 1 of the lab, it takes everything with it when it exits."""

import os
import pickle
import resource
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

from palisade_lab.base import LabError
from palisade_lab.channel import Channel, Kind
from palisade_lab.inside import machine
from palisade_lab.inside.relay import switchboard

_MOST_FILES = 32_768  # hundreds of sites, each with namespaces and a relay's sockets

_objects: dict[int, Any] = {}


def create(handle: int, factory: Callable[..., object], *args: object, **kwargs: object) -> None:
    _objects[handle] = factory(*args, **kwargs)


def lookup(handle: int) -> Any:
    if handle not in _objects:
        raise LabError("this part of the lab has been closed")
    return _objects[handle]


def invoke(handle: int, method: str, *args: object, **kwargs: object) -> object:
    target = lookup(handle)
    if method == "close":
        del _objects[handle]
    return getattr(target, method)(*args, **kwargs)


def _answer(channel: Channel, tag: int, request: bytes) -> None:
    try:
        function, args, kwargs = pickle.loads(request)
        channel.send(Kind.RESULT, tag, pickle.dumps(function(*args, **kwargs)))
    except LabError as error:
        channel.send(Kind.FAILURE, tag, str(error).encode())
    except Exception:
        channel.send(Kind.FAILURE, tag, traceback.format_exc().encode())


def main() -> None:
    """Serve the channel that is standard input, until the host closes it or dies."""
    if os.getpid() != 1:
        sys.exit("the lab's controller runs only in namespaces of its own")
    machine.prepare()
    files = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], _MOST_FILES)
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))
    channel = Channel(sys.stdin.fileno())
    switchboard.start(channel)
    for kind, tag, body in channel:
        if kind is Kind.DATAGRAM:
            switchboard.forward(tag, body)
        else:
            threading.Thread(target=_answer, args=(channel, tag, body), daemon=True).start()
    os._exit(0)
