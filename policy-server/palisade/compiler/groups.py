"""Ordered rules to nested groups, disturbing the gateway's present groups as little as possible.

Groups hold a few hundred members, with gaps between their priorities. A new rule takes the place
of one that went, or else a gap; where no gap is left, a subgroup opens a fresh range.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from palisade.compiler.pool import Pool
from palisade.graph import Graph
from palisade.rows import GROUPS, OWN_NAME, Key, Row
from palisade.sequences import longest_rising

_PRIORITIES = 1 << 16
_NEW_SIZE = 256
_MAX_SIZE = 512
_MAX_HEIGHT = 16  # the agent follows 32 levels
_EGRESS = "x"  # ends the name of a group's twin, if the two directions need different rows


class Entry(NamedTuple):
    """The names of what stands at one place, in each direction."""

    ingress: str
    egress: str


@dataclass
class Group:
    members: "dict[int, Entry | Group]"  # in the order of their priorities
    name: str | None = None  # on the gateway, if it is there already

    def entries(self) -> Iterator[Entry]:
        for member in self.members.values():
            yield from member.entries() if isinstance(member, Group) else [member]

    def height(self) -> int:
        subgroups = (member for member in self.members.values() if isinstance(member, Group))
        return 1 + max(map(Group.height, subgroups), default=0)


def build(members: Sequence[Entry | Group]) -> Group:
    if len(members) > _NEW_SIZE:
        starts = range(0, len(members), _NEW_SIZE)
        return build([build(members[start : start + _NEW_SIZE]) for start in starts])
    gap = _PRIORITIES // (len(members) + 1)
    return Group({gap * place: member for place, member in enumerate(members, 1)})


def rearrange(held: Graph, root: str, entries: list[Entry], taken: set[str]) -> Group:
    """The groups under `root`, changed so that they hold just `entries`.

    `taken` gathers their names, so that no group is made to serve two bindings.
    """
    old = _read(held, root, taken, depth=0)
    if old is None:
        return build(entries)
    tree = _refill(old, iter(_assign(list(old.entries()), entries)))
    for priority, member in tree.members.items():
        if isinstance(member, Group) and member.height() > _MAX_HEIGHT:
            tree.members[priority] = build(list(member.entries()))
    return tree


def emit(pool: Pool, tree: Group, held: Graph, *, in_place: bool, scope: str = "") -> Entry:
    """Add the rows of `tree`. Unless `in_place`, a group in use that changed gets a new name.

    Adding or removing a twin touches all its rows. So a twin stays once it is there, and a tree
    that is built with a protect rule has twins throughout, ready for the next. Trees of
    different `scope` share no group.
    """
    in_use = {unit.instance[0] for unit in held.live if unit.table == GROUPS}
    paired = any(each.ingress != each.egress for each in tree.entries())
    return _Emitter(pool, held, in_use, in_place, scope).emit(tree, paired=paired)


class _Emitter(NamedTuple):
    pool: Pool
    held: Graph
    in_use: set[int | str]
    in_place: bool
    scope: str

    def emit(self, group: Group, *, paired: bool) -> Entry:
        if group.name is not None:
            paired = group.name + _EGRESS in self.in_use
        ingress, egress = {}, {}
        for priority, member in group.members.items():
            kind: Row = {"spdGroupContComponentType": "group"} if isinstance(member, Group) else {}
            names = self.emit(member, paired=paired) if isinstance(member, Group) else member
            ingress[priority] = kind | {"spdGroupContComponentName": names.ingress}
            egress[priority] = kind | {"spdGroupContComponentName": names.egress}

        def sides(name: str) -> dict[str, dict[int, Row]]:
            has_twin = paired or ingress != egress
            return {name: ingress, name + _EGRESS: egress} if has_twin else {name: ingress}

        def disturbs(name: str) -> bool:
            return any(
                side in self.in_use and _members(self.held, side) != rows
                for side, rows in sides(name).items()
            )

        name = group.name
        if name is None or (not self.in_place and disturbs(name)):
            name = self.pool.name((GROUPS, self.scope + ascii(ingress)), avoid=self._is_taken)
        for side, rows in sides(name).items():
            self.pool.rows.update({Key(GROUPS, (side, at)): row for at, row in rows.items()})
        return Entry(name, max(sides(name)))

    def _is_taken(self, name: str) -> bool:
        return name in self.in_use or name + _EGRESS in self.in_use


def _members(held: Graph, name: str) -> dict[int, Row]:
    keys = sorted(held.units.get(Key(GROUPS, (name,)), []))
    return {int(key.instance[1]): held.rows[key] for key in keys}


def _read(held: Graph, name: str, seen: set[str], depth: int) -> Group | None:
    """A group of ours as it is on the gateway. Ingress alone gives the shape of both directions."""
    rows = _members(held, name)
    if not rows or not OWN_NAME.fullmatch(name) or name.endswith(_EGRESS):
        return None
    if name in seen or depth > _MAX_HEIGHT or Key(GROUPS, (name,)) not in held.live:
        return None
    seen.add(name)
    members: dict[int, Entry | Group] = {}
    for priority, row in rows.items():
        member = str(row.get("spdGroupContComponentName", ""))
        nested = "spdGroupContComponentType" in row and _read(held, member, seen, depth + 1)
        members[priority] = nested or Entry(member, member)
    return Group(members, name)


def _assign(old: list[Entry], new: list[Entry]) -> list[list[Entry]]:
    """What takes the place of each old entry: itself where possible, another, several or none."""
    positions = {entry.ingress: position for position, entry in enumerate(new)}
    common = [(at, positions[e.ingress]) for at, e in enumerate(old) if e.ingress in positions]
    staying = [common[at] for at in longest_rising([position for _, position in common])]
    places: list[list[Entry]] = [[] for _ in old]
    for place, position in staying:
        places[place].append(new[position])
    for (place, position), (next_place, next_position) in pairwise(
        [(-1, -1), *staying, (len(old), len(new))]
    ):
        arrivals = new[position + 1 : next_position]
        if next_place == 0:
            places[0][:0] = arrivals
        else:
            for offset, entry in enumerate(arrivals, 1):
                places[min(place + offset, next_place - 1)].append(entry)
    return places


def _refill(old: Group, places: Iterator[list[Entry]]) -> Group:
    members: dict[int, Entry | Group] = {}
    room = _MAX_SIZE - len(old.members)
    for priority, next_priority in pairwise([*old.members, _PRIORITIES]):
        member = old.members[priority]
        if isinstance(member, Group):
            if (subgroup := _refill(member, places)).members:
                members[priority] = subgroup
        elif entries := next(places):
            gap = (next_priority - priority) // len(entries)
            if gap and len(entries) - 1 <= max(room, 0):
                room -= len(entries) - 1
                members |= {priority + gap * at: entry for at, entry in enumerate(entries)}
            else:
                members[priority] = build(entries)
    return Group(members, old.name)
