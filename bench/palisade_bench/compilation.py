"""How long a hub and its spokes take to compile, and how much memory that needs."""

import gc
import hashlib
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NoReturn

from palisade.compiler import Renewal, compile_gateway
from palisade.graph import Graph
from palisade.policy import reader
from palisade.policy.model import Protection
from palisade.rows import BINDINGS, Secret
from palisade_bench.memory import megabytes
from palisade_bench.results import BenchError, Measure, Target

RULES = """\
protections:
  strong: {}
topologies:
  wan: {type: hub-and-spoke, hub: hub, spokes: tag:spoke, spoke_to_spoke: true, with: strong}
schedules:
  office: {days: mon-fri, hours: 08:00-18:00}
policies:
  all:
    gateways: wan
    rules:
      - {name: ssh, from: 203.0.113.0/24, to: self, service: tcp/22, action: accept}
      - {name: dns-ntp, from: self, service: [udp/53, udp/123], action: accept}
      - {name: no-telnet, service: tcp/23, action: drop, log: true}
      - {name: vpn, action: protect, via: wan}
      - {name: web, from: wan, service: [tcp/80, tcp/443], during: office, action: accept}
"""


def policy_file(spokes: int) -> str:
    """No two networks touch, so that none merge, and each spoke needs a list of them all."""
    lines = ["version: 1", "gateways:", "  hub: {address: 192.0.2.1, networks: 10.255.0.0/16}"]
    for number in range(spokes):
        high, low = divmod(2 * number, 256)
        site = f"address: 172.16.{high}.{low + 1}, networks: 10.{high}.{low}.0/24, tags: spoke"
        lines.append(f"  spoke-{number}: {{{site}}}")
    return "\n".join([*lines, RULES])


def measure(spokes: int, rounds: int, scratch: Path) -> list[Measure]:
    path = scratch / "spokes.yaml"
    path.write_text(policy_file(spokes))
    context = multiprocessing.get_context("spawn")  # each round starts with nothing in memory
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as fresh:
        seconds, peaks = zip(*fresh.map(_compile_all, [path] * rounds), strict=True)
    title = f"Read and compile a hub and {spokes:,} spokes"
    return [
        Measure("compile.seconds", title, "s", seconds, Target("<=", 10)),
        Measure("compile.peak", "  memory, with all their rows", "MB", peaks, Target("<=", 500)),
    ]


class _Keyring:
    def __call__(self, one: str, other: str, protection: Protection, /) -> Secret:
        key = hashlib.sha256(ascii(sorted([one, other])).encode())
        return Secret(key.hexdigest(), key.digest())

    def certificate(self, gateway: str, /) -> NoReturn:
        raise BenchError("the policy uses no certificates")

    trust = certificate


def _compile_all(path: Path) -> tuple[float, float]:
    gc.set_threshold(2_000_000)  # as the `palisade` command does
    start = time.perf_counter()
    file, empty = reader.load(path), Graph({BINDINGS: {}})
    programs = [
        compile_gateway(file, name, _Keyring(), empty, Renewal.NOTHING) for name in file.covered
    ]
    seconds = time.perf_counter() - start
    hub, *spokes = (len(program.manifest.tunnels) for program in programs)
    if hub != len(spokes) or set(spokes) != {1}:
        raise BenchError("the hub and its spokes do not have one tunnel for each pair")
    return seconds, megabytes(Path("/proc/self/status").read_text(), "VmHWM")
