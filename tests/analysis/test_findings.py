"""What `check` says, and in which words."""

import socket
from types import SimpleNamespace

import pytest

from palisade import analysis
from palisade.analysis import search
from palisade.errors import PolicyError
from palisade.services.deployments import vetting

from ..server.support import TWO_SITES, policy, rule

ALL = rule("all")


def found(kind, file, *arguments, **options):
    return [each for each in analysis.findings(file, *arguments, **options) if each.kind == kind]


def shadowed(rules, **sections):
    findings = found("shadowed", policy(rules, **sections))
    return {each.rule: [cause.name for cause in each.causes] for each in findings}


HALVES = [rule("low", "drop", "10.9.0.0/25"), rule("high", "drop", "10.9.0.128/25")]


def test_rules_that_shadow_another_together_are_named():
    rules = [
        rule("dns", service="udp/53"),
        *HALVES,
        rule("web", source="10.9.0.0/24", service="tcp"),
    ]
    (finding,) = found("shadowed", policy(rules))
    assert finding.cause == (
        'rule "web" is shadowed: rules "low" (line 1) and "high" (line 1) together match all of '
        "its traffic first."
    )
    assert (finding.policy, finding.is_error) == ("main", False)
    assert shadowed([HALVES[0], rules[-1]]) == {}


def test_a_search_that_gives_up_claims_nothing(monkeypatch):
    monkeypatch.setattr(search, "MAX_PIECES", 1)
    rules = [*HALVES, rule("web", source="10.9.0.0/24")]
    assert shadowed(rules) == {}
    assert not analysis.verdict_diff(policy(HALVES), policy(rules)).complete


def test_a_redundant_rule_is_told_what_would_do_its_work():
    rules = [rule("telnet", "drop", service="tcp/23"), rule("dns", service="udp/53")]
    rules += [rule("udp", service="udp"), rule("rest", "drop")]
    assert [each.cause for each in found("redundant", policy(rules))] == [
        'rule "dns" is redundant: without it, rule "udp" (line 1) would treat its traffic the '
        "same.",
        'rule "telnet" is redundant: without it, rule "rest" (line 1) would treat its traffic the '
        "same.",
    ]
    assert found("redundant", policy([rules[0] | {"log": True}])) == []


def test_of_two_equal_rules_only_the_second_is_needless():
    findings = analysis.findings(policy([rule("one", service="gre"), rule("two", service="gre")]))
    (finding,) = (each for each in findings if each.rule)
    assert (finding.rule, finding.kind) == ("two", "shadowed")
    assert "redundant" in finding.mend


SCHEDULES = {
    "summer": {"months": "jun-aug"},
    "july": {"months": "jul", "days": "mon"},
    "month-end": {"dates": "28-31"},
    "last": {"dates": "last"},
    "2030": {"start": "2030-01-01", "end": "2030-12-31"},
    "spring": {"start": "2030-03-01", "end": "2030-05-31"},
    "night": {"hours": "22:00-06:00"},
    "small-hours": {"hours": "01:00-04:00"},
    "oslo-hours": {"hours": "01:00-04:00", "zone": "Europe/Oslo"},
}
HUGE = {
    "all_of": [{"any_of": [{"bytes": {"at": n + m, "is": 1}} for m in (0, 50)]} for n in range(9)]
}


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        ({"during": "summer"}, {"during": "july"}),
        ({"during": "month-end"}, {"during": "last"}),
        ({"during": "2030"}, {"during": "spring"}),
        ({"during": "night"}, {"during": "small-hours"}),
        ({"dscp": ["ef", "af41"]}, {"dscp": "ef"}),
        ({"from": "::/0"}, {"flow_label": 7}),
        (
            {"ipso": {"authority": "nsa"}},
            {"ipso": {"authority": "nsa", "classification": "secret"}},
        ),
        ({"out_interface": ["eth0", "eth1"]}, {"out_interface": "eth1"}),
        ({"not": {"bytes": {"at": 8, "is": 1}}}, {"bytes": {"at": 8, "is_not": 1}}),
        ({"not": {"source_port": 53}}, {"source_port": ["0-52", "54-65535"]}),
        (HUGE, HUGE | {"service": "tcp"}),
    ],
)
def test_a_wide_condition_shadows_a_narrow_one_and_not_the_reverse(wide, narrow):
    wide, narrow = rule("wide", "drop") | wide, rule("narrow") | narrow
    assert shadowed([wide, narrow], schedules=SCHEDULES) == {"narrow": ["wide"]}
    assert shadowed([narrow, wide], schedules=SCHEDULES) == {}


def test_the_same_hours_in_another_zone_are_other_hours():
    rules = [rule("utc", "drop", during="small-hours"), rule("oslo", during="oslo-hours")]
    assert shadowed(rules, schedules=SCHEDULES) == {}


def test_unused_objects_and_weak_algorithms():
    sections = {
        "networks": {"lab": "10.9.0.0/24", "old": "10.8.0.0/24"},
        "services": {"gopher": "tcp/70"},
        "protections": {"strong": {}, "legacy": {"esp": "3des-md5", "allow_weak": True}},
    }
    rules = [rule("vpn", "protect", "paris", "oslo") | {"with": "legacy"}, rule("lab", to="lab")]
    file = policy(rules, **sections)
    assert {each.cause for each in found("unused", file)} == {
        'network "old" is unused.',
        'service "gopher" is unused.',
        'protection "strong" is unused.',
    }
    (weak,) = found("weak", file)
    assert weak.cause == 'protection "legacy" is weak: it allows 3des and md5.'


def test_ends_that_cannot_agree_are_an_error():
    peer = {"address": "192.0.2.9", "networks": "10.9.0.0/24"}
    rules = [rule("vpn", "protect", "paris", "acme")]
    assert policy(rules, peers={"acme": peer | {"supports": {"esp": "aes256gcm16"}}})
    with pytest.raises(PolicyError, match=r"PFS group ecp256.*no PFS, so they cannot agree"):
        policy(rules, peers={"acme": peer | {"supports": {"esp": "aes256gcm16-ecp256"}}})


NO_UDP = rule("no-udp", "drop", service="udp")
SNMP = rule("snmp", source="203.0.113.7", service="udp/161")


@pytest.mark.parametrize(
    ("rules", "oslo_at", "manager", "cause"),
    [
        ([], "10.1.0.9:161", None, "as no rule accepts it"),
        ([NO_UDP, ALL], "10.1.0.9", None, 'by rule "no-udp"'),
        ([SNMP, NO_UDP], "10.1.0.9", None, None),
        ([SNMP, NO_UDP], "10.1.0.9", "203.0.113.7", None),
        ([SNMP, NO_UDP], "10.1.0.9", "203.0.113.8", 'by rule "no-udp"'),
        ([SNMP, NO_UDP], "10.1.0.9:1161", None, 'by rule "no-udp"'),
        ([SNMP | {"to": "self"}], "10.1.0.9", None, "as no rule accepts it"),
        ([], "192.0.2.2", None, None),
        ([], "oslo.example:161", None, None),
        ([], "192.0.2.2", "10.1.0.7", "as no rule accepts it"),
        ([], "10.1.0.9", "10.1.0.7", None),
        ([], "192.0.2.2", "192.0.2.1", "as no rule accepts it"),
        ([SNMP | {"from": "self"}], "192.0.2.2", "192.0.2.1", None),
    ],
)
def test_a_gateway_that_is_managed_through_another_can_be_cut_off(rules, oslo_at, manager, cause):
    findings = found("lock-out", policy(rules), {"oslo": oslo_at}, manager=manager)
    cut = [each.cause for each in findings if "cut off" in each.cause]
    assert len(cut) == bool(cause)
    assert all(each.startswith('gateway "paris" would cut off "oslo"') for each in cut)
    assert all(cause in each for each in cut)


def test_without_a_store_a_gateway_is_taken_to_be_managed_at_its_address():
    sites = TWO_SITES | {"lab": {"address": "10.1.0.9", "networks": "10.9.0.0/24"}}
    assert '"paris" would cut off "lab"' in found("lock-out", policy([], sites))[-1].cause
    assert found("lock-out", policy([ALL], sites)) == []


def test_a_deployment_knows_when_its_server_is_behind_a_gateway():
    def cut(networks):
        file = policy([], TWO_SITES | {"paris": {"networks": networks}})
        return any("cut off" in each.cause for each in vetting.warnings(file, {"oslo": oslo}))

    with socket.socket(type=socket.SOCK_DGRAM) as snmpd:
        snmpd.bind(("127.0.0.2", 0))  # which the server reaches from 127.0.0.1
        host, port = snmpd.getsockname()
        oslo = SimpleNamespace(host=host, port=port, info=SimpleNamespace(address=f"{host}:{port}"))
        assert (cut("127.0.0.1"), cut("127.0.0.3")) == (True, False)


VOICE = rule("voice", "protect", "paris", "oslo", "udp", dscp="ef")


@pytest.mark.parametrize(
    ("rules", "accept"),
    [
        ([VOICE, ALL], ["all"]),
        ([VOICE, rule("other", service="udp/5060", dscp="cs1")], ["other"]),
        ([VOICE, rule("vpn", "protect", "paris", "oslo"), ALL], []),
        ([VOICE, rule("web", service="tcp")], []),
        ([rule("dns", "protect", "paris", "oslo", "udp", source_port=53), ALL], []),
    ],
)
def test_replies_that_would_lose_their_protection_with_their_mark(rules, accept):
    assert [each.causes[0].name for each in found("one-way", policy(rules))] == accept


def test_the_quick_check_of_a_deployment_still_finds_a_shadowed_protect_rule():
    web = rule("web", service="tcp/443")
    rules = [web, web | {"name": "again"}, rule("pay", "protect", "paris", "oslo", "tcp/443")]
    assert [each.rule for each in found("shadowed", policy(rules), quick=True)] == ["pay"]
