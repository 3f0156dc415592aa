"""The first match decides, through nested groups and in both directions. No match drops."""

from palisade_lab import eventually
from palisade_lab.rows import (
    ACCEPT,
    ACCEPT_LOG,
    DROP,
    DROP_LOG,
    TRUE,
    bind,
    group,
    match,
    member,
    rule,
)

from .support import FAR, LAN, accept_only, enforce, foreign_rule, open_ports, passes

PORTS = range(1, 7)


def ports(name, span, action):
    return rule(name, match(service=f"udp/{span}"), action)


def test_the_lowest_priority_number_comes_first(site, snmp):
    wide, narrow = member("g", 256, ports("a", "1-4", ACCEPT)), ports("z", "2-3", DROP)
    snmp.create(wide, early := member("g", 0, narrow), bind(group("g")))
    assert open_ports(site, PORTS) == [1, 4]
    snmp.set(early.destroy(), member("g", 65535, narrow))
    assert open_ports(site, PORTS) == [1, 2, 3, 4]


def test_a_subgroup_runs_in_its_place_and_returns_if_nothing_matches(site, paris):
    innermost = group("innermost", ports("two", "1-2", ACCEPT))
    inner = group("inner", innermost, ports("three", "1-3", DROP))
    enforce(paris, ports("one", 1, DROP), inner, ports("five", "1-5", ACCEPT))
    assert open_ports(site, PORTS) == [2, 4, 5]


def test_a_group_filter_guards_a_rule_or_a_whole_subgroup(site, paris):
    inner = group("inner", ports("two", "1-2", DROP), rule("all", TRUE, ACCEPT))
    enforce(
        paris,
        (inner, match(service="udp/2-3")),
        (ports("upper", "5-6", ACCEPT), match(service="udp/4-5")),
    )
    assert open_ports(site, PORTS) == [3, 5]


def test_one_subgroup_serves_under_two_filters(site, paris):
    shared = group("shared", ports("low", "1-2", ACCEPT))
    enforce(paris, (shared, match("10.1.0.5")), (shared, match("10.1.0.6", service="udp/2-6")))
    found = [open_ports(site, PORTS, source=f"10.1.0.{host}") for host in (5, 6, 7)]
    assert found == [[1, 2], [2], []]


def test_a_disabled_rule_is_passed_over(site, paris, snmp):
    enforce(paris, block := ports("block", 1, DROP), ports("open", "1-2", ACCEPT))
    assert open_ports(site, PORTS) == [2]
    snmp.set({block["AdminStatus"]: "disabled"})
    assert open_ports(site, PORTS) == [1, 2]


def test_an_edit_in_place_is_enforced_when_acknowledged(site, paris, snmp):
    only = accept_only(paris, classifier := match(service="udp/1"))
    snmp.set({classifier["DstL4PortMax"]: 3})
    assert open_ports(site, PORTS) == [1, 2, 3]
    snmp.set({only["FilterNegated"]: True})
    assert open_ports(site, PORTS) == [4, 5, 6]
    snmp.set({only["Action"]: DROP})
    assert open_ports(site, PORTS) == []


def test_forwarded_packets_meet_both_directions_and_local_ones_one(site, snmp, family):
    def span(name, text):
        return group(name, rule(name, match(service=f"udp/{text}", ipv6=family.ipv6), ACCEPT))

    snmp.create(bind(ingress=span("in", "1-3"), egress=span("out", "3-5")))
    for source, destination, expected in [
        (family.lan, family.far, [3]),
        (family.far, family.lan, [3]),
        (family.far, family.outside, [1, 2, 3]),
        (family.lan, family.outside, [1, 2, 3]),
        (family.outside, family.far, [3, 4, 5]),
        (family.inside, family.lan, [3, 4, 5]),
    ]:
        assert open_ports(site, PORTS, source=source, destination=destination) == expected


def test_rules_see_the_destination_after_dnat(site, paris):
    enforce(
        paris,
        rule("real", match(destination="10.1.0.80", service="tcp/80"), ACCEPT),
        rule("apparent", match(destination=paris.address), ACCEPT),
        stateful=True,
    )
    for host, expected in ("10.1.0.80", True), ("10.1.0.81", False):
        forward = f"-p tcp --dport 8080 -j DNAT --to-destination {host}:80"
        for chain, source in ("PREROUTING", FAR), ("OUTPUT", paris.inside):
            with foreign_rule(paris, "nat", f"{chain} {forward}"):
                assert passes(site, "tcp/8080", source, paris.address, lands=(host, 80)) == expected


def test_rules_see_the_source_before_snat(site, paris):
    enforce(
        paris,
        rule("real", match(LAN), ACCEPT),
        rule("apparent", match(paris.address), ACCEPT),
    )
    with foreign_rule(paris, "nat", "POSTROUTING -o wan -j MASQUERADE"):
        assert passes(site, "udp/1", LAN)
        assert not passes(site, "udp/1", "10.1.0.6")


def test_logging_actions_decide_and_name_their_rule(site, paris):
    enforce(
        paris,
        ports("quiet-drop", 1, DROP),
        ports("loud-drop", 2, DROP_LOG),
        ports("loud-accept", 3, ACCEPT_LOG),
    )
    assert open_ports(site, PORTS) == [3]
    for name in "loud-drop", "loud-accept":
        eventually(lambda name=name: name in paris.agent.log(), f"{name} in the log")
    assert "quiet-drop" not in paris.agent.log()
