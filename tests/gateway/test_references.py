"""Rows that refer to rows: nothing active may dangle, and nothing may loop."""

import pytest

from palisade_lab import SnmpError
from palisade_lab.rows import (
    ACCEPT,
    INBOUND,
    TRUE,
    Row,
    address_range,
    all_of,
    bind,
    bind_interface,
    group,
    index,
    match,
    member,
    rule,
    subfilter,
)

from .support import accept_only, enforce, open_ports, refused

DEEPEST = 32


def test_a_pointer_must_name_something_of_its_kind(snmp):
    snmp.create(row := rule("r", classifier := match(), ACCEPT))
    for column, target, status in [
        ("Filter", "diffServMultiFieldClfrStatus.4000000", "inconsistentName"),
        ("Filter", f"spdCompFiltRowStatus.{index('missing')}", "inconsistentName"),
        ("Action", f"ipiaIpsecActRowStatus.{index('missing')}", "inconsistentName"),
        ("Filter", ".1.3.6.1.2.1.1.1.0", "inconsistentValue"),
        ("Filter", ".0.0", "inconsistentValue"),
        ("Filter", ACCEPT, "inconsistentValue"),
        ("Action", TRUE, "inconsistentValue"),
        ("Action", classifier.pointer, "inconsistentValue"),
    ]:
        with refused(status, at=row[column]):
            snmp.set({row[column]: target})
    assert snmp.get(row["Filter"]) == classifier.pointer


def test_a_pointer_may_use_any_column_and_reads_back_as_set(site, paris, snmp):
    only = accept_only(paris, match(service="udp/1"))
    for port, column in enumerate(["Id", "AddrType", "Dscp", "Status"], 2):
        snmp.create(classifier := match(service=f"udp/{port}"))
        snmp.set({only["Filter"]: classifier[column]})
        assert snmp.get(only["Filter"]) == classifier[column]
        assert open_ports(site, [port - 1, port]) == [port]
        with refused("inconsistentValue"):
            snmp.set(classifier.destroy())
    snmp.set({only["Filter"]: "spdTrueFilter", only["Action"]: "spdDropAction"})
    assert snmp.get(only["Action"]) == "spdDropAction"
    assert open_ports(site, [5]) == []


def test_an_active_row_needs_active_rows(snmp):
    idle = match()
    snmp.set({idle.status: "createAndWait"}, idle.values())
    user = rule("user", idle, ACCEPT)
    with refused("inconsistentValue"):
        snmp.set(user)
    with refused("inconsistentValue"):
        snmp.set(member("g", 1, user))
    with refused("inconsistentValue"):
        snmp.set(member("g", 1, group("missing")))
    snmp.set(user, {idle.status: "active"}, member("g", 1, user))


def test_a_group_without_an_active_member_cannot_be_bound(paris, snmp):
    snmp.create(only := rule("only", TRUE, ACCEPT))
    waiting = member("g", 1, only)
    snmp.set({waiting.status: "createAndWait"}, waiting.values())
    bindings = bind(group("g")), bind_interface(INBOUND, paris.ifindex("lan"), group("g"))
    for binding in bindings:
        with refused("inconsistentValue"):
            snmp.set(binding)
    assert snmp.get("palisadeIngressState.0") == "unmanaged"
    snmp.set({waiting.status: "active"}, *bindings)


@pytest.mark.parametrize("request_", ["destroy", "notInService"])
def test_what_is_in_use_stays_until_its_users_go(paris, snmp, request_):
    classifier, guard = match(service="udp/1"), address_range("source", "10.0.0.1", "10.9.0.1")
    compound = all_of(classifier)
    inner = group("inner", leaf := rule("leaf", compound, ACCEPT))
    main = enforce(paris, (inner, guard))
    chain = [*main.after, guard, *inner.after, leaf, compound, *compound.parts, classifier]
    for row in chain:
        with refused("inconsistentValue", at=row.status):
            snmp.set({row.status: request_})
    snmp.set({"palisadeRelease.0": "release"})
    for row in chain:
        snmp.set({row.status: request_})


def test_any_member_but_the_last_may_leave_a_bound_group(paris, snmp):
    first, second = enforce(paris, rule("a", TRUE, ACCEPT), rule("b", TRUE, ACCEPT)).after
    with refused("inconsistentValue"):
        snmp.set(first.destroy(), second.destroy())
    snmp.set(first.destroy())
    with refused("inconsistentValue"):
        snmp.set(second.destroy())
    snmp.set(second.destroy(), first)


def test_groups_cannot_contain_themselves(snmp):
    a = group("a", rule("leaf", TRUE, ACCEPT))
    snmp.create(c := group("c", group("b", a)))
    for loop in member("a", 1, a), member("a", 1, c):
        with refused("inconsistentValue"):
            snmp.set(loop)
    with refused("inconsistentValue"):
        snmp.set(member("x", 1, group("y")), member("y", 1, group("x")))
    snmp.set(member("c", 1, a))  # a second way down is no loop


def test_compound_filters_cannot_contain_themselves(snmp):
    inner = all_of(TRUE)
    snmp.create(outer := all_of(all_of(inner)))
    for loop in inner, outer:
        with refused("inconsistentValue"):
            snmp.set(subfilter(inner.name, 2, loop))
        with refused("inconsistentValue"):
            snmp.set({inner.parts[0]["Subfilter"]: loop})
    snmp.set(subfilter(outer.name, 2, inner))


def nest(depth, name):
    nested = rule(name, match(service="udp/1"), ACCEPT)
    for level in range(depth):
        nested = group(f"{name}{level}", nested)
    return nested


def test_nesting_has_a_limit_that_is_enforceable(site, snmp):
    snmp.create(bind(nest(DEEPEST - 1, "deep")))
    assert open_ports(site, [1, 2]) == [1]
    with refused("inconsistentValue"):
        snmp.create(bind(nest(DEEPEST + 2, "deeper")))
    assert open_ports(site, [1, 2]) == [1]


def test_groups_that_double_at_each_level_do_not_hang_the_agent(site, snmp):
    """Flattened naively, these few rows are a billion rules. A refusal is as good as success."""
    doubled = rule("leaf", match(service="udp/1"), ACCEPT)
    for level in range(30):
        doubled = group(f"level{level}", doubled, doubled)
    try:
        snmp.create(bind(doubled))
    except SnmpError as error:
        status = error.status
    else:
        status = "noError"
    assert status in ("noError", "inconsistentValue", "resourceUnavailable", "commitFailed")
    assert open_ports(site, [1, 2]) == ([1] if status == "noError" else [1, 2])
    assert snmp.get("palisadeFault.0") == ""


def test_a_binding_needs_an_interface(snmp):
    snmp.create(main := group("main", rule("r", TRUE, ACCEPT)))
    with pytest.raises(SnmpError, match=r"^(inconsistentName|inconsistentValue|noCreation)"):
        snmp.set(bind_interface(INBOUND, 2_000_000, main))
    assert snmp.walk("spdEndpointToGroupTable") == {}


def test_names_hold_no_nul(snmp):
    with pytest.raises(SnmpError, match=r"^(noCreation|inconsistentName)"):
        snmp.set(Row("spdCompFilt", ("a\0b",)))
    snmp.set(Row("spdCompFilt", ("a b",)))
