"""How long one changed rule takes to reach a fleet, and what the death of a worker costs."""

import multiprocessing
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from statistics import median

from palisade.policy import reader
from palisade.services import Services
from palisade.services.deployments import queue
from palisade.services.fleet import refuse, visit
from palisade.services.store import Enrolled
from palisade.snmp.agent import Agent
from palisade_bench import snmpset_script, workload
from palisade_bench.backends import Backend
from palisade_bench.clocks import Times, durations, timed
from palisade_bench.results import BenchError, Measure, Target, interleave, ratios
from palisade_bench.server import Server
from palisade_db import copying
from palisade_lab import Gateway, Lab, Network, eventually, postgres, sites
from palisade_lab.gateway import LEAN_SNMPD

RULES = 20
QUARTER = 4
FAR_SECONDS = 0.02  # a round trip to another city

_ATTEMPTS = 20
_BEFORE = workload.make_rules(RULES)
_CHANGED = replace(_BEFORE[RULES // 2], port=_BEFORE[RULES // 2].port - 1)
_AFTER = [_CHANGED if at == RULES // 2 else rule for at, rule in enumerate(_BEFORE)]


def measure(lab: Lab, backend: Backend, size: int, rounds: int, scratch: Path) -> list[Measure]:
    names = [f"site{number}" for number in range(1, size + 1)]
    with (
        sites(lab, *names, agent_options=backend.agent_options, snmpd_options=LEAN_SNMPD) as net,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as resident,
    ):
        trials = _Trials(net, Path(tempfile.mkdtemp(dir=scratch)), resident)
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
        warm = trials.apply_in_resident().wall
        far_loop, far_apply = trials.loop(FAR_SECONDS), trials.apply(size, FAR_SECONDS)
        seconds, lost = trials.kill_a_worker()
    walls = {key: [each.wall for each in found] for key, found in times.items()}
    speedups = ratios(walls["loop"], walls["apply"])
    growth = [each * part / size for each in ratios(walls["apply"], walls["part"])]
    far = f"  with {FAR_SECONDS * 1000:.0f} ms to each gateway"
    return [
        *durations("fleet", f"Change a rule on {size} gateways", times["apply"]),
        *durations("loop", "The same by a loop of snmpset", times["loop"]),
        Measure("fleet.ratio", "snmpset / apply", "x", speedups, Target(">=", 5)),
        Measure("fleet.far_ratio", far, "x", [far_loop.wall / far_apply.wall]),
        Measure("fleet.resident", "The same in a running server", "s", [warm]),
        Measure("fleet.resident_ratio", "  snmpset / that", "x", [median(walls["loop"]) / warm]),
        Measure("fleet.part", f"Change it on {part} gateways", "s", walls["part"]),
        Measure("fleet.growth", "Time for each gateway, all / part", "x", growth, Target("<=", 1)),
        Measure("fleet.kill", "Change it while a worker is killed", "s", [seconds]),
        Measure("fleet.lost", "  left without the change", "gateways", [lost], Target("<=", 0)),
    ]


class _Trials:
    """Each makes the same change, checks it by every gateway's digest, and takes it back."""

    def __init__(self, net: Network, folder: Path, resident: Executor) -> None:
        """The `resident` is a process that stays, as a server does, apart from the lab's relays."""
        self._folder, self._resident = folder, resident
        self._gateways = list(net.gateways.values())
        self._server = Server(folder, *self._gateways)
        files = folder / "before.yaml", folder / "after.yaml"
        for file, rules in zip(files, (_BEFORE, _AFTER), strict=True):
            file.write_text(_policy(self._gateways, rules))
        self._script = folder / "loop.sh"
        self._script.write_text(snmpset_script.render_change(*files, self._gateways))

        # The digests to expect are those that the loop leaves, so both make the same change.
        self._server.policy.write_text(files[0].read_text())
        self._server.apply()
        unchanged = self._states(self._gateways)
        snmpset_script.run(self._script)
        workload.confirm_enforced(net, _CHANGED)
        self._expected = self._states(self._gateways)
        self._deploy(self._server, self._gateways, _BEFORE)
        if set(unchanged) & set(self._expected):
            raise BenchError("the loop of snmpset left a gateway unchanged.")

    def apply(self, size: int, delay: float = 0.0) -> Times:
        gateways = self._gateways[:size]
        self._server.policy.write_text(_policy(gateways, _AFTER))
        return self._trial(self._server.apply, gateways, delay)

    def apply_in_resident(self) -> Times:
        """All that `apply` does but to start Python. The manager's CPU is not counted."""
        return self._trial(
            lambda: self._deploy(self._server, self._gateways, _AFTER), self._gateways
        )

    def loop(self, delay: float = 0.0) -> Times:
        return self._trial(lambda: snmpset_script.run(self._script), self._gateways, delay)

    def kill_a_worker(self) -> tuple[float, int]:
        """It dies at its first switch. Returns the deployment's time, and the gateways lost."""
        with postgres.running() as database, ExitStack() as stack:
            server = Server(self._folder, database=database.new_database())
            server.policy.write_text(_policy(self._gateways, _AFTER))
            services = stack.enter_context(closing(Services.open(server.environment)))
            with (
                closing(Services.open(self._server.environment)) as embedded,
                copying.snapshot(embedded.database) as source,
                services.database.transaction() as target,
            ):
                copying.copy(source, target.connection())
            victim = stack.enter_context(server.start("worker"))
            killer = threading.Thread(target=_kill_at_switch, args=[victim])
            killer.start()
            stack.callback(killer.join)
            stack.callback(victim.kill)
            eventually(lambda: queue.count_workers(services.database), "the worker is ready")
            for _ in range(_ATTEMPTS):  # in a small fleet, `apply` may take every switch itself
                began = time.perf_counter()
                server.start("apply", "--yes", str(server.policy)).communicate()
                if victim.poll() is not None:
                    return time.perf_counter() - began, self._lacking(self._gateways)
                self._deploy(server, self._gateways, _BEFORE)
        raise BenchError("the worker never took a switch, so it was not killed in one.")

    def _trial(
        self, job: Callable[[], object], gateways: Sequence[Gateway], delay: float = 0.0
    ) -> Times:
        for gateway in self._gateways:
            gateway.relay.delay = delay
        times = timed(self._gateways, job)
        for gateway in self._gateways:
            gateway.relay.delay = 0.0
        if lacking := self._lacking(gateways):
            raise BenchError(f"a trial succeeded, but {lacking} gateways lack the change.")
        self._deploy(self._server, gateways, _BEFORE)
        return times

    def _deploy(
        self, server: Server, gateways: Sequence[Gateway], rules: Sequence[workload.Rule]
    ) -> None:
        self._resident.submit(_apply, server.environment, _policy(gateways, rules)).result()

    def _lacking(self, gateways: Sequence[Gateway]) -> int:
        """Those that have not got the change, or would undo it."""
        states = zip(self._states(gateways), self._expected, strict=False)
        return sum(state != expected for state, expected in states)

    def _states(self, gateways: Sequence[Gateway]) -> list[tuple[bytes, bool | None]]:
        """Each one's digest, and whether its confirm timer runs."""

        async def ask(gateway: Enrolled, agent: Agent) -> tuple[bytes, bool | None]:
            head = await agent.head()
            return head.digest, head.unconfirmed

        with closing(Services.open(self._server.environment)) as services:
            return visit(services.store.named(each.name for each in gateways), ask, refuse)


def _apply(environment: Mapping[str, str], policy: str) -> None:
    with closing(Services.open(environment)) as services:
        report = services.apply(reader.parse(policy.encode(), "policy"))
    for change in report.gateways:
        if change.error and change.phase != "halted":
            raise BenchError(f"a policy did not reach {change.name}: {change.error}")


def _kill_at_switch(worker: subprocess.Popen[str]) -> None:
    for line in worker.stderr or ():
        if line.endswith(": switch\n"):
            worker.kill()


def _policy(gateways: Sequence[Gateway], rules: Sequence[workload.Rule]) -> str:
    _, _, rest = workload.policy_file("tag:site", 1, rules).partition("policies:")
    lines = (
        f"  {each.name}: {{address: {each.address}, networks: [{each.network}], tags: [site]}}\n"
        for each in gateways
    )
    return f"version: 1\ngateways:\n{''.join(lines)}policies:{rest}"
