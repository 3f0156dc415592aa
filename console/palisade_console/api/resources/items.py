"""The draft's rules, objects, policies and tests, one by one. An item's ETag is its stamp."""

import json
from collections.abc import Mapping
from http import HTTPStatus

from pydantic import Field, JsonValue

from palisade.editing.items import Patch
from palisade.editing.layout import Value
from palisade.editing.outline import Ref, Section
from palisade.services import Services
from palisade.services.access import Scope
from palisade.services.drafts.reports import Choice, Item
from palisade_console.api.routing import Resource
from palisade_console.api.shapes import Body, IfMatch, Page, Reply, Search, Window

resource = Resource("items", __doc__)

_MAX_BYTES = 4 << 20  # a network may list a country
_SECTION = f"/draft/<any({','.join(each for each in Section if each != Section.RULES)}):section>"
_ORDERED = f"/draft/<any({Section.POLICIES},{Section.TESTS}):section>"
_RULES = "/draft/policies/<name:policy>/rules"


class NewItem(Body):
    name: str = ""
    """A test has none: it goes by its position."""
    fields: dict[str, JsonValue]
    """As in the policy file. A network or a service has one field, `members`."""
    before: str | None = None
    """The rule or test that it goes before. By default it goes last."""


class ItemChange(Body):
    name: str | None = None
    """A new name, which whatever uses the item follows."""
    fields: dict[str, JsonValue] = Field(default={})
    """Null removes a field, and one that is not named stays."""


class Move(Body):
    follows: str
    """The item's `follows`, as it was read. It is refused if the order there has changed."""
    before: str | None = None
    position: int | None = None
    """From 1. With neither this nor `before`, it goes last."""


@resource.route(f"GET {_RULES}", Scope.READ)
def list_rules(services: Services, policy: str, window: Window, search: Search = "") -> Page[Item]:
    """List a policy's rules in order. Searching for an address finds those that cover it."""
    return _list(services, Section.RULES, policy, window, search)


@resource.route(f"POST {_RULES}", Scope.DRAFT, HTTPStatus.CREATED, max_bytes=_MAX_BYTES)
def add_rule(services: Services, policy: str, body: NewItem) -> Reply[Item]:
    """Add a rule."""
    return _add(services, Ref(Section.RULES, body.name, policy), body)


@resource.route(f"GET {_RULES}/<name:name>", Scope.READ)
def get_rule(services: Services, policy: str, name: str) -> Reply[Item]:
    """Show a rule."""
    return _get(services, Ref(Section.RULES, name, policy))


@resource.route(f"PATCH {_RULES}/<name:name>", Scope.DRAFT, max_bytes=_MAX_BYTES)
def change_rule(
    services: Services, policy: str, name: str, stamp: IfMatch, body: ItemChange
) -> Reply[Item]:
    """Change or rename a rule."""
    return _change(services, Ref(Section.RULES, name, policy), stamp, body)


@resource.route(f"DELETE {_RULES}/<name:name>", Scope.DRAFT)
def remove_rule(services: Services, policy: str, name: str, stamp: IfMatch) -> None:
    """Remove a rule."""
    services.drafts.remove(_known(services, Ref(Section.RULES, name, policy)), stamp)


@resource.route(f"POST {_RULES}/<name:name>/move", Scope.DRAFT)
def move_rule(services: Services, policy: str, name: str, body: Move) -> None:
    """Move a rule within its policy."""
    _move(services, Ref(Section.RULES, name, policy), body)


@resource.route(f"GET {_SECTION}", Scope.READ)
def list_items(services: Services, section: str, window: Window, search: Search = "") -> Page[Item]:
    """List the items of a section."""
    return _list(services, Section(section), "", window, search)


@resource.route(f"POST {_SECTION}", Scope.DRAFT, HTTPStatus.CREATED, max_bytes=_MAX_BYTES)
def add_item(services: Services, section: str, body: NewItem) -> Reply[Item]:
    """Add an item."""
    return _add(services, Ref(Section(section), body.name), body)


@resource.route(f"GET {_SECTION}/<name:name>", Scope.READ)
def get_item(services: Services, section: str, name: str) -> Reply[Item]:
    """Show an item."""
    return _get(services, Ref(Section(section), name))


@resource.route(f"PATCH {_SECTION}/<name:name>", Scope.DRAFT, max_bytes=_MAX_BYTES)
def change_item(
    services: Services, section: str, name: str, stamp: IfMatch, body: ItemChange
) -> Reply[Item]:
    """Change or rename an item."""
    return _change(services, Ref(Section(section), name), stamp, body)


@resource.route(f"DELETE {_SECTION}/<name:name>", Scope.DRAFT)
def remove_item(services: Services, section: str, name: str, stamp: IfMatch) -> None:
    """Remove an item that nothing uses."""
    services.drafts.remove(_known(services, Ref(Section(section), name)), stamp)


@resource.route(f"POST {_ORDERED}/<name:name>/move", Scope.DRAFT)
def move_item(services: Services, section: str, name: str, body: Move) -> None:
    """Move a policy or a test."""
    _move(services, Ref(Section(section), name), body)


@resource.route(f"GET {_SECTION}/<name:name>/used-by", Scope.READ)
def list_uses(services: Services, section: str, name: str, window: Window) -> Page[Ref]:
    """List the items that name this one."""
    view = services.drafts.view()
    return window.cut(view.used_by(view.item(Ref(Section(section), name)).ref))


@resource.route("GET /draft/choices", Scope.READ)
def list_choices(
    services: Services, section: Section, field: str, window: Window, search: Search = ""
) -> Page[Choice]:
    """List the few items that a field could name, the best matches first."""
    return window.cut(services.drafts.view().choices(section, field, search))


def _list(
    services: Services, section: Section, policy: str, window: Window, search: str
) -> Page[Item]:
    found = services.drafts.view().items(section, policy, search, window.offset, window.limit)
    return window.page(found.items if found.skipped == window.offset else (), found.found)


def _get(services: Services, ref: Ref) -> Reply[Item]:
    item = services.drafts.view().item(ref)
    return Reply(item, etag=item.stamp)


def _known(services: Services, ref: Ref) -> Ref:
    return services.drafts.view().item(ref).ref


def _add(services: Services, ref: Ref, body: NewItem) -> Reply[Item]:
    return _get(services, services.drafts.add(ref, _patch(body.fields), before=body.before))


def _change(services: Services, ref: Ref, stamp: str, body: ItemChange) -> Reply[Item]:
    changed = services.drafts.change(
        _known(services, ref), stamp, _patch(body.fields), name=body.name
    )
    return _get(services, changed)


def _move(services: Services, ref: Ref, body: Move) -> None:
    services.drafts.move(_known(services, ref), body.follows, before=body.before, to=body.position)


def _patch(fields: Mapping[str, JsonValue]) -> Patch:
    return {key: None if value is None else _as_text(value) for key, value in fields.items()}


def _as_text(value: JsonValue) -> Value:
    """In a policy file every scalar is text, so true and "true" are the same."""
    if isinstance(value, dict):
        return {key: _as_text(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_as_text, value))
    return value if isinstance(value, str) else json.dumps(value)
