"""Keys and certificates are changed under traffic, with real IKE at both ends."""

import pytest

from palisade_lab import Flow, eventually

from ..gateway.support import flowing
from ..server.support import rule
from .support import BOTH, LAN

SHARED, SIGNED = (Flow(LAN, "10.2.0.10", f"udp/{port}") for port in (5001, 5002))
RULES = [
    rule("shared", "protect", "paris", "oslo", SHARED.service),
    rule("signed", "protect", "paris", "oslo", SIGNED.service) | {"with": "light"},
]
PROTECTIONS = {"strong": {}, "light": {"auth": "certificate", "esp": "aes128gcm16"}}


def spis(gateway):
    return set(gateway.snmp.walk("palisadeChildSaInSpi").values())


def clear(gateway):
    gateway.snmp.set(dict.fromkeys(gateway.snmp.walk("palisadeTunnelCommand"), "clear"))
    eventually(lambda: not spis(gateway), "the SAs to end")


@pytest.mark.timeout(400)
def test_tunnels_stay_up_through_rotation_and_end_at_a_revocation(palisade, two_sites):
    net, paris, oslo = two_sites, two_sites["paris"], two_sites["oslo"]
    palisade.enrol(paris, oslo)
    palisade.apply(RULES, BOTH, protections=PROTECTIONS)
    for flow in SHARED, SIGNED:
        net.await_tunnel(flow)
    before = spis(paris)

    with net.stream(SHARED) as shared, net.stream(SIGNED) as signed:
        digest = oslo.snmp.get("palisadeDigest.0")
        palisade("key", "rotate", "paris")
        assert oslo.snmp.get("palisadeDigest.0") != digest
        palisade("certificate", "renew", "paris", "oslo", "--no-deploy")
        for change in palisade.apply(RULES, BOTH, protections=PROTECTIONS).values():
            assert change["rows"] > 0
            assert change["interrupted"] == []
        for stream in shared, signed:
            counts = flowing(stream)
            assert counts.clear == 0
            assert counts.sent - counts.delivered <= 1  # which may be on its way
    assert spis(paris) == before

    # Only the new keys can authenticate now: charon has lost the former private keys.
    clear(paris)
    for flow in SHARED, SIGNED:
        net.await_tunnel(flow)
    assert spis(paris).isdisjoint(before)

    palisade("certificate", "revoke", "paris")
    eventually(lambda: len(spis(oslo)) == 1, "the certified tunnel to end")

    def refused():
        assert net.probe(SIGNED).verdict == "dropped"
        return "not authenticated with peer cert" in oslo.charon.log()

    eventually(refused, "oslo to refuse the certificate", 60)
    assert "certificate is revoked" in palisade("status", "oslo").stdout
    assert net.probe(SHARED).verdict == "esp"

    palisade("certificate", "renew", "paris")
    net.await_tunnel(SIGNED)
