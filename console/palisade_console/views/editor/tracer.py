"""The packet tracer."""

from http import HTTPStatus

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from palisade.errors import PalisadeError
from palisade.services.access import Role
from palisade_console.context import services
from palisade_console.guard import requires

blueprint = Blueprint("tracer", __name__)


@blueprint.get("/trace")
@requires(Role.VIEWER)
def index() -> ResponseReturnValue:
    drafts = services().drafts
    status = drafts.view().status
    asked = [request.args.get(name, "").strip() for name in ("source", "destination", "service")]
    deployed = request.args.get("through") == "deployed"
    trace = error = None
    try:
        if test := request.args.get("test", type=int):
            trace = drafts.trace_test(test)
            asked = [trace.flow.source, trace.flow.destination, trace.flow.service]
        elif any(asked):
            trace = drafts.trace(*asked, deployed=deployed)
    except PalisadeError as refusal:
        error = refusal
    page = render_template(
        "editor/tracer.html",
        status=status,
        asked=asked,
        deployed=deployed,
        trace=trace,
        error=error,
    )
    return page, HTTPStatus.UNPROCESSABLE_ENTITY if error else HTTPStatus.OK
