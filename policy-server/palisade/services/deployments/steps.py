"""What a deployment does at one gateway.

Any process can take any step, and can take it again after another died in it: all that a step
needs is in its order, in the store, or on the gateway.
"""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from weakref import WeakKeyDictionary

from palisade.errors import quote
from palisade.push import Plan, Push
from palisade.services import blobs, tunnels
from palisade.services.deployments.planning import Planner, Progress, Proposal
from palisade.services.deployments.ties import Tie
from palisade.services.fleet import Visitor
from palisade.services.reports import GatewayChange
from palisade.services.status import boots_warning
from palisade.services.store import Enrolled
from palisade.snmp.agent import Agent, Head, OvertakenError, next_serial
from palisade.snmp.errors import AgentAbsentError, CredentialsError, GatewayError, UnreachableError
from palisade.snmp.varbinds import encode_value

_KEPT_ROWS = 500_000  # beyond these, a gateway is compiled again when its wave comes
_ABSENCES = (UnreachableError, AgentAbsentError, CredentialsError)


class Step(StrEnum):
    STAGE = "stage"
    SWITCH = "switch"
    CHECK = "check"
    CONFIRM = "confirm"
    REVERT = "revert"


@dataclass(frozen=True)
class Order:
    step: Step
    head: Head | None = None  # as the step before left it
    probes: tuple[Tie, ...] = ()  # the tunnels that must come up


@dataclass(frozen=True)
class Record:
    """What the store keeps of a gateway that has the revision."""

    rows: bytes
    manifest: bytes
    engine_boots: int


@dataclass(frozen=True)
class Result:
    error: str | None = None
    warning: str | None = None
    absent: bool = False  # the error is that the agent could not be reached
    head: Head | None = None
    change: GatewayChange | None = None
    ties: tuple[Tie, ...] = ()
    record: Record | None = None  # once it has all its rows
    rows: int = 0
    pdus: int = 0


class Steps:
    """Takes steps in this process."""

    def __init__(self, planner: Planner, progress: Progress) -> None:
        self._planner = planner
        self._options = planner.options
        self._progress = progress
        self._visitor = Visitor()
        self._staged: dict[str, Push] = {}
        self._kept_rows = 0
        self._blobs: WeakKeyDictionary[Plan, tuple[bytes, bytes]] = WeakKeyDictionary()

    async def take(self, name: str, order: Order) -> Result:
        gateway = self._planner.gateways[name]
        step = {
            Step.STAGE: self._stage,
            Step.SWITCH: self._switch,
            Step.CHECK: self._check,
            Step.CONFIRM: self._confirm,
            Step.REVERT: self._revert,
        }[order.step]
        # Until the switch, silence costs a later attempt. From there on, it halts the deployment.
        patience = 0.0 if order.step is Step.STAGE else self._options.patience
        urgent = order.step not in (Step.STAGE, Step.SWITCH)
        try:
            async with self._visitor.at(gateway, urgent=urgent, patience=patience) as agent:
                result = await step(gateway, agent, order)
                return replace(result, warning=boots_warning(gateway, agent))
        except GatewayError as error:
            return Result(str(error), absent=isinstance(error, _ABSENCES))

    async def _stage(self, gateway: Enrolled, agent: Agent, order: Order) -> Result:
        """Only a gateway that others depend on gets rows now. The rest get all in their wave."""
        proposal = await self._propose(gateway, agent, await _unwind(agent))
        push, ties = proposal.push, proposal.ties
        if not push.plan.difference.changes:
            _require_enforcement(push.head)
            return Result(head=push.head, change=proposal.change, record=self._record(push, agent))
        if ties:
            # Going back cannot help a tunnel that was down before.
            down = await tunnels.down(agent) if any(tie.interrupted for tie in ties) else set()
            ties = [replace(tie, fresh=False) if tie.action in down else tie for tie in ties]
            await push.stage(agent)
            if push.rows_sent:
                self._planner.store.remember_rows(gateway, push.head.digest, push.rows)
        if self._kept_rows < _KEPT_ROWS:
            self._kept_rows += len(push.rows) + len(push.plan.program.rows)
            self._staged[gateway.name] = push
        return Result(
            head=push.head,
            change=proposal.change,
            ties=tuple(ties),
            rows=push.rows_sent,
            pdus=push.pdus_sent,
        )

    async def _switch(self, gateway: Enrolled, agent: Agent, order: Order) -> Result:
        """Ends with a read, which is the proof that the gateway can still be managed."""
        push = self._staged.pop(gateway.name, None)
        if push is not None and push.head == order.head:
            try:
                return await self._finish(push, agent)
            except OvertakenError:
                if not (await agent.head()).unconfirmed:  # or else a worker died in this step
                    raise
        push = (await self._propose(gateway, agent, await _unwind(agent))).push
        return await self._finish(push, agent)

    async def _finish(self, push: Push, agent: Agent) -> Result:
        rows, pdus = push.rows_sent, push.pdus_sent
        seconds = self._options.confirm_timeout + self._options.soak
        await push.finish(agent, None if push.head.unconfirmed is None else seconds)
        return Result(
            head=push.head,
            record=self._record(push, agent),
            rows=push.rows_sent - rows,
            pdus=push.pdus_sent - pdus,
        )

    async def _check(self, gateway: Enrolled, agent: Agent, order: Order) -> Result:
        """Winds the timer up, so that all of a cohort have time to confirm."""
        head = await _as_switched(agent, order)
        if head.unconfirmed:
            timer = encode_value("palisadeConfirmTimeout", self._options.confirm_timeout)
            await agent.commit(head.serial, timer)
            head = head._replace(serial=next_serial(head.serial))
        if order.probes:
            probes = {tie.action: tie for tie in order.probes}
            failures = await tunnels.bring_up(agent, probes, self._options.tunnel_patience)
            for action, cause in failures.items():
                raise GatewayError(
                    f"the tunnel to {quote(probes[action].peer)} did not come up: {cause}.\n"
                    "See strongSwan's log at both ends. --force deploys all the same."
                )
            head = await _as_switched(agent, order)
        return Result(head=head)

    async def _confirm(self, gateway: Enrolled, agent: Agent, order: Order) -> Result:
        async def confirm(head: Head | None) -> None:
            if head and head.unconfirmed:
                await agent.commit(head.serial, encode_value("palisadeConfirm", "confirm"))

        try:
            await confirm(order.head)
        except OvertakenError:
            await confirm(await _as_switched(agent, order))
        return Result()

    async def _revert(self, gateway: Enrolled, agent: Agent, order: Order) -> Result:
        return Result(head=await _unwind(agent))

    def _record(self, push: Push, agent: Agent) -> Record:
        """Of a push that is finished. Gateways that share a plan end with the same rows."""
        if push.plan not in self._blobs:
            manifest = blobs.dump_manifest(push.plan.program.manifest)
            self._blobs[push.plan] = blobs.dump_rows(push.rows), manifest
        return Record(*self._blobs[push.plan], agent.boots)

    async def _propose(self, gateway: Enrolled, agent: Agent, head: Head) -> Proposal:
        say = partial(self._progress, gateway.name)
        return await self._planner.propose(gateway, agent, head, say)


async def _unwind(agent: Agent) -> Head:
    """Take back a switch that nobody confirmed."""
    head = await agent.head()
    if not head.unconfirmed:
        return head
    await agent.commit(head.serial, encode_value("palisadeConfirm", "revert"))
    return await agent.head()


async def _as_switched(agent: Agent, order: Order) -> Head:
    head = await agent.head()
    if order.head is None or head.digest != order.head.digest:
        raise GatewayError(
            "it lost the change before that was confirmed: it rebooted, its timer ended, or "
            "something else changed it.\nApply again, perhaps with a longer --confirm-timeout."
        )
    _require_enforcement(head)
    return head


def fault_of(head: Head) -> str | None:
    if not head.fault:
        return None
    cause = f"it has the rows, but does not enforce them: {head.fault.rstrip('.')}."
    return f"{cause}\nSee the agent's log."


def _require_enforcement(head: Head) -> None:
    if fault := fault_of(head):
        raise GatewayError(fault)
