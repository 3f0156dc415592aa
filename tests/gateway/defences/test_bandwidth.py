import time

import pytest

from palisade_lab import Flow, eventually
from palisade_lab.crafted import ACK, FIN, SYN, Ends
from palisade_lab.gateway import MANAGER
from palisade_lab.rows import (
    ACCEPT,
    DROP,
    TRUE,
    bind,
    group,
    link,
    match,
    rule,
    syn_budget,
    traffic_class,
)

from ..support import FAR, IPV4, IPV6, LAN, await_value, enforce, foreign_rule, passes, refused
from .conftest import SILENT_PORT

SIZE = 1200
VOICE, BULK, OTHER = 5060, 873, 7
BUSY = "exec nft -i >/dev/null < <(yes 'add chain ip busy again')"


def datagram(port, source=LAN, destination=FAR):
    return Ends(source, destination, SILENT_PORT, port).udp(bytes(SIZE))


def classify(crossing, ipv6=False, **classes):
    ports = {"voice": VOICE, "bulk": BULK}
    rules = (
        rule(name, match(service=f"udp/{ports[name]}", ipv6=ipv6), action)
        for name, action in classes.items()
    )
    enforce(crossing.paris, *rules, rule("rest", TRUE, ACCEPT), stateful=True)


def has_queues(crossing, interface="wan"):
    return "htb" in crossing.paris.run(f"tc qdisc show dev {interface}")


def ports_through(crossing, packets, drops):
    """In the order of arrival, once each has arrived or is in one of the counters of drops."""
    before = sum(map(crossing.snmp.get, drops))
    arrived = crossing.outward(*packets)
    missing = len(packets) - (sum(map(crossing.snmp.get, drops)) - before)
    eventually(lambda: arrived.extend(crossing.outside.receive()) or len(arrived) >= missing, "all")
    assert len(arrived) == missing
    return [int.from_bytes(packet[22:24]) for packet in arrived]


@pytest.mark.parametrize("family", [IPV4, IPV6], ids=["ipv4", "ipv6"])
def test_a_limit_holds_for_its_rule_alone_and_for_each_way(crossing, family):
    classify(crossing, family.ipv6, bulk=(capped := traffic_class(Limit=80)))
    ends = Ends(family.lan, family.far, SILENT_PORT, BULK)
    there, back = ends.udp(bytes(SIZE)), ends.back.udp(bytes(SIZE))
    started = time.monotonic()
    passed = [len(crossing.outward(*[there] * 200)), len(crossing.inward(*[back] * 200))]
    burst, since = 10_000 + 65_536, 10_000 * (time.monotonic() - started)
    assert all(burst // len(there) <= each <= (burst + since) / len(there) for each in passed)
    assert crossing.snmp.get(capped["Packets"]) == 400
    assert crossing.snmp.get(capped["LimitDrops"]) == 400 - sum(passed)

    assert len(crossing.outward(*[datagram(OTHER, family.lan, family.far)] * 200)) == 200
    for ends in (family.outside, family.far), (family.far, family.outside):
        assert passes(crossing.net, f"udp/{BULK}", *ends, size=SIZE), "the gateway's own"
    assert crossing.snmp.get(capped["Packets"]) == 400
    crossing.snmp.set({capped["Limit"]: 0})
    assert len(crossing.outward(*[there] * 200)) == 200


def test_a_class_picks_no_band_of_another_qdisc(crossing):
    classes = {"voice": traffic_class(Limit=8000), "bulk": traffic_class(Limit=8000)}
    classify(crossing, **classes)
    neutral = ", ".join(f"4807:{minor:x}" for minor in range(0, 1 << 14, 16))
    chain = f"type filter hook postrouting priority 0; meta priority {{ {neutral} }} drop"
    crossing.paris.run("nft -f -", f"table ip bands {{ chain out {{ {chain}; }}; }}")
    try:
        arrived = crossing.outward(*map(datagram, (VOICE, BULK, OTHER)))
    finally:
        crossing.paris.run("nft delete table ip bands")
    assert [int.from_bytes(packet[22:24]) for packet in arrived] == [OTHER]


def test_a_guarantee_decides_who_gets_a_full_link(crossing):
    voice, bulk, wan = traffic_class(), traffic_class(), link("wan", 1000)
    classify(crossing, voice=voice, bulk=bulk)
    crossing.snmp.create(wan)
    drops = [voice["QueueDrops"], bulk["QueueDrops"], wan["OtherDrops"]]

    def share():
        packets = [datagram(port) for port in (VOICE, BULK, OTHER)] * 30
        return ports_through(crossing, packets, drops)[10:30].count(VOICE) / 20

    assert share() <= 0.5
    crossing.snmp.set({voice["Guarantee"]: 800})
    assert share() >= 0.75

    crossing.snmp.set({wan["Rate"]: 4000})
    packets = [datagram(BULK), datagram(OTHER)] * 500 + [datagram(VOICE)] * 30
    assert ports_through(crossing, packets, drops).count(VOICE) == 30
    assert [crossing.snmp.get(each) > 0 for each in drops] == [False, True, True]


def test_a_full_link_still_carries_snmp_and_ike(crossing):
    links = link("mgmt", 64), link("wan", 64)
    classify(crossing, bulk=(greedy := traffic_class(Guarantee=60)))
    crossing.snmp.create(*links)
    flood = (datagram(port, LAN, far) for port in (BULK, OTHER) for far in (MANAGER, FAR))
    crossing.inside.send([*flood] * 100)
    assert not passes(crossing.net, "udp/500", size=SIZE)
    assert passes(crossing.net, "udp/500", IPV4.outside)
    assert crossing.snmp.get(greedy["QueueDrops"]) > 0
    for each in links:
        assert crossing.snmp.get(each["OtherDrops"]) > 0
        assert crossing.snmp.get(each["OwnDrops"]) == 0
    assert "backlog 0b" not in crossing.paris.run("tc -s qdisc show dev mgmt root")


@pytest.mark.parametrize("family", [IPV4, IPV6], ids=["ipv4", "ipv6"])
def test_answers_to_a_flood_stay_out_of_the_gateways_own_queue(crossing, family):
    classify(crossing)
    crossing.snmp.create(wan := link("wan", 64), budget := syn_budget(1, Proxy=True))
    syns = [crossing.ends(family).tcp(SYN) for _ in range(2000)]
    ping = Ends(family.far, family.outside, 1, 1).echo(bytes(SIZE))
    dropped = 0
    for flood in syns, [ping] * 100:
        crossing.outside.send(flood)
        assert crossing.snmp.get(wan["OwnDrops"]) == 0
        assert dropped < (dropped := crossing.snmp.get(wan["OtherDrops"]))
    assert crossing.snmp.get(budget["Proxied"]) > 0
    assert passes(crossing.net, "tcp/22", family.far, family.outside)


def test_tcp_gets_through_a_limit_and_a_link(crossing):
    capped = traffic_class(Limit=8000, Guarantee=1000)
    enforce(crossing.paris, rule("all", TRUE, capped), stateful=True)
    crossing.snmp.create(link("wan", 100_000))
    assert crossing.net.transfer(Flow(LAN, FAR, "tcp/80"), 1_500_000).received == 1_500_000
    assert crossing.snmp.get(capped["LimitDrops"]) > 0


def test_queues_follow_their_interface_and_spare_another_programs(crossing):
    paris, late = crossing.paris, link("late", 1000)
    crossing.snmp.create(late, spare := traffic_class())
    paris.ip("link add late type veth peer name later")
    try:
        eventually(lambda: has_queues(crossing, "late"), "queues on the new interface")
        paris.run("tc qdisc del dev late root")
        eventually(lambda: has_queues(crossing, "late"), "the repair")
        assert paris.run("tc class show dev late").count("leaf") == 3
        crossing.snmp.set(spare.destroy())
        assert paris.run("tc class show dev late").count("leaf") == 2
        crossing.snmp.set(late.destroy())
        assert (has_queues(crossing, "late"), paris.run("nft list tables inet")) == (False, "")

        paris.run("tc qdisc add dev late root handle 1: pfifo")
        with refused("commitFailed"):
            crossing.snmp.set(late, link("wan", 1000))
        assert "late has a root qdisc" in crossing.snmp.get("palisadeLastError.0")
        assert "pfifo 1:" in paris.run("tc qdisc show dev late")
        assert not has_queues(crossing)
    finally:
        paris.ip("link delete late")


def test_a_link_that_another_program_takes_is_a_fault_and_spoils_nothing_else(crossing):
    def table():
        return crossing.paris.run("nft --handle --stateless list table inet palisade-bandwidth")

    snmp, wan = crossing.snmp, link("wan", 1000)
    classify(crossing, bulk=traffic_class(Limit=8))
    snmp.create(wan)
    assert 0 < len(crossing.outward(*[datagram(BULK)] * 100)) < 100
    before = table()
    crossing.paris.run("tc qdisc replace dev wan root handle 1: pfifo")
    try:
        eventually(lambda: "wan has a root qdisc" in snmp.get("palisadeFault.0"), "the fault")
        assert table() == before
        assert len(crossing.outward(*[datagram(BULK)] * 100)) < 40, "the bucket stays empty"

        snmp.create(traffic_class(Limit=16), link("lan", 1000))
        assert has_queues(crossing, "lan")
        with refused("commitFailed"):
            snmp.set({wan["Rate"]: 2000})
        assert "wan has a root qdisc" in snmp.get("palisadeFault.0")
        snmp.set(wan.destroy())
        await_value(crossing.paris, "palisadeFault.0", "")
    finally:
        crossing.paris.run("tc qdisc del dev wan root")


def test_a_link_has_queues_for_as_many_classes_as_may_be_active(crossing):
    for _ in range(16):
        crossing.snmp.set(*(traffic_class(Limit=8) for _ in range(32)))
    crossing.snmp.create(link("wan", 1000))
    assert crossing.paris.run("tc class show dev wan").count("leaf") == 512 + 2
    with refused("resourceUnavailable"):
        crossing.snmp.set(traffic_class())


def test_another_programs_transactions_cut_no_reading_short(crossing):
    ports = range(1000, 1012)
    rules = (rule(f"r{n}", match(service=f"udp/{n}"), traffic_class(Limit=8000)) for n in ports)
    enforce(crossing.paris, *rules)
    assert len(crossing.outward(*map(datagram, ports))) == len(ports)
    repairs = crossing.snmp.get("palisadeRepairs.0")

    crossing.paris.run("nft add table ip busy")
    busy = crossing.paris.start("busy", ["bash", "-c", BUSY])
    try:
        eventually(lambda: "chain" in crossing.paris.run("nft list table ip busy"), "its start")
        for _ in range(3):
            assert list(crossing.snmp.walk("palisadeBandwidthPackets").values()) == [1] * len(ports)
        assert busy.running
    finally:
        busy.kill()
        crossing.paris.run("nft delete table ip busy")
    assert crossing.snmp.get("palisadeRepairs.0") == repairs


def test_a_release_frees_the_links_though_rules_name_classes(crossing):
    classify(crossing, bulk=traffic_class(Limit=8))
    crossing.snmp.create(link("wan", 64))
    assert has_queues(crossing)
    crossing.snmp.set({"palisadeRelease.0": "release"})
    assert len(crossing.outward(*[datagram(BULK)] * 200)) == 200


def test_each_packet_is_counted_once(crossing):
    def counts():
        named = {each.name: each["palisadeRulePackets"] for each in rules}
        named |= {"default": "palisadeDefaultDrops.0", "untracked": "palisadeUntrackedDrops.0"}
        found = {name: crossing.snmp.get(instance) for name, instance in named.items()}
        for row in crossing.snmp.table("palisadeExemptionTable").values():
            found[row["palisadeExemptionDescription"]] = row["palisadeExemptionPackets"]
        return found

    rules = (
        rule("bulk", match(service=f"udp/{BULK}"), traffic_class(Limit=8)),
        rule("voice", match(service=f"udp/{VOICE}"), ACCEPT),
        rule("barred", match(service=f"udp/{OTHER}"), DROP),
    )
    crossing.snmp.create(bind(group("main", *rules), stateful=True))
    before = counts()
    sent = {BULK: 100, VOICE: 20, OTHER: 7, 1: 5}
    with foreign_rule(crossing.paris, "filter", "INPUT -p udp --dport 68 -j DROP"):  # no refusal
        crossing.outward(
            *(datagram(port) for port, count in sent.items() for _ in range(count)),
            *[Ends(LAN, FAR, SILENT_PORT, 80).tcp(SYN | FIN | ACK)] * 3,
            *[Ends(LAN, IPV4.inside, 67, 68).udp()] * 2,
        )
    risen = {name: count - before[name] for name, count in counts().items() if count > before[name]}
    assert risen.pop(f"SNMP (UDP port 161) with {MANAGER}/32") > 0
    risen.pop("IPv6 neighbour discovery, router advertisements and MLD", None)
    assert risen == {
        "bulk": 100,
        "voice": 20,
        "barred": 7,
        "default": 5,
        "untracked": 3,
        "The gateway's DHCP client": 2,
    }
