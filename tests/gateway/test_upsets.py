"""The agent among programs that flush, freeze or refuse."""

from signal import SIGCONT, SIGSTOP

from palisade_lab import Flow, eventually
from palisade_lab.rows import ACCEPT, DROP, TRUE, match, member, rule

from .support import FAR, LAN, await_value, enforce, open_ports, refused

THEIRS = """
table inet theirs {
    chain passing { type filter hook forward priority 0; udp dport 3 drop; }
}
"""


def close_port_1(gateway, **options):
    closed = rule("closed", match(service="udp/1"), DROP)
    return enforce(gateway, closed, rule("rest", TRUE, ACCEPT), **options), closed


def test_a_reload_of_nftables_is_survived_and_left_as_it_is(site, paris, snmp, backend):
    close_port_1(paris)
    paris.run("iptables-legacy -w -A FORWARD -p udp --dport 4 -j DROP")
    paris.agent.signal(SIGSTOP)
    paris.run("nft -f -", "flush ruleset" + THEIRS)
    hit = backend.name == "nftables"
    assert open_ports(site, [1, 2, 3, 4]) == ([1, 2] if hit else [2])
    theirs = paris.run("nft --handle list table inet theirs")

    paris.agent.signal(SIGCONT)
    await_value(paris, "palisadeRepairs.0", int(hit))
    assert open_ports(site, [1, 2, 3, 4]) == [2]
    assert ("restored" in paris.agent.log()) == hit
    assert snmp.get("palisadeFault.0") == ""
    assert paris.run("nft --handle list table inet theirs") == theirs


def test_upkeep_goes_on_while_snmpd_is_frozen(site, paris, snmp, backend):
    _, closed = close_port_1(paris)
    paris.snmpd.signal(SIGSTOP)
    paris.agent.kill()
    paris.agent.start(wait=False)  # so that it waits for snmpd to answer its greeting
    for _ in range(2):
        eventually(lambda: open_ports(site, [1, 2]) == [2], "the rules to be in force")
        paris.agent.signal(SIGSTOP)
        backend.flush(paris)
        assert open_ports(site, [1, 2]) == [1, 2]
        paris.agent.signal(SIGCONT)
    eventually(lambda: open_ports(site, [1, 2]) == [2], "the rules to return")

    paris.snmpd.signal(SIGCONT)
    paris.agent.await_ready()
    assert snmp.get("palisadeRepairs.0") > 0
    snmp.set({closed["Action"]: ACCEPT})
    assert open_ports(site, [1, 2]) == [1, 2]


def test_a_new_drop_rule_stops_a_running_flow_under_a_stateless_binding(site, paris, snmp):
    main, _ = close_port_1(paris)
    with site.converse(Flow(LAN, FAR, "tcp/80")) as talk:
        assert talk.send().replied
        snmp.create(member(main.name, 1, rule("stop", match(LAN, FAR, "tcp/80"), DROP)))
        assert talk.send().verdict == "dropped"


def test_a_change_that_the_kernel_rejects_leaves_the_old_policy_whole(site, paris, snmp, backend):
    _, closed = close_port_1(paris)
    rules, digest = backend.rules(paris), snmp.get("palisadeDigest.0")
    able = paris.agent.argv
    paris.agent.argv = ["setpriv", "--bounding-set=-net_admin", *able]
    paris.agent.restart()

    with refused("commitFailed") as refusal:
        snmp.set({closed["Action"]: ACCEPT}, rule("new", TRUE, DROP))
    assert "the kernel refused" in refusal.value.reason
    assert "ermi" in refusal.value.reason  # "Permission denied", or "not permitted"
    assert snmp.get("palisadeDigest.0") == digest
    assert backend.rules(paris) == rules

    paris.agent.argv = able
    paris.agent.restart()
    assert snmp.get("palisadeDigest.0") == digest
    assert open_ports(site, [1, 2]) == [2]
    snmp.set({closed["Action"]: ACCEPT})
    assert open_ports(site, [1, 2]) == [1, 2]
