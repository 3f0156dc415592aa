"""Each check alone: what passes without it, what it does, and what it leaves as it was."""

import random
from socket import IPPROTO_DSTOPTS, IPPROTO_ICMP, IPPROTO_UDP

import pytest

from palisade_lab import Flow
from palisade_lab.crafted import ACK, DONT_FRAGMENT, FIN, RESERVED, RST, SYN, checksum
from palisade_lab.rows import ACCEPT, DROP, NORMALIZER_CHECKS, TRUE, any_of, match, normalize, rule

from ..support import IPV4, IPV6, enforce, passes, refused

FAMILIES = IPV4, IPV6
RECORD_ROUTE = bytes([7, 39, 4, *bytes(37)])


def udp(ends, **header):
    return ends.ip(IPPROTO_UDP, ends.datagram(b"data"), **header)


def damaged(packet):
    return packet[:-1] + bytes([packet[-1] ^ 1])


def after_a_hop(packet):
    if packet[0] >> 4 == 6:
        return packet[:7] + bytes([packet[7] - 1]) + packet[8:]
    start, size = packet[:8] + bytes([packet[8] - 1, packet[9]]), (packet[0] & 15) * 4
    return start + checksum(start + packet[12:size]) + packet[12:]


def switch_on(crossing, check, value=0):
    row = normalize(check, value)
    crossing.snmp.create(row)
    return lambda: crossing.snmp.get(row["Packets"])


def rewrites(v4, v6):
    """For each check, packets and what they become, before the hop is taken off."""
    ef_and_ecn, ecn = 0xB9, 0x01
    return {
        "minimumTtl": [(udp(each, ttl=3), udp(each, ttl=17)) for each in (v4, v6)],
        "clearDscp": [(udp(each, tos=ef_and_ecn), udp(each, tos=ecn)) for each in (v4, v6)],
        "clearDf": [(udp(v4, flags=DONT_FRAGMENT), udp(v4))],
        "clearReserved": [
            (udp(v4, flags=RESERVED), udp(v4)),
            *((each.tcp(SYN | 0x0F00), each.tcp(SYN | 0x0100)) for each in (v4, v6)),
        ],
        "removeOptions": [
            (udp(v4, options=options), udp(v4, options=b"\1" * len(options)))
            for options in (RECORD_ROUTE, bytes([0x9E, 4, 1, 2]))
        ],
    }


def refusals(v4, v6):
    both, echo = (v4, v6), b"\x08\0" + checksum(b"\x08\0ping") + b"ping"
    padding = bytes([IPPROTO_UDP, 0, 1, 4, 0, 0, 0, 0])
    return {
        "refuseOptions": [
            udp(v4, options=RECORD_ROUTE),
            v6.ip(IPPROTO_DSTOPTS, padding + v6.datagram(b"data")),
        ],
        "lengths": [
            *(e.ip(IPPROTO_UDP, e.datagram(b"data", size)) for e in both for size in (10, 14)),
            *(each.tcp(SYN, words=words) for each in both for words in (4, 6)),
        ],
        "checksums": [
            *(damaged(each.udp(b"odd" * 333)) for each in both),
            *(damaged(each.tcp(SYN, data=b"data")) for each in both),
            damaged(v4.ip(IPPROTO_ICMP, echo)),
        ],
        "tcpFlags": [
            each.tcp(flags)
            for each in both
            for flags in (0, FIN, SYN | FIN, SYN | RST, FIN | RST | ACK)
        ],
    }


def test_each_check_does_its_own_work_and_no_other(crossing):
    ends = [crossing.ends(family) for family in FAMILIES]
    fates = rewrites(*ends) | {
        check: [(packet, None) for packet in packets] for check, packets in refusals(*ends).items()
    }
    # Valid, or else rejected by connection tracking for another cause than a check's own.
    bystanders = [*(each.udp() for each in ends), *(e.tcp(RST, data=b"odd" * 99) for e in ends)]
    for check, own in fates.items():
        sent = [packet for packet, _ in own]
        assert len(crossing.inward(*sent)) == len(sent), f"the control for {check}"
        counter = switch_on(crossing, check)
        assert crossing.inward(*sent) == [after_a_hop(want) for _, want in own if want], check
        assert counter() == len(own), check

        others = bystanders + [
            packet
            for other, pairs in fates.items()
            for packet, _ in pairs
            if other != check
            and "Options" not in other
            and (check, other) != ("checksums", "lengths")
        ]
        assert crossing.inward(*others) == list(map(after_a_hop, others)), check
        assert counter() == len(own), check
        crossing.snmp.clear()


def test_fragments_leave_in_order_and_overlaps_not_at_all(crossing):
    def cut(family, *stretches):
        ends = crossing.ends(family)
        datagram = ends.datagram(bytes(range(184)))
        return [ends.fragment(datagram, first, end) for first, end in stretches]

    for family in FAMILIES:
        assert len(crossing.inward(*cut(family, (0, 96), (64, 192)))) == 2
    counter = switch_on(crossing, "fragments")
    for family in FAMILIES:
        assert crossing.inward(*cut(family, (0, 96), (64, 192))) == []
        first, second, third = cut(family, (0, 64), (64, 128), (128, 192))
        assert crossing.inward(third, first) == []
        data = [packet[-64:] for packet in crossing.inward(second)]
        assert data == [packet[-64:] for packet in (first, second, third)]
    assert counter() == 10


def test_a_length_is_that_of_the_whole_datagram(crossing):
    def halves(family, length=None):
        ends = crossing.ends(family)
        datagram = ends.datagram(bytes(120), length)
        return ends.fragment(datagram, 0, 64), ends.fragment(datagram, 64, 128)

    counter = switch_on(crossing, "lengths")
    for family in FAMILIES:
        assert len(crossing.inward(*halves(family))) == 2
        assert crossing.inward(*halves(family, length=64)) == []
    assert counter() == 2


def test_under_memory_pressure_only_fragments_are_lost(crossing):
    def whole():
        ends = crossing.ends(IPV4)
        datagram = ends.datagram(bytes(120))
        return [ends.fragment(datagram, 0, 64), ends.fragment(datagram, 64, 128)]

    switch_on(crossing, "fragments")
    assert len(crossing.inward(*whole())) == 2
    limit = "/proc/sys/net/ipv4/ipfrag_{}_thresh"
    usual = crossing.paris.read(limit.format("high"))
    crossing.paris.write(limit.format("low"), "16384")
    crossing.paris.write(limit.format("high"), "32768")
    try:
        crossing.inward(*(whole()[0] for _ in range(200)))
        assert crossing.inward(*whole()) == []
        assert passes(crossing.net, "tcp/80")
    finally:
        crossing.paris.write(limit.format("high"), usual)


def test_a_segment_beyond_the_window_is_dropped(crossing):
    def beyond(family):
        ends = crossing.connect(crossing.ends(family))
        assert crossing.inward(ends.tcp(ACK, 0, 0, b"within"))
        return crossing.inward(ends.tcp(ACK, 1 << 24, 0, b"beyond"))

    assert all(map(beyond, FAMILIES))
    counter = switch_on(crossing, "tcpWindow")
    assert not any(map(beyond, FAMILIES))
    assert counter() == 2


def test_a_retransmission_must_agree_with_the_first_copy_however_it_is_cut(crossing):
    rng = random.Random(1)
    stream, start = rng.randbytes(4000), -1500  # the sequence numbers wrap

    def send(ends, first, end, changed=None):
        data = bytes(o ^ (at == changed) for at, o in enumerate(stream[first:end], first))
        return bool(crossing.inward(ends.tcp(ACK, start + first, 0, data)))

    ends = crossing.connect(crossing.ends(IPV4), start)
    assert send(ends, 0, 100)
    assert send(ends, 0, 100, changed=50)

    counter, contradictions = switch_on(crossing, "retransmissions"), 0
    for family in FAMILIES:
        ends, seen = crossing.connect(crossing.ends(family), start), set()
        for _ in range(40):
            first = rng.randrange(len(stream) - 1)
            end = min(first + rng.choice([2, 9, 300, 1400]), len(stream))
            known = sorted(seen.intersection(range(first, end)))
            for changed in {*known[:1], *known[-1:]}:
                assert not send(ends, first, end, changed), (first, end, changed)
                contradictions += 1
            assert send(ends, first, end), (first, end)
            seen.update(range(first, end))
    assert counter() == contradictions > 40


def test_what_only_looks_like_a_contradiction_passes(crossing):
    counter = switch_on(crossing, "retransmissions")
    ends = crossing.connect(crossing.ends(IPV4), theirs=100)
    crossing.inward(damaged(ends.tcp(ACK, 0, 100, b"first")))
    assert crossing.inward(ends.tcp(ACK, 0, 100, b"first")), "after a damaged copy"

    keep_alive = ends.tcp(ACK, 4, 100, b"\0")
    assert not crossing.inward(keep_alive), "the server has yet to take that octet"
    assert crossing.outward(ends.back.tcp(ACK, 100, 5))
    assert crossing.inward(keep_alive)

    assert crossing.outward(ends.back.tcp(RST, 100))
    crossing.connect(ends, theirs=9000)
    assert crossing.inward(ends.tcp(ACK, 0, 9000, b"other")), "a new connection, on the same ports"
    assert counter() == 1


def test_with_every_check_on_ordinary_traffic_is_unharmed(crossing):
    # A rule still sees the code point that is then cleared.
    enforce(
        crossing.paris,
        rule("voice", any_of(*(match(Dscp=46, ipv6=each.ipv6) for each in FAMILIES)), ACCEPT),
        rule("other", any_of(*(match(service="udp/5060", ipv6=e.ipv6) for e in FAMILIES)), DROP),
        rule("rest", TRUE, ACCEPT),
        stateful=True,
    )
    rows = {check: normalize(check) for check in NORMALIZER_CHECKS}
    crossing.snmp.create(*rows.values())
    for family in FAMILIES:
        way = {"source": family.lan, "destination": family.far}
        assert passes(crossing.net, "udp/5060", dscp=46, **way)
        assert not passes(crossing.net, "udp/5060", **way)
        assert crossing.net.probe(Flow(family.lan, family.far, "udp/53", size=5000)).replied
        size = 20 << 20  # more than the retransmission check can hold
        assert crossing.net.transfer(Flow(family.lan, family.far, "tcp/80"), size).received == size
    counted = {check for check, row in rows.items() if crossing.snmp.get(row["Packets"])}
    assert counted == {"clearDscp", "clearDf", "fragments"}


def test_the_gateways_own_traffic_is_left_alone(crossing):
    enforce(crossing.paris, rule("all", TRUE, ACCEPT))
    rows = [normalize("minimumTtl", 255), normalize("clearDf"), normalize("clearDscp")]
    crossing.snmp.create(*rows)
    assert passes(crossing.net, "tcp/22", destination=IPV4.inside, dscp=46)
    assert [crossing.snmp.get(row["Packets"]) for row in rows] == [0, 0, 0]


@pytest.mark.parametrize(("check", "value"), [("minimumTtl", 256), ("lengths", 1)])
def test_a_value_that_a_check_cannot_use_is_refused(crossing, check, value):
    row = normalize(check, value)
    with refused("inconsistentValue", at=row["Value"]):
        crossing.snmp.create(row)


def test_a_check_that_the_kernel_is_set_not_to_make_is_refused(crossing):
    liberal = "/proc/sys/net/netfilter/nf_conntrack_tcp_be_liberal"
    crossing.paris.write(liberal, "1")
    try:
        with refused("inconsistentValue"):
            switch_on(crossing, "tcpWindow")
    finally:
        crossing.paris.write(liberal, "0")
    assert "tcp_be_liberal is 1. Set that to 0" in crossing.snmp.get("palisadeLastError.0")
