"""The list of tunnels, and the page of each."""

from collections.abc import Iterable
from http import HTTPStatus

from flask import Blueprint, abort, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import NotFound

from palisade.errors import quote
from palisade.services.access import Role
from palisade.services.monitoring import Tunnel
from palisade_console.context import console, services
from palisade_console.guard import requires
from palisade_console.paging import paginate, search
from palisade_console.responses import see_other
from palisade_console.views.gateways import SHOWN, traffic_chart

blueprint = Blueprint("tunnels", __name__)

_DONE = {
    "initiate": "The gateway is starting the tunnel.",
    "rekey": "The gateway is replacing the tunnel's SAs.",
    "clear": "The gateway has cleared the tunnel.",
}


@blueprint.get("/tunnels")
@requires(Role.VIEWER)
def index() -> ResponseReturnValue:
    monitor, gateway = console().monitor, request.args.get("gateway")
    tunnels = monitor.tunnels_of(gateway) if gateway else monitor.tunnels()
    troubled = [tunnel for tunnel in tunnels if tunnel.troubled]
    listed = troubled if request.args.get("show") == "troubled" else tunnels
    page = paginate(search(listed, _fields))
    return render_template(
        "fleet/tunnels.html", total=len(tunnels), troubled=len(troubled), page=page
    )


@blueprint.get("/tunnels/<name:gateway>/<name:name>")
@requires(Role.VIEWER)
def show(gateway: str, name: str) -> ResponseReturnValue:
    tunnel = known(gateway, name)
    ends = [(end.gateway, end.status.name) for end in tunnel.ends]
    return render_template(
        "fleet/tunnel.html",
        tunnel=tunnel,
        peer_reading=console().monitor.reading(tunnel.near.status.peer or ""),
        chart=traffic_chart(gateway, name),
        events=services().history.events(ends=ends, limit=SHOWN)[0],
    )


@blueprint.post("/tunnels/<name:gateway>/<name:name>/command")
@requires(Role.EDITOR)
def command(gateway: str, name: str) -> ResponseReturnValue:
    known(gateway, name)
    acting, verb = services(), request.form["command"]
    if verb not in _DONE:
        abort(HTTPStatus.BAD_REQUEST, f"{quote(verb)} is no command.")

    def job() -> str:
        acting.tunnel_command(gateway, name, verb)
        return _DONE[verb]

    page = url_for(".show", gateway=gateway, name=name)
    console().tasks.start(page, f"Asking {gateway} to {verb} the tunnel…", job)
    return see_other(page)


def known(gateway: str, name: str) -> Tunnel:
    for tunnel in console().monitor.tunnels_of(gateway):
        if (tunnel.near.gateway, tunnel.near.status.name) == (gateway, name):
            return tunnel
    raise NotFound(f"{quote(gateway)} has no such tunnel. It may have been removed.")


def _fields(tunnel: Tunnel) -> Iterable[str]:
    status = tunnel.near.status
    return tunnel.near.gateway, tunnel.peer, status.protection or status.name, tunnel.state
