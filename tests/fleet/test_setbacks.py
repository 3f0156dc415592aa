"""Deployments that meet a slow gateway, a busy server, or two troubles at once."""

import asyncio
import threading

import pytest

from palisade.services import Options, Services, tunnels
from palisade.services.deployments.conductor import Conductor
from palisade.services.deployments.steps import Result, Step, Steps
from palisade.services.fleet import refuse, visit
from palisade.snmp.errors import AgentAbsentError
from palisade_db import DatabaseError
from palisade_lab import eventually

from ..server.support import policy
from .support import BOTH, FOUR, NEW, OLD, PAIR, PARIS, phases

CANARIES = "--canary=paris", "--canary=rome"


@pytest.fixture
def silence(monkeypatch):
    """The (gateway, step) pairs in this set get no answer, without the wait."""
    unanswered, take = set(), Steps.take

    async def take_or_fail(steps, name, order):
        if (name, order.step) in unanswered:
            return Result("no answer.", absent=True)
        return await take(steps, name, order)

    monkeypatch.setattr(Steps, "take", take_or_fail)
    return unanswered


@pytest.fixture
def patient(fleet, monkeypatch):
    monkeypatch.setattr("palisade.services.deployments.options._ANSWER_SECONDS", 20)


@pytest.mark.parametrize("answers", [0, 1], ids=["check", "confirmation"])
def test_an_agent_that_restarts_after_the_switch_is_waited_for(palisade, fleet, patient, answers):
    palisade.apply([OLD], PARIS)
    agent, since_switch = fleet.net["paris"].agent, []

    def restart(datagram, is_request):
        if not is_request and (since_switch or fleet.timer("paris") == "pending"):
            since_switch.append(datagram)
            if len(since_switch) == answers + 1:
                agent.stop()
            elif len(since_switch) == answers + 3:
                agent.start()

    fleet.paths["paris"].lose = restart
    palisade.apply([NEW], PARIS)
    assert len(since_switch) > answers + 3
    assert (fleet.timer("paris"), fleet.passes("paris", 81)) == ("confirmed", True)


def test_the_tables_of_an_agent_that_is_away_do_not_pass_for_empty(fleet):
    async def no_scalars(*_, **__):
        return {}

    async def read(gateway, agent):
        fleet.net["paris"].agent.stop()
        with pytest.raises(AgentAbsentError):
            await agent.head()
        with pytest.raises(AgentAbsentError):
            await tunnels.bring_up(agent, ["p.00000000"], 0)
        agent.get = no_scalars  # as if it had left just after those
        with pytest.raises(AgentAbsentError):
            await agent.read_rows()

    visit(fleet.services.store.named(["paris"]), read, refuse)


def test_a_gateway_that_is_slow_to_answer_its_check_does_not_go_back(palisade, fleet, patient):
    palisade.apply([OLD], PARIS)
    path, switched = fleet.paths["paris"], []

    def lose(datagram, is_request):
        if not switched and not is_request and fleet.timer("paris") == "pending":
            switched.append(datagram)
        return bool(switched) and is_request and path.lost < 4  # all the sendings of one read

    path.lose = lose
    palisade.apply([NEW], PARIS)
    assert (path.lost, fleet.timer("paris")) == (4, "confirmed")


def test_an_unsigned_report_does_not_undo_a_confirmation(palisade, fleet, patient):
    path, copies = fleet.paths["paris"], []

    def send_a_damaged_copy_first(datagram, is_request):
        if is_request and fleet.timer("paris") == "pending":
            copies.append(datagram)
            path.deliver(datagram[:-1] + bytes([datagram[-1] ^ 1]))

    palisade.apply([OLD], PARIS)
    path.lose = send_a_damaged_copy_first
    palisade.apply([NEW], PARIS)
    assert copies
    assert fleet.timer("paris") == "confirmed"


def test_a_confirmation_does_not_queue_behind_other_switches(palisade, fleet, monkeypatch):
    palisade.apply([OLD], FOUR)
    switch, switched = Steps._switch, []

    def confirmed():
        return all(fleet.timer(name) == "confirmed" for name in switched)

    async def outlast_the_timers(steps, gateway, agent, order):
        await asyncio.to_thread(eventually, confirmed, "earlier switches to be confirmed", 10)
        switched.append(gateway.name)
        return await switch(steps, gateway, agent, order)

    monkeypatch.setattr("palisade.services.fleet._WORKING", 1)
    monkeypatch.setattr(Steps, "_switch", outlast_the_timers)
    assert set(phases(palisade.apply([NEW], FOUR)).values()) == {"done"}


def test_a_revision_that_is_started_twice_is_deployed_twice(palisade, fleet):
    palisade.apply([OLD], PARIS)
    deployments, reached, again = fleet.services.deployments, threading.Event(), threading.Event()

    def hold(datagram, is_request):
        reached.set()
        again.wait(30)

    fleet.paths["paris"].lose = hold
    first = deployments.start(policy([NEW], PARIS))
    assert reached.wait(30)
    second = deployments.start(policy([NEW], PARIS))
    again.set()
    eventually(lambda: deployments.get(second).state != "running", "both end")
    assert [deployments.get(number).state for number in (first, second)] == ["done", "done"]
    assert palisade.status()["paris"]["state"] == "in sync"


@pytest.mark.parametrize("conductor", ["itself", "another"])
def test_a_rollback_stops_the_deployment_that_it_undoes(palisade, fleet, monkeypatch, conductor):
    def after_another(services):
        """As if the command were killed here, or a reconciler got the lock first."""
        with exclusive(services):
            services.deployments.resume()
        assert fleet.progress() == dict.fromkeys(FOUR, "done")
        return exclusive(services)

    exclusive = Services.exclusive
    palisade.apply([OLD], FOUR)
    deployments = fleet.services.deployments
    number = deployments.start(policy([NEW], FOUR), options=Options(canaries=("oslo",), soak=60))
    eventually(lambda: fleet.timer("oslo") == "pending", "the canary soaks")
    for mistake in "--canary=pariss", f"--message={'x' * 1001}":
        palisade("rollback", "--yes", mistake, status=1)
        assert deployments.get(number).state == "running"
    if conductor == "another":
        monkeypatch.setattr(Services, "exclusive", after_another)
    assert "Revision 3 is enforced on 4 of 4" in palisade("rollback", "--yes").stdout
    stopped = deployments.get(number)
    assert stopped.state == "superseded"
    ends = {each.name: each.phase for each in stopped.gateways}
    assert ends == dict.fromkeys(FOUR, "halted") | {"oslo": "reverted"}
    assert {status["state"] for status in palisade.status().values()} == {"in sync"}
    assert (fleet.passes("oslo", 80), fleet.passes("oslo", 81)) == (True, False)


def test_a_revision_that_found_all_offline_still_gets_a_canary(palisade, fleet, silence):
    palisade.apply([OLD], FOUR)
    silence |= {(name, Step.STAGE) for name in FOUR}
    assert set(phases(palisade.apply([NEW], FOUR, status=1)).values()) == {"offline"}
    silence ^= {(name, step) for name in FOUR for step in (Step.STAGE, Step.CONFIRM)}
    fleet.services.reconciler().patrol()
    assert sorted(fleet.progress().values()) == ["halted", "halted", "halted", "reverted"]
    assert sum(fleet.passes(name, 81) for name in FOUR) == 1


def test_a_gateway_that_is_held_for_another_goes_when_that_is_removed(palisade, fleet, silence):
    palisade.apply([OLD], BOTH)
    silence.add(("oslo", Step.STAGE))
    changes = palisade.apply([PAIR, NEW], BOTH, status=1)
    assert phases(changes) == {"paris": "held", "oslo": "offline"}
    palisade("gateway", "remove", "bern")
    assert fleet.services.deployments.get(2).state == "waiting"
    palisade("gateway", "remove", "oslo")
    fleet.services.reconciler().resume()
    assert (fleet.progress(), fleet.services.deployments.get(2).state) == (
        {"paris": "done"},
        "done",
    )
    assert fleet.passes("paris", 81)
    assert fleet.net.verdict("10.1.0.5", "10.2.0.5", "tcp/5432") == "dropped"


def test_a_halt_does_not_keep_one_end_of_a_tunnel_from_following(palisade, fleet, silence):
    palisade.apply([OLD], FOUR)
    silence |= {("oslo", Step.CONFIRM), ("rome", Step.CONFIRM)}
    changes = palisade.apply([PAIR, NEW], FOUR, status=1, options=CANARIES)
    expected = {"paris": "done", "oslo": "offline", "rome": "reverted", "bern": "halted"}
    assert phases(changes) == expected
    silence.clear()
    fleet.services.reconciler().patrol()
    assert fleet.progress() == expected | {"oslo": "done"}
    assert (fleet.timer("oslo"), fleet.passes("bern", 81)) == ("confirmed", False)

    digest = fleet.net["paris"].snmp.get("palisadeDigest.0")
    assert "takes a deployment to both ends" in palisade("key", "rotate", "--all", status=1).stderr
    assert fleet.net["paris"].snmp.get("palisadeDigest.0") == digest
    assert not fleet.passes("bern", 81)


def test_a_halt_that_is_resumed_finishes_a_half_confirmed_tunnel(
    palisade, fleet, silence, monkeypatch
):
    def die(conductor):
        conductor._journal.flush()
        raise DatabaseError("the server dies here")

    palisade.apply([OLD], FOUR)
    silence |= {("oslo", Step.CONFIRM), ("rome", Step.CONFIRM)}
    with monkeypatch.context() as patch:
        patch.setattr(Conductor, "_halt", die)
        palisade("apply", "-y", *CANARIES, palisade.file([PAIR, NEW], FOUR), status=1)
    silence.clear()
    fleet.services.reconciler().resume()
    expected = dict.fromkeys(BOTH, "done") | {"rome": "reverted", "bern": "halted"}
    assert (fleet.progress(), fleet.timer("oslo")) == (expected, "confirmed")
