"""Edits of YAML text change what was asked, and nothing else."""

import json
import random

import pytest
import yaml

from palisade.editing import lines
from palisade.editing.document import Document
from palisade.editing.layout import Layout
from palisade.errors import InvalidError

TIDY = """\
# Head office, café 😀
version: 1
gateways:                  # as enrolled
  paris: {address: 192.0.2.1, networks: [10.1.0.0/24], tags: [site]}
  oslo:  {address: 192.0.2.2, networks: [10.2.0.0/24], tags: [site]}  # north
networks:
  databases:
    - 10.2.0.10   # primary
    - 10.2.0.11   # standby
  printers: [
    10.1.0.20,   # hall
    10.1.0.21    # attic
  ]
services:
policies:
  sites:
    gateways: [tag:site]
    rules:                 # first match wins
      # Heads both of these.
      - {name: a, service: tcp/23, action: drop, log: true}  # old kit
      - {name: b, from: 'paris', action: accept}

      # Only about c.
      - name: c
        to: databases   # ticket 12
        action: accept

      - {name: d, action: drop}
# The end.
"""
VALUE = yaml.load(TIDY, yaml.BaseLoader)
STYLES = {
    "tidy": TIDY,
    "unindented lists": yaml.dump(VALUE, sort_keys=False),
    "wide": yaml.dump(VALUE, sort_keys=False, indent=4, explicit_start=True, explicit_end=True),
    "flow": yaml.dump(VALUE, sort_keys=False, default_flow_style=True),
    "json": json.dumps(VALUE, indent=2),
    "no final newline": yaml.dump(VALUE, sort_keys=False, default_flow_style=None).rstrip(),
    "lone dashes": TIDY.replace("- name: c", "-\n        name: c"),
}
RULES = ("policies", "sites", "rules")
WORDS = ["x", "no", "::/0", "a: b", "#1", "[", "*a", "é 😀", "a, b", "'\"", "-", "\u2028", "a\nb"]


def difference(old, new):
    changed = (
        line for hunk in lines.hunks(old, new) for line in hunk if not line.old or not line.new
    )
    return [f"{'+' if line.new else '-'}{line.text}" for line in changed]


@pytest.mark.parametrize(
    ("path", "value", "expected"),
    [
        (
            ("gateways", "oslo", "tags"),
            ["site", "cold"],
            "  oslo:  {address: 192.0.2.2, networks: [10.2.0.0/24], tags: [site, cold]}  # north",
        ),
        ((*RULES, 1, "action"), "drop", "      - {name: b, from: 'paris', action: drop}"),
        ((*RULES, 2, "to"), ["paris", "::1"], '        to: [paris, "::1"]   # ticket 12'),
        (
            (*RULES, 0),
            {"name": "a", "to": "oslo", "service": "tcp/23", "action": "drop"},
            "      - {name: a, to: oslo, service: tcp/23, action: drop}  # old kit",
        ),
    ],
)
def test_a_changed_value_changes_one_line(path, value, expected):
    assert difference(TIDY, Document.of(TIDY).set(path, value).text)[1:] == [f"+{expected}"]


@pytest.mark.parametrize(
    ("path", "value", "expected"),
    [
        (("services", "web"), ["tcp/80"], ["+  web: [tcp/80]"]),
        (("networks", "databases"), ["10.2.0.11"], ["-    - 10.2.0.10   # primary"]),
        (("networks", "printers"), ["10.1.0.21"], ["-    10.1.0.20,   # hall"]),
        (
            ("networks", "printers"),
            ["10.1.0.20", "10.1.0.21", "10.1.0.22"],
            ["-    10.1.0.21    # attic", "+    10.1.0.21,    # attic", "+    10.1.0.22"],
        ),
        (("tests",), [{"expect": "drop"}], ["+tests:", "+  - {expect: drop}"]),
        (
            ("policies", "hub"),
            {"gateways": ["paris"], "rules": []},
            ["+  hub:", "+    gateways: [paris]", "+    rules: []"],
        ),
    ],
)
def test_entries_come_and_go_in_the_style_around_them(path, value, expected):
    assert difference(TIDY, Document.of(TIDY).set(path, value).text) == expected


def test_a_long_list_keeps_its_style_and_its_comments():
    for comment in "", "  # gone soon":
        text = "a:\n  b:\n" + "".join(f"    - x{n}{comment}\n" for n in range(200))
        edited = Document.of(text).set(("a", "b"), [f"x{n}" for n in range(0, 200, 2)])
        assert difference(text, edited.text) == [f"-    - x{n}{comment}" for n in range(1, 200, 2)]


def test_a_rule_takes_its_own_comments_along_but_not_a_heading():
    document = Document.of(TIDY)
    assert [document.comment(RULES, index) for index in range(4)] == [
        "old kit",
        "",
        "Only about c.",
        "",
    ]
    moved = document.move(RULES, 2, 3).move(RULES, 0, 1).text
    assert "      - {name: d, action: drop}\n      # Only about c.\n      - name: c\n" in moved
    assert "# Heads both of these.\n      - {name: b," in moved
    assert sorted(moved.splitlines()) == sorted(TIDY.splitlines())
    assert "Heads both" in document.remove(RULES, 0).text
    assert "Only about c" not in document.remove(RULES, 2).text


SHARED = """\
networks:
  a: &lan [10.1.0.0/24]
  b: *lan
rules:
  - &base {name: one, action: drop, log: true}
  - {<<: *base, name: two}
"""


def test_an_alias_or_a_merged_key_is_overridden_in_place():
    document = Document.of(SHARED)
    assert "  b: [10.1.0.0/24, c]\n" in document.set(("networks", "b"), ["10.1.0.0/24", "c"]).text
    edited = document.set(("rules", 1, "action"), "accept")
    assert "{<<: *base, name: two, action: accept}" in edited.text


@pytest.mark.parametrize(
    "edit",
    [
        lambda document: document.set(("networks", "a"), ["10.9.0.0/24"]),
        lambda document: document.set(("rules", 0, "action"), "accept"),
        lambda document: document.move(("rules",), 0, 1),
        lambda document: document.remove(("rules",), 0),
    ],
)
def test_an_edit_never_spreads_through_an_anchor(edit):
    with pytest.raises(InvalidError, match="shared by a YAML anchor"):
        edit(Document.of(SHARED))


def paths(value, path=()):
    yield path, value
    if not isinstance(value, str):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from paths(inner, (*path, step))


def random_value(rng, depth=2):
    kind = rng.randrange(3) if depth else 0
    if kind == 1:
        return [random_value(rng, 0) for _ in range(rng.randrange(3))]
    if kind == 2:
        return {f"k{n}": random_value(rng, depth - 1) for n in range(rng.randrange(3))}
    return f"w{rng.choice(WORDS)}w" if rng.random() < 0.5 else rng.choice(WORDS[:-2])


def random_edit(rng, document):
    path, value = rng.choice(list(paths(document.value))[1:])
    if isinstance(value, list) and value:
        old, new = rng.randrange(len(value)), rng.randrange(len(value))
        return rng.choice(
            [
                lambda: document.move(path, old, new),
                lambda: document.remove(path, old),
                lambda: document.insert(path, new + rng.randrange(2), random_value(rng)),
            ]
        )()
    if isinstance(value, dict):
        kept = {key: item for key, item in value.items() if rng.random() < 0.8}
        return document.set(path, kept | {f"n{rng.randrange(9)}": random_value(rng)})
    return document.set(path, random_value(rng))


@pytest.mark.parametrize("style", STYLES)
def test_random_edits_succeed_and_leave_the_layout_as_a_fresh_reading_finds_it(style):
    rng = random.Random(style)
    for _ in range(15):
        document = Document.of(STYLES[style])
        for _ in range(6):
            document = random_edit(rng, document)
            assert yaml.load(document.text, yaml.CBaseLoader) == document.value
            assert document._layout == Layout.of(document.text)


def test_an_edit_among_many_rules_reads_only_its_own_lines_again(monkeypatch):
    many = "".join(f"      - {{name: r{n}, action: drop}}\n" for n in range(500))
    document = Document.of(TIDY.replace("# The end.\n", many))
    read, original = [], Layout.of
    monkeypatch.setattr(Layout, "of", lambda text: read.append(text) or original(text))
    document.set((*RULES, 250, "action"), "accept").move(RULES, 400, 9).remove(RULES, 30)
    assert 0 < max(map(len, read)) < 100


BASE = "a\nb\nc\nd\n"


@pytest.mark.parametrize(
    ("ours", "theirs", "merged"),
    [
        ("a\nB\nc\nd\n", "a\nb\nC\nd\n", "a\nB\nC\nd\n"),
        ("a\nB\nc\nd\n", "a\nB\nc\n", "a\nB\nc\n"),
        ("x\na\nb\nc\nd", "a\nb\nc\nd\ny\n", "x\na\nb\nc\nd\ny\n"),
        ("a\nx\nb\nc\nd\n", "a\nB\nc\nd\n", "a\nx\nB\nc\nd\n"),
    ],
)
def test_edits_of_different_lines_are_joined(ours, theirs, merged):
    assert lines.merge(BASE, ours, theirs, lines.Side.OURS) == (merged, [])
    assert lines.merge(BASE, theirs, ours, lines.Side.OURS) == (merged, [])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("a\nB\nc\nd\n", "a\nc\nd\n"), ("a\nx\nb\nc\nd\n", "a\ny\nb\nc\nd\n")],
)
def test_edits_of_one_place_clash_and_the_preferred_side_wins(ours, theirs):
    for side, text in ((lines.Side.OURS, ours), (lines.Side.THEIRS, theirs)):
        merged, (clash,) = lines.merge(BASE, ours, theirs, side)
        assert (merged, clash.line) == (text, 2)
