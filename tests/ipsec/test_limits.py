"""The limits on tunnels hold exactly. Those on rules are in tests/gateway."""

from dataclasses import replace

import pytest

from palisade.snmp import codec
from palisade_lab.certificates import issue, material, service, signed_tunnel
from palisade_lab.rows import Row, bind, group, ike_tunnel, match, rule
from palisade_lab.snmp import SnmpError

OSLO = "192.0.2.2"


@pytest.fixture
def snmp(build, lab, cap_agent):
    paris = build(lab, "paris", agent_options=["--mark-mask", "0x1ff"])["paris"]
    cap_agent(paris)
    return paris.snmp


def protecting(name, *actions, first=()):
    rules = (
        rule(f"{name}{n}", match("10.1.0.0/24", f"10.2.{n}.0/24"), action)
        for n, action in enumerate(actions)
    )
    return bind(egress=group(name, *first, *rules))


def test_tunnels(snmp):
    most = 6  # for that mask
    tunnels = [ike_tunnel(f"t{n}", f"203.0.113.{n + 1}") for n in range(most + 1)]
    snmp.create(protecting("all", *tunnels[:most]))
    with pytest.raises(SnmpError, match="wider --mark-mask"):
        snmp.create(protecting("more", *tunnels))
    assert len(snmp.walk("palisadeTunnelAction")) == most


def test_proposals(snmp):
    *fitting, excess = (Row("ipiaIkeActProp", ("t", n), {"Name": "t"}) for n in range(2, 257))
    snmp.create(protecting("main", ike_tunnel("t", OSLO)), *fitting)
    with pytest.raises(SnmpError, match="Keep at most 255"):
        snmp.set(excess)


def test_rules_that_wait_on_a_certificate(snmp):
    root = issue("root", ca=True)
    own = issue("paris", root)
    action = signed_tunnel("t", OSLO, material(own.pem + own.key_pem, service(root)), None, b"CN=*")
    columns = {"MatchFieldName": b"serialNumber", "MatchFieldValue": b"7"}
    one = rule("serial", Row("ipiaCredFilt", ("serial",), columns), "ipiaRejectIKEAction.0")
    thousand = one
    for level in range(3):
        thousand = group(f"level{level}", *[thousand] * 10)
    snmp.create(protecting("all", action, first=[thousand]))
    with pytest.raises(SnmpError, match="more than 1000 rules"):
        snmp.create(protecting("more", action, first=[thousand, one]))


def test_a_key_that_vici_could_not_carry(snmp):
    def key(size):
        numbers = 0, (1 << 2048) - 1, 65537, 1 << 8 * size, 3, 5, 1, 1, 1  # RFC 8017, A.1.2
        return material(codec.wrap(codec.SEQUENCE, b"".join(map(codec.wrap_integer, numbers))))

    def upload(credential):
        for first in range(0, len(credential.parts), 24):
            snmp.set(*credential.parts[first : first + 24])
        snmp.set(replace(credential, parts=()))

    upload(key(65_000))
    with pytest.raises(SnmpError, match="is not X\\.509 material"):
        upload(key(65_536))
