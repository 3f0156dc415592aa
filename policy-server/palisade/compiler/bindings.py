"""A gateway's order to groups, bound to both directions and to the interfaces that rules name."""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto

from palisade.compiler import groups
from palisade.compiler.groups import Entry
from palisade.compiler.pool import Pool
from palisade.compiler.rules import INBOUND, Place
from palisade.graph import Graph
from palisade.rows import BINDINGS, ENDPOINTS, Key


class Renewal(Enum):
    """How much is built anew beside the rows in use. Each leaves less to change in one PDU."""

    NOTHING = auto()
    CHANGES = auto()  # the rules and groups that changed
    EVERYTHING = auto()


def root_of(held: Graph) -> str:
    return str(held.rows.get(BINDINGS, {}).get("spdIngressPolicyGroupName", ""))


def bind(
    pool: Pool,
    places: Sequence[Place],
    interfaces: Mapping[str, int],
    held: Graph,
    renewal: Renewal,
) -> None:
    taken: set[str] = set()

    def emit(root: str, entries: list[Entry], scope: str = "") -> Entry:
        anew = renewal is Renewal.EVERYTHING
        tree = groups.build(entries) if anew else groups.rearrange(held, root, entries, taken)
        return groups.emit(pool, tree, held, in_place=renewal is Renewal.NOTHING, scope=scope)

    ingress, egress = emit(root_of(held), [place.entry for place in places if place.entry])
    pool.rows[BINDINGS] = {
        "spdIngressPolicyGroupName": ingress,
        "spdEgressPolicyGroupName": egress,
        "palisadeIngressStateful": "true",
        "palisadeEgressStateful": "true",
    }
    named = {(place.direction, name) for place in places for name in place.interfaces}
    for direction, interface in sorted(named):
        key = Key(ENDPOINTS, (direction, interfaces[interface]))
        root = str(held.rows.get(key, {}).get("spdEndGroupName", ""))
        entries = [Entry(row, row) for row in _rows_at(places, direction, interface)]
        group = emit(root, entries, f"{direction} {interface}").ingress
        pool.rows[key] = {"spdEndGroupName": group, "palisadeEndpointStateful": "true"}


def _rows_at(places: Sequence[Place], direction: str, interface: str) -> Iterator[str]:
    for place in places:
        if place.direction == direction and interface in place.interfaces:
            yield place.row
        elif place.entry:
            yield place.entry.ingress if direction == INBOUND else place.entry.egress
