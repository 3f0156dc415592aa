"""Canaries and waves, trials, revisions, plans and drift."""

import json
import re

import pytest

from palisade.errors import PalisadeError
from palisade_lab import eventually
from palisade_lab.rows import ACCEPT, TRUE
from palisade_lab.rows import rule as script_rule

from ..server.support import policy, rule
from .support import BOTH, FOUR, NEW, OLD, PAIR, PARIS, phases


def test_a_canary_that_fails_stops_the_rest_and_one_that_passes_leads_them(palisade, fleet):
    palisade.apply([OLD], FOUR)
    fleet.cut_off_by_switch("rome")
    changes = palisade.apply([NEW], FOUR, status=1, options=["--canary=rome"])
    assert phases(changes) == dict.fromkeys(FOUR, "halted") | {"rome": "reverted"}
    assert not any(fleet.passes(name, 81) for name in ("paris", "oslo", "bern"))
    assert 'stopped, since "rome" failed' in palisade("deployment").stdout

    fleet.reconnect("rome")
    palisade.apply([NEW], FOUR, options=["--canary=rome", "--wave-size=1"])
    waves = json.loads(palisade("deployment", "--json").stdout)["gateways"]
    assert [each["name"] for each in waves if each["wave"] == 1] == ["rome"]
    assert sorted(each["wave"] for each in waves) == [1, 2, 3, 4]
    assert all(fleet.passes(name, 81) for name in FOUR)


def test_gateways_that_look_alike_still_get_their_own_policies(palisade, fleet):
    palisade.apply([OLD], FOUR)
    policies = {
        "main": {"gateways": ["paris", "oslo"], "rules": [OLD]},
        "other": {"gateways": ["rome", "bern"], "rules": [NEW]},
    }
    palisade.apply([], FOUR, policies=policies)
    assert [fleet.passes(name, 81) for name in FOUR] == [False, False, True, True]
    assert {status["state"] for status in palisade.status().values()} == {"in sync"}


def test_the_rest_deploy_and_can_be_watched_while_a_dead_gateway_times_out(palisade, fleet):
    palisade.apply([OLD], FOUR)
    fleet.paths["paris"].lose = lambda datagram, is_request: True
    number = fleet.services.deployments.start(policy([NEW], FOUR))
    expected = dict.fromkeys(FOUR, "done") | {"paris": "waiting"}
    eventually(lambda: fleet.progress() == expected, "the others are done")
    assert fleet.services.deployments.get(number).state == "running"
    fleet.reconnect("paris")
    eventually(lambda: fleet.services.deployments.get(number).state != "running", "it ends")


def test_a_trial_counts_and_logs_what_it_would_drop_and_never_opens_a_guarded_gateway(
    palisade, fleet
):
    palisade("gateway", "release", "paris")
    palisade.apply([OLD], {"oslo": FOUR["oslo"]})
    rules = [PAIR, rule("telnet", "drop", service="tcp/23"), OLD]
    changes = palisade.apply(rules, BOTH, options=["--trial"])
    assert (changes["paris"]["trial"], changes["oslo"]["trial"]) == (True, False)
    assert [fleet.passes("paris", port) for port in (23, 81)] == [True, True]
    assert not fleet.passes("oslo", 81)
    assert fleet.net.verdict("10.1.0.5", "10.2.0.5", "tcp/5432") == "dropped"
    status = palisade("status", "paris").stdout
    assert ": trial, revision 2" in status
    row = re.search(r"by rule main/telnet.\n.*log has them under (\S+) ", status)[1]
    assert "since no rule matched." in status
    eventually(lambda: re.search(f"{row}.* port 23", fleet.net["paris"].agent.log()), "its log")

    assert fleet.services.redeploy().gateways[0].trial
    palisade.apply([*rules[:-1], NEW], BOTH, options=["--trial"])
    palisade("rollback", "--yes")
    assert (fleet.passes("paris", 23), fleet.passes("oslo", 81)) == (True, False)
    assert "Would end its trial" in palisade("plan", palisade.file(rules, BOTH)).stdout
    palisade.apply(rules, BOTH)
    assert [fleet.passes("paris", port) for port in (23, 80, 81)] == [False, True, False]
    assert palisade.status()["paris"]["state"] == "in sync"


def test_revisions_tell_who_and_why_and_can_be_gone_back_to(palisade, fleet):
    assert "no earlier revision" in palisade("rollback", "--yes", status=1).stderr
    palisade.apply([OLD], PARIS, options=["-m", "Open\nthe \x1b[web"])
    fleet.services.acting_as("ada").apply(policy([NEW], PARIS), message="Move it")
    with pytest.raises(PalisadeError, match="revision 2 was stored after"):
        fleet.services.apply(policy([OLD], PARIS), based_on=1)
    assert "nothing was applied" in palisade("rollback", stdin="n\n", status=1).stderr
    assert fleet.passes("paris", 81)

    assert "Revision 3 is enforced" in palisade("rollback", stdin="y\n").stdout
    assert (fleet.passes("paris", 80), fleet.passes("paris", 81)) == (True, False)
    assert palisade("export").stdout == palisade("export", 1).stdout
    palisade("rollback", 2, "--yes")
    assert fleet.passes("paris", 81)
    revisions = json.loads(palisade("history", "--json").stdout)["revisions"]
    assert [each["message"] for each in revisions] == [
        *("Roll back to revision 2", "Roll back to revision 1"),
        *("Move it", "Open the \\x1b[web"),
    ]
    assert "ada" in palisade("history").stdout.splitlines()[3]
    entries = json.loads(palisade("audit", "--json", "ada").stdout)["entries"]
    assert [each["detail"] for each in entries] == ["done: 1 done", "Move it"]
    assert "gateway add" in palisade("audit", "oslo").stdout


def test_what_cannot_be_deployed_stores_no_revision(palisade, fleet):
    test = {"from": "10.1.0.5", "to": "10.9.0.1", "service": "tcp/81", "expect": "accept"}
    failing = palisade.file([OLD], name="failing.yaml", tests=[test])
    file = palisade.file([OLD])
    for arguments, words in (
        (["apply", "--yes", failing], "test failed"),
        (["apply", "--yes", file, "--canary=pariss"], 'Did you mean "paris"?'),
        (["apply", "--yes", file, "--wave-size=0"], "Use 1 to"),
        (["apply", "--yes", file, "-m", "x" * 1001], "too long"),
        (["rollback", "--yes", 10**30], "there is no revision"),
        (["deployment", 10**30], "there is no deployment"),
        (["worker"], "workers need PostgreSQL"),
    ):
        assert words in palisade(*arguments, status=1).stderr
    assert fleet.services.revisions() == []


def test_plan_shows_what_stops_being_encrypted_and_which_tunnels_end(palisade, fleet):
    palisade.apply([PAIR, OLD], BOTH)
    plan = palisade("plan", palisade.file([PAIR, NEW], BOTH)).stdout
    assert "Newly accepted:" in plan
    assert "interrupt" not in plan
    assert "ENCRYPTED" not in plan
    plan = palisade("plan", palisade.file([rule("all")], BOTH)).stdout
    assert "Would interrupt the tunnel to oslo with strong." in plan
    assert "tcp/5432" in plan.partition("NO LONGER ENCRYPTED:")[2]

    fleet.net["paris"].snmp.set({"palisadeRelease.0": "release"})
    plan = palisade("plan", palisade.file([PAIR, OLD], BOTH)).stdout
    assert "accept, as no policy is enforced" in plan


def test_drift_is_shown_row_by_row_without_secrets_and_mended_if_so_configured(palisade, fleet):
    paris, reconciler = fleet.net["paris"], fleet.services.reconciler()
    barred = rule("barred", "drop", "10.1.0.0/24", service="tcp/23")
    palisade.apply([PAIR, barred], BOTH)
    (key,) = paris.snmp.walk("ipsaCredCredential")
    paris.snmp.set({key: b"a key set by hand, at length"})
    assert "changed a key" in palisade("status").stdout

    (action,) = (
        n
        for n, v in paris.snmp.walk("spdRuleDefAction").items()
        if "Drop" in v and (paris.snmp.get(n.replace("Action", "Description")) == "barred")
    )
    paris.snmp.set({action: ACCEPT})
    paris.snmp.create(script_rule("stray", TRUE, ACCEPT))
    status = palisade("status").stdout
    assert "(rule main/barred): spdRuleDefAction is spdAcceptAction, not spdDropAction" in status
    assert 'added spdRuleDefinitionTable."stray"' in status
    assert "by hand" not in palisade("status", "--json").stdout

    reconciler.patrol()
    assert fleet.passes("paris", 23)
    assert palisade("auto-mend", "on").stdout == "on\n"
    palisade("gateway", "release", "oslo")
    reconciler.patrol()
    assert (fleet.passes("paris", 23), fleet.passes("oslo", 23)) == (False, True)
    assert "drift" not in palisade("status").stdout
    assert "paris" in palisade("audit", "drift", "mend").stdout
