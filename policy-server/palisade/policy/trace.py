"""What a policy does with a packet, found by trying each rule in turn.

This is the reference for the compiler, and shares none of its logic.
"""

from dataclasses import dataclass

from palisade.policy.model import Action, Gateway, Hosts, Packet, Policy, PolicyFile, Rule


@dataclass(frozen=True)
class Verdict:
    gateway: str
    action: Action
    rule: Rule | None = None  # None if no rule matched
    tunnel: tuple[str, str] | None = None  # the gateway that encrypts, and the one that decrypts


def judge(file: PolicyFile, gateway: Gateway, packet: Packet) -> Verdict:
    """The verdict of one gateway. Of its own addresses, only `address` is known here."""
    for policy, rule in file.rules_of(gateway.name):
        if not any(ports.covers(packet.protocol, packet.port) for ports in rule.service.ports):
            continue
        if rule.action is Action.PROTECT:
            if verdict := _judge_protect(file, policy, rule, gateway, packet):
                return verdict
        elif _matches(rule, packet, [gateway]):
            return Verdict(gateway.name, rule.action, rule)
    return Verdict(gateway.name, Action.DROP)


def path(file: PolicyFile, packet: Packet) -> list[Gateway]:
    """The gateways that a packet meets: the one before its source, then its destination's."""
    met = {
        gateway.name: gateway
        for address in (packet.source, packet.destination)
        for gateway in file.gateways.values()
        if address in gateway.territory
    }
    return list(met.values())


def outcome(verdicts: list[Verdict]) -> Verdict:
    """The verdict that settles a packet's fate, among those of the gateways on its path."""
    protected = [verdict for verdict in verdicts if verdict.action is Action.PROTECT]
    for verdict in verdicts:
        if verdict.action is Action.DROP:
            return verdict
    for verdict in protected:
        if not any(other is not verdict and _same_tunnel(verdict, other) for other in protected):
            # The other end sends or answers outside this tunnel, and this end refuses that.
            return Verdict(verdict.gateway, Action.DROP, verdict.rule, verdict.tunnel)
    return (protected or verdicts)[0]


def _judge_protect(
    file: PolicyFile, policy: Policy, rule: Rule, gateway: Gateway, packet: Packet
) -> Verdict | None:
    covered = [file.gateways[name] for name in policy.gateways]
    if not _matches(rule, packet, covered):
        return None
    near = next(other.name for other in covered if packet.source in other.territory)
    far = next(other.name for other in covered if packet.destination in other.territory)
    if near == far == gateway.name:
        return None  # it stays within this site, so later rules decide
    if gateway.name in (near, far):
        return Verdict(gateway.name, Action.PROTECT, rule, (near, far))
    return Verdict(gateway.name, Action.DROP, rule)


def _matches(rule: Rule, packet: Packet, selves: list[Gateway]) -> bool:
    def holds(hosts: Hosts, address: int) -> bool:
        return address in hosts.addresses or (
            hosts.local and any(address == gateway.address for gateway in selves)
        )

    return holds(rule.source, packet.source) and holds(rule.destination, packet.destination)


def _same_tunnel(one: Verdict, other: Verdict) -> bool:
    def protection(verdict: Verdict) -> str | None:
        rule = verdict.rule
        return rule.protect.protection.name if rule and rule.protect else None

    return one.tunnel == other.tunnel and protection(one) == protection(other)
