"""The revisions: what each changed, and going back to one."""

from flask import Blueprint, render_template, request, url_for
from flask.typing import ResponseReturnValue

from palisade.services.access import Role
from palisade_console.context import services
from palisade_console.guard import requires
from palisade_console.paging import paginate, search
from palisade_console.responses import see_other
from palisade_console.views.editor.deployments import follow

blueprint = Blueprint("history", __name__)


@blueprint.get("/history")
@requires(Role.VIEWER)
def index() -> ResponseReturnValue:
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
        return follow(started)
    status = drafts.view().status
    comparison = drafts.compare(status.latest, number)
    return render_template(
        "editor/roll_back.html", revision=target, status=status, comparison=comparison
    )


@blueprint.post("/history/<int:number>/restore")
@requires(Role.EDITOR)
def restore(number: int) -> ResponseReturnValue:
    services().drafts.restore(request.form.get("version", ""), number)
    return see_other(url_for("changes.review"), f"The draft is now what revision {number} was.")
