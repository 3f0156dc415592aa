"""How long the whole `palisade check` command takes on ClassBench's rule sets."""

import json
import subprocess
import time
from pathlib import Path

from palisade_bench.results import BenchError, Measure, Target
from palisade_bench.server import PALISADE


def measure(folder: Path, rounds: int, scratch: Path) -> list[Measure]:
    """A set is a file whose first rule begins with @, as ClassBench writes them."""
    files = sorted(path for path in folder.iterdir() if path.is_file())
    sets = [path for path in files if path.read_bytes().startswith(b"@")]
    if not sets:
        raise BenchError(f"{folder} holds no ClassBench rule set")
    return [_measure(path, rounds, scratch / "classbench.yaml") for path in sets]


def _measure(rule_set: Path, rounds: int, policy: Path) -> Measure:
    policy.write_text(_run("import", "classbench", rule_set))
    seconds = []
    for _ in range(rounds):
        start = time.perf_counter()
        printed = _run("check", policy, "--json")
        seconds.append(time.perf_counter() - start)
    report = json.loads(printed)
    title = (
        f"Check {rule_set.name}: {report['rules']:,} rules, {len(report['warnings']):,} findings"
    )
    return Measure(f"check.{rule_set.name}", title, "s", seconds, Target("<=", 10))


def _run(*arguments: str | Path) -> str:
    done = subprocess.run([PALISADE, *arguments], capture_output=True, text=True)
    if done.returncode != 0:
        raise BenchError(f"palisade {arguments[0]} failed:\n{done.stderr}")
    return done.stdout
