"""Finding the gateways at the two ends of a protect rule."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise

from palisade.errors import InvalidError, quote
from palisade.policy.addresses import EVERYWHERE, Addresses, Span, family_of
from palisade.policy.model import End, Gateway, Hosts, Protect, Protection, Service

MAX_SELECTORS = 64  # on one side of a tunnel


class Atlas:
    """Which gateways each address lies behind."""

    def __init__(self, gateways: Mapping[str, Gateway]) -> None:
        self._gateways = gateways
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
        source: Hosts,
        destination: Hosts,
        service: Service,
        protection: Protection,
        covered: Collection[str],
    ) -> Protect:
        near = self._end(source, covered, "near")
        far = self._end(destination, covered, "far")
        pairs = [
            (self._gateways[sender], self._gateways[receiver])
            for sender, sources in near.parts.items()
            for receiver, destinations in far.parts.items()
            if sender != receiver and sources.families & destinations.families & service.families
        ]
        if not pairs:
            raise InvalidError(
                "none of its traffic passes between two gateways, so no tunnel can carry it.",
                "Put its two ends behind different gateways, or accept the traffic.",
            )
        for gateway in {gateway.name: gateway for pair in pairs for gateway in pair}.values():
            _check_gateway(gateway)
        for sender, receiver in pairs:
            _check_pair(sender, receiver)
        return Protect(protection, near, far)

    def _end(self, hosts: Hosts, covered: Collection[str], side: str) -> End:
        if hosts.addresses == EVERYWHERE:
            key = "from" if side == "near" else "to"
            raise InvalidError(
                f'"{key}" is any, so the tunnel has no {side} end.',
                f'Set "{key}" to a gateway, or to addresses among its networks.',
            )
        spans = list(hosts.addresses.spans)
        for name in sorted(covered) if hosts.local else ():
            _check_gateway(self._gateways[name])
            spans += Addresses.single(self._gateways[name].address).spans
        addresses = Addresses.of(spans)
        parts = defaultdict(list)
        for span, owners in self._divide(addresses):
            parts[_sole_owner(span, owners, covered, side)].append(span)
        return End(addresses, {name: Addresses.of(parts[name]) for name in sorted(parts)})

    def _divide(self, addresses: Addresses) -> Iterator[tuple[Span, frozenset[str]]]:
        for first, last in addresses.spans:
            at = bisect_right(self._regions, first, key=lambda region: region[0].first) - 1
            while first <= last:
                region, owners = self._regions[at]
                yield Span(first, min(last, region.last)), owners
                first, at = region.last + 1, at + 1


def _sole_owner(span: Span, owners: frozenset[str], covered: Collection[str], side: str) -> str:
    candidates = sorted(owners.intersection(covered))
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
        "Add it to a gateway's networks, or leave it out of the rule.",
    )


def _check_gateway(gateway: Gateway) -> None:
    if gateway.address is None:
        raise InvalidError(
            f"gateway {quote(gateway.name)} has no address for the tunnel to end at.",
            f"Give it one, on line {gateway.line}.",
        )
    if len(gateway.networks.prefixes()) >= MAX_SELECTORS:  # one is kept for its own address
        raise InvalidError(
            f"the networks of {quote(gateway.name)} make more than {MAX_SELECTORS - 1} prefixes, "
            "which is too many for a tunnel.",
            "List fewer, wider networks.",
        )


def _check_pair(one: Gateway, other: Gateway) -> None:
    names = f"{quote(one.name)} and {quote(other.name)}"
    if family_of(one.address or 0) != family_of(other.address or 0):
        raise InvalidError(
            f"one of {names} has an IPv4 address, and the other an IPv6 one.",
            "Give both ends of a tunnel addresses of one family.",
        )
    if one.endpoint == other.endpoint:
        raise InvalidError(f"{names} have the same address.", "Give each its own.")
