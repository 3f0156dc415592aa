"""The guest's clock, which all its nodes share."""

import time
from pathlib import Path

from palisade_lab.base import LabError

GUEST_MARK = "palisade_lab.guest"
"""Among the kernel's arguments."""


def jump(seconds: float) -> None:
    if GUEST_MARK not in Path("/proc/cmdline").read_text().split():
        raise LabError("only a guest's clock may be set: namespaces share the host's")
    time.clock_settime(time.CLOCK_REALTIME, time.time() + seconds)
