"""The pages of everything in a policy but its rules: networks, services, gateways and the rest."""

from dataclasses import asdict

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from palisade.editing.outline import Ref, Section
from palisade.services.access import Role
from palisade.services.drafts.reports import Choice
from palisade_console.context import services
from palisade_console.guard import requires
from palisade_console.paging import paginate
from palisade_console.responses import see_other
from palisade_console.views.editor import forms
from palisade_console.views.editor.fields import FIELDS, PAGES
from palisade_console.views.editor.forms import Form
from palisade_console.views.editor.rules import page_of

blueprint = Blueprint("objects", __name__)


@blueprint.get("/objects")
@requires(Role.VIEWER)
def index() -> ResponseReturnValue:
    return redirect(url_for(".listing", section=Section.NETWORKS))


@blueprint.get("/objects/<section>")
@requires(Role.VIEWER)
def listing(section: str) -> ResponseReturnValue:
    drafts, chosen = services().drafts, _section(section)
    view = drafts.view()
    found, page = page_of(view, chosen)
    return render_template(
        "editor/objects.html",
        view=view,
        listing=found,
        page=page,
        pages=PAGES,
        columns=[each for each in FIELDS[chosen] if each.listed],
        checks=drafts.checks() if chosen is Section.TESTS else None,
    )


@blueprint.route("/objects/new/<section>", methods=["GET", "POST"])
@requires(Role.EDITOR, max_bytes=forms.MAX_BYTES)
def add(section: str) -> ResponseReturnValue:
    if request.method == "POST":
        return _save(_section(section), None)
    form = Form.of(_section(section))
    form.texts = {key: request.args.get(key, text) for key, text in form.texts.items()}
    return _form_page(form)


@blueprint.route("/objects/<section>/<name:name>", methods=["GET", "POST"])
@requires(Role.VIEWER, post=Role.EDITOR, max_bytes=forms.MAX_BYTES)
def edit(section: str, name: str) -> ResponseReturnValue:
    ref = Ref(_section(section), name)
    if request.method == "POST":
        return _save(ref.section, name)
    return _form_page(Form.of(ref.section, item=services().drafts.view().item(ref)))


@blueprint.post("/objects/<section>/<name:name>/remove")
@requires(Role.EDITOR)
def remove(section: str, name: str) -> ResponseReturnValue:
    ref = Ref(_section(section), name)
    services().drafts.remove(ref, request.form.get("stamp", ""))
    return see_other(url_for(".listing", section=section), f"{ref} is removed from the draft.")


@blueprint.get("/policy/choices")
@requires(Role.VIEWER)
def choices() -> ResponseReturnValue:
    """What a picker offers for a field."""
    word, key, typed = (request.args.get(name, "") for name in ("section", "field", "q"))
    section = Section.RULES if word == Section.RULES else _section(word)
    field = next((each for each in FIELDS[section] if each.key == key), None) or abort(404)
    offered = services().drafts.view().choices(section, key.rpartition(".")[2], typed)
    offered += (
        Choice(word, "", meaning)
        for word, meaning in field.options
        if typed.casefold() in f"{word} {meaning}".casefold()
    )
    return [asdict(choice) for choice in offered]


def _section(word: str) -> Section:
    if word not in PAGES:
        abort(404)
    return Section(word)


def _save(section: Section, name: str | None) -> ResponseReturnValue:
    saved = forms.submit(services().drafts, section, "", name)
    if isinstance(saved, Form):
        return _form_page(saved)
    if section is Section.POLICIES and name is None:
        return see_other(url_for("policy.index", policy=saved.name))
    return see_other(url_for(".listing", section=section), f"{saved} is saved in the draft.")


def _form_page(form: Form) -> ResponseReturnValue:
    view = services().drafts.view()
    html = render_template(
        "editor/object.html",
        view=view,
        form=form,
        about=PAGES[form.section],
        users=paginate(view.used_by(form.item.ref) if form.item else []),
        enrolled=list(services().store.hosts()) if form.section is Section.GATEWAYS else [],
    )
    return html, form.status
