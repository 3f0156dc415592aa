"""Changing SNMP keys at real snmpds, whatever goes wrong in the middle."""

import re
from contextlib import closing

import pytest

from palisade.services import Login, Services
from palisade.snmp import key_change
from palisade_lab import LabError, eventually
from palisade_lab.gateway import SNMPD_CONF
from palisade_lab.snmp import Snmp

from ..agent.test_setup import Debian

NEW = {"PALISADE_AUTH_PASS": "a new auth phrase", "PALISADE_PRIV_PASS": "a new priv phrase"}


class CrashError(Exception):
    pass


@pytest.fixture
def services(palisade):
    """A server that runs throughout."""
    with closing(Services.open(palisade.environ)) as services:
        yield services


def states(services):
    return {each.gateway.name: each.state for each in services.statuses(rules=False)}


def lose_power(gateway):
    gateway.daemons["snmpd"].kill()
    gateway.daemons["snmpd"].start()
    gateway.agent.kill()  # which is quicker than its own return
    gateway.agent.start(wait=False)


def all_answer(services):
    eventually(lambda: set(states(services).values()) == {"unmanaged"}, "every agent to answer")


def test_gateways_share_a_user_name_and_one_changes_its_keys(palisade, services, clear_sites):
    paris, oslo = clear_sites["paris"], clear_sites["oslo"]
    assert (paris.user, paris.auth_pass != oslo.auth_pass) == (oslo.user, True)
    palisade.enrol(paris, oslo)
    all_answer(services)

    assert "Restart snmpd there" in palisade("key", "rotate-snmp", "--all", status=1).stderr
    for gateway in paris, oslo:
        lose_power(gateway)
    all_answer(services)
    assert "1 of 1 gateway" in palisade("key", "rotate-snmp", "paris").stdout
    assert states(services) == {"oslo": "unmanaged", "paris": "unmanaged"}
    with pytest.raises(LabError, match="Authentication failure"):
        paris.snmp.get("palisadeVersion.0")
    assert oslo.snmp.get("palisadeVersion.0")

    lose_power(paris)
    all_answer(services)
    palisade("key", "rotate-snmp", "--all", "--passphrases", **NEW)
    for gateway in paris, oslo:
        assert Snmp(gateway.endpoint, gateway.user, *NEW.values()).get("palisadeVersion.0")
    assert services.audit.search("snmp-keys rotate")[1] == 3

    short = NEW | {"PALISADE_PRIV_PASS": "short"}
    refused = palisade("key", "rotate-snmp", "--all", "--passphrases", status=1, **short)
    assert "too short" in refused.stderr


def test_a_privacy_key_may_be_longer_than_the_hash(services, site):
    paris = site["paris"]
    user = f"createUser other SHA-224 {paris.auth_pass} AES-256 {paris.priv_pass}"
    paris.write(SNMPD_CONF, f"{paris.read(SNMPD_CONF)}rwuser other priv\n{user}\n")
    for _ in "creates the user", "reads it as saved":
        paris.snmpd.restart()
    paris.agent.await_ready()
    login = Login("other", paris.auth_pass.encode(), paris.priv_pass.encode(), "sha224", "aes256")
    services.add_gateway("paris", paris.endpoint, login)
    before = services.store.gateways()["paris"].credentials
    assert services.keys.rotate_snmp()[0].error is None
    after = services.store.gateways()["paris"].credentials
    assert before.auth_key != after.auth_key
    assert before.priv_key != after.priv_key
    all_answer(services)


def test_no_crash_or_lost_reply_locks_the_server_out(services, paris, monkeypatch):
    change_keys = key_change.change_keys
    lose_power(paris)
    all_answer(services)

    def unsettled():
        return services.store.gateways()["paris"].credentials.successor is not None

    async def die_before(*arguments):
        raise CrashError

    async def die_after(*arguments):
        await change_keys(*arguments)
        raise CrashError

    async def lose_the_reply(*arguments):
        paris.relay.drop_replies(when=lambda reply: len(reply) > 250)
        await change_keys(*arguments)

    for death in die_before, die_after:
        with monkeypatch.context() as patch:
            patch.setattr(key_change, "change_keys", death)
            with pytest.raises(CrashError):
                services.keys.rotate_snmp()
        assert unsettled()
        assert states(services) == {"paris": "unmanaged"}
        lose_power(paris)  # so it forgets keys that it has not saved
        all_answer(services)
        services.reconciler().tend()
        assert not unsettled()

    monkeypatch.setattr(key_change, "change_keys", lose_the_reply)
    assert services.keys.rotate_snmp()[0].error is None
    assert (paris.relay.dropped, unsettled()) == (1, False)
    assert states(services) == {"paris": "unmanaged"}


def test_the_keys_from_setup_stay_gone_after_a_restart(palisade, services, site):
    debian, paris = Debian(site["paris"]), site["paris"]
    debian.snmpd.start()  # as installing it does
    debian.snmpd.stop()
    first = dict(re.findall(r"(PALISADE_\w+)=(\w+)", debian.setup()))
    paris.agent.stop()
    paris.agent.argv += ["--snmpd-state", debian.state]
    paris.agent.start(wait=False)
    debian.snmpd.start()
    old = debian.manager(*first.values())
    palisade.add(paris, **first)

    palisade("key", "rotate-snmp", "paris")
    assert "PALISADE_AUTH_PASS" not in debian.setup()  # which keeps the keys, as ever
    lose_power(paris)
    all_answer(services)
    with pytest.raises(LabError, match="Authentication failure"):
        old.get("palisadeVersion.0")

    conf = f"{debian.etc}/snmpd.conf"
    paris.write(conf, re.sub(r".*\.1\.3\.6\.1\.6\.3\.15.*\n", "", paris.read(conf)))
    lose_power(paris)
    all_answer(services)
    refused = palisade("key", "rotate-snmp", "paris", status=1)
    assert "Run `palisade-agent setup` there again" in refused.stderr
    assert services.store.gateways()["paris"].credentials.successor is None
