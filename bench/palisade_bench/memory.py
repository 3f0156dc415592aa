"""How much memory the agent needs for a large policy."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from palisade_bench import workload
from palisade_bench.backends import Backend
from palisade_bench.results import Measure, Target
from palisade_bench.server import Server
from palisade_bench.workload import Rule
from palisade_lab import Gateway, Lab, sites

GATEWAY = "paris"
TARGET = Target("<=", 200)


def measure(lab: Lab, backend: Backend, rules: Sequence[Rule], scratch: Path) -> list[Measure]:
    """The policy is `rules` and the one that accepts the rest."""
    with sites(lab, GATEWAY, agent_options=backend.agent_options) as net:
        gateway = net[GATEWAY]
        backend.confirm(gateway)
        server = Server(Path(tempfile.mkdtemp(dir=scratch)), gateway)
        server.policy.write_text(workload.policy_file(GATEWAY, 1, rules))
        server.apply()
        workload.confirm_enforced(net, rules[-1])

        # A change holds two plans at once, and reading a counter reads them all.
        extra = replace(rules[0], port=rules[0].port - 2)
        gateway.snmp.create(workload.first_member(gateway, extra, priority=0))
        workload.confirm_enforced(net, extra)
        gateway.snmp.get("palisadeDefaultDrops.0")
        resident, peak = agent_megabytes(gateway, "VmRSS"), agent_megabytes(gateway)

        gateway.agent.restart()
        workload.confirm_enforced(net, rules[-1])
        restarted = agent_megabytes(gateway)

    title = f"Agent's memory, {len(rules) + 1:,} rules"
    return [
        Measure("memory.resident", title, "MB", [resident], TARGET),
        Measure("memory.peak", "  at its peak", "MB", [peak], TARGET),
        Measure("memory.restart", "  at the peak of a restart", "MB", [restarted], TARGET),
    ]


def agent_megabytes(gateway: Gateway, field: str = "VmHWM") -> float:
    """By default, at its peak."""
    return megabytes(gateway.read(f"/proc/{gateway.agent.pid}/status"), field)


def megabytes(status: str, field: str) -> float:
    """A field of a process's status file."""
    (kibibytes,) = re.findall(rf"^{field}:\s+(\d+) kB", status, re.MULTILINE)
    return int(kibibytes) * 1024 / 1e6
