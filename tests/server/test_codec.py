"""The fast codec against pyasn1's, and rows against their varbinds."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyasn1.codec.ber import decoder, encoder
from pysnmp.proto import rfc1902, rfc1905
from pysnmp.proto.api import v2c

from palisade import mib
from palisade.rows import BINDINGS, RULES, Change, Key, Secret
from palisade.snmp import codec, message, varbinds
from palisade.snmp.agent import LARGEST_PDU
from palisade.snmp.errors import MalformedError

from .support import THREE_SITES, compile_, policy, random_rule

seeded = settings(derandomize=True, database=None, deadline=None)
oids = st.lists(st.integers(0, 2**32 - 1), max_size=60).map(lambda arcs: (1, 3, *arcs))
values = st.one_of(
    st.integers(-(2**31), 2**31 - 1).map(lambda n: (rfc1902.Integer32(n), codec.INTEGER, n)),
    st.integers(0, 2**32 - 1).map(lambda n: (rfc1902.Unsigned32(n), codec.UNSIGNED32, n)),
    st.integers(0, 2**64 - 1).map(lambda n: (rfc1902.Counter64(n), codec.COUNTER64, n)),
    st.sampled_from([0, 1, 120, 127, 128, 255, 256, 1024]).map(
        lambda size: (rfc1902.OctetString(b"\x80" * size), codec.OCTET_STRING, b"\x80" * size)
    ),
    oids.map(lambda oid: (rfc1902.ObjectIdentifier(oid), codec.OBJECT_IDENTIFIER, oid)),
)


def content(value):
    if isinstance(value, bytes):
        return value
    return codec.encode_integer(value) if isinstance(value, int) else codec.encode_oid(value)


@seeded
@given(st.lists(st.tuples(oids, values), max_size=8))
def test_the_fast_codec_and_the_ordinary_one_read_each_other(entries):
    ordinary = rfc1905.SetRequestPDU()
    v2c.apiPDU.set_defaults(ordinary)
    v2c.apiPDU.set_request_id(ordinary, 7)
    v2c.apiPDU.set_varbinds(ordinary, [(oid, value[0]) for oid, value in entries])
    plain = [(codec.encode_oid(oid), tag, content(value)) for oid, (_, tag, value) in entries]

    fast = message.pdu(codec.SET, 7, b"".join(codec.encode_varbind(*each) for each in plain))
    read, rest = decoder.decode(fast, asn1Spec=rfc1905.SetRequestPDU())
    assert (encoder.encode(read), rest) == (encoder.encode(ordinary), b"")

    found = codec.decode_varbinds(encoder.encode(ordinary[3]))
    assert [(tuple(codec.decode_arcs(each.oid)[1:]), each.tag) for each in found] == [
        (oid[2:], tag) for oid, (_, tag, _) in entries
    ]
    for each, (_, (_, _, value)) in zip(found, entries, strict=True):
        if isinstance(value, int):  # pyasn1 pads some negative numbers
            assert int.from_bytes(each.content, signed=True) == value
        else:
            assert each.content == content(value)


def as_list(encoded):
    return codec.wrap(codec.SEQUENCE, encoded)


def test_a_list_that_is_cut_short_is_malformed():
    whole = as_list(varbinds.encode_value("palisadeChangeTag", b"x" * 200) * 2)
    assert len(codec.decode_varbinds(whole)) == 2
    for size in range(len(whole)):
        with pytest.raises(MalformedError):
            codec.decode_varbinds(whole[:size])


@pytest.mark.parametrize(
    ("name", "tag", "largest"),
    [
        ("palisadeChangeSerial", codec.INTEGER, 2**31 - 1),
        ("palisadeClock", codec.UNSIGNED32, 2**32 - 1),
        ("palisadeRuleOctets", codec.COUNTER64, 2**64 - 1),
    ],
)
def test_a_number_beyond_its_type_is_malformed(name, tag, largest):
    def read(content):
        return varbinds.decode_value(mib.OBJECTS[name], codec.VarBind(b"", tag, content))

    assert read(codec.encode_integer(largest)) == largest
    for content in b"", codec.encode_integer(largest + 1):
        with pytest.raises(MalformedError):
            read(content)


def test_what_snmp_forbids_in_ber_is_malformed():
    with pytest.raises(MalformedError, match="more than 32 bits"):
        codec.decode_arcs(codec.encode_arcs([2**32]))
    with pytest.raises(MalformedError, match="indefinite"):
        codec.decode_varbinds(b"\x30\x80")
    with pytest.raises(MalformedError, match="index"):
        varbinds.decode_index(mib.TABLES[RULES], b"\x04web")


def sample_rows():
    rng = random.Random(5)
    rows = compile_(
        policy([random_rule(rng, f"é{n}") for n in range(40)], THREE_SITES), "oslo"
    ).rows
    del rows[BINDINGS]
    rows[Key(RULES, ("naïve \udcff",))] = {
        "spdRuleDefFilter": Key("spdCompoundFilterTable", ("é",))
    }
    return rows


def test_every_row_reads_back_from_its_varbinds():
    for key, row in sample_rows().items():
        table = mib.TABLES[key.table]
        read = {}
        for varbind in codec.decode_varbinds(
            as_list(varbinds.encode_change(Change(key, None, row)))
        ):
            prefixes = {column: varbinds.OIDS[column.name] for column in table.columns}
            (column,) = (each for each, oid in prefixes.items() if varbind.oid.startswith(oid))
            assert varbinds.decode_index(table, varbind.oid[len(prefixes[column]) :]) == key
            read[column.name] = varbinds.decode_value(column, varbind)
        sent = {name: v.value if isinstance(v, Secret) else v for name, v in row.items()}
        assert read == sent | {table.status.name: "createAndGo"}


def test_the_largest_pdu_fits_agentx_whatever_it_holds():
    for key, row in sample_rows().items():
        for name, value in row.items():
            encoded = varbinds.encode_value(name, value, varbinds.encode_index(key))
            ((oid, tag, content),) = codec.decode_varbinds(as_list(encoded))
            data = 4 * len(content) + 8 if tag == codec.OBJECT_IDENTIFIER else len(content) + 7
            agentx = 8 + 4 * (len(oid) + 1) + data
            assert agentx * LARGEST_PDU / len(encoded) < 63 * 1024


def test_a_pointer_is_the_same_whichever_column_it_names():
    column = mib.OBJECTS["spdRuleDefFilter"]

    def read(name, *index):
        oid = codec.encode_oid((*mib.OBJECTS[name].oid, *index))
        return varbinds.decode_value(column, codec.VarBind(b"", codec.OBJECT_IDENTIFIER, oid))

    row = Key("diffServMultiFieldClfrTable", (300,))
    assert read("diffServMultiFieldClfrId", 300) == read("diffServMultiFieldClfrStatus", 300) == row
    assert read("spdTrueFilter") == read("spdTrueFilter", 0) == Key("spdTrueFilter")


def test_an_edit_sets_what_changed_and_puts_back_defaults():
    before = {
        "spdRuleDefDescription": "a",
        "spdRuleDefFilterNegated": "true",
        "spdRuleDefRowStatus": "notInService",
    }
    change = Change(Key(RULES, ("r",)), before, {"spdRuleDefDescription": "a"})
    assert varbinds.assignments(change) == {
        "spdRuleDefFilterNegated": "false",
        "spdRuleDefRowStatus": "active",
    }
