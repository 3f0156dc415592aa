"""The built-in CA and outside ones, with real agents. Their use in IKE is in test_rotation.py."""

import json
from contextlib import closing
from datetime import timedelta
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7

from palisade.policy import reader
from palisade.rows import Secret
from palisade.services import Services
from palisade.services.certificates import authority, records
from palisade_db import models
from palisade_db.models.base import now
from palisade_db.models.keys import Certificate
from palisade_lab.certificates import DAY, Holder, issue

from ..server.support import rule
from .support import BOTH, FAR, LAN, PARIS

RULES = [rule("db", "protect", "paris", "oslo")]
SIGNED = {"strong": {"auth": "certificate"}}
ROOT = issue("root", ca=True, rsa_bits=2048)
BRANCH = issue("branch", ROOT, ca=True)


@pytest.fixture
def net(palisade, clear_sites):
    palisade.enrol(*clear_sites.gateways.values())
    return clear_sites


@pytest.fixture
def services(palisade):
    with closing(Services.open(palisade.environ)) as services:
        yield services


def apply(palisade, **options):
    return palisade.apply(RULES, BOTH, protections=SIGNED, **options)


def held(gateway):
    """The certificate that the gateway's rows give as its own."""
    keys = gateway.snmp.walk("palisadeCredGatewayKey")
    (own,) = (
        name.replace("palisadeCredGatewayKey", "ipsaCredCredential") for name in keys if keys[name]
    )
    return x509.load_der_x509_certificate(gateway.snmp.get(own))


def listed(palisade, *options):
    return json.loads(palisade("certificate", "list", "--json", *options).stdout)["certificates"]


def crls(gateway):
    return list(gateway.snmp.walk("palisadeCmcCredentialName").values())


def age(services, holder):
    with services.database.transaction() as session:
        aging = {"valid_from": now() - authority.LIFETIME, "expires_at": now() + timedelta(days=99)}
        session.query(Certificate).filter_by(holder=holder).update(aging)


def certify(request, issuer, name=None, until=DAY):
    draft = x509.CertificateBuilder(
        issuer.certificate.subject,
        request.subject,
        request.public_key(),
        x509.random_serial_number(),
        now() - 2 * DAY,
        now() + until,
    )
    names = x509.SubjectAlternativeName([x509.DNSName(name or "paris")])
    return Holder(draft.add_extension(names, False).sign(issuer.key, hashes.SHA256()), None)


def test_a_deployment_issues_and_the_reconciler_renews(palisade, net, services):
    paris, oslo = net["paris"], net["oslo"]
    palisade("plan", palisade.file(RULES, BOTH, protections=SIGNED))
    assert (listed(palisade), paris.snmp.table("palisadeKeyTable")) == ([], {})

    apply(palisade)
    ca = x509.load_pem_x509_certificate(palisade("ca", "export").stdout.encode())
    first, oslos = held(paris), held(oslo)
    first.verify_directly_issued_by(ca)
    (request,) = paris.snmp.walk("palisadeKeyRequest").values()
    assert first.public_key() == x509.load_der_x509_csr(request).public_key()
    assert services.keys.certificates.in_use()["paris"].expires_at == first.not_valid_after_utc
    assert [change["rows"] for change in apply(palisade).values()] == [0, 0]
    services.reconciler().tend()
    assert held(paris) == first

    age(services, "paris")
    assert services.keys.certificates.in_use()["paris"].validity == "expiring"
    services.reconciler().tend()
    second = held(paris)
    assert second.public_key() != first.public_key()
    assert held(oslo) == oslos
    assert services.keys.certificates.in_use()["paris"].serial == f"{second.serial_number:x}"
    assert {each["state"] for each in palisade.status().values()} == {"in sync"}

    # The former key goes at the next deployment; a lost one is replaced.
    apply(palisade)
    assert len(paris.snmp.table("palisadeKeyTable")) == 1
    paris.agent.stop()
    paris.run(["sh", "-c", "rm /run/disk/palisade/state.db*"])
    paris.agent.start()
    apply(palisade)
    assert held(paris).public_key() != second.public_key()

    with services.database.transaction() as session:
        session.query(models.Deployment).update({"rows": None})
        session.query(models.Snapshot).delete()
    walked = apply(palisade)["paris"]
    assert (walked["script_rows"], walked["interrupted"]) == ([], [])


def test_a_gateway_that_was_left_behind_gets_certificates_and_no_more(palisade, net, services):
    apply(palisade)
    first = held(net["paris"])
    net["oslo"].agent.stop()
    options = {"protections": SIGNED, "status": 1, "options": ["--canary=oslo"]}
    assert palisade.apply([*RULES, rule("rest")], BOTH, **options)["paris"]["phase"] == "halted"
    net["oslo"].agent.start()
    age(services, "paris")

    services.reconciler().tend()
    second = held(net["paris"])
    assert second.public_key() != first.public_key()
    assert services.keys.certificates.in_use()["paris"].serial == f"{second.serial_number:x}"
    assert net["paris"].snmp.get("palisadeConfirmState.0") == "confirmed"
    assert net.verdict(LAN, FAR, "tcp/80") == "dropped"
    status = palisade.status()["paris"]
    assert (status["state"], status["gateway"]["revision"]) == ("behind", 1)

    assert "keeps the revision that it has" in palisade("certificate", "revoke", "oslo").stdout
    assert (len(crls(net["paris"])), net.verdict(LAN, FAR, "tcp/80")) == (1, "dropped")
    assert [each.revision for each in services.gateways()] == [1, 1]
    assert (services.redeploy().ok, net.verdict(LAN, FAR, "tcp/80")) == (True, "clear")


def test_a_revocation_reaches_the_others_while_its_gateway_is_dead(palisade, net, services):
    paris, oslo = net["paris"], net["oslo"]
    apply(palisade)
    revoked = held(paris)
    ca = records.ensure_built_in(services.store)
    signer = records.signer_of(services.store.vault, ca)
    with services.database.transaction() as session:
        for _ in range(30):  # as from earlier enrolments, so that the list needs segments
            records.add(
                session, ca, signer.issue(revoked.public_key(), revoked.subject, []), "paris"
            )
    assert crls(oslo) == []
    paris.agent.stop()
    assert "31 certificates" in palisade("certificate", "revoke", "paris", status=1).stdout
    crl = x509.load_pem_x509_crl(palisade("ca", "export", "--crl").stdout.encode())
    assert crl.get_revoked_certificate_by_serial_number(revoked.serial_number)
    (name,) = crls(oslo)
    size = oslo.snmp.get(f'ipsaCredSize."{name}"')
    assert size == len(crl.public_bytes(Encoding.DER)) > 1024

    paris.agent.start()
    apply(palisade)
    assert {each["holder"]: each["validity"] for each in listed(palisade)} == {
        "oslo": "valid",
        "paris": "revoked",
    }
    palisade("gateway", "release", "oslo")
    palisade("certificate", "renew", "paris")
    assert services.keys.certificates.in_use()["paris"].validity == "valid"
    assert oslo.snmp.table("ipsaCredentialTable") == {}
    assert "Did you mean" in palisade("certificate", "revoke", "pariss", status=1).stderr


def test_keys_are_deployed_around_a_removed_gateway_and_to_it_once_it_is_back(
    palisade, net, services
):
    def shared_keys(name):
        (gateway,) = services.store.named([name])
        rows = services.store.recall_rows(gateway, gateway.deployed_digest).values()
        return {value for row in rows for value in row.values() if isinstance(value, Secret)}

    rules = [rule("web", "protect", "paris", "oslo", "tcp/80") | {"with": "light"}, *RULES]
    palisade.apply(rules, BOTH, protections=SIGNED | {"light": {"esp": "aes128gcm16"}})
    first = shared_keys("oslo")
    assert len(first) == 1
    palisade("gateway", "remove", "paris")
    assert "enforced on 1 of 1" in palisade("certificate", "revoke", "paris").stdout
    assert (len(crls(net["oslo"])), shared_keys("oslo")) == (1, first)

    def renew_by_itself():
        before = held(net["oslo"])
        age(services, "oslo")
        services.reconciler().tend()
        assert (held(net["oslo"]) != before, shared_keys("oslo")) == (True, first)

    renew_by_itself()
    palisade.enrol(net["paris"])
    renew_by_itself()
    assert "enforced on 2 of 2" in palisade("certificate", "renew", "oslo").stdout
    second = shared_keys("oslo")
    assert shared_keys("paris") == second != first

    palisade("gateway", "remove", "paris")
    rotation = palisade("key", "rotate", "oslo")
    assert "Rotated 1 key." in rotation.stdout
    assert 'changes without "paris"' in rotation.stderr
    assert shared_keys("oslo").isdisjoint(first | second)


def test_an_outside_ca_certifies_a_key_that_stays_on_the_gateway(palisade, net, tmp_path):
    paris, oslo = net["paris"], net["oslo"]
    text = palisade("certificate", "request", "paris").stdout
    assert palisade("certificate", "request", "paris").stdout == text
    request = x509.load_pem_x509_csr(text.encode())
    answer, file = certify(request, BRANCH), tmp_path / "answer"

    def give(content, *command, status=0):
        file.write_bytes(content)
        return palisade(*command or ("certificate", "import", "paris"), file, status=status).stderr

    chain = BRANCH.pem + ROOT.pem
    for content, words in (
        (b"", "holds no certificate"),
        (bytes((1 << 20) + 1), "larger than 1 MiB"),
        (answer.pem[:300] + b"\n" + chain, "at line 1 is cut short"),
        (answer.pem + BRANCH.pem, '"CN=root,O=Lab" is missing'),
        (issue("paris", BRANCH).pem + chain, 'for a key of "paris"'),
        (certify(request, BRANCH, "oslo").pem + chain, "lacks the alternative name DNS:paris"),
        (certify(request, BRANCH, until=-DAY).pem + chain, "is valid only from"),
    ):
        refusal = give(content, status=1)
        assert str(file) in refusal
        assert words in refusal

    shuffled = [each.certificate for each in (ROOT, answer, BRANCH)]
    windows = (b"subject=CN=paris\n" + chain + answer.pem).decode().replace("\n", "\r\n")
    for content in (
        pkcs7.serialize_certificates(shuffled, Encoding.DER),
        windows.encode("utf-16"),
        answer.der,  # whose CAs are known by now
    ):
        give(content)
    apply(palisade)
    assert held(paris) == answer.certificate
    assert len(oslo.snmp.table("ipiaIpsecCredMngServiceTable")) == 2
    assert "outside CA" in palisade("certificate", "revoke", "paris", status=1).stderr

    assert "signed this CRL" in give(ROOT.crl(answer), "ca", "import-crl", status=1)
    crowd = [SimpleNamespace(serial=1 << 150 | n) for n in range(7000)]
    assert "at most 256 KiB" in give(BRANCH.crl(*crowd), "ca", "import-crl", status=1)
    give(BRANCH.crl(answer), "ca", "import-crl")
    assert len(crls(oslo)) == 1
    assert [each["validity"] for each in listed(palisade)] == ["valid", "revoked"]

    palisade("gateway", "remove", "paris")
    palisade("certificate", "renew", "oslo")
    assert len(oslo.snmp.table("ipiaIpsecCredMngServiceTable")) == 2


def test_only_an_external_peers_keys_are_revealed_and_that_is_recorded(
    palisade, paris, services, tmp_path
):
    peers = {"partner": {"address": "192.0.2.9", "networks": ["10.9.0.0/24"]}}
    protections = {"strong": {}}
    palisade.apply(
        [rule("db", "protect", "paris", "partner")], PARIS, peers=peers, protections=protections
    )

    def reveal():
        return json.loads(palisade("key", "reveal", "partner", "--json").stdout)["keys"]

    (first,) = reveal()
    assert (first["gateway"], len(first["pre_shared_key"])) == ("paris", 64)
    assert paris.run(["grep", "-rl", first["pre_shared_key"], "/run/disk/palisade"])
    assert "not an external peer" in palisade("key", "reveal", "paris", status=1).stderr
    assert "Rotated 0 keys" in palisade("key", "rotate", "--all").stdout
    assert reveal() == [first]
    palisade("key", "rotate", "--peer", "partner")
    (second,) = reveal()
    assert second != first
    assert paris.run(["grep", "-rl", second["pre_shared_key"], "/run/disk/palisade"])
    entries, total = services.audit.search("key reveal")
    assert (total, entries[0].subject, entries[0].detail) == (3, "partner", "paris with strong")

    static = {"strong": {"auth": "static", "esp": "aes256-sha256"}}
    rules = [rule("db", "protect", "paris", "partner")]
    palisade("key", "rotate", "--peer", "partner", "--no-deploy")
    file = palisade.file(rules, PARIS, peers=peers, protections=static)
    services.apply(reader.load(file))  # which stores it, whether or not this kernel has ESP
    (tunnel,) = reveal()
    assert tunnel["pre_shared_key"] is None
    sizes = [
        (sa["sender"], len(sa["cipher_key"]), len(sa["integrity_key"])) for sa in tunnel["sas"]
    ]
    assert sizes == [("partner", 64, 64), ("paris", 64, 64)]
    assert tunnel["sas"][0]["cipher_key"] in palisade("key", "reveal", "partner").stdout

    def ask(name):
        names = x509.SubjectAlternativeName([x509.DNSName(name)])
        draft = x509.CertificateSigningRequestBuilder(BRANCH.certificate.subject)
        request = draft.add_extension(names, False).sign(BRANCH.key, hashes.SHA256())
        (tmp_path / "request").write_bytes(request.public_bytes(Encoding.PEM))
        return "certificate", "sign", "partner", tmp_path / "request"

    assert 'name of the gateway "paris"' in palisade(*ask("Paris"), status=1).stderr
    signed = x509.load_pem_x509_certificate(palisade(*ask("vpn.partner.example")).stdout.encode())
    assert signed.public_key() == BRANCH.key.public_key()
    assert not signed.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    serial = f"{signed.serial_number:X}"
    palisade("certificate", "revoke", "partner", "--serial", serial, "--no-deploy")
    assert [each["validity"] for each in listed(palisade)] == ["revoked"]

    palisade("gateway", "remove", "paris")
    palisade(*ask("berlin"))
    palisade.add(paris, "berlin")
    renew = "certificate", "renew", "berlin", "--no-deploy"
    assert 'the peer "partner" has its name' in palisade(*renew, status=1).output
    palisade("certificate", "revoke", "partner", "--no-deploy")
    palisade(*renew)
