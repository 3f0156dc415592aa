"""API tokens. Users see their own, and an administrator everyone's."""

from http import HTTPStatus

from flask import Blueprint, render_template, request, url_for
from flask.typing import ResponseReturnValue

from palisade.errors import PalisadeError
from palisade.services.access import Role, Scope
from palisade.services.access.tokens import DEFAULT_DAYS
from palisade_console.context import services, user
from palisade_console.guard import can, requires
from palisade_console.paging import paginate
from palisade_console.responses import see_other

blueprint = Blueprint("tokens", __name__)


@blueprint.route("/tokens", methods=["GET", "POST"])
@requires(Role.VIEWER)
def index() -> ResponseReturnValue:
    """A new token is in the answer to its form, and so never in a cookie or a URL."""
    tokens, form = services().access.tokens, request.form
    new, error = None, None
    if request.method == "POST":
        try:
            days = form.get("days", 0, type=int)
            new = tokens.create(user().name, form["name"], form.getlist("scope"), days)
        except PalisadeError as refusal:
            error = refusal
    page = render_template(
        "access/tokens.html",
        page=paginate(tokens.all(_owner())),
        scopes=[scope for scope in Scope if can(scope.role)],
        default_days=DEFAULT_DAYS,
        new=new,
        error=error,
    )
    return page, HTTPStatus.UNPROCESSABLE_ENTITY if error else HTTPStatus.OK


@blueprint.post("/tokens/<token_id>/revoke")
@requires(Role.VIEWER)
def revoke(token_id: str) -> ResponseReturnValue:
    token = services().access.tokens.revoke(token_id, _owner())
    return see_other(url_for(".index"), f"Revoked {token.name}.")


def _owner() -> str | None:
    return None if can(Role.ADMINISTRATOR) else user().name
