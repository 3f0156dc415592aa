"""Rules that ask about a negotiation: who may negotiate, and whom a protect rule admits."""

import itertools

import pytest

from palisade_lab import eventually
from palisade_lab.certificates import issue, material, service, signed_tunnel
from palisade_lab.rows import (
    ACCEPT,
    DROP,
    PSK,
    TRUE,
    Not,
    Row,
    all_of,
    any_of,
    bind,
    compound_action,
    group,
    ike_tunnel,
    match,
    rule,
)
from palisade_lab.snmp import SnmpError

PARIS, OSLO = "192.0.2.1", "192.0.2.2"
PHASE1, PHASE2 = "ipiaIkePhase1Filter.0", "ipiaIkePhase2Filter.0"
REJECT, REJECT_LOG = "ipiaRejectIKEAction.0", "ipiaRejectIKEActionLog.0"
ADDRESS, FQDN, EMAIL, DN = 1, 2, 3, 9

ROOT = issue("root", ca=True)
_names = (f"n{number}" for number in itertools.count())


def identity(kind, pattern):
    return Row("ipiaPeerIdFilt", (next(_names),), {"IdentityType": kind, "IdentityValue": pattern})


def field(name, value, authority=None, **columns):
    columns |= {"MatchFieldName": name, "MatchFieldValue": value}
    if authority:
        columns["AcceptCredFrom"] = authority.name.encode()
    return Row("ipiaCredFilt", (next(_names),), columns, after=(authority,) if authority else ())


def secret(value):
    return field(b"", value, CredentialType="sharedSecret")


def ike_action(action):
    return next(part for part in action.parts if part.prefix == "ipiaIkeAct").pointer


def apply(end, protected, first=()):
    """`protected` is pairs of an action and a further filter; `first` goes before their rules."""
    groups = {}
    near, far = end.gateway.network, end.far.network
    for direction, networks in (("ingress", (far, near)), ("egress", (near, far))):
        pairs = [*(first if direction == "ingress" else ())]
        pairs += [(all_of(match(*networks), test), action) for action, test in protected]
        rules = [rule(next(_names), test, action) for test, action in (*pairs, (TRUE, ACCEPT))]
        groups[direction] = group(next(_names), *rules)
    end.snmp.create(*(action for action, _ in protected), bind(**groups))


def admitted(end):
    details = {name: detail for name, (_, detail) in end.tunnels().items()}
    assert all("absent" in detail or "away" in detail for detail in details.values()), details
    return {name for name, detail in details.items() if "absent" in detail}


def test_the_first_rule_that_matches_a_negotiation_decides(lone):
    def peer(name, address, kind, value, **columns):
        return ike_tunnel(name, address, ipsaPeerIdType=kind, ipsaPeerIdValue=value, **columns)

    anywhere = {"ipsaPeerIdAddressType": "unknown", "ipsaPeerIdAddress": b""}
    peers = {
        "ip": ike_tunnel("ip", "192.0.2.10"),
        "www": peer("www", "203.0.113.1", FQDN, b"WWW.EXAMPLE.COM", psk=b"its own"),
        "jdoe": peer("jdoe", "203.0.113.2", EMAIL, b"JDOE@EXAMPLE.COM"),
        "john": peer("john", "203.0.113.3", DN, b"cn=John Doe,ou=engineering,o=company,c=us"),
        "many": peer("many", "203.0.113.4", FQDN, b"*.example.net", **anywhere),
    }
    for action in peers.values():
        lone.snmp.create(action)
    everyone = set(peers)
    engineers = identity(DN, b"cn=*,ou=engineering,o=company,c=us")
    paired = compound_action("doAll", ike_action(peers["jdoe"]), peers["jdoe"])
    protected = [(action, TRUE) for action in peers.values()]
    for first, expected in (
        ([(match(service="udp/500"), DROP)], everyone),
        ([(PHASE2, REJECT)], set()),
        ([(all_of(PHASE1, PHASE2), REJECT)], everyone),
        ([(identity(EMAIL, b"*@example.com"), REJECT), (engineers, DROP)], {"ip", "www", "many"}),
        ([(Not(identity(ADDRESS, b"192.0.2.*")), REJECT)], {"ip"}),
        ([(identity(ADDRESS, b"192.0.2.0/24"), ACCEPT), (PHASE1, REJECT)], {"ip"}),
        ([(PHASE1, ike_action(peers["www"])), (PHASE1, paired), (PHASE1, REJECT)], {"www", "jdoe"}),
        ([(secret(PSK), REJECT)], {"www"}),
        # "many" might be any of its names, and at any address.
        ([(identity(FQDN, b"*.example.com"), REJECT)], {"ip", "jdoe", "john"}),
        ([(all_of(Not(engineers), match("203.0.113.0/24")), REJECT)], {"ip", "john"}),
    ):
        apply(lone, protected, first)
        assert admitted(lone) == expected, first


def test_an_address_is_a_pattern_only_where_charon_takes_it_for_one(lone):
    """The octets of 42.0.0.1 begin like the text "*"."""
    peers = [
        ike_tunnel("octets", "192.0.2.10", ipsaPeerIdValue=bytes([42, 0, 0, 1])),
        ike_tunnel("octets6", "2001:db8::2", ipsaPeerIdValue=bytes([42, *[0] * 14, 1])),
        ike_tunnel("zeros", "192.0.2.11", ipsaPeerIdValue=b"0.0.0.0"),
    ]
    for action in peers:
        lone.snmp.create(action)
    unwanted = identity(ADDRESS, b"203.0.113.9"), REJECT
    apply(lone, [(action, TRUE) for action in peers], [unwanted])
    assert admitted(lone) == {"octets", "octets6"}
    for row in identity(ADDRESS, bytes([42, 0, 0, 1])), field(b"serialNumber", b"1\x002"):
        with pytest.raises(SnmpError, match=r"as text|a number"):
            lone.snmp.set(row)


def test_a_credential_filter_looks_at_each_field_of_a_known_certificate(lone):
    own, peer = issue("paris", ROOT), issue("oslo", ROOT, serial=0x1234)
    root, foreign = service(ROOT), service(issue("foreign", ca=True))
    theirs = material(peer.pem, root)
    action = signed_tunnel("known", OSLO, material(own.pem + own.key_pem), theirs, peer.subject)
    true = [
        field(b"", peer.der),
        field(b"serialNumber", b"0x1234"),
        field(b"serialNumber", b"4660", root),
        field(b"signatureAlgorithm", b"ecdsa-with-SHA256"),
        field(b"issuerName", b"O=Lab, CN=root"),
        field(b"subjectName", b"cn=os*,o=lab"),
        field(b"subjectAltName", b"*.example"),
    ]
    false = [
        field(b"", own.der),
        field(b"serialNumber", b"1234"),
        field(b"serialNumber", b"4660", foreign),
        field(b"signatureAlgorithm", b"sha256WithRSAEncryption"),
        field(b"issuerName", b"CN=oslo,O=Lab"),
        field(b"subjectName", b"cn=root,o=lab"),
        field(b"subjectAltName", b"paris.example"),
        secret(PSK),
    ]
    apply(lone, [(action, all_of(*true, Not(any_of(*false))))])
    assert admitted(lone) == {"known"}
    apply(lone, [(action, any_of(*false))])
    assert admitted(lone) == set()


def test_a_filters_secret_cannot_be_read_and_a_filter_that_could_not_match_is_refused(lone):
    row = secret(b"do not show this")
    lone.snmp.create(row)
    assert lone.snmp.get(row["MatchFieldValue"]) == b""
    with pytest.raises(SnmpError, match="would make the secret in the row readable"):
        lone.snmp.set({row["CredentialType"]: "x509", row["MatchFieldName"]: b"subjectName"})
    for bad, words in (
        (field(b"colour", b"red"), "is no field"),
        (field(b"serialNumber", b"12:34"), "in decimal or after 0x"),
        (identity(ADDRESS, b"oslo"), "could match no address"),
    ):
        with pytest.raises(SnmpError, match=words):
            lone.snmp.set(bad)


def test_a_rejected_peer_loses_its_tunnel_and_is_logged(pair):
    near, banned = ike_tunnel("banned", OSLO), identity(ADDRESS, b"192.0.2.9")
    apply(pair.paris, [(near, TRUE)], [(banned, REJECT_LOG)])
    pair.oslo.protect(ike_tunnel("banned", PARIS))
    pair.net.await_tunnel(pair.back)

    pair.paris.snmp.set({banned["IdentityValue"]: OSLO.encode()})
    assert pair.paris.spis() == set()

    def logged():
        assert not pair.net.probe(pair.back).delivered
        return f'tunnel "banned": rejected IKE from {OSLO}' in pair.paris.gateway.agent.log()

    eventually(logged, "the next attempt to be logged")
    assert pair.drops()


def test_a_protect_rule_admits_only_the_certificates_that_its_filter_takes(pair):
    """The peer's row takes any name of the CA. What the rule matches never goes in clear."""
    paris, oslo = issue("paris", ROOT), issue("oslo", ROOT)
    own = material(paris.pem + paris.key_pem, service(ROOT))
    near = signed_tunnel("picky", OSLO, own, None, b"CN=*,O=Lab")
    unwelcome = identity(DN, b"cn=os*")
    apply(pair.paris, [(near, all_of(Not(unwelcome), field(b"subjectAltName", b"*.example")))])
    theirs = material(oslo.pem + oslo.key_pem)
    pair.oslo.protect(signed_tunnel("picky", PARIS, theirs, material(paris.pem), paris.subject))

    assert pair.drops()
    pair.paris.await_state(near, "down", "an IKE filter turns the peer's certificate away")
    assert pair.paris.spis() == set()
    pair.paris.snmp.set({unwelcome["IdentityValue"]: b"cn=rome,*"})
    pair.net.await_tunnel(pair.there, 25)
