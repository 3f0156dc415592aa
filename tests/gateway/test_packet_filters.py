"""Filters that look into the packet: at an offset, and at the IP security option."""

import json
import operator
import sys
from typing import NamedTuple

from palisade_lab import eventually
from palisade_lab.rows import ACCEPT, Not, all_of, ipso_filter, match, offset_filter, rule

from .support import IPV4, IPV6, enforce, passes, refused

COMPARISONS = {
    "equal": operator.eq,
    "notEqual": operator.ne,
    "arithmeticLess": operator.lt,
    "arithmeticGreaterOrEqual": operator.ge,
    "arithmeticGreater": operator.gt,
    "arithmeticLessOrEqual": operator.le,
}
TOP_SECRET, SECRET = 0x3D, 0x5A
GENSER, SCI, DOE = 0x80, 0x20, 0x08
NOP, ROUTER_ALERT, RECORD_ROUTE = b"\x01", b"\x94\x04\0\0", b"\x07\x0b\x04" + bytes(8)
LAST_PORT = 9

# One CPU keeps the datagrams in order.
SEND = """
import json, os, socket, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
address, datagrams = json.load(sys.stdin)
for source_port, port, payload, options in datagrams:
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, 2) as sender:
        sender.bind(("", source_port))
        if options:
            sender.setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, bytes.fromhex(options))
        sender.sendto(bytes.fromhex(payload), (address, port))
"""


class Datagram(NamedTuple):
    port: int
    payload: bytes = b""
    options: bytes = b""
    source_port: int = 0


def accept_by_port(paris, family, tests):
    """Each filter decides for one destination port."""

    def port(number):
        return match(service=f"udp/{number}", ipv6=family.ipv6)

    rules = [rule(f"port-{n}", all_of(port(n), test), ACCEPT) for n, test in tests.items()]
    enforce(paris, *rules, rule("last", port(LAST_PORT), ACCEPT))


def forwarded(paris, family, datagrams):
    sent = {(each.source_port or 1000 + n, each.port): each for n, each in enumerate(datagrams)}
    batch = [(*ports, each.payload.hex(), each.options.hex()) for ports, each in sent.items()]
    with paris.capture("wan") as capture:
        work = json.dumps([family.far, [*batch, (LAST_PORT, LAST_PORT, "", "")]])
        paris.host.run([sys.executable, "-c", SEND], stdin=work)
        eventually(
            lambda: any(LAST_PORT in each.ports for each in capture.packets()), "the last datagram"
        )
        return {sent[each.ports] for each in capture.packets() if each.ports in sent}


def near_misses(value):
    """Payloads that differ first at either edge of a word, and then the other way; and others."""
    yield from (value, value + b"\xff", value[:-1], b"\xff" * (len(value) - 1), bytes(len(value)))
    for place in {0, 3, 4, len(value) // 2, len(value) - 1} & set(range(len(value))):
        for step, rest in (-1, b"\xff"), (1, b"\0"):
            changed = value[:place] + bytes([(value[place] + step) % 256])
            yield changed.ljust(len(value), rest)


def check_comparisons(paris, family, cases):
    start = (48 if family.ipv6 else 28) + 1
    cases = dict(enumerate(cases, 100))
    accept_by_port(paris, family, {n: offset_filter(start, *case) for n, case in cases.items()})
    datagrams, expected = [], set()
    for port, (comparison, value) in cases.items():
        for payload in near_misses(value):
            datagrams.append(Datagram(port, b"?" + payload))
            if len(payload) >= len(value) and COMPARISONS[comparison](value, payload[: len(value)]):
                expected.add(datagrams[-1])
    assert set() < expected < set(datagrams)
    assert forwarded(paris, family, datagrams) == expected


def test_an_offset_filter_has_the_rows_value_on_the_left(paris, family):
    values = [b"\x80", b"\0\0", b"\x7f\0\x80", b"\xff" * 4, b"\0\0\0\0\x80\xff\xff\xff\xff\x01\x02"]
    check_comparisons(paris, family, [(each, value) for each in COMPARISONS for value in values])


def test_an_offset_filter_takes_1024_octets(paris, family):
    value = bytes(1 + n % 251 for n in range(1024))
    check_comparisons(paris, family, [(each, value) for each in COMPARISONS])


def test_an_offset_counts_from_the_ip_header_in_either_family(site, paris):
    enforce(paris, rule("six", version := offset_filter(0, "equal", b"\x60"), ACCEPT))

    def families():
        return [each for each in (IPV4, IPV6) if passes(site, "udp/1", each.lan, each.far)]

    assert families() == [IPV6]
    paris.snmp.set({version["Type"]: "arithmeticGreater"})
    assert families() == [IPV4]
    paris.snmp.set({version["Type"]: "arithmeticLessOrEqual", version["Value"]: b"\0"})
    assert families() == [IPV4, IPV6]
    for beyond in 2000, 65535:
        paris.snmp.set({version["Offset"]: beyond})
        assert families() == []


def label(classification, *authorities):
    return bytes([130, 3 + len(authorities), classification, *authorities])


def test_an_ipso_filter_finds_the_label_among_other_options(paris):
    tests = {
        100: ipso_filter(Classification="topSecret"),
        101: ipso_filter(ProtectionAuth="genser"),
        102: ipso_filter(Classification="secret", ProtectionAuth="doe"),
        103: ipso_filter(),
        104: Not(ipso_filter(Classification="topSecret")),
    }
    accepted_at = {
        b"": {104},
        label(TOP_SECRET): {100, 103},
        label(TOP_SECRET, GENSER | DOE): {100, 101, 103},
        label(SECRET, SCI | DOE): {102, 103, 104},
        label(SECRET, SCI | 1, GENSER | DOE): {103, 104},
        label(SECRET) + ROUTER_ALERT: {103, 104},  # whose type would pass for GENSER
        b"\x85\x06" + label(TOP_SECRET, GENSER): {104},  # the data of another option
    }
    accept_by_port(paris, IPV4, tests)
    datagrams, expected = [], set()
    for before in b"", NOP, RECORD_ROUTE + NOP + b"\x88\x04\0\0", NOP * 8:
        for options, ports in accepted_at.items():
            datagrams += [Datagram(port, options=before + options) for port in tests]
            expected |= {Datagram(port, options=before + options) for port in ports}
    assert forwarded(paris, IPV4, datagrams) == expected


def test_an_ipso_filter_does_not_take_the_payload_for_a_label(paris):
    lookalike = label(TOP_SECRET, GENSER)
    source_port, port = int.from_bytes(lookalike[:2]), int.from_bytes(lookalike[2:])
    accept_by_port(paris, IPV4, {port: ipso_filter(Classification="topSecret")})
    labelled = Datagram(port, options=lookalike)
    assert forwarded(paris, IPV4, [Datagram(port, source_port=source_port), labelled]) == {labelled}


def test_an_ipso_filter_needs_the_columns_that_its_type_names(snmp):
    snmp.create(row := ipso_filter(Classification="secret"))
    assert snmp.get(row["ProtectionAuth"]) is None
    with refused("inconsistentValue"):
        snmp.set({row["Type"]: b"\xc0", row.status: "active"})
    with refused("inconsistentValue"):
        snmp.set({row["Type"]: b"\xc0"})
    snmp.set({row["Type"]: b"\xc0", row["ProtectionAuth"]: "genser"})
    assert snmp.get(row.status) == "active"
