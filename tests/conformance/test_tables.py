"""Every column of every table, against its descriptor and RFC 2579."""

import re
from contextlib import closing

import pytest

from palisade.snmp import codec
from palisade_lab import Flow, sites
from palisade_lab.base import CHECKOUT
from palisade_lab.gateway import MANAGER, SNMPD_CONF
from palisade_lab.rows import ACCEPT, TRUE, bind, group, ike_tunnel, match, rule

from .manager import COMMUNITY, OBJECTS, TABLES, TAGS, Manager, Typed, instance, oid, typed
from .specimens import SPECIMENS, index_parts, probe, standing_rows

STORED = [name for name, table in TABLES.items() if table["status"]]
LIVE = [name for name in TABLES if name not in STORED]
NEED_IPSEC = [
    "palisadeSaTable",
    "palisadeIkeSaTable",
    "palisadeChildSaTable",
    "palisadeForeignTable",
]
NEED_TRAFFIC = ["palisadeRateTopTable"]  # see gateway/defences/test_rate_monitor.py
SCALARS = [name for name, each in OBJECTS.items() if each["table"] is None]
SECRETS = {"ipsaCredCredential", "ipsaCredSegValue"}
SAMPLES = [
    Typed(codec.INTEGER, 1),
    Typed(codec.UNSIGNED32, 1),
    Typed(codec.OCTET_STRING, b"a"),
    Typed(codec.OBJECT_IDENTIFIER, (0, 0)),
]
ENCODABLE = {
    "integer": range(-(2**31), 2**31),
    "unsigned": range(2**32),
    "octets": range(8193),  # AgentX cannot carry 65,535
    "text": range(8193),
}
REFUSALS = {"wrongValue", "wrongLength", "inconsistentValue", "inconsistentName"}

# RFC 2579: the state that each request leads to, from each state. Any other is inconsistentValue.
TRANSITIONS = {
    None: {"createAndGo": "active", "createAndWait": "notInService", "destroy": None},
    "notReady": {"active": "active", "notInService": "notInService", "destroy": None},
    "notInService": {"active": "active", "notInService": "notInService", "destroy": None},
    "active": {"active": "active", "notInService": "notInService", "destroy": None},
}
REQUESTS = ["createAndGo", "createAndWait", "active", "notInService", "notReady", "destroy"]

SWANCTL = """
connections {{ theirs {{
    remote_addrs = {peer}
    proposals = aes128-sha256-x25519
    local {{ auth = psk }}
    remote {{ auth = psk }}
    children {{ networks {{
        local_ts = {local}
        remote_ts = {remote}
        esp_proposals = aes128gcm16
    }} }}
}} }}
secrets {{ ike {{
    id = {peer}
    secret = "test key"
}} }}
"""


def connect(gateway):
    gateway.write(SNMPD_CONF, f"{gateway.read(SNMPD_CONF)}rwcommunity {COMMUNITY} {MANAGER}\n")
    gateway.snmpd.restart()
    gateway.agent.await_ready()
    return closing(Manager(gateway.relay.port))


@pytest.fixture(scope="module")
def manager(lab):
    with sites(lab, "paris") as net, connect(net["paris"]) as manager:
        assert manager.set_all(standing_rows()) == "noError", manager.reason()
        yield manager


class Probe:
    """The row under test."""

    def __init__(self, manager, table):
        self.manager, self.table = manager, table
        self.index, self.valid = probe(table)
        self.status = TABLES[table]["status"]
        self.columns = [name for name in TABLES[table]["columns"] if name != self.status]
        self.writable = [name for name in self.columns if OBJECTS[name]["access"] == "write"]

    def get(self, name):
        return self.manager.get(name, self.index)

    def set(self, status=None, **values):
        return self.manager.set(self.index, **values, **({self.status: status} if status else {}))

    def must_set(self, status=None, **values):
        assert self.set(status, **values) == "noError", self.manager.reason()

    def state(self):
        found = self.get(self.status)
        labels = {number: label for label, number in OBJECTS[self.status]["enums"].items()}
        return None if found == "noSuchInstance" else labels[found.value]


@pytest.fixture(params=STORED)
def row(request, manager):
    row = Probe(manager, request.param)
    yield row
    row.must_set("destroy")


def within(name, number):
    return any(low <= number <= high for low, high in OBJECTS[name]["bounds"])


def edges(name):
    """Numbers or sizes on both sides of each bound, 0, 1, and every one of an enumeration."""
    column = OBJECTS[name]
    if column["syntax"] == "oid":
        return []
    near = {n for low, high in column["bounds"] for n in (low - 1, low, low + 1, high, high + 1)}
    near |= {0, 1}
    encodable = ENCODABLE[column["syntax"]]
    if column["syntax"] in ("octets", "text"):
        near = {min(size, encodable[-1]) for size in near}
    return sorted(n for n in near | set(column["enums"].values()) if n in encodable)


def value_of(name, number):
    return typed(name, b"a" * number if OBJECTS[name]["syntax"] in ("octets", "text") else number)


def values_in_range(name):
    return [value_of(name, number) for number in edges(name) if within(name, number)]


def default_of(name):
    default = OBJECTS[name]["default"]
    if isinstance(default, str):
        return typed(name, bytes.fromhex(default))
    return typed(name, tuple(default) if isinstance(default, list) else default)


def check_reading(name, found):
    assert isinstance(found, Typed), name
    assert found.tag == TAGS[OBJECTS[name]["syntax"]], name
    if OBJECTS[name]["syntax"] != "oid":
        measure = len(found.value) if isinstance(found.value, bytes) else found.value
        assert within(name, measure), (name, found)


def check_syntax_is_enforced(manager, name, index):
    """Of an instance that exists. None of these SETs may take effect."""
    column = OBJECTS[name]
    tag = TAGS[column["syntax"]]
    if column["access"] != "write":
        sample = next((each for each in SAMPLES if each.tag == tag), Typed(tag, 1))
        assert manager.set(index, **{name: sample}) == "notWritable", name
        return
    for sample in SAMPLES:
        if sample.tag != tag:
            assert manager.set(index, **{name: sample}) == "wrongType", (name, sample)
    error = "wrongLength" if tag == codec.OCTET_STRING else "wrongValue"
    for number in edges(name):
        if not within(name, number):
            assert manager.set(index, **{name: value_of(name, number)}) == error, (name, number)
    if column["syntax"] == "text":
        assert manager.set(index, **{name: b"\xff"}) == "wrongValue", name


def documented_refusals():
    reference = (CHECKOUT / "docs/mib-reference.md").read_text()
    section = reference.partition("\n## Values refused\n")[2].partition("\n## ")[0]
    return set(re.findall(r"`(\w+)`", "".join(re.findall(r"^\|.*?\|", section, re.MULTILINE))))


def test_no_table_is_left_out():
    assert set(SPECIMENS) == set(STORED)
    assert len([name for name in STORED if not name.startswith("palisade")]) == 32
    assert documented_refusals() <= set(OBJECTS)


def test_a_new_row_has_the_defaults(row):
    row.must_set("createAndWait")
    lacking = []
    for name in row.writable:
        found = row.get(name)
        if OBJECTS[name]["default"] is not None:
            assert found == default_of(name), name
        elif found == "noSuchInstance":
            lacking.append(name)
        else:
            check_reading(name, found)
    assert row.state() == "notInService" or lacking


def test_types_ranges_and_access(manager, row):
    row.must_set("createAndGo", **row.valid)
    serial = manager.get("palisadeChangeSerial")
    for name in (*row.columns, row.status):
        check_syntax_is_enforced(manager, name, row.index)
        found = row.get(name)
        if OBJECTS[name]["access"] == "none":
            assert found == "noSuchObject", name
        elif found != "noSuchInstance" or name in row.valid or OBJECTS[name]["access"] == "read":
            check_reading(name, found)
    assert manager.get("palisadeChangeSerial") == serial


def test_an_index_must_be_whole_and_in_range(manager, row):
    impossible = [row.index[:-1], (*row.index, 1)]
    for place, name in enumerate(TABLES[row.table]["index"]):
        for number in edges(name):
            if 0 <= number < 100_000 and not within(name, number):
                parts = index_parts(row.table)
                parts[place] = "a" * number if isinstance(parts[place], str) else number
                impossible.append(instance(*parts))
    for index in impossible:
        assert manager.set(index, **{row.status: "createAndWait"}) == "noCreation", index


def test_a_value_in_range_is_kept_or_its_refusal_is_documented(manager, row):
    """A name that refers to no row is refused in every table, and needs no entry of its own."""
    excused = documented_refusals() | {TABLES[row.table]["storage"]}
    undocumented = []
    for name in row.writable:
        row.must_set("destroy")
        row.must_set("createAndGo", **row.valid)
        held = row.get(name)
        for value in values_in_range(name):
            status = row.set(**{name: value})
            if status == "noError":
                held = typed(name, b"") if name in SECRETS else value
            else:
                assert status in REFUSALS, (name, value)
                reason = manager.reason()
                if name not in excused and "does not exist. Create it first" not in reason:
                    undocumented.append(f"{name} = {value.value!r:.20}: {reason}")
            assert row.get(name) == held, (name, value)
    assert not undocumented, "\n".join(undocumented)


def test_a_pointer_must_lead_somewhere(row):
    row.must_set("createAndGo", **row.valid)
    assert row.state() == "active"
    for name in (each for each in row.writable if OBJECTS[each]["syntax"] == "oid"):
        before = row.get(name)
        for nowhere in (0, 0), oid("palisadeVersion"):
            assert row.set(**{name: nowhere}) == "inconsistentValue", name
        assert row.get(name) == before


def test_row_status_transitions(row):
    row.must_set("createAndWait")
    starts = {
        None: ("destroy", {}),
        "notInService": ("createAndWait", row.valid),
        "active": ("createAndGo", row.valid),
    }
    if row.state() == "notReady":
        starts["notReady"] = ("createAndWait", {})
        for request in "active", "notInService":
            assert row.set(request) == "inconsistentValue"
        row.must_set(**row.valid)
        assert row.state() == "notInService"
        row.must_set("destroy")
        assert row.set("createAndGo") == "inconsistentValue"
    row.must_set("destroy")
    assert row.set(**row.valid or {TABLES[row.table]["storage"]: "volatile"}) == "inconsistentName"

    for start, (creation, values) in starts.items():
        for request in REQUESTS:
            if row.state() != start:
                row.must_set("destroy")
                row.must_set(creation, **values)
            assert row.state() == start
            error = "wrongValue" if request == "notReady" else "inconsistentValue"
            expected = "noError" if request in TRANSITIONS[start] else error
            assert row.set(request, **row.valid) == expected, (start, request)
            assert row.state() == TRANSITIONS[start].get(request, start), (start, request)


@pytest.mark.parametrize("table", LIVE)
def test_a_live_table(manager, table):
    for name in TABLES[table]["columns"]:
        found = dict(manager.walk(name))
        filled = table not in NEED_IPSEC + NEED_TRAFFIC
        assert bool(found) == (OBJECTS[name]["access"] != "none" and filled), name
        for value in found.values():
            check_reading(name, value)
        check_syntax_is_enforced(manager, name, next(iter(found), (1,)))


def test_the_live_tables_that_need_ipsec(build, ipsec_lab):
    net = build(ipsec_lab, "paris", "oslo", plain=["oslo"])
    paris, oslo = net["paris"], net["oslo"]
    columns = (name for table in NEED_IPSEC for name in TABLES[table]["columns"])
    with connect(paris) as manager:
        oslo.swanctl(SWANCTL.format(peer=paris.address, local=oslo.network, remote=paris.network))
        paris.swanctl(SWANCTL.format(peer="192.0.2.9", local=paris.network, remote="10.9.0.0/24"))
        tunnel = ike_tunnel("oslo", oslo.address, [paris.network], [oslo.network], psk=b"test key")
        egress = group("out", rule("out", match(paris.network), tunnel), rule("rest", TRUE, ACCEPT))
        paris.snmp.create(bind(egress=egress))
        net.await_tunnel(Flow("10.1.0.5", "10.2.0.5", "udp/7"))
        readable = [name for name in columns if OBJECTS[name]["access"] != "none"]
        for name, value in manager.firsts(readable).items():
            check_reading(name, value)


def test_the_scalars(manager):
    for name in SCALARS:
        found = manager.get(name)
        check_syntax_is_enforced(manager, name, (0,))
        if OBJECTS[name]["access"] == "none":
            assert found == "noSuchObject", name
            continue
        check_reading(name, found)
        assert manager.get(name, (1,)) == "noSuchInstance", name
        if OBJECTS[name]["access"] == "write":
            assert OBJECTS[name]["default"] is None or found == default_of(name), name
            assert manager.set((1,), **{name: found}) == "noCreation", name
            assert manager.set((0,), **{name: found}) == "noError", name
