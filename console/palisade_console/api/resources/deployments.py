"""Planning and deploying a policy file, and the settings that govern deployments."""

from dataclasses import dataclass
from http import HTTPStatus

from palisade.services import Options, Services
from palisade.services.access import Scope
from palisade.services.deployments.planning import Progress
from palisade.services.reports import DeploymentReport, DeploymentStatus
from palisade_console.api.routing import Resource
from palisade_console.api.shapes import MAX_POLICY_BYTES, Body, Page, PolicyText, Reply, Window

resource = Resource("deployments", __doc__)


class Proposal(PolicyText):
    options: Options = Options()


class Submission(Proposal):
    message: str = ""
    based_on: int | None = None
    """It is refused unless this is still the latest revision; 0 is none. A plan gives it."""


@dataclass(frozen=True)
class Settings:
    approval: bool
    auto_mend: bool


class Switch(Body):
    enabled: bool


@resource.route("POST /plan", Scope.DRAFT, waits=True, max_bytes=MAX_POLICY_BYTES)
def plan(services: Services, body: Proposal, progress: Progress) -> DeploymentReport:
    """Show what deploying a policy file would change."""
    return services.plan(body.parse(), progress, options=body.options)


@resource.route("POST /deployments", Scope.DEPLOY, HTTPStatus.ACCEPTED, max_bytes=MAX_POLICY_BYTES)
def start_deployment(services: Services, body: Submission) -> Reply[DeploymentStatus]:
    """Store a policy file as a revision, and start to deploy it.

    While approval is required, only the latest revision's own text is taken.
    """
    file = body.parse()
    based_on = services.drafts.clear_without_review(file, body.based_on)
    number = services.deployments.start(
        file, message=body.message, options=body.options, based_on=based_on
    )
    return started(services, number)


@resource.route("POST /apply", Scope.DEPLOY, waits=True, max_bytes=MAX_POLICY_BYTES)
def apply(services: Services, body: Submission, progress: Progress) -> DeploymentReport:
    """Deploy a policy file, and wait for the end. A gateway that failed has an `error`.

    While approval is required, only the latest revision's own text is taken.
    """
    file = body.parse()
    based_on = services.drafts.clear_without_review(file, body.based_on)
    return services.apply(
        file, progress, message=body.message, options=body.options, based_on=based_on
    )


@resource.route("POST /redeploy", Scope.DEPLOY, waits=True)
def redeploy(services: Services, progress: Progress) -> DeploymentReport:
    """Deploy the latest revision again, and wait for the end. Released gateways stay so."""
    return services.redeploy(progress)


@resource.route("GET /deployments", Scope.READ)
def list_deployments(services: Services, window: Window) -> Page[DeploymentStatus]:
    """List the deployments, the newest first."""
    found = services.deployments.recent(window.limit, window.offset)
    return window.page(found, sum(services.deployments.tally().values()))


@resource.route("GET /deployments/<int(signed=True):number>", Scope.READ)
def get_deployment(services: Services, number: int) -> DeploymentStatus:
    """Show how far a deployment has come on each gateway."""
    return services.deployments.get(number)


@resource.route("GET /settings", Scope.READ)
def get_settings(services: Services) -> Settings:
    """Show whether changes need approval, and whether drift is mended."""
    return Settings(services.drafts.view().status.needs_approval, services.mends_drift())


@resource.route("PUT /settings/approval", Scope.ACCESS)
def set_approval(services: Services, body: Switch) -> Settings:
    """Set whether every change needs a second person's approval."""
    services.drafts.require_approval(body.enabled)
    return get_settings(services)


@resource.route("PUT /settings/auto-mend", Scope.DEPLOY)
def set_auto_mend(services: Services, body: Switch) -> Settings:
    """Set whether the server undoes changes that were made by hand on a gateway."""
    services.set_mending(body.enabled)
    return get_settings(services)


def started(services: Services, number: int) -> Reply[DeploymentStatus]:
    services.monitor.hurry()
    return Reply(services.deployments.get(number), location=f"/deployments/{number}")
