"""The policy files that were deployed."""

from http import HTTPStatus
from typing import Annotated

from pydantic import Field

from palisade.analysis.results import Trace
from palisade.errors import MissingError
from palisade.services import Services
from palisade.services.access import Scope
from palisade.services.drafts.reports import Comparison
from palisade.services.reports import DeploymentStatus, Revision, RevisionInfo
from palisade_console.api.resources.deployments import started
from palisade_console.api.routing import Resource
from palisade_console.api.shapes import Body, Page, Reply, Window

resource = Resource("revisions", __doc__)

Patience = Annotated[
    float, Field(ge=0, le=60, description="Seconds to wait. What is not ready by then is null.")
]


class Rollback(Body):
    based_on: int
    """It is refused unless this is still the latest revision."""
    message: str = ""


@resource.route("GET /revisions", Scope.READ)
def list_revisions(services: Services, window: Window) -> Page[RevisionInfo]:
    """List the revisions, the newest first."""
    return window.cut(services.revisions())


@resource.route("GET /revisions/<int(signed=True):number>", Scope.READ)
def get_revision(services: Services, number: int) -> Revision:
    """Show a revision, with its policy file."""
    return services.revision(number)


@resource.route("GET /revisions/latest", Scope.READ)
def get_latest_revision(services: Services) -> Revision:
    """Show the latest revision."""
    for latest in services.revisions():
        return services.revision(latest.number)
    raise MissingError("no policy has been applied yet.", "Deploy one first.")


@resource.route("GET /revisions/previous", Scope.READ)
def get_previous_revision(services: Services) -> Revision:
    """Show the revision before the latest."""
    return services.revision(services.rollback_target()[0])


@resource.route("GET /revisions/<int:old>/compare/<int:new>", Scope.READ, waits=True)
def compare_revisions(services: Services, old: int, new: int, wait: Patience = 10) -> Comparison:
    """Show how two revisions differ, in words and in effect. Number 0 is the empty policy."""
    return services.drafts.compare(old, new, wait)


@resource.route("POST /revisions/<int:number>/rollback", Scope.DEPLOY, HTTPStatus.ACCEPTED)
def roll_back(services: Services, number: int, body: Rollback) -> Reply[DeploymentStatus]:
    """Start to deploy an earlier revision's text, as a new revision.

    While approval is required, restore the revision into the draft instead.
    """
    return started(services, services.drafts.roll_back(number, body.based_on, body.message))


@resource.route("GET /trace", Scope.READ, waits=True)
def trace(
    services: Services,
    source: str,
    destination: str,
    service: str,
    source_port: str = "",
    dscp: str = "",
    in_interface: str = "",
    out_interface: str = "",
    at: str = "",
    gateway: str | None = None,
    live: bool = False,
) -> Trace:
    """Follow a packet through the latest revision.

    It starts at `gateway`, if one is given. With `live`, the gateways are asked for their SAs.
    """
    return services.trace(
        source,
        destination,
        service,
        gateway,
        live=live,
        source_port=source_port,
        dscp=dscp,
        in_interface=in_interface,
        out_interface=out_interface,
        at=at,
    )
