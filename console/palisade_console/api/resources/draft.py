"""The shared draft as a whole, from its text to its deployment. Its ETag is its version."""

from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated

from pydantic import Field

from palisade.analysis.results import Trace
from palisade.editing.lines import Clash, Side
from palisade.editing.recipes import Site, Tunnel
from palisade.importers import Imported, Source
from palisade.services import Options, Services
from palisade.services.access import Scope
from palisade.services.drafts import importing
from palisade.services.drafts.reports import Checks, DraftStatus, Review
from palisade.services.reports import DeploymentStatus
from palisade_console.api.resources.deployments import started
from palisade_console.api.resources.revisions import Patience
from palisade_console.api.routing import Resource
from palisade_console.api.shapes import (
    MAX_POLICY_BYTES,
    Body,
    File,
    IfMatch,
    Page,
    PolicyText,
    Reply,
    Window,
    octets,
)

resource = Resource("draft", __doc__)


@dataclass(frozen=True)
class DraftSource:
    source: str


class Translation(Body):
    format: importing.Format
    files: Annotated[list[File], Field(min_length=1, max_length=16)]
    """Only iptables takes more than one: the file for IPv6."""
    gateway: str = "gateway"
    """The one whose files these are."""


class TunnelRecipe(Body):
    near: Site
    far: Site
    services: list[str] = Field(default=[])
    """None means all."""
    ssh_from: list[str] = Field(default=list(Tunnel.ssh_from))
    """Who may still reach the gateways by SSH."""
    outbound: bool = Tunnel.outbound
    """Whether the sites may still reach other places, in clear."""


class Restoration(Body):
    revision: int


class CatchingUp(Body):
    latest: int
    """The latest revision, as it was seen."""
    prefer: Side | None = None
    """Whose lines to keep where both changed the same."""


class DraftDeployment(Body):
    message: str = ""
    options: Options = Options()


@resource.route("GET /draft", Scope.READ)
def get_draft(services: Services) -> Reply[DraftStatus]:
    """Show the draft's version, authors and approval. Unedited, it is the latest revision."""
    status = services.drafts.view().status
    return Reply(status, etag=status.version)


@resource.route("DELETE /draft", Scope.DRAFT)
def discard_draft(services: Services, version: IfMatch) -> None:
    """Discard everyone's edits."""
    services.drafts.discard(version)


@resource.route("GET /draft/source", Scope.READ)
def get_draft_source(services: Services) -> Reply[DraftSource]:
    """Show the draft as a policy file."""
    view = services.drafts.view()
    return Reply(DraftSource(view.source), etag=view.status.version)


@resource.route("PUT /draft/source", Scope.DRAFT, max_bytes=MAX_POLICY_BYTES)
def replace_draft(services: Services, version: IfMatch, body: PolicyText) -> None:
    """Make the draft a policy file, just as it is written."""
    services.drafts.replace(version, body.source.encode(), body.name)


@resource.route("POST /draft/import", Scope.DRAFT, max_bytes=MAX_POLICY_BYTES)
def import_into_draft(services: Services, body: PolicyText) -> None:
    """Add the items of a policy file to the draft's."""
    services.drafts.absorb(body.source.encode(), body.name)


@resource.route("POST /translate", Scope.DRAFT, max_bytes=MAX_POLICY_BYTES)
def translate(body: Translation) -> Imported:
    """Make a policy file from another program's files. Nothing is stored."""
    sources = (Source(each.name, octets(each.content)) for each in body.files)
    return importing.translate(body.format, *sources, gateway=body.gateway)


@resource.route("GET /draft/sites", Scope.DRAFT)
def list_sites(services: Services, window: Window) -> Page[Site]:
    """List the gateways that could be the ends of a tunnel, with what is known of each."""
    return window.cut(services.drafts.sites())


@resource.route("POST /draft/tunnels", Scope.DRAFT)
def add_tunnel(services: Services, body: TunnelRecipe) -> None:
    """Add all that two gateways need to protect the traffic between their networks."""
    services.drafts.add_tunnel(Tunnel(**dict(body)))


@resource.route("POST /draft/restore", Scope.DRAFT)
def restore_revision(services: Services, version: IfMatch, body: Restoration) -> None:
    """Make the draft an earlier revision, to be reviewed like any other change."""
    services.drafts.restore(version, body.revision)


@resource.route("GET /draft/clashes", Scope.READ)
def list_clashes(services: Services, window: Window) -> Page[Clash]:
    """List where the draft and the revisions made since its start changed the same lines."""
    return window.cut(services.drafts.clashes())


@resource.route("POST /draft/catch-up", Scope.DRAFT)
def catch_up(services: Services, version: IfMatch, body: CatchingUp) -> None:
    """Bring in the revisions that were made since the draft was begun."""
    services.drafts.catch_up(version, body.latest, body.prefer)


@resource.route("GET /draft/checks", Scope.READ, waits=True)
def check_draft(services: Services, wait: Patience = 10) -> Checks | None:
    """Run the draft's tests, and look for faults such as shadowed rules."""
    return services.drafts.checks(wait)


@resource.route("GET /draft/review", Scope.READ, waits=True)
def review_draft(services: Services, wait: Patience = 10) -> Reply[Review]:
    """Show what the draft changes: lines, verdicts, tunnels and each gateway's rows.

    The plan asks the gateways in the background, and is null until they have answered.
    """
    review = services.drafts.review(wait)
    return Reply(review, etag=review.draft.version)


@resource.route("DELETE /draft/review/plan", Scope.DRAFT)
def forget_plan(services: Services) -> None:
    """Have the next review ask the gateways afresh."""
    services.drafts.plan_again()


@resource.route("GET /draft/trace", Scope.READ)
def trace_draft(
    services: Services,
    source: str,
    destination: str,
    service: str,
    source_port: str = "",
    dscp: str = "",
    in_interface: str = "",
    out_interface: str = "",
    at: str = "",
) -> Trace:
    """Follow a packet through the draft."""
    return services.drafts.trace(
        source,
        destination,
        service,
        source_port=source_port,
        dscp=dscp,
        in_interface=in_interface,
        out_interface=out_interface,
        at=at,
    )


@resource.route("GET /draft/tests/<int:position>/trace", Scope.READ)
def trace_test(services: Services, position: int) -> Trace:
    """Follow the packet of one of the draft's tests."""
    return services.drafts.trace_test(position)


@resource.route("POST /draft/approve", Scope.DEPLOY)
def approve_draft(services: Services, version: IfMatch) -> None:
    """Approve the draft, until it changes. Its authors cannot, with any of their tokens."""
    services.drafts.approve(version)


@resource.route("POST /draft/deploy", Scope.DEPLOY, HTTPStatus.ACCEPTED)
def deploy_draft(
    services: Services, version: IfMatch, body: DraftDeployment
) -> Reply[DeploymentStatus]:
    """Make the draft a revision, and start to deploy it."""
    return started(services, services.drafts.deploy(version, body.message, body.options))
