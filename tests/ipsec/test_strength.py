"""Weak algorithms need the opt-in, which then stays for as long as they do."""

import pytest

from palisade_lab.rows import OUTBOUND, Row
from palisade_lab.snmp import SnmpError

WEAK = "palisadeWeakAlgorithms.0"


def esp(cipher, integrity):
    columns = {"CipherTransformId": cipher, "IntegrityAlgorithmId": integrity}
    return Row("ipsaEspTran", ("weak",), columns)


def ike(cipher=7, digest=4, group=14):
    columns = {"CipherAlgorithm": cipher, "HashAlgorithm": digest, "DhGroup": group}
    return Row("ipiaIkeProp", ("weak",), columns | {"AuthenticationMethod": 1})


def compression(algorithm=2, **columns):
    columns = {"IPCompTransformName": "weak", "IPCompSPI": 2, "PeerGatewayIdName": ""} | columns
    transform = Row("ipsaIpcompTran", ("weak",), {"Algorithm": algorithm})
    return Row("ipsaSaPreAct", ("weak", OUTBOUND), columns, (transform,))


def refusal(snmp, *parts):
    with pytest.raises(SnmpError, match="inconsistentValue"):
        snmp.set(*parts)
    return snmp.get("palisadeLastError.0")


WEAKLINGS = {
    "des": esp(2, 5),
    "3des": esp(3, 5),
    "cast128": esp(6, 5),
    "blowfish": ike(cipher=3),
    "md5": Row("ipsaAhTran", ("weak",), {"Algorithm": 1}),
    "without integrity": esp(12, 0),
    "modp768": ike(group=1),
    "modp1024": ike(group=2),
    "modp1536": ike(group=5),
    "IPComp alone": compression(),
}


@pytest.mark.parametrize("name", WEAKLINGS)
def test_a_weak_row_needs_the_opt_in_and_holds_it(lone, name):
    row = WEAKLINGS[name]
    reason = refusal(lone.snmp, row)
    assert name in reason
    assert f"set {WEAK} to true" in reason

    lone.snmp.set(row, {WEAK: True})
    reason = refusal(lone.snmp, {WEAK: False})
    assert name in reason
    assert '."weak"' in reason
    lone.snmp.set(row.destroy(), {WEAK: False})


def test_the_opt_in_outlives_a_restart_and_has_limits(lone):
    snmp = lone.snmp
    assert snmp.get(WEAK) == "false"
    snmp.set({WEAK: True})
    lone.gateway.agent.restart()
    assert snmp.get(WEAK) == "true"

    assert "could be forged" in refusal(snmp, esp(11, 0))
    assert "could be forged" in refusal(snmp, Row("ipsaAhTran", ("weak",), {"Algorithm": 0}))
    assert "in clear" in refusal(snmp, compression(ActionType=2))
    assert "Use DEFLATE" in refusal(snmp, compression(algorithm=3))
    assert "is no CPI" in refusal(snmp, compression(IPCompSPI=65536))
    assert "nothing is protected" in refusal(snmp, compression(IPCompTransformName=""))
    snmp.set({WEAK: False})
