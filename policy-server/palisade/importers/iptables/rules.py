"""The options of one iptables rule, to the packets that it matches."""

import re
from collections import deque
from dataclasses import dataclass, field
from enum import Flag, auto

from palisade.errors import InvalidError, quote
from palisade.importers.iptables import values
from palisade.importers.iptables.boxes import EVERYTHING, Box, Numbers, members
from palisade.importers.iptables.dump import Line, Quoted
from palisade.importers.iptables.wiring import Wiring
from palisade.importers.source import Place
from palisade.policy.addresses import Span
from palisade.policy.ports import PROTOCOLS, WITH_PORTS

MAX_WORDS = 256
ICMP = {4: PROTOCOLS["icmp"], 6: PROTOCOLS["icmpv6"]}
_ADDRESS_TYPES = {
    "MULTICAST": Numbers.of(map(Span.parse, ("224.0.0.0/4", "ff00::/8"))),
    "BROADCAST": Numbers((Span.parse("255.255.255.255"),)),
}
BROADCAST = _ADDRESS_TYPES["MULTICAST"] | _ADDRESS_TYPES["BROADCAST"]
"""INPUT sees these too, though they are not the gateway's own."""

_SPELLINGS = {
    "-s": "--source --src",
    "-d": "--destination --dst",
    "-p": "--protocol",
    "-i": "--in-interface",
    "-o": "--out-interface",
    "-m": "--match",
    "-j": "--jump",
    "-g": "--goto",
    "-c": "--set-counters",
    "-f": "--fragment",
    "--sport": "--source-port --sports --source-ports",
    "--dport": "--destination-port --dports --destination-ports",
    "--ctstate": "--state",
    "--icmp-type": "--icmpv6-type",
}
_OPTIONS = {other: option for option, others in _SPELLINGS.items() for other in others.split()}
_ADDRESSES = {
    "-s": "sources",
    "--src-range": "sources",
    "-d": "destinations",
    "--dst-range": "destinations",
}
_PORTS = {"--sport": "source_ports", "--dport": "ports"}
_INTERFACES = {"-i": "inputs", "-o": "outputs"}
_READ_MODULES = {
    *("tcp", "udp", "sctp", "dccp", "udplite", "icmp", "icmp6", "icmpv6"),
    *("multiport", "iprange", "comment", "conntrack", "state", "addrtype"),
}
_RARE_HEADERS = {"rt", "hbh", "dst"}  # modules that match only if IPv6 has that extension
_OF_TARGETS = ("--log-", "--nflog-", "--ulog-", "--reject-with")
_OPTION = re.compile(r"!|-[A-Za-z46]|--[A-Za-z].*")


class Stage(Flag):
    """Which packets of a flow."""

    FIRST = auto()
    LATER = auto()


_BOTH = Stage.FIRST | Stage.LATER
_STATES = {"new": Stage.FIRST, "established": Stage.LATER}
_STRAY_STATES = {"invalid", "untracked"}  # which the agent always drops


@dataclass
class Rule:
    place: Place
    label: str  # its comment, or else its chain and position
    boxes: list[Box] = field(default_factory=lambda: [EVERYTHING])
    stages: Stage = _BOTH
    only_input: bool = False
    doubts: list[InvalidError] = field(default_factory=list)  # why it may match less than that
    finer: str = ""  # an option by which it tells the packets of one flow apart
    strays: bool = False  # it names packets that belong to no flow
    target: str = ""
    goto: bool = False


def parse(line: Line, label: str, family: int, wiring: Wiring) -> Rule:
    """Raises InvalidError if iptables could not have loaded it either."""
    if len(line.words) > MAX_WORDS:
        raise InvalidError(f"this rule has more than {MAX_WORDS} words.", "Divide it.")
    return _Parser(Rule(line.place, label), line.words, family, wiring).run()


class _Parser:
    def __init__(self, rule: Rule, words: list[str], family: int, wiring: Wiring) -> None:
        self._wiring = wiring
        self._rule = rule
        self._words = deque(words)
        self._family = family
        self._negated = False
        self._in_unread_module = False
        self._fields = EVERYTHING._asdict()
        self._either_port: Numbers | None = None

    def run(self) -> Rule:
        while self._words:
            self._negated = self._take_negation()
            word = self._value("!")
            if not _is_option(word):
                raise InvalidError(
                    f"{quote(word)} is not an option.", "Quote a value that has spaces in it."
                )
            option = _OPTIONS.get(word.lower(), word.lower())
            try:
                self._option(option)
            except _IncompleteError:
                raise
            except InvalidError as error:
                self._rule.doubts.append(error)
        self._rule.boxes = [box for box in self._boxes() if all(box)]
        return self._rule

    def _option(self, option: str) -> None:
        rule = self._rule
        match option:
            case "-j" | "-g":
                rule.target, rule.goto = self._value(option), option == "-g"
                self._in_unread_module = False
            case "-m":
                self._module(self._value(option).lower())
            case "-4" | "-6":
                self._only(_BOTH if option == f"-{self._family}" else Stage(0))
            case "-c":
                self._skip_values()
            case "--comment":
                rule.label = self._value(option).strip() or rule.label
            case "-p":
                self._narrow("protocols", values.protocols(self._operand(option)))
            case _ if option in _ADDRESSES:
                self._addresses(_ADDRESSES[option], self._operand(option))
            case _ if option in _PORTS:
                self._narrow(_PORTS[option], values.ports(self._operand(option)))
            case "--ports":
                self._ports_of_either_end(values.ports(self._operand(option)))
            case _ if option in _INTERFACES:
                self._interface(_INTERFACES[option], self._operand(option))
            case "--icmp-type":
                self._icmp_type(values.icmp_types(self._operand(option), self._family))
            case "--ctstate":
                self._states(set(self._operand(option).lower().split(",")))
            case "--syn":
                self._tcp_flags("FIN,SYN,RST,ACK", "SYN")
            case "--tcp-flags":
                self._tcp_flags(self._operand(option), self._value(option))
            case "--dst-type":
                self._address_type(self._operand(option).upper())
            case "-f":  # connection tracking joins fragments before any rule sees them
                self._only(Stage(0))
                rule.finer = rule.finer if self._negated else "fragment"
            case "--log-prefix" | "--nflog-prefix" | "--ulog-prefix":
                self._value(option)
            case _:
                self._skip_values()
                if not self._in_unread_module and not option.startswith(_OF_TARGETS):
                    raise _no_equal(quote(option))

    def _module(self, name: str) -> None:
        self._in_unread_module = name not in _READ_MODULES
        if name in _RARE_HEADERS:
            self._rule.stages, self._rule.finer = Stage(0), f"-m {name}"
        elif self._in_unread_module:
            raise _no_equal(quote(f"-m {name}"))

    def _addresses(self, side: str, text: str) -> None:
        found = values.addresses(text)
        if found.families != {self._family}:
            raise InvalidError(
                f"{quote(text)} is not IPv{self._family}, as this table is.", "Remove it."
            )
        self._narrow(side, found)

    def _ports_of_either_end(self, ports: Numbers) -> None:
        if self._negated:
            self._narrow("ports", ports)
            self._narrow("source_ports", ports)
        elif self._either_port is None:
            self._either_port = ports
        else:
            raise _no_equal('a second "--ports"')

    def _interface(self, side: str, pattern: str) -> None:
        self._narrow(side, self._wiring.matching(pattern, side, self._family))

    def _icmp_type(self, types: Numbers) -> None:
        self._narrow("icmp_types", types)
        pairs = values.ICMP_REPLIES[self._family].items()
        if not any(number in self._fields["icmp_types"] for pair in pairs for number in pair):
            self._rule.stages &= Stage.LATER
            self._rule.finer = "an ICMP type that begins no flow"

    def _states(self, states: set[str]) -> None:
        if unknown := states - {*_STATES, *_STRAY_STATES, "related"}:
            raise _no_equal(f"the state {quote(min(unknown).upper())}")
        self._only(Stage(sum(stage.value for name, stage in _STATES.items() if name in states)))
        if "related" in states and "established" not in states:
            self._rule.finer = "the state RELATED"
        self._rule.strays = not self._negated and not _STRAY_STATES.isdisjoint(states)

    def _tcp_flags(self, examined: str, wanted: str) -> None:
        mask, flags = values.tcp_flags(examined), values.tcp_flags(wanted)
        typical = {Stage.FIRST: values.SYN, Stage.LATER: values.ACK}
        self._only(Stage(sum(stage.value for stage, own in typical.items() if own & mask == flags)))
        if self._negated or flags != values.SYN or not mask & values.ACK:
            self._rule.finer = "TCP flags"

    def _address_type(self, kind: str) -> None:
        if kind in _ADDRESS_TYPES:
            self._narrow("destinations", _ADDRESS_TYPES[kind])
        elif kind == "LOCAL" and not self._negated:
            self._narrow("destinations", EVERYTHING.destinations - BROADCAST)
            self._rule.only_input = True
        else:
            raise _no_equal(f"the address type {quote(kind)}")

    def _narrow(self, name: str, wanted: Numbers) -> None:
        held = self._fields[name]
        if self._negated:
            self._fields[name] = held - wanted
        else:
            self._fields[name] = wanted if held is getattr(EVERYTHING, name) else held & wanted

    def _only(self, stages: Stage) -> None:
        self._rule.stages &= ~stages if self._negated else stages

    def _boxes(self) -> list[Box]:
        box, either = Box(**self._fields), self._either_port
        if either or (box.ports, box.source_ports) != (EVERYTHING.ports, EVERYTHING.source_ports):
            _require(box, WITH_PORTS, "ports", "-p tcp or -p udp")
        if box.icmp_types != EVERYTHING.icmp_types:
            _require(box, {ICMP[self._family]}, "an ICMP type", "-p icmp, or -p icmpv6 for IPv6")
        if either is None:
            return [box]
        return [
            box._replace(ports=box.ports & either),
            box._replace(source_ports=box.source_ports & either),
        ]

    def _take_negation(self) -> bool:
        found = bool(self._words) and self._words[0] == "!" and _is_option(self._words[0])
        if found:
            self._words.popleft()
        return found

    def _operand(self, option: str) -> str:
        """Before version 1.4.3, the "!" stood between an option and its value."""
        self._negated |= self._take_negation()
        return self._value(option)

    def _value(self, option: str) -> str:
        if not self._words:
            raise _IncompleteError(f"nothing follows {quote(option)}.", "Complete the rule.")
        return self._words.popleft()

    def _skip_values(self) -> None:
        while self._words and not _is_option(self._words[0]):
            self._words.popleft()


class _IncompleteError(InvalidError):
    pass


def _no_equal(what: str) -> InvalidError:
    return InvalidError(
        f"{what} has no equal in a policy.",
        "Rewrite the rule, or keep it in iptables beside Palisade and import the rest.",
    )


def _is_option(word: str) -> bool:
    return not isinstance(word, Quoted) and _OPTION.fullmatch(word) is not None


def _require(box: Box, protocols: frozenset[int] | set[int], what: str, mend: str) -> None:
    found = members(box.protocols)
    if len(found) != 1 or found[0] not in protocols:
        raise InvalidError(f"this rule has {what}, but not their protocol.", f"Add {mend}.")
