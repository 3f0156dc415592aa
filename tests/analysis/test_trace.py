"""`palisade trace` and `tests:`, through hubs and external peers."""

import json
import random

import pytest
from click.testing import CliRunner

from palisade import analysis
from palisade.cli import main
from palisade.policy.addresses import format_address

from ..server.support import (
    THREE_SITES,
    Model,
    document,
    parse,
    policy,
    random_packets,
    random_rule,
    rule,
)
from ..server.support import packet as make_packet

STAR = {"type": "hub-and-spoke", "hub": "rome", "spoke_to_spoke": True, "with": "strong"}
SECTIONS = {
    "peers": {"acme": {"address": "192.0.2.9", "networks": "10.9.0.0/24"}},
    "services": {"postgres": "tcp/5432"},
    "schedules": {"office": {"hours": "08:00-18:00"}},
    "topologies": {"wan": STAR | {"spokes": ["paris", "oslo", "acme"]}},
}
RULES = [
    {"name": "vpn", "action": "protect", "via": "wan", "service": "tcp"},
    rule("dns", service="udp/53", during="office"),
]


REPLY = "A rule accepts it, but it might be the reply of a protected flow."


@pytest.fixture
def trace(tmp_path):
    path = tmp_path / "policy.yaml"
    path.write_text(document(RULES, THREE_SITES, **SECTIONS))

    def run(source, to, service, *options, file=path):
        arguments = [*[str(file)] * bool(file), "--from", source, "--to", to, "--service", service]
        environ = {"PALISADE_DATA_DIR": str(tmp_path), "PALISADE_DATABASE_URL": None}
        return CliRunner().invoke(
            main, ["trace", *arguments, *options], env=environ, catch_exceptions=False
        )

    return run


def test_a_trace_gives_the_rule_the_action_and_the_sa_at_each_hop(trace):
    assert trace("paris", "10.9.0.7", "postgres").stdout.splitlines() == [
        "10.1.0.1 -> 10.9.0.7 tcp/5432",
        '  paris  protect  rule "vpn" (line 1)',
        '    | SA paris -> rome with "strong", tunnel mode, ESP aes256gcm16',
        '  rome   protect  rule "vpn" (line 1)',
        '    | SA rome -> acme with "strong", tunnel mode, ESP aes256gcm16',
        "  acme   protect  assumed, as Palisade does not manage it",
        'protect: rule "vpn" (line 1) protects it on "paris".',
    ]


def test_a_packet_from_an_external_peer_comes_by_its_tunnel(trace):
    result = json.loads(trace("10.9.0.7", "10.2.0.5", "tcp/22", "--json").stdout)
    hops = [
        (hop["gateway"], hop["role"], (hop["arrives"] or {}).get("sender"))
        for hop in result["hops"]
    ]
    assert hops == [
        ("acme", "external", None),
        ("rome", "gateway", "acme"),
        ("oslo", "gateway", "rome"),
    ]
    assert result["action"] == "protect"


def test_a_rule_that_only_its_condition_kept_from_matching_is_pointed_out(trace):
    flow = "10.1.0.5", "10.2.0.5", "udp/53"
    assert "\naccept: " in trace(*flow, "--at", "2030-01-07 09:00").stdout
    assert trace(*flow, "--at", "2030-01-07 19:00").stdout.splitlines()[-2:] == [
        'drop: no rule matches on "paris", so it is dropped.',
        'note: On "paris", rule "dns" (line 1) would decide, but for: during office.',
    ]


@pytest.mark.parametrize(("service", "action"), [("udp/9", "protect"), ("tcp/9", "accept")])
def test_an_accepted_flow_that_might_be_a_protected_reply_is_tunnelled(service, action):
    file = policy([rule("vpn", "protect", "paris", "oslo"), rule("rest")])
    found = analysis.trace(file, analysis.packet(file, "oslo", "paris", service))
    assert (found.action, REPLY in found.notes) == (action, action == "protect")
    assert [hop.gateway for hop in found.hops] == ["oslo", "paris"]


def test_a_trace_can_start_at_any_gateway(trace):
    flow = "10.1.0.5", "10.2.0.5", "tcp/22"
    result = json.loads(trace(*flow, "--gateway", "rome", "--json").stdout)
    assert ([hop["gateway"] for hop in result["hops"]], result["action"]) == (
        ["rome", "oslo"],
        "protect",
    )


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (("10.1.0.500", "oslo", "icmp"), "is not an IP address"),
        (("pariss", "oslo", "icmp"), 'Did you mean "paris"?'),
        (("", "oslo", "icmp"), "is not an IP address"),
        (("10.1.0.5", "2001:db8::1", "udp/53"), "mixes IPv4 and IPv6"),
        (("paris", "oslo", "tcp/80-90"), "more than one port"),
        (("paris", "oslo", "postgress"), 'Did you mean "postgres"?'),
        (("paris", "oslo", "tcp/80", "--source-port", "65536"), 'source port: "65536" is not'),
        (("paris", "oslo", "tcp/80", "--dscp", "64"), 'DSCP: "64" is not'),
        (("paris", "oslo", "tcp/80", "--at", "noon"), '"noon"'),
        (("paris", "oslo", "tcp/80", "--gateway", "bonn"), 'has no gateway "bonn"'),
    ],
)
def test_a_wrong_packet_is_refused(trace, arguments, error):
    result = trace(*arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert error in result.stderr


def test_without_a_file_there_must_be_a_revision(trace):
    assert "no policy has been applied" in trace("10.1.0.5", "10.2.0.5", "icmp", file=None).stderr


@pytest.mark.parametrize(("peer", "passes"), [("acme", True), ("rome", True), ("oslo", False)])
def test_a_test_can_ask_for_encryption_to_a_peer(peer, passes):
    test = {"from": "10.1.0.5", "to": "10.9.0.7", "service": "tcp/22", "expect": "protect"}
    file = parse(document(RULES, THREE_SITES, **SECTIONS, tests=[test | {"peer": peer}]))
    causes = [each.cause for each in analysis.findings(file) if each.is_error]
    failure = 'expected protect to "oslo", but it is protected to "acme".'
    assert [cause.endswith(failure) for cause in causes] == [True] * (not passes)


def by_rows(models, packet):
    """Where the compiled rows send a packet: the gateways with their rules, and its fate."""
    near, far = (
        next(
            (
                name
                for n, name in enumerate(THREE_SITES, 1)
                if each.startswith((f"10.{n}.", f"2001:db8:{n}:", f"192.0.2.{n}"))
            ),
            None,
        )
        for each in map(format_address, (packet.source, packet.destination))
    )
    hops, key, fate = [], None, "accept"
    for name in filter(None, dict.fromkeys([near, far])):
        (rule_name, ingress), (_, egress) = (
            models[name].judge(way, [packet])[0] for way in ("Ingress", "Egress")
        )
        hops.append((name, rule_name))
        if "drop" in (ingress, egress) or key != (None if ingress == "accept" else ingress["key"]):
            return hops, "drop"
        if egress != "accept":
            key, fate = egress["key"], "protect"
    return hops, fate


@pytest.mark.parametrize("seed", range(4))
def test_traces_agree_with_the_compiled_rows(seed):
    rng = random.Random(seed)
    shared = [random_rule(rng, f"r{n}") for n in range(8)]
    shared.insert(0, rule("sure", "protect", "paris", ["oslo", "rome"], "tcp"))
    policies = {
        "first": {"gateways": ["rome"], "rules": [rule("web", service="tcp/80")]},
        "second": {"gateways": list(THREE_SITES), "rules": [*shared, rule("udp", service="udp")]},
    }
    file = policy([], THREE_SITES, policies=policies)
    models = {name: Model(name, site["address"]) for name, site in THREE_SITES.items()}
    for model in models.values():
        model.deploy(file)
    fates = set()
    for packet in *random_packets(rng, 150), make_packet("10.1.0.5", "10.2.0.5"):
        hops, fate = by_rows(models, packet)
        found = analysis.trace(file, packet)
        if hops and REPLY not in found.notes:  # that is the agent's doing, and not the rows'
            assert [(hop.gateway, hop.rule and hop.rule.name) for hop in found.hops] == hops
            assert found.action == fate
            fates.add(fate)
    assert fates == {"accept", "drop", "protect"}


VPN = [
    rule("there", "protect", "paris", "oslo"),
    rule("back", "protect", "oslo", "paris"),
]


def test_a_trace_that_starts_at_a_backup_has_it_stand_in_for_its_primary():
    sites = THREE_SITES | {"rome": {"address": "192.0.2.3"}}
    file = policy(VPN, sites | {"oslo": sites["oslo"] | {"backup": "rome"}})
    for ends, hops in (("paris", "oslo"), ["rome"]), (("oslo", "paris"), ["rome", "paris"]):
        found = analysis.trace(file, analysis.packet(file, *ends, "tcp/80"), "rome")
        assert (found.action, [hop.gateway for hop in found.hops]) == ("protect", hops)


@pytest.mark.parametrize("readable", [{"ah": "sha256"}, {"esp": "null-sha256", "allow_weak": True}])
def test_a_test_with_a_peer_fails_unless_the_flow_is_encrypted(readable):
    flow = {"from": "10.1.0.5", "to": "10.2.0.5", "service": "tcp/80", "expect": "protect"}
    tests = [flow, flow | {"peer": "oslo"}]
    assert analysis.blockers(policy(VPN, tests=tests)) == []
    (problem,) = analysis.blockers(policy(VPN, tests=tests, protections={"strong": readable}))
    assert 'it is protected to "oslo" without encryption' in problem.cause


def test_a_name_stands_for_a_host_of_the_family_that_the_rest_has():
    file = policy([], networks={"both": ["10.7.0.0/24", "2001:db8:7::/64"]})
    asked = ("both", "udp/1"), ("both", "icmpv6"), ("2001:db8::1", "udp/1")
    sources = [analysis.packet(file, "both", *each).source for each in asked]
    assert list(map(format_address, sources)) == ["10.7.0.1", "2001:db8:7::1", "2001:db8:7::1"]
