"""Defences from the policy file to the kernel, and their counters back."""

import re

from palisade_lab import Flow, eventually
from palisade_lab.crafted import Ends, cable

from ..server.support import rule
from .support import FAR, LAN


def policies(**defences):
    return {"main": {"gateways": "paris", "rules": [rule("all")], "defences": defences}}


def test_from_plan_to_release(palisade, paris, site):
    def tables():
        return [line.split()[-1] for line in paris.run("nft list tables inet").splitlines()]

    both = policies(
        normalize={"clear_dscp": True, "retransmissions": "1MB"},
        syn_guard={"budget": 7, "trusted": "paris", "trusted_budget": 9},
    )
    planned = palisade("plan", palisade.file([], policies=both)).stdout
    assert "+ main: defence normalize: {clear_dscp: true, retransmissions: 1MB}" in planned
    palisade.apply([], policies=both)
    assert sorted(tables()) == ["palisade-normalize", "palisade-syn-guard"]

    assert site.probe(Flow(LAN, FAR, "udp/53", dscp=46)).replied
    assert site.probe(Flow(LAN, FAR, "tcp/80")).replied
    shown = " ".join(palisade("status", "paris").stdout.split())
    assert 'normalizer, of policy "main": 2 DSCP cleared 0 dropped for changed data' in shown
    assert "1 trusted SYNs admitted" in shown
    assert "0 untrusted SYNs admitted" in shown
    assert palisade.apply([], policies=both)["paris"]["rows"] == 0

    paris.snmp.set({"palisadeSynGuardBudget.2": 8})
    assert "palisadeSynGuardBudget is 8, not 7" in palisade("status").stdout
    changed = palisade.apply([], policies=policies(syn_guard={"proxy": True}))["paris"]
    assert [(each["change"], each["name"]) for each in changed["defences"]] == [
        ("changed", "syn_guard"),
        ("removed", "normalize"),
    ]
    assert list(paris.snmp.walk("palisadeSynGuardBudget").values()) == [1024]
    assert tables() == ["palisade-syn-guard"]

    palisade("gateway", "release", "paris")
    assert tables() == []


def test_a_flood_is_limited_and_the_status_accounts_for_it(palisade, paris, site):
    rules = [
        rule("floods", source="paris", flood="source", limit="8kbit", log=True),
        rule("calls", service="udp/5060", guarantee="2Mbit"),
        rule("all"),
    ]
    defences = {"rate_monitor": {"threshold": 50}, "bandwidth": {"links": {"wan": "1Gbit"}}}
    main = {"main": {"gateways": "paris", "rules": rules, "defences": defences}}
    palisade.apply([], policies=main)
    assert site.probe(Flow(LAN, FAR, "udp/5060")).replied

    site.nodes["internet"].run("iptables-legacy -A INPUT -s 10.1.0.66 -j DROP")
    burst = [Ends("10.1.0.66", FAR, 9, 9).udp(bytes(1200))] * 100
    with cable(paris.host, "eth0") as lan:
        excess = "palisadeBandwidthLimitDrops"
        eventually(lambda: lan.send(burst) or any(paris.snmp.walk(excess).values()), "the limit")
    shown = " ".join(palisade("status", "paris").stdout.split())
    assert "BUSY PREFIX SENT/S RECEIVED/S" in shown
    assert "10.1.0.66/32 (source)" in shown
    assert "RULE PACKETS OVER LIMIT QUEUE FULL main/calls 2 0 0 main/floods" in shown
    assert "udp/5060 (guarantee 2Mbit) accept 2" in shown
    assert re.search(r"exempt: SNMP \(UDP port 161\) with \S+ [\d,]+ packets", shown)
    assert palisade.apply([], policies=main)["paris"]["rows"] == 0

    paris.run("tc qdisc replace dev wan root handle 1: pfifo")
    eventually(lambda: paris.snmp.get("palisadeFault.0"), "the fault")
    rules[1] = rule("calls", service="udp/5060", guarantee="3Mbit")
    defences["bandwidth"] = {"links": {"lan": "1Gbit"}}
    palisade.apply([], policies=main)
    paris.run("tc qdisc del dev wan root")
    assert "htb" in paris.run("tc qdisc show dev lan")

    palisade("gateway", "release", "paris")
    assert paris.run("nft list tables inet") == ""
    assert "htb" not in paris.run("tc qdisc show dev lan")
