"""Adding, changing, moving and removing the items of a policy file.

Whether the result is a valid policy is for the reader to say.
"""

from collections.abc import Mapping
from typing import TypeAlias

from palisade.editing import references
from palisade.editing.document import Document
from palisade.editing.layout import Value
from palisade.editing.outline import MEMBERS, Outline, Ref, Section, container, fields, words
from palisade.errors import InvalidError, quote, some_of
from palisade.policy.fields import check_name

Patch: TypeAlias = Mapping[str, "Value | None"]
"""New values for some fields. None removes a field, and one that is not named stays."""


def add(outline: Outline, ref: Ref, patch: Patch, index: int | None = None) -> Outline:
    """A rule or a test goes to `index`, or else to the end."""
    section = ref.section
    if section is not Section.TESTS:
        _check_free(outline, ref)
    blank: dict[Section, Value] = {
        Section.RULES: {"name": ref.name},
        Section.POLICIES: {"rules": []},
    }
    value = _patched(section, blank.get(section, {}), patch)
    document, path = _with_section(outline, section), container(section, ref.policy)
    if section.is_list:
        end = len(outline.items(section, ref.policy))
        return Outline(document.insert(path, end if index is None else index, value))
    return Outline(document.set((*path, ref.name), value))


def change(outline: Outline, ref: Ref, patch: Patch) -> Outline:
    old = outline.value(ref)
    assert old is not None
    return Outline(outline.document.set(outline.path(ref), _patched(ref.section, old, patch)))


def rename(outline: Outline, ref: Ref, name: str) -> Outline:
    """Whatever uses the item follows."""
    if name == ref.name or ref.section is Section.TESTS:
        return outline
    _check_free(outline, Ref(ref.section, name, ref.policy))
    document, path = outline.document, outline.path(ref)
    if ref.section is Section.RULES:
        return Outline(document.set((*path, "name"), name))
    uses = {use.path: name for use in references.uses(outline).get(ref, ())}
    return Outline(document.rename(path, name, uses))


def move(outline: Outline, ref: Ref, index: int) -> Outline:
    path = container(ref.section, ref.policy)
    if ref.section.is_list:
        return Outline(outline.document.move(path, outline.index(ref), index))
    return Outline(outline.document.move_key(path, ref.name, index))


def remove(outline: Outline, ref: Ref) -> Outline:
    path = container(ref.section, ref.policy)
    if ref.section.is_list:
        return Outline(outline.document.remove(path, outline.index(ref)))
    if users := references.users(references.uses(outline).get(ref, ())):
        named = some_of(list(map(str, users)))
        raise InvalidError(f"{ref} is used by {named}.", "Change those first.")
    kept = {name: value for name, value in outline.items(ref.section).items() if name != ref.name}
    return Outline(outline.document.set(path, kept))


def absorb(outline: Outline, other: Outline) -> Outline:
    """Add the items of another file. Rules and tests go after those that are there."""
    for section, policy in other.lists():
        present, coming = outline.items(section, policy), other.items(section, policy)
        if section is Section.TESTS:
            fresh = {name: test for name, test in coming.items() if test not in present.values()}
        else:
            fresh = {name: value for name, value in coming.items() if name not in present}
            for name, value in coming.items():
                if name in present and fields(section, value) != fields(section, present[name]):
                    raise InvalidError(
                        f"the draft has a different {Ref(section, name)} already.",
                        "Rename one of them, or replace the draft instead of adding to it.",
                    )
        if fresh:
            joined = (
                [*present.values(), *fresh.values()] if section.is_list else {**present, **fresh}
            )
            outline = Outline(
                _with_section(outline, section).set(container(section, policy), joined)
            )
    return outline


def excerpt(outline: Outline, rule: Ref) -> str | None:
    """The file with `rule`, but with only the first rule of each other policy."""
    filled = [
        name for name in outline.items(Section.POLICIES) if outline.items(Section.RULES, name)
    ]
    keep = dict.fromkeys(filled, 0)
    if outline.value(rule) is not None:
        keep[rule.policy] = outline.index(rule)
    return outline.document.excerpt({container(Section.RULES, name): n for name, n in keep.items()})


def _check_free(outline: Outline, ref: Ref) -> None:
    if not ref.name:
        raise InvalidError("name: it is missing.", f"Give the {ref.section.noun} a name.")
    try:
        check_name(ref.name)
    except InvalidError as error:
        raise InvalidError(f"name: {error.cause}", error.mend) from None
    if outline.value(ref) is not None:
        cause = f"name: another {ref.section.noun} is named {quote(ref.name)}."
        raise InvalidError(cause, "Choose another name.")


def _with_section(outline: Outline, section: Section) -> Document:
    """The document, with an empty section in its usual place if it had none."""
    top = outline.document.value
    assert isinstance(top, dict)
    if section is Section.RULES or section in top:
        return outline.document
    order = ["version", *Section]
    earlier = order[: order.index(section)]
    place = max(position for position, key in enumerate(top, 1) if key in earlier)
    entries = list(top.items())
    entries.insert(place, (section.value, ""))
    return outline.document.set((), dict(entries))


def _patched(section: Section, old: Value, patch: Patch) -> Value:
    if section.has_members:
        if unknown := patch.keys() - {MEMBERS}:
            cause = f"a {section.noun} has no field {quote(min(unknown))}."
            raise InvalidError(cause, f'Its one field is "{MEMBERS}".')
        return _respelt(section, old or None, patch.get(MEMBERS, old) or [])
    written = old if isinstance(old, dict) else fields(section, old)
    entries = list(written.items())
    place = 1 if section is Section.RULES else 0  # a new key follows the one before it in `patch`
    for key, value in patch.items():
        if key == {Section.RULES: "name", Section.POLICIES: "rules"}.get(section):
            raise InvalidError(f"{quote(key)} cannot be changed as a field.", "Leave it out.")
        keys = [each for each, _ in entries]
        former = None
        if key in keys:
            place = keys.index(key)
            former = entries.pop(place)[1]
        if value is not None:
            entries.insert(place, (key, _respelt(section, former, value)))
            place += 1
    return old if dict(entries) == written else dict(entries)


def _respelt(section: Section, old: "Value | None", new: Value) -> Value:
    """A list of one may be written as a single value: keep whichever the file has."""
    if not isinstance(new, list) or not all(isinstance(item, str) for item in new):
        return new
    if old is not None and not isinstance(old, dict) and words(old) == new:
        return old
    is_single = section.is_list if old is None else isinstance(old, str)
    return new[0] if is_single and len(new) == 1 else new
