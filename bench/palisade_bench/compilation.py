"""How long a hub and its spokes take to compile, and how much memory that needs."""

import time
from functools import partial
from pathlib import Path

from palisade.compiler import Renewal, compile_gateway
from palisade.graph import Graph
from palisade.policy import reader
from palisade.rows import BINDINGS
from palisade_bench import fresh
from palisade_bench.pdus import FixedKeys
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
    job = partial(_compile_all, path)
    seconds, peaks = zip(*(fresh.run(job) for _ in range(rounds)), strict=True)
    title = f"Read and compile a hub and {spokes:,} spokes"
    return [
        Measure("compile.seconds", title, "s", seconds, Target("<=", 10)),
        Measure("compile.peak", "  memory, with all their rows", "MB", peaks, Target("<=", 500)),
    ]


def _compile_all(path: Path) -> float:
    start = time.perf_counter()
    file, empty = reader.load(path), Graph({BINDINGS: {}})
    programs = [
        compile_gateway(file, name, FixedKeys(), empty, Renewal.NOTHING) for name in file.covered
    ]
    seconds = time.perf_counter() - start
    hub, *spokes = (len(program.manifest.tunnels) for program in programs)
    if hub != len(spokes) or set(spokes) != {1}:
        raise BenchError("the hub and its spokes do not have one tunnel for each pair")
    return seconds
