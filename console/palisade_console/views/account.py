"""A user's own password and sessions."""

from flask import Blueprint, flash, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from palisade.errors import count
from palisade.services.access import Role, SignInError
from palisade_console.context import console, services, user
from palisade_console.guard import requires
from palisade_console.responses import see_other
from palisade_console.throttle import ThrottledError
from palisade_console.views.access import begin_session

blueprint = Blueprint("account", __name__)


@blueprint.get("/account")
@requires(Role.VIEWER)
def show() -> ResponseReturnValue:
    access, name = services().access, user().name
    sessions = access.sessions.of(name, session["key"])
    return render_template("access/account.html", account=access.users.get(name), sessions=sessions)


@blueprint.post("/account/password")
@requires(Role.VIEWER)
def change_password() -> ResponseReturnValue:
    users, name = services().access.users, user().name
    try:
        with console().throttle.attempt(request.remote_addr or "", name):
            users.authenticate(name, request.form["current"])
    except ThrottledError as error:
        return see_other(url_for(".show"), str(error), "bad")
    except SignInError:
        return see_other(url_for(".show"), "That is not your current password.", "bad")
    users.set_password(name, request.form["password"])
    answer = begin_session(name, url_for(".show"))
    flash("Changed your password, and ended your other sessions.", "good")
    return answer


@blueprint.post("/account/sign-out-others")
@requires(Role.VIEWER)
def sign_out_others() -> ResponseReturnValue:
    ended = services().access.sessions.close_all(user().name, but=session["key"])
    return see_other(url_for(".show"), f"Ended {count(ended, 'session')}.")
