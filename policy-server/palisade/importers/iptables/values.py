"""The values of iptables' options. Each parser raises InvalidError for one that it cannot take."""

import re
from collections.abc import Mapping

from palisade.errors import InvalidError, quote
from palisade.importers.iptables.boxes import EVERYTHING, Numbers, numbers
from palisade.importers.notation import parse_network
from palisade.policy.addresses import Span
from palisade.policy.ports import LAST_PORT, PROTOCOLS

SYN, ACK = 2, 16

_PROTOCOLS = PROTOCOLS | {
    "ipencap": 4,
    "egp": 8,
    "ipv6": 41,
    "rsvp": 46,
    "ipv6-icmp": 58,
    "icmp6": 58,
    "eigrp": 88,
    "ipip": 94,
    "pim": 103,
    "ipcomp": 108,
    "l2tp": 115,
    "mh": 135,
    "mobility-header": 135,
}
# iptables-save prints numbers. These are for files that were written by hand.
_PORTS = {
    "ftp": 21,
    "ssh": 22,
    "telnet": 23,
    "smtp": 25,
    "domain": 53,
    "bootps": 67,
    "bootpc": 68,
    "http": 80,
    "www": 80,
    "pop3": 110,
    "ntp": 123,
    "imap": 143,
    "snmp": 161,
    "bgp": 179,
    "ldap": 389,
    "https": 443,
    "isakmp": 500,
    "submission": 587,
    "imaps": 993,
    "pop3s": 995,
}
_ICMP_TYPES = {
    4: {
        "echo-reply": 0,
        "destination-unreachable": 3,
        "fragmentation-needed": 3,
        "port-unreachable": 3,
        "source-quench": 4,
        "redirect": 5,
        "echo-request": 8,
        "ping": 8,
        "time-exceeded": 11,
        "parameter-problem": 12,
        "timestamp-request": 13,
        "timestamp-reply": 14,
    },
    6: {
        "destination-unreachable": 1,
        "packet-too-big": 2,
        "time-exceeded": 3,
        "parameter-problem": 4,
        "echo-request": 128,
        "ping": 128,
        "echo-reply": 129,
        "router-solicitation": 133,
        "router-advertisement": 134,
        "neighbour-solicitation": 135,
        "neighbor-solicitation": 135,
        "neighbour-advertisement": 136,
        "neighbor-advertisement": 136,
    },
}
ICMP_REPLIES = {4: {8: 0, 13: 14, 15: 16, 17: 18}, 6: {128: 129, 139: 140}}
"""The types that can begin a flow, and those that answer them."""

_TCP_FLAGS = {"none": 0, "fin": 1, "syn": SYN, "rst": 4, "psh": 8, "ack": ACK, "urg": 32, "all": 63}
_DECIMAL = re.compile("0|[1-9][0-9]{0,4}")  # iptables takes a leading zero for octal


def addresses(text: str) -> Numbers:
    return Numbers.of(map(parse_network, text.split(",")))


def protocols(text: str) -> Numbers:
    if text.lower() in ("all", "0"):
        return EVERYTHING.protocols
    return numbers([_number(text, _PROTOCOLS, 254, "protocol")])


def ports(text: str) -> Numbers:
    spans = []
    for item in text.split(","):
        first, colon, last = item.partition(":")
        ends = (first or "0", last or str(LAST_PORT)) if colon else (first, first)
        span = Span(*(_number(end, _PORTS, LAST_PORT, "port") for end in ends))
        if span.first > span.last:
            raise InvalidError(f"{quote(item)} ends before it starts.", "Turn it round.")
        spans.append(span)
    return Numbers.of(spans)


def icmp_types(text: str, family: int) -> Numbers:
    if text.lower() == "any" or (family, text) == (4, "255"):
        return EVERYTHING.icmp_types
    kind, _, code = text.partition("/")
    number = _number(kind, _ICMP_TYPES[family], 255, "ICMP type")
    if code and any(number in pair for pair in ICMP_REPLIES[family].items()):
        raise InvalidError("a rule cannot ask for an ICMP code.", "Give the type alone.")
    return numbers([number])


def tcp_flags(text: str) -> int:
    flags = 0
    for name in text.split(","):
        flags |= _number(name, _TCP_FLAGS, -1, "TCP flag")
    return flags


def _number(text: str, names: Mapping[str, int], largest: int, kind: str) -> int:
    if _DECIMAL.fullmatch(text) and int(text) <= largest:
        return int(text)
    if text.lower() not in names:
        raise InvalidError(
            f"{quote(text)} is not a known {kind}.", "Write it as iptables-save does."
        )
    return names[text.lower()]
