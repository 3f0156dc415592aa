"""Accept and drop, from the policy file to packets."""

import json
import random

from palisade.policy import trace
from palisade.policy.addresses import format_address
from palisade_lab import Flow, postgres
from palisade_lab.rows import ACCEPT, INBOUND, TRUE, bind_interface, group
from palisade_lab.rows import rule as script_rule

from ..server.support import numbered_rules, packet, policy, random_packets, random_rule, rule
from .support import BOTH, FAR, LAN, PARIS, WEB

LAN6, FAR6 = "2001:db8:1::5", "2001:db8:ffff::1"


def test_a_policy_is_enforced_in_order_for_both_families_and_for_the_gateway(palisade, site, paris):
    expected = {
        Flow(LAN, FAR, "tcp/80"): "clear",
        Flow(LAN6, FAR6, "tcp/80"): "clear",
        Flow("10.1.0.21", FAR, "tcp/80"): "dropped",
        Flow("10.1.0.100", FAR, "tcp/80"): "clear",
        Flow(LAN, FAR, "tcp/81"): "dropped",
        Flow(FAR, LAN, "tcp/80"): "dropped",
        Flow(FAR, LAN, "tcp/81", source_port=80): "dropped",
        Flow(FAR, "192.0.2.1", "tcp/22"): "clear",
        Flow(FAR, LAN, "tcp/22"): "dropped",
        Flow("192.0.2.1", FAR, "udp/53"): "clear",
        Flow(LAN, FAR, "udp/53"): "dropped",
    }
    assert all(outcome.replied for outcome in site.probe_all(list(expected)))
    palisade.apply(
        [
            rule("guests", "drop", "10.1.0.21-10.1.0.99"),
            WEB,
            rule("ssh", to="self", service="tcp/22"),
            rule("dns", source="self", service="udp/53"),
        ]
    )
    outcomes = dict(zip(expected, site.probe_all(list(expected)), strict=True))
    assert {flow: outcome.verdict for flow, outcome in outcomes.items()} == expected
    assert all(outcome.replied for outcome in outcomes.values() if outcome.verdict == "clear")


def test_the_kernel_agrees_with_the_evaluator_on_a_random_policy(palisade, site, paris):
    rng = random.Random(2)
    rules = [random_rule(rng, f"r{n}") for n in range(40)]
    rules = [each for each in rules if each["action"] != "protect"]
    others = {"oslo": ["10.2.0.0/24", "203.0.113.0/25"], "rome": ["2001:db8:ffff::/64"]}
    file = policy(rules, PARIS, networks=others)
    palisade.apply(rules, PARIS, networks=others)

    def outward(each):
        far = FAR6 if ":" in format_address(each.source) else rng.choice([FAR, "203.0.113.200"])
        service = f"{'tcp' if each.protocol == 6 else 'udp'}/{each.port}"
        return Flow(format_address(each.source), far, service)

    lan = file.gateways["paris"].networks
    flows = {
        outward(each)
        for each in random_packets(rng, 400)
        if each.source in lan and each.port and format_address(each.source)[-1] in "4589"
    }
    flows = sorted(flows, key=str)
    expected = [
        trace.judge(file, file.gateways["paris"], as_packet(flow)).action == "accept"
        for flow in flows
    ]
    assert [outcome.replied for outcome in site.probe_all(flows)] == expected
    assert set(expected) == {True, False}


def as_packet(flow):
    protocol, port = flow.service.split("/")
    return packet(flow.source, flow.destination, {"tcp": 6, "udp": 17}[protocol], int(port))


def test_a_policy_that_drops_everything_does_not_lock_the_server_out(palisade, site, paris):
    result = palisade("apply", "--yes", palisade.file([rule("nothing", "drop")]))
    assert 'SSH to "paris" would be cut' in result.stderr
    assert site.verdict(FAR, "192.0.2.1", "tcp/22") == site.verdict(LAN, FAR, "tcp/80") == "dropped"
    palisade.apply([WEB])
    assert site.verdict(LAN, FAR, "tcp/80") == "clear"


def test_plan_and_a_declined_apply_change_nothing(palisade, site, paris):
    dns, ntp = rule("dns", service="udp/53"), rule("ntp", service="udp/123")
    palisade.apply([WEB, dns, ntp, rule("old", service="tcp/1")])
    first = palisade("export").stdout
    serial = paris.snmp.get("palisadeChangeSerial.0")

    file = palisade.file([ntp, WEB | {"service": "tcp/81"}, dns, rule("new", "drop")])
    assert palisade("plan", file).stdout.partition("\n\n")[0].splitlines()[1:] == [
        "  > main/ntp: accept: udp/123 from any to any",
        "  ~ main/web: accept: tcp/81 from paris to any",
        "  + main/new: drop: any from any to any",
        "  - main/old: accept: tcp/1 from any to any",
    ]
    (planned,) = json.loads(palisade("plan", "--json", file).stdout)["gateways"]
    assert "nothing was applied" in palisade("apply", file, status=1).stderr
    assert paris.snmp.get("palisadeChangeSerial.0") == serial
    assert palisade("export").stdout == first

    applied = palisade("apply", file, stdin="y\n")
    assert f"sent {planned['rows']} rows in 1 PDU" in applied.stdout
    assert applied.stderr.count("SSH to") == 1
    assert site.verdict(LAN, FAR, "tcp/81") == "clear"
    assert palisade("export").stdout == file.read_text()


def test_plan_shows_the_rules_that_a_changed_network_reaches(palisade, paris):
    rules = [WEB, rule("office", source="office")]
    palisade.apply(rules, networks={"office": "10.1.0.0/25"})
    plan = palisade("plan", palisade.file(rules, networks={"office": "10.1.0.0/26"}))
    rules, _, verdicts = plan.stdout.partition("\n\n")
    assert rules.splitlines()[1:] == ["  ~ main/office: accept: any from office to any"]
    assert verdicts.startswith("Newly dropped:\n  10.1.0.64/26 ->")


def test_only_the_difference_is_sent_and_no_walk_is_needed(palisade, site, paris):
    rules = numbered_rules(1000)
    flow = Flow("172.16.1.244", LAN, "udp/1500")
    palisade.apply(rules)
    assert not site.probe(flow).delivered

    serial, requests = paris.snmp.get("palisadeChangeSerial.0"), paris.relay.requests
    assert palisade.apply(rules)["paris"]["rows"] == 0
    rules[500] |= {"action": "accept"}
    assert palisade.apply(rules)["paris"]["rows"] <= 10
    assert paris.relay.requests - requests < 20
    assert (
        paris.snmp.get("palisadeChangeSerial.0") == serial + 2
    )  # the change, and its confirmation
    assert site.probe(flow).delivered


def test_no_packet_meets_half_of_a_large_change(palisade, site, paris):
    def version(name):
        padding = [each | {"name": f"{name}{each['name']}"} for each in numbered_rules(600)]
        drop = rule(f"{name} drop", "drop", service="udp/2")
        return [drop, *padding, rule(f"{name} accept", service="udp")]

    palisade.apply(version("a"))
    with (
        site.stream(Flow(LAN, FAR, "udp/1")) as kept,
        site.stream(Flow(LAN, FAR, "udp/2")) as barred,
    ):
        assert palisade.apply(version("b"))["paris"]["pdus"] > 3
        assert kept.counts().delivered > 0
        assert barred.counts().clear == 0
    assert paris.snmp.get("palisadeDefaultDrops.0") == 0
    assert len(paris.snmp.walk("spdRuleDefRowStatus")) == 604


def test_script_rows_are_reported_and_left_unbound(palisade, site, paris):
    palisade.apply([WEB])
    ours = next(iter(paris.snmp.walk("diffServMultiFieldClfrStatus")))
    borrower = script_rule("borrower", ours, ACCEPT)
    everything = group("open", borrower, script_rule("all", TRUE, ACCEPT))
    wan = int(paris.run("ip -o link show wan").split(":")[0])
    paris.snmp.create(bind_interface(INBOUND, wan, everything))
    assert site.verdict(FAR, "192.0.2.1", "udp/9") != "dropped"

    change = palisade.apply([rule("other", service="udp/7")])["paris"]
    assert change["unbound"] == ["open"]
    assert 'spdRuleDefinitionTable."borrower"' in change["script_rows"]
    assert len(change["script_rows"]) == 4
    assert site.verdict(FAR, "192.0.2.1", "udp/9") == "dropped"
    assert paris.snmp.get(borrower.status) == paris.snmp.get(ours) == "active"
    assert palisade.status()["paris"]["state"] == "in sync"


def test_a_rule_that_was_changed_by_hand_is_put_right(palisade, site, paris):
    palisade.apply([rule("barred", "drop", "10.1.0.0/24")])
    (action,) = paris.snmp.walk("spdRuleDefAction")
    paris.snmp.set({action: ACCEPT})
    assert site.verdict(LAN, FAR, "tcp/80") == "clear"
    assert palisade.apply([rule("barred", "drop", "10.1.0.0/24")])["paris"]["rows"] == 1
    assert site.verdict(LAN, FAR, "tcp/80") == "dropped"


def test_turning_a_rule_to_protect_is_a_small_change_and_fails_closed(palisade, clear_sites):
    """These gateways have no IKE daemon."""
    palisade.enrol(*(clear_sites[name] for name in BOTH))
    web = "paris", "oslo", "tcp/80"
    rules = [rule("db", "protect", "paris", "oslo", "tcp/5432"), *numbered_rules(600)]
    rules.append(rule("web", "accept", *web))
    palisade.apply(rules, BOTH)
    assert clear_sites.verdict(LAN, "10.2.0.5", "tcp/80") == "clear"
    rules[-1] = rule("web", "protect", *web)
    assert all(0 < change["rows"] <= 10 for change in palisade.apply(rules, BOTH).values())
    assert clear_sites.verdict(LAN, "10.2.0.5", "tcp/80") == "dropped"


def test_the_whole_path_works_on_postgresql(palisade, clear_sites):
    with postgres.running() as server:
        palisade.environ["PALISADE_DATABASE_URL"] = server.new_database()
        for name in BOTH:
            palisade.add(clear_sites[name])
        palisade.apply([WEB], BOTH)
        assert clear_sites.verdict(LAN, "10.2.0.5", "tcp/80") == "clear"
        assert clear_sites.verdict(LAN, "10.2.0.5", "tcp/81") == "dropped"
        assert [change["rows"] for change in palisade.apply([WEB], BOTH).values()] == [0, 0]
        assert [status["state"] for status in palisade.status().values()] == ["in sync"] * 2
        palisade("gateway", "release", "oslo")
        palisade("gateway", "remove", "oslo")
        assert list(palisade.status()) == ["paris"]
    assert not (palisade.folder / "data/palisade.db").exists()
