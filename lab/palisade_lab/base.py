"""What every part of the lab shares: its error, its places, and the way it waits."""

import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

CHECKOUT = Path(__file__).resolve().parents[2]
FROM_CHECKOUT = (CHECKOUT / "meson.build").is_file()  # or else installed from the wheel
AGENT = CHECKOUT / "build/palisade-agent" if FROM_CHECKOUT else Path("/usr/sbin/palisade-agent")
MIBS = CHECKOUT / "mibs" if FROM_CHECKOUT else Path("/usr/share/palisade/mibs")
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class LabError(Exception):
    """The lab could not do what was asked."""


def eventually(
    attempt: Callable[[], T | None], what: str, timeout: float = 30, every: float = 0.1
) -> T:
    """Call `attempt` until its result is true, and return that result.

    The pauses grow to `every`. In a guest, attempts share one slow CPU with what they wait for.
    """
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (result := attempt()):
        if time.monotonic() > deadline:
            raise LabError(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, every)
    return result


def cache_dir() -> Path:
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "palisade-lab"
    path.mkdir(parents=True, exist_ok=True)
    return path


def program(name: str) -> str:
    """Find a system program, even for a user whose PATH lacks the sbin directories."""
    path = shutil.which(name, path=SYSTEM_PATH) or shutil.which(name)
    if path is None:
        mend = "Run `make build`." if FROM_CHECKOUT else "Install the package that has it."
        raise LabError(f"the lab needs {name}, which is not installed. {mend}")
    return path


def run(name: str, *arguments: str | Path, cwd: Path | None = None) -> str:
    """Run a system program on the host, and return its output."""
    argv = [program(name), *map(str, arguments)]
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise LabError(f"{shlex.join(argv)} failed:\n{done.stderr}")
    return done.stdout
