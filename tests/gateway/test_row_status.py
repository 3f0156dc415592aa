"""The life of a row: RFC 2579's state machine, defaults, and the checks on each value."""

import pytest

from palisade_lab import SnmpError
from palisade_lab.rows import (
    ACCEPT,
    DROP,
    TRUE,
    Row,
    address_range,
    credential,
    index,
    match,
    member,
    rule,
)
from palisade_lab.snmp import Typed

from .support import enforce, open_ports, refused

ROWS = {
    "rule": lambda n: rule(f"r{n}", TRUE, ACCEPT),
    "classifier": lambda n: match("10.0.0.0/8"),
    "range": lambda n: address_range("source", "10.0.0.1", "10.0.0.9"),
    "member": lambda n: member("g", n, rule("base", TRUE, ACCEPT)),
    "credential": lambda n: credential(f"c{n}", b"0123456789abcdef"),
}

NO = "inconsistentValue"
STATES = [None, "notReady", "notInService", "active"]

# What a SET of the status leads to from each of STATES: alone, and with all needed columns.
ALONE = {
    "createAndGo": [NO, NO, NO, NO],
    "createAndWait": ["notReady", NO, NO, NO],
    "active": [NO, NO, "active", "active"],
    "notInService": [NO, NO, "notInService", "notInService"],
    "destroy": [None, None, None, None],
    "notReady": ["wrongValue"] * 4,
}
WITH_COLUMNS = {
    "createAndGo": ["active", NO, NO, NO],
    "createAndWait": ["notInService", NO, NO, NO],
    "active": [NO, "active", "active", "active"],
    "notInService": [NO, "notInService", "notInService", "notInService"],
}


def put(snmp, row, state):
    if state == "notReady":
        snmp.set({row.status: "createAndWait"})
    elif state:
        snmp.set(
            {row.status: "createAndGo" if state == "active" else "createAndWait"}, row.values()
        )


def check_transition(snmp, row, state, request, columns, result):
    put(snmp, row, state)
    if result in STATES:
        snmp.set({row.status: request}, columns)
        assert snmp.get(row.status) == result, (state, request)
    else:
        with refused(result, at=row.status):
            snmp.set({row.status: request}, columns)
        assert snmp.get(row.status) == state, (state, request)


@pytest.mark.parametrize("request_", ALONE)
def test_the_status_alone(snmp, request_):
    for number, (state, result) in enumerate(zip(STATES, ALONE[request_], strict=True)):
        check_transition(snmp, ROWS["rule"](number), state, request_, {}, result)


@pytest.mark.parametrize("request_", WITH_COLUMNS)
def test_the_status_with_the_missing_columns(snmp, request_):
    for number, (state, result) in enumerate(zip(STATES, WITH_COLUMNS[request_], strict=True)):
        row = ROWS["rule"](number)
        check_transition(snmp, row, state, request_, row.values(), result)


@pytest.mark.parametrize("table", ROWS)
def test_a_row_is_built_column_by_column(snmp, table):
    row = ROWS[table](1)
    snmp.create(*row.needs)
    with refused("inconsistentName", at=next(iter(row.values()))):
        snmp.set(dict([next(iter(row.values().items()))]))
    snmp.set({row.status: "createAndWait"})
    assert snmp.get(row.status) == "notReady"
    for name, value in row.values().items():
        snmp.set({name: value})
    assert snmp.get(row.status) == "notInService"
    snmp.set({row.status: "active"})
    assert snmp.get(row.status) == "active"
    snmp.set(row.destroy())
    assert snmp.get(row.status) is None


def test_a_column_with_no_value_yet_has_no_instance(snmp):
    row = rule("r", TRUE, ACCEPT)
    snmp.set({row.status: "createAndWait", row["Filter"]: TRUE})
    assert snmp.get(row["Action"]) is None
    columns = snmp.table("spdRuleDefinitionTable")[index("r")]
    assert "spdRuleDefFilter" in columns
    assert "spdRuleDefAction" not in columns


def test_a_row_whose_filter_has_gone_cannot_be_made_active(snmp):
    snmp.create(row := rule("r", classifier := match(), ACCEPT))
    snmp.set({row.status: "notInService"}, classifier.destroy())
    with refused("inconsistentValue", at=row.status):
        snmp.set({row.status: "active"})


def test_columns_take_the_defaults_of_the_mib(snmp):
    plain = rule("r", everything := match(), ACCEPT)
    snmp.create(entry := member("g", 1, plain), compound := Row("spdCompFilt", ("c",)))
    defaults = {
        plain["Description"]: "",
        plain["FilterNegated"]: "false",
        plain["AdminStatus"]: "enabled",
        plain["StorageType"]: "nonVolatile",
        entry["ComponentType"]: "rule",
        compound["LogicType"]: "and",
        everything["Dscp"]: -1,
        everything["Protocol"]: 255,
        everything["DstPrefixLength"]: 0,
        everything["SrcL4PortMin"]: 0,
        everything["DstL4PortMax"]: 65535,
        "spdIngressPolicyGroupName.0": "",
        "palisadeEgressStateful.0": "false",
    }
    assert {name: snmp.get(name) for name in defaults} == defaults
    assert snmp.get(entry["Filter"]) in ("spdTrueFilter.0", "spdTrueFilterInstance")


def test_only_active_members_are_enforced(site, paris, snmp):
    main = enforce(paris, rule("rest", TRUE, ACCEPT))
    block = member(main.name, 1, rule("block", match(service="udp/1"), DROP))
    snmp.create(*block.needs)
    snmp.set({block.status: "createAndWait"}, block.values())
    assert open_ports(site, [1, 2]) == [1, 2]
    snmp.set({block.status: "active"})
    assert open_ports(site, [1, 2]) == [2]
    snmp.set({block.status: "notInService"})
    assert open_ports(site, [1, 2]) == [1, 2]


def test_bad_values_get_the_errors_of_rfc_3416(snmp):
    snmp.create(row := rule("r", classifier := match("10.0.0.0/8"), ACCEPT))
    before = snmp.get("palisadeDigest.0")
    for name, value, status in [
        (row["FilterNegated"], Typed("s", "true"), "wrongType"),
        (row["Description"], Typed("i", "1"), "wrongType"),
        (classifier["Protocol"], Typed("i", "6"), "wrongType"),
        (row["Description"], "x" * 256, "wrongLength"),
        ("spdIngressPolicyGroupName.0", "x" * 33, "wrongLength"),
        (row["FilterNegated"], 3, "wrongValue"),
        (row.status, 7, "wrongValue"),
        (classifier["Dscp"], 64, "wrongValue"),
        (classifier["Protocol"], 256, "wrongValue"),
        (classifier["DstL4PortMax"], 65536, "wrongValue"),
        (row["StorageType"], "permanent", "wrongValue"),
        (row["StorageType"], "readOnly", "wrongValue"),
        (row["LastChanged"], 5, "notWritable"),
        (row["palisadeRulePackets"], Typed("u", "0"), "notWritable"),
        ("spdDropAction.0", 1, "notWritable"),
        ("palisadeVersion.0", "2", "notWritable"),
        ("spdIngressPolicyGroupName.1", "", "noCreation"),
        (f"spdRuleDefRowStatus.{index('')}", "createAndWait", "noCreation"),
        (f"spdRuleDefRowStatus.{index('x' * 33)}", "createAndWait", "noCreation"),
        ("spdRuleDefRowStatus.2.97", "createAndWait", "noCreation"),
        ("spdRuleDefRowStatus.1.97.1", "createAndWait", "noCreation"),
        ("spdRuleDefRowStatus.1.256", "createAndWait", "noCreation"),
        (f"spdGroupContRowStatus.{index('g', 65536)}", "createAndWait", "noCreation"),
        ("diffServMultiFieldClfrStatus.0", "createAndWait", "noCreation"),
    ]:
        with pytest.raises(SnmpError, match=f"^{status} at 2 "):
            snmp.set({row["AdminStatus"]: "disabled"}, {name: value})
    assert snmp.get("palisadeDigest.0") == before


@pytest.mark.parametrize(
    "row",
    [
        match(SrcAddr=bytes(4), SrcPrefixLength=33),
        match(DstAddr=bytes(16), DstPrefixLength=8),
        match(ipv6=True, DstAddr=bytes(4), DstPrefixLength=8),
        match(DstPrefixLength=8),
        match(service="tcp/90-80"),
        address_range("source", "10.0.0.9", "10.0.0.1"),
        address_range("source", "10.0.0.1", "2001:db8::1"),
    ],
    ids=["long prefix", "long address", "short address", "no address", "ports", "range", "mixed"],
)
def test_columns_that_disagree_are_refused_with_a_reason(snmp, row):
    assert snmp.get("palisadeLastError.0") == ""
    with refused("inconsistentValue"):
        snmp.set(row)
    assert snmp.get("palisadeLastError.0")
    assert snmp.get(row.status) is None


def test_last_changed_follows_the_row(snmp):
    snmp.create(first := rule("first", TRUE, ACCEPT), second := rule("second", TRUE, ACCEPT))
    created = snmp.get(second["LastChanged"])
    for number in range(3):
        snmp.set({first["Description"]: f"edit {number}"})
    assert snmp.get(first["LastChanged"]) > created
    assert snmp.get(second["LastChanged"]) == created


def test_the_next_free_classifier_is_free(snmp):
    taken = []
    for _ in range(3):
        taken.append(snmp.get("diffServMultiFieldClfrNextFree.0"))
        snmp.set(Row("diffServMultiFieldClfr", (taken[-1],), {"AddrType": "ipv4"}))
    assert len(set(taken)) == 3
