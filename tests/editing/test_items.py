"""Rules and objects are edited by name, and references follow."""

import pytest

from palisade import analysis
from palisade.editing import changes, items, recipes, references
from palisade.editing.outline import EMPTY, Outline, Ref, Section
from palisade.errors import InvalidError
from palisade.policy import reader

EVERYTHING = """\
version: 1
gateways:
  x-hub: {address: 192.0.2.1, networks: [x-lan], tags: [x-lan]}  # x-lan
  x-oslo: {address: 192.0.2.2, networks: [10.2.0.0/24]}
peers:
  x-bank: {address: 192.0.2.9, networks: [10.9.0.0/24], backup: x-spare}
  x-spare: {address: 192.0.2.10}
networks:
  x-lan: &lan 10.1.0.0/24
  x-all: &all [x-lan, x-oslo, x-bank]
services:
  x-lan: [tcp/80]
  x-web: [x-lan, tcp/443]
schedules:
  x-day: {hours: 08:00-18:00}
filters:
  x-bulk: {service: x-web, during: x-day}
  x-any: [x-bulk, {from: x-lan}]
protections:
  x-strong: {}
topologies:
  x-star: {type: hub-and-spoke, hub: x-hub, spokes: [x-oslo], with: x-strong}
policies:
  x-sites:
    gateways: [x-star, x-hub]
    rules:
      - {name: x-lan, from: x-star, to: x-star, action: protect, via: x-star}
      - {name: x-pay, from: x-hub, to: x-bank, action: protect, with: x-strong}
      - {name: x-a, from: *all, service: x-lan, not: {to: x-lan, filter: x-any}, action: accept}
    ike_rules:
      - {name: x-i, from: x-lan, during: x-day, action: allow}
    defences:
      syn_guard: {trusted: [x-all, x-oslo]}
tests:
  - {from: 10.1.0.5, to: 10.9.0.5, service: x-lan, expect: protect, peer: x-bank}
"""
OUTLINE = Outline.of(EVERYTHING)
NAMED = [
    Ref(section, name, policy)
    for section, policy in OUTLINE.lists()
    for name in OUTLINE.items(section, policy)
    if section is not Section.TESTS
]


def read(outline):
    return reader.parse(outline.text.encode(), "policy.yaml")


@pytest.mark.parametrize("ref", NAMED, ids=str)
def test_a_new_name_reaches_every_use_and_nothing_else(ref):
    renamed = items.rename(OUTLINE, ref, "fresh")
    read(renamed)
    assert renamed.text.replace("fresh", ref.name) == EVERYTHING
    assert renamed.value(ref) is None
    assert "tags: [x-lan]}  # x-lan" in renamed.text


def test_users_are_found_by_the_kind_of_name():
    def users(section):
        return list(map(str, references.users(references.uses(OUTLINE)[Ref(section, "x-lan")])))

    assert users(Section.SERVICES) == ['service "x-web"', 'rule "x-a"', "test 1"]
    assert users(Section.NETWORKS) == [
        *('gateway "x-hub"', 'network "x-all"', 'filter "x-any"', 'policy "x-sites"', 'rule "x-a"')
    ]


def test_an_item_in_use_cannot_be_removed():
    with pytest.raises(InvalidError, match='"x-all", filter "x-any" and 2 more'):
        items.remove(OUTLINE, Ref(Section.NETWORKS, "x-lan"))


def test_fields_that_are_not_named_stay():
    ref = Ref(Section.RULES, "x-a", "x-sites")
    patch = {"service": ["x-lan"], "source_port": ["53"], "action": "drop", "log": None}
    assert (
        "{name: x-a, from: *all, service: x-lan, source_port: 53, "
        "not: {to: x-lan, filter: x-any}, action: drop}"
    ) in items.change(OUTLINE, ref, patch).text


def test_sections_are_made_in_their_usual_order():
    outline = Outline.of("# Ours.\nversion: 1\n")
    for section, name, patch in (
        (Section.POLICIES, "p", {"gateways": ["g"]}),
        (Section.NETWORKS, "n", {"members": ["10.0.0.1"]}),
        (Section.GATEWAYS, "g", {}),
    ):
        outline = items.add(outline, Ref(section, name), patch)
    outline = items.add(outline, Ref(Section.RULES, "r", "p"), {"to": ["n"], "action": "drop"})
    assert outline.text == (
        "# Ours.\nversion: 1\ngateways:\n  g: {}\nnetworks:\n  n: [10.0.0.1]\n"
        "policies:\n  p:\n    gateways: [g]\n    rules:\n      - {name: r, to: n, action: drop}\n"
    )


def test_changes_name_the_items_and_the_fields():
    edited = items.move(OUTLINE, Ref(Section.RULES, "x-a", "x-sites"), 0)
    edited = items.change(edited, Ref(Section.SCHEDULES, "x-day"), {"days": ["mon"]})
    edited = items.remove(edited, Ref(Section.TESTS, "1"))
    found = [(c.kind, str(c.item), c.before, c.after) for c in changes.between(OUTLINE, edited)]
    assert found[:2] == [
        ("changed", 'schedule "x-day"', {}, {"days": ["mon"]}),
        ("moved", 'rule "x-a"', {"position": "3"}, {"position": "1"}),
    ]
    assert [each[:2] for each in found[2:]] == [("removed", "test 1")]


def test_another_file_is_added_unless_a_name_means_something_else():
    more = "version: 1\nnetworks: {x-lan: 10.1.0.0/24, dmz: [10.3.0.0/24]}\n"
    joined = items.absorb(OUTLINE, Outline.of(more))
    assert joined.text.replace("  dmz: [10.3.0.0/24]\n", "") == EVERYTHING != joined.text
    with pytest.raises(InvalidError, match='a different network "x-lan"'):
        items.absorb(OUTLINE, Outline.of(more.replace("10.1.", "10.4.")))


def test_many_items_join_a_section_without_disturbing_it():
    rules = "".join(f"      - {{name: r{n}, action: drop}}\n" for n in range(300))
    networks = "".join(f"  n{n}: [10.3.0.{n}]\n" for n in range(200))
    text = EVERYTHING.replace("    rules:\n", "    rules:\n      # Ours.\n")
    more = f"version: 1\nnetworks:\n{networks}policies:\n" + text.partition("policies:\n")[2]
    more = more.replace("*all", "[x-lan, x-oslo, x-bank]").replace("    ike_", f"{rules}    ike_")
    joined = items.absorb(Outline.of(text), Outline.of(more))
    expected = text.replace("services:\n", f"{networks}services:\n")
    assert joined.text == expected.replace("    ike_", f"{rules}    ike_")


def test_policies_move_whole():
    ref = Ref(Section.POLICIES, "first")
    moved = items.move(items.add(OUTLINE, ref, {"gateways": ["x-hub"]}), ref, 0)
    assert [policy.name for policy in read(moved).policies] == ["first", "x-sites"]
    assert items.remove(moved, ref).text == EVERYTHING


def test_the_first_tunnel_lets_nothing_between_the_sites_pass_in_clear():
    paris = recipes.Site("paris", "192.0.2.1", ["10.1.0.0/24"])
    oslo = recipes.Site("oslo", "192.0.2.2", ["10.2.0.0/24"])
    for services, other in ((["tcp/5432"], "drop"), ([], "protect")):
        file = read(recipes.add_tunnel(Outline.of(EMPTY), recipes.Tunnel(paris, oslo, services)))
        for flow, action in {
            ("10.1.0.5", "10.2.0.5", "tcp/5432"): "protect",
            ("10.2.0.5", "10.1.0.5", "tcp/5432"): "protect",
            ("10.1.0.5", "10.2.0.5", "tcp/80"): other,
            ("10.1.0.5", "203.0.113.5", "tcp/443"): "accept",
            ("203.0.113.5", "10.1.0.5", "tcp/22"): "drop",
            ("203.0.113.5", "192.0.2.1", "tcp/22"): "accept",
        }.items():
            assert analysis.trace(file, analysis.packet(file, *flow)).action == action, flow
        assert analysis.findings(file) == ()
