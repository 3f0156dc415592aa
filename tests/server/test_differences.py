"""What an edit costs, and what a gateway enforces between the PDUs of a push."""

import dataclasses
import random

import pytest

from palisade.differ import script_rows
from palisade.graph import Graph
from palisade.rows import BINDINGS, CLASSIFIERS, ENDPOINTS, GROUPS, RULES, SECRET_COLUMN, Key
from palisade.snmp.agent import LARGEST_PDU, SMALLEST_PDU

from .support import (
    THREE_SITES,
    Model,
    numbered_rules,
    policy,
    random_packets,
    random_rule,
    rule,
)


def with_rules(file, rules):
    """Spares reading a large file again."""
    (main,) = file.policies
    return dataclasses.replace(file, policies=(dataclasses.replace(main, rules=tuple(rules)),))


def read_rule(entry):
    return policy([entry]).policies[0].rules[0]


def order(model, direction="Ingress"):
    return list(dict.fromkeys(row["spdRuleDefDescription"] for row in model.rules(direction)))


@pytest.fixture(scope="module")
def large():
    rules = numbered_rules(10_000)
    rules[7000] = rule("db", "protect", "paris", "10.2.0.10", "tcp/5432")
    rules[6999] = rule("both families", service="tcp/23")
    file, model = policy(rules), Model()
    model.deploy(file)
    return file, model.rows


NEW = read_rule(rule("new", "accept", "10.7.0.0/16", service="tcp/7"))
EDITS = {
    "change": (5000, 5001, [read_rule(rule("r5000", "accept", "10.7.0.0/16", service="tcp/7"))]),
    "replace": (5000, 5001, [NEW]),
    "change both families": (6999, 7000, [read_rule(rule("both families", service="tcp/24"))]),
    "change protect": (7000, 7001, [read_rule(rule("db", "protect", "paris", "oslo", "tcp/1"))]),
    "turn to protect": (300, 301, [read_rule(rule("r300", "protect", "paris", "oslo", "tcp/1"))]),
    "insert protect": (300, 300, [read_rule(rule("new", "protect", "paris", "oslo", "tcp/1"))]),
    "insert first": (0, 0, [NEW]),
    "insert both families first": (0, 0, [read_rule(rule("new", service="tcp/7"))]),
    "insert beside protect": (7001, 7001, [NEW]),
    "insert last": (10_000, 10_000, [NEW]),
    "delete": (256, 257, []),
}


@pytest.mark.parametrize("edit", EDITS)
def test_editing_one_rule_of_ten_thousand_sends_at_most_ten_rows_in_one_pdu(large, edit):
    file, rows = large
    model = Model()
    model.rows = dict(rows)
    rules = list(file.policies[0].rules)
    start, stop, replacement = EDITS[edit]
    rules[start:stop] = replacement
    (changes,) = model.pdus(with_rules(file, rules))
    assert 0 < len(changes) <= 10
    model.take(changes)
    assert order(model) == order(model, "Egress") == [each.name for each in rules]


def test_an_unchanged_policy_sends_nothing(large):
    model = Model()
    file, model.rows = large
    assert model.pdus(file) == []


@pytest.mark.parametrize("place", [0, 3, -1])
def test_inserting_again_and_again_at_one_place_stays_cheap(place):
    file, model = policy(numbered_rules(160)), Model()
    rules, arrivals = list(file.policies[0].rules[:100]), file.policies[0].rules[100:]
    model.deploy(with_rules(file, rules))
    for arrival in arrivals:
        rules.insert(place, arrival)
        assert model.deploy(with_rules(file, rules)) <= 5
    assert order(model) == [each.name for each in rules]


def test_groups_never_nest_deeper_than_the_agent_follows():
    def depth(name):
        nested = (row for row in members[name] if "spdGroupContComponentType" in row)
        return 1 + max((depth(row["spdGroupContComponentName"]) for row in nested), default=0)

    file, model = policy([rule(f"r{n}") for n in range(300)]), Model()
    depths = []
    for size in range(1, 300):
        model.deploy(with_rules(file, file.policies[0].rules[:size]))
        members = model.parts(GROUPS)
        depths.append(depth(model.rows[BINDINGS]["spdIngressPolicyGroupName"]))
    assert 10 < max(depths) <= 17
    assert depths[-1] < max(depths)


def test_editing_a_rule_touches_no_row_of_another_rule_or_of_the_tunnel():
    model = Model()
    model.deploy(policy([rule("db", "protect", "paris", "oslo", "tcp/1"), rule("web")]))
    (changes,) = model.pdus(policy([rule("db", "protect", "paris", "oslo", "tcp/2"), rule("web")]))
    assert {key.table for key, _, _ in changes} == {CLASSIFIERS, RULES}
    touched = [before or after for key, before, after in changes if key.table == RULES]
    assert {row["spdRuleDefDescription"] for row in touched} == {"db"}


def enforced(model, packets):
    return model.judge("Ingress", packets), model.judge("Egress", packets)


def fresh(file):
    model = Model()
    model.deploy(file)
    return model


@pytest.mark.parametrize("seed", range(8))
def test_every_pdu_leaves_all_of_the_old_policy_or_all_of_the_new(seed):
    """Some pushes are cut short, and the next starts from what they left."""
    rng = random.Random(seed)
    packets = random_packets(rng, 12)
    stock = [random_rule(rng, f"r{n}") for n in range(30)]
    model = fresh(policy(stock[:10], THREE_SITES))
    for _ in range(5):
        sites = THREE_SITES | {"paris": THREE_SITES["paris"] | {"public_address": "203.0.113.1"}}
        sites["oslo"] = sites["oslo"] | {"public_address": f"203.0.113.{rng.randint(2, 3)}"}
        rules = rng.sample(stock, rng.randint(1, 20))
        names = rng.sample(range(25), len(rules))  # so that rules also change under their names
        file = policy([r | {"name": f"r{n}"} for r, n in zip(rules, names, strict=True)], sites)
        old, new = enforced(model, packets), enforced(fresh(file), packets)
        pdus = model.pdus(file, rng.choice([SMALLEST_PDU, 4000, LARGEST_PDU]))
        cut = rng.choice([len(pdus), rng.randint(0, len(pdus))])
        for changes in pdus[:cut]:
            model.take(changes)
            model.assert_consistent()
            now = enforced(model, packets)
            assert now in (old, new)
            old = now
    model.deploy(file)
    assert enforced(model, packets) == new
    assert model.pdus(file) == []
    assert Graph(model.rows).live == set(Graph(model.rows).units)


def test_a_large_change_stages_only_the_rules_and_groups_that_changed():
    rules = numbered_rules(2000)
    model = fresh(policy(rules))
    for action in "accept", "drop":
        rules[300:500] = [each | {"action": action} for each in rules[300:500]]
        file = policy(rules)
        old, new = model.rules("Ingress"), fresh(file).rules("Ingress")
        pdus = model.pdus(file, 4000)
        for changes in pdus:
            model.take(changes)
            assert model.rules("Ingress") in (old, new)
        assert model.rules("Ingress") == new != old
        assert sum(map(len, pdus)) < 1000
        assert model.pdus(file) == []


def test_a_change_to_more_tunnels_than_one_pdu_holds_is_still_one_switch():
    def star(hub):
        spokes = {
            f"s{n}": {"address": f"198.51.100.{n}", "networks": f"10.9.{n}.0/24"} for n in range(30)
        }
        sites = {"paris": {"address": hub, "networks": "10.1.0.0/24"}, **spokes}
        return policy([rule("all", "protect", "paris", list(spokes))], sites)

    def local_addresses():
        peers = model.parts("ipsaPeerIdentityTable")
        names = (row["spdRuleDefAction"].instance[0] for row in model.rules("Egress"))
        return {peers[name][0]["palisadePeerLocalAddress"][-1] for name in names}

    model = fresh(star("192.0.2.1"))
    for changes in model.pdus(star("192.0.2.9"), SMALLEST_PDU):
        model.take(changes)
        assert local_addresses() in ({1}, {9})
    assert local_addresses() == {9}
    assert model.pdus(star("192.0.2.9")) == []


def test_after_a_walk_only_the_keys_are_set_again():
    file = policy([rule("db", "protect", "paris", "oslo")])
    model = fresh(file)
    model.rows = {
        key: {column: value for column, value in row.items() if column != SECRET_COLUMN}
        for key, row in model.rows.items()
    }
    ((change,),) = model.pdus(file)
    assert change.key.table == "ipsaCredentialTable"


def test_rows_changed_by_hand_are_put_right():
    file = policy(numbered_rules(600))
    model = fresh(file)
    wanted = dict(model.rows)
    members = [key for key in wanted if key.table == GROUPS]
    del model.rows[members[5]]
    model.rows[members[9]] = wanted[members[9]] | {"spdGroupContRowStatus": "notInService"}
    model.rows[Key(GROUPS, (members[0].instance[0], 0))] = wanted[members[300]]
    model.deploy(file)
    assert model.rules("Ingress") == fresh(file).rules("Ingress")
    assert len(model.rows) == len(wanted)
    assert not any("spdGroupContRowStatus" in row for row in model.rows.values())


def test_script_rows_stay_unbound_and_keep_what_they_use():
    model = fresh(policy([rule("old", source="10.9.0.0/16")]))
    (borrowed,) = (key for key in model.rows if key.table == CLASSIFIERS)
    script = {
        Key(RULES, ("mine",)): {
            "spdRuleDefFilter": borrowed,
            "spdRuleDefAction": Key("spdDropAction"),
        },
        Key(GROUPS, ("ours", 1)): {"spdGroupContComponentName": "mine"},
    }
    binding = Key(ENDPOINTS, ("inbound", 2))
    model.rows |= script | {binding: {"spdEndGroupName": "ours"}}
    model.rows[BINDINGS] = model.rows[BINDINGS] | {"spdEgressPolicyGroupName": "ours"}

    file = policy([rule("new")])
    model.deploy(file)
    model.assert_consistent()
    assert order(model) == order(model, "Egress") == ["new"]
    assert binding not in model.rows
    assert script_rows(Graph(model.rows)) == list(script)
    assert model.pdus(file) == []

    for key in script:
        del model.rows[key]
    assert model.deploy(file) == 1
    assert borrowed not in model.rows
