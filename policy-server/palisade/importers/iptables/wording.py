"""A box of packets, in the words of a policy file's rule."""

from collections.abc import Iterator

from palisade.importers.iptables.boxes import EVERYTHING, Box, Numbers, members, numbers
from palisade.importers.iptables.rules import BROADCAST, ICMP
from palisade.importers.iptables.values import ICMP_REPLIES
from palisade.importers.notation import format_ports, format_service
from palisade.importers.writer import Value, one_or_list
from palisade.policy.addresses import Addresses
from palisade.policy.ports import PROTOCOLS

_BROADCAST_NAME = "broadcast"
_RECEIVED = ("self", _BROADCAST_NAME)
TCP = numbers([PROTOCOLS["tcp"]])
_ICMP_NAMES = {
    8: "icmp-echo",
    13: "icmp-timestamp",
    15: "icmp-information",
    17: "icmp-address-mask",
    128: "icmpv6-echo",
    139: "icmpv6-node-information",
}
_HEADER_SIZE = {4: "20", 6: "40"}
_LONGER_HEADER: dict[int, Value] = {
    4: {"bytes": {"at": "0", "is_not": "0x45"}},
    6: {"bytes": {"at": "6", "is_not": str(ICMP[6])}},
}


class Wording:
    """Collects the named networks and filters that its rules use."""

    def __init__(self) -> None:
        self.networks: dict[str, Value] = {}
        self.filters: dict[str, Value] = {}

    def conditions(self, box: Box, whole: Box, hook: str, action: str) -> dict[str, Value]:
        """`whole` is all that the hook sees. Interfaces are left to the caller."""
        (family,) = whole.sources.families
        rule: dict[str, Value] = {}
        required: list[Value] = []
        excluded: list[Value] = []
        for key, held, own in ("from", box.sources, "OUTPUT"), ("to", box.destinations, "INPUT"):
            rest = whole.sources - held
            local = hook == own and bool(held - BROADCAST)
            if local:
                rule[key] = "self" if key == "from" else self._local(box)
            if rule.get(key) == "self":
                rest -= BROADCAST
            if rest and len(rest.spans) < len(held.spans):
                excluded.append({key: _spans(rest)})
            elif rest and local:
                required.append({key: _spans(held)})
            elif rest:
                rule[key] = _spans(held)
        if not required and all(side in ("self", _RECEIVED) for side in rule.values()):
            # Nothing so far keeps the rule to its family.
            rule["to" if hook == "OUTPUT" else "from"] = _spans(whole.sources)
        rule = dict(sorted(rule.items()))
        others = whole.protocols - box.protocols
        if others and len(members(others)) < len(members(box.protocols)):
            excluded.append({"service": _services(box._replace(protocols=others))})
        elif others:
            rule["service"] = _services(box)
        if box.source_ports != EVERYTHING.source_ports:
            rule["source_port"] = one_or_list([format_ports(*s) for s in box.source_ports.spans])
        # The filter reads the packet in hand, which may be an error about the flow. So an accept
        # names the types that it leaves out. Either way, a header that hides the type is dropped.
        if other_types := whole.icmp_types - box.icmp_types:
            if action == "accept":
                excluded += self._icmp(other_types, family)
            else:
                rule["filter"] = list(self._icmp(box.icmp_types, family))
        for key, filters in ("all_of", required), ("not", excluded):
            if filters:
                rule[key] = one_or_list(filters)
        return rule

    def _local(self, box: Box) -> Value:
        if box.protocols == TCP or not BROADCAST & box.destinations:
            return "self"
        self.networks[_BROADCAST_NAME] = _spans(BROADCAST)
        return _RECEIVED

    def _icmp(self, types: Numbers, family: int) -> Iterator[str]:
        for kind in members(types):
            self.filters[_ICMP_NAMES[kind]] = [
                {"bytes": {"at": _HEADER_SIZE[family], "is": str(each)}}
                for each in (kind, ICMP_REPLIES[family][kind])
            ]
            yield _ICMP_NAMES[kind]
        self.filters[f"ipv{family}-options"] = _LONGER_HEADER[family]
        yield f"ipv{family}-options"


def _spans(addresses: Addresses) -> Value:
    return one_or_list(list(map(str, addresses.spans)))


def _services(box: Box) -> Value:
    protocols = members(box.protocols)
    return one_or_list(
        [format_service(each, *span) for each in protocols for span in box.ports.spans]
    )
