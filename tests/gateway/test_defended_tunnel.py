"""The defences at both ends of a tunnel."""

from socket import IPPROTO_ESP

import pytest

from palisade_lab import Flow, eventually
from palisade_lab.crafted import SYN, Ends, cable
from palisade_lab.rows import (
    DROP,
    FLOOD_SOURCE,
    NORMALIZER_CHECKS,
    compound_action,
    index,
    link,
    member,
    normalize,
    rate_monitor,
    rule,
    syn_budget,
    traffic_class,
)

from .support import DATABASE, FAR, LAN, foreign_rule

SILENT = "10.2.0.77"


def test_protected_traffic_is_defended_and_stays_in_its_tunnel(protected):
    paris, oslo, query = protected["paris"], protected["oslo"], Flow(LAN, DATABASE, "tcp/5432")
    checks = {check: normalize(check) for check in NORMALIZER_CHECKS}
    budget = syn_budget(1, Timeout=120)
    rows = [*checks.values(), budget]
    try:
        for gateway in paris, oslo:
            gateway.snmp.set(*rows)
        half_open = Ends(LAN, SILENT, 4000, 5432)
        with (
            foreign_rule(oslo.host, "filter", f"INPUT -d {SILENT} -j DROP"),
            cable(paris.host, "eth0") as lan,
        ):
            first, second = (half_open.tcp(SYN, data=data) for data in (b"first", b"other"))
            lan.send([first[:-1] + b"!", half_open.tcp(SYN, words=4), first, second])
            assert protected.probe(query).verdict == "dropped", "the budget is spent"
        for check in "lengths", "checksums", "retransmissions":
            assert paris.snmp.get(checks[check]["Packets"]) == 1, check

        for gateway in paris, oslo:
            gateway.snmp.set({budget["Proxy"]: True})
        with foreign_rule(oslo.host, "filter", f"INPUT -d {SILENT} -j DROP"):
            assert not protected.probe(Flow(LAN, SILENT, "tcp/5432")).clear
        assert not protected.probe(Flow(LAN, DATABASE, "tcp/5432", sender="internet")).delivered
        moved = protected.transfer(query, 100_000)
        assert (moved.received, moved.esp, moved.clear) == (100_000, {"paris", "oslo"}, set())
        assert [gateway.snmp.get(budget["Proxied"]) for gateway in (paris, oslo)] == [1, 1]
        assert oslo.snmp.get(checks["clearDf"]["Packets"]) > 0
        assert oslo.snmp.get(checks["retransmissions"]["Packets"]) == 0
        large = protected.probe(Flow(LAN, DATABASE, "udp/5000", size=4000))
        assert (large.verdict, large.replied) == ("esp", True)
    finally:
        for gateway in paris, oslo:
            gateway.snmp.set(*(row.destroy() for row in rows))


def test_a_class_follows_its_packets_into_the_tunnel(protected):
    paris, action = protected["paris"], f"spdRuleDefAction.{index('db-out')}"
    tunnel, datagram = paris.snmp.get(action), Ends(LAN, SILENT, 4001, 5000).udp(bytes(1200))
    capped, wan = traffic_class(Limit=100, Guarantee=50_000), link("wan", 100_000)
    both = compound_action("doAll", capped, tunnel)
    paris.snmp.set(capped, wan, both, {action: both})
    try:
        with paris.capture("wan") as capture, cable(paris.host, "eth0") as lan:
            lan.send([datagram] * 120)

            def large():
                return [each.protocol for each in capture.packets() if len(each.payload) > 1200]

            def accounted():
                return len(large()) + paris.snmp.get(capped["LimitDrops"])

            eventually(lambda: accounted() == 120, "each packet to leave the queue or be dropped")
            passed = len(large())
            assert 60 <= passed < 120
            assert set(large()) == {IPPROTO_ESP}
        queue = paris.run(f"tc -s class show dev wan classid 4807:{16 * capped.key[0]:x}")
        assert f" {passed} pkt " in queue
    finally:
        paris.snmp.set({action: tunnel}, *(row.destroy() for row in (both, capped, wan)))


@pytest.mark.parametrize("kind", ["static"], indirect=True)
def test_a_guarantee_holds_in_the_tunnel_on_a_full_link(protected):
    paris, action = protected["paris"], f"spdRuleDefAction.{index('db-out')}"
    secret, other = (Ends(LAN, far, 4002, 5000).udp(bytes(1200)) for far in (SILENT, FAR))
    tunnel, calls, wan = paris.snmp.get(action), traffic_class(), link("wan", 800)
    both = compound_action("doAll", calls, tunnel)

    def overtakers():
        """How many of the other packets leave before the tunnel's last."""

        def order():
            large = (each for each in capture.packets() if len(each.payload) > 1200)
            return [each.protocol == IPPROTO_ESP for each in large]

        with paris.capture("wan") as capture, cable(paris.host, "eth0") as lan:
            lan.send([secret] * 20 + [other] * 20)
            eventually(lambda: len(order()) == 40, "the queues to empty")
            assert sum(order()) == 20
            return 20 - order()[::-1].index(True)

    paris.snmp.set(calls, wan, both, {action: both})
    try:
        eventually(lambda: overtakers() > 8, "an even share without a guarantee")
        paris.snmp.set({calls["Guarantee"]: 720})
        assert overtakers() <= 6
    finally:
        paris.snmp.set({action: tunnel}, *(row.destroy() for row in (both, calls, wan)))


def test_a_flood_through_the_tunnel_is_found_and_dropped_at_its_far_end(protected):
    paris, oslo, flooder = protected["paris"], protected["oslo"], "10.1.0.66"
    monitor, floods = rate_monitor(Threshold=10, Hold=120), rule("floods", FLOOD_SOURCE, DROP)
    rows = monitor, floods, member("policy-in", 1, floods)
    flow, burst = Flow(flooder, DATABASE, "udp/5000"), [Ends(flooder, SILENT, 9, 5000).udp()] * 20
    assert protected.probe(flow).replied
    oslo.snmp.set(*rows)
    try:
        with (
            foreign_rule(oslo.host, "filter", f"INPUT -d {SILENT} -j DROP"),
            cable(paris.host, "eth0") as lan,
        ):
            dropped = f"palisadeRulePackets.{index('floods')}"
            eventually(lambda: lan.send(burst) or oslo.snmp.get(dropped), "drops", timeout=60)
        barred, other = protected.probe(flow), protected.probe(Flow(LAN, DATABASE, "udp/5000"))
        assert (barred.delivered, barred.esp, barred.clear) == (False, {"paris"}, set())
        assert (other.verdict, other.replied) == ("esp", True)
    finally:
        oslo.snmp.set(*(row.destroy() for row in rows))


@pytest.mark.parametrize("kind", ["static"], indirect=True)
def test_how_the_packets_of_a_tunnel_are_counted(protected):
    paris, oslo = protected["paris"], protected["oslo"]
    rows = (f"palisadeRulePackets.{index(name)}" for name in ("db-in", "db-out"))
    counters = *rows, "palisadeUnprotectedDrops.0"
    datagram = Ends(LAN, SILENT, 4003, 5000).udp()
    totals = [*map(oslo.snmp.get, counters)]

    def rises(sender, expected):
        totals[:] = map(sum, zip(totals, expected, strict=True))
        sender.send([datagram] * 5)
        eventually(lambda: [*map(oslo.snmp.get, counters)] == totals, f"a rise of {expected}")

    with (
        foreign_rule(oslo.host, "filter", f"INPUT -d {SILENT} -j DROP"),
        cable(paris.host, "eth0") as lan,
        cable(protected.nodes["internet"], "oslo") as outside,
    ):
        rises(lan, [5, 5, 0])
        rises(outside, [5, 0, 5])
        oslo.ip(f"route add {SILENT} {oslo.run('ip route show default').removeprefix('default')}")
        try:
            rises(lan, [0, 0, 5])
        finally:
            oslo.ip(f"route del {SILENT}")
