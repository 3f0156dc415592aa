import gc
import ipaddress
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from palisade.compiler import pool
from palisade.policy import reader, trace
from palisade.policy.addresses import format_address, parse_address
from palisade.policy.model import Action
from palisade.rows import BINDINGS, CLASSIFIERS, GROUPS, RULES, Key, is_ours
from palisade.snmp.varbinds import DEFAULTS

from .support import (
    THREE_SITES,
    TWO_SITES,
    Model,
    compile_,
    numbered_rules,
    packet,
    policy,
    random_packets,
    random_rule,
    rule,
)

EXAMPLE = Path(__file__).parents[2] / "examples/two-sites.yaml"
GOLDEN = Path(__file__).with_name("golden")


def listing(rows):
    for key, row in sorted(rows.items(), key=lambda item: str(item[0])):
        yield f"{key}\n"
        for column, value in row.items():
            yield f"    {column} = {value.hex() if isinstance(value, bytes) else value}\n"


def deployed(file):
    models = {
        name: Model(name, format_address(gateway.address)) for name, gateway in file.covered.items()
    }
    for model in models.values():
        model.deploy(file)
        model.assert_consistent()
    return models


def in_table(rows, table):
    return [row for key, row in rows.items() if key.table == table]


@pytest.mark.parametrize("name", ["paris", "oslo"])
def test_the_example_compiles_to_its_golden_rows(name):
    """Names that change cost every gateway a full push. PALISADE_REWRITE_GOLDEN=1 accepts that."""
    text = "".join(listing(compile_(reader.load(EXAMPLE), name).rows))
    if os.environ.get("PALISADE_REWRITE_GOLDEN"):
        (GOLDEN / f"{name}.txt").write_text(text)
    assert text == (GOLDEN / f"{name}.txt").read_text()


def test_rows_do_not_depend_on_the_hash_seed():
    script = (
        "import random; from tests.server.support import *; rng = random.Random(1); "
        "file = policy([random_rule(rng, f'r{n}') for n in range(30)], THREE_SITES); "
        "print(compile_(file, 'oslo'))"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script],
            cwd=EXAMPLE.parents[1],
            env=os.environ | {"PYTHONHASHSEED": seed},
        )
        for seed in ("1", "2")
    }
    assert len(outputs) == 1


def assert_agree(file, packets):
    """Returns the actions that were met."""
    models = deployed(file)
    seen = set()
    tunnels = {}
    for name, model in models.items():
        verdicts = zip(model.judge("Ingress", packets), model.judge("Egress", packets), strict=True)
        for each, ((rule_in, ingress), (rule_out, egress)) in zip(packets, verdicts, strict=True):
            expected = trace.judge(file, file.gateways[name], each)
            seen.add(expected.action)
            assert rule_in == rule_out == (expected.rule.name if expected.rule else None)
            if expected.action is not Action.PROTECT:
                assert ingress == egress == expected.action
                continue
            near, far = expected.tunnel
            tunnel, clear = (egress, ingress) if name == near else (ingress, egress)
            assert clear == "accept"
            assert tunnel["peer"] == THREE_SITES[far if name == near else near]["address"]
            sides = ("local", "remote") if name == near else ("remote", "local")
            for side, address in zip(sides, (each.source, each.destination), strict=True):
                assert any(ipaddress.ip_address(format_address(address)) in n for n in tunnel[side])
            ends = [(tunnel[side], tunnel[f"{side} id"]) for side in sides]
            identity = near, far, expected.rule.protect.protection.name
            assert tunnels.setdefault(identity, (ends, tunnel["key"])) == (ends, tunnel["key"])
    return seen


@pytest.mark.parametrize("seed", range(25))
def test_rows_give_the_verdicts_of_the_linear_evaluator(seed):
    rng = random.Random(seed)
    rules = [random_rule(rng, f"r{n}") for n in range(12)]
    rules.insert(rng.randrange(4), rule("sure", "protect", "paris", ["oslo", "rome"], "tcp"))
    policies = {
        "first": {"gateways": ["rome"], "rules": [rule("dns", service="udp/53")]},
        "second": {"gateways": list(THREE_SITES), "rules": rules},
        "last": {"gateways": ["paris", "oslo"], "rules": [rule("rest")]},
    }
    file = policy([], THREE_SITES, policies=policies)
    assert assert_agree(file, random_packets(rng, 250)) == set(Action)


def test_colliding_hashes_still_give_the_right_verdicts(monkeypatch):
    real = pool.digest
    monkeypatch.setattr(pool, "digest", lambda content, size: real(content, 2)[:1] + b"\0\0\0")
    rng = random.Random(0)
    rules = [
        rule("sure", "protect", "paris", "oslo"),
        *(random_rule(rng, f"r{n}") for n in range(8)),
    ]
    file = policy([*rules, rule("rest")], THREE_SITES)
    assert assert_agree(file, random_packets(rng, 250)) == set(Action)


def test_a_third_gateway_drops_protected_traffic_that_a_later_rule_would_accept():
    file = policy([rule("db", "protect", "paris", "oslo"), rule("rest")], THREE_SITES)
    packets = [packet("10.1.0.5", "10.2.0.5"), packet("10.1.0.5", "10.3.0.5")]
    assert deployed(file)["rome"].judge("Egress", packets) == [("db", "drop"), ("rest", "accept")]


def test_traffic_within_a_site_is_left_to_later_rules():
    both = ["paris", "oslo"]
    file = policy([rule("mesh", "protect", both, both), rule("rest")])
    assert deployed(file)["paris"].judge("Ingress", [packet("10.1.0.5", "10.1.0.1")]) == [
        ("rest", "accept")
    ]


def test_protecting_self_drops_what_leaves_from_another_address_of_the_gateway():
    paris = deployed(policy([rule("db", "protect", "self", "10.2.0.10"), rule("rest")]))["paris"]
    paris.own_addresses.add(parse_address("10.1.0.1"))
    sources = ("192.0.2.1", "10.1.0.1", "10.1.0.5")
    known, other, host = paris.judge("Egress", [packet(each, "10.2.0.10") for each in sources])
    assert known[1]["peer"] == "192.0.2.2"
    assert (other, host) == (("db", "drop"), ("rest", "accept"))


def tunnel_of(file, source="10.1.0.5", port=80):
    ((_, tunnel),) = deployed(file)["paris"].judge("Egress", [packet(source, "10.2.0.10", 6, port)])
    return tunnel


def test_selectors_are_the_networks_and_the_address_only_if_a_rule_needs_it():
    narrow = rule("db", "protect", "10.1.0.5", "10.2.0.10")
    assert list(map(str, tunnel_of(policy([narrow]))["local"])) == ["10.1.0.0/24"]
    wider = tunnel_of(policy([narrow, rule("own", "protect", "192.0.2.1", "oslo")]))
    assert list(map(str, wider["local"])) == ["10.1.0.0/24", "192.0.2.1/32"]
    assert list(map(str, wider["remote"])) == ["10.2.0.0/24"]


def test_there_is_one_tunnel_for_each_pair_and_protection():
    file = policy(
        [
            rule("a", "protect", "paris", "oslo", "tcp/1"),
            rule("b", "protect", "oslo", "paris", "tcp/2"),
            rule("c", "protect", "paris", "oslo", "tcp/3") | {"with": "light"},
        ]
    )
    assert len(compile_(file, "paris").manifest.tunnels) == 2
    strong, light = tunnel_of(file, port=1), tunnel_of(file, port=3)
    assert all(strong[part] != light[part] for part in ("key", "local id", "remote id"))


def test_peers_reach_a_gateway_behind_nat_at_its_public_address():
    sites = TWO_SITES | {"oslo": TWO_SITES["oslo"] | {"public_address": "203.0.113.9"}}
    file = policy([rule("db", "protect", "paris", "oslo")], sites)
    assert tunnel_of(file)["peer"] == "203.0.113.9"
    (peer,) = in_table(compile_(file, "oslo").rows, "ipsaPeerIdentityTable")
    assert peer["palisadePeerLocalAddress"] == bytes([192, 0, 2, 2])


@pytest.mark.parametrize(("name", "logs"), [("paris", "Ingress"), ("oslo", "Egress")])
def test_a_logged_protect_rule_logs_on_its_accepting_half(name, logs):
    model = deployed(policy([rule("db", "protect", "paris", "oslo", log=True)]))[name]
    assert model.rules(logs)[0]["spdRuleDefAction"] == Key("spdAcceptActionLog")


def test_equal_objects_share_a_row():
    rules = [rule(name, source="10.9.0.0/16", service="tcp/80") for name in "abc"]
    rows = compile_(policy(rules), "paris").rows
    assert (len(in_table(rows, CLASSIFIERS)), len(in_table(rows, RULES))) == (1, 3)


def test_lists_cost_their_sum_in_rows_and_not_their_product():
    hosts = [f"10.9.{n}.1" for n in range(30)]
    ports = [f"tcp/{2 * n + 1}" for n in range(30)]
    rows = compile_(policy([rule("wide", "accept", hosts, hosts, ports)]), "paris").rows
    assert len(rows) < 200


def test_both_directions_share_their_groups_without_protect_rules():
    rows = compile_(policy(numbered_rules(1000)), "paris").rows
    assert len(in_table(rows, GROUPS)) < 1000 + 10


def test_both_directions_get_the_same_filters():
    rules = numbered_rules(1000)
    rules[500] = rule("db", "protect", "paris", "oslo")
    paris = deployed(policy(rules))["paris"]
    ingress, egress = (
        [r["spdRuleDefFilter"] for r in paris.rules(d)] for d in ("Ingress", "Egress")
    )
    assert ingress == egress


def test_every_row_is_recognisably_ours_and_has_no_column_at_its_default():
    rng = random.Random(3)
    file = policy([random_rule(rng, f"r{n}") for n in range(30)], THREE_SITES)
    rows = compile_(file, "paris").rows
    assert [key for key in rows if not is_ours(key)] == [BINDINGS]
    assert not [c for row in rows.values() for c, value in row.items() if value == DEFAULTS[c]]


def test_a_policy_without_rules_drops_everything():
    paris = deployed(policy([]))["paris"]
    assert [row["spdRuleDefAction"] for row in paris.rules("Ingress")] == [Key("spdDropAction")]


def test_compiling_leaves_nothing_for_the_collector_which_the_command_seldom_runs():
    file = reader.load(EXAMPLE)
    gc.collect()
    gc.disable()
    try:
        compile_(file, "paris")
        assert gc.collect() == 0
    finally:
        gc.enable()
