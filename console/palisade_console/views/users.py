"""The administrator's pages for users."""

from http import HTTPStatus

from flask import Blueprint, abort, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from palisade.errors import PalisadeError, count
from palisade.services.access import Role
from palisade_console.context import services
from palisade_console.guard import requires
from palisade_console.paging import paginate, search
from palisade_console.responses import see_other

blueprint = Blueprint("users", __name__)


@blueprint.route("/users", methods=["GET", "POST"])
@requires(Role.ADMINISTRATOR)
def index() -> ResponseReturnValue:
    users, error = services().access.users, None
    if request.method == "POST":
        try:
            added = users.add(request.form["name"], _chosen_role(), request.form["password"])
            return see_other(url_for(".index"), f"Added {added.name} as {added.role}.")
        except PalisadeError as refusal:
            error = refusal
    page = paginate(search(users.all(), lambda user: (user.name, user.role, user.provider or "")))
    status = HTTPStatus.UNPROCESSABLE_ENTITY if error else HTTPStatus.OK
    return render_template("access/users.html", page=page, roles=Role, error=error), status


@blueprint.get("/users/<name:name>")
@requires(Role.ADMINISTRATOR)
def show(name: str) -> ResponseReturnValue:
    access = services().access
    account = access.users.get(name)
    sessions = access.sessions.of(name, session["key"])
    return render_template("access/user.html", account=account, sessions=sessions, roles=Role)


@blueprint.post("/users/<name:name>/role")
@requires(Role.ADMINISTRATOR)
def set_role(name: str) -> ResponseReturnValue:
    user = services().access.users.set_role(name, _chosen_role())
    return see_other(url_for(".show", name=name), f"The role of {name} is now {user.role}.")


@blueprint.post("/users/<name:name>/password")
@requires(Role.ADMINISTRATOR)
def set_password(name: str) -> ResponseReturnValue:
    services().access.users.set_password(name, request.form["password"])
    done = f"Changed the password of {name}, and ended their sessions."
    return see_other(url_for(".show", name=name), done)


@blueprint.post("/users/<name:name>/sign-out")
@requires(Role.ADMINISTRATOR)
def sign_out(name: str) -> ResponseReturnValue:
    ended = services().access.sessions.close_all(name, but=session["key"])
    return see_other(url_for(".show", name=name), f"Ended {count(ended, 'session')}.")


@blueprint.post("/users/<name:name>/remove")
@requires(Role.ADMINISTRATOR)
def remove(name: str) -> ResponseReturnValue:
    services().access.users.remove(name)
    return see_other(url_for(".index"), f"Removed {name}.")


def _chosen_role() -> Role:
    return request.form.get("role", type=Role) or abort(HTTPStatus.BAD_REQUEST, "Choose a role.")
