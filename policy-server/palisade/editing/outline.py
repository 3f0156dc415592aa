"""A policy file as its author sees it: named items in sections, with their words as written."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import TypeAlias

from palisade.editing.document import Document
from palisade.editing.layout import Path, Value
from palisade.errors import quote

Fields: TypeAlias = Mapping[str, Value]

EMPTY = "version: 1\n"
MEMBERS = "members"
"""The one field of a network or a service, which the file gives as a bare list."""


class Section(StrEnum):
    """In the order in which a file gives them. Rules stand inside policies."""

    GATEWAYS = "gateways"
    PEERS = "peers"
    NETWORKS = "networks"
    SERVICES = "services"
    SCHEDULES = "schedules"
    FILTERS = "filters"
    PROTECTIONS = "protections"
    TOPOLOGIES = "topologies"
    POLICIES = "policies"
    RULES = "rules"
    TESTS = "tests"

    @property
    def noun(self) -> str:
        return self[:-3] + "y" if self.endswith("ies") else self[:-1]

    @property
    def is_list(self) -> bool:
        return self in (Section.RULES, Section.TESTS)

    @property
    def has_members(self) -> bool:
        return self in (Section.NETWORKS, Section.SERVICES)


@dataclass(frozen=True, slots=True)
class Ref:
    """Names an item. A test's name is its position, from 1."""

    section: Section
    name: str
    policy: str = ""  # of a rule

    def __str__(self) -> str:
        name = self.name if self.section is Section.TESTS else quote(self.name)
        return f"{self.section.noun} {name}"


class Outline:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.text = document.text
        self._stamps: dict[Ref, str] = {}
        self._items: dict[tuple[Section, str], dict[str, Value]] = {}
        self._searchable: dict[tuple[Section, str], dict[str, str]] = {}

    @classmethod
    def of(cls, text: str) -> "Outline":
        """`text` must be YAML that the reader has taken."""
        return cls(Document.of(text))

    def items(self, section: Section, policy: str = "") -> Mapping[str, Value]:
        """By name, in the file's order."""
        if (section, policy) not in self._items:
            found = self.document.get(container(section, policy))
            if not isinstance(found, list):
                items = found if isinstance(found, dict) else {}
            elif section is Section.TESTS:
                items = {str(position): test for position, test in enumerate(found, 1)}
            else:
                items = {str(rule["name"]): rule for rule in found if isinstance(rule, dict)}
            self._items[section, policy] = items
        return self._items[section, policy]

    def searchable(self, section: Section, policy: str = "") -> Mapping[str, str]:
        """Each item's name and words, with their case folded."""
        if (section, policy) not in self._searchable:
            self._searchable[section, policy] = {
                name: " ".join([name, *words(value)]).casefold()
                for name, value in self.items(section, policy).items()
            }
        return self._searchable[section, policy]

    def lists(self) -> Iterator[tuple[Section, str]]:
        """Each section, and the rules of each policy."""
        for section in Section:
            for policy in self.items(Section.POLICIES) if section is Section.RULES else [""]:
                yield section, policy

    def value(self, ref: Ref) -> "Value | None":
        return self.items(ref.section, ref.policy).get(ref.name)

    def stamp(self, ref: Ref) -> str:
        """Changes whenever the item does; a policy's, with any of its rules."""
        if ref not in self._stamps:
            value = json.dumps(self.value(ref))
            self._stamps[ref] = hashlib.sha256(value.encode()).hexdigest()[:16]
        return self._stamps[ref]

    def index(self, ref: Ref) -> int:
        return list(self.items(ref.section, ref.policy)).index(ref.name)

    def path(self, ref: Ref) -> Path:
        step = self.index(ref) if ref.section.is_list else ref.name
        return (*container(ref.section, ref.policy), step)

    @cached_property
    def rule_count(self) -> int:
        return sum(len(self.items(Section.RULES, name)) for name in self.items(Section.POLICIES))

    @cached_property
    def tags(self) -> list[str]:
        sites = [*self.items(Section.GATEWAYS).values(), *self.items(Section.PEERS).values()]
        tags = (site.get("tags", []) for site in sites if isinstance(site, dict))
        return sorted({tag for value in tags for tag in words(value)})


def container(section: Section, policy: str = "") -> Path:
    return ("policies", policy, "rules") if section is Section.RULES else (section.value,)


def fields(section: Section, value: Value) -> dict[str, Value]:
    """What an item says, apart from its name and from the rules of a policy."""
    if section.has_members:
        return {MEMBERS: value}
    if section is Section.FILTERS and not isinstance(value, dict):
        return {"any_of": value}
    apart = {Section.RULES: "name", Section.POLICIES: "rules"}.get(section)
    given = value if isinstance(value, dict) else {}
    return {key: item for key, item in given.items() if key != apart}


def words(value: Value) -> list[str]:
    """The scalars in a value, however they are nested."""
    if isinstance(value, str):
        return [value] if value else []
    inner = value.values() if isinstance(value, dict) else value
    return [word for item in inner for word in words(item)]
