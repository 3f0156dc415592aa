"""Palisade touches only what it owns, and mends what others do to that."""

from signal import SIGCONT, SIGSTOP

import pytest

from palisade_lab import eventually
from palisade_lab.rows import ACCEPT, DROP, TRUE, Not, all_of, any_of, match, rule

from .conftest import Iptables
from .support import FAR, accept_only, await_value, enforce, foreign_rule, open_ports, passes

NFT_DROP = """
table inet theirs {
    chain passing { type filter hook forward priority 0; udp dport 1 drop; }
}
"""
NFT_MARK = """
table inet theirs {{
    chain first {{ type filter hook prerouting priority -400; meta mark set {mark}; }}
    chain last {{
        type filter hook postrouting priority 400
        udp dport 1-4 meta mark & {mask} != {mark} drop
    }}
}}
"""
UNUSUAL = """\
*mangle
:FORWARD DROP [0:0]
:ERROR - [0:0]
:empty - [0:0]
:zone - [0:0]
[1:10] -A FORWARD -i none+ -j ERROR
[2:20] -A FORWARD -i none+ -g zone
[3:30] -A FORWARD -i none+
[4:40] -A ERROR -m limit --limit 3/min -m comment --comment "a b" -j empty
[5:50] -A ERROR -p tcp -m multiport ! --dports 1,5:9 -j MARK --set-mark 1/1
[6:60] -A zone -m conntrack --ctstate NEW -g ERROR
[7:70] -A zone
COMMIT
"""


def intricate():
    """A filter that no single match can express. It accepts ports 1 and 2."""
    return all_of(
        any_of(match(service="udp/1-3"), match("10.9.0.0/16")), Not(match(service="udp/3"))
    )


def theirs(gateway):
    saved = gateway.run("iptables-legacy-save --counters")
    return [line for line in saved.splitlines() if "theirs" in line]


def test_other_firewalls_drops_win(site, paris):
    accept_only(paris, TRUE)
    for table, chain, ends in [
        ("filter", "FORWARD", {}),
        ("mangle", "PREROUTING", {}),
        ("mangle", "FORWARD", {}),
        ("mangle", "POSTROUTING", {}),
        ("mangle", "INPUT", {"source": FAR, "destination": paris.address}),
        ("mangle", "OUTPUT", {"source": paris.address}),
    ]:
        with foreign_rule(paris, table, f"{chain} -p udp --dport 1 -j DROP"):
            assert open_ports(site, [1, 2], **ends) == [2], (table, chain)
    assert open_ports(site, [1, 2]) == [1, 2]
    paris.run("nft -f -", NFT_DROP)
    assert open_ports(site, [1, 2]) == [2]


def test_other_firewalls_drops_win_over_exemptions(site, paris):
    accept_only(paris, Not(TRUE))
    reply = {"source": "192.0.2.254", "destination": paris.address, "source_port": 67}
    assert passes(site, "udp/68", **reply)
    with foreign_rule(paris, "mangle", "INPUT -p udp --dport 68 -j DROP"):
        assert not passes(site, "udp/68", **reply)


def test_other_rules_and_their_counters_are_kept(site, paris, snmp):
    paris.run("iptables-legacy -w -t mangle -N theirs")
    paris.run("iptables-legacy -w -t mangle -A theirs -p udp -j RETURN")
    paris.run("iptables-legacy -w -t mangle -A FORWARD -j theirs")
    assert passes(site, "udp/1")
    before = theirs(paris)
    assert any(line.startswith("[2:") for line in before)

    only = accept_only(paris, intricate())
    snmp.set({only["Action"]: DROP})
    paris.agent.restart()
    assert theirs(paris) == before
    snmp.set({"palisadeRelease.0": "release"})
    assert theirs(paris) == before


@pytest.mark.parametrize("backend", [Iptables()], ids=["iptables"])
@pytest.mark.parametrize("program", Iptables.programs)
def test_unusual_rules_of_others_are_carried_over(paris, snmp, program):
    def others():
        saved = paris.run(f"{program}-save --counters --table mangle").splitlines()
        kept = [line for line in saved if "PAL-" not in line and not line.startswith("#")]
        return [line.split(" [")[0] if line.startswith(":") else line for line in kept]

    paris.run(f"{program}-restore -w --counters", stdin=UNUSUAL)
    before = others()
    only = accept_only(paris, TRUE)
    snmp.set({only["Action"]: DROP})
    assert others() == before
    snmp.set({"palisadeRelease.0": "release"})
    assert others() == before


def test_a_rule_replaced_by_one_of_its_size_is_kept(site, paris, snmp):
    paris.run("iptables-legacy -w -t mangle -N theirs")
    paris.run("iptables-legacy -w -t mangle -A theirs -p udp --dport 1 -j DROP")
    paris.run("iptables-legacy -w -t mangle -A FORWARD -g theirs")
    only = accept_only(paris, TRUE)
    snmp.set({only["Action"]: DROP})
    paris.run("iptables-legacy -w -t mangle -R theirs 1 -p udp --dport 2 -j DROP")
    snmp.set({only["Action"]: ACCEPT})
    assert open_ports(site, [1, 2]) == [1]


def test_rules_added_during_a_push_are_not_lost(paris, snmp):
    only = accept_only(paris, TRUE)
    add = "iptables-legacy -w -t mangle -A FORWARD -m comment --comment theirs-$n"
    other = paris.start("other", ["sh", "-ec", f"for n in $(seq 150); do {add}; done"])
    while other.running:
        snmp.set({only["Action"]: DROP})
        snmp.set({only["Action"]: ACCEPT})
    assert other.wait() == 0
    assert len(theirs(paris)) == 150


@pytest.mark.parametrize(
    ("options", "ours"), [((), 0xFFFFFF80), (("--mark-mask", "0x00fff000"), 0x00FFF000)]
)
@pytest.mark.parametrize("pattern", [0xFFFFFFFF, 0x55555555, 0])
def test_other_bits_of_the_mark_are_kept(build, lab, options, ours, pattern):
    site = build(lab, "paris", agent_options=options)
    paris, others = site["paris"], ~ours & 0xFFFFFFFF
    assert paris.snmp.get("palisadeMarkMask.0") == ours
    accept_only(paris, intricate())
    paris.run("nft -f -", NFT_MARK.format(mark=pattern & others, mask=others))
    assert open_ports(site, [1, 2, 3, 4]) == [1, 2]


def test_a_flushed_firewall_is_restored(site, paris, backend):
    enforce(paris, rule("closed", match(service="udp/1"), DROP), rule("rest", TRUE, ACCEPT))
    paris.agent.signal(SIGSTOP)
    backend.flush(paris)
    assert open_ports(site, [1, 2]) == [1, 2]
    paris.agent.signal(SIGCONT)
    eventually(lambda: open_ports(site, [1, 2]) == [2], "the rules to return")
    eventually(lambda: paris.snmp.get("palisadeRepairs.0") > 0, "the repair to be reported")
    await_value(paris, "palisadeFault.0", "")


def test_an_accept_put_ahead_of_the_policy_does_not_stay_ahead(site, paris):
    accept_only(paris, match(service="udp/1"))
    for chain in "PREROUTING", "FORWARD", "POSTROUTING":
        paris.run(f"iptables-legacy -w -t mangle -I {chain} -j ACCEPT -m comment --comment theirs")
    eventually(lambda: open_ports(site, [1, 2]) == [1], "the policy to come first again")
    assert len(theirs(paris)) == 3
