"""The fleet at a glance."""

from collections import Counter

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue

from palisade.services.access import Role
from palisade_console.context import services
from palisade_console.drawings.topology import figures
from palisade_console.guard import requires

blueprint = Blueprint("overview", __name__)

SHOWN = 6  # lines of each list


@blueprint.get("/")
@requires(Role.VIEWER)
def index() -> ResponseReturnValue:
    monitor = services().monitor
    readings, tunnels = monitor.readings(), monitor.tunnels()
    drawn = figures(readings, tunnels)
    on_map = {node.name for figure in drawn for node in figure.nodes}
    revisions = [reading.gateway.revision for reading in readings if reading.gateway.revision]
    return render_template(
        "fleet/overview.html",
        readings=readings,
        troubled=[reading for reading in readings if reading.troubled],
        healthy=sum(1 for reading in readings if reading.status and reading.status.healthy),
        tunnel_states=sum((figure.states for figure in drawn), Counter()),
        troubled_tunnels=[tunnel for tunnel in tunnels[:SHOWN] if tunnel.troubled],
        revision=max(revisions, default=None),
        revisions=Counter(revisions),
        certificates=Counter(str(each.validity) for each in monitor.certificates().values()),
        figures=drawn,
        apart=[reading for reading in readings if reading.gateway.name not in on_map],
        events=services().history.events(limit=SHOWN)[0],
        shown=SHOWN,
    )
