"""Choosing a back end, changing it, and reaching a policy by small changes."""

import random

import pytest

from palisade_lab.rows import ACCEPT, DROP, Not, all_of, any_of, bind, group, index, match, rule

from .conftest import Iptables, Nftables
from .random_policy import Generator


def restart_with(gateway, name):
    gateway.agent.argv = [*gateway.agent.argv, "--backend", name]
    gateway.agent.restart()


def verdicts(site):
    return [site.verdict("10.1.0.5", "203.0.113.9", f"tcp/{port}") for port in (80, 23)]


def test_auto_prefers_nftables_until_the_host_has_legacy_rules(site, paris, snmp, backend):
    snmp.create(bind(group("main", rule("web", match(service="tcp/80"), ACCEPT)), stateful=True))
    assert snmp.get("palisadeBackend.0") == backend.name

    # The agent's own legacy rules are no reason to stay with them.
    restart_with(paris, "auto")
    assert snmp.get("palisadeBackend.0") == "nftables"
    assert Nftables().rules(paris)
    assert not Iptables().rules(paris)
    assert verdicts(site) == ["clear", "dropped"]

    paris.run("iptables-legacy -A INPUT -p tcp --dport 9 -j DROP")
    restart_with(paris, "auto")
    assert snmp.get("palisadeBackend.0") == "iptables"
    assert Iptables().rules(paris)
    assert not Nftables().rules(paris)
    assert verdicts(site) == ["clear", "dropped"]


@pytest.mark.parametrize("backend", [Nftables()], ids=["nftables"])
def test_a_change_leaves_most_chains_alone_and_ends_where_a_fresh_start_does(paris, snmp, backend):
    chance = random.Random(3)
    generator = Generator(chance, labels=True)
    members, reference = generator.group(generator.outline(60), 0.5)
    snmp.create(bind(members))

    def handles():
        listed = paris.run("nft --handle --stateless list ruleset").splitlines()
        return {line for line in listed if line.startswith("\tchain")}

    for each in chance.sample(reference, 4):
        before = handles()
        snmp.set({f"spdRuleDefAction.{index(each.name)}": DROP if each.accepts else ACCEPT})
        assert len(before & handles()) > len(before) / 2
    for name in chance.sample(sorted(snmp.walk("diffServMultiFieldClfrDscp")), 4):
        snmp.set({name: 10})
    for name in chance.sample(sorted(snmp.walk("spdSubFiltSubfilterIsNegated")), 4):
        snmp.set({name: "true"})
    for name in chance.sample(sorted(snmp.walk("spdRuleDefAdminStatus")), 4):
        snmp.set({name: "disabled"})

    # Chains are named for their content, so a plan from nothing would replace any that differed.
    changed = handles()
    assert changed != before
    paris.agent.restart()
    assert handles() == changed


@pytest.mark.parametrize("backend", [Iptables()], ids=["iptables"])
def test_a_stored_policy_that_the_kernel_refuses_fails_closed(site, paris, snmp, backend):
    # Both halves of each level branch, so the chains nest deeper than nftables allows.
    one, other = (match(service=f"udp/{port}") for port in (1, 2))
    for level in range(14):
        join = any_of if level % 2 else all_of
        one, other = join(Not(one), Not(other)), join(Not(other), one)
    web = rule("web", match(service="tcp/80"), ACCEPT)
    snmp.create(bind(group("main", web, rule("deep", one, DROP)), stateful=True))
    assert verdicts(site) == ["clear", "dropped"]

    paris.agent.argv = [*paris.agent.argv, "--backend", "nftables"]
    paris.agent.stop()
    backend.flush(paris)
    assert verdicts(site) == ["clear", "clear"]
    paris.agent.start()
    assert "too many levels" in snmp.get("palisadeFault.0")
    assert verdicts(site) == ["dropped", "dropped"]

    restart_with(paris, "auto")
    assert snmp.get("palisadeBackend.0") == "iptables"
    assert snmp.get("palisadeFault.0") == ""
    assert verdicts(site) == ["clear", "dropped"]
