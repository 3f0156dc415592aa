"""The normalizer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from palisade.errors import listing, quote
from palisade.policy import conditions, fields, vocabulary
from palisade.policy.addresses import family_of
from palisade.policy.defences.kind import Kind, Readings
from palisade.policy.document import MisplacedError, Node
from palisade.policy.model import Defence, Packet, Rule
from palisade.policy.objects import Objects
from palisade.policy.ports import PROTOCOLS
from palisade.rows import Key, Rows

TABLE = "palisadeNormalizeTable"

_SWITCHES = {
    "clear_dscp": "clearDscp",
    "clear_df": "clearDf",
    "clear_reserved": "clearReserved",
    "lengths": "lengths",
    "checksums": "checksums",
    "fragments": "fragments",
    "tcp_flags": "tcpFlags",
    "tcp_window": "tcpWindow",
}
_MEBIBYTES = {"MB": 1, "GB": 1024}
_USUAL_MEMORY, _MOST_MEMORY = 16, 1024

_COUNTERS = {
    "minimumTtl": "TTL raised",
    "clearDscp": "DSCP cleared",
    "clearDf": "DF cleared",
    "clearReserved": "reserved bits cleared",
    "removeOptions": "IP options removed",
    "refuseOptions": "dropped for IP options",
    "lengths": "dropped for a wrong length",
    "checksums": "dropped for a wrong checksum",
    "fragments": "fragments received",
    "tcpFlags": "dropped for impossible flags",
    "tcpWindow": "dropped outside the window",
    "retransmissions": "dropped for changed data",
}
_FAULTS = {"refuseOptions": "IP options", "fragments": "overlapping fragments"}
_TRANSPORT_FAULTS = {"lengths": "a wrong length", "checksums": "a wrong checksum"}
_TCP_FAULTS = {
    "tcpFlags": "impossible flags",
    "tcpWindow": "a sequence number outside the window",
    "retransmissions": "data that differs from an earlier copy",
}
# What a filter can ask about, and the checks that may change the answer.
_REWRITERS: dict[type[conditions.Condition], tuple[str, ...]] = {
    conditions.Dscp: ("clearDscp",),
    conditions.Ipso: ("removeOptions",),
    conditions.Octets: ("minimumTtl", "clearDscp", "clearDf", "clearReserved", "removeOptions"),
}


@dataclass(frozen=True)
class Normalizer(Defence):
    checks: Mapping[str, int]  # labels of palisadeNormalizeCheck, with their values

    def rows(self) -> Rows:
        return {
            Key(TABLE, (check,)): {"palisadeNormalizeValue": value}
            for check, value in self.checks.items()
        }

    def remarks(self, packet: Packet, rule: Rule) -> Iterator[str]:
        if "minimumTtl" in self.checks:
            yield f"raises its TTL to at least {self.checks['minimumTtl']}"
        if "clearDscp" in self.checks and packet.dscp:
            yield "clears its DSCP, once the rules have seen it"
        ipv4 = family_of(packet.source) == 4
        parts = {
            "clearDf": ipv4 and "DF bit",
            "clearReserved": (ipv4 or packet.protocol == PROTOCOLS["tcp"]) and "reserved bits",
            "removeOptions": ipv4 and "IP options",
        }
        if cleared := [part for check, part in parts.items() if part and check in self.checks]:
            yield f"clears its {listing(cleared)}"
        faults = dict(_FAULTS)
        if packet.protocol in (PROTOCOLS["tcp"], PROTOCOLS["udp"]):
            faults |= _TRANSPORT_FAULTS
        elif packet.protocol in (PROTOCOLS["icmp"], PROTOCOLS["icmpv6"]):
            faults["checksums"] = _TRANSPORT_FAULTS["checksums"]
        if packet.protocol == PROTOCOLS["tcp"]:
            faults |= _TCP_FAULTS
        if refused := [fault for check, fault in faults.items() if check in self.checks]:
            yield f"drops a packet with {listing(refused, 'or')}"

    def forwarded(self, packet: Packet) -> Packet:
        return replace(packet, dscp=0) if "clearDscp" in self.checks else packet

    def objections(self, rules: Sequence[Rule]) -> Iterator[str]:
        for rule in rules:
            parts = rule.condition.walk() if rule.protect and rule.condition else ()
            rewriters = (check for part in parts for check in _REWRITERS.get(type(part), ()))
            if any(check in self.checks for check in rewriters):
                yield (
                    f"it rewrites what rule {quote(rule.name)} asks about, so the far end of the "
                    "tunnel would not know that rule's packets."
                )


def _read(node: Node, objects: Objects) -> Normalizer:
    given = fields.record(node, vocabulary.NORMALIZE)
    checks = {
        check: 0 for key, check in _SWITCHES.items() if key in given and fields.flag(given[key])
    }
    if (ttl := given.get("min_ttl")) and not fields.is_off(ttl):
        checks["minimumTtl"] = fields.number(ttl, 1, 255)
    if options := given.get("ip_options"):
        choice = fields.choice(options, ("keep", "remove", "refuse"))
        checks |= {} if choice == "keep" else {f"{choice}Options": 0}
    if (memory := given.get("retransmissions")) and not fields.is_off(memory):
        usual = fields.is_yes(fields.text(memory))
        checks["retransmissions"] = (
            _USUAL_MEMORY if usual else fields.quantity(memory, _MEBIBYTES, _MOST_MEMORY)
        )
    if not given:
        mend = "Name the checks, such as {lengths: true, tcp_flags: true}."
        raise MisplacedError(node.line, "the normalizer is given no check.", mend)
    return Normalizer(node.line, fields.summary(node), checks)


def _counters(readings: Readings) -> Iterator[tuple[str, int]]:
    for (_, (check,)), row in readings.items():
        yield _COUNTERS.get(str(check), f"check {check}"), row["palisadeNormalizePackets"]


KIND = Kind("normalize", "normalizer", _read, (TABLE,), (TABLE,), _counters)
