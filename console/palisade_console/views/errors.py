"""Error pages."""

from http import HTTPStatus

from flask import Blueprint, current_app, render_template, request
from flask.typing import ResponseReturnValue
from flask_wtf.csrf import CSRFError
from werkzeug.exceptions import HTTPException, NotFound

from palisade.errors import MissingError, PalisadeError
from palisade_console.responses import referring_path, see_other
from palisade_db import DatabaseError

blueprint = Blueprint("errors", __name__)

_SEE_LOG = "The log of `palisade serve` says why."
_PLAINER: dict[int | None, str] = {
    HTTPStatus.NOT_FOUND: "There is no page at this address.",
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: "That is more than this form takes. Nothing was changed.",
    HTTPStatus.INTERNAL_SERVER_ERROR: _SEE_LOG,
}


@blueprint.app_errorhandler(HTTPException)
def refused(error: HTTPException) -> ResponseReturnValue:
    text = error.description
    if text == type(error).description:
        text = _PLAINER.get(error.code, text)
    page = render_template("error.html", title=error.name.capitalize(), text=text)
    return page, error.code or HTTPStatus.INTERNAL_SERVER_ERROR, error.get_headers()


@blueprint.app_errorhandler(CSRFError)
def stale_form(_error: Exception) -> ResponseReturnValue:
    text = "Nothing was changed. Load the page again, and allow its cookie."
    return render_template("error.html", title="This form has expired", text=text), 400


@blueprint.app_errorhandler(MissingError)
def missing(error: MissingError) -> ResponseReturnValue:
    return refused(NotFound(str(error)))


@blueprint.app_errorhandler(PalisadeError)
def not_done(error: PalisadeError) -> ResponseReturnValue:
    """A button's refusal shows on the page that has the button."""
    if request.method == "POST" and (page := referring_path()):
        return see_other(page, str(error), "bad")
    return render_template("error.html", title="That cannot be done", text=str(error)), 422


@blueprint.app_errorhandler(DatabaseError)
def no_database(error: DatabaseError) -> ResponseReturnValue:
    current_app.logger.error("%s", error)
    return render_template("error.html", title="The database is unavailable", text=_SEE_LOG), 503
