import pytest

from palisade_lab import Flow, eventually
from palisade_lab.crafted import ACK, RST, SYN
from palisade_lab.rows import ACCEPT, DROP, TRUE, any_of, match, rule, syn_budget, syn_trust

from ..support import IPV4, IPV6, await_value, enforce, foreign_rule, passes

FRIENDS = {IPV4: "172.16.0.7", IPV6: "2001:db8:ffff:1::7"}
LONG = 120


def flood(crossing, count, family=IPV4, source=None):
    """How many of so many SYNs arrive."""
    return len(crossing.inward(*(crossing.ends(family, source).tcp(SYN) for _ in range(count))))


def counters(crossing, budget):
    names = "HalfOpen", "Admitted", "Dropped", "Proxied"
    return [crossing.snmp.get(budget[name]) for name in names]


def tracked(crossing):
    return int(crossing.paris.read("/proc/sys/net/netfilter/nf_conntrack_count"))


@pytest.fixture
def open_door(crossing):
    enforce(
        crossing.paris,
        rule(
            "telnet", any_of(*(match(service="tcp/23", ipv6=each) for each in (False, True))), DROP
        ),
        rule("barred", match("203.0.113.66"), DROP),
        rule("rest", TRUE, ACCEPT),
        stateful=True,
    )
    return crossing


@pytest.mark.parametrize("family", [IPV4, IPV6], ids=["ipv4", "ipv6"])
def test_a_flood_spends_only_its_own_budget(open_door, family):
    crossing, friend = open_door, FRIENDS[family]
    assert flood(crossing, 100, family) == 100
    strangers, friends = syn_budget(20, Timeout=LONG), syn_budget(30, trusted=True, Timeout=LONG)
    trust = syn_trust(1, "172.16.0.0/23"), syn_trust(2, "2001:db8:ffff:1::/64")
    crossing.snmp.create(strangers, friends, *trust)

    before = tracked(crossing)
    assert flood(crossing, 100, family) == 20
    assert tracked(crossing) <= before + 20
    assert counters(crossing, strangers) == [20, 20, 80, 0]
    assert passes(crossing.net, "tcp/80", friend, family.lan)
    assert not passes(crossing.net, "tcp/80", family.far, family.lan)
    assert passes(crossing.net, "udp/53", family.far, family.lan)
    assert passes(crossing.net, "tcp/22", family.far, family.outside), "the gateway's own"

    await_value(crossing.paris, friends["HalfOpen"], 0)
    assert 29 <= flood(crossing, 100, family, friend) <= 30  # one place may await the sweep


def test_the_excess_is_dropped_before_connection_tracking(crossing):
    crossing.snmp.create(syn_budget(5))
    with foreign_rule(crossing.paris, "mangle", "PREROUTING -p tcp"):
        assert flood(crossing, 1000) == 5
        listed = crossing.paris.run("iptables-legacy -w -t mangle -nvxL PREROUTING")
    assert 5 < int(listed.splitlines()[-1].split()[0]) < 100


def test_a_place_is_free_again_once_the_server_has_had_its_say(crossing):
    budget = syn_budget(3, Timeout=LONG)
    crossing.snmp.create(budget)
    accepted, declined, blind = (crossing.ends(IPV4) for _ in range(3))
    crossing.connect(accepted)
    assert crossing.inward(declined.tcp(SYN))
    assert crossing.outward(declined.back.tcp(RST | ACK, 0, 1))
    assert crossing.inward(blind.tcp(SYN))
    assert crossing.outward(blind.back.tcp(SYN | ACK, 1 << 30, 1))
    crossing.inward(blind.tcp(ACK, 1, 12345))
    assert counters(crossing, budget) == [1, 3, 0, 0]
    eventually(lambda: flood(crossing, 1), "a free place")


def test_a_place_is_free_again_after_the_timeout(crossing):
    crossing.snmp.create(syn_budget(2, Timeout=1))
    assert flood(crossing, 5) == 2
    eventually(lambda: flood(crossing, 1), "a free place")


def test_what_the_rules_drop_spends_nothing(open_door):
    budget = syn_budget(5)
    open_door.snmp.create(budget)
    assert flood(open_door, 50, source="203.0.113.66") == 0
    assert counters(open_door, budget) == [0, 0, 0, 0]


@pytest.mark.parametrize("family", [IPV4, IPV6], ids=["ipv4", "ipv6"])
def test_the_proxy_lets_real_clients_through_a_flood(open_door, family):
    crossing, budget = open_door, syn_budget(5, Timeout=LONG, Proxy=True)
    crossing.snmp.create(budget)
    before = tracked(crossing)
    crossing.outside.receive()
    assert flood(crossing, 50, family) == 5
    assert len(crossing.outside.receive()) == 45, "cookies"
    assert tracked(crossing) <= before + 5
    assert not crossing.inward(crossing.ends(family).tcp(ACK, 1, 12345)), "a guessed cookie"

    size = 1 << 20
    assert crossing.net.transfer(Flow(family.far, family.lan, "tcp/80"), size).received == size
    assert not passes(crossing.net, "tcp/23", family.far, family.lan)
    assert counters(crossing, budget) == [5, 5, 0, 46]


def test_a_port_forward_is_not_proxied(open_door):
    crossing, budget = open_door, syn_budget(1, Timeout=LONG, Proxy=True)
    forward = Flow(IPV4.far, IPV4.outside, "tcp/8080", lands=(IPV4.lan, 80))
    with foreign_rule(
        crossing.paris, "nat", f"PREROUTING -p tcp --dport 8080 -j DNAT --to {IPV4.lan}:80"
    ):
        assert crossing.net.probe(forward).replied
        crossing.snmp.create(budget)
        assert flood(crossing, 1) == 1
        assert not crossing.net.probe(forward).delivered
    assert counters(crossing, budget) == [1, 1, 1, 0]
