"""The list of gateways, and the pages of each."""

from collections.abc import Iterable
from itertools import zip_longest

from flask import Blueprint, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import NotFound

from palisade.errors import PalisadeError, count, quote
from palisade.services.access import Role
from palisade.services.monitoring import Reading, Span
from palisade.services.monitoring.meter import ALL_TUNNELS
from palisade.services.reports import DeploymentReport, RuleStatus
from palisade_console.context import console, services
from palisade_console.drawings.chart import Chart, chart
from palisade_console.guard import requires
from palisade_console.paging import paginate, search
from palisade_console.responses import see_other

blueprint = Blueprint("gateways", __name__)

SHOWN = 8  # lines of each list


@blueprint.get("/gateways")
@requires(Role.VIEWER)
def index() -> ResponseReturnValue:
    readings = console().monitor.readings()
    troubled = [reading for reading in readings if reading.troubled]
    listed = troubled if request.args.get("show") == "troubled" else readings
    page = paginate(search(listed, _gateway_fields))
    return render_template(
        "fleet/gateways.html", total=len(readings), troubled=len(troubled), page=page
    )


@blueprint.get("/gateways/<name:name>")
@requires(Role.VIEWER)
def show(name: str) -> ResponseReturnValue:
    reading = known(name)
    tunnels = console().monitor.tunnels_of(name)
    return render_template(
        "fleet/gateway.html",
        reading=reading,
        tunnels=tunnels[:SHOWN],
        tunnel_count=len(tunnels),
        differences=paginate(reading.status.differences if reading.status else ()),
        certificate=console().monitor.certificates().get(name),
        chart=traffic_chart(name),
        events=services().history.events(gateway=name, limit=SHOWN)[0],
    )


@blueprint.get("/gateways/<name:name>/rules")
@requires(Role.VIEWER)
def rules(name: str) -> ResponseReturnValue:
    reading = console().monitor.watch(name) or known(name)
    page = paginate(search(enumerate(reading.rules or (), start=1), _rule_fields))
    return render_template("fleet/rules.html", reading=reading, page=page)


@blueprint.get("/gateways/<name:name>/exemptions")
@requires(Role.VIEWER)
def exemptions(name: str) -> ResponseReturnValue:
    reading = known(name)
    agent = reading.agent
    page = paginate(list(zip_longest(agent.exemptions, agent.exempt_packets)) if agent else [])
    return render_template("fleet/exemptions.html", reading=reading, page=page)


@blueprint.post("/gateways/<name:name>/deploy-again")
@requires(Role.EDITOR)
def deploy_again(name: str) -> ResponseReturnValue:
    acting, page = services(), url_for(".show", name=known(name).gateway.name)
    console().tasks.start(
        page, "Deploying the latest revision…", lambda: deployed(acting.redeploy())
    )
    return see_other(page)


@blueprint.post("/gateways/<name:name>/release")
@requires(Role.ADMINISTRATOR)
def release(name: str) -> ResponseReturnValue:
    acting, page = services(), url_for(".show", name=known(name).gateway.name)

    def job() -> str:
        acting.release_gateway(name)
        return f"Released {name}. All its traffic passes now."

    console().tasks.start(page, f"Releasing {name}…", job)
    return see_other(page)


@blueprint.post("/gateways/<name:name>/remove")
@requires(Role.ADMINISTRATOR)
def remove(name: str) -> ResponseReturnValue:
    """It asks no gateway, but waits for a deployment that does."""
    acting, page = services(), url_for(".index")
    known(name)

    def job() -> str:
        acting.remove_gateway(name)
        acting.monitor.list_gateways()
        return f"Removed {name}."

    console().tasks.start(page, f"Removing {name}…", job)
    return see_other(page)


def known(name: str) -> Reading:
    if reading := console().monitor.reading(name):
        return reading
    raise NotFound(f"No gateway is called {quote(name)}. It may have been removed.")


def deployed(report: DeploymentReport, done: str = "") -> str:
    """For a task: what to say of the deployment that followed `done`."""
    if failed := [change for change in report.gateways if change.error]:
        raise PalisadeError(
            f"{done} The deployment did not finish on {count(len(failed), 'gateway')}.\n"
            f"{failed[0].name}: {failed[0].error}".lstrip()
        )
    return f"{done} Deployed to {count(len(report.gateways), 'gateway')}.".lstrip()


def traffic_chart(gateway: str, tunnel: str = ALL_TUNNELS) -> Chart:
    span = request.args.get("span", Span.HOUR, type=Span)
    return chart(services().history.traffic(gateway, span, tunnel))


def _gateway_fields(reading: Reading) -> Iterable[str]:
    return reading.gateway.name, reading.gateway.address, reading.state


def _rule_fields(numbered: tuple[int, RuleStatus]) -> Iterable[str]:
    _, rule = numbered
    return rule.policy, rule.name, rule.source, rule.destination, rule.service, rule.action
