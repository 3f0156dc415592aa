"""The guided first tunnel."""

from http import HTTPStatus

from flask import Blueprint, render_template, request, url_for
from flask.typing import ResponseReturnValue

from palisade.editing.recipes import Site, Tunnel
from palisade.errors import PalisadeError, PolicyError
from palisade.services.access import Role
from palisade_console.context import services
from palisade_console.guard import requires
from palisade_console.responses import see_other
from palisade_console.views.editor.forms import split

blueprint = Blueprint("guide", __name__)


@blueprint.route("/first-tunnel", methods=["GET", "POST"])
@requires(Role.EDITOR)
def first_tunnel() -> ResponseReturnValue:
    drafts, errors = services().drafts, []
    if request.method == "POST":
        try:
            drafts.add_tunnel(_tunnel())
            return see_other(
                url_for("changes.review"),
                "The tunnel is in the draft. Look it over, and deploy it.",
            )
        except PolicyError as error:
            errors = [f"{each.cause}\n{each.mend}" for each in error.problems]
        except PalisadeError as error:
            errors = [str(error)]
    page = render_template(
        "editor/first_tunnel.html", sites=drafts.sites(), view=drafts.view(), errors=errors
    )
    return page, HTTPStatus.UNPROCESSABLE_ENTITY if errors else HTTPStatus.OK


def _tunnel() -> Tunnel:
    def given(name: str) -> str:
        return request.form.get(name, "").strip()

    near, far = (
        Site(given(end), given(f"{end}_address"), split(given(f"{end}_networks")))
        for end in ("near", "far")
    )
    return Tunnel(
        near, far, split(given("services")), split(given("ssh_from")), "outbound" in request.form
    )
