"""The list of deployments, and the progress of each."""

from collections import Counter

from flask import Blueprint, render_template, url_for
from flask.typing import ResponseReturnValue

from palisade.services.access import Role
from palisade.services.reports import Phase
from palisade_console.context import console, services
from palisade_console.guard import requires
from palisade_console.paging import paginate, search
from palisade_console.responses import see_other

blueprint = Blueprint("deployments", __name__)

_CALM = (Phase.WAITING, Phase.STAGED, Phase.DONE)


@blueprint.get("/deployments")
@requires(Role.VIEWER)
def index() -> ResponseReturnValue:
    recent = services().deployments.recent()
    return render_template(
        "editor/deployments.html",
        deployments=[(each, Counter(one.phase for one in each.gateways)) for each in recent],
        messages={each.number: each.message for each in services().revisions()},
    )


@blueprint.get("/deployments/<int(max=2147483647):number>")
@requires(Role.VIEWER)
def show(number: int) -> ResponseReturnValue:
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


def follow(number: int) -> ResponseReturnValue:
    """The answer to a form that has started that deployment."""
    console().monitor.hurry()
    return see_other(url_for("deployments.show", number=number))
