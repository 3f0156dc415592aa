"""How long one changed rule takes to reach a fleet, and what the death of a worker costs."""

import os
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from palisade.services import Services
from palisade.services.deployments import queue
from palisade_bench import snmpset_script, workload
from palisade_bench.backends import Backend
from palisade_bench.results import BenchError, Measure, Target, interleave, ratios
from palisade_bench.server import Server
from palisade_lab import Gateway, Lab, Network, eventually, postgres, sites

RULES = 20
QUARTER = 4

_BEFORE = workload.make_rules(RULES)
_CHANGED = replace(_BEFORE[RULES // 2], port=_BEFORE[RULES // 2].port - 1)
_AFTER = [_CHANGED if at == RULES // 2 else rule for at, rule in enumerate(_BEFORE)]


def measure(lab: Lab, backend: Backend, size: int, rounds: int, scratch: Path) -> list[Measure]:
    names = [f"site{number}" for number in range(1, size + 1)]
    with sites(lab, *names, agent_options=backend.agent_options) as net:
        trials = _Trials(net, Path(tempfile.mkdtemp(dir=scratch)))
        backend.confirm(net[names[0]])
        part = size // QUARTER
        times = interleave(
            {
                "apply": lambda: trials.apply(size),
                "part": lambda: trials.apply(part),
                "loop": trials.loop,
            },
            rounds,
        )
        seconds, lost = trials.kill_a_worker()
    speedups = ratios(times["loop"], times["apply"])
    growth = [each * part / size for each in ratios(times["apply"], times["part"])]
    return [
        Measure("fleet.seconds", f"Change a rule on {size} gateways", "s", times["apply"]),
        Measure("fleet.manager_cpu", "  manager's CPU", "s", trials.cpu),
        Measure("fleet.loop", "The same by a loop of snmpset", "s", times["loop"]),
        Measure("fleet.ratio", "snmpset / apply", "x", speedups, Target(">=", 5)),
        Measure("fleet.part", f"The same on {part} gateways", "s", times["part"]),
        Measure("fleet.growth", "Time for each gateway, all / part", "x", growth, Target("<=", 1)),
        Measure("fleet.kill", "The same while a worker is killed", "s", [seconds]),
        Measure("fleet.lost", "  left without the change", "gateways", [lost], Target("<=", 0)),
    ]


class _Trials:
    """Each makes the same change, checks it by every gateway's digest, and takes it back."""

    def __init__(self, net: Network, folder: Path) -> None:
        self.cpu: list[float] = []
        self._net, self._folder = net, folder
        self._gateways = list(net.gateways.values())
        self._server = Server(folder, *self._gateways)
        files = folder / "before.yaml", folder / "after.yaml"
        for file, rules in zip(files, (_BEFORE, _AFTER), strict=True):
            file.write_text(_policy(self._gateways, rules))
        self._forth, self._back = folder / "forth.sh", folder / "back.sh"
        scripts = snmpset_script.render_change(*files, self._gateways)
        for path, script in zip((self._forth, self._back), scripts, strict=True):
            path.write_text(script)

        # The digests to expect come from snmpset, which shares no transport with the server.
        self._deploy(self._server, self._gateways, _BEFORE)
        unchanged = _digests(self._gateways)
        snmpset_script.run(self._forth)
        workload.confirm_enforced(net, _CHANGED)
        self._expected = _digests(self._gateways)
        snmpset_script.run(self._back)
        if set(unchanged) & set(self._expected):
            raise BenchError("the loop of snmpset left a gateway unchanged.")

    def apply(self, size: int) -> float:
        gateways = self._gateways[:size]
        before = os.times()
        seconds = _timed(lambda: self._deploy(self._server, gateways, _AFTER))
        if size == len(self._gateways):
            self.cpu.append(sum(os.times()[2:4]) - sum(before[2:4]))
        if lacking := self._lacking(gateways):
            raise BenchError(f"apply succeeded, but {lacking} gateways lack the change.")
        self._deploy(self._server, gateways, _BEFORE)
        return seconds

    def loop(self) -> float:
        seconds = _timed(lambda: snmpset_script.run(self._forth))
        snmpset_script.run(self._back)
        return seconds

    def kill_a_worker(self) -> tuple[float, int]:
        """One of two workers dies at its first switch. Returns the time, and the gateways lost."""
        with postgres.running() as database, ExitStack() as stack:
            server = Server(self._folder, *self._gateways, database=database.new_database())
            self._deploy(server, self._gateways, _BEFORE)
            services = stack.enter_context(closing(Services.open(server.environment)))
            victim = stack.enter_context(server.start("worker"))
            stack.callback(victim.kill)
            eventually(lambda: queue.count_workers(services.database), "the worker is ready")
            server.policy.write_text(_policy(self._gateways, _AFTER))
            began = time.perf_counter()
            with server.start("apply", "--yes", str(server.policy)) as apply:
                assert victim.stderr
                for line in victim.stderr:
                    if line.endswith(": switch\n"):
                        victim.kill()
                apply.communicate()
            return time.perf_counter() - began, self._lacking(self._gateways)

    def _lacking(self, gateways: Sequence[Gateway]) -> int:
        """Those that have not got the change, or would undo it."""
        return sum(
            digest != expected or gateway.snmp.get("palisadeConfirmState.0") != "confirmed"
            for gateway, digest, expected in zip(
                gateways, _digests(gateways), self._expected, strict=False
            )
        )

    @staticmethod
    def _deploy(
        server: Server, gateways: Sequence[Gateway], rules: Sequence[workload.Rule]
    ) -> None:
        server.policy.write_text(_policy(gateways, rules))
        server.apply()


def _policy(gateways: Sequence[Gateway], rules: Sequence[workload.Rule]) -> str:
    _, _, rest = workload.policy_file("tag:site", 1, rules).partition("policies:")
    lines = (
        f"  {each.name}: {{address: {each.address}, networks: [{each.network}], tags: [site]}}\n"
        for each in gateways
    )
    return f"version: 1\ngateways:\n{''.join(lines)}policies:{rest}"


def _digests(gateways: Sequence[Gateway]) -> list[object]:
    return [gateway.snmp.get("palisadeDigest.0") for gateway in gateways]


def _timed(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    return time.perf_counter() - began
