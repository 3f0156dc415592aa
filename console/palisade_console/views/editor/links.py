"""Where an item is shown, and the words for it. Templates use these as filters."""

import hashlib

from flask import Blueprint, url_for

from palisade.analysis.results import Flow
from palisade.editing.layout import Value
from palisade.editing.outline import Ref, Section, words
from palisade.policy.fields import is_yes

blueprint = Blueprint("editor", __name__)
blueprint.add_app_template_global(Section)


@blueprint.app_template_filter()
def anchor(name: str) -> str:
    """An id for an item's row, whatever its name holds."""
    return f"i{hashlib.sha256(name.encode()).hexdigest()[:10]}"


@blueprint.app_template_filter()
def item_url(ref: Ref) -> str:
    if ref.section is Section.RULES:
        return rule_url(ref.name, ref.policy)
    return url_for("objects.edit", section=ref.section, name=ref.name)


@blueprint.app_template_filter()
def rule_url(name: str, policy: str) -> str:
    return url_for("policy.index", policy=policy, rule=name, _anchor=anchor(name))


@blueprint.app_template_filter()
def trace_url(flow: Flow) -> str:
    return url_for(
        "tracer.index", source=flow.source, destination=flow.destination, service=flow.service
    )


@blueprint.app_template_test()
def yes(value: object) -> bool:
    return isinstance(value, str) and is_yes(value)


@blueprint.app_template_filter()
def apart_from(value: Value, other: Value) -> Value:
    """A list with those entries first that the other lacks."""
    shared = set(words(other))
    return sorted(words(value), key=shared.__contains__) if isinstance(value, list) else value


@blueprint.app_template_filter()
def spelt(value: Value) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {spelt(item)}" for key, item in value.items())
    return value if isinstance(value, str) else ", ".join(map(spelt, value))
