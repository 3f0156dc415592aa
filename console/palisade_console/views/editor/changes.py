"""The draft's review, and what is done from there: approving, deploying and discarding it."""

from http import HTTPStatus

from flask import Blueprint, render_template, request, url_for
from flask.typing import ResponseReturnValue

from palisade.editing.lines import Side
from palisade.errors import InvalidError, PalisadeError
from palisade.services.access import Role
from palisade.services.deployments.options import Options
from palisade_console.context import services
from palisade_console.guard import requires
from palisade_console.responses import see_other
from palisade_console.views.editor.deployments import follow
from palisade_console.views.editor.forms import split

blueprint = Blueprint("changes", __name__)


@blueprint.get("/changes")
@requires(Role.VIEWER)
def review() -> ResponseReturnValue:
    return _review_page()


@blueprint.post("/changes")
@requires(Role.EDITOR)
def deploy() -> ResponseReturnValue:
    try:
        number = services().drafts.deploy(_version(), request.form.get("message", ""), _options())
    except PalisadeError as error:
        return _review_page(error), HTTPStatus.UNPROCESSABLE_ENTITY
    return follow(number)


@blueprint.post("/changes/approve")
@requires(Role.EDITOR)
def approve() -> ResponseReturnValue:
    services().drafts.approve(_version())
    return see_other(url_for(".review"), "The draft is approved, for as long as it stays as it is.")


@blueprint.post("/changes/discard")
@requires(Role.EDITOR)
def discard() -> ResponseReturnValue:
    services().drafts.discard(_version())
    return see_other(url_for("policy.index"), "The draft is discarded.")


@blueprint.post("/changes/catch-up")
@requires(Role.EDITOR)
def catch_up() -> ResponseReturnValue:
    latest, side = request.form.get("latest", 0, type=int), request.form.get("prefer", type=Side)
    services().drafts.catch_up(_version(), latest, side)
    return see_other(url_for(".review"), f"The draft now builds on revision {latest}.")


@blueprint.post("/changes/plan")
@requires(Role.EDITOR)
def plan_again() -> ResponseReturnValue:
    services().drafts.plan_again()
    return see_other(url_for(".review"))


@blueprint.post("/changes/approval")
@requires(Role.ADMINISTRATOR)
def require_approval() -> ResponseReturnValue:
    required = request.form.get("required") == "yes"
    services().drafts.require_approval(required)
    needs = "now need" if required else "no longer need"
    return see_other(url_for(".review"), f"Drafts {needs} a second person's approval.")


def _review_page(error: PalisadeError | None = None) -> str:
    drafts = services().drafts
    status = drafts.view().status
    return render_template(
        "editor/review.html",
        status=status,
        review=drafts.review() if status.edited or status.latest else None,
        clashes=drafts.clashes() if status.behind else [],
        may_approve=drafts.person not in status.authors,
        defaults=drafts.usual_options(),
        error=error,
    )


def _version() -> str:
    return request.form.get("version", "")


def _options() -> Options:
    form = request.form
    numbers = {key: form[key] for key in ("wave_size", "soak", "confirm_timeout") if form.get(key)}
    if not all(text.isdecimal() and len(text) < 10 for text in numbers.values()):
        raise InvalidError(
            "the size of a wave and the times are whole numbers.", "Write digits alone."
        )
    return Options(
        trial="trial" in form,
        force="force" in form,
        canaries=tuple(split(form.get("canaries", ""))),
        **{key: int(text) for key, text in numbers.items()},
    )
