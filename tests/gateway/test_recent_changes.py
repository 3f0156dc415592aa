"""On nftables, small changes to a large policy wait in a table of their own, unnoticed."""

import contextlib
from signal import SIGCONT, SIGSTOP

import pytest

from palisade_lab import Flow, eventually
from palisade_lab.rows import ACCEPT, DROP, TRUE, group, ike_tunnel, match, member, rule

from .conftest import Nftables
from .support import FAR, IPV6, LAN, await_value, enforce, flowing, open_ports, passes

pytestmark = pytest.mark.parametrize("backend", [Nftables()], ids=["nftables"])

EVERY_BIT_SET = """
table inet theirs {
    chain early { type filter hook forward priority -300; meta mark set 0xffffffff; }
}
"""
RESTORE_MARK = """
table inet theirs {
    chain arriving { type filter hook input priority mangle; meta mark set ct mark; }
}
"""


def enforce_large(gateway, *first, stateful):
    """Closes UDP ports 1 and 2, behind 2,025 rules for other traffic."""
    ports = group("ports", *(rule(f"p{n}", match(service=f"tcp/{n + 1}"), DROP) for n in range(45)))
    bulk = group("bulk", *((ports, match(f"10.1.{n + 1}.0/24")) for n in range(45)))
    closing = [rule(f"close{port}", match(service=f"udp/{port}"), DROP) for port in (1, 2)]
    rest = rule("rest", TRUE, ACCEPT)
    return enforce(gateway, *first, bulk, *closing, rest, stateful=stateful), *closing


def has_overlay(gateway):
    return "ip palisade-recent" in gateway.run("nft list tables")


@contextlib.contextmanager
def overlaid(gateway):
    """Keeps the agent from folding the change that it has just made."""
    gateway.agent.signal(SIGSTOP)
    assert has_overlay(gateway)
    yield
    gateway.agent.signal(SIGCONT)


def open_everywhere(site, gateway):
    """The ports that are open through the gateway, which must be those to it and from it."""
    ports = [1, 2, 3, 4]
    forwarded = open_ports(site, ports)
    assert open_ports(site, ports, source=FAR, destination=gateway.address) == forwarded
    assert open_ports(site, ports, source=gateway.address) == forwarded
    return forwarded


def test_verdicts_and_counters_are_the_same_before_and_after_folding(site, paris, snmp):
    main, one, two = enforce_large(paris, stateful=True)
    assert open_everywhere(site, paris) == [3, 4]

    three = rule("close3", match(service="udp/3"), DROP)
    snmp.create(member(main.name, 1, three))
    with overlaid(paris):
        assert open_everywhere(site, paris) == [4]
        assert open_ports(site, [3], source=IPV6.lan, destination=IPV6.far) == [3]
    snmp.set({one["Action"]: ACCEPT}, main.after[2].destroy())
    with overlaid(paris):
        assert open_everywhere(site, paris) == [1, 2, 4]

    with contextlib.ExitStack() as streams:
        opened, closed = (
            streams.enter_context(site.stream(Flow(LAN, FAR, service), rate=200))
            for service in ("udp/2", "udp/3")
        )
        eventually(lambda: not has_overlay(paris), "the changes to be folded in")
        passed, barred = flowing(opened, "sent"), closed.counts()
    assert (passed.delivered, barred.clear) == (passed.sent, 0)
    await_value(paris, one["palisadeRulePackets"], 6 + 3 * 2)  # dropped, and then answered
    assert snmp.get(two["palisadeRulePackets"]) == 6
    eventually(lambda: snmp.get(three["palisadeRulePackets"]) >= 6 + barred.sent, "every drop")
    assert snmp.get("palisadeRepairs.0") == 0


def test_an_overlay_lets_nothing_else_by_and_outlives_no_upset(site, paris, snmp):
    main, one, two = enforce_large(paris, stateful=False)
    paris.run("nft -f -", EVERY_BIT_SET)
    assert open_ports(site, [1, 2, 3]) == [3]
    snmp.set({one["Action"]: ACCEPT})
    with overlaid(paris):
        assert open_ports(site, [1, 2, 3]) == [1, 3]
        paris.run("nft delete table ip palisade-recent; delete table inet theirs")
        assert open_ports(site, [1, 2, 3]) == [3]
    await_value(paris, "palisadeRepairs.0", 1)
    assert open_ports(site, [1, 2, 3]) == [1, 3]

    # A rule that is destroyed takes its count along, though its chain lay beneath an overlay.
    snmp.set(main.after[2].destroy())
    snmp.set(two.destroy())
    snmp.set(two, main.after[2])
    assert open_ports(site, [2]) == []
    await_value(paris, two["palisadeRulePackets"], 1)

    snmp.set({one["Action"]: DROP})
    paris.agent.kill()
    assert has_overlay(paris)
    assert open_ports(site, [1, 2, 3]) == [3]
    paris.agent.start()
    assert not has_overlay(paris)
    assert open_ports(site, [1, 2, 3]) == [3]


def test_another_firewalls_mangling_cannot_pass_for_the_overlays_verdict(site, paris, snmp):
    """With a tunnel, the agent puts the overlay's bit in the mark of each TCP connection."""
    action = ike_tunnel("to-oslo", "192.0.2.2", local=[paris.network], remote=["10.2.0.0/24"])
    secret = rule("secret", match(paris.network, "10.2.0.0/24"), action)
    telnet = rule("telnet", match(service="tcp/23"), DROP)
    _, one, _ = enforce_large(paris, secret, telnet, stateful=True)
    paris.run("nft -f -", RESTORE_MARK)
    snmp.set({one["Action"]: ACCEPT})
    with overlaid(paris):
        assert passes(site, "tcp/80", FAR, paris.address)
        assert not passes(site, "tcp/23", FAR, paris.address)


def test_a_counter_that_is_watched_through_a_fold_stays_still(site, paris, snmp):
    _, one, _ = enforce_large(paris, stateful=False)
    assert open_ports(site, [1]) == []
    snmp.set({one["Action"]: ACCEPT})
    counts = set()

    def folded():
        done = not has_overlay(paris)
        counts.update(snmp.get(one["palisadeRulePackets"]) for _ in range(20))
        return done

    eventually(folded, "the change to be folded in")
    assert counts == {1}
