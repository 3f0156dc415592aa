"""Which gateways switch together."""

import pytest

from palisade.services.deployments.cohorts import Cohort, Cohorts, Standing

STAR = {"hub": "a b c", "a": "hub", "b": "hub", "c": "hub"}


def cohorts(ties, **standings):
    found = Cohorts([*ties, *standings])
    for name, peers in ties.items():
        if name not in standings:
            found.stage(name, peers.split())
    for name, standing in standings.items():
        found.settle(name, Standing[standing])
    return found


@pytest.mark.parametrize(
    ("standings", "expected"),
    [
        ({}, Cohort(("a", "b", "c", "hub"), (), True)),
        ({"c": "ABSENT"}, Cohort(("a", "b", "hub"), ("c",), True)),
        ({"c": "UNFIT"}, Cohort(("a", "b", "hub"), ("c",), False)),
        ({"b": "ABSENT", "c": "ABSENT"}, Cohort(("a", "hub"), ("b", "c"), False)),
        ({"hub": "READY", "b": "READY", "c": "ABSENT"}, Cohort(("a",), (), True)),
    ],
)
def test_a_cohort_switches_if_most_are_ready_and_none_is_unfit(standings, expected):
    assert list(cohorts(STAR, **standings).complete()) == [expected]


def test_only_its_own_cohort_waits_for_a_gateway_and_each_comes_once():
    found = cohorts(STAR | {"alone": "an-external-peer"}, c="UNKNOWN")
    assert [cohort.members for cohort in found.complete()] == [("alone",)]
    found.stage("c", ["hub"])
    assert [cohort.members for cohort in found.complete()] == [("a", "b", "c", "hub")]
    assert list(found.complete()) == []


def test_an_end_that_has_its_half_already_is_not_tied():
    assert [each.members for each in cohorts({"a": "b", "b": ""}).complete()] == [("a",), ("b",)]
