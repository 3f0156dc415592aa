"""First run, signing in and signing out, and the guard in front of every other page."""

import re
from collections.abc import Callable
from http import HTTPStatus

from flask import Blueprint, g, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from palisade_console.accounts import (
    MAX_NAME_LENGTH,
    MIN_PASSWORD_LENGTH,
    AccountError,
    CredentialsError,
    normal_name,
)
from palisade_console.context import console
from palisade_console.throttle import ThrottledError

blueprint = Blueprint("access", __name__)

PUBLIC_ENDPOINTS = {"access.setup", "access.sign_in", "health.check", "static"}

# Browsers read "//host" and "/\host" as other sites, and skip tabs and newlines while they do.
_LOCAL_PATH = re.compile(r"/(?![/\\])[^\x00-\x20\x7f]*")


@blueprint.before_app_request
def require_user() -> ResponseReturnValue | None:
    if request.endpoint in PUBLIC_ENDPOINTS:
        return None
    g.user = console().sessions.user(session.get("key", ""))
    if g.user:
        return None
    wanted = request.full_path.removesuffix("?") if request.method == "GET" else "/"
    return _see_other(url_for("access.sign_in", next=None if wanted == "/" else wanted))


@blueprint.route("/setup", methods=["GET", "POST"])
def setup() -> ResponseReturnValue:
    accounts = console().accounts
    if not accounts.setup_token():
        return _see_other(url_for(".sign_in"))
    form = request.form
    return _entry_form(
        "setup.html", lambda: accounts.create_first(form["token"], form["name"], form["password"])
    )


@blueprint.route("/sign-in", methods=["GET", "POST"])
def sign_in() -> ResponseReturnValue:
    accounts = console().accounts
    if accounts.setup_token():
        return _see_other(url_for(".setup"))
    form = request.form
    return _entry_form(
        "sign_in.html", lambda: accounts.authenticate(form["name"], form["password"])
    )


@blueprint.post("/sign-out")
def sign_out() -> ResponseReturnValue:
    _end_session()
    return _see_other(url_for(".sign_in"))


def _entry_form(template: str, identify: Callable[[], str]) -> ResponseReturnValue:
    """Shows a form, or signs in the user whom `identify` finds in it."""

    def page(error: Exception | None = None) -> str:
        return render_template(template, error=error, min_password=MIN_PASSWORD_LENGTH)

    if request.method != "POST":
        return page()
    name = normal_name(request.form["name"])[:MAX_NAME_LENGTH]
    try:
        with console().throttle.attempt(request.remote_addr or "", name):
            user = identify()
    except ThrottledError as error:
        return page(error), HTTPStatus.TOO_MANY_REQUESTS, {"Retry-After": str(error.seconds)}
    except CredentialsError as error:
        return page(error), HTTPStatus.FORBIDDEN
    except AccountError as error:
        return page(error), HTTPStatus.UNPROCESSABLE_ENTITY

    _end_session()
    session["key"] = console().sessions.open(user)
    wanted = request.args.get("next", "")
    return _see_other(wanted if _LOCAL_PATH.fullmatch(wanted) else url_for("gateways.index"))


def _end_session() -> None:
    console().sessions.close(session.get("key", ""))
    session.clear()


def _see_other(location: str) -> ResponseReturnValue:
    return redirect(location, HTTPStatus.SEE_OTHER)
