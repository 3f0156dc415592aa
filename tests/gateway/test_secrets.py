"""Secrets go in and never come out."""

import base64

import pytest

from palisade_lab import SnmpError
from palisade_lab.gateway import STATE_DIR
from palisade_lab.rows import credential, ike_tunnel, match, rule, static_tunnel

from .support import enforce

SECRET = b"correct-horse-battery"


def shows_secret(text):
    forms = [SECRET.decode(), SECRET.hex(), SECRET.hex(" "), base64.b64encode(SECRET).decode()]
    return any(form[:12].lower() in text.lower() for form in forms)


def everything_said(gateway):
    walks = [gateway.snmp.walk(tree) for tree in ("spdMIB", "palisadeMIB")]
    return f"{walks} {gateway.agent.log()} {gateway.snmpd.log()}"


def test_no_walk_or_log_shows_a_key(paris, snmp):
    action = ike_tunnel("peer", "203.0.113.2", [paris.network], ["172.16.0.0/24"], psk=SECRET)
    enforce(paris, protect := rule("protect", match(paris.network, "172.16.0.0/24"), action))
    key = credential("peer", SECRET)
    paris.agent.restart()

    assert snmp.get(key["Credential"]) == b""
    assert key.status in everything_said(paris)
    assert not shows_secret(everything_said(paris))

    snmp.set({protect["Description"]: SECRET.decode()})
    assert shows_secret(everything_said(paris))


@pytest.mark.parametrize(
    "row",
    [
        credential("too-long", SECRET * 60),
        static_tunnel("wrong-size", "203.0.113.2", 0x1000, 0x1001, keys=(SECRET, SECRET)),
    ],
    ids=lambda row: row.name,
)
def test_no_refusal_shows_a_key(paris, row):
    with pytest.raises(SnmpError) as caught:
        enforce(paris, rule("protect", match(paris.network, "172.16.0.0/24"), row))
    assert caught.value.reason
    assert not shows_secret(caught.value.reason + everything_said(paris))


def test_the_stored_keys_are_closed_to_other_users(paris, snmp):
    snmp.create(credential("key", SECRET))
    assert paris.run(f"find {STATE_DIR} -type f")
    assert (
        paris.run(f"find {STATE_DIR} -type d ! -perm /011 -prune -o -type f -perm /066 -print")
        == ""
    )
