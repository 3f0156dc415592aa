"""Calling a pure function in a process of its own.

Python runs one thread at a time, so seconds of analysis in a thread would slow every page.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_NICENESS = 10


def call(function: Callable[..., T], *arguments: object) -> T:
    """The function's own traceback, if it raises, goes to stderr."""
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    job = pickle.dumps((function, arguments))
    answer: T = pickle.loads(subprocess.check_output(command, input=job))
    return answer


def serve() -> None:
    os.nice(_NICENESS)
    gc.disable()  # it is about to end anyway
    function, arguments = pickle.load(sys.stdin.buffer)
    pickle.dump(function(*arguments), sys.stdout.buffer)
