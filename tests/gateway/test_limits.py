"""Each stated limit holds exactly, and a SET beyond it changes nothing."""

import pytest

from palisade_lab.rows import (
    ACCEPT,
    Row,
    all_of,
    any_of,
    bind,
    credential,
    group,
    index,
    match,
    rule,
)

from .support import open_ports, refused

LIMIT = 9  # of palisadeCapabilityKind
SEGMENT = 1024


@pytest.fixture(autouse=True)
def _caps(paris, cap_agent):
    cap_agent(paris)


def limit(snmp, name):
    return snmp.get(f"palisadeCapabilityNumber.{index(LIMIT, name)}")


def nested_groups(name, depth):
    nested = rule(name, match(service="udp/1"), ACCEPT)
    for level in range(depth):
        nested = group(f"{name}{level}", nested)
    return nested


def nested_filters(name, depth, width=1):
    nested = match(service="udp/1")
    for level in range(depth):
        nested = (all_of, any_of)[level % 2](*[nested] * width)
    return group(name, rule(name, nested, ACCEPT))


@pytest.mark.parametrize("nested", [nested_groups, nested_filters])
def test_nesting(site, snmp, nested):
    deepest = limit(snmp, "nesting")
    snmp.create(bind(nested("deep", deepest)))
    with refused("inconsistentValue") as refusal:
        snmp.create(bind(nested("deeper", deepest + 1)))
    assert str(deepest) in refusal.value.reason
    assert snmp.get("spdIngressPolicyGroupName.0").startswith("deep")
    assert open_ports(site, [1, 2]) == [1]


def test_few_rows_that_stand_for_a_billion_are_refused_without_being_spelled_out(site, snmp):
    doubled = rule("leaf", match(service="udp/1"), ACCEPT)
    for level in range(30):
        doubled = group(f"level{level}", doubled, doubled)
    heavy = nested_filters("heavy", 16, width=2)
    for level in range(6):
        heavy = group(f"weight{level}", heavy, heavy)
    for name, policy in [
        ("filtersPerBinding", heavy),
        ("membersPerBinding", doubled),
        ("filtersPerRule", nested_filters("wide", 30, width=2)),
    ]:
        with refused("inconsistentValue") as refusal:
            snmp.create(bind(policy))
        assert str(limit(snmp, name)) in refusal.value.reason
    assert open_ports(site, [1, 2]) == [1, 2]


def test_the_size_of_a_credential(snmp):
    most = limit(snmp, "credentialOctets") // SEGMENT
    *fitting, excess = (
        Row("ipsaCredSeg", ("long", number), {"Value": bytes(SEGMENT)})
        for number in range(1, most + 2)
    )
    snmp.create(credential("long", b""))
    for first in range(0, most, 32):
        snmp.set(*fitting[first : first + 32])
    with refused("resourceUnavailable") as refusal:
        snmp.set(excess)
    assert f"at most {most} segments" in refusal.value.reason
    with refused("wrongLength"):
        snmp.set({fitting[0]["Value"]: bytes(SEGMENT + 1)})
