"""The policy as a file: its text, import and export."""

from http import HTTPStatus

from flask import Blueprint, Response, render_template, request, url_for
from flask.typing import ResponseReturnValue

from palisade.editing.lines import hunks
from palisade.errors import ConflictError, InvalidError, PolicyError
from palisade.importers import Source
from palisade.policy.document import MAX_BYTES
from palisade.services.access import Role
from palisade.services.drafts.importing import Format, translate
from palisade_console.context import services
from palisade_console.guard import requires
from palisade_console.responses import see_other

blueprint = Blueprint("source", __name__)

MAX_FORM_BYTES = MAX_BYTES + (1 << 20)


@blueprint.route("/policy/source", methods=["GET", "POST"])
@requires(Role.VIEWER, post=Role.EDITOR, max_bytes=MAX_FORM_BYTES)
def show() -> ResponseReturnValue:
    drafts = services().drafts
    if request.method != "POST":
        view = drafts.view()
        return render_template(
            "editor/source.html", view=view, text=view.source, version=view.status.version
        )
    text, version = request.form.get("text", ""), request.form.get("version", "")
    try:
        drafts.replace(version, text.encode())
    except ConflictError as error:
        view = drafts.view()
        shown = {"error": error, "hunks": hunks(view.source, text), "version": view.status.version}
        return render_template(
            "editor/source.html", view=view, text=text, **shown
        ), HTTPStatus.CONFLICT
    except PolicyError as error:
        # The version stays, so that what others did meanwhile is still noticed.
        shown = {"problems": error.problems, "version": version}
        page = render_template("editor/source.html", view=drafts.view(), text=text, **shown)
        return page, HTTPStatus.UNPROCESSABLE_ENTITY
    return see_other(url_for(".show"), "The source is saved in the draft.")


@blueprint.get("/policy/export")
@requires(Role.VIEWER)
def export() -> ResponseReturnValue:
    """The draft, or a revision."""
    number = request.args.get("revision", type=int)
    text = services().drafts.view().source if number is None else services().revision(number).source
    disposition = {"Content-Disposition": "attachment; filename=policy.yaml"}
    return Response(text, mimetype="application/yaml", headers=disposition)


@blueprint.route("/policy/import", methods=["GET", "POST"])
@requires(Role.EDITOR, max_bytes=MAX_FORM_BYTES)
def import_() -> ResponseReturnValue:
    """Another program's file is shown as a policy first, which is then imported like any other."""
    drafts = services().drafts
    if request.method != "POST":
        return _import_page()
    files = [
        (each.filename, each.read()) for each in request.files.getlist("file") if each.filename
    ]
    (name, data), *more = files or [("the text", request.form.get("text", "").encode())]
    try:
        if kind := request.form.get("format", type=Format):
            gateway = request.form.get("gateway", "").strip() or "gateway"
            sources = Source(name, data), *map(Source._make, more)
            return _import_page(imported=translate(kind, *sources, gateway=gateway))
        if more:
            raise InvalidError("a policy is one file.", "Import them one by one.")
        if request.form.get("mode") == "replace":
            drafts.replace(request.form.get("version", ""), data, name)
        else:
            drafts.absorb(data, name)
    except PolicyError as error:
        return _import_page(problems=error.problems), HTTPStatus.UNPROCESSABLE_ENTITY
    except InvalidError as error:
        return _import_page(error=error), HTTPStatus.UNPROCESSABLE_ENTITY
    return see_other(url_for("changes.review"), "The file is imported into the draft.")


def _import_page(**shown: object) -> str:
    """It gives back what was typed, but no upload: a swanctl.conf may hold secrets.

    The version stays the one first seen, until the user has been told of a later one.
    """
    view = services().drafts.view()
    told = isinstance(shown.get("error"), ConflictError)
    version = (not told and request.form.get("version")) or view.status.version
    return render_template("editor/import.html", view=view, version=version, **shown)
