"""How long a deployment takes, beside a script of snmpset calls, and how many rows it sends."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from palisade_bench import snmpset_script, workload
from palisade_bench.backends import Backend
from palisade_bench.clocks import Times, durations, timed
from palisade_bench.results import BenchError, Measure, Target, interleave, ratios
from palisade_bench.server import Server
from palisade_bench.workload import Rule
from palisade_lab import Lab, Network, sites

GATEWAY = "paris"


def measure(
    lab: Lab, backend: Backend, rules: Sequence[Rule], rounds: int, scratch: Path
) -> list[Measure]:
    trials = _Trials(lab, backend, rules, scratch)
    times = interleave({"apply": trials.apply, "script": trials.script}, rounds)
    speedups = ratios(*([each.wall for each in times[key]] for key in ("script", "apply")))
    return [
        *durations("apply", f"Apply {len(rules):,} rules", times["apply"]),
        *durations("script", "The same rows by snmpset", times["script"]),
        Measure("apply.ratio", "snmpset / apply", "x", speedups, Target(">=", 3)),
        Measure("rows.changed", "Sent for one changed rule", "rows", trials.edit, Target("<=", 10)),
        Measure("rows.unchanged", "Sent for no change", "rows", trials.repeat, Target("<=", 0)),
    ]


class _Trials:
    """Each trial gets a new gateway and a new store."""

    def __init__(self, lab: Lab, backend: Backend, rules: Sequence[Rule], scratch: Path) -> None:
        self._lab, self._backend, self._rules, self._scratch = lab, backend, rules, scratch
        self.edit: list[int] = []
        self.repeat: list[int] = []

    def apply(self) -> Times:
        with self._fresh() as (server, net):
            times = timed([net[GATEWAY]], server.apply)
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

    def script(self) -> Times:
        with self._fresh() as (server, net):
            script = server.directory / "snmpset.sh"
            script.write_text(snmpset_script.render(server.policy, net[GATEWAY]))
            times = timed([net[GATEWAY]], lambda: snmpset_script.run(script))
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
