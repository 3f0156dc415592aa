"""Defences in the policy file: what is read, compiled and traced."""

import pytest

from palisade import analysis, mib
from palisade.compiler import Renewal, compile_gateway
from palisade.differ import diff
from palisade.errors import InvalidError, PolicyError
from palisade.graph import Graph
from palisade.policy import vocabulary
from palisade.policy.defences import KINDS, TABLES, normalize, syn_guard
from palisade.rows import BINDINGS, CLASSES, Key
from palisade.snmp.agent import LARGEST_PDU
from palisade.snmp.varbinds import encode_change

from .support import TWO_SITES, Model, compile_, keyring, policy, rule

ALL = [rule("all")]


def defended(rules=ALL, **defences):
    main = {"gateways": list(TWO_SITES), "rules": rules, "defences": defences}
    return policy([], policies={"main": main})


def rows_of(file, gateway="paris"):
    return {key: row for key, row in compile_(file, gateway).rows.items() if key.table in TABLES}


def notes(file, *flow, **more):
    return "\n".join(analysis.trace(file, analysis.packet(file, *flow, **more)).notes)


def test_the_vocabulary_and_the_mib_have_what_the_modules_have():
    assert KINDS.keys() == vocabulary.DEFENCES.keys()
    everything = dict.fromkeys(vocabulary.NORMALIZE, True) | {"min_ttl": 9}
    files = (defended(normalize=everything | {"ip_options": way}) for way in ("remove", "refuse"))
    checks = {key.instance[0] for file in files for key in rows_of(file)}
    assert checks == set(mib.OBJECTS["palisadeNormalizeCheck"].numbers)


def test_the_first_policy_to_give_a_kind_decides_on_it():
    def covering(gateways, **defences):
        return {"gateways": gateways, "rules": [], "defences": defences}

    special = covering("oslo", normalize={"lengths": False})
    usual = covering(list(TWO_SITES), normalize={"lengths": True}, syn_guard={})
    file = policy([], policies={"special": special, "usual": usual})
    budget = {Key(syn_guard.BUDGETS, ("untrusted",)): {}}
    assert rows_of(file, "oslo") == budget
    assert rows_of(file) == budget | {Key(normalize.TABLE, ("lengths",)): {}}


def test_a_gateway_on_trial_has_none():
    file, empty = defended(syn_guard={}), Graph({BINDINGS: {}})
    rows = compile_gateway(file, "paris", keyring, empty, Renewal.NOTHING, trial=True).rows
    assert TABLES.isdisjoint(key.table for key in rows)


def test_the_most_trusted_prefixes_switch_in_one_pdu_with_room_for_the_rules():
    trusted = [f"2001:db8:{2 * n:x}::/48" for n in range(syn_guard.MAX_PREFIXES)]
    held = compile_(defended(), "paris").rows
    wanted = compile_(defended(syn_guard={"trusted": trusted}), "paris", held).rows
    for before, after in (held, wanted), (wanted, held):
        difference = diff(Graph(before), Graph(after))
        assert len(difference.switch) == len(difference.changes) == len(trusted) + 1
        assert sum(len(encode_change(each)) for each in difference.switch) < LARGEST_PDU / 2


@pytest.mark.parametrize(
    ("defences", "words"),
    [
        ({"normalise": {}}, 'Did you mean "normalize"?'),
        ({"normalize": True}, "expected keys and values"),
        ({"normalize": {}}, "is given no check"),
        ({"normalize": {"min_ttl": 256}}, "from 1 to 255"),
        ({"normalize": {"ip_options": "strip"}}, "keep, remove or refuse"),
        ({"normalize": {"retransmissions": "2GB"}}, "up to 1GB"),
        ({"syn_guard": {"budget": 0}}, "from 1 to 65,535"),
        ({"syn_guard": {"timeout": "3m"}}, "up to 2m"),
        ({"syn_guard": {"trusted": "pariss"}}, 'Did you mean "paris"?'),
        ({"syn_guard": {"trusted_budget": 5}}, 'do nothing without "trusted"'),
        ({"syn_guard": {"proxy_mss": 1400}}, 'do nothing without "proxy"'),
        ({"syn_guard": {"trusted": [f"10.9.{2 * n}.1" for n in range(49)]}}, "the limit is 48"),
        ({"rate_monitor": {"threshold": 5}}, "from 10 to"),
        ({"rate_monitor": {"memory": "64KB"}}, "at least 128KB"),
        ({"bandwidth": {"links": {"wan": 100}}}, "kbit, Mbit or Gbit"),
        ({"bandwidth": {"links": {"wan": "8kbit"}}}, "at least 64kbit"),
        ({"bandwidth": {"links": {"w an": "1Mbit"}}}, "cannot be an interface"),
    ],
)
def test_a_mistake_gets_its_cause_and_mend(defences, words):
    with pytest.raises(PolicyError) as caught:
        defended(**defences)
    assert words in str(caught.value)


def test_a_protect_rule_may_not_ask_about_what_is_rewritten():
    voice = [rule("voice", "protect", "paris", "oslo", dscp="ef")]
    defended(voice, normalize={"min_ttl": 9})
    with pytest.raises(PolicyError, match='rewrites what rule "voice" asks about'):
        defended(voice, normalize={"clear_dscp": True})


def test_a_trace_tells_what_each_would_do():
    file = defended(
        normalize={"min_ttl": 9, "tcp_flags": True},
        syn_guard={"budget": 50, "trusted": "paris", "proxy": True},
    )
    outward = notes(file, "10.1.0.5", "203.0.113.9", "tcp/80")
    assert 'On "paris", the normalizer raises its TTL to at least 9.' in outward
    assert "drops a packet with impossible flags" in outward
    assert "the SYN guard trusts its source" in outward
    inward = notes(file, "203.0.113.9", "10.1.0.5", "tcp/80")
    assert "with a cookie if it finds 50 untrusted connections half open" in inward
    assert notes(file, "203.0.113.9", "10.1.0.5", "udp/53").count("\n") == 0
    assert notes(file, "203.0.113.9", "192.0.2.1", "tcp/22") == ""


def test_the_next_gateway_of_a_trace_sees_the_cleared_code_point():
    def fate(file):
        packet = analysis.packet(file, "10.1.0.5", "10.2.0.5", "udp/5060", dscp="ef")
        return analysis.trace(file, packet).action

    voice = [rule("voice", dscp="ef")]
    assert fate(defended(voice)) == "accept"
    assert fate(defended(voice, normalize={"clear_dscp": True})) == "drop"


WAN = {"links": {"wan": "10Mbit"}}
SECRET = rule("secret", "protect", "paris", "oslo")


@pytest.mark.parametrize(
    ("rules", "defences", "words"),
    [
        ([rule("a", "drop", flood="source")], {}, 'lacks the defence "rate_monitor"'),
        ([rule("a", limit="1Mbit")], {}, 'lacks the defence "bandwidth"'),
        ([rule("a", guarantee="1Mbit")], {"bandwidth": {}}, '"links" gives no rate'),
        ([rule("a", "drop", limit="1Mbit")], {"bandwidth": {}}, "no traffic to limit"),
        ([rule("a", limit="1Mbit", guarantee="2Mbit")], {"bandwidth": WAN}, "above its limit"),
        ([rule(n, guarantee="4600kbit") for n in "ab"], {"bandwidth": WAN}, "come to 9200kbit"),
        ([rule(f"r{n}", limit="1Mbit") for n in range(129)], {"bandwidth": {}}, "at most 128"),
        ([SECRET | {"not": {"flood": "source"}}], {"rate_monitor": {}}, "decide what is protected"),
        ([rule("a", flood="victim"), SECRET], {"rate_monitor": {}}, "passes in clear"),
    ],
)
def test_a_rule_that_its_defence_cannot_serve_is_refused(rules, defences, words):
    with pytest.raises(PolicyError, match=words):
        defended(rules, **defences)


def test_a_trace_tells_of_floods_limits_and_guarantees():
    rules = [
        rule("floods", "drop", flood="source"),
        SECRET | {"limit": "5Mbit", "guarantee": "1500kbit"},
        rule("victims", flood="victim", limit="1Mbit"),
        rule("rest"),
    ]
    file = defended(rules, rate_monitor={"threshold": 2000}, bandwidth=WAN)
    told = notes(file, "10.1.0.5", "10.2.0.5", "udp/53")
    assert 'rule "floods" (line 1) would decide, but for: flood source' in told
    assert 'On "oslo", the rate monitor takes it for a flood from 2,000 packets a second' in told
    assert 'limits rule "secret" to 5Mbit each way' in told
    assert 'guarantees rule "secret" 1500kbit, if it leaves by wan' in told
    assert "what the guarantees leave" in notes(file, "10.1.0.5", "203.0.113.9", "udp/53")
    assert "shaper" not in notes(file, "203.0.113.9", "10.1.0.5", "udp/53", out_interface="lan")


def test_a_rule_that_only_gives_or_spares_a_limit_is_not_redundant():
    def redundant(**limit):
        rules = [rule("dns", service="udp/53"), rule("udp", service="udp", **limit), rule("rest")]
        found = analysis.findings(defended(rules, bandwidth={}))
        return {each.rule for each in found if each.kind == "redundant"}

    assert redundant() == {"dns", "udp"}
    assert redundant(limit="1Mbit") == set()


def test_a_class_is_made_before_its_rule_and_goes_after_it():
    def limited(rate):
        return defended([SECRET | {"limit": rate}, rule("rest", limit="9Mbit")], bandwidth={})

    gateway = Model()
    for file, limits in (
        (limited("1Mbit"), [1000, 9000]),
        (limited("2Mbit"), [2000, 9000]),
        (defended(), []),
    ):
        for changes in gateway.pdus(file, 1400):
            gateway.take(changes)
            gateway.assert_consistent()
        classes = (row for key, row in gateway.rows.items() if key.table == CLASSES)
        assert sorted(row["palisadeBandwidthLimit"] for row in classes) == limits

    empty = Graph({BINDINGS: {}})
    tried = compile_gateway(limited("1Mbit"), "paris", keyring, empty, Renewal.NOTHING, trial=True)
    assert CLASSES not in {key.table for key in tried.rows}


def test_a_link_must_be_an_interface_of_the_gateway():
    with pytest.raises(InvalidError, match='no interface "wan"'):
        compile_(defended(bandwidth=WAN), "paris")
