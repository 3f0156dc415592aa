"""What is valid rule by rule, but cannot be enforced together."""

from collections.abc import Iterator

from palisade.errors import Problem, quote
from palisade.policy import routes
from palisade.policy.agreement import describe
from palisade.policy.conditions import Traffic, asks_about_floods
from palisade.policy.identities import Identity
from palisade.policy.model import Action, Auth, Gateway, Hosts, Policy, PolicyFile, Protection, Rule


def conflicts(file: PolicyFile) -> Iterator[Problem]:
    yield from _interfaces(file)
    yield from _identities(file)
    needy = any((rule.condition or rule.has_class) and rule.needs for _, rule in _rules(file))
    if needy or any(policy.defences for policy in file.policies):
        yield from dict.fromkeys(_defences(file))
        yield from _floods(file)
    in_use = {rule.protect.protection for _, rule in _rules(file) if rule.protect}
    if file.peers or any(each.auth is Auth.CERTIFICATE or each.ike_version == 1 for each in in_use):
        yield from _tunnels(file)


def may_overlap(one: Rule | Traffic, other: Rule | Traffic) -> bool:
    """False only if no packet matches both. It looks at addresses and services alone."""

    def meet(a: Hosts, b: Hosts) -> bool:
        fewer, more = sorted((a.addresses, b.addresses), key=lambda each: len(each.spans))
        return a.local or b.local or bool(fewer & more)

    return (
        any(a.overlaps(b) for a in one.service.ports for b in other.service.ports)
        and meet(one.source, other.source)
        and meet(one.destination, other.destination)
    )


def _rules(file: PolicyFile) -> Iterator[tuple[Policy, Rule]]:
    return ((policy, rule) for policy in file.policies for rule in policy.rules)


def _interfaces(file: PolicyFile) -> Iterator[Problem]:
    """A gateway judges arrival and departure apart, and each half knows only its own interface.

    So the other half of an accept must pass that traffic whatever its interface. That is exact,
    unless a later rule needs that same half to act.
    """
    arriving: list[tuple[Policy, Rule]] = []
    leaving: list[tuple[Policy, Rule]] = []
    for policy, rule in _rules(file):
        earlier = arriving if rule.protect or rule.out_interfaces else []
        earlier = earlier + leaving if rule.protect or rule.in_interfaces else earlier
        for scope, accept in earlier:
            if not scope.gateways.isdisjoint(policy.gateways) and may_overlap(accept, rule):
                yield Problem(
                    file.name,
                    rule.line,
                    f"rule {quote(rule.name)}: rule {quote(accept.name)} (line {accept.line}) "
                    "accepts some of the same traffic by its interface, and a gateway cannot tell "
                    "the two apart.",
                    "Put this rule first, or keep their addresses or services apart.",
                )
                break
        if rule.action is Action.ACCEPT and (rule.in_interfaces or rule.out_interfaces):
            (arriving if rule.in_interfaces else leaving).append((policy, rule))


def _defences(file: PolicyFile) -> Iterator[Problem]:
    alike = {tuple(each.name for each in file.policies_of(name)): name for name in file.covered}
    for gateway in alike.values():
        defences, rules = file.defences_of(gateway), [rule for _, rule in file.rules_of(gateway)]
        for rule in rules:
            for key in (key for key in rule.needs if key not in defences):
                cause = f'rule {quote(rule.name)}: {quote(gateway)} lacks the defence "{key}".'
                mend = f'Add "defences: {{{key}: {{}}}}" to the policy.'
                yield Problem(file.name, rule.line, cause, mend)
        for key, (policy, defence) in defences.items():
            for cause in defence.objections(rules):
                place = f"policy {quote(policy.name)}: {key}"
                mend = "Change the defence or the rule."
                yield Problem(file.name, defence.line, f"{place}: {cause}", mend)


def _floods(file: PolicyFile) -> Iterator[Problem]:
    """Anyone can start a flood, so none may take traffic out of its tunnel."""
    accepts: list[tuple[Policy, Rule]] = []
    for policy, rule in _rules(file):
        for scope, accept in accepts if rule.protect else ():
            if not scope.gateways.isdisjoint(policy.gateways) and may_overlap(accept, rule):
                yield Problem(
                    file.name,
                    accept.line,
                    f"rule {quote(accept.name)}: a flood would decide whether it passes in clear "
                    f"what rule {quote(rule.name)} (line {rule.line}) protects.",
                    "Put it after that rule, or make it drop.",
                )
        if rule.action is Action.ACCEPT and asks_about_floods(rule.condition):
            accepts.append((policy, rule))


def _identities(file: PolicyFile) -> Iterator[Problem]:
    holders: dict[Identity | int | None, Gateway] = {}
    for peer in file.peers.values():
        identity = peer.identity or peer.endpoint
        if identity and identity in holders:
            cause = f"{describe(peer)}: {describe(holders[identity])} has the same identity."
            yield Problem(file.name, peer.line, cause, "Give each its own.")
        holders[identity] = peer


def _tunnels(file: PolicyFile) -> Iterator[Problem]:
    first: dict[tuple[object, ...], Protection] = {}
    reported = set()
    for tunnel in routes.tunnels(file):
        protection, local, remote = tunnel.protection, tunnel.local, tunnel.remote
        if protection.auth is Auth.STATIC or protection.name in reported:
            continue
        # Only a pre-shared key between two gateways comes with identities of the tunnel's own.
        shares_identities = remote.external or protection.auth is Auth.CERTIFICATE
        pair = local.name, remote.name, shares_identities or protection.name
        rival = first.setdefault(pair, protection)
        sides = tunnel.local_selectors, tunnel.remote_selectors
        if rival is not protection:
            cause = f"{quote(rival.name)} joins them too, and IKE could not tell the two apart."
            mend = "Use one protection between these two."
        elif protection.ike_version == 1 and max(len(side.prefixes()) for side in sides) > 1:
            cause = "IKEv1 takes one prefix on each side."
            mend = "Give each end one network, or use IKEv2."
        else:
            continue
        reported.add(protection.name)
        place = f"protection {quote(protection.name)}, from {describe(local)} to {describe(remote)}"
        yield Problem(file.name, protection.line, f"{place}: {cause}", mend)
