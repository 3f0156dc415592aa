"""The descriptors that mibs/generate.py makes for the agent and the server."""

import json
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

PRINT_COLUMNS = r"""
#include "mib.h"
#include <stdio.h>

_Static_assert(spdCompFiltLogicType_and == 2, "labels are constants");

int main(void)
{
    for (size_t i = 0; i < MIB_COLUMN_COUNT; i++) {
        const struct column *column = mib_columns[i];
        const struct table *table = column->table;
        if (table->columns[column->slot] != column || mib_tables[table->id] != table)
            return 1;
        printf("%s %s", column->name, table->name);
        for (size_t arc = 0; arc < column->oid_length; arc++)
            printf(" %u", column->oid[arc]);
        printf("\n");
    }
}
"""


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    directory = tmp_path_factory.mktemp("descriptors")
    outputs = ["--c", directory, "--json", directory / "mib.json"]
    subprocess.run([sys.executable, ROOT / "mibs/generate.py", *outputs], check=True)
    return directory


@pytest.fixture(scope="module")
def mib(generated):
    return json.loads((generated / "mib.json").read_text())


def test_installed_descriptors_are_current(mib):
    assert json.loads((files("palisade") / "mib.json").read_text()) == mib


def test_oids_are_those_that_net_snmp_reads(mib):
    names = list(mib["objects"])
    command = ["snmptranslate", "-M", ROOT / "mibs", "-m", "ALL", "-IR", "-On", *names]
    oids = subprocess.check_output(command, text=True).split()
    assert [mib["objects"][name]["oid"] for name in names] == [
        [int(arc) for arc in oid[1:].split(".")] for oid in oids
    ]


@pytest.mark.parametrize(
    ("name", "key", "expected"),
    [
        ("spdRuleDefName", "syntax", "text"),
        ("spdRuleDefName", "access", "none"),
        ("spdRuleDefName", "bounds", [[1, 32]]),
        ("spdRuleDefDescription", "bounds", [[0, 255]]),
        ("spdRuleDefDescription", "default", ""),
        ("spdRuleDefFilter", "default", None),
        ("spdRuleDefFilterNegated", "default", 2),
        ("spdRuleDefLastChanged", "syntax", "timeticks"),
        ("spdGroupContFilter", "default", [1, 3, 6, 1, 2, 1, 153, 1, 7, 1, 0]),
        ("spdTimeFiltMonthOfYearMask", "default", "fff0"),
        ("spdTimeFiltDayOfMonthMask", "default", "fffffffffffffffe"),
        ("diffServMultiFieldClfrAddrType", "bounds", [[0, 4], [16, 16]]),
        ("diffServMultiFieldClfrDscp", "bounds", [[-1, -1], [0, 63]]),
        ("diffServMultiFieldClfrDstL4PortMin", "default", 0),
        ("ipsaSaPreActESPSPI", "bounds", [[-(2**31), 2**31 - 1]]),
        ("palisadeRulePackets", "table", "spdRuleDefinitionTable"),
    ],
)
def test_types_and_defaults_are_resolved(mib, name, key, expected):
    assert mib["objects"][name][key] == expected


def test_augmenting_entry_joins_its_base_table(mib):
    assert "palisadeRuleStatsTable" not in mib["tables"]
    assert "palisadeRulePackets" in mib["tables"]["spdRuleDefinitionTable"]["columns"]


def test_index_may_come_from_another_table(mib):
    table = mib["tables"]["spdSubfiltersTable"]
    assert table["index"] == ["spdCompFiltName", "spdSubFiltPriority"]
    assert "spdCompFiltName" not in table["columns"]


def test_c_has_the_same_columns_in_oid_order(generated, mib):
    program = generated / "print-columns"
    sources = [generated / "mib.c", "-x", "c", "-"]
    subprocess.run(
        ["cc", "-Wall", "-Werror", "-I", generated, "-I", ROOT / "agent", "-o", program, *sources],
        input=PRINT_COLUMNS,
        text=True,
        check=True,
    )
    in_order = sorted(mib["objects"].items(), key=lambda item: item[1]["oid"])
    assert subprocess.check_output([program], text=True).splitlines() == [
        " ".join([name, item["table"] or "mib_scalars", *map(str, item["oid"])])
        for name, item in in_order
    ]
