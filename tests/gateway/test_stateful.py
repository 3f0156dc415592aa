"""A stateful binding judges each packet by the rule that governs its flow."""

import pytest

from palisade_lab import Flow
from palisade_lab.rows import (
    ACCEPT,
    DROP,
    INBOUND,
    OUTBOUND,
    TRUE,
    bind,
    bind_interface,
    group,
    match,
    member,
    rule,
)

from .support import FAR, LAN, accept_only, await_value, enforce, foreign_rule, passes


@pytest.mark.parametrize("service", ["tcp/443", "udp/443", "icmp"])
def test_only_a_stateful_binding_lets_replies_back(site, paris, snmp, family, service):
    flows = [
        Flow(family.lan, family.far, service),
        Flow(family.outside, family.far, service),
        Flow(family.lan, family.inside, service),
    ]
    enforce(
        paris,
        rule("from-lan", match(family.lan, service=service), ACCEPT),
        rule("from-self", match(family.outside, service=service), ACCEPT),
    )
    assert [(o.delivered, o.replied) for o in site.probe_all(flows)] == [(True, False)] * 3
    snmp.set({"palisadeIngressStateful.0": True, "palisadeEgressStateful.0": True})
    assert [outcome.replied for outcome in site.probe_all(flows)] == [True] * 3
    assert not passes(site, service, family.far, family.lan)


@pytest.mark.parametrize("stateful", [False, True])
def test_icmp_errors_follow_their_flow(site, paris, family, stateful):
    accept_only(paris, match(service="udp/53", ipv6=family.ipv6), stateful)
    for ends in (family.lan, family.far), (family.outside, family.far), (family.lan, family.inside):
        outcome = site.probe(Flow(*ends, "udp/53", listen=False))
        assert (outcome.delivered, outcome.refused) == (True, stateful)


def test_path_mtu_discovery_works_for_an_accepted_flow(build, lab, family):
    net = build(lab, "paris", "oslo", plain=["oslo"])
    accept_only(net["paris"], match(service="tcp/80", ipv6=family.ipv6), stateful=True)
    net.nodes["internet"].ip("link set oslo mtu 1300")
    assert net.transfer(Flow(family.lan, family.oslo, "tcp/80"), 100_000).received == 100_000


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_a_source_port_opens_nothing(site, paris, protocol):
    accept_only(paris, match(LAN, service=f"{protocol}/443"), stateful=True)
    assert site.probe(Flow(LAN, FAR, f"{protocol}/443", source_port=5000)).replied
    for destination in LAN, paris.address:
        assert not passes(site, f"{protocol}/5001", FAR, destination, source_port=443)


def test_a_reply_is_not_judged_by_a_rule_that_matches_it_as_a_packet(site, paris):
    enforce(paris, rule("in", match(FAR), DROP), rule("rest", TRUE, ACCEPT), stateful=True)
    assert site.probe(Flow(LAN, FAR, "tcp/80")).replied
    assert not passes(site, "tcp/80", FAR, LAN)


@pytest.mark.parametrize("service", ["tcp/80", "udp/80"])
def test_a_new_drop_rule_stops_a_running_flow(site, paris, snmp, service):
    main = enforce(paris, rule("out", match(LAN), ACCEPT), stateful=True)
    with (
        site.converse(Flow(LAN, FAR, service)) as doomed,
        site.converse(Flow(LAN, "203.0.113.10", service.replace("80", "81"))) as spared,
    ):
        assert doomed.send().replied
        assert spared.send().replied
        snmp.create(member(main.name, 1, rule("stop", match(LAN, FAR, service), DROP)))
        assert doomed.send().verdict == "dropped"
        assert not doomed.send_back().delivered
        assert spared.send().replied


def test_a_forgotten_flow_is_not_reopened_by_its_reply(site, paris):
    accept_only(paris, match(LAN), stateful=True)
    with site.converse(Flow(LAN, FAR, "udp/53")) as talk:
        assert talk.send().replied
        assert talk.send_back().delivered
        paris.run("conntrack -F")
        assert not talk.send_back().delivered
        assert talk.send().replied


def test_replies_find_their_rule_through_nat(site, paris):
    enforce(
        paris,
        rule("out", match(LAN, FAR, "tcp/80", source_ports=(5000, 5000)), ACCEPT),
        rule("in", match(FAR, LAN, "tcp/22"), ACCEPT),
        stateful=True,
    )
    with (
        foreign_rule(paris, "nat", "POSTROUTING -o wan -p tcp -j MASQUERADE --to-ports 6000"),
        foreign_rule(paris, "nat", f"PREROUTING -p tcp --dport 2222 -j DNAT --to {LAN}:22"),
    ):
        assert site.probe(Flow(LAN, FAR, "tcp/80", source_port=5000)).replied
        assert site.probe(Flow(FAR, paris.address, "tcp/2222", lands=(LAN, 22))).replied
        assert not passes(site, "tcp/80", source_port=5001)


def test_untracked_packets_are_dropped_and_counted(site, paris):
    accept_only(paris, TRUE, stateful=True)
    with foreign_rule(paris, "raw", "PREROUTING -p udp --dport 1 -j CT --notrack"):
        assert not passes(site, "udp/1")
        assert passes(site, "udp/2")
    await_value(paris, "palisadeUntrackedDrops.0", 1)


def test_a_reply_meets_the_opposite_binding_of_the_same_interface(site, paris, snmp):
    web = group("web", rule("web", match(LAN, service="tcp/80"), ACCEPT))
    nothing = group("nothing", rule("nothing", TRUE, DROP))
    snmp.create(
        bind(nothing, stateful=True),
        bind_interface(INBOUND, paris.ifindex("lan"), web, stateful=True),
        bind_interface(OUTBOUND, paris.ifindex("wan"), web, stateful=True),
    )
    assert site.probe(Flow(LAN, FAR, "tcp/80")).replied
    assert not passes(site, "tcp/81")
    assert not passes(site, "tcp/80", FAR, LAN)
