"""Private keys that are made on the gateway."""

import pytest
from cryptography import x509

from palisade_lab import SnmpError
from palisade_lab.certificates import issue, material
from palisade_lab.rows import Row

DIGEST = "palisadeDigest.0"


def request_of(snmp, key):
    return x509.load_der_x509_csr(snmp.get(key["Request"]))


def test_a_key_is_made_once_and_only_its_request_comes_out(site):
    paris, snmp = site["paris"], site["paris"].snmp
    digest = snmp.get(DIGEST)
    key = Row("palisadeKey", ("one",), {"Identity": "paris.example"})
    other = Row("palisadeKey", ("two",), {"Identity": "paris", "Algorithm": "ecdsaP256"})
    snmp.set(key, other, {"palisadeConfirmTimeout.0": 3600})
    request = request_of(snmp, key)
    assert request.is_signature_valid
    assert request.subject.rfc4514_string() == "CN=paris.example"
    names = request.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert names.get_values_for_type(x509.DNSName) == ["paris.example"]
    assert request.public_key().key_size == 384
    assert request_of(snmp, other).public_key().key_size == 256
    assert set(snmp.walk("palisadeKeySecret").values()) == {b""}
    assert snmp.get(DIGEST) == digest

    snmp.set({"palisadeConfirm.0": "revert"})
    snmp.set({key.status: "notInService"})
    snmp.set({key.status: "active"})
    paris.agent.kill()
    paris.agent.start()
    assert request_of(snmp, key).public_key() == request.public_key()

    foreign = material(issue("paris").der)
    foreign.columns["palisadeCredGatewayKey"] = key.name
    for varbinds, words in (
        ({key["Secret"]: b"mine"}, "notWritable"),
        ({key["Algorithm"]: "ecdsaP256"}, "made already"),
        ({key["Identity"]: "a,IP:10.0.0.1"}, "no DNS name"),
        (foreign, "does not fit the certificate"),
    ):
        with pytest.raises(SnmpError, match=words):
            snmp.set(varbinds)
