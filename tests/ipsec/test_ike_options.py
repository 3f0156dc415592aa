"""Autostart, granularity, dead-peer detection, NAT, IKEv1, AH, IPComp and lifetimes."""

import re

import pytest

from palisade_lab import Flow, eventually
from palisade_lab.rows import ACCEPT, TRUE, Row, bind, group, ike_tunnel, index, match, rule
from palisade_lab.snmp import SnmpError

PARIS, OSLO = "192.0.2.1", "192.0.2.2"
SOON = 20
AH, ESP, IPCOMP = 2, 3, 4
ANYWHERE = {"ipsaPeerIdAddressType": "unknown", "ipsaPeerIdAddress": b""}


def with_columns(action, **columns):
    """Sets PALISADE-MIB's columns of the tunnel's IKE action."""
    next(part for part in action.parts if part.prefix == "ipiaIkeAct").columns.update(columns)
    return action


def offering(action, priority, protocol):
    name = action.name
    transform = {
        AH: Row("ipsaAhTran", (name,), {"Algorithm": 5}),
        IPCOMP: Row("ipsaIpcompTran", (name,), {"Algorithm": 2}),
    }[protocol]
    action.parts += (
        transform,
        Row("ipiaIpsecTran", (protocol, name, 1), {"TransformName": name}),
        Row("ipiaIpsecProp", (name, priority, protocol), {"TransformsName": name}),
    )
    return action


def test_autostart_needs_no_packet_and_a_silent_peer_is_asked_as_often_as_set(pair):
    near = with_columns(ike_tunnel("eager", OSLO), palisadeIkeActDpdSeconds=1)
    pair.paris.protect(near)
    pair.oslo.protect(with_columns(ike_tunnel("eager", PARIS), palisadeIkeActDpdSeconds=0))
    elsewhere = {"Action": near, "AddressType": "ipv4", "DestAddress": bytes([10, 9, 0, 5])}
    row = Row("ipiaAutoIke", (1,), elsewhere)
    pair.paris.snmp.set(row)
    assert pair.paris.tunnels()["eager"][0] == "idle"

    pair.paris.snmp.set({row["DestAddress"]: bytes([10, 2, 0, 5])})
    pair.oslo.await_state(near, "up")
    eventually(lambda: pair.paris.gateway.charon.log().count("sending DPD") > 1, "two probes", 8)
    assert "sending DPD" not in pair.oslo.gateway.charon.log()
    pair.paris.snmp.set(row.destroy())


def test_ikev1_main_mode_with_the_last_key_length_of_the_second_proposal_and_forward_secrecy(pair):
    def v1(peer, **columns):
        pfs = {"ipiaIpsecActUsePfs": True, "ipiaIpsecActGroupId": 19, "ipiaIkePropDhGroup": 19}
        return with_columns(
            ike_tunnel("old", peer, **pfs, **columns), palisadeIkeActVersion="ikev1"
        )

    any_length = {"ipiaIkePropCipherKeyLength": 0, "ipsaEspTranCipherKeyLength": 0}
    near = v1(OSLO, ipiaIkePropMaxLifetimeSecs=1000, ipsaEspTranMaxLifetimeSec=500, **any_length)
    unshared = {"CipherAlgorithm": 7, "CipherKeyLength": 256, "HashAlgorithm": 6, "DhGroup": 19}
    near.parts += (
        Row("ipiaIkeProp", ("unshared",), unshared),
        Row("ipiaIkeActProp", ("old", 0), {"Name": "unshared"}),
    )
    pair.paris.protect(near)
    pair.oslo.protect(v1(PARIS))
    pair.net.await_tunnel(pair.there, SOON)

    sas = pair.paris.charons_sas()
    assert "ESTABLISHED, IKEv1" in sas
    assert "AES_CBC-128/HMAC_SHA2_256_128" in sas
    assert "ESP:AES_GCM_16-128/ECP_256" in sas
    assert "ID_PROT request" in pair.paris.gateway.charon.log()
    assert 800 < int(re.search(r"ago, rekeying in (\d+)s\n", sas)[1]) <= 900
    assert 450 < int(re.search(r"expires in (\d+)s", sas)[1]) <= 500


def test_ah_is_negotiated_where_it_is_preferred(pair):
    for end in (pair.paris, pair.oslo):
        end.protect(offering(ike_tunnel("ah", end.far.address), 0, AH))
    eventually(lambda: pair.net.probe(pair.there).replied, "an answer", SOON)
    assert "AH:HMAC_SHA2_256_128" in pair.paris.charons_sas()
    assert min(pair.paris.snmp.walk("palisadeSaPackets").values()) > 0


def test_ipcomp_shrinks_what_esp_carries_and_a_limit_in_octets_rekeys(pair):
    for end in (pair.paris, pair.oslo):
        limit = {"ipsaEspTranMaxLifetimeKB": 64, "ipiaSaNegParamRefreshThresholdKB": 2}
        end.protect(offering(ike_tunnel("small", end.far.address, **limit), 1, IPCOMP))
    pair.net.await_tunnel(pair.there, SOON)
    spis = pair.paris.spis()
    with pair.paris.gateway.capture("wan") as capture:
        assert pair.carries(Flow("10.1.0.5", "10.2.0.5", "udp/7", size=1200))
        assert 0 < max(len(packet.payload) for packet in capture.packets()) < 600
    eventually(lambda: pair.carries() and pair.paris.spis() - spis, "a rekey", SOON)


def test_port_granularity_negotiates_the_service_of_the_rules(pair):
    client, server = "10.1.0.5/32", "10.2.0.5/32"
    for end in (pair.paris, pair.oslo):
        action = ike_tunnel("fine", end.far.address, ipiaIpsecActGranularity="port")
        requests = rule("requests", match(client, server, "tcp/80"), action)
        replies = rule("replies", match(server, client, "tcp", (80, 80)), action)
        rest = rule("rest", TRUE, ACCEPT)
        groups = group("requests", requests, rest), group("replies", replies, rest)
        egress, ingress = groups if end is pair.paris else groups[::-1]
        end.snmp.create(bind(ingress=ingress, egress=egress))
    pair.net.await_tunnel(Flow("10.1.0.5", "10.2.0.5", "tcp/80"), SOON)
    assert re.search(r"remote 10.2.0.5/32\[(tcp|6)/(http|80)\]", pair.paris.charons_sas())
    assert pair.paris.tunnels()["fine"][0] == "up"


def test_a_peer_behind_a_masquerading_nat_is_followed_to_its_next_address(pair):
    router = pair.net.nodes["internet"]

    def masquerade_as(address):
        router.run(
            [
                "sh",
                "-ec",
                f"""ip -4 address flush dev oslo; ip address add {address} peer {OSLO} dev oslo
                ip route replace 10.2.0.0/16 via {OSLO} dev oslo onlink; conntrack -F""",
            ]
        )

    name = {"ipiaIkeActIdentityType": 2, "ipiaIkeActIdentityContext": "paris"}
    far = ike_tunnel("roving", PARIS, ipsaPeerIdType=2, ipsaPeerIdValue=b"paris", **ANYWHERE)
    router.run(f"iptables-legacy -t nat -A POSTROUTING -s {PARIS} -j MASQUERADE --random")
    try:
        masquerade_as("203.0.113.77")
        pair.oslo.protect(far)
        pair.paris.protect(ike_tunnel("roving", OSLO, **name))
        pair.net.await_tunnel(pair.there, SOON)
        assert re.search(r"@ 203.0.113.77\[(?!4500\])", pair.oslo.charons_sas())

        masquerade_as("203.0.113.78")
        pair.net.await_tunnel(pair.there, SOON)
        assert pair.carries(pair.back)
        assert "'paris' @ 203.0.113.78" in pair.oslo.charons_sas()
    finally:
        router.run("iptables-legacy -t nat -F")
        masquerade_as("192.0.2.254")


def test_what_charon_cannot_negotiate_is_refused(lone):
    def v1(name, **columns):
        return with_columns(ike_tunnel(name, OSLO, **columns), palisadeIkeActVersion="ikev1")

    def fine(name, grain):
        return ike_tunnel(name, OSLO, ipiaIpsecActGranularity=grain), "10.1.0.5/32", "10.2.0.5/32"

    for tunnel, words in (
        (ike_tunnel("a", OSLO, ipiaIpsecActGranularity="address"), "the same two hosts"),
        (fine("b", "protocol"), "the same protocol"),
        ((*fine("c", "port"), "tcp/80-90"), "single ports"),
        (offering(ike_tunnel("d", OSLO), 1, AH), "either AH or ESP"),
        (offering(ike_tunnel("e", OSLO), 2, IPCOMP), "either AH or ESP"),
        (v1("f", **ANYWHERE), "by the peer's address"),
        (v1("g", local=["10.1.0.0/24", "10.1.5.0/24"]), "one prefix on each side"),
        (v1("h", ipiaIkePropCipherAlgorithm=65020), "IKEv1 has no such cipher"),
        (v1("i", ipiaSaNegParamMinLifetimeSecs=60), "any lifetime"),
    ):
        with pytest.raises(SnmpError, match=words):
            lone.protect(tunnel)
    lone.protect(fine("j", "address"))

    for pointer in (ACCEPT, f"ipiaIpsecActRowStatus.{index('missing')}"):
        with pytest.raises(SnmpError) as refused:
            lone.snmp.set(Row("ipiaAutoIke", (1,), {"Action": pointer}))
        assert refused.value.status == "inconsistentValue"
