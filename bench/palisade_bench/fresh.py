"""Runs a job in a new process, where it has nothing in memory and shares no lock with the relay."""

import gc
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

from palisade_bench.memory import megabytes

T = TypeVar("T")


def run(job: Callable[[], T]) -> tuple[T, float]:
    """Its result, and the process's peak of memory in megabytes."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_inside, job).result()


def _inside(job: Callable[[], T]) -> tuple[T, float]:
    gc.set_threshold(2_000_000)  # as the `palisade` command does
    return job(), megabytes(Path("/proc/self/status").read_text(), "VmHWM")
