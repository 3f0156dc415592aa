"""Several items that make sense only together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from itertools import count

from palisade.editing import items
from palisade.editing.outline import Outline, Ref, Section, fields, words
from palisade.errors import InvalidError
from palisade.policy.fields import MAX_NAME

PROTECTION = "strong"


@dataclass(frozen=True)
class Site:
    name: str  # of its gateway
    address: str
    networks: Sequence[str]


@dataclass(frozen=True)
class Tunnel:
    near: Site
    far: Site
    services: Sequence[str] = ()  # none means all
    ssh_from: Sequence[str] = ("any",)  # who may still reach the gateways by SSH
    outbound: bool = True  # whether the sites may still reach other places, in clear


def site_of(outline: Outline, name: str, host: str) -> Site:
    """What the file says of a gateway. Failing that, it may well be where it is managed."""
    given = fields(Section.GATEWAYS, outline.value(Ref(Section.GATEWAYS, name)) or {})
    try:
        guess = "" if ip_address(host).is_loopback else host
    except ValueError:  # a host name
        guess = ""
    return Site(name, str(given.get("address", guess)), words(given.get("networks", [])))


def add_tunnel(outline: Outline, tunnel: Tunnel) -> Outline:
    """Two gateways, and a policy that protects what they exchange and cuts neither of them off."""
    if tunnel.near.name == tunnel.far.name:
        raise InvalidError("both ends are the same gateway.", "Choose two gateways.")
    for site in tunnel.near, tunnel.far:
        ref = Ref(Section.GATEWAYS, site.name)
        if not site.networks:
            raise InvalidError(f"{ref} has no networks.", "Give the addresses behind it.")
        save = items.add if outline.value(ref) is None else items.change
        outline = save(outline, ref, {"address": site.address, "networks": [*site.networks]})
    if PROTECTION not in outline.items(Section.PROTECTIONS):
        outline = items.add(outline, Ref(Section.PROTECTIONS, PROTECTION), {"auth": "psk"})

    names = (f"sites-{number}" if number > 1 else "sites" for number in count(1))
    policy = next(name for name in names if name not in outline.items(Section.POLICIES))
    ends: items.Patch = {"gateways": [tunnel.near.name, tunnel.far.name]}
    outline = items.add(outline, Ref(Section.POLICIES, policy), ends)
    for name, patch in _rules(tunnel):
        outline = items.add(outline, Ref(Section.RULES, name[:MAX_NAME].strip(), policy), patch)
    return outline


def _rules(tunnel: Tunnel) -> Iterator[tuple[str, items.Patch]]:
    near, far = tunnel.near.name, tunnel.far.name
    accept, drop = {"action": "accept"}, {"action": "drop"}
    protect = {"action": "protect", "with": PROTECTION}
    if tunnel.ssh_from:
        yield "ssh", {"from": [*tunnel.ssh_from], "to": "self", "service": "tcp/22", **accept}
    for source, destination in (near, far), (far, near):
        flow: items.Patch = {
            "from": source,
            "to": destination,
            "service": [*tunnel.services] or None,
        }
        yield f"{source}-to-{destination}", {**flow, **protect}
    # Without this, the rules after it would pass the rest between the sites in clear.
    if tunnel.services:
        for source, destination in (near, far), (far, near):
            yield f"rest-{source}-to-{destination}", {"from": source, "to": destination, **drop}
    yield "from-gateways", {"from": "self", **accept}
    if tunnel.outbound:
        yield "outbound", {"from": [near, far], **accept}
