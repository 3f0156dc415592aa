"""What cannot be enforced is refused, with the column and the mend; what is unused is not."""

import itertools

import pytest

from palisade_lab.rows import Row, credential, ike_tunnel, index, static_tunnel
from palisade_lab.snmp import SnmpError

OSLO = "192.0.2.2"
_names = (f"t{number}" for number in itertools.count())


def static(**columns):
    return static_tunnel(next(_names), OSLO, 1000, 1001, **columns)


def negotiated(**columns):
    return ike_tunnel(next(_names), OSLO, **columns)


def refusal(end, *tunnels):
    with pytest.raises(SnmpError) as refused:
        end.protect(*tunnels)
    assert refused.value.status in ("wrongValue", "inconsistentValue")
    assert end.snmp.get("palisadeEgressState.0") == "unmanaged"
    return end.snmp.get("palisadeLastError.0")


@pytest.mark.parametrize(
    ("make", "column", "value", "mend"),
    [
        (static, "ipsaSaPreActESPSPI", 255, "Use a higher one"),
        (static, "ipsaSaPreActActionType", 3, "Use tunnel (1) or transport (2)"),
        (static, "ipsaSaPreActDFHandling", "set", "Use copy or clear"),
        (static, "ipsaSaPreActESPEncSecretName", "", "Name a row of ipsaCredentialTable"),
        (static, "ipsaSaPreActPeerGatewayIdName", "", "Name a row of ipsaPeerIdentityTable"),
        (static, "ipsaEspTranCipherTransformId", 3, "Use AES-GCM"),
        (static, "ipsaEspTranCipherKeyLength", 160, "without the salt"),
        (static, "ipsaEspTranCipherKeyRounds", 7, "Use 0"),
        (static, "ipsaEspTranIntegrityAlgorithmId", 5, "Use 0"),
        (static, "ipsaEspTranReplayWindowSize", 8192, "at most 4096"),
        (static, "ipsaCredType", "kerberos", "Use sharedSecret"),
        (negotiated, "ipiaIkeActExchangeMode", "agressive", "Use main"),
        (negotiated, "ipiaIkeActVendorId", b"acme", "Leave this empty"),
        (negotiated, "ipiaIkeActIdentityType", 10, "a domain name (2)"),
        (negotiated, "ipiaIkePropCipherAlgorithm", 5, "Use AES-CBC (7)"),
        (negotiated, "ipiaIkePropHashAlgorithm", 1, "Use SHA-256"),
        (negotiated, "ipiaIkePropDhGroup", 2, "Use 14 to 18"),
        (negotiated, "ipiaIkePropAuthenticationMethod", 2, "pre-shared key"),
        (negotiated, "ipiaIkePropMaxLifetimeKB", 100, "in seconds"),
        (negotiated, "ipiaIpsecActGranularity", "port", "Use subnet"),
        (negotiated, "ipsaPeerIdValue", b"oslo.example", "change the type"),
        (negotiated, "ipsaPeerIdCredentialName", "", "Name a credential"),
    ],
)
def test_a_value_that_cannot_be_enforced_is_refused(lone, make, column, value, mend):
    reason = refusal(lone, make(**{column: value}))
    assert reason.startswith(column)
    assert mend in reason


def test_an_identity_is_refused_where_charon_would_cut_it_short(lone):
    def key_id(size):
        return negotiated(ipsaPeerIdType=11, ipsaPeerIdValue=b"k" * size)

    assert "1 to 240 octets" in refusal(lone, key_id(241))
    assert "at most 124 octets, or certificates" in refusal(lone, key_id(125))
    lone.protect(key_id(124))


@pytest.mark.parametrize("cipher", [11, 12])
def test_a_cipher_without_integrity_is_refused(lone, cipher):
    tunnel = static(ipsaEspTranCipherTransformId=cipher, ipsaEspTranCipherKeyLength=0)
    assert "could be forged" in refusal(lone, tunnel)


def test_a_key_without_its_salt_is_refused_and_not_echoed(lone):
    reason = refusal(lone, static(keys=(b"sixteen octets!!", b"sixteen octets!!")))
    assert "Give it 20 octets: the key, then 4 of salt" in reason
    assert "sixteen" not in reason


def test_forward_secrecy_needs_a_group(lone):
    assert refusal(lone, negotiated(ipiaIpsecActUsePfs=True)).startswith("ipiaIpsecActGroupId")


def test_an_ipsec_action_needs_an_ike_action(lone):
    action = negotiated()
    action.parts = tuple(part for part in action.parts if not part.prefix.startswith("ipiaIke"))
    assert "no active IKE action has this peer" in refusal(lone, action)


def test_tunnels_that_a_receiver_could_not_tell_apart_are_refused(lone):
    def beside(action):
        return action, "10.1.0.0/24", "10.2.0.0/24", "tcp/80"

    assert "has the same SPI" in refusal(lone, beside(static()), static())
    assert "same two identities" in refusal(lone, beside(negotiated()), negotiated())
    renamed = negotiated(psk=b"another key", ipiaIkeActIdentityType=2)
    assert "another key for this peer" in refusal(lone, beside(negotiated()), renamed)

    first = negotiated()
    second = Row("ipiaIpsecAct", ("second",), dict(first.columns), after=(first,))
    assert "different labels" in refusal(lone, beside(first), second)
    second.columns["palisadeIpsecActLabel"] = "second"
    lone.protect(beside(first), second)
    assert len(lone.tunnels()) == 2


def test_columns_that_the_configuration_does_not_use_take_any_value(lone):
    action = negotiated(
        ipiaIkeActAgressiveModeGroupId=2,
        ipiaIkeActThresholdDerivedKeys=80,
        ipiaIkePropCipherKeyRounds=10,
        ipiaIkePropPrfAlgorithm=0,
        ipiaIkePropVendorId=b"acme",
        ipiaIpsecActUsePfs=False,
        ipiaIpsecActUseIkeGroup=False,
        ipiaIpsecActGroupId=1,
        ipiaIpsecActVendorId=b"acme",
        ipiaSaNegParamMinLifetimeSecs=60,
        ipsaEspTranReplayPrevention=False,
        ipsaEspTranReplayWindowSize=65536,
    )
    lone.protect(action)
    lone.await_state(action, "down", "IKE daemon is absent")


def test_neither_a_secret_nor_its_size_can_be_read(lone):
    lone.snmp.set(credential("hidden", b"do not show this"))
    assert lone.snmp.get(f"ipsaCredCredential.{index('hidden')}") == b""
    assert lone.snmp.get(f"ipsaCredSize.{index('hidden')}") == 0
