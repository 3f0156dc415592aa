"""A small disk in memory, to be filled and damaged."""

import contextlib
import os
import random
from pathlib import Path

from palisade_lab.inside.machine import Machine

BLOCK = 4096


class Disk:
    """It is at /run/disk/NAME from the machine's next reboot on."""

    def __init__(self, machine: Machine, name: str, megabytes: int) -> None:
        self._root = machine.add_disk(name, megabytes)

    def fill(self) -> None:
        with (
            (self._root / "filler").open("wb", buffering=0) as filler,
            contextlib.suppress(OSError),
        ):
            while True:
                filler.write(bytes(64 * BLOCK))

    def free(self) -> None:
        (self._root / "filler").unlink()

    def truncate(self, pattern: str, seed: int) -> bool:
        """Cut one of the files that match, a third of the time to nothing."""
        rng = random.Random(seed)
        if path := self._choose(pattern, rng):
            os.truncate(path, rng.randrange(path.stat().st_size) if rng.randrange(3) else 0)
        return path is not None

    def garble(self, pattern: str, seed: int) -> bool:
        """Overwrite from one octet to a block of one of the files that match."""
        rng = random.Random(seed)
        if path := self._choose(pattern, rng):
            size = path.stat().st_size
            with path.open("r+b") as file:
                start = file.seek(rng.randrange(size))
                file.write(rng.randbytes(min(rng.choice([1, 16, BLOCK]), size - start)))
        return path is not None

    def _choose(self, pattern: str, rng: random.Random) -> Path | None:
        paths = [path for path in sorted(self._root.glob(pattern)) if path.stat().st_size]
        return rng.choice(paths) if paths else None
