"""What one gateway does with a packet, found by trying each rule in turn.

This is the reference for the compiler and for the analyses, and shares none of their logic.
"""

from collections.abc import Container
from dataclasses import dataclass, replace

from palisade.policy import routes
from palisade.policy.model import Action, Gateway, Hosts, Packet, Policy, PolicyFile, Protect, Rule


@dataclass(frozen=True)
class Verdict:
    gateway: str
    action: Action
    rule: Rule | None = None  # None if no rule matched
    tunnel: tuple[str, str] | None = None  # the ends that first encrypt and last decrypt
    arrives: str | None = None  # the peer under whose SA it must arrive
    leaves: str | None = None
    policy: Policy | None = None
    near_misses: tuple[Rule, ...] = ()  # earlier rules that only a condition kept from matching


def judge(file: PolicyFile, gateway: Gateway, packet: Packet) -> Verdict:
    """Of the gateway's own addresses, only `address` is known here."""
    own = frozenset(() if gateway.address is None else (gateway.address,))
    near_misses: list[Rule] = []
    for policy, rule in file.rules_of(gateway.name):
        if not any(ports.covers(packet.protocol, packet.port) for ports in rule.service.ports):
            continue
        if rule.protect:
            verdict = _judge_protect(file, rule, rule.protect, gateway.name, packet, own)
        elif _holds(rule.source, packet.source, own) and _holds(
            rule.destination, packet.destination, own
        ):
            verdict = Verdict(gateway.name, rule.action, rule)
        else:
            continue
        if verdict and _meets_conditions(rule, packet, own):
            return replace(verdict, policy=policy, near_misses=tuple(near_misses))
        if verdict:
            near_misses.append(rule)
    return Verdict(gateway.name, Action.DROP, near_misses=tuple(near_misses))


def _holds(hosts: Hosts, address: int, own: Container[int]) -> bool:
    return address in hosts.addresses or (hosts.local and address in own)


def _meets_conditions(rule: Rule, packet: Packet, own: Container[int]) -> bool:
    return (
        (not rule.in_interfaces or packet.in_interface in rule.in_interfaces)
        and (not rule.out_interfaces or packet.out_interface in rule.out_interfaces)
        and (rule.condition is None or rule.condition.holds(packet, own))
    )


def _judge_protect(
    file: PolicyFile, rule: Rule, protect: Protect, name: str, packet: Packet, own: Container[int]
) -> Verdict | None:
    if not (
        _holds(Hosts(protect.near.addresses, rule.source.local), packet.source, own)
        and _holds(Hosts(protect.far.addresses, rule.destination.local), packet.destination, own)
    ):
        return None
    near = routes.owner(protect.near, packet.source)
    far = routes.owner(protect.far, packet.destination)
    roles = routes.roles(file, name)
    if near and far:
        hops = routes.route(protect, near, far)
        for role in roles:
            arrives = next((hop.sender for hop in hops if hop.receiver == role), None)
            leaves = next((hop.receiver for hop in hops if hop.sender == role), None)
            if arrives or leaves:
                return Verdict(name, Action.PROTECT, rule, (near, far), arrives, leaves)
    # Traffic that stays within the site is for later rules. The rest has no tunnel here.
    inside = (near in roles or (rule.source.local and packet.source in own and near is None)) and (
        far in roles or (rule.destination.local and packet.destination in own and far is None)
    )
    return None if inside else Verdict(name, Action.DROP, rule)
