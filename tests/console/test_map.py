"""That the map stays legible as the fleet grows."""

import math
from itertools import combinations

import pytest

from palisade.services.monitoring import Reading
from palisade.services.monitoring.readings import pair_ends
from palisade_console.drawings import topology

from .scenes import Fleet

SHOPS = [f"shop-{number}" for number in range(500)]


def figures(pairs, states=None):
    fleet = Fleet()
    fleet.join(pairs, states)
    readings = [Reading(s.gateway, s, last_agent=s.agent) for s in fleet.by_name.values()]
    return topology.figures(readings, pair_ends(readings))


@pytest.mark.parametrize(
    ("pairs", "hubs", "names", "lines"),
    [
        ([("hub", shop) for shop in SHOPS[:199]], ["hub"], 200, 199),
        (list(combinations(SHOPS[:200], 2)), [], 200, 1),
        ([(hub, shop) for hub in "ab" for shop in SHOPS[:198]], ["a", "b"], 200, 396),
        ([("hub", shop) for shop in SHOPS], ["hub"], 2, 500),
    ],
    ids=["hub", "mesh", "two hubs", "larger hub"],
)
def test_names_never_collide_and_the_failure_stands_out(pairs, hubs, names, lines):
    (figure,) = figures(pairs, {pairs[77]: "down"})
    assert figure.states == {"up": len(pairs) - 1, "down": 1}
    assert [node.name for node in figure.nodes if node.angle is None] == hubs
    assert (len(figure.edges), figure.edges[-1].tunnel.state) == (lines, "down")

    named = [node for node in figure.nodes if node.label]
    assert len(named) == names
    assert {node.name for node in named if node.troubled} == set(pairs[77]) - set(hubs)
    assert min(math.dist((a.x, a.y), (b.x, b.y)) for a, b in combinations(named, 2)) > 10
    assert figure.width < 950


def test_gateways_that_no_tunnel_joins_get_separate_figures():
    drawn = figures([("paris", "oslo"), *combinations("abc", 2)])
    assert [{node.name for node in figure.nodes} for figure in drawn] == [
        {"a", "b", "c"},
        {"oslo", "paris"},
    ]
