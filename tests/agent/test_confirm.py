"""The confirm timer: a change that nobody confirms undoes itself."""

from signal import SIGCONT, SIGSTOP

import pytest

from palisade_lab import Flow, SnmpError, eventually
from palisade_lab.gateway import MANAGER, STATE_DIR
from palisade_lab.rows import ACCEPT, DROP, TRUE, Row, bind, group, match, member, rule

TIMEOUT, VERDICT = "palisadeConfirmTimeout.0", "palisadeConfirm.0"
REMAINING, STATE = "palisadeConfirmRemaining.0", "palisadeConfirmState.0"
DIGEST, SERIAL, TAG = "palisadeDigest.0", "palisadeChangeSerial.0", "palisadeChangeTag.0"
LONG = 3600


@pytest.fixture
def paris(site):
    return site["paris"]


@pytest.fixture
def web(paris):
    """The rule for udp/80, in a bound policy that accepts everything."""
    web = rule("web", match(service="udp/80"), ACCEPT)
    paris.snmp.create(bind(group("main", web, rule("rest", TRUE, ACCEPT))))
    return web


def web_is_open(site):
    return site.probe(Flow("10.1.0.5", "203.0.113.9", "udp/80")).delivered


def refusal(snmp, *varbinds):
    with pytest.raises(SnmpError) as caught:
        snmp.set(*varbinds)
    return caught.value


def secret(name, value):
    return Row("ipsaCred", (name,), {"Type": "sharedSecret", "Credential": value})


def on_disk(gateway, text):
    return bool(gateway.run(["grep", "-rl", text, STATE_DIR], check=False))


def test_a_confirmed_change_stays(site, paris, web):
    snmp = paris.snmp
    assert (snmp.get(STATE), snmp.get(REMAINING), snmp.get(TIMEOUT)) == ("none", 0, 0)
    assert "no change waits" in refusal(snmp, {VERDICT: "revert"}).reason

    snmp.set({TIMEOUT: LONG, web["Action"]: DROP})
    assert (snmp.get(STATE), snmp.get(TIMEOUT)) == ("pending", LONG)
    assert LONG - 60 < snmp.get(REMAINING) <= LONG
    snmp.set({TIMEOUT: 0, VERDICT: "idle"})
    assert snmp.get(STATE) == "pending"
    assert refusal(snmp, {TIMEOUT: 5, VERDICT: "confirm"}).name == VERDICT
    assert refusal(snmp, {web["Action"]: ACCEPT, VERDICT: "revert"}).name == VERDICT

    snmp.set({VERDICT: "confirm", web["Description"]: "closed"})
    snmp.set({VERDICT: "confirm"})  # as after a lost reply
    assert refusal(snmp, {VERDICT: "revert"}).status == "inconsistentValue"
    paris.agent.kill()
    paris.agent.start()
    assert (snmp.get(STATE), snmp.get(REMAINING)) == ("confirmed", 0)
    assert snmp.get(web["Description"]) == "closed"
    assert not web_is_open(site)

    # The next checkpoint is the confirmed policy, and nothing older.
    snmp.set({TIMEOUT: LONG, web["Action"]: ACCEPT})
    snmp.set({VERDICT: "revert"})
    assert snmp.get(web["Description"]) == "closed"
    assert not web_is_open(site)


def test_a_revert_takes_back_every_set_since_the_timer_started(site, paris, web):
    snmp = paris.snmp
    kept, fleeting = secret("kept", b"k" * 32), secret("fleeting", b"in-memory-only" * 2)
    snmp.create(kept, fleeting)
    snmp.set({fleeting["StorageType"]: "volatile", fleeting["Credential"]: b"never-written" * 2})
    digest = snmp.get(DIGEST)

    snmp.set({TIMEOUT: LONG, kept["Credential"]: b"n" * 32})
    snmp.create(member("main", 1, rule("new", match(service="udp/80"), DROP)))
    snmp.set(kept.destroy(), fleeting.destroy(), {TIMEOUT: LONG})
    snmp.create(secret("kept", b"o" * 32))
    assert not web_is_open(site)
    assert on_disk(paris, "k" * 32)
    assert not on_disk(paris, "never-written")

    snmp.set({VERDICT: "revert"})
    snmp.set({VERDICT: "revert"})
    assert (snmp.get(STATE), snmp.get(DIGEST)) == ("reverted", digest)
    assert web_is_open(site)
    assert "too late" in refusal(snmp, {VERDICT: "confirm"}).reason


def test_a_refused_set_starts_no_timer(paris, web):
    assert refusal(paris.snmp, {TIMEOUT: 1, "spdIngressPolicyGroupName.0": "missing"}).index == 2
    assert paris.snmp.get(STATE) == "none"


def test_a_first_policy_reverts_to_none(site, paris):
    paris.snmp.set({TIMEOUT: LONG})
    paris.snmp.create(bind(group("main", rule("all", TRUE, DROP))))
    paris.agent.kill()
    paris.agent.start()
    assert not web_is_open(site)
    assert paris.snmp.get(STATE) == "pending"
    paris.snmp.set({VERDICT: "revert"})
    assert paris.snmp.get("palisadeIngressState.0") == "unmanaged"
    assert web_is_open(site)


def test_a_change_that_cuts_management_off_undoes_itself(site, paris, web):
    argv = paris.agent.argv  # SNMP now passes by the policy's rule, not by the exemption
    argv[argv.index(f"{MANAGER}/32")] = "198.18.0.99/32"
    paris.agent.restart()
    snmp = paris.snmp
    digest, serial = snmp.get(DIGEST), snmp.get(SERIAL)

    snmp.timeout = 1
    cut = {TIMEOUT: 3, TAG: b"mine", web["Filter"]: TRUE, web["Action"]: DROP}
    assert refusal(snmp, cut).status == "timeout"
    snmp.timeout = 30
    paris.agent.kill()
    paris.agent.start(wait=False)
    eventually(lambda: web_is_open(site), "the former policy")
    paris.agent.await_ready()
    assert (snmp.get(STATE), snmp.get(DIGEST)) == ("expired", digest)
    assert (snmp.get(SERIAL), snmp.get(TAG)) == (serial + 2, b"")
    assert "too late" in refusal(snmp, {VERDICT: "confirm"}).reason


def test_the_timer_expires_while_snmpd_is_frozen(site, paris, web):
    paris.snmp.set({TIMEOUT: LONG, web["Action"]: DROP})
    assert not web_is_open(site)
    paris.snmp.set({TIMEOUT: 1})
    paris.snmpd.signal(SIGSTOP)
    eventually(lambda: web_is_open(site), "the former policy")
    paris.snmpd.signal(SIGCONT)
    assert paris.snmp.get(STATE) == "expired"


def test_a_reboot_comes_up_with_the_confirmed_policy(site, paris, web):
    digest = paris.snmp.get(DIGEST)
    paris.snmp.set({TIMEOUT: LONG, web["Action"]: DROP})
    paris.reboot(start=False)
    assert web_is_open(site)
    paris.snmpd.start()
    paris.agent.start()
    assert (paris.snmp.get(STATE), paris.snmp.get(DIGEST)) == ("expired", digest)


def test_a_full_disk_does_not_keep_the_gateway_from_going_back(site, paris):
    paris.agent.stop()
    paris.run(f"mount -t tmpfs -o size=1m,mode=700 small {STATE_DIR}")
    paris.agent.start()
    snmp, web = paris.snmp, rule("web", match(service="udp/80"), ACCEPT)
    snmp.create(bind(group("main", web, rule("rest", TRUE, ACCEPT))))
    snmp.set({TIMEOUT: LONG, web["Action"]: DROP})
    assert not web_is_open(site)
    snmp.set({TIMEOUT: 2})
    paris.agent.signal(SIGSTOP)
    paris.run(["sh", "-c", f"cat /dev/zero > {STATE_DIR}/filler"], check=False)
    paris.agent.signal(SIGCONT)

    eventually(lambda: web_is_open(site), "the former policy")
    assert "Check the disk" in refusal(snmp, {VERDICT: "confirm"}).reason
    paris.run(f"rm {STATE_DIR}/filler")
    eventually(lambda: snmp.get(STATE) == "expired", "the expiry to be recorded")
    snmp.set({web["Description"]: "writable again"})
