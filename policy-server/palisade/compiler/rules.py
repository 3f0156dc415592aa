"""The rules that a gateway runs, to rule rows for its two directions."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from palisade.compiler.actions import ACCEPT, DROP, REJECT, in_class
from palisade.compiler.clauses import SELF, Clause
from palisade.compiler.conditions import lower, source_port_columns
from palisade.compiler.defences import class_of
from palisade.compiler.filters import TRUE, Term, compile_filters, compound
from palisade.compiler.groups import Entry
from palisade.compiler.pool import Pool
from palisade.graph import Graph
from palisade.manifest import NO_MATCH, DeployedRule
from palisade.policy.conditions import Condition, Not, SourcePorts, Traffic
from palisade.policy.model import Action, IkeRule, Rule
from palisade.policy.rates import format_rate
from palisade.rows import RULES, Key, Row

INBOUND, OUTBOUND = "inbound", "outbound"


class Place(NamedTuple):
    """What stands at one point of a gateway's order."""

    entry: Entry | None
    direction: str = ""  # in which `row` takes the entry's place, on `interfaces`
    interfaces: frozenset[str] = frozenset()
    row: str = ""


class RuleRows:
    """Rule rows are named for their rule, not their content, so an edit leaves groups alone.

    Each has two names. Unless `in_place`, a row in use that changes moves to its other name.
    """

    def __init__(self, pool: Pool, held: Graph, *, in_place: bool) -> None:
        self._pool = pool
        self._held = held
        self._in_place = in_place

    def put(self, identity: Hashable, description: str, filter_: Key, action: Key | None) -> str:
        """With no action, the row only keeps a place: the two directions have the same shape."""
        row: Row = {
            "spdRuleDefDescription": description,
            "spdRuleDefFilter": filter_,
            "spdRuleDefAction": action or DROP[False],
        }
        if action is None:
            row["spdRuleDefAdminStatus"] = "disabled"
        name = self._name(identity, row)
        self._pool.put(RULES, (name,), row)
        return name

    def _name(self, identity: Hashable, row: Row) -> str:
        spare = None
        for version in 0, 1:
            name = self._pool.name((version, identity))
            key = Key(RULES, (name,))
            if key not in self._held.live:
                spare = spare or name
            elif self._in_place or self._held.rows[key] == row:
                return name
        return spare or name


def is_on_trial(held: Graph) -> bool:
    """Whether the rows end as `Rules.finish` ends a trial. A rule's description could be copied."""
    names = (Pool(half).name((version, (NO_MATCH,))) for half in (0, 1) for version in (0, 1))
    last = (held.rows[key] for name in names if (key := Key(RULES, (name,))) in held.live)
    return any(
        (row.get("spdRuleDefDescription"), row.get("spdRuleDefAction")) == (NO_MATCH, ACCEPT[True])
        for row in last
    )


class Rules:
    """A gateway's order. Where they can, both directions get the same filters, so that one walk
    can answer both.
    """

    def __init__(self, pool: Pool, rows: RuleRows, *, trial: bool) -> None:
        self.places: list[Place] = []
        self.deployed: list[DeployedRule] = []
        self._pool = pool
        self._rows = rows
        self._trial = trial

    def add(self, policy: str, rule: Rule, clauses: Sequence[Clause]) -> None:
        add = self._add_on_interfaces if rule.in_interfaces or rule.out_interfaces else self._add
        counted = [
            name
            for clause in clauses
            for number, filter_ in enumerate(self._filters(clause.traffic, clause.conditions))
            for name in add((policy, rule.name, clause.role, number), policy, rule, clause, filter_)
        ]
        self.deployed.append(
            DeployedRule(
                policy,
                rule.name,
                rule.source.text,
                rule.destination.text,
                _qualified(rule.service.text, _particulars(rule)),
                rule.action.value,
                rule.protect.protection.name if rule.protect else None,
                rule.log,
                tuple(counted),
            )
        )

    def add_ike_rule(self, policy: str, rule: IkeRule) -> None:
        """On ingress the peer is the source, and a rejection in either direction holds."""
        filter_ = compound(self._pool, "and", [lower(rule.condition, self._pool)])
        action = ACCEPT[False] if rule.allow else REJECT[rule.log]
        name = self._rows.put((policy, rule.name, "ike"), rule.name, filter_, action)
        twin = self._rows.put((policy, rule.name, "ike", "egress"), rule.name, filter_, None)
        self.places.append(Place(Entry(name, twin)))
        service = _qualified("IKE", rule.condition_text)
        verdict = "allow" if rule.allow else "reject"
        self.deployed.append(
            DeployedRule(
                policy, rule.name, "any", "self", service, verdict, None, rule.log, (name,)
            )
        )

    def finish(self) -> None:
        if self._trial:
            name = self._rows.put((NO_MATCH,), NO_MATCH, TRUE, ACCEPT[True])
            self.deployed.append(
                DeployedRule(
                    "", NO_MATCH, "any", "any", "any", Action.DROP.value, None, True, (name,)
                )
            )
        elif not any(place.entry for place in self.places):  # an empty group cannot be bound
            name = self._rows.put((), "no rules", TRUE, DROP[False])
        else:
            return
        self.places.append(Place(Entry(name, name)))

    def _filters(self, traffic: Traffic, conditions: Sequence[Condition]) -> list[Key]:
        columns = None
        if conditions and isinstance(conditions[0], SourcePorts):  # spares a compound filter
            columns, conditions = source_port_columns(conditions[0]), conditions[1:]
        filters = compile_filters(self._pool, traffic, columns)
        return [self._narrowed(each, conditions) for each in filters] if conditions else filters

    def _narrowed(self, filter_: Key, conditions: Sequence[Condition]) -> Key:
        terms = [Term(filter_), *(lower(condition, self._pool) for condition in conditions)]
        return compound(self._pool, "and", (term for term in terms if term != Term(TRUE)))

    def _classed(self, policy: str, rule: Rule, action: Key | None) -> Key | None:
        if action is None or self._trial or not rule.has_class:
            return action
        return in_class(self._pool, action, class_of(self._pool, policy, rule))

    def _add(
        self, identity: tuple[Hashable, ...], policy: str, rule: Rule, clause: Clause, filter_: Key
    ) -> Iterator[str]:
        """Gives the row that counts its packets."""
        ingress = self._classed(policy, rule, clause.ingress)
        first = second = self._rows.put(identity, rule.name, filter_, ingress)
        if clause.egress != clause.ingress:
            egress = self._classed(policy, rule, clause.egress)
            second = self._rows.put((*identity, "egress"), rule.name, filter_, egress)
        self.places.append(Place(Entry(first, second)))
        # A tunnel's packets all meet the protecting half; only some meet the other.
        if clause.ingress:
            yield second if clause.ingress in ACCEPT.values() else first

    def _add_on_interfaces(
        self, identity: tuple[Hashable, ...], policy: str, rule: Rule, clause: Clause, filter_: Key
    ) -> Iterator[str]:
        """The direction that knows the interface decides. The other must let that stand."""
        arriving = bool(rule.in_interfaces)
        own = self._classed(policy, rule, clause.ingress if arriving else clause.egress)
        other = clause.egress if arriving else clause.ingress
        name = self._rows.put((*identity, "interface"), rule.name, filter_, own)
        entry = None
        if other and other not in DROP.values():
            # The gateway's own traffic meets only that other direction.
            forwarded = Not(Traffic(source=SELF) if arriving else Traffic(destination=SELF))
            other = ACCEPT[False] if other in ACCEPT.values() else other
            half = self._rows.put(
                (*identity, "other"), rule.name, self._narrowed(filter_, [forwarded]), other
            )
            blank = self._rows.put((*identity, "blank"), rule.name, filter_, None)
            entry = Entry(blank, half) if arriving else Entry(half, blank)
        interfaces = rule.in_interfaces or rule.out_interfaces
        self.places.append(Place(entry, INBOUND if arriving else OUTBOUND, interfaces, name))
        yield name


def _particulars(rule: Rule) -> str:
    if not rule.has_class:
        return rule.condition_text
    rates = {"limit": rule.limit, "guarantee": rule.guarantee}
    words = (f"{key} {format_rate(rate)}" for key, rate in rates.items() if rate)
    return ", ".join(filter(None, (rule.condition_text, *words)))


def _qualified(service: str, condition: str) -> str:
    return f"{service} ({condition})" if condition else service
