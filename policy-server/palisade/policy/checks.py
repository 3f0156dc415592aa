"""What can be said of a valid policy file before it is deployed."""

from collections.abc import Iterator

from palisade.errors import Problem, listing, printable, quote
from palisade.policy import trace
from palisade.policy.addresses import EVERYWHERE, Addresses, Span
from palisade.policy.model import Action, Expectation, Gateway, Hosts, PolicyFile, Protect, Rule
from palisade.policy.ports import PROTOCOLS

_HOUSEKEEPING = (
    ("SSH", "to", "tcp", 22),
    ("DNS", "from", "udp", 53),
    ("NTP", "from", "udp", 123),
)


def failed_tests(file: PolicyFile) -> list[Problem]:
    return [problem for test in file.tests if (problem := _run(file, test))]


def warnings(file: PolicyFile) -> list[Problem]:
    return sorted({*_left_alone(file), *_one_sided(file)})


def lockouts(file: PolicyFile) -> list[Problem]:
    """Warnings of gateways that would lose their own SSH, DNS or NTP, with every host."""
    found = []
    for name, side, protocol, port in _HOUSEKEEPING:
        cut = [
            gateway
            for gateway in file.covered.values()
            if not _passes(file, gateway, side, PROTOCOLS[protocol], port)
        ]
        if cut:
            names = [quote(gateway.name) for gateway in cut[:3]]
            names += [f"{len(cut) - 3:,} more"] if len(cut) > 3 else []
            rule = f"name: {name.lower()}, {side}: self, service: {protocol}/{port}, action: accept"
            cause = f"{name} {side} {listing(names)} would be cut."
            found.append(Problem(file.name, cut[0].line, cause, f"To keep it, add {{{rule}}}."))
    return found


def _run(file: PolicyFile, test: Expectation) -> Problem | None:
    path = trace.path(file, test.packet)
    # If neither address is behind a gateway, any gateway might be the one to see the packet.
    for route in [path] if path else [[gateway] for gateway in file.covered.values()] or [[]]:
        verdicts = [
            trace.judge(file, gateway, test.packet)
            for gateway in route
            if gateway.name in file.covered
        ]
        verdict = trace.outcome(verdicts) if verdicts else None
        if (verdict.action if verdict else Action.ACCEPT) is not test.action:
            cause = f"test failed: {printable(test.text)}: expected {test.action}, but "
            return Problem(
                file.name, test.line, cause + _explain(verdict), "Change the rules, or the test."
            )
    return None


def _explain(verdict: trace.Verdict | None) -> str:
    if verdict is None:
        return "it meets no gateway that a policy covers, so it passes."
    gateway = quote(verdict.gateway)
    if verdict.rule is None:
        return f"no rule matches on {gateway}, so it is dropped."
    rule = f"rule {quote(verdict.rule.name)} (line {verdict.rule.line})"
    if verdict.action is Action.DROP and verdict.tunnel:
        return f"{rule} protects it only on {gateway}, so the flow is dropped."
    return f"{rule} {verdict.action}s it on {gateway}."


def _left_alone(file: PolicyFile) -> Iterator[Problem]:
    for gateway in file.gateways.values():
        if gateway.name not in file.covered:
            yield Problem(
                file.name,
                gateway.line,
                f"gateway {quote(gateway.name)} is in no policy, so it is left as it is.",
                "Add it to a policy's gateways, unless you mean this.",
            )


def _one_sided(file: PolicyFile) -> Iterator[Problem]:
    """Protect rules that an earlier accept overrides at one end alone."""
    for rule, other in (*_overridden_by_policy(file), *_overridden_by_self(file)):
        yield Problem(
            file.name,
            rule.line,
            f"rule {quote(rule.name)}: at one end, rule {quote(other.name)} "
            f"(line {other.line}) comes first, and accepts some of it in clear.",
            "Put the protect rule first, or narrow the other rule.",
        )


def _overridden_by_policy(file: PolicyFile) -> Iterator[tuple[Rule, Rule]]:
    """An earlier policy may cover one end and not the other."""
    for position, policy in enumerate(file.policies):
        for earlier in file.policies[:position]:
            if earlier.gateways >= policy.gateways or earlier.gateways.isdisjoint(policy.gateways):
                continue
            accepts = [rule for rule in earlier.rules if rule.action is Action.ACCEPT]
            for rule in policy.rules:
                if other := _overriding(rule, accepts, earlier.gateways):
                    yield rule, other


def _overridden_by_self(file: PolicyFile) -> Iterator[tuple[Rule, Rule]]:
    """`self` matches a gateway's address on that gateway, and not on its peer."""
    for gateway in file.covered.values():
        accepts = []
        for _, rule in file.rules_of(gateway.name):
            if rule.action is Action.ACCEPT and (rule.source.local or rule.destination.local):
                accepts.append(rule)
            elif rule.protect:
                for other in accepts:
                    if _share_ports(rule, other) and _takes_own(other, rule.protect, gateway):
                        yield rule, other


def _takes_own(accept: Rule, protect: Protect, gateway: Gateway) -> bool:
    """Whether the `self` of `accept` matches tunnelled traffic from or to the gateway itself."""
    return gateway.address is not None and any(
        own.local
        and gateway.address in here.addresses
        and other.addresses & (there.addresses - gateway.territory)
        for own, other, here, there in (
            (accept.source, accept.destination, protect.near, protect.far),
            (accept.destination, accept.source, protect.far, protect.near),
        )
    )


def _share_ports(one: Rule, other: Rule) -> bool:
    return any(a.overlaps(b) for a in one.service.ports for b in other.service.ports)


def _overriding(rule: Rule, accepts: list[Rule], gateways: frozenset[str]) -> Rule | None:
    if not rule.protect:
        return None
    for inside in (True, False):
        sources, destinations = (
            Addresses.of(
                span
                for name, part in end.parts.items()
                if (name in gateways) is wanted
                for span in part.spans
            )
            for end, wanted in ((rule.protect.near, inside), (rule.protect.far, not inside))
        )
        for other in accepts if sources and destinations else ():
            if (
                _share_ports(rule, other)
                and sources & other.source.addresses
                and destinations & other.destination.addresses
            ):
                return other
    return None


def _passes(file: PolicyFile, gateway: Gateway, side: str, protocol: int, port: int) -> bool:
    """Whether the gateway can use a port with any other host. It stands on `side` of the flow."""
    dropped: list[Span] = []
    for _, rule in file.rules_of(gateway.name):
        if not any(ports.covers(protocol, port) for ports in rule.service.ports):
            continue
        own, other = rule.source, rule.destination
        if side == "to":
            own, other = other, own
        if not _includes(own, gateway):
            continue
        if rule.action is Action.DROP:
            dropped += other.addresses.spans
        elif other.addresses - Addresses.of(dropped):
            return True
    return False


def _includes(hosts: Hosts, gateway: Gateway) -> bool:
    if hosts.local or hosts.addresses == EVERYWHERE:
        return True
    return gateway.address is not None and gateway.address in hosts.addresses
