"""The values of iptables' options. Each parser raises InvalidError for one that it cannot take."""

from palisade.errors import InvalidError
from palisade.importers.iptables.boxes import EVERYTHING, Numbers, numbers
from palisade.importers.notation import parse_network, parse_number, parse_ports, parse_protocol
from palisade.policy.addresses import Span

SYN, ACK = 2, 16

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


def addresses(text: str) -> Numbers:
    return Numbers.of(map(parse_network, text.split(",")))


def protocols(text: str) -> Numbers:
    if text.lower() in ("all", "0"):
        return EVERYTHING.protocols
    return numbers([parse_protocol(text)])


def ports(text: str) -> Numbers:
    return Numbers.of(Span(*parse_ports(item, ":")) for item in text.split(","))


def icmp_types(text: str, family: int) -> Numbers:
    if text.lower() == "any" or (family, text) == (4, "255"):
        return EVERYTHING.icmp_types
    kind, _, code = text.partition("/")
    number = parse_number(kind, _ICMP_TYPES[family], 255, "ICMP type")
    if code and any(number in pair for pair in ICMP_REPLIES[family].items()):
        raise InvalidError("a rule cannot ask for an ICMP code.", "Give the type alone.")
    return numbers([number])


def tcp_flags(text: str) -> int:
    flags = 0
    for name in text.split(","):
        flags |= parse_number(name, _TCP_FLAGS, -1, "TCP flag")
    return flags
