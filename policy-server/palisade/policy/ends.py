"""Finding the gateways at the two ends of a protect rule."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise, product

from palisade.errors import InvalidError, quote
from palisade.policy.addresses import EVERYWHERE, Addresses, Span
from palisade.policy.agreement import check_end, check_pair
from palisade.policy.conditions import Traffic
from palisade.policy.model import End, Gateway, Hosts, Protect, Protection, Service, Topology

MAX_SELECTORS = 64  # on one side of a tunnel


class Atlas:
    """Which gateways and external peers each address lies behind."""

    def __init__(self, gateways: Mapping[str, Gateway]) -> None:
        self._gateways = gateways
        self._peers = {name for name, gateway in gateways.items() if gateway.external}
        borders: defaultdict[int, set[str]] = defaultdict(set)
        for gateway in gateways.values():
            for first, last in gateway.territory.spans:
                borders[first].add(gateway.name)
                borders[last + 1].add(gateway.name)
        self._regions: list[tuple[Span, frozenset[str]]] = []
        inside: frozenset[str] = frozenset()
        for start, end in pairwise(sorted({0, *borders, EVERYWHERE.spans[-1].last + 1})):
            inside ^= borders[start]
            self._regions.append((Span(start, end - 1), inside))

    def protect(
        self,
        traffic: Traffic,
        protection: Protection,
        topology: Topology | None,
        covered: frozenset[str],
    ) -> Protect:
        near = self._end(traffic.source, covered, topology, "near")
        far = self._end(traffic.destination, covered, topology, "far")
        protect = Protect(protection, near, far, topology)
        pairs = [
            (one, other)
            for sender, receiver in _neighbours(protect, traffic.service)
            for one, other in product(self._with_backup(sender), self._with_backup(receiver))
            if one is not other and not (one.external and other.external)
        ]
        if not pairs:
            raise InvalidError(
                "none of its traffic passes between two gateways, so no tunnel can carry it.",
                "Put its two ends behind different gateways, or accept the traffic.",
            )
        for end in {end.name: end for pair in pairs for end in pair}.values():
            if not end.external and end.name not in covered:
                raise InvalidError(
                    f"its traffic passes {quote(end.name)}, which this policy does not cover.",
                    "Add that gateway to the policy's gateways.",
                )
            check_end(end, protection)
            _check_selectors(end, protect)
            _check_backup(end, protect)
        for one, other in pairs:
            check_pair(one, other, protection)
        return protect

    def _with_backup(self, name: str) -> tuple[Gateway, ...]:
        end = self._gateways[name]
        return (end, self._gateways[end.backup]) if end.backup else (end,)

    def _end(
        self, hosts: Hosts, covered: frozenset[str], topology: Topology | None, side: str
    ) -> End:
        if hosts.addresses == EVERYWHERE:
            key = "from" if side == "near" else "to"
            raise InvalidError(
                f'"{key}" is any, so the tunnel has no {side} end.',
                f'Set "{key}" to a gateway, or to addresses among its networks.',
            )
        spans = list(hosts.addresses.spans)
        selves = covered & topology.members if topology else covered
        for gateway in (self._gateways[name] for name in sorted(selves) if hosts.local):
            if gateway.address is None:
                raise InvalidError(
                    f'gateway {quote(gateway.name)} has no address that "self" could stand for.',
                    f"Give it a fixed one, on line {gateway.line}.",
                )
            spans.append(Span(gateway.address, gateway.address))
        addresses = Addresses.of(spans)
        parts = defaultdict(list)
        for span, owners in self._divide(addresses):
            candidates = sorted(name for name in owners if name in covered or name in self._peers)
            name = _sole_owner(span, owners, candidates, side)
            if topology and name not in topology.members:
                raise InvalidError(
                    f"its {side} end, {span}, is behind {quote(name)}, which is not in topology "
                    f"{quote(topology.name)}.",
                    "Add it to the topology, or leave it out of the rule.",
                )
            parts[name].append(span)
        return End(addresses, {name: Addresses.of(parts[name]) for name in sorted(parts)})

    def _divide(self, addresses: Addresses) -> Iterator[tuple[Span, frozenset[str]]]:
        for first, last in addresses.spans:
            at = bisect_right(self._regions, first, key=lambda region: region[0].first) - 1
            while first <= last:
                region, owners = self._regions[at]
                yield Span(first, min(last, region.last)), owners
                first, at = region.last + 1, at + 1


def _sole_owner(span: Span, owners: frozenset[str], candidates: list[str], side: str) -> str:
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise InvalidError(
            f"{span} is behind both {quote(candidates[0])} and {quote(candidates[1])}, so the "
            f"tunnel's {side} end is unclear.",
            "Keep it among the networks of one gateway.",
        )
    if owners:
        raise InvalidError(
            f"its {side} end, {span}, is behind {quote(min(owners))}, which this policy does not "
            "cover.",
            "Add that gateway to the policy's gateways.",
        )
    raise InvalidError(
        f"no gateway has {span} among its networks, so the tunnel has no {side} end.",
        "Add it to a gateway's networks, or name an external peer.",
    )


def _neighbours(protect: Protect, service: Service) -> list[tuple[str, str]]:
    """The pairs of ends that a tunnel joins."""
    near, far = (
        {name: part.families & service.families for name, part in end.parts.items()}
        for end in (protect.near, protect.far)
    )
    hub, relays = protect.hub, protect.relays
    if hub is None:
        return [(a, b) for a in near for b in far if a != b and near[a] & far[b]]
    return [
        (spoke, hub)
        for own, other in ((near, far), (far, near))
        for spoke, families in own.items()
        if spoke != hub
        and any(
            name != spoke and families & other.get(name, set())
            for name in (other if relays else [hub])
        )
    ]


def _check_selectors(end: Gateway, protect: Protect) -> None:
    relays = protect.relays
    if protect.protection.transport:
        own = Addresses.single(end.address)
        parts = (side.parts.get(end.name, own) for side in (protect.near, protect.far))
        if relays or any(part != own for part in parts):
            raise InvalidError(
                f"transport mode carries only the traffic of {quote(end.name)} itself.",
                'Write "self" or its address, with no hub between; or use tunnel mode.',
            )
    elif len(end.networks.prefixes()) >= MAX_SELECTORS:  # one is kept for its own address
        raise InvalidError(
            f"the networks of {quote(end.name)} make more than {MAX_SELECTORS - 1} prefixes, "
            "which is too many for a tunnel.",
            "List fewer, wider networks.",
        )
    elif relays and end.name == protect.hub and len(protect.beyond_hub.prefixes()) >= MAX_SELECTORS:
        raise InvalidError(
            f"what the hub relays makes more than {MAX_SELECTORS - 1} prefixes, which is too many "
            "for a tunnel.",
            "Cover the gateways' own addresses in the topology's summary.",
        )


def _check_backup(end: Gateway, protect: Protect) -> None:
    parts = (side.parts.get(end.name) for side in (protect.near, protect.far))
    if end.backup and any(part and part - end.networks for part in parts):
        raise InvalidError(
            f"it names the address of {quote(end.name)}, to which its backup could only forward "
            "in clear.",
            "Name an address among its networks instead.",
        )
