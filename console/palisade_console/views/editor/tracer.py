"""The packet tracer."""

from http import HTTPStatus

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from palisade.editing.outline import Ref, Section
from palisade.errors import PalisadeError
from palisade.services.access import Role
from palisade.services.tracing import with_readings
from palisade_console.context import services
from palisade_console.guard import requires
from palisade_console.views.editor.fields import FIELDS
from palisade_console.views.editor.links import spelt

blueprint = Blueprint("tracer", __name__)

DETAILS = ("source_port", "dscp", "in_interface", "out_interface", "at")


@blueprint.get("/trace")
@requires(Role.VIEWER)
def index() -> ResponseReturnValue:
    drafts = services().drafts
    status = drafts.view().status
    asked = [request.args.get(name, "").strip() for name in ("source", "destination", "service")]
    deployed = request.args.get("through") == "deployed"
    details = {key: text for key in DETAILS if (text := request.args.get(key, "").strip())}
    trace = error = None
    try:
        if test := request.args.get("test", type=int):
            trace = drafts.trace_test(test)
            asked = [trace.flow.source, trace.flow.destination, trace.flow.service]
            given = drafts.view().item(Ref(Section.TESTS, str(test))).fields
            details = {key: spelt(given[key]) for key in DETAILS if key in given}
        elif any(asked):
            trace = drafts.trace(*asked, deployed=deployed, **details)
    except PalisadeError as refusal:
        error = refusal
    if trace and (deployed or not status.edited):
        trace = with_readings(services().monitor, trace)
    page = render_template(
        "editor/tracer.html",
        status=status,
        asked=asked,
        details=details,
        extras=[each for each in FIELDS[Section.TESTS] if each.key in DETAILS],
        deployed=deployed,
        trace=trace,
        error=error,
    )
    return page, HTTPStatus.UNPROCESSABLE_ENTITY if error else HTTPStatus.OK
