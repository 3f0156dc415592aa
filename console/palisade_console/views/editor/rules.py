"""The rule table."""

import math
from collections import defaultdict
from dataclasses import replace

from flask import Blueprint, render_template, request, url_for
from flask.typing import ResponseReturnValue

from palisade.analysis.results import Finding
from palisade.editing.outline import Ref, Section
from palisade.errors import InvalidError, MissingError
from palisade.services.access import Role
from palisade.services.drafts.browsing import View
from palisade.services.drafts.reports import Listing
from palisade_console.context import console, services
from palisade_console.guard import can, requires
from palisade_console.paging import PAGE_SIZE, Page
from palisade_console.responses import referring_path, see_other
from palisade_console.views.editor import forms
from palisade_console.views.editor.forms import Form

blueprint = Blueprint("policy", __name__)


@blueprint.get("/policy")
@requires(Role.VIEWER)
def index() -> ResponseReturnValue:
    view = services().drafts.view()
    policy = _policy(view)
    return _table(view, policy, _opened(view, policy) if policy and can(Role.EDITOR) else None)


@blueprint.post("/policy")
@requires(Role.EDITOR, max_bytes=forms.MAX_BYTES)
def save() -> ResponseReturnValue:
    drafts = services().drafts
    policy = request.args.get("policy", "")
    saved = forms.submit(drafts, Section.RULES, policy, request.args.get("edit"))
    if isinstance(saved, Form):
        return _table(drafts.view(), policy, saved)
    to = request.form.get("position", type=int)
    if to is not None and to != request.form.get("was_position", type=int):
        try:
            drafts.move(saved, request.form.get("follows", ""), to=to)
        except InvalidError as error:
            return see_other(_url(saved), f"The rule is saved, but was not moved: {error}", "warn")
    return see_other(_url(saved))


@blueprint.post("/policy/move")
@requires(Role.EDITOR)
def move() -> ResponseReturnValue:
    """Moves a rule, or without a policy's name, a policy."""
    policy, name = request.args.get("policy", ""), request.form.get("moved", "")
    ref = Ref(Section.RULES if policy else Section.POLICIES, name, policy)
    to = request.form.get("to", 0, type=int)
    services().drafts.move(ref, request.form.get("follows", ""), to=to)
    return see_other(_url(ref) if policy else referring_path() or url_for(".index"))


@blueprint.post("/policy/remove")
@requires(Role.EDITOR, max_bytes=forms.MAX_BYTES)
def remove() -> ResponseReturnValue:
    ref = Ref(Section.RULES, request.args.get("edit", ""), request.args.get("policy", ""))
    services().drafts.remove(ref, request.form.get("stamp", ""))
    place = {key: request.args.get(key) for key in ("policy", "q", "page")}
    return see_other(url_for(".index", **place), f"{ref} is removed from the draft.")  # type: ignore[arg-type]


def page_of(
    view: View, section: Section, policy: str = "", around: str | None = None
) -> tuple[Listing, Page]:
    """The page that the request asks for, or the one that has the item named `around`."""
    skip = (max(1, request.args.get("page", 1, type=int)) - 1) * PAGE_SIZE
    search = request.args.get("q", "")
    listing = view.items(section, policy, search, skip, PAGE_SIZE, around=around)
    last = max(1, math.ceil(listing.found / PAGE_SIZE))
    return listing, Page(
        listing.items, listing.skipped // PAGE_SIZE + 1, last, listing.skipped, listing.found
    )


def _policy(view: View) -> str:
    return request.args.get("policy") or next(iter(view.names(Section.POLICIES)), "")


def _url(rule: Ref) -> str:
    return url_for(".index", policy=rule.policy, q=request.args.get("q") or None, rule=rule.name)


def _opened(view: View, policy: str) -> Form | None:
    """The form that the request's arguments ask for."""
    name = request.args.get("edit", request.args.get("copy"))
    if name is None:
        return Form.of(Section.RULES, policy) if "add" in request.args else None
    try:
        form = Form.of(Section.RULES, policy, view.item(Ref(Section.RULES, name, policy)))
    except MissingError:
        return None
    return form if "edit" in request.args else replace(form, item=None, name=f"{name}-copy")


def _table(view: View, policy: str, form: Form | None) -> ResponseReturnValue:
    if not policy:
        return render_template("editor/no_rules.html", view=view)
    names = view.names(Section.RULES, policy)
    around = request.args.get("rule")
    if form:
        last = names[-1] if names else None
        around = form.item.ref.name if form.item else request.args.get("before", last)
    listing, page = page_of(view, Section.RULES, policy, around)
    checks = services().drafts.checks()
    findings: dict[str | None, list[Finding]] = defaultdict(list)
    for finding in checks.findings if checks else ():
        if finding.policy == policy:
            findings[finding.rule].append(finding)
    html = render_template(
        "editor/rules.html",
        view=view,
        policy=view.item(Ref(Section.POLICIES, policy)),
        listing=listing,
        page=page,
        form=form,
        checks=checks,
        findings=findings,
        hits=console().monitor.hits(),
    )
    return html, form.status if form else 200
