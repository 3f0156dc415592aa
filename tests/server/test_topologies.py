"""The halves that each gateway on a route gets, and trial mode, against plain references."""

import random
from itertools import pairwise, product

import pytest

from palisade.compiler import Renewal, compile_gateway, filters
from palisade.compiler.pool import Pool
from palisade.errors import PolicyError
from palisade.graph import Graph
from palisade.manifest import NO_MATCH
from palisade.policy import routes
from palisade.policy.addresses import format_address
from palisade.rows import BINDINGS, ENDPOINTS, Key

from .support import (
    THREE_SITES,
    Model,
    compile_,
    keyring,
    packet,
    policy,
    random_packets,
    random_rule,
    rule,
)


def star(spokes):
    sites = {"hub": {"address": "192.0.2.1", "networks": "10.0.0.0/24"}}
    for n in range(1, spokes + 1):
        sites[f"s{n}"] = {"address": f"172.16.0.{n}", "networks": f"10.{n}.0.0/24", "tags": "spoke"}
    return sites


def wan(rules, sites, relays=True):
    shape = {"type": "hub-and-spoke", "hub": "hub", "spokes": "tag:spoke", "with": "strong"}
    return policy(rules, sites, topologies={"wan": shape | {"spoke_to_spoke": relays}})


VPN = {"name": "vpn", "action": "protect", "via": "wan"}


def model(file, name, **options):
    gateway = Model(name, format_address(file.gateways[name].address))
    empty = Graph({BINDINGS: {}})
    gateway.rows = compile_gateway(file, name, keyring, empty, Renewal.NOTHING, **options).rows
    gateway.assert_consistent()
    return gateway


def actions(gateway, flow):
    return tuple(gateway.judge(way, [flow])[0][1] for way in ("Ingress", "Egress"))


def assert_one_tunnel(leaving, arriving, flow):
    assert (leaving["local id"], leaving["key"]) == (arriving["remote id"], arriving["key"])
    assert (leaving["local"], leaving["remote"]) == (arriving["remote"], arriving["local"])
    for address, side in (flow.source, "local"), (flow.destination, "remote"):
        assert any(int(each[0]) <= address <= int(each[-1]) for each in leaving[side])


@pytest.mark.parametrize("seed", range(12))
def test_each_gateway_on_a_route_gets_a_half_that_fits_the_next(seed):
    rng, sites, relays = random.Random(seed), star(3), seed % 3 != 0
    while True:
        near, far = (rng.sample(list(sites), rng.randint(1, 4)) for _ in "ab")
        try:
            file = wan([VPN | {"from": near, "to": far}, rule("rest")], sites, relays)
            break
        except PolicyError:
            continue
    gateways = {name: model(file, name) for name in sites}
    for (a, one), (b, other) in product(enumerate(sites), repeat=2):
        flow = packet(f"10.{a}.0.5", f"10.{b}.0.6")
        found = {name: actions(gateway, flow) for name, gateway in gateways.items()}
        if one not in near or other not in far:
            assert set(found.values()) == {("accept", "accept")}
            continue
        if one == other:
            assert found[one] == ("accept", "accept")
            continue
        path = [one, other] if "hub" in (one, other) else [one, "hub", other] if relays else []
        hops = routes.route(file.policies[0].rules[0].protect, one, other)
        assert [hop[:2] for hop in hops] == list(pairwise(path))
        for hop in hops:
            assert_one_tunnel(found[hop.sender][1], found[hop.receiver][0], flow)
        assert not path or (found[one][0], found[other][1]) == ("accept", "accept")
        assert all(found[name] == ("drop", "drop") for name in sites.keys() - set(path))


def test_a_hub_grows_with_its_spokes_and_not_with_their_pairs():
    small, large = (len(compile_(wan([VPN], star(n)), "hub").rows) for n in (40, 80))
    assert large < 2.1 * small


def test_a_new_spoke_leaves_the_tunnels_of_the_others_alone():
    flow = packet("10.1.0.5", "10.2.0.5")
    before, after = (actions(model(wan([VPN], star(n)), "s1"), flow) for n in (2, 3))
    assert before == after
    assert before[1]["peer"] == "192.0.2.1"


def test_a_list_that_is_built_once_gives_the_rows_that_each_gateway_would_build(monkeypatch):
    file = wan([VPN], star(40))
    shared = compile_(file, "s7").rows
    monkeypatch.setattr(filters, "_LONG_LIST", 1000)
    assert compile_(file, "s7").rows == shared


def test_a_pool_refuses_rows_under_a_name_that_it_uses_for_something_else(monkeypatch):
    monkeypatch.setattr(Pool, "_hash", lambda self, content, attempt, bits: attempt)
    one, other = Pool(0), Pool(0)
    assert one.name("this") == other.name("that")
    assert not one.include(other)


def test_a_backup_carries_its_primarys_traffic_and_is_the_second_choice():
    sites = star(2) | {"standby": {"address": "192.0.2.2"}}
    sites["hub"]["backup"] = "standby"
    file = wan([VPN], sites)
    flow = packet("10.1.0.5", "10.2.0.5")
    found = {name: actions(model(file, name), flow) for name in sites}
    assert [each["peer"] for each in found["s1"][1]] == ["192.0.2.1", "192.0.2.2"]
    for choice, middle in enumerate(["hub", "standby"]):
        assert_one_tunnel(found["s1"][1][choice], found[middle][0], flow)
        assert_one_tunnel(found[middle][1], found["s2"][0][choice], flow)


@pytest.mark.parametrize(
    ("shape", "pairs"),
    [
        ({"type": "full-mesh", "members": "tag:spoke"}, {"s1 s2", "s1 s3", "s2 s3"}),
        ({"type": "point-to-point", "members": ["s1", "s3"]}, {"s1 s3"}),
        ({"type": "hub-and-spoke", "hub": "s2", "spokes": "tag:spoke"}, {"s1 s2", "s2 s3"}),
    ],
)
def test_a_topology_has_the_tunnels_of_its_shape(shape, pairs):
    file = policy([VPN | {"with": "light"}], star(3), topologies={"wan": shape})
    assert {f"{each.local.name} {each.remote.name}" for each in routes.tunnels(file)} == pairs


def test_an_end_whose_address_changes_calls_and_is_not_called():
    sites = star(2)
    sites["s1"]["public_address"] = "dynamic"
    sites["s2"]["public_address"] = "203.0.113.2"
    file = wan([VPN], sites)

    def columns(name, column):
        return [row[column] for row in compile_(file, name).rows.values() if column in row]

    assert columns("hub", "ipsaPeerIdAddress") == [bytes([203, 0, 113, 2])]
    assert [columns(name, "palisadeIpsecActAlwaysUp") for name in sites] == [[], ["true"], []]


@pytest.mark.parametrize("seed", range(6))
def test_a_trial_drops_only_for_a_protect_rule_and_sends_none_of_its_traffic_in_clear(seed):
    rng = random.Random(seed)
    rules = [rule("wide", "drop", service="tcp/80"), rule("web", service="tcp/80-443")]
    rules += [random_rule(rng, f"r{n}") for n in range(8)]
    packets, file = random_packets(rng, 150), policy(rules, THREE_SITES)
    names = [each["name"] for each in rules]
    dropping = {each["name"] for each in rules if each["action"] == "drop"}
    enforced, tried = model(file, "paris"), model(file, "paris", trial=True)

    def protected_below(name):
        below = [each for each in rules[names.index(name) :] if each["action"] == "protect"]
        return model(policy([*below, rule("rest")], THREE_SITES), "paris")

    references = {name: protected_below(name) for name in dropping}
    for way in "Ingress", "Egress":
        for flow, (name, action), (tried_name, tried_action) in zip(
            packets, enforced.judge(way, packets), tried.judge(way, packets), strict=True
        ):
            if name is None:
                assert (tried_name, tried_action) == (NO_MATCH, "accept")
            elif name in dropping:
                expected = references[name].judge(way, [flow])[0][1]
                assert (tried_name, kind(tried_action)) == (name, kind(expected))
            else:
                assert (tried_name, tried_action) == (name, action)


def kind(action):
    return action if isinstance(action, str) else action["local id"]


def test_interfaces_that_begin_with_the_same_rules_share_no_group():
    def rows(interface, held):
        file = policy(
            [rule("a", "drop", in_interface=["x", "y"]), rule("b", in_interface=interface)]
        )
        options = {"interfaces": {"x": 2, "y": 3}}
        return compile_gateway(file, "paris", keyring, Graph(held), Renewal.NOTHING, **options).rows

    gateway = Model()
    gateway.rows = rows("x", rows(["x", "y"], {BINDINGS: {}}))
    groups = gateway.parts("spdGroupContentsTable")
    x, y = (gateway.rows[Key(ENDPOINTS, ("inbound", n))]["spdEndGroupName"] for n in (2, 3))
    assert groups[x] != groups[y]
    gateway.assert_consistent()
