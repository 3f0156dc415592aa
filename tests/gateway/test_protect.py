"""What a protect rule matches travels under its SA, whatever else the gateway does to it."""

import re

import pytest

from palisade_lab import Flow, eventually
from palisade_lab.rows import DROP, PSK, index, match, member, rule

from .support import DATABASE, FAR, LAN, flowing, foreign_rule

BOTH = {"paris", "oslo"}
NFT_MASQUERADE = """
table ip theirs {
    chain leaving { type nat hook postrouting priority 100; oifname "wan" masquerade; }
}
"""


def assert_protected(outcome):
    assert (outcome.replied, outcome.esp, outcome.clear) == (True, BOTH, set())


@pytest.mark.parametrize("origin", ["lan", "inside"], ids=["forwarded", "local"])
def test_requests_and_replies_go_as_esp(protected, family, origin):
    source = getattr(family, origin)
    far_gateway = protected["oslo"].inside6 if family.ipv6 else protected["oslo"].inside
    for destination in family.oslo, far_gateway:
        for service in "tcp/5432", "udp/5000", "icmp":
            assert_protected(protected.probe(Flow(source, destination, service)))


def test_exceptions_inside_the_selectors_go_in_clear(protected):
    for flow in [
        Flow(LAN, "10.2.0.99", "tcp/5432"),
        Flow(LAN, DATABASE, "tcp/80"),
        Flow("10.1.0.1", "10.2.0.1", "udp/53"),
        Flow(DATABASE, LAN, "tcp/5432"),
    ]:
        outcome = protected.probe(flow)
        assert (outcome.replied, outcome.clear, outcome.esp) == (True, BOTH, set()), flow


def test_icmp_errors_about_a_protected_flow_are_protected(protected, family):
    outcome = protected.probe(Flow(family.lan, family.oslo, "udp/5000", listen=False))
    assert (outcome.refused, outcome.esp, outcome.clear) == (True, BOTH, set())


@pytest.mark.parametrize("origin", ["lan", "inside"], ids=["forwarded", "local"])
def test_every_fragment_is_protected(protected, family, origin):
    flow = Flow(getattr(family, origin), family.oslo, "udp/5000", size=6000)
    # IPv6 loses the first of these each way, while the sender learns the tunnel's MTU.
    assert_protected(protected.await_tunnel(flow, timeout=10))


@pytest.mark.parametrize("origin", ["lan", "inside"], ids=["forwarded", "local"])
def test_bulk_tcp_does_not_stall(protected, family, origin):
    transfer = protected.transfer(Flow(getattr(family, origin), family.oslo, "tcp/5432"), 500_000)
    assert (transfer.received, transfer.esp, transfer.clear) == (500_000, BOTH, set())


def test_cleartext_that_should_have_been_protected_is_dropped(protected, family):
    oslo = protected["oslo"]
    before = oslo.snmp.get("palisadeUnprotectedDrops.0")
    for destination in family.oslo, oslo.inside6 if family.ipv6 else oslo.inside:
        for service, expected in ("udp/5000", False), ("udp/5001", True):
            flow = Flow(family.lan, destination, service, sender="internet")
            assert protected.probe(flow).delivered == expected
    eventually(lambda: oslo.snmp.get("palisadeUnprotectedDrops.0") >= before + 2, "the count")


def test_a_reply_in_clear_is_dropped(protected):
    for port, expected in (5000, False), (5001, True):
        with protected.converse(Flow(LAN, DATABASE, f"udp/{port}", source_port=6000)) as talk:
            assert talk.send().replied
        reply = Flow(DATABASE, LAN, "udp/6000", source_port=port, sender="internet")
        assert protected.probe(reply).delivered == expected


def test_a_decrypted_packet_meets_ingress_once(protected):
    snmp = protected["oslo"].snmp

    def counts():
        rules = ("db-in", "db-out", "rest-in")
        return [snmp.get(f"palisadeRulePackets.{index(name)}") for name in rules]

    def rises():
        before = counts()
        assert_protected(protected.probe(Flow(LAN, DATABASE, "udp/5000")))
        eventually(lambda: counts() != before, "a fresh reading")
        return [new - old for new, old in zip(counts(), before, strict=True)]

    # The agent keeps a reading for a while, so the first may lack the packets of earlier tests.
    eventually(lambda: rises() == [2, 2, 0], "one count of the request, and one of its reply")


def test_protected_traffic_is_exempt_from_masquerading(protected):
    paris = protected["paris"]
    with foreign_rule(paris, "nat", "POSTROUTING -o wan -j MASQUERADE"):
        for source in LAN, paris.inside:
            assert_protected(protected.probe(Flow(source, DATABASE, "tcp/5432")))
        with paris.capture("wan") as capture:
            assert protected.probe(Flow(LAN, FAR, "udp/53")).replied
            assert {each.source for each in capture.packets() if 53 in each.ports} == {
                paris.address
            }


def test_masquerading_by_nftables_leaks_nothing(protected):
    paris = protected["paris"]
    paris.run("nft -f -", NFT_MASQUERADE)
    try:
        assert protected.probe(Flow(LAN, DATABASE, "udp/5000")).verdict != "clear"
        assert protected.probe(Flow(LAN, FAR, "udp/5000")).replied
    finally:
        paris.run("nft delete table ip theirs")


@pytest.mark.parametrize(("protocol", "port"), [("tcp", 5432), ("udp", 5000)])
def test_a_port_forward_into_a_protected_network_is_tunnelled(protected, protocol, port):
    forward = f"PREROUTING -p {protocol} --dport 9000 -j DNAT --to {DATABASE}:{port}"
    with foreign_rule(protected["paris"], "nat", forward):
        flow = Flow(LAN, "10.1.0.1", f"{protocol}/9000", lands=(DATABASE, port))
        assert_protected(protected.probe(flow))


@pytest.mark.parametrize(("chain", "source"), [("PREROUTING", LAN), ("OUTPUT", "10.1.0.1")])
def test_other_dnat_into_a_protected_network_never_goes_in_clear(protected, backend, chain, source):
    for port, expected in (80, "clear"), (5432, "esp" if backend.follows_any_dnat else "dropped"):
        forward = f"{chain} -p tcp --dport 9000 -j DNAT --to {DATABASE}:{port}"
        with foreign_rule(protected["paris"], "nat", forward):
            assert protected.verdict(source, FAR, "tcp/9000", lands=(DATABASE, port)) == expected


def test_dnat_out_of_a_protected_network_is_not_tunnelled(protected, backend):
    forward = f"PREROUTING -p tcp --dport 5432 -j DNAT --to {FAR}:80"
    with foreign_rule(protected["paris"], "nat", forward):
        outcome = protected.probe(Flow(LAN, DATABASE, "tcp/5432", lands=(FAR, 80)))
    assert (outcome.replied, outcome.esp) == (backend.follows_any_dnat, set())


@pytest.mark.parametrize("service", ["tcp/5432", "udp/5000"])
def test_the_reply_of_a_forgotten_flow_never_leaves_in_clear(protected, service):
    with protected.converse(Flow(LAN, DATABASE, service)) as talk:
        assert_protected(talk.send())
        protected["oslo"].run("conntrack -F")
        assert talk.send_back().verdict != "clear"
        assert talk.send_back().verdict != "clear"
    assert protected.probe(Flow(DATABASE, LAN, "tcp/80", source_port=5432)).verdict == "clear"


def test_other_changes_leave_the_sas_alone(protected):
    paris = protected["paris"]

    def spis():
        return set(paris.snmp.table("palisadeSaProtocol"))

    before = spis()
    assert len(before) == 4
    entry = member("policy-out", 1, unrelated := rule("unrelated", match(service="udp/9"), DROP))
    with protected.stream(Flow(LAN, DATABASE, "udp/5000")) as stream:
        paris.snmp.set(*unrelated.needs, unrelated, entry)
        flowing(stream)
        paris.snmp.set(entry.destroy(), unrelated.destroy())
        counts = flowing(stream)
    assert (counts.replied, counts.clear) == (counts.sent, 0)
    assert spis() == before


def test_another_firewalls_mark_neither_disturbs_a_tunnel_nor_is_lost(protected):
    paris = protected["paris"]
    with (
        foreign_rule(paris, "mangle", "PREROUTING -i lan -j MARK --set-mark 0x55/0x7f"),
        foreign_rule(
            paris, "mangle", "POSTROUTING -p udp --dport 5000 -m mark ! --mark 0x55/0x7f -j DROP"
        ),
    ):
        assert_protected(protected.probe(Flow(LAN, DATABASE, "udp/5000")))
        assert protected.verdict(paris.inside, DATABASE, "udp/5000") == "dropped"


def test_a_live_tunnel_shows_no_key(protected):
    paris = protected["paris"]
    keys = re.findall(r"aead \S+ 0x(\w+)", paris.run("ip xfrm state"))
    assert len(keys) >= 4
    walked = paris.snmp.walk("palisadeSaTable") | paris.snmp.walk("ipsaCredentialTable")
    said = " ".join(
        value.hex() if isinstance(value, bytes) else str(value) for value in walked.values()
    )
    said += protected.logs(lines=10_000)
    assert "aes128gcm16" in said
    assert not [key for key in (*keys, PSK.hex(), PSK.decode()) if key[:16] in said]
