"""A probe for load balancers and service managers."""

from http import HTTPStatus

from flask import Blueprint
from flask.typing import ResponseReturnValue

from palisade_console.context import console
from palisade_console.guard import public

blueprint = Blueprint("health", __name__)


@blueprint.get("/health")
@public
def check() -> ResponseReturnValue:
    if console().monitor.working and not console().reconciler.failing:
        return {"status": "ok"}
    return {"status": "failing"}, HTTPStatus.SERVICE_UNAVAILABLE
