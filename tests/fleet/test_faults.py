"""Pushes over a bad path, and beside other managers."""

import itertools
import json
import signal

import pytest

from palisade.compiler import negotiated
from palisade.snmp.session import Response, Session
from palisade_lab import eventually
from palisade_lab.rows import ACCEPT, TRUE
from palisade_lab.rows import rule as script_rule

from ..server.support import numbered_rules, rule
from .support import BOTH, FAR, LAN, WEB, LossyPath

DNS = rule("dns", source="paris", service="udp/53")
SET_SIZE = 600  # in these tests, only a SET or its echo is larger


@pytest.fixture
def path(palisade, site):
    with LossyPath(site["paris"]) as path:
        palisade.enrol(site["paris"], endpoint=path.endpoint)
        palisade.apply([DNS])
        yield path


def serial(site):
    return site["paris"].snmp.get("palisadeChangeSerial.0")


def assert_only_web(palisade, site):
    assert site.verdict(LAN, FAR, "tcp/80") == "clear"
    assert site.verdict(LAN, FAR, "udp/53") == "dropped"
    assert palisade.status()["paris"]["state"] == "in sync"


@pytest.mark.parametrize("request_is_lost", [True, False])
def test_a_change_applies_once_when_a_datagram_is_lost(palisade, site, path, request_is_lost):
    before = serial(site)
    path.lose = lambda datagram, is_request: (
        is_request == request_is_lost and len(datagram) > SET_SIZE and not path.lost
    )
    palisade.apply([WEB])
    assert (path.lost, serial(site)) == (1, before + 2)  # the change, and its confirmation
    assert_only_web(palisade, site)


def test_a_confirmation_whose_reply_is_lost_is_reported_as_made(palisade, site, path):
    before = serial(site)
    path.lose = lambda datagram, is_request: (
        not is_request and not path.lost and serial(site) == before + 2
    )
    palisade.apply([WEB])
    assert (path.lost, serial(site)) == (1, before + 2)
    assert site["paris"].snmp.get("palisadeConfirmState.0") == "confirmed"
    assert_only_web(palisade, site)


def test_a_gateway_that_stalls_during_a_set_is_waited_for(palisade, site, path):
    agent = site["paris"].agent
    before = serial(site)
    requests_since = []

    def stall(datagram, is_request):
        if is_request and (requests_since or len(datagram) > SET_SIZE):
            requests_since.append(datagram)
            if len(requests_since) == 1:
                agent.signal(signal.SIGSTOP)
            elif len(requests_since) == 5:  # five seconds on
                agent.signal(signal.SIGCONT)
        return False

    path.lose = stall
    palisade.apply([WEB])
    assert len(requests_since) > 5
    assert serial(site) == before + 2
    assert_only_web(palisade, site)


def test_a_path_that_drops_fragments_gets_small_datagrams(palisade, site, path):
    path.lose = lambda datagram, is_request: len(datagram) > 1280
    file = palisade.file([*numbered_rules(60), WEB])
    assert "sending smaller ones" in palisade("apply", "--yes", file).stderr
    site["paris"].snmp.create(script_rule("stray", TRUE, ACCEPT))
    walked = palisade("apply", "--yes", file)
    assert "reading its rows" in walked.stderr
    assert "paris: no change" in walked.stdout
    path.lose = lambda datagram, is_request: False
    assert_only_web(palisade, site)


def test_too_big_halves_the_pdus_until_they_pass(palisade, site, paris, monkeypatch):
    """The session says tooBig here, in the place of an snmpd with a lower limit."""
    request, passed = Session.request, []

    async def limited(session, kind, varbinds, *arguments, **options):
        if len(varbinds) > 5000:
            return Response("tooBig", b"")
        passed.append(len(varbinds))
        return await request(session, kind, varbinds, *arguments, **options)

    monkeypatch.setattr(Session, "request", limited)
    palisade.apply([*numbered_rules(200), WEB])
    assert max(passed) > 2500
    assert_only_web(palisade, site)


def test_a_reply_that_is_lost_while_two_sets_are_in_flight_is_made_good(palisade, site, path):
    path.lose = lambda datagram, is_request: (
        len(datagram) > 5000 and not is_request and not path.lost
    )
    palisade.apply([*numbered_rules(200), WEB])
    assert path.lost == 1
    assert_only_web(palisade, site)
    assert len(site["paris"].snmp.walk("spdGroupContRowStatus")) == 202


def test_a_refusal_gives_the_agents_reason_and_changes_nothing(palisade, clear_sites, monkeypatch):
    palisade.enrol(clear_sites["paris"], clear_sites["oslo"])
    palisade.apply([WEB], BOTH)
    monkeypatch.setitem(negotiated._METHODS, "psk", 99)  # as if newer than the agents
    change = palisade.apply([rule("all", "protect", "paris", "oslo")], BOTH, status=1)["paris"]
    reason = clear_sites["paris"].snmp.get("palisadeLastError.0")
    assert reason
    assert reason.rstrip(".") in change["error"]
    assert clear_sites.verdict(LAN, "10.2.0.5", "tcp/80") == "clear"


def test_a_set_that_arrives_after_it_was_given_up_does_no_harm(palisade, site, path):
    """Large SETs are held back, and the first is let through once a small one replaces it."""
    held = []

    def delay(datagram, is_request):
        if is_request and len(datagram) > 5000:
            held.append(datagram)
            return True
        if is_request and len(held) > 1 and len(datagram) > SET_SIZE:
            before = serial(site)
            path.deliver(held[0])
            held.clear()
            eventually(lambda: serial(site) > before, "the late SET takes effect")
        return False

    path.lose = delay
    palisade.apply([*numbered_rules(60), WEB])
    assert path.lost > 1
    assert held == []
    assert_only_web(palisade, site)
    assert len(site["paris"].snmp.walk("spdRuleDefRowStatus")) == 62


def after_sets(count, act):
    """For `lose`: calls `act` in place of passing the SET that follows the first `count`."""
    sets = itertools.count()
    return lambda datagram, is_request: (
        is_request and len(datagram) > 5000 and next(sets) == count and act()
    )


def test_an_interrupted_apply_leaves_the_old_policy_and_the_next_finishes_it(palisade, site, path):
    rules = [WEB, *numbered_rules(300)]
    before = serial(site)
    with palisade.start("apply", "--yes", palisade.file(rules)) as process:
        path.lose = after_sets(3, lambda: process.kill() or True)
    assert serial(site) == before + 3
    assert site.verdict(LAN, FAR, "tcp/80") == "dropped"
    assert site.verdict(LAN, FAR, "udp/53") == "clear"
    assert palisade.status()["paris"]["state"] == "behind"
    assert palisade.apply(rules)["paris"]["rows"] < 3 * 300
    assert_only_web(palisade, site)
    assert len(site["paris"].snmp.walk("spdRuleDefRowStatus")) == 302


def test_an_apply_stops_when_a_script_changes_the_gateway_under_it(palisade, site, path):
    rules = [WEB, *numbered_rules(300)]
    path.lose = after_sets(2, lambda: site["paris"].snmp.create(script_rule("late", TRUE, ACCEPT)))
    assert "something else changed the gateway" in palisade.apply(rules, status=1)["paris"]["error"]
    assert site.verdict(LAN, FAR, "udp/53") == "clear"
    palisade.apply(rules)
    assert_only_web(palisade, site)


def test_the_switch_is_not_made_when_a_script_takes_the_place_of_the_set_before(
    palisade, site, path, monkeypatch
):
    """The SET that is lost holds only members, so the gateway would take the switch without it."""
    monkeypatch.setattr("palisade.snmp.agent.LARGEST_PDU", 6000)
    palisade("gateway", "release", "paris")  # so that the switch is the last PDU
    rules = [*numbered_rules(250), WEB]
    (planned,) = json.loads(palisade("plan", "--json", palisade.file(rules)).stdout)["gateways"]

    def replace():
        eventually(lambda: serial(site) == start + planned["pdus"] - 2, "the SETs before are done")
        site["paris"].snmp.create(script_rule("late", TRUE, ACCEPT))
        return True

    start = serial(site)
    path.lose = after_sets(planned["pdus"] - 2, replace)
    palisade.apply(rules, status=1)
    assert path.lost == 1
    assert site["paris"].snmp.get("palisadeIngressState.0") == "unmanaged"


def test_a_push_outlives_a_restart_of_snmpd(palisade, site, path):
    def restart():
        site["paris"].snmpd.restart()
        site["paris"].agent.await_ready()

    path.lose = after_sets(2, restart)
    palisade.apply([WEB, *numbered_rules(300)])
    assert_only_web(palisade, site)


def test_a_push_outlives_a_boot_counter_that_goes_backwards_and_names_it(palisade, site, path):
    paris = site["paris"]

    def restart(forget=False):
        paris.snmpd.stop()
        if forget:
            paris.write("/run/disk/snmp/snmpd.conf", "")
        paris.snmpd.start()
        paris.agent.await_ready()

    restart()
    assert palisade.apply([DNS])["paris"]["warning"] is None
    path.lose = after_sets(1, lambda: restart(forget=True))
    change = palisade.apply([WEB, *numbered_rules(150)])["paris"]
    assert "boot counter went backwards, from 2 to 1" in change["warning"]
    path.lose = lambda datagram, is_request: False
    assert_only_web(palisade, site)


def test_a_second_apply_waits_for_the_first(palisade, site, path):
    first_file = palisade.file([DNS, *numbered_rules(300)], name="first.yaml")
    path.lose = lambda datagram, is_request: len(datagram) > 5000
    with palisade.start("apply", "--yes", "--json", first_file) as first:
        eventually(lambda: path.lost, "the first apply is pushing")
        first.send_signal(signal.SIGSTOP)
        with palisade.start("apply", "--yes", "--json", palisade.file([WEB])) as second:
            said = second.stderr.readline()
            path.lose = lambda datagram, is_request: False
            first.send_signal(signal.SIGCONT)
            reports = [json.loads(each.communicate()[0]) for each in (first, second)]
    assert said.startswith("Waiting for another change")
    assert [(report["ok"], report["revision"]) for report in reports] == [(True, 2), (True, 3)]
    assert_only_web(palisade, site)
