"""An item as a form, and a form as a change to the item."""

import csv
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus

from flask import request

from palisade.editing.items import Patch
from palisade.editing.layout import Value
from palisade.editing.outline import Ref, Section, words
from palisade.errors import ConflictError, InvalidError, MissingError, PolicyError
from palisade.policy.fields import is_yes
from palisade.services.drafts import Drafts
from palisade.services.drafts.reports import Item
from palisade_console.views.editor.fields import FIELDS, Control, Field

MAX_BYTES = 2 << 20  # a list may hold tens of thousands of addresses


@dataclass
class Form:
    """Without an item, it adds one."""

    section: Section
    policy: str
    item: Item | None
    name: str
    texts: Mapping[str, str]
    errors: list[str] = field(default_factory=list)
    wrong: set[str] = field(default_factory=set)  # the keys that the errors are about
    conflict: bool = False

    @classmethod
    def of(cls, section: Section, policy: str = "", item: Item | None = None) -> "Form":
        form = cls(section, policy, item, item.ref.name if item else "", {})
        given = form.given
        form.texts = {each.key: _text(each, given.get(each.key)) for each in FIELDS[section]}
        return form

    @property
    def given(self) -> dict[str, Value]:
        """The item's values, under the keys of the fields."""
        wholes = {each.key.partition(".")[0] for each in FIELDS[self.section] if "." in each.key}
        flat: dict[str, Value] = {}
        for key, value in self.item.fields.items() if self.item else ():
            if key in wholes and isinstance(value, dict):
                flat |= {f"{key}.{part}": inner for part, inner in value.items()}
            else:
                flat[key] = value
        return flat

    @property
    def fields(self) -> list[Field]:
        """Those whose value a control can hold. The others stay as they are written."""
        given = self.given
        return [
            each
            for each in FIELDS[self.section]
            if _fits(each, given.get(each.key, ""))
            and not ("." in each.key and each.key.partition(".")[0] in given)
        ]

    @property
    def kept(self) -> dict[str, Value]:
        shown = {each.key for each in self.fields}
        return {key: value for key, value in self.given.items() if key not in shown}

    @property
    def status(self) -> HTTPStatus:
        if self.conflict:
            return HTTPStatus.CONFLICT
        return HTTPStatus.UNPROCESSABLE_ENTITY if self.errors else HTTPStatus.OK

    def extras(self, *, filled: bool) -> list[Field]:
        return [each for each in self.fields if each.extra and bool(self.texts[each.key]) == filled]

    def refuse(self, error: InvalidError | PolicyError) -> None:
        self.conflict = isinstance(error, ConflictError)
        labels = {"name": "Name"} | {each.key: each.label for each in self.fields}
        for each in error.problems if isinstance(error, PolicyError) else [error]:
            cause = self._own_part(each.cause)
            key, colon, rest = cause.partition(": ")
            if colon and key in labels:
                self.wrong.add(key)
                cause = f"{labels[key]}: {rest}"
            self.errors.append(f"{cause}\n{each.mend}")

    def patch(self) -> Patch:
        """A field whose control was not touched keeps its spelling."""
        given = self.given
        flat: dict[str, Value | None] = {}
        for each in self.fields:
            old, new = given.get(each.key), _value(each, self.texts[each.key])
            if each.when and self.texts[each.when.key] not in each.when.values:
                flat[each.key] = None
            else:
                is_untouched = old is not None and new == _value(each, _text(each, old))
                flat[each.key] = old if is_untouched else new
        patch: dict[str, Value | None] = {}
        for key, value in flat.items():
            whole, dot, _ = key.partition(".")
            patch[whole] = _parts(whole, given | flat) if dot else value
        return patch

    def _own_part(self, cause: str) -> str:
        """The form shows which item it is about, so its errors need not."""
        name = r"\d+" if self.section is Section.TESTS else f'"{re.escape(self.name)}"'
        return re.sub(f"^{self.section.noun} {name}: ", "", cause)


def submit(drafts: Drafts, section: Section, policy: str, edited: str | None) -> Ref | Form:
    """Stores the request's form. If it is refused, gives it back as it was typed."""
    texts = {each.key: request.form.get(each.key, "") for each in FIELDS[section]}
    form = Form(section, policy, None, request.form.get("name", "").strip(), texts)
    try:
        if edited is None:
            before = request.args.get("before")
            return drafts.add(Ref(section, form.name, policy), form.patch(), before=before)
        ref = Ref(section, edited, policy)
        form.item = drafts.view().item(ref)
        return drafts.change(ref, request.form.get("stamp", ""), form.patch(), name=form.name)
    except MissingError as error:
        form.refuse(ConflictError(error.cause, f"{error.mend} Saving adds it anew."))
    except (InvalidError, PolicyError) as error:
        form.refuse(error)
    return form


def split(text: str) -> list[str]:
    """Entries are separated by commas or lines. One that holds a comma is quoted, as in CSV."""
    try:
        rows = list(csv.reader(text.splitlines(), skipinitialspace=True))
    except csv.Error:
        raise InvalidError("an entry is too long.", "Separate entries by commas.") from None
    return [word for row in rows for cell in row if (word := cell.strip())]


def _parts(whole: str, flat: Mapping[str, "Value | None"]) -> "Value | None":
    found = ((key.partition("."), value) for key, value in flat.items())
    parts = {part: value for (head, _, part), value in found if head == whole and value is not None}
    return parts or None


def _fits(control: Field, value: Value) -> bool:
    if control.control in (Control.LIST, Control.LINES):
        return not any(isinstance(each, dict) for each in _nested(value))
    if control.control is Control.CHOICE and isinstance(value, str):
        return not value or value.lower() in dict(control.options)
    return isinstance(value, str)


def _nested(value: Value) -> Iterator[Value]:
    yield value
    for item in value if isinstance(value, list) else ():
        yield from _nested(item)


def _text(control: Field, value: "Value | None") -> str:
    entries = words(value or "")
    match control.control:
        case Control.LIST | Control.LINES:
            separator = ", " if control.control is Control.LIST else "\n"
            return separator.join(map(_quoted, entries))
        case Control.FLAG:
            return "true" if entries and is_yes(entries[0]) else ""
        case Control.CHOICE:
            return entries[0].lower() if entries else control.options[0][0]
        case Control.WORD | Control.TEXT:
            return "".join(entries[:1])


def _value(control: Field, text: str) -> "Value | None":
    if control.control in (Control.LIST, Control.LINES):
        return [*split(text)] or None
    return text.strip().replace("\r\n", "\n") or None


def _quoted(word: str) -> str:
    return '"' + word.replace('"', '""') + '"' if "," in word or '"' in word else word
