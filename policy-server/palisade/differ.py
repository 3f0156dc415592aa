"""The changes that turn a gateway's rows into the wanted ones, in an order that is safe."""

from dataclasses import dataclass, field

from palisade.graph import BINDING_TABLES, Graph, unit_of
from palisade.rows import BINDINGS, SECRET_COLUMN, WEAK_ALGORITHMS, Change, Key, is_ours

Step = list[Change]
"""Changes that must travel in one PDU."""


@dataclass
class Difference:
    """Packets notice only `switch`. The rows are consistent after each step."""

    stage: list[Step] = field(default_factory=list)
    switch: Step = field(default_factory=list)
    sweep: list[Step] = field(default_factory=list)

    @property
    def changes(self) -> list[Change]:
        return [change for step in (*self.stage, self.switch, *self.sweep) for change in step]


def diff(held: Graph, wanted: Graph) -> Difference:
    difference = Difference()
    for unit in wanted.reach([*wanted.bindings, WEAK_ALGORITHMS]):  # the last comes first
        changes = _changes(unit, held, wanted)
        if (
            changes
            and (unit.table in BINDING_TABLES or unit in held.live)
            and not _only_rekeys(changes)
        ):
            difference.switch += changes
        elif changes:
            difference.stage += _steps(changes)

    def unwanted(key: Key) -> bool:
        return unit_of(key) not in wanted.units

    leftovers = [
        unit for unit in held.units if unit not in wanted.units and unit != WEAK_ALGORITHMS
    ]
    kept = set(held.reach(filter(_is_a_scripts, leftovers), unwanted))
    for unit in reversed(held.reach(leftovers, unwanted)):
        if unit not in wanted.units and unit not in kept:
            changes = _changes(unit, held, wanted)
            if unit.table in BINDING_TABLES:
                difference.switch += changes
            else:
                difference.sweep += reversed(_steps(changes))
    return difference


def script_rows(held: Graph) -> list[Key]:
    """The rows that something else made. They stay, though unbound."""
    return [key for unit, keys in held.units.items() if _is_a_scripts(unit) for key in keys]


def _is_a_scripts(unit: Key) -> bool:
    return (
        unit not in (BINDINGS, WEAK_ALGORITHMS)
        and unit.table not in BINDING_TABLES
        and not is_ours(unit)
    )


def _changes(unit: Key, held: Graph, wanted: Graph) -> list[Change]:
    """Rows are destroyed last, so that a unit that stays is never empty."""
    if unit not in held.units:
        return [Change(key, None, wanted.rows[key]) for key in wanted.units[unit]]
    keys = dict.fromkeys(wanted.units.get(unit, []) + held.units.get(unit, []))
    changes = (Change(key, held.rows.get(key), wanted.rows.get(key)) for key in keys)
    return [change for change in changes if change.before != change.after]


def _steps(changes: list[Change]) -> list[Step]:
    """A unit may outgrow a PDU. Only its head and its first part cannot exist apart."""
    if len(changes) <= 2:
        return [changes]
    ordered = sorted(changes, key=lambda change: change.key != unit_of(change.key))
    return [ordered[:2], *([change] for change in ordered[2:])]


def _only_rekeys(changes: list[Change]) -> bool:
    """A new key changes no verdict. A walk cannot read keys, so after one they are all set."""
    return all(
        before is not None
        and after is not None
        and before | {SECRET_COLUMN: b""} == after | {SECRET_COLUMN: b""}
        for _, before, after in changes
    )
