"""The order of a deployment's steps: all stage, and then cohorts switch, a wave at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from palisade.errors import quote, some_of
from palisade.services.deployments.cohorts import Cohort, Cohorts, Standing
from palisade.services.deployments.journal import POSTPONED, Journal
from palisade.services.deployments.planning import Planner, Progress
from palisade.services.deployments.steps import Order, Result, Step, fault_of
from palisade.services.deployments.ties import Tie
from palisade.services.reports import GatewayChange, Phase

Take = Callable[[str, Order], Awaitable[Result]]
"""Has a step taken at a gateway, by this process or by another."""

_GROWTH = 10  # from one wave to the next
_FLUSH_SECONDS = 0.5
_ROLLED_BACK = "a rollback stopped the deployment.\nSee `palisade history`."
_STANDINGS = {Phase.DONE: Standing.READY, Phase.FAILED: Standing.UNFIT}


class Conductor:
    """One pass over the gateways that are `due`. If it dies, another simply begins again."""

    def __init__(
        self, planner: Planner, journal: Journal, due: Sequence[str], progress: Progress
    ) -> None:
        self.changes = {name: GatewayChange(name) for name in due}
        self._file, self._options = planner.file, planner.options
        self._journal, self._progress = journal, progress
        self._results: dict[str, Result] = {}  # the latest of each gateway
        self._ties: dict[str, tuple[Tie, ...]] = {}
        self._ready: list[Cohort] = []
        self._staging = set(due)
        self._news = asyncio.Event()
        self._called_off = asyncio.Event()
        self._wave = max((each.wave for each in journal.gateways.values()), default=0)
        # A later pass, which catches gateways up or mends them, halts only an untried revision.
        catches_up = any(journal.gateways[name].phase in POSTPONED for name in due)
        self._may_halt = journal.is_first_pass or (catches_up and not self._switched())
        self._culprits: list[str] = []  # those that failed their check, or as canaries
        self._cohorts = Cohorts(journal.gateways)
        settled = {name: journal.gateways[name].phase for name in journal.gateways.keys() - due}
        for name, phase in sorted(settled.items()):
            self._cohorts.settle(name, _STANDINGS.get(phase, Standing.ABSENT))
            if phase is Phase.REVERTED:
                self._culprits.append(name)
        canaries = set(self._options.canaries).difference(due)
        self._culprits += (name for name in canaries if settled.get(name) is not Phase.DONE)

    async def run(self, take: Take) -> None:
        self._take = take
        try:
            async with asyncio.TaskGroup() as tasks:
                scribe = tasks.create_task(self._keep_journal())
                stagings = [tasks.create_task(self._stage(name)) for name in self.changes]
                await self._roll_out()
                for task in scribe, *stagings:
                    task.cancel()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    async def _keep_journal(self) -> None:
        while True:
            await asyncio.sleep(_FLUSH_SECONDS)
            self._journal.flush()
            if self._journal.is_called_off():
                self._called_off.set()

    async def _stage(self, name: str) -> None:
        result = await self._step(name, Order(Step.STAGE))
        if result.error:
            self._end(name, Phase.OFFLINE if result.absent else Phase.FAILED, result.error)
            self._cohorts.settle(name, Standing.ABSENT if result.absent else Standing.UNFIT)
        elif result.record:
            self._succeed(name, result)
            self._cohorts.settle(name, Standing.READY)
        else:
            self._ties[name] = result.ties
            self._journal.note(name, phase=Phase.STAGED, detail="")
            self._cohorts.stage(name, self._peers(name))
        self._staging.remove(name)
        self._news.set()

    async def _roll_out(self) -> None:
        """A wave takes what is ready, so the time-out of a dead gateway delays only its cohort."""
        size = 1
        canaries = self.changes.keys() & self._options.canaries if self._may_halt else set()
        if self._culprits:  # a conductor died before it could halt: take back what it had begun
            await self._gather(lambda: False)
        elif canaries:
            await self._run_canaries(canaries)
            size = _GROWTH
        while not (self._culprits and self._may_halt):
            await self._gather(lambda: bool(self._ready))
            if self._called_off.is_set():
                break
            if not self._ready:
                return
            wave, room = [], min(size, self._options.wave_size)
            while self._ready and room > 0:
                wave.append(self._ready.pop(0))
                room -= len(wave[-1].members)
            if await self._run_wave(wave):
                size = min(size * _GROWTH, self._options.wave_size)
        await self._halt()

    async def _halt(self) -> None:
        """But a tunnel of which one end has the revision is down until the other has it too."""
        switched = self._switched()
        behind = {name for name in self._ties if self._peers(name) & switched}
        await self._run_wave([cohort for cohort in self._ready if behind & set(cohort.members)])
        following = set[str]().union(*map(self._peers, self._switched()))
        cause = _ROLLED_BACK
        if not self._called_off.is_set():
            cause = f"the deployment stopped, since {_some(self._culprits)} failed."
            cause += "\nMend that and apply again, or roll back."
        for name, change in self.changes.items():
            if change.phase is None or (change.phase in POSTPONED and name not in following):
                self._end(name, Phase.HALTED, cause)

    def _switched(self) -> set[str]:
        """Those that this deployment has changed for good."""
        gateways = self._journal.gateways.values()
        return {each.name for each in gateways if each.phase is Phase.DONE and each.wave}

    def _peers(self, name: str) -> set[str]:
        """Those to which the gateway is tied."""
        return set() if self._options.force else {tie.peer for tie in self._ties.get(name, ())}

    async def _run_canaries(self, canaries: set[str]) -> None:
        def accounted_for() -> bool:
            ready = {name for cohort in self._ready for name in cohort.members}
            return all(name in ready or self.changes[name].phase for name in canaries)

        await self._gather(accounted_for)
        wave = [cohort for cohort in self._ready if canaries.intersection(cohort.members)]
        self._ready = [cohort for cohort in self._ready if cohort not in wave]
        await self._run_wave(wave)
        self._culprits += (n for n in sorted(canaries) if self.changes[n].phase is not Phase.DONE)

    async def _gather(self, enough: Callable[[], bool]) -> None:
        """Collect cohorts until there are `enough`, or no more will come."""
        while True:
            self._news.clear()
            for cohort in self._cohorts.complete():
                self._admit(cohort)
            if enough() or not self._staging:
                return
            await self._news.wait()

    def _admit(self, cohort: Cohort) -> None:
        if cohort.may_switch:
            self._ready.append(cohort)
        for name in cohort.members:
            if not cohort.may_switch:
                cause = f"it keeps its policy until {_some(cohort.missing)} can switch with it."
                self._end(name, Phase.HELD, f"{cause}\n--force switches it all the same.")
            elif left := sorted(self._peers(name) & set(cohort.missing)):
                warning = (
                    f"it switches without {_some(left)}, so traffic between them may be dropped.\n"
                    "That ends when they catch up."
                )
                self._warn(name, warning)

    async def _run_wave(self, wave: list[Cohort]) -> bool:
        """Whether any of it took the revision."""
        self._wave += 1
        return any(await asyncio.gather(*map(self._run_cohort, wave)))

    async def _run_cohort(self, cohort: Cohort) -> bool:
        members = cohort.members
        await self._all(members, Step.SWITCH, Phase.SWITCHING)
        switched = {name: self._results[name] for name in members}
        failures = self._failures(members)
        if not failures and (len(members) > 1 or self._options.soak):
            if self._options.soak and not await self._soak():
                await self._all(members, Step.REVERT, Phase.CHECKING)
                for name in members:
                    self._end(name, Phase.REVERTED, _ROLLED_BACK)
                return False
            await self._all(members, Step.CHECK, Phase.CHECKING)
            failures = self._failures(members)
        if failures:
            await self._go_back(members, failures, switched)
            return False
        await self._all(members, Step.CONFIRM, Phase.CHECKING)
        for name in members:
            if not (result := self._results[name]).error:
                self._succeed(name, switched[name])
            elif len(members) > 1:  # the others cannot go back now, so this one must follow
                self._end(name, Phase.OFFLINE, f"it could not be confirmed: {result.error}")
            else:
                self._culprits.append(name)
                cause = "it goes back by itself, unless the confirmation reached it"
                self._end(name, Phase.REVERTED, f"{cause}: {result.error}")
        return any(self.changes[name].phase is Phase.DONE for name in members)

    async def _soak(self) -> bool:
        """Whether it ran its course."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._called_off.wait(), self._options.soak)
        return not self._called_off.is_set()

    def _failures(self, members: Sequence[str]) -> dict[str, str]:
        results = ((name, self._results[name]) for name in members)
        found = {name: each.error or (each.head and fault_of(each.head)) for name, each in results}
        return {name: error for name, error in found.items() if error}

    async def _go_back(
        self, members: Sequence[str], failures: dict[str, str], switched: dict[str, Result]
    ) -> None:
        silent = {name for name in failures if self._results[name].absent}
        await self._all([n for n in members if n not in silent], Step.REVERT, Phase.CHECKING)
        for name in members:
            fate = "it went back"
            if self._results[name].error:
                fate = "it goes back by itself when its timer ends"
            if (head := switched[name].head) and head.unconfirmed is None:
                fate = "its agent is too old to go back"
            if name not in failures:
                cause = f"{fate}, since {_some(failures)} failed."
                self._end(name, Phase.REVERTED, f"{cause}\nMend that, and apply again.")
            elif switched[name].error and name not in silent:  # a refusal harms no other cohort
                self._end(name, Phase.FAILED, failures[name])
            else:
                self._culprits.append(name)
                self._end(name, Phase.REVERTED, f"it failed its check, so {fate}: {failures[name]}")

    async def _all(self, members: Sequence[str], step: Step, phase: Phase) -> None:
        orders = {}
        for name in members:
            self._journal.note(name, phase=phase, wave=self._wave)
            probes = self._probes(name) if step is Step.CHECK and len(members) > 1 else ()
            orders[name] = Order(step, self._results[name].head, probes)
        await asyncio.gather(*map(self._step, orders, orders.values()))

    def _probes(self, name: str) -> tuple[Tie, ...]:
        """One end starts each tunnel: that behind NAT, or else that with less to do."""

        def rank(end: str) -> tuple[bool, int, str]:
            gateway = self._file.gateways[end]
            reachable = not gateway.dynamic and gateway.public_address is None
            return reachable, len(self._ties[end]), end

        def negotiates(end: str, peer: str) -> bool:
            fresh = any(tie.fresh and tie.peer == peer for tie in self._ties.get(end, ()))
            return fresh and (head := self._results[end].head) is not None and head.ike_daemon

        return tuple(
            tie
            for tie in self._ties[name]
            if tie.fresh
            and negotiates(tie.peer, name)
            and rank(name) < rank(tie.peer)
            and negotiates(name, tie.peer)
        )

    async def _step(self, name: str, order: Order) -> Result:
        result = self._results[name] = await self._take(name, order)
        change = result.change or self.changes[name]
        rows, pdus = change.rows + result.rows, change.pdus + result.pdus
        self.changes[name] = replace(change, rows=rows, pdus=pdus)
        if result.warning:
            self._warn(name, result.warning)
        return result

    def _warn(self, name: str, warning: str) -> None:
        change = self.changes[name]
        if warning not in (change.warning or ""):
            joined = "\n".join(filter(None, (change.warning, warning)))
            self.changes[name] = replace(change, warning=joined)

    def _succeed(self, name: str, result: Result) -> None:
        assert result.head
        assert result.record
        trial = self.changes[name].trial
        self._journal.record(name, digest=result.head.digest, trial=trial, **vars(result.record))
        self._end(name, Phase.DONE)

    def _end(self, name: str, phase: Phase, error: str | None = None) -> None:
        change = self.changes[name] = replace(self.changes[name], phase=phase, error=error)
        self._journal.note(name, phase=phase, detail=error or "", rows=change.rows)
        self._progress(name, phase)


def _some(names: Iterable[str]) -> str:
    return some_of([quote(name) for name in sorted(set(names))])
