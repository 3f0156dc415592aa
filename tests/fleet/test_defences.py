"""Defences from the policy file to the kernel, and their counters back."""

from palisade_lab import Flow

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
