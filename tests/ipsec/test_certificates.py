"""Certificates: who is believed, who is revoked, and what can be read back."""

import pytest

from palisade_lab import eventually
from palisade_lab.certificates import RSA_SIGNATURES, issue, material, service, signed_tunnel
from palisade_lab.rows import Row, index
from palisade_lab.snmp import SnmpError

PARIS, OSLO = "192.0.2.1", "192.0.2.2"
SOON = 25
ABSENT = "IKE daemon is absent"  # nothing else keeps a tunnel of `lone` down

ROOT = issue("root", ca=True)
BRANCH = issue("branch", ROOT, ca=True)
OWN = issue("paris", ROOT)


def own_credential(holder=OWN, **links):
    return material(holder.pem, key=material(holder.key_pem), **links)


def revoke(authority, holder):
    crl = Row("ipiaCmc", (authority.name, authority.name))
    return crl, Row("ipiaRct", (authority.name, holder.serial))


def refusal(end, *rows):
    with pytest.raises(SnmpError) as refused:
        end.snmp.create(*rows)
    return refused.value.reason


def private_keys(end):
    return end.gateway.run("swanctl --list-certs").count("has private key")


def test_a_chain_is_believed_until_the_certificate_is_revoked_and_then_its_successor(pair):
    """paris has ECDSA from the root; oslo has RSA from a CA below it, which paris is not given."""
    oslos, renewed = issue("oslo", BRANCH, rsa_bits=2048), issue("oslo", BRANCH, rsa_bits=2048)
    root = service(ROOT)
    near = signed_tunnel("chain", OSLO, own_credential(service=root), None, b"cn=oslo,o=Lab")
    chained = material(oslos.pem + BRANCH.pem + oslos.key_pem)
    far = signed_tunnel(
        "chain", PARIS, chained, material(service=service(ROOT)), b"CN=*,O=Lab", RSA_SIGNATURES
    )
    pair.paris.protect(near)
    pair.oslo.protect(far)
    pair.net.await_tunnel(pair.there, SOON)

    spis = pair.paris.spis()
    crl, other = revoke(root, issue("rome", BRANCH))
    pair.paris.snmp.set(crl, other)
    assert pair.carries()
    assert pair.paris.spis() == spis

    pair.paris.snmp.set(revoke(root, oslos)[1])
    eventually(lambda: not pair.paris.spis(), "the SAs to end", 5)
    assert pair.drops(pair.back)
    charon = pair.paris.gateway.charon
    eventually(lambda: "not authenticated with peer cert" in charon.log(), "a refusal", SOON)
    pair.paris.await_state(near, "down", "certificate is revoked")
    assert not pair.paris.spis()

    successor = material(renewed.pem + BRANCH.pem + renewed.key_pem)
    pair.oslo.snmp.set(
        successor, {f"ipiaIkeIdCredentialName.{index(1, 9, 'chain')}": successor.name}
    )
    pair.net.await_tunnel(pair.back, SOON)

    pair.paris.snmp.set({root["MaxChainLength"]: 1})
    eventually(lambda: not pair.paris.spis(), "the SAs to end", 5)
    pair.paris.await_state(near, "down", "chain is too long")

    assert private_keys(pair.paris) == 1
    pair.paris.release()
    assert private_keys(pair.paris) == 0


def test_another_cas_certificate_is_refused_though_charon_trusts_that_ca(pair):
    foreign = issue("foreign", ca=True)
    paris, own = pair.paris.gateway, issue("paris2", ROOT)
    paris.write("/run/swanctl/x509ca/foreign.pem", foreign.pem.decode())
    paris.write("/run/swanctl/private/own.pem", own.key_pem.decode())
    paris.swanctl("")

    credential = own_credential(own, service=service(ROOT))
    near = signed_tunnel("foreign", OSLO, credential, None, b"oslo2.example")
    pair.paris.protect(near)
    theirs, known = own_credential(issue("oslo2", foreign)), material(own.der)
    pair.oslo.protect(
        signed_tunnel("foreign", PARIS, theirs, known, own.subject, ipiaIkeActIdentityType=2)
    )
    assert pair.drops(pair.back)
    pair.paris.await_state(near, "down", "not from the CA of its service")
    pair.paris.release()
    assert private_keys(pair.paris) == 1, "a key that charon already had is not the agent's"


def test_a_signed_crl_revokes_a_long_serial_and_fails_closed(lone):
    peer, root = issue("oslo", BRANCH, serial=2**100), service(ROOT)
    branch = service(BRANCH, above=root)
    action = signed_tunnel("crl", OSLO, own_credential(), material(peer.pem, branch), peer.subject)
    lone.protect(action)

    def listing(authority, crl):
        held = material(crl)
        columns = {"palisadeCmcCredentialName": held.name}
        return held, Row("ipiaCmc", (authority.name, held.name), columns, after=(held,))

    assert "the service's CA has signed" in refusal(lone, listing(branch, ROOT.crl(peer))[1])
    held, harmless = listing(branch, BRANCH.crl(OWN))
    lone.snmp.create(harmless)
    lone.await_state(action, "down", ABSENT)
    lone.snmp.set({held["AdminStatus"]: "disabled"})
    lone.await_state(action, "down", "is disabled or missing")

    for authority, crl, words in (
        (branch, BRANCH.crl(peer), "the peer's certificate is revoked"),
        (root, ROOT.crl(BRANCH), "a CA above the peer's certificate is revoked"),
    ):
        lone.snmp.set(harmless.destroy())
        _, harmless = listing(authority, crl)
        lone.snmp.create(harmless)
        lone.await_state(action, "down", words)
    lone.snmp.set(harmless.destroy())
    lone.await_state(action, "down", ABSENT)


def test_rows_that_do_not_fit_together_are_refused(lone):
    weak = issue("weak", ROOT, rsa_bits=1024)
    gap = material(b"-" * 2000)
    gap.parts = gap.parts[1:]
    for row, words in (
        (material(b"no certificate"), "is not X.509 material"),
        (material(OWN.pem[:-100]), "is not X.509 material"),
        (material(OWN.pem, key=material(ROOT.key_pem)), "does not fit the certificate"),
        (material(weak.pem + weak.key_pem), "2048 bits or more"),
        (gap, "a segment is missing"),
        (Row("ipsaCredSeg", ("big", 1), {"Value": bytes(1025)}), "at most 1024 octets"),
        (Row("ipsaCredSeg", ("big", 257), {"Value": b"x"}), "256 KiB"),
        (service(OWN), "its CA's certificate"),
        (service(ROOT, DistinguishedName=b"CN=other"), "is not the subject"),
        (Row("ipiaRct", ("misspelt", 1)), "has this CRL's name"),
    ):
        assert words in refusal(lone, row)

    own, root = own_credential(), material(service=service(ROOT))
    for number, (ours, theirs, identity, method, words) in enumerate(
        (
            (material(OWN.pem), root, b"CN=oslo", 8, "needs the certificate's private key"),
            (own, root, b"CN=oslo", RSA_SIGNATURES, "key is for ECDSA"),
            (own, None, b"CN=oslo", 8, "whose signature to believe"),
            (own, material(service=service(BRANCH)), b"CN=oslo", 8, "self-signed root"),
            (own, material(OWN.pem), b"CN=oslo", 8, "bears no such name"),
            (own, root, b"CN=os*", 8, "takes a star only"),
        )
    ):
        with pytest.raises(SnmpError, match=words):
            lone.protect(signed_tunnel(f"misfit{number}", OSLO, ours, theirs, identity, method))


def test_a_certificate_can_be_read_back_and_a_key_cannot(lone):
    public, chain = material(OWN.der), material(BRANCH.pem + ROOT.pem + OWN.pem)
    private, both = material(OWN.key_pem), material(OWN.pem + ROOT.pem + OWN.key_pem)
    lone.snmp.create(public, chain, private, both)
    assert lone.snmp.get(public["Credential"]) == OWN.der
    assert lone.snmp.get(chain["Size"]) == len(BRANCH.pem + ROOT.pem + OWN.pem)
    for row in (private, both):
        assert (lone.snmp.get(row["Credential"]), lone.snmp.get(row["Size"])) == (b"", 0)
    assert set(lone.snmp.walk("ipsaCredSegValue").values()) == {b""}
