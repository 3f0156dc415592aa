"""Adding, releasing and removing gateways, and what `status` says of them."""

import json
import signal
import socket

from palisade_lab.gateway import SNMPD_CONF
from palisade_lab.rows import ACCEPT, TRUE, bind, group
from palisade_lab.rows import rule as script_rule

from ..server.support import rule
from .support import BOTH, FAR, LAN, WEB


def test_adding_a_gateway_names_what_is_wrong_and_stores_nothing(palisade, site):
    paris = site["paris"]
    with socket.socket(type=socket.SOCK_DGRAM) as unused:
        unused.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{unused.getsockname()[1]}"
    for mistake, words in (
        ({"endpoint": closed}, "Check that snmpd runs there"),
        ({"user": "nobody"}, 'has no user "nobody"'),
        ({"PALISADE_AUTH_PASS": "not the passphrase"}, "Check the authentication passphrase"),
        ({"PALISADE_PRIV_PASS": "not the passphrase"}, "Check the privacy passphrase"),
    ):
        assert words in palisade.add(paris, status=1, **mistake).stderr
    paris.agent.stop()
    assert "answers, but palisade-agent does not" in palisade.add(paris, status=1).stderr
    assert json.loads(palisade("gateway", "list", "--json").stdout) == {"gateways": []}

    paris.agent.start()
    assert "Added paris" in palisade.add(paris).stdout
    assert "was added already" in palisade.add(paris, status=1).stderr
    assert 'same engine ID as "paris"' in palisade.add(paris, "clone", status=1).stderr


def test_a_clone_is_refused_by_both_names_and_the_original_goes_on(palisade, clear_sites):
    paris, clone = clear_sites["paris"], clear_sites["oslo"]
    palisade.enrol(paris)
    clone.snmpd.stop()
    for file in SNMPD_CONF, "/run/disk/snmp/snmpd.conf":
        clone.write(file, paris.read(file))
    clone.snmpd.start()
    error = palisade.add(paris, "oslo", clone.endpoint, status=1).stderr
    assert 'gateway "oslo": it has the same engine ID as "paris"' in error
    palisade.apply([WEB])
    assert clear_sites.verdict(LAN, FAR, "tcp/81") == "dropped"


def test_other_protocols_work_and_a_user_who_cannot_write_is_refused(palisade, site):
    paris = site["paris"]
    users = (
        f"createUser reader SHA-256 {paris.auth_pass} AES {paris.priv_pass}\nrouser reader priv\n"
        f"createUser strong SHA-512 {paris.auth_pass} AES-256 {paris.priv_pass}\n"
        "rwuser strong priv\n"
    )
    paris.write(SNMPD_CONF, paris.read(SNMPD_CONF) + users)
    paris.snmpd.restart()
    paris.agent.await_ready()
    assert "denies this user access" in palisade.add(paris, user="reader", status=1).stderr
    options = ["--user", "strong", "--auth", "SHA-512", "--priv", "aes256"]
    stdin = f"{paris.auth_pass}\n{paris.priv_pass}\n"
    palisade("gateway", "add", "paris", paris.endpoint, *options, stdin=stdin)
    assert palisade.status()["paris"]["state"] == "unmanaged"


def test_status_follows_a_gateway_through_its_states(palisade, site, paris):
    def state():
        text = palisade("status").stdout
        found = text.splitlines()[0].split(": ")[1].split(",")[0]
        assert ("drift" in text.lower()) == (found == "drift")
        return found

    assert state() == "unmanaged"
    stray = script_rule("stray", TRUE, ACCEPT)
    paris.snmp.create(bind(group("script", stray)))
    assert state() == "scripted"
    palisade.apply([WEB])
    assert state() == "in sync"
    assert "drift" not in palisade("status", "--json").stdout

    paris.snmp.set({"spdEgressPolicyGroupName.0": "script"})
    assert state() == "drift"
    palisade.apply([WEB])
    assert state() == "in sync"

    paris.agent.stop()
    assert state() == "agent absent"
    assert "does not" in palisade.apply([], status=1)["paris"]["error"]
    paris.agent.start()
    assert state() == "behind"

    paris.snmpd.stop()
    paris.write("/run/disk/snmp/snmpd.conf", "")
    paris.write(SNMPD_CONF, paris.read(SNMPD_CONF) + "engineID reinstalled\n")
    paris.snmpd.start()
    assert state() == "wrong credentials"


def test_status_shows_rules_in_the_words_of_the_file_with_their_hits(palisade, site, paris):
    palisade.apply([rule("quiet", "drop", service="udp/9", log=True), WEB])
    assert site.verdict(LAN, FAR, "udp/9") == "dropped"
    assert site.verdict("2001:db8:1::5", "2001:db8:ffff::1", "udp/9") == "dropped"
    agent = palisade.status()["paris"]["agent"]
    quiet, web = agent["rules"]
    assert quiet["packets"] >= 2
    assert (web["source"], web["service"], web["packets"]) == ("paris", "tcp/80", 0)
    assert agent["managed"]
    assert agent["managers_restricted"]
    assert any("SNMP" in exemption for exemption in agent["exemptions"])

    palisade.apply([rule("first"), rule("quiet", "drop", service="udp/9", log=True)])
    assert palisade.status()["paris"]["agent"]["rules"][1]["packets"] == quiet["packets"]
    assert "main/quiet" in palisade("status", "paris").stdout


def test_a_dead_gateway_does_not_hold_up_the_other(palisade, clear_sites):
    paris, oslo = clear_sites["paris"], clear_sites["oslo"]
    assert paris.user == oslo.user
    assert paris.auth_pass != oslo.auth_pass
    palisade.enrol(paris, oslo)
    paris.snmpd.signal(signal.SIGSTOP)
    try:
        with palisade.start("apply", "--yes", palisade.file([WEB], BOTH)) as process:
            assert "oslo: done\n" in iter(process.stderr.readline, "")
            assert process.poll() is None
            stdout, stderr = process.communicate()
    finally:
        paris.snmpd.signal(signal.SIGCONT)
    assert process.returncode == 1
    assert "enforced on 1 of 2 gateways" in stdout
    assert 'gateway "paris": no answer from' in stderr
    assert [status["state"] for status in palisade.status().values()] == ["in sync", "behind"]


def test_release_passes_all_traffic_and_takes_back_our_rows(palisade, site, paris):
    paris.snmp.create(script_rule("stray", TRUE, ACCEPT))
    palisade.apply([WEB])
    assert site.verdict(LAN, FAR, "tcp/81") == "dropped"
    paris.snmp.set({"palisadeConfirmTimeout.0": 600})  # which would bring the policy back
    palisade("gateway", "release", "paris")
    assert paris.snmp.get("palisadeConfirmRemaining.0") == 0
    assert site.verdict(LAN, FAR, "tcp/81") == "clear"
    assert len(paris.snmp.table("spdRuleDefinitionTable")) == 1
    assert palisade.status()["paris"]["state"] == "unmanaged"
    palisade.apply([WEB])
    assert site.verdict(LAN, FAR, "tcp/81") == "dropped"


def test_a_removed_gateway_keeps_enforcing_and_is_taken_over_without_a_change(
    palisade, site, paris
):
    palisade.apply([WEB])
    assert "still enforces revision 1" in palisade("gateway", "remove", "paris").stderr
    assert palisade.status() == {}
    assert site.verdict(LAN, FAR, "tcp/81") == "dropped"
    palisade.enrol(paris)
    refusal = palisade.apply([WEB], status=1, options=["--trial"])["paris"]["error"]
    assert "it enforces a policy already" in refusal
    assert site.verdict(LAN, FAR, "tcp/81") == "dropped"
    assert palisade.apply([WEB])["paris"]["rows"] == 0

    palisade("gateway", "release", "paris")
    palisade.apply([WEB], options=["--trial"])
    palisade("gateway", "remove", "paris")
    palisade.enrol(paris)
    assert palisade.apply([WEB], options=["--trial"])["paris"]["trial"]
