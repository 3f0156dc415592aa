"""Each kind of filter, at its edges."""

import ipaddress

import pytest

from palisade_lab import eventually
from palisade_lab.rows import (
    ACCEPT,
    DROP,
    FROM_SELF,
    TO_SELF,
    TRUE,
    Not,
    address_range,
    all_of,
    any_of,
    match,
    rule,
)

from .support import IPV4, IPV6, accept_only, enforce, open_ports, passes

PORTS = range(1, 7)


def udp(span):
    return match(service=f"udp/{span}")


def step(address, offset):
    return str(ipaddress.ip_address(address) + offset)


def test_prefixes_include_both_their_ends(site, paris, family):
    source, destination = step(family.lan, 11), step(family.far, 23)  # both multiples of 16
    length = 124 if family.ipv6 else 28
    accept_only(paris, match(f"{source}/{length}", f"{destination}/{length}"))
    for offset, expected in (-1, False), (0, True), (15, True), (16, False):
        assert passes(site, "udp/1", step(source, offset), destination) == expected
        assert passes(site, "udp/1", source, step(destination, offset)) == expected


def test_bits_beyond_the_prefix_length_are_ignored(site, paris):
    accept_only(paris, match(SrcAddr=bytes([10, 1, 0, 77]), SrcPrefixLength=24))
    assert passes(site, "udp/1", "10.1.0.5")
    assert not passes(site, "udp/1", "10.1.1.77")


@pytest.mark.parametrize("stateful", [False, True])
def test_address_ranges_include_both_their_ends(site, paris, family, stateful):
    sources = address_range("source", step(family.lan, 2), step(family.lan, 300))
    destinations = address_range("destination", step(family.far, 2), step(family.far, 100))
    accept_only(paris, all_of(sources, destinations), stateful)
    for offset, expected in (1, False), (2, True), (300, True), (301, False):
        assert passes(site, "udp/1", step(family.lan, offset), step(family.far, 2)) == expected
    for offset, expected in (1, False), (100, True), (101, False):
        assert passes(site, "udp/1", step(family.lan, 2), step(family.far, offset)) == expected


@pytest.mark.parametrize("stateful", [False, True])
def test_port_ranges_include_both_their_ends(site, paris, stateful):
    accept_only(paris, match(service="udp/2-4", source_ports=(1000, 1001)), stateful)
    found = [open_ports(site, PORTS, source_port=port) for port in (999, 1000, 1001, 1002)]
    assert found == [[], [2, 3, 4], [2, 3, 4], []]


def test_the_protocol_is_matched(site, paris, snmp, family):
    services = {"tcp/1": 6, "udp/1": 17, "icmp": 58 if family.ipv6 else 1, "ip/253": 253}
    accept_only(paris, classifier := match(ipv6=family.ipv6))
    for chosen, protocol in services.items():
        snmp.set({classifier["Protocol"]: protocol})
        assert [s for s in services if passes(site, s, family.lan, family.far)] == [chosen]


def test_ports_without_a_protocol_match_only_protocols_that_have_ports(site, paris):
    accept_only(paris, match(DstL4PortMin=0, DstL4PortMax=65534))
    services = ["tcp/1", "udp/1", "udp/65535", "icmp", "ip/253"]
    assert [service for service in services if passes(site, service)] == ["tcp/1", "udp/1"]


def test_a_classifier_matches_only_its_own_family(site, paris, snmp, family):
    other = IPV4 if family.ipv6 else IPV6
    only = accept_only(paris, match(ipv6=family.ipv6))
    assert passes(site, "udp/1", family.lan, family.far)
    assert not passes(site, "udp/1", other.lan, other.far)
    snmp.set({only["FilterNegated"]: True})
    assert not passes(site, "udp/1", family.lan, family.far)
    assert passes(site, "udp/1", other.lan, other.far)


@pytest.mark.parametrize("wanted", [0, 46])
def test_dscp(site, paris, family, wanted):
    accept_only(paris, match(ipv6=family.ipv6, Dscp=wanted))
    found = [d for d in (0, 45, 46, 47) if passes(site, "udp/1", family.lan, family.far, dscp=d)]
    assert found == [wanted]


def test_the_flow_label(site, paris, snmp):
    def labels_passed():
        labels = [0, 0x12344, 0x12345, 0x02345]
        return [n for n in labels if passes(site, "udp/1", IPV6.lan, IPV6.far, label=n, dscp=63)]

    accept_only(paris, classifier := match(ipv6=True, FlowId=0x12345))
    assert labels_passed() == [0x12345]
    snmp.set({classifier["FlowId"]: 0})
    assert len(labels_passed()) == 4


@pytest.mark.parametrize("stateful", [False, True])
@pytest.mark.parametrize(("test", "expected"), [(FROM_SELF, "sent"), (TO_SELF, "received")])
def test_the_gateways_own_addresses(site, paris, family, stateful, test, expected):
    flows = {
        "sent": (family.outside, family.far),
        "received": (family.lan, family.inside),
        "forwarded": (family.lan, family.far),
    }
    accept_only(paris, test, stateful)
    assert [name for name, ends in flows.items() if passes(site, "udp/1", *ends)] == [expected]


def test_a_new_address_becomes_the_gateways_own(site, paris):
    accept_only(paris, FROM_SELF)
    assert not passes(site, "udp/1", "10.1.0.77")
    paris.ip("address add 10.1.0.77/32 dev lo")
    eventually(lambda: passes(site, "udp/1", "10.1.0.77", sender="paris"), "the agent to notice")


COMPOUNDS = {
    "and": (all_of(udp("1-4"), udp("3-6")), [3, 4]),
    "or": (any_of(udp(1), udp("5-6")), [1, 5, 6]),
    "and not": (all_of(udp("1-4"), Not(udp("2-3"))), [1, 4]),
    "or not": (any_of(udp(1), Not(udp("1-5"))), [1, 6]),
    "not and": (Not(all_of(udp("1-4"), udp("3-6"))), [1, 2, 5, 6]),
    "not or": (Not(any_of(udp(1), udp(6))), [2, 3, 4, 5]),
    "not not": (Not(all_of(Not(udp(2)))), [2]),
    "nested": (all_of(any_of(udp("1-2"), udp("5-6")), Not(any_of(udp(2), udp(5)))), [1, 6]),
    "contradiction": (all_of(udp(1), udp(2)), []),
    "not true": (Not(TRUE), []),
    "empty and": (all_of(), list(PORTS)),
    "empty or": (any_of(), []),
}


def test_compound_filters_and_negation(site, paris, snmp):
    only = accept_only(paris, TRUE)
    for name, (test, expected) in COMPOUNDS.items():
        wanted = rule("only", test, ACCEPT)
        snmp.create(*wanted.needs)
        snmp.set({only["FilterNegated"]: False} | wanted.values())
        assert open_ports(site, PORTS) == expected, name


def test_negation_applies_to_the_whole_classifier(site, paris):
    accept_only(paris, Not(match("10.1.0.5", service="udp/1")))
    assert not passes(site, "udp/1")
    assert passes(site, "udp/2")
    assert passes(site, "tcp/1")
    assert passes(site, "icmp")
    assert passes(site, "udp/1", "10.1.0.6")


def test_a_product_of_many_alternatives_is_enforced(site, paris):
    """Multiplied out, this filter has 2^24 terms."""
    clauses = [
        any_of(Not(udp(100 + 2 * n)), match(f"10.1.{n}.0/24", source_ports=(1000, 2000 + n)))
        for n in range(24)
    ]
    accept_only(paris, all_of(*clauses))
    assert open_ports(site, range(104, 110), source="10.1.3.3", source_port=1000) == [
        *(105, 106, 107, 109)
    ]


def test_every_fragment_shares_the_fate_of_its_datagram(site, paris, family):
    enforce(
        paris,
        rule("closed", match(service="udp/1", ipv6=family.ipv6), DROP),
        rule("rest", TRUE, ACCEPT),
    )
    for source in family.lan, family.outside:
        assert open_ports(site, [1, 2], source=source, destination=family.far, size=5000) == [2]
