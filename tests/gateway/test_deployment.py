"""A change disturbs nothing but what it changes, and counters tell what each rule decided."""

import contextlib

import pytest

from palisade_lab import Flow
from palisade_lab.rows import ACCEPT, DROP, TRUE, Not, bind, group, match, member, rule

from .support import FAR, IPV4, IPV6, LAN, await_value, enforce, flowing, open_ports, passes


def padding(name, count):
    """Rules that no test packet matches, but which shape the tree."""
    return [
        rule(f"{name}{n}", match(f"10.1.{n + 1}.0/24", service=f"udp/{10 + n}"), DROP)
        for n in range(count)
    ]


@pytest.mark.parametrize("stateful", [False, True])
def test_no_packet_meets_half_a_deployment(site, paris, snmp, stateful):
    """Two policies of unlike shape agree on ports 1 and 2, and differ on 3."""

    def both(name, service, action):
        return [rule(f"{name}{v}", match(service=service, ipv6=v == 6), action) for v in (4, 6)]

    listing = group("listing", *padding("a", 60), *both("one", "udp/1", ACCEPT))
    barring = group("barring", *both("two", "udp/2", DROP), rule("rest", TRUE, ACCEPT))
    snmp.create(listing, bind(barring, stateful=stateful))

    with contextlib.ExitStack() as streams:
        by_port = {
            port: [
                streams.enter_context(site.stream(Flow(f.lan, f.far, f"udp/{port}"), rate=1000))
                for f in (IPV4, IPV6)
            ]
            for port in (1, 2, 3)
        }
        for policy in [listing, barring] * 10:
            snmp.set(bind(policy, stateful=stateful))
            flowing(by_port[3][0], "sent", 3)
        paris.agent.kill()
        paris.agent.start()
        kept, barred, changed = ([flowing(s, "sent") for s in by_port[port]] for port in by_port)

    assert [counts.sent - counts.delivered for counts in kept] == [0, 0]
    assert [counts.clear for counts in barred] == [0, 0]
    assert all(0 < counts.delivered < counts.sent for counts in changed)


def test_rows_that_no_binding_reaches_cost_the_kernel_nothing(paris, snmp, backend):
    snmp.create(staged := group("staged", *padding("staged", 20)))
    assert backend.rules(paris) == []
    main = enforce(paris, rule("only", Not(match(service="udp/1")), ACCEPT))
    before = backend.rules(paris)
    snmp.create(group("more", *padding("more", 20)))
    assert backend.rules(paris) == before
    snmp.set(link := member(main.name, 1, staged))
    assert len(backend.rules(paris)) > len(before)
    snmp.set(link.destroy())
    assert len(backend.rules(paris)) == len(before)


def test_counters_count_first_matches_in_both_families(site, paris):
    first = rule("first", match(service="udp/1"), DROP)
    shadowed = rule("shadowed", match(service="udp/1"), ACCEPT)
    rest = rule("rest", Not(match(service="udp/3")), DROP)
    enforce(paris, first, shadowed, rest)
    for _ in range(3):
        passes(site, "udp/1", size=100)
    passes(site, "udp/2", size=100)
    passes(site, "udp/2", IPV6.lan, IPV6.far, size=100)
    passes(site, "udp/3")

    await_value(paris, first["palisadeRulePackets"], 3)
    await_value(paris, first["palisadeRuleOctets"], 3 * 128)
    await_value(paris, rest["palisadeRulePackets"], 2)
    await_value(paris, rest["palisadeRuleOctets"], 128 + 148)
    await_value(paris, "palisadeDefaultDrops.0", 1)
    assert paris.snmp.get(shadowed["palisadeRulePackets"]) == 0


def test_a_stateful_rule_counts_replies(site, paris):
    enforce(paris, dns := rule("dns", match(service="udp/53"), ACCEPT), stateful=True)
    assert site.probe(Flow(LAN, FAR, "udp/53")).replied
    await_value(paris, dns["palisadeRulePackets"], 2)


def test_counters_outlive_other_changes_but_not_their_row(site, paris, snmp):
    counted = rule("counted", match(service="udp/1"), DROP)
    main = enforce(paris, counted, rule("rest", TRUE, ACCEPT))
    packets = counted["palisadeRulePackets"]
    assert open_ports(site, [1, 1, 2]) == [2]
    snmp.create(member(main.name, 1, group("many", *padding("many", 60))))
    assert open_ports(site, [1]) == []
    snmp.set(main.after[0].destroy(), moved := member(main.name, 2, counted))
    assert open_ports(site, [1]) == []
    await_value(paris, packets, 4)

    snmp.set(moved.destroy(), counted.destroy())
    snmp.set(counted, moved)
    assert open_ports(site, [1]) == []
    await_value(paris, packets, 1)
