"""Choosing a back end, changing it, and reaching a policy by small changes."""

import random

import pytest

from palisade_lab.rows import ACCEPT, DROP, bind, group, index, match, rule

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
