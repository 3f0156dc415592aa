"""From a draft to the gateways: review, approval, deployments and history."""

from collections import Counter
from http import HTTPStatus

from flask import Blueprint, render_template, request, url_for
from flask.typing import ResponseReturnValue

from palisade.editing.lines import Side
from palisade.errors import InvalidError, PalisadeError
from palisade.services.access import Role
from palisade.services.deployments.options import Options
from palisade.services.reports import Phase
from palisade_console.context import console, services
from palisade_console.guard import requires
from palisade_console.paging import paginate, search
from palisade_console.responses import see_other
from palisade_console.views.editor.forms import split

blueprint = Blueprint("changes", __name__)

_CALM = (Phase.WAITING, Phase.STAGED, Phase.DONE)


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
    return _follow(number)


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


@blueprint.get("/deployments")
@requires(Role.VIEWER)
def deployments() -> ResponseReturnValue:
    recent = services().deployments.recent()
    return render_template(
        "editor/deployments.html",
        deployments=[(each, Counter(one.phase for one in each.gateways)) for each in recent],
        messages={each.number: each.message for each in services().revisions()},
    )


@blueprint.get("/deployments/<int(max=2147483647):number>")
@requires(Role.VIEWER)
def deployment(number: int) -> ResponseReturnValue:
    status = services().deployments.get(number)
    found = search(status.gateways, lambda each: (each.name, each.phase, each.detail))
    revisions = services().revisions()
    return render_template(
        "editor/deployment.html",
        deployment=status,
        revision=next(each for each in revisions if each.number == status.revision),
        is_latest=revisions[0].number == status.revision,
        tally=Counter(each.phase for each in status.gateways),
        page=paginate(sorted(found, key=lambda each: (each.phase in _CALM, each.name))),
    )


@blueprint.get("/history")
@requires(Role.VIEWER)
def history() -> ResponseReturnValue:
    revisions = services().revisions()
    found = search(revisions, lambda each: (str(each.number), each.author, each.message))
    enforced = services().store.in_force()
    return render_template(
        "editor/history.html", latest=len(revisions), page=paginate(found), enforced=enforced
    )


@blueprint.get("/history/compare")
@requires(Role.VIEWER)
def compare() -> ResponseReturnValue:
    old, new = (request.args.get(name, 0, type=int) for name in ("old", "new"))
    drafts = services().drafts
    return render_template(
        "editor/compare.html",
        comparison=drafts.compare(old, new),
        old=old,
        new=new,
        latest=drafts.view().status.latest,
    )


@blueprint.get("/history/<int:number>")
@requires(Role.VIEWER)
def revision(number: int) -> ResponseReturnValue:
    drafts = services().drafts
    return render_template(
        "editor/revision.html",
        revision=services().revision(number),
        comparison=drafts.compare(number - 1, number),
        latest=drafts.view().status.latest,
    )


@blueprint.route("/history/<int:number>/roll-back", methods=["GET", "POST"])
@requires(Role.EDITOR)
def roll_back(number: int) -> ResponseReturnValue:
    drafts, target = services().drafts, services().revision(number)
    if request.method == "POST":
        started = drafts.roll_back(
            number, request.form.get("latest", 0, type=int), request.form.get("message", "")
        )
        return _follow(started)
    status = drafts.view().status
    comparison = drafts.compare(status.latest, number)
    return render_template(
        "editor/roll_back.html", revision=target, status=status, comparison=comparison
    )


@blueprint.post("/history/<int:number>/restore")
@requires(Role.EDITOR)
def restore(number: int) -> ResponseReturnValue:
    services().drafts.restore(_version(), number)
    return see_other(url_for(".review"), f"The draft is now what revision {number} was.")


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


def _follow(deployment: int) -> ResponseReturnValue:
    console().monitor.hurry()
    return see_other(url_for(".deployment", number=deployment))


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
