import pytest

from palisade import analysis

from .support import THREE_SITES, policy, rule


def found(kind, file):
    return [finding for finding in analysis.findings(file) if finding.kind == kind]


DB = rule("db", "protect", "paris", "10.2.0.10", "tcp/5432")


def failures(rules, source, to, service, expect, **sections):
    test = {"from": source, "to": to, "service": service, "expect": expect}
    return [problem.cause for problem in analysis.blockers(policy(rules, tests=[test], **sections))]


@pytest.mark.parametrize(
    ("source", "to", "service", "verdict", "reason"),
    [
        (
            "10.1.0.5",
            "10.2.0.10",
            "tcp/5432",
            "protect",
            'rule "db" (line 1) protects it on "paris"',
        ),
        ("10.1.0.5", "203.0.113.1", "icmp", "accept", 'rule "ping" (line 1) accepts it'),
        ("10.2.0.10", "10.1.0.5", "tcp/5432", "drop", 'no rule matches on "oslo"'),
        (
            "203.0.113.1",
            "192.0.2.2",
            "tcp/22",
            "accept",
            'rule "ssh" (line 1) accepts it on "oslo"',
        ),
        ("10.1.0.5", "192.0.2.2", "tcp/22", "drop", 'no rule matches on "paris"'),
        ("203.0.113.1", "203.0.113.2", "udp/9", "drop", "no rule matches"),
    ],
)
def test_a_test_follows_its_packet_through_both_gateways(source, to, service, verdict, reason):
    rules = [DB, rule("ping", service="icmp"), rule("ssh", to="self", service="tcp/22")]
    assert failures(rules, source, to, service, verdict) == []
    for wrong in {"accept", "drop", "protect"} - {verdict}:
        (cause,) = failures(rules, source, to, service, wrong)
        assert f"expected {wrong}, but {reason}" in cause


def overridden(service):
    return {
        "local": {"gateways": ["oslo"], "rules": [rule("open", service=service)]},
        "main": {"gateways": ["paris", "oslo"], "rules": [DB]},
    }


def test_protection_at_one_end_alone_fails_its_test():
    flow = ([], "10.1.0.5", "10.2.0.10", "tcp/5432", "protect")
    assert failures(*flow, policies=overridden("udp")) == []
    (cause,) = failures(*flow, policies=overridden("tcp"))
    assert 'protects it only on "paris"' in cause


def test_an_accept_that_comes_first_at_one_end_is_warned_of():
    assert found("one-sided", policy([], policies=overridden("udp"))) == []
    (warning,) = found("one-sided", policy([], policies=overridden("tcp")))
    assert 'rule "open" (line 1) comes first' in warning.cause


@pytest.mark.parametrize(
    ("accept", "protect"),
    [({"to": "self"}, ("paris", "192.0.2.2")), ({"source": "self"}, ("self", "oslo"))],
)
def test_an_accept_for_self_that_comes_first_is_warned_of(accept, protect):
    ssh, tunnel = rule("ssh", service="tcp/22", **accept), rule("admin", "protect", *protect, "tcp")
    (warning,) = found("one-sided", policy([ssh, tunnel]))
    assert 'rule "admin": at one end, rule "ssh" (line 1) comes first' in warning.cause
    between_sites = rule("sites", "protect", "paris", "oslo")
    for harmless in [tunnel, ssh], [ssh, tunnel | {"service": "udp"}], [ssh, between_sites]:
        assert found("one-sided", policy(harmless)) == []


def test_a_gateway_in_no_policy_is_warned_of():
    policies = {"main": {"gateways": ["paris", "oslo"], "rules": []}}
    (warning,) = [
        each
        for each in found("unused", policy([], THREE_SITES, policies=policies))
        if "gateway" in each.cause
    ]
    assert '"rome" is in no policy' in warning.cause


SSH = rule("ssh", source="203.0.113.0/24", to="self", service="tcp/22")


@pytest.mark.parametrize(
    ("rules", "cut"),
    [
        ([], ["SSH", "DNS", "NTP"]),
        ([rule("all")], []),
        ([SSH], ["DNS", "NTP"]),
        ([rule("out", source="self", service="udp")], ["SSH"]),
        ([rule("ssh out", source="self", service="tcp/22")], ["SSH", "DNS", "NTP"]),
        ([rule("some", "drop", "203.0.113.0/25"), SSH], ["DNS", "NTP"]),
        (
            [rule("low", "drop", "203.0.113.0/25"), rule("high", "drop", "203.0.113.128/25"), SSH],
            ["SSH", "DNS", "NTP"],
        ),
    ],
)
def test_the_loss_of_a_gateways_own_services_is_warned_of(rules, cut):
    assert [warning.cause[:3] for warning in found("lock-out", policy(rules))] == cut
