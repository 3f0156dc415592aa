"""The way that protected traffic takes, and the tunnels that it needs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from palisade.policy.addresses import Addresses
from palisade.policy.agreement import agree
from palisade.policy.model import Auth, End, Gateway, PolicyFile, Protect, Protection, Rule, Service


class Hop(NamedTuple):
    sender: str
    receiver: str
    protection: Protection


class Leg(NamedTuple):
    """A rule's traffic between one gateway and one of its neighbours."""

    peer: str
    outbound: bool
    local: Addresses  # on the gateway's side
    remote: Addresses
    relayed: bool = False  # from spoke to spoke, or with a spoke's traffic to its hub


@dataclass
class Tunnel:
    """As its `local` end sees it. There is one for each pair of ends and protection."""

    local: Gateway
    remote: Gateway
    protection: Protection  # with only the proposals that both ends support
    local_selectors: Addresses
    remote_selectors: Addresses


def route(protect: Protect, near: str, far: str) -> tuple[Hop, ...]:
    """The tunnels from one end to the other, in order, while no backup is in use.

    There are none within one site, where later rules decide; nor between spokes that may not reach
    each other, whose traffic is dropped.
    """
    topology = protect.topology
    if near == far:
        path = []
    elif topology is None or topology.hub is None or topology.hub in (near, far):
        path = [near, far]
    else:
        path = [near, topology.hub, far] if topology.spoke_to_spoke else []
    return tuple(Hop(*pair, protect.protection) for pair in pairwise(path))


def owner(end: End, address: int) -> str | None:
    """The gateway or peer that an address of a protect rule lies behind."""
    return next((name for name, part in end.parts.items() if address in part), None)


def legs(rule: Rule, gateway: str) -> Iterator[Leg]:
    """A spoke has at most two, and a hub a few for each spoke: never one for each pair."""
    protect = rule.protect
    if protect is None:
        return
    for outbound, own, other in (
        (True, protect.near, protect.far),
        (False, protect.far, protect.near),
    ):
        for leg in _legs_one_way(protect, rule.service, gateway, (own, other), outbound=outbound):
            if leg.local.families & leg.remote.families & rule.service.families:
                yield leg


def _legs_one_way(
    protect: Protect, service: Service, gateway: str, ends: tuple[End, End], *, outbound: bool
) -> Iterator[Leg]:
    own, other = ends
    hub, relays, here = protect.hub, protect.relays, own.parts.get(gateway)
    if hub is None or hub == gateway:
        for peer, there in other.parts.items() if here else ():
            if here and peer != gateway:
                yield Leg(peer, outbound, here, there)
        if relays:
            spokes = own.addresses - (here or Addresses())
            for peer, there in other.parts.items():
                if peer != gateway and _has_other_spoke(own, (gateway, peer), there, service):
                    yield Leg(peer, outbound, spokes, there, relayed=True)
    elif here and relays and _has_other_spoke(other, (hub, gateway), here, service):
        yield Leg(hub, outbound, here, other.addresses, relayed=True)
    elif here and hub in other.parts:
        yield Leg(hub, outbound, here, other.parts[hub])


def _has_other_spoke(end: End, pair: tuple[str, str], part: Addresses, service: Service) -> bool:
    """Whether `part` has traffic with a site at `end` that is neither of the pair."""
    families = part.families & service.families
    return any(name not in pair and families & each.families for name, each in end.parts.items())


def roles(file: PolicyFile, gateway: str) -> tuple[str, ...]:
    """The ends whose traffic a gateway carries: its own, and that of one that it backs up."""
    primary = file.primaries.get(gateway)
    return (gateway,) if primary is None else (gateway, primary)


def carriers(file: PolicyFile, gateway: str, peer: str) -> list[str]:
    """The ends by which a gateway reaches a peer's networks, the preferred one first."""
    return [name for name in (peer, file.ends[peer].backup) if name and name != gateway]


def certified_ends(file: PolicyFile, gateway: str) -> list[Gateway]:
    """The far ends of the gateway's tunnels that use certificates."""
    if all(protection.auth is not Auth.CERTIFICATE for protection in file.protections.values()):
        return []
    tunnels = tunnels_of(file, gateway).values()
    return [tunnel.remote for tunnel in tunnels if tunnel.protection.auth is Auth.CERTIFICATE]


def tunnels_of(file: PolicyFile, name: str) -> dict[tuple[str, str], Tunnel]:
    """The tunnels of a gateway or an external peer, by remote end and protection.

    Selectors are the two sites' networks rather than a rule's, so that editing rules keeps the SAs.
    """
    ends, found = file.ends, dict[tuple[str, str], Tunnel]()
    policies = file.policies if name in file.peers else file.policies_of(name)
    for rule in (rule for policy in policies for rule in policy.rules if rule.protect):
        assert rule.protect
        protection = rule.protect.protection
        for role in roles(file, name):
            for leg in legs(rule, role):
                local = _selectors(rule.protect, ends[role], leg.local, relayed=leg.relayed)
                remote = _selectors(rule.protect, ends[leg.peer], leg.remote, relayed=leg.relayed)
                for peer in carriers(file, name, leg.peer):
                    if tunnel := found.get((peer, protection.name)):
                        tunnel.local_selectors |= local
                        tunnel.remote_selectors |= remote
                    elif not (ends[name].external and ends[peer].external):
                        agreed = agree(protection, ends[name], ends[peer])
                        tunnel = Tunnel(ends[name], ends[peer], agreed, local, remote)
                        found[peer, protection.name] = tunnel
    return found


def tunnels(file: PolicyFile) -> list[Tunnel]:
    """Each tunnel once. Its local end is a gateway; of two gateways, the first by name."""
    return [
        tunnel
        for name in file.covered
        for tunnel in tunnels_of(file, name).values()
        if tunnel.remote.external or name < tunnel.remote.name
    ]


def _selectors(protect: Protect, end: Gateway, used: Addresses, *, relayed: bool) -> Addresses:
    if protect.protection.transport:
        return used
    if relayed and end.name == protect.hub:
        return protect.beyond_hub
    return end.networks | used  # beyond its networks, a rule can name only its address
