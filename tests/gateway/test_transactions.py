"""A SET takes effect whole or not at all, and what is acknowledged is kept."""

import random

import pytest

from palisade_lab import SnmpError
from palisade_lab.rows import (
    ACCEPT,
    DROP,
    TRUE,
    Not,
    all_of,
    bind,
    group,
    index,
    match,
    member,
    rule,
)
from palisade_lab.snmp import Typed

from .support import accept_only, enforce, open_ports, refused

SERIAL, TAG, DIGEST = "palisadeChangeSerial.0", "palisadeChangeTag.0", "palisadeDigest.0"
TABLES = ["spdMIB", "diffServMultiFieldClfrTable"]


def whole_policy():
    """Rows that refer to each other at every level, and open port 1 but not 2."""
    ports, exception = match(service="udp/1-2"), match(service="udp/2")
    compound = all_of(ports, Not(exception))
    inner = group("inner", leaf := rule("leaf", compound, ACCEPT))
    main = group("main", inner)
    return [ports, exception, compound, leaf, *inner.after, *main.after], bind(main)


def shuffled(mappings, seed):
    varbinds = [varbind for mapping in mappings for varbind in mapping.items()]
    random.Random(seed).shuffle(varbinds)
    return dict(varbinds)


def contents(snmp):
    walked = {name: value for table in TABLES for name, value in snmp.walk(table).items()}
    return {name: value for name, value in walked.items() if "LastChanged" not in name}


def test_varbinds_may_come_in_any_order(site, snmp):
    rows, binding = whole_policy()
    empty, digests = snmp.get(DIGEST), set()
    for seed in range(6):
        snmp.set(shuffled([row.varbinds() for row in (*rows, binding)], seed))
        assert open_ports(site, [1, 2, 3]) == [1]
        digests.add(snmp.get(DIGEST))
        snmp.set(shuffled([{"palisadeRelease.0": "release"}, *(r.destroy() for r in rows)], seed))
        assert open_ports(site, [1, 2, 3]) == [1, 2, 3]
        assert snmp.get(DIGEST) == empty
    assert len(digests - {empty}) == 1


@pytest.mark.parametrize("position", [0, 7, 1000])
@pytest.mark.parametrize(
    ("column", "value", "status"),
    [
        ("AdminStatus", 9, "wrongValue"),
        ("Filter", "diffServMultiFieldClfrStatus.4000000", "inconsistentName"),
        ("RowStatus", "createAndGo", "inconsistentValue"),
    ],
)
def test_one_bad_varbind_undoes_the_rest(site, paris, snmp, position, column, value, status):
    old = rule("old", match(service="udp/3"), ACCEPT)
    snmp.create(bind(group("former", old)))
    before = contents(snmp), snmp.get(SERIAL), snmp.get(DIGEST)
    rows, binding = whole_policy()
    varbinds = [varbind for row in (*rows, binding) for varbind in row.varbinds().items()]
    varbinds.insert(position, (old[column], value))

    with refused(status) as caught:
        snmp.set(dict(varbinds))

    assert caught.value.index == min(position + 1, len(varbinds))
    assert caught.value.reason
    assert (contents(snmp), snmp.get(SERIAL), snmp.get(DIGEST)) == before
    assert open_ports(site, [1, 3]) == [3]


def test_a_refusal_by_snmpd_itself_undoes_the_agents_part(site, paris, snmp):
    only = accept_only(paris, match(service="udp/1"))
    serial = snmp.get(SERIAL)
    with refused("notWritable"):
        snmp.set({only["Filter"]: TRUE, ".1.3.6.1.2.1.1.3.0": Typed("t", "0")})
    assert open_ports(site, [1, 2]) == [1]
    assert snmp.get(SERIAL) == serial
    snmp.set({only["Filter"]: TRUE})
    assert open_ports(site, [1, 2]) == [1, 2]


def test_the_serial_refuses_a_repeated_or_overtaken_set(snmp):
    serial = snmp.get(SERIAL)
    snmp.set({SERIAL: serial}, rule("first", TRUE, ACCEPT))
    assert snmp.get(SERIAL) == serial + 1
    second = rule("second", TRUE, ACCEPT)
    with refused("inconsistentValue", at=SERIAL):
        snmp.set(second, {SERIAL: serial})
    assert snmp.get(second.status) is None
    snmp.set(second)
    assert snmp.get(SERIAL) == serial + 2


def test_the_tag_tells_whether_an_unanswered_set_took_effect(paris, snmp):
    row = rule("r", TRUE, ACCEPT, Description="x" * 255)
    paris.relay.drop_replies(when=lambda reply: len(reply) > 400)
    snmp.timeout = 2
    with pytest.raises(SnmpError, match="timeout"):
        snmp.set(row, {TAG: b"mine"})
    snmp.timeout = 30
    assert (snmp.get(TAG), snmp.get(row.status)) == (b"mine", "active")
    with refused("inconsistentValue"):
        snmp.set(row, {TAG: b"again"})
    assert snmp.get(TAG) == b"mine"
    snmp.set(row.destroy())
    assert snmp.get(TAG) == b""


def test_the_digest_follows_the_rows_and_is_each_gateways_own(clear_sites):
    paris, oslo = (gateway.snmp for gateway in clear_sites.gateways.values())
    for snmp in paris, oslo:
        snmp.create(row := rule("r", TRUE, ACCEPT))
    first = paris.get(DIGEST)
    assert first != oslo.get(DIGEST)
    paris.set({row["Action"]: DROP})
    assert paris.get(DIGEST) != first
    paris.set({row["Action"]: ACCEPT})
    assert paris.get(DIGEST) == first


def test_what_was_acknowledged_survives_a_kill_and_a_reboot(site, paris, snmp):
    rows, binding = whole_policy()
    unfinished = rule("unfinished", TRUE, ACCEPT)
    snmp.set(*rows, binding, {unfinished.status: "createAndWait"})
    before = contents(snmp)
    snmp.set({rows[3]["Description"]: "last words", TAG: b"last"})
    paris.agent.kill()
    before[rows[3]["Description"]] = "last words"
    assert open_ports(site, [1, 2]) == [1]

    paris.agent.start()
    assert (contents(snmp), snmp.get(TAG)) == (before, b"last")
    identity = snmp.get(SERIAL), snmp.get(DIGEST)

    paris.reboot(start=False)
    assert open_ports(site, [1, 2]) == [1]
    paris.snmpd.start()
    paris.agent.start()
    assert (contents(snmp), (snmp.get(SERIAL), snmp.get(DIGEST))) == (before, identity)


def test_volatile_rows_end_with_the_agent(site, paris, snmp):
    main = enforce(paris, rule("kept", match(service="udp/1"), ACCEPT))
    fleeting = rule("fleeting", TRUE, ACCEPT, StorageType="volatile")
    entry = member(main.name, 99, fleeting)
    entry.columns["StorageType"] = "volatile"
    promoted = rule("promoted", TRUE, ACCEPT, StorageType="volatile")
    snmp.create(entry, promoted, demoted := rule("demoted", TRUE, ACCEPT))
    snmp.set({promoted["StorageType"]: "nonVolatile", demoted["StorageType"]: "volatile"})
    assert open_ports(site, [1, 2]) == [1, 2]

    paris.agent.kill()
    paris.agent.start()

    assert set(snmp.table("spdRuleDefinitionTable")) == {index("kept"), index("promoted")}
    assert open_ports(site, [1, 2]) == [1]


def test_walks_are_complete_and_in_the_order_of_their_oids(snmp):
    names = ["b", "a", "aa", "ab", "é", "\x7f", "z" * 32, "a b", "B"]
    rules = [rule(name, TRUE, ACCEPT) for name in names]
    entries = [(name, priority) for name in ("g", "gg", "h") for priority in (65535, 0, 256, 2)]
    snmp.create(*rules, *(member(name, priority, rules[0]) for name, priority in entries))

    def in_order(indexes):
        return sorted(indexes, key=lambda text: [int(n) for n in text.split(".")])

    table = snmp.table("spdRuleDefinitionTable")
    assert list(table) == in_order(map(index, names))
    assert {len(columns) for columns in table.values()} == {8}
    assert list(snmp.table("spdGroupContentsTable")) == in_order(index(*e) for e in entries)
    # From part of an index, the next instance is the first that it begins.
    assert list(snmp.table(f"spdGroupContRowStatus.{index('gg')}")) == in_order(
        index("gg", priority) for priority in (0, 2, 256, 65535)
    )
    assert list(snmp.table("spdRuleDefRowStatus.2")) == [index("aa"), index("ab"), index("é")]
