"""Following a packet from gateway to gateway, and the tests of a policy file, which do that."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC
from functools import partial
from itertools import takewhile

from palisade.analysis.clauses import cipher, encrypts
from palisade.analysis.dimensions import service_words
from palisade.analysis.results import Flow, Hop, Leg, Outcome, RuleRef, Trace
from palisade.errors import InvalidError, printable, quote, some_of, suggest
from palisade.policy import routes
from palisade.policy.addresses import format_address
from palisade.policy.agreement import agree
from palisade.policy.defences import KINDS
from palisade.policy.model import Action, Expectation, Gateway, Packet, PolicyFile, Protection, Rule
from palisade.policy.ports import PROTOCOLS, WITH_PORTS
from palisade.policy.trace import Verdict, judge

_NEVER_A_REPLY = {PROTOCOLS[name] for name in ("tcp", "icmp", "icmpv6")}  # as a first packet
_EXEMPT = {
    (PROTOCOLS["udp"], 161): "SNMP with a gateway's managers",
    (PROTOCOLS["udp"], 500): "IKE with a gateway's peers",
    (PROTOCOLS["udp"], 4500): "IKE with a gateway's peers",
    (PROTOCOLS["esp"], 0): "ESP with a gateway's peers",
    (PROTOCOLS["ah"], 0): "AH with a gateway's peers",
}


def trace(file: PolicyFile, packet: Packet, gateway: str | None = None) -> Trace:
    """With `gateway`, the packet starts there, whatever its source."""
    if gateway is not None and gateway not in file.gateways:
        mend = suggest(gateway, file.gateways, "Name one of its gateways.")
        raise InvalidError(f"{file.name} has no gateway {quote(gateway)}.", mend)
    first, *others = _traces(file, packet, gateway)
    if differing := [quote(each.hops[0].gateway) for each in others if each.action != first.action]:
        note = f"The verdict is another on {some_of(differing)}."
        return replace(first, notes=(*first.notes, note))
    return first


def outcomes(file: PolicyFile) -> tuple[Outcome, ...]:
    return tuple(_run(file, test) for test in file.tests)


def _run(file: PolicyFile, test: Expectation) -> Outcome:
    expected = f"{test.action} to {quote(test.peer)}" if test.peer else str(test.action)
    for found in _traces(file, test.packet, None):
        legs = [hop.leaves for hop in found.hops if hop.leaves]
        peers = [leg.receiver for leg in takewhile(partial(_is_encrypted, file), legs)]
        passed = found.action is test.action and test.peer in (None, *peers)
        if not passed:
            break
    got = str(found.action)
    if found.action is Action.PROTECT:
        got += f" to {quote(test.peer if passed and test.peer else found.hops[-1].gateway)}"
        got += " without encryption" if len(peers) < len(legs) else ""
    return Outcome(test.line, test.text, expected, got, passed, found)


def _is_encrypted(file: PolicyFile, leg: Leg) -> bool:
    ends = file.ends[leg.sender], file.ends[leg.receiver]
    return encrypts(agree(file.protections[leg.protection], *ends))


def _traces(file: PolicyFile, packet: Packet, start: str | None) -> Iterator[Trace]:
    """One, unless the file does not tell which gateway the packet meets."""
    behind = [file.gateways[start]] if start else _around(file, packet.source)
    path = list(
        {end.name: end for end in behind + _around(file, packet.destination)[::-1]}.values()
    )
    plan = _planned_route(file, packet, path)
    if plan or not file.covered or not all(end.external for end in path):
        yield _Walk(file, packet, plan, start).follow(path)
        return
    kinds: dict[tuple[str, ...], str] = {}
    for name in file.covered:
        kinds.setdefault(tuple(policy.name for policy in file.policies_of(name)), name)
    for name in kinds.values():
        walk = _Walk(file, packet, ())
        walk.notes.append(f"Neither address is behind a gateway, so it is tried on {quote(name)}.")
        yield walk.follow([file.gateways[name]])


def _around(file: PolicyFile, address: int) -> list[Gateway]:
    """The ends that an address lies behind, the nearest first."""

    def distance(end: Gateway) -> int:
        if address == end.address:
            return 0
        return sum(last - first + 1 for first, last in end.networks.spans)

    return sorted((end for end in file.ends.values() if address in end.territory), key=distance)


def _planned_route(file: PolicyFile, packet: Packet, path: list[Gateway]) -> Sequence[routes.Hop]:
    """What the gateways expect of external peers, whose own policy is not known."""
    if not file.peers:
        return ()
    hubs = [each.hub for each in file.topologies.values() if each.hub]
    names = [end.name for end in path]
    for name in names + hubs * all(end.external for end in path):
        if name in file.covered:
            verdict, _ = _judge(file, file.gateways[name], packet)
            if verdict.tunnel and verdict.rule and verdict.rule.protect:
                return routes.route(verdict.rule.protect, *verdict.tunnel)
    return ()


def _judge(file: PolicyFile, gateway: Gateway, packet: Packet) -> tuple[Verdict, bool]:
    """An agent tunnels an accepted flow whose reverse it would protect. The flag tells of that."""
    verdict = judge(file, gateway, packet)
    if verdict.action is not Action.ACCEPT or packet.protocol in _NEVER_A_REPLY:
        return verdict, False
    ported = packet.protocol in WITH_PORTS
    reverse = replace(
        packet,
        source=packet.destination,
        destination=packet.source,
        port=packet.source_port if ported else 0,
        source_port=packet.port,
        in_interface=packet.out_interface,
        out_interface=packet.in_interface,
    )
    other = judge(file, gateway, reverse)
    if other.tunnel is None:
        return verdict, False
    far, near = other.tunnel
    way = replace(other, tunnel=(near, far), arrives=other.leaves, leaves=other.arrives)
    return replace(way, near_misses=verdict.near_misses), True


class _Walk:
    def __init__(
        self, file: PolicyFile, packet: Packet, plan: Sequence[routes.Hop], start: str | None = None
    ) -> None:
        """A walk that is started at a backup has it stand in for its primary."""
        self._start = start
        self._file = file
        self._packet = self._sent = packet
        self._plan = plan
        self._hops: list[Hop] = []
        self.notes: list[str] = []

    def follow(self, path: list[Gateway]) -> Trace:
        """`path` is the ends that the packet meets in clear. A tunnel leads where it leads."""
        names = (self._serving(end.name) for end in path)
        ahead, leg = list(dict.fromkeys(names)), None
        while ahead:
            end = self._file.ends[ahead.pop(0)]
            if end.name in self._file.covered:
                if cause := self._enforce(end, leg):
                    return self._end(Action.DROP, cause)
            else:
                self._assume(end, leg)
            if leg := self._hops[-1].leaves:
                rest = ahead[ahead.index(leg.receiver) + 1 :] if leg.receiver in ahead else ahead
                ahead = [leg.receiver, *rest]
        ruled = [hop for hop in self._hops if hop.rule]
        if not ruled:
            cause = "it meets no gateway that a policy covers, so it passes."
            return self._end(Action.ACCEPT, cause)
        hop = next((hop for hop in ruled if hop.action is Action.PROTECT), ruled[0])
        return self._end(hop.action, _decided(hop))

    def _serving(self, name: str) -> str:
        end, packet = self._file.ends[name], self._packet
        own = end.address in (packet.source, packet.destination)  # which no backup carries
        return end.backup if end.backup and end.backup == self._start and not own else name

    def _enforce(self, gateway: Gateway, leg: Leg | None) -> str | None:
        """Add the gateway's hop. If the flow ends here, say why."""
        verdict, mirrored = _judge(self._file, gateway, self._packet)
        self._remark(gateway, verdict)
        if mirrored:
            self.notes.append("A rule accepts it, but it might be the reply of a protected flow.")
        rule, name = verdict.rule, gateway.name
        policy = verdict.policy
        ref = RuleRef(policy.name, rule.name, rule.line) if policy and rule else None
        protection = rule.protect.protection if rule and rule.protect else None
        hop = Hop(name, "gateway", verdict.action, ref, f"rule {ref}", leg)
        sender = verdict.arrives and self._serving(verdict.arrives)
        expected = (sender, protection.name) if protection and sender else None
        # A trace that is started in mid-way takes the packet as the gateway wants it.
        if protection and sender and not self._hops:
            leg = self._leg(sender, name, protection)
            hop = replace(hop, arrives=leg)
        cause = None
        if ref is None:
            hop = replace(hop, reason="no rule matches")
            cause = f"no rule matches on {quote(name)}, so it is dropped."
        elif verdict.action is Action.DROP:
            if protection:
                hop = replace(hop, reason=f"rule {ref} protects it, but by no tunnel of this one")
            cause = _decided(hop)
        elif expected and expected != (leg and (leg.sender, leg.protection)):
            hop = replace(hop, action=Action.DROP, reason=f"rule {ref} wants it under its own SA")
            cause = _one_sided(hop)
        elif leg and not expected:
            hop = replace(hop, reason=f"rule {ref}, which sends the replies outside the tunnel")
            cause = _one_sided(next((each for each in self._hops[::-1] if each.rule), hop))
        elif protection and verdict.leaves:
            hop = replace(hop, leaves=self._leg(name, verdict.leaves, protection))
        self._hops.append(hop)
        if rule and not cause:
            self._defend(gateway, rule)
        return cause

    def _defend(self, gateway: Gateway, rule: Rule) -> None:
        if gateway.address in (self._packet.source, self._packet.destination):
            return
        for key, (_, defence) in self._file.defences_of(gateway.name).items():
            subject = f"On {quote(gateway.name)}, the {KINDS[key].title}"
            self.notes += [f"{subject} {remark}." for remark in defence.remarks(self._packet, rule)]
            self._packet = defence.forwarded(self._packet)

    def _assume(self, end: Gateway, leg: Leg | None) -> None:
        if not end.external:
            reason = "it is in no policy"
            self._hops.append(Hop(end.name, "unmanaged", Action.ACCEPT, None, reason, leg))
            return
        onward = next((hop for hop in self._plan if hop.sender == end.name), None)
        leaves = self._leg(*onward) if onward and (leg or onward == self._plan[0]) else None
        action = Action.PROTECT if leg or leaves else Action.ACCEPT
        reason = "assumed, as Palisade does not manage it"
        self._hops.append(Hop(end.name, "external", action, None, reason, leg, leaves))

    def _leg(self, sender: str, receiver: str, protection: Protection) -> Leg:
        ends = self._file.ends[sender], self._file.ends[receiver]
        if backup := ends[1].backup:
            self.notes.append(
                f"While its tunnel is down, {quote(backup)} stands in for {quote(receiver)}."
            )
        mode = "transport" if protection.transport else "tunnel"
        return Leg(sender, receiver, protection.name, mode, cipher(agree(protection, *ends)))

    def _remark(self, gateway: Gateway, verdict: Verdict) -> None:
        packet = self._packet
        for rule in verdict.near_misses[:3]:
            self.notes.append(
                f"On {quote(gateway.name)}, rule {quote(rule.name)} (line {rule.line}) would "
                f"decide, but for: {printable(rule.condition_text)}."
            )
        exempt = _EXEMPT.get((packet.protocol, packet.port))
        if exempt and gateway.address in (packet.source, packet.destination):
            self.notes.append(f"{exempt} is exempt from its policy, which this trace leaves aside.")

    def _end(self, action: Action, reason: str) -> Trace:
        notes = tuple(dict.fromkeys(self.notes))
        return Trace(_flow(self._sent), action, reason, tuple(self._hops), notes)


def _decided(hop: Hop) -> str:
    return f"rule {hop.rule} {hop.action}s it on {quote(hop.gateway)}."


def _one_sided(hop: Hop) -> str:
    return f"rule {hop.rule} protects it only on {quote(hop.gateway)}, so the flow is dropped."


def _flow(packet: Packet) -> Flow:
    service = packet.protocol << 16 | packet.port
    given = {
        "source port": packet.source_port != Packet.source_port and str(packet.source_port),
        "DSCP": packet.dscp,
        "flow label": packet.flow_label,
        "in by interface": packet.in_interface,
        "out by interface": packet.out_interface,
        "time": packet.time and f"{packet.time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC",
    }
    return Flow(
        format_address(packet.source),
        format_address(packet.destination),
        service_words(service, service),
        tuple(f"{name} {value}" for name, value in given.items() if value),
    )
