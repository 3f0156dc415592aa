"""What has happened on the gateways."""

from collections.abc import Sequence

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from palisade.errors import printable
from palisade.services.access import Role
from palisade.services.monitoring import Event, Severity
from palisade.services.monitoring.history import EVENT_LIFETIME
from palisade_console.context import services
from palisade_console.guard import requires
from palisade_console.paging import fetch_page, search_text

blueprint = Blueprint("events", __name__)


@blueprint.get("/events")
@requires(Role.VIEWER)
def index() -> ResponseReturnValue:
    gateway = printable(request.args.get("gateway", "")) or None
    troubles = (Severity.WARNING, Severity.ERROR) if request.args.get("show") == "troubled" else ()

    def fetch(skip: int, limit: int) -> tuple[Sequence[Event], int]:
        return services().history.events(
            search_text(), gateway=gateway, severities=troubles, skip=skip, limit=limit
        )

    return render_template("fleet/events.html", page=fetch_page(fetch), days=EVENT_LIFETIME.days)
