"""Reading policies and their rules."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from palisade.errors import InvalidError, quote
from palisade.policy import conditions, defences, fields, vocabulary
from palisade.policy.addresses import Addresses, Span
from palisade.policy.conditions import Condition, Traffic, all_of, any_of
from palisade.policy.document import MisplacedError, Node
from palisade.policy.ends import Atlas
from palisade.policy.fields import AlreadyReportedError, Problems, Subject, parsed
from palisade.policy.identities import Identity
from palisade.policy.model import (
    Action,
    Defence,
    IkeRule,
    Policy,
    Protect,
    Protection,
    Rule,
    Topology,
)
from palisade.policy.objects import Objects, Section
from palisade.policy.rates import read_rate
from palisade.policy.sections.filters import Filters, check_families
from palisade.policy.sections.sites import Sites
from palisade.policy.traffic import ANY_HOST, ANY_SERVICE, Hosts

MAX_RULES = 100_000

_ACTIONS = {action.value: action for action in Action}
_SERIAL = re.compile(r"[0-9]+|0x[0-9a-fA-F]+")
_NARROWING = frozenset((*vocabulary.CONDITIONS, *vocabulary.INTERFACES))
_NOWHERE = frozenset[str]()
_UNDEFENDED: Mapping[str, Defence] = {}


class _Scope(NamedTuple):
    """What a policy gives to each of its rules."""

    gateways: frozenset[str]
    in_interfaces: frozenset[str]
    out_interfaces: frozenset[str]
    text: Mapping[str, str]

    def narrow_in(self, node: Node) -> frozenset[str]:
        return _interfaces(node, self.in_interfaces)

    def narrow_out(self, node: Node) -> frozenset[str]:
        return _interfaces(node, self.out_interfaces)


class Policies:
    def __init__(
        self,
        problems: Problems,
        objects: Objects,
        filters: Filters,
        sites: Sites,
        protections: Section[Protection],
    ) -> None:
        self._problems = problems
        self._objects = objects
        self._filters = filters
        self._sites = sites
        self._protections = protections
        self._ends = sites.ends
        self._atlas = Atlas(self._ends) if sites.sound else None
        self._rules_read = 0

    def read(self, nodes: Mapping[str, Node]) -> Iterator[Policy]:
        for name, node in nodes.items():
            with self._problems.about(f"policy {quote(name)}") as entry:
                parsed(Node(node.line, name), fields.check_name)
                entry.open(node, vocabulary.POLICY, required=("gateways", "rules"))
                scope = _Scope(
                    entry.get("gateways", self._sites.covered, _NOWHERE),
                    entry.get("in_interface", _interfaces, _NOWHERE),
                    entry.get("out_interface", _interfaces, _NOWHERE),
                    _words(entry, vocabulary.INTERFACES),
                )
                lines: dict[str, int] = {}
                rules, ike_rules = [], []
                for rule, each in self._subjects(entry.get("rules", self._rule_nodes, []), lines):
                    with rule:
                        rules.append(self._rule(rule, each, scope))
                for rule, each in self._subjects(
                    entry.get("ike_rules", self._rule_nodes, []), lines
                ):
                    with rule:
                        ike_rules.append(self._ike_rule(rule, each))
                guards = entry.get("defences", self._defences, _UNDEFENDED)
                yield Policy(
                    name, node.line, scope.gateways, tuple(rules), tuple(ike_rules), guards
                )

    def _defences(self, node: Node) -> Mapping[str, Defence]:
        return defences.read(node, self._objects)

    def _rule_nodes(self, node: Node) -> list[Node]:
        nodes = fields.sequence(node)
        self._rules_read += len(nodes)
        if self._rules_read > MAX_RULES:
            cause = f"the file has more than {MAX_RULES:,} rules."
            raise MisplacedError(node.line, cause, "Join rules by giving them lists.")
        return nodes

    def _subjects(self, nodes: list[Node], lines: dict[str, int]) -> Iterator[tuple[Subject, Node]]:
        """`lines` has the line of each name that the policy has used."""
        for position, node in enumerate(nodes, 1):
            given = node.value.get("name") if isinstance(node.value, dict) else None
            name = given.value if given and isinstance(given.value, str) else ""
            subject = f"rule {quote(name) if name else position}"
            if name in lines:
                cause = f"the rule on line {lines[name]} has the same name."
                self._problems.add(subject, MisplacedError(node.line, cause, "Rename one of them."))
            elif name:
                lines[name] = node.line
            yield self._problems.about(subject), node

    def _rule(self, entry: Subject, node: Node, scope: _Scope) -> Rule:
        entry.open(node, vocabulary.RULE, required=("name", "action"))
        name = entry.get("name", _name, "")
        action = entry.get("action", read_action, Action.DROP)
        topology = entry.get("via", self._sites.topologies.use, None)
        protection = entry.get(
            "with", self._protections.use, topology.protection if topology else None
        )
        usual = self._members(topology, protection) if topology else ANY_HOST
        traffic = Traffic(
            entry.get("from", self._objects.hosts, usual),
            entry.get("to", self._objects.hosts, usual),
            entry.get("service", self._objects.service, ANY_SERVICE),
        )
        log = entry.get("log", fields.flag, False)
        limit, guarantee = entry.get("limit", read_rate, 0), entry.get("guarantee", read_rate, 0)
        arrives = entry.get("in_interface", scope.narrow_in, scope.in_interfaces)
        leaves = entry.get("out_interface", scope.narrow_out, scope.out_interfaces)
        condition, words = None, scope.text
        if not _NARROWING.isdisjoint(entry.fields):
            parts = (entry.get(key, read, None) for key, read in self._filters.kinds.items())
            condition = all_of(*found) if (found := list(filter(None, parts))) else None
            words = {**words, **_words(entry, _NARROWING)}
        entry.finish()
        with fields.at(node.line):
            if topology and not all(
                side.families for side in (traffic.source, traffic.destination)
            ):
                raise InvalidError("the topology's members have no networks.", "Give them some.")
            check_families(traffic)
            _check_action(action, protection, entry.fields)
            _check_narrowing(action, condition, arrives, leaves)
            _check_rates(action, limit, guarantee)
            protect = (
                self._protect(traffic, protection, topology, scope.gateways) if protection else None
            )
        return Rule(
            name,
            node.line,
            traffic.source,
            traffic.destination,
            traffic.service,
            action,
            log,
            protect,
            condition,
            _phrase(words),
            arrives,
            leaves,
            limit,
            guarantee,
        )

    def _members(self, topology: Topology, protection: Protection | None) -> Hosts:
        """A side that a rule leaves to its topology."""
        if protection and protection.transport:
            ends = (self._ends.get(name) for name in topology.members)
            own = (end.address for end in ends if end and end.address is not None)
            return Hosts(Addresses.of(Span(each, each) for each in own), text=topology.name)
        return Hosts(self._objects.networks.get(topology.name), text=topology.name)

    def _protect(
        self,
        traffic: Traffic,
        protection: Protection,
        topology: Topology | None,
        covered: frozenset[str],
    ) -> Protect:
        if not self._atlas or not covered:
            raise AlreadyReportedError
        return self._atlas.protect(traffic, protection, topology, covered)

    def _ike_rule(self, entry: Subject, node: Node) -> IkeRule:
        entry.open(node, vocabulary.IKE_RULE, required=("name", "action"))
        name = entry.get("name", _name, "")
        action = entry.get("action", partial(fields.choice, words=("allow", "reject")), "reject")
        log = entry.get("log", fields.flag, False)
        phases = entry.get("phase", partial(fields.choice, words=("1", "2")), "12")
        questions = {
            "from": self._peer_addresses,
            "identity": _peer_identities,
            "certificate": _certificate,
            "during": self._filters.kinds["during"],
        }
        parts = [part for key, read in questions.items() if (part := entry.get(key, read, None))]
        entry.finish()
        if log and action == "allow":
            raise MisplacedError(node.line, "only rejections are logged.", 'Remove "log".')
        # A phase is false of every packet, which keeps the rule from deciding on any.
        phase = any_of(*(conditions.Phase(int(number)) for number in phases))
        text = _phrase(_words(entry, ("phase", *questions)))
        return IkeRule(name, node.line, all_of(phase, *parts), text, action == "allow", log)

    def _peer_addresses(self, node: Node) -> Condition:
        """An end negotiates from its own address, which its networks seldom hold."""
        addresses = self._objects.addresses(node) | self._sites.endpoints(node)
        return Traffic(Hosts(addresses, text=fields.summary(node)))


def read_action(node: Node) -> Action:
    return _ACTIONS[fields.choice(node, _ACTIONS)]


def _name(node: Node) -> str:
    return parsed(node, fields.check_name)


def _interfaces(node: Node, among: frozenset[str] = _NOWHERE) -> frozenset[str]:
    names = frozenset(fields.each(node, fields.parse_interface))
    if among and not names <= among:
        cause = f"{quote(min(names - among))} is not among its policy's interfaces."
        raise MisplacedError(node.line, cause, "Add it there, or move the rule to another policy.")
    return names


def _words(entry: Subject, keys: Collection[str]) -> dict[str, str]:
    return {key: fields.summary(value) for key, value in entry.fields.items() if key in keys}


def _phrase(words: Mapping[str, str]) -> str:
    return ", ".join(f"{key} {value}" for key, value in words.items()) if words else ""


def _peer_identities(node: Node) -> Condition:
    return any_of(*map(conditions.PeerIdentity, fields.each(node, Identity.parse)))


def _certificate(node: Node) -> Condition:
    given = fields.record(node, vocabulary.CERTIFICATE)
    if not given:
        raise MisplacedError(node.line, "no field is given.", "Write {subject: PATTERN}.")
    if "serial" in given and not _SERIAL.fullmatch(fields.text(given["serial"])):
        raise MisplacedError(node.line, "the serial is no number.", "Write 4660, or 0x1234.")
    return all_of(*(conditions.CertificateField(key, fields.text(given[key])) for key in given))


def _check_action(action: Action, protection: Protection | None, keys: Collection[str]) -> None:
    if action is Action.PROTECT and not protection:
        raise InvalidError(
            "it names no protection.", 'Add "with: NAME", and define NAME under protections.'
        )
    for key in ("with", "via") if action is not Action.PROTECT else ():
        if key in keys:
            raise InvalidError(
                f'"{key}" would do nothing, because the action is {action}.',
                f'Write "action: protect", or remove "{key}".',
            )


def _check_rates(action: Action, limit: int, guarantee: int) -> None:
    if action is Action.DROP and (limit or guarantee):
        raise InvalidError(
            "a rule that drops has no traffic to limit or guarantee.",
            'Write "action: accept", or remove the rate.',
        )
    if 0 < limit < guarantee:
        raise InvalidError("its guarantee is above its limit.", "Lower one, or raise the other.")


def _check_narrowing(
    action: Action, condition: Condition | None, arrives: frozenset[str], leaves: frozenset[str]
) -> None:
    if arrives and leaves:
        raise InvalidError(
            "a gateway judges a flow's two interfaces apart, so one rule cannot name both.",
            "Keep in_interface or out_interface, and describe the other side by its addresses.",
        )
    if action is not Action.PROTECT:
        return
    if conditions.asks_about_floods(condition):
        raise InvalidError(
            "whoever sends a flood would decide what is protected.",
            'Put "flood" in a rule before this one, which drops.',
        )
    parts = condition.walk() if condition else ()
    sides = [(each.source, each.destination) for each in parts if isinstance(each, Traffic)]
    if arrives or leaves or any(hosts.local for pair in sides for hosts in pair):
        raise InvalidError(
            'an interface, or "self" inside a filter, is not the same at both ends of a tunnel.',
            "Describe the protected traffic by its addresses, in a policy for all interfaces.",
        )
