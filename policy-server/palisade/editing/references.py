"""Which items name which others."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from palisade.editing.layout import Path, Value
from palisade.editing.outline import MEMBERS, Outline, Ref, Section, container

_ENDS = (Section.GATEWAYS, Section.PEERS)
_ADDRESSES = (Section.NETWORKS, *_ENDS, Section.TOPOLOGIES)

_TARGETS: Mapping[str, tuple[Section, ...]] = {
    **dict.fromkeys(("from", "to", "networks", "summary", "trusted"), _ADDRESSES),
    **dict.fromkeys(("backup", "hub", "spokes", "members", "peer"), _ENDS),
    **dict.fromkeys(("filter", "not", "any_of", "all_of"), (Section.FILTERS,)),
    "service": (Section.SERVICES,),
    "during": (Section.SCHEDULES,),
    "with": (Section.PROTECTIONS,),
    "via": (Section.TOPOLOGIES,),
    "gateways": (Section.GATEWAYS, Section.TOPOLOGIES),
    **dict.fromkeys(("ike_rules", "defences", "syn_guard"), ()),  # only the keys inside them do
}
"""For each key whose value can hold a name, the sections in which that name is looked up."""

_BARE: Mapping[Section, str] = {
    Section.NETWORKS: "networks",
    Section.SERVICES: "service",
    Section.FILTERS: "filter",
}
"""Sections whose items may be bare names, and the key whose value they are like."""


class Use(NamedTuple):
    user: Ref
    path: Path


def targets(section: Section, key: str) -> tuple[Section, ...]:
    """The sections whose items a field can name."""
    return _TARGETS.get(_BARE[section] if section.has_members and key == MEMBERS else key, ())


def uses(outline: Outline) -> dict[Ref, list[Use]]:
    """For each item that is named somewhere, those places."""
    known = {key: _names(outline, sections) for key, sections in _TARGETS.items()}
    found = defaultdict(list)
    for section, policy in outline.lists():
        base, bare = container(section, policy), known.get(_BARE.get(section, ""), {})
        for index, (name, value) in enumerate(outline.items(section, policy).items()):
            place = (*base, index if section.is_list else name)
            for target, path in _named(value, known, bare, place):
                found[target].append(Use(Ref(section, name, policy), path))
    return dict(found)


def users(found: Iterable[Use]) -> list[Ref]:
    return list(dict.fromkeys(use.user for use in found))


def _names(outline: Outline, sections: Iterable[Section]) -> dict[str, Ref]:
    return {name: Ref(section, name) for section in sections for name in outline.items(section)}


def _named(
    value: Value, known: Mapping[str, Mapping[str, Ref]], names: Mapping[str, Ref], path: Path
) -> Iterator[tuple[Ref, Path]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            if key in known:
                yield from _named(inner, known, known[key], (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _named(item, known, names, (*path, index))
    elif value in names:
        yield names[value], path
