import pytest

from palisade_lab import Flow, eventually
from palisade_lab.crafted import SYN, Ends
from palisade_lab.gateway import MANAGER
from palisade_lab.rows import (
    ACCEPT,
    DROP,
    FLOOD_SOURCE,
    FLOOD_VICTIM,
    TRUE,
    index,
    rate_monitor,
    rule,
)
from palisade_lab.traps import TrapSink

from ..support import IPV4, IPV6, await_value, enforce, passes
from .conftest import SILENT_PORT

FLOODERS = {IPV4: "172.16.0.66", IPV6: "2001:db8:ffff:1::66"}
VICTIMS = {IPV4: "10.1.0.77", IPV6: "2001:db8:1::77"}
ROOTS = 8  # KiB
LONG = 120


def host(address):
    return f"{address}/{128 if ':' in address else 32}"


def datagram(source, destination):
    return Ends(source, destination, SILENT_PORT, SILENT_PORT).udp()


def states(crossing):
    found = crossing.snmp.walk("palisadeRateTopState").items()
    return {bytes(map(int, name.split(".")[2:])).decode(): state for name, state in found}


def flood(crossing, packets, until):
    """Sends them again and again, until the table of top prefixes has these states."""

    def found():
        crossing.outside.send(packets)
        return until.items() <= states(crossing).items()

    eventually(found, f"{until}")


def drop(crossing, test):
    enforce(crossing.paris, rule("floods", test, DROP), rule("rest", TRUE, ACCEPT), stateful=True)


@pytest.mark.parametrize("family", [IPV4, IPV6], ids=["ipv4", "ipv6"])
def test_a_floods_source_is_dropped_and_its_busy_neighbour_is_not(crossing, family):
    flooder, victim = FLOODERS[family], VICTIMS[family]
    neighbour = flooder[:-1] + "7"
    answered = Ends(neighbour, family.lan, 4000, 81).tcp(SYN)  # by a reset
    drop(crossing, FLOOD_SOURCE)
    crossing.snmp.create(monitor := rate_monitor(Threshold=50, Hold=LONG))
    assert passes(crossing.net, "tcp/80", flooder, family.lan)

    found = {host(flooder): "source", host(victim): "victim", host(neighbour): "balanced"}
    flood(crossing, [datagram(flooder, victim), answered] * 50, found)
    assert not passes(crossing.net, "tcp/80", flooder, family.lan)
    assert passes(crossing.net, "tcp/22", flooder, family.outside), "the gateway's own"
    assert passes(crossing.net, "tcp/80", neighbour, family.lan)
    assert passes(crossing.net, "tcp/80", family.far, victim)
    assert crossing.snmp.get(monitor["Floods"]) >= 2

    before = crossing.snmp.get(monitor["Packets"])
    assert not crossing.inward(*[datagram(flooder, victim)] * 30)
    assert crossing.snmp.get(monitor["Packets"]) == before + 30, "it counts what the rules drop"
    crossing.snmp.set({monitor.status: "notInService"})
    assert states(crossing) == {}
    assert passes(crossing.net, "tcp/80", flooder, family.lan)


def test_a_bulk_upload_is_no_flood_though_its_acks_are_sparse(crossing):
    def surveyed():
        assert upload.transfer(1_000_000, 20).received >= 1_000_000
        rates.add(crossing.snmp.get(f"palisadeRateTopSent.{sender}"))
        return len(rates - {None}) > 2

    def condemned():
        upload.transfer(1_000_000, 0.5)
        return crossing.snmp.get(f"palisadeRateTopState.{sender}") == "source"

    sender, rates = index(host(IPV4.lan)), set()
    drop(crossing, FLOOD_SOURCE)
    crossing.snmp.create(monitor := rate_monitor(Threshold=200))
    crossing.paris.host.ip("link set eth0 gso_max_segs 1")  # segments, as on a wire
    try:
        with crossing.net.converse(Flow(IPV4.lan, IPV4.far, "tcp/80")) as upload:
            eventually(surveyed, "three surveys")
            assert states(crossing)[host(IPV4.lan)] == "balanced"
            assert crossing.snmp.get("palisadeRulePackets." + index("floods")) == 0
            crossing.snmp.set({monitor["Ratio"]: 5})
            eventually(condemned, "a flood under a low ratio")
    finally:
        crossing.paris.host.ip("link set eth0 gso_max_segs 65535")


def test_forged_sources_fill_the_tree_but_hide_nothing(crossing):
    flooder, victim = FLOODERS[IPV4], VICTIMS[IPV4]
    forged = [
        datagram(f"172.{17 + n // 25}.{n % 25}.{last}", victim)
        for n in range(50)
        for last in range(1, 11)
    ]
    drop(crossing, FLOOD_VICTIM)
    crossing.snmp.create(monitor := rate_monitor(Threshold=10, Memory=128, Hold=LONG))
    flood(crossing, forged, {host(victim): "victim"})
    assert crossing.snmp.get(monitor["MemoryUsed"]) == 128
    assert not passes(crossing.net, "tcp/80", IPV4.far, victim)
    assert passes(crossing.net, "tcp/80", IPV4.inside, victim), "the gateway's own"
    assert passes(crossing.net, "tcp/80", IPV4.far, IPV4.lan)

    flood(crossing, forged + [datagram(flooder, victim)] * 50, {host(flooder): "source"})
    assert crossing.snmp.get(monitor["MemoryUsed"]) <= 128


def test_a_flood_from_everywhere_condemns_no_wide_prefix(crossing):
    scattered = [datagram(f"100.{n}.0.1", VICTIMS[IPV4]) for n in range(256)]
    crossing.snmp.create(rate_monitor(Threshold=200))
    flood(crossing, scattered, {host(VICTIMS[IPV4]): "victim", "100.0.0.0/8": "wide"})
    assert "source" not in states(crossing).values()


def test_a_flood_is_told_once_and_forgotten_when_it_ends(crossing):
    sink, flooder = TrapSink(crossing.net, crossing.paris), FLOODERS[IPV4]
    drop(crossing, FLOOD_SOURCE)
    crossing.snmp.create(monitor := rate_monitor(Threshold=100, Hold=2))
    flood(crossing, [datagram(flooder, IPV4.lan)] * 60, {host(flooder): "source"})
    told = sink.expect("palisadeRateMonitorFlood", palisadeRateTopState="source").objects
    assert (told["palisadeRateTopSent"] >= 100, told["palisadeRateTopReceived"]) == (True, 0)
    assert not crossing.inward(datagram(flooder, IPV4.lan))

    await_value(crossing.paris, f"palisadeRateTopState.{index(host(flooder))}", None)
    assert crossing.inward(datagram(flooder, IPV4.lan))
    await_value(crossing.paris, monitor["MemoryUsed"], ROOTS)
    assert len(sink.received("palisadeRateMonitorFlood", palisadeRateTopState="source")) == 1


def test_nothing_is_forwarded_in_the_gateways_name(crossing):
    """No filter would match it."""
    forged = [
        datagram(own, each.lan) for each in (IPV4, IPV6) for own in (each.inside, each.outside)
    ]
    honest = [datagram(each.far, each.lan) for each in (IPV4, IPV6)]
    assert len(crossing.inward(*forged)) == 2, "the kernel refuses only IPv4's"
    crossing.snmp.create(rate_monitor())
    assert crossing.inward(*forged) == []
    assert len(crossing.inward(*honest)) == 2


def test_a_flood_in_the_managers_name_does_not_cut_it_off(crossing):
    drop(crossing, FLOOD_SOURCE)
    crossing.snmp.create(rate_monitor(Threshold=50, Hold=LONG))
    flood(crossing, [datagram(MANAGER, IPV4.lan)] * 50, {host(MANAGER): "source"})
    assert not crossing.inward(datagram(MANAGER, IPV4.lan))
    assert crossing.snmp.get("palisadeFault.0") == ""
