"""First run, signing in and signing out."""

import secrets
from collections.abc import Callable
from http import HTTPStatus

from flask import Blueprint, abort, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from palisade.errors import PalisadeError
from palisade.services.access import Role, SignInError, UserInfo
from palisade.services.access.names import MAX_NAME_LENGTH, normal_name
from palisade.services.access.users import MIN_PASSWORD_LENGTH
from palisade_console.context import console
from palisade_console.guard import public, requires
from palisade_console.responses import local_path, see_other
from palisade_console.throttle import ThrottledError

blueprint = Blueprint("access", __name__)
blueprint.add_app_template_global(lambda: MIN_PASSWORD_LENGTH, "min_password")
blueprint.add_app_template_global(lambda: console().provider, "provider")

_MAX_PATH = 1000  # it waits in the cookie


@blueprint.route("/setup", methods=["GET", "POST"])
@public
def setup() -> ResponseReturnValue:
    if console().services.access.users.exist():
        return see_other(url_for(".sign_in"))
    return _entry_form("access/setup.html", _create_administrator)


@blueprint.route("/sign-in", methods=["GET", "POST"])
@public
def sign_in() -> ResponseReturnValue:
    if not console().services.access.users.exist():
        return see_other(url_for(".setup"))
    return _entry_form("access/sign_in.html", _check_password)


@blueprint.get("/sign-in/provider")
@public
def to_provider() -> ResponseReturnValue:
    provider = console().provider or abort(HTTPStatus.NOT_FOUND)
    session["next"] = request.args.get("next", "")[:_MAX_PATH]
    try:
        return provider.depart(url_for(".from_provider", _external=True))
    except SignInError as error:
        return see_other(url_for(".sign_in"), str(error), "bad")


@blueprint.get("/sign-in/provider/callback")
@public
def from_provider() -> ResponseReturnValue:
    provider = console().provider or abort(HTTPStatus.NOT_FOUND)
    if not console().services.access.users.exist():
        return see_other(url_for(".setup"))
    try:
        person = provider.arrive()
        users = console().services.acting_as(provider.issuer).access.users
        user = users.admit(provider.issuer, person.subject, person.name, person.role)
    except PalisadeError as error:
        return see_other(url_for(".sign_in"), str(error), "bad")
    return begin_session(user.name, session.get("next", ""))


@blueprint.post("/sign-out")
@requires(Role.VIEWER)
def sign_out() -> ResponseReturnValue:
    _end_session()
    return see_other(url_for(".sign_in"))


def begin_session(name: str, wanted: str = "") -> ResponseReturnValue:
    """Signs the user in, with a cookie that shares nothing with the one before."""
    _end_session()
    sessions = console().services.acting_as(name).access.sessions
    session["key"] = sessions.open(name, request.remote_addr or "", request.user_agent.string)
    return see_other(local_path(wanted) or "/")


def _create_administrator(name: str) -> UserInfo:
    given, expected = request.form["token"].strip(), console().setup_token
    if not secrets.compare_digest(given.encode(), expected.encode()):
        raise SignInError(
            "that token is wrong.\nCopy the one that `palisade serve` printed when it started."
        )
    users = console().services.acting_as(name).access.users
    return users.add(name, Role.ADMINISTRATOR, request.form["password"], first=True)


def _check_password(name: str) -> UserInfo:
    users = console().services.access.users
    try:
        return users.authenticate(name, request.form["password"])
    except SignInError:
        # An unknown name may be a password in the wrong field.
        subject = name if any(user.name == name for user in users.all()) else "an unknown name"
        audit = console().services.acting_as(request.remote_addr or "").audit
        audit.record("session refuse", subject)
        raise


def _entry_form(template: str, identify: Callable[[str], UserInfo]) -> ResponseReturnValue:
    """Shows a form, or signs in the user whom `identify` finds in it."""
    if request.method != "POST":
        return render_template(template)
    name = normal_name(request.form["name"])
    try:
        with console().throttle.attempt(request.remote_addr or "", name[:MAX_NAME_LENGTH]):
            user = identify(name)
    except ThrottledError as error:
        page = render_template(template, error=error)
        return page, HTTPStatus.TOO_MANY_REQUESTS, {"Retry-After": str(error.seconds)}
    except SignInError as error:
        return render_template(template, error=error), HTTPStatus.FORBIDDEN
    except PalisadeError as error:
        return render_template(template, error=error), HTTPStatus.UNPROCESSABLE_ENTITY
    return begin_session(user.name, request.args.get("next", ""))


def _end_session() -> None:
    console().services.access.sessions.close(session.get("key", ""))
    session.clear()
