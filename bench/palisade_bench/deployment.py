"""How long a deployment takes, beside a script of snmpset calls, and how many rows it sends."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from palisade_bench import snmpset_script, workload
from palisade_bench.backends import Backend
from palisade_bench.results import BenchError, Measure, Target, interleave, ratios
from palisade_bench.server import Server
from palisade_bench.workload import Rule
from palisade_lab import Gateway, Lab, Network, sites

GATEWAY = "paris"


class _Times(NamedTuple):
    """Seconds by the wall clock, and of CPU at each end."""

    wall: float
    manager: float
    gateway: float


def measure(
    lab: Lab, backend: Backend, rules: Sequence[Rule], rounds: int, scratch: Path
) -> list[Measure]:
    trials = _Trials(lab, backend, rules, scratch)
    times = interleave({"apply": trials.apply, "script": trials.script}, rounds)
    speedups = ratios(*([each.wall for each in times[key]] for key in ("script", "apply")))
    return [
        *_durations("apply", f"Apply {len(rules):,} rules", times["apply"]),
        *_durations("script", "The same rows by snmpset", times["script"]),
        Measure("apply.ratio", "snmpset / apply", "x", speedups, Target(">=", 3)),
        Measure("rows.changed", "Sent for one changed rule", "rows", trials.edit, Target("<=", 10)),
        Measure("rows.unchanged", "Sent for no change", "rows", trials.repeat, Target("<=", 0)),
    ]


def _durations(key: str, title: str, times: Sequence[_Times]) -> list[Measure]:
    return [
        Measure(f"{key}.seconds", title, "s", [each.wall for each in times]),
        Measure(f"{key}.manager_cpu", "  manager's CPU", "s", [each.manager for each in times]),
        Measure(f"{key}.gateway_cpu", "  gateway's CPU", "s", [each.gateway for each in times]),
    ]


class _Trials:
    """Each trial gets a new gateway and a new store."""

    def __init__(self, lab: Lab, backend: Backend, rules: Sequence[Rule], scratch: Path) -> None:
        self._lab, self._backend, self._rules, self._scratch = lab, backend, rules, scratch
        self.edit: list[int] = []
        self.repeat: list[int] = []

    def apply(self) -> _Times:
        with self._fresh() as (server, net):
            times = _timed(net[GATEWAY], server.apply)
            workload.confirm_enforced(net, self._rules[-1])

            # Every SET advances the agent's serial, which is a check on the server's word.
            serial = _serial(net)
            self.repeat.append(server.apply())
            if self.repeat[-1] == 0 and _serial(net) != serial:
                raise BenchError("apply reported no rows, but the gateway took a SET.")

            rules = list(self._rules)
            at = (len(rules) // 2 + 997 * len(self.edit)) % len(rules)  # another in each round
            rules[at] = replace(rules[at], port=rules[at].port - 1)
            server.policy.write_text(workload.policy_file(GATEWAY, 1, rules))
            self.edit.append(server.apply())
            workload.confirm_enforced(net, rules[at])
        return times

    def script(self) -> _Times:
        with self._fresh() as (server, net):
            script = server.directory / "snmpset.sh"
            script.write_text(snmpset_script.render(server.policy, net[GATEWAY]))
            times = _timed(net[GATEWAY], lambda: snmpset_script.run(script))
            workload.confirm_enforced(net, self._rules[-1])
            if rows := server.plan():
                raise BenchError(f"the script's policy differs from the server's by {rows} rows.")
        return times

    @contextmanager
    def _fresh(self) -> Iterator[tuple[Server, Network]]:
        with sites(self._lab, GATEWAY, agent_options=self._backend.agent_options) as net:
            self._backend.confirm(net[GATEWAY])
            server = Server(Path(tempfile.mkdtemp(dir=self._scratch)), net[GATEWAY])
            server.policy.write_text(workload.policy_file(GATEWAY, 1, self._rules))
            yield server, net


def _serial(net: Network) -> object:
    return net[GATEWAY].snmp.get("palisadeChangeSerial.0")


def _timed(gateway: Gateway, job: Callable[[], object]) -> _Times:
    """`job` must do its work in child processes."""

    def clocks() -> _Times:
        own = os.times()
        daemons = sum(_cpu_seconds(gateway, each.pid) for each in (gateway.snmpd, gateway.agent))
        return _Times(time.perf_counter(), own.children_user + own.children_system, daemons)

    before = clocks()
    job()
    return _Times(*(end - start for start, end in zip(before, clocks(), strict=True)))


def _cpu_seconds(gateway: Gateway, pid: int) -> float:
    user, system = gateway.read(f"/proc/{pid}/stat").split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
