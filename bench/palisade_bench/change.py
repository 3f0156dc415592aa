"""What it costs to put one more rule ahead of many, by a one-row SET and by `iptables -I`."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from palisade import mib
from palisade_bench import workload
from palisade_bench.backends import Backend
from palisade_bench.results import Measure, Target, interleave, ratios
from palisade_bench.server import Server
from palisade_bench.workload import Rule
from palisade_lab import Lab, Network, Node, sites
from palisade_lab.rows import index

TREE, LIST = "tree", "list"
CREATE_AND_GO = "4"
SYS_UP_TIME = ".1.3.6.1.2.1.1.3.0"
STOPWATCH = 'start=$EPOCHREALTIME; "$@" >/dev/null; echo "$start $EPOCHREALTIME"'
TARGET = Target("<=", 1)


def measure(
    lab: Lab, backend: Backend, rules: Sequence[Rule], rounds: int, scratch: Path
) -> list[Measure]:
    with sites(lab, TREE, LIST, plain=[LIST], agent_options=backend.agent_options) as net:
        backend.confirm(net[TREE])
        server = Server(Path(tempfile.mkdtemp(dir=scratch)), net[TREE])
        server.policy.write_text(workload.policy_file(TREE, 1, rules))
        server.apply()
        net[LIST].run(f"{backend.iptables}-restore", workload.iptables_file(2, rules))

        trials = _Trials(net, backend, rules, rounds)
        jobs = {
            "set": trials.snmpset,
            "set idle": trials.snmpget,
            "insert": trials.iptables,
            "insert idle": lambda: _milliseconds(net[LIST], [backend.iptables, "--version"]),
        }
        times = interleave(jobs, rounds)

    work = {key: _less_start_up(times[key], times[f"{key} idle"]) for key in ("set", "insert")}
    tool = f"{backend.iptables} -I"
    return [
        Measure("set.whole", f"snmpset of 1 row, {len(rules):,} rules", "ms", times["set"]),
        Measure("set.work", "  less its start-up", "ms", work["set"]),
        Measure("insert.whole", tool, "ms", times["insert"]),
        Measure("insert.work", "  less its start-up", "ms", work["insert"]),
        Measure(
            "set.ratio", f"snmpset / {tool}", "x", ratios(times["set"], times["insert"]), TARGET
        ),
        Measure("set.work_ratio", "  less start-ups", "x", ratios(*work.values()), TARGET),
    ]


def _less_start_up(wholes: Sequence[float], idles: Sequence[float]) -> list[float]:
    """Only the quickest start-up is taken off, so that noise cannot pass for speed. A command that
    beat even that has shown only that the machine is unsteady, and counts whole."""
    least = min(idles)
    return [whole - least if whole > least else whole for whole in wholes]


class _Trials:
    """Each insertion is of a new rule, and packets must show that it took effect."""

    def __init__(self, net: Network, backend: Backend, rules: Sequence[Rule], rounds: int) -> None:
        self._net, self._backend = net, backend
        spread = [rules[turn * len(rules) // rounds] for turn in range(rounds)]
        new = [replace(rule, port=1000 - 2 * turn) for turn, rule in enumerate(spread)]
        self._for_tree, self._for_list = list(new), list(new)

    def snmpset(self) -> float:
        gateway, rule = self._net[TREE], self._for_tree.pop()
        member = workload.first_member(gateway, rule, priority=len(self._for_tree))
        gateway.snmp.create(*member.needs)  # no binding reaches these, so the kernel is not told

        def instance(column: str) -> str:
            return ".".join(map(str, (*mib.OBJECTS[column].oid, index(*member.key))))

        name = [instance("spdGroupContComponentName"), "s", member.after[0].name]
        status = [instance("spdGroupContRowStatus"), "i", CREATE_AND_GO]
        elapsed = self._snmp("snmpset", *name, *status)
        workload.confirm_enforced(self._net, rule)
        return elapsed

    def snmpget(self) -> float:
        """snmpd answers this by itself, so it takes all that a SET does but the agent's part."""
        return self._snmp("snmpget", SYS_UP_TIME)

    def iptables(self) -> float:
        rule = self._for_list.pop()
        command = [self._backend.iptables, "-I", "FORWARD", *rule.iptables(site=2).split()]
        elapsed = _milliseconds(self._net[LIST], command)
        workload.confirm_enforced(self._net, rule, site=2)
        return elapsed

    def _snmp(self, tool: str, *arguments: str) -> float:
        gateway = self._net[TREE]
        options = [*gateway.snmp.options, "-M", "", "-m", "", "-t", "30", "-r", "0"]
        command = [tool, *options, gateway.management_address, *arguments]
        return _milliseconds(self._net.nodes["manager"], command)


def _milliseconds(node: Node, command: Sequence[str]) -> float:
    """From inside the lab, so that the way there is not timed."""
    shell = ["env", "SNMP_PERSISTENT_DIR=/run/snmp", "bash", "-ec", STOPWATCH, "stopwatch"]
    start, end = map(float, node.run([*shell, *command]).split()[-2:])
    return (end - start) * 1000
