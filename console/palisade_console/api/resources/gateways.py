"""Gateways, and what has happened on them."""

from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus

from palisade.errors import PalisadeError, quote
from palisade.services import Login, Services
from palisade.services.access import Scope
from palisade.services.certificates.service import CertificateInfo
from palisade.services.deployments.planning import Progress
from palisade.services.doctor import Examination
from palisade.services.monitoring import Event, Reading, Severity
from palisade.services.reports import GatewayInfo, GatewayStatus, RuleStatus
from palisade_console.api.routing import Resource
from palisade_console.api.shapes import Body, Label, Octets, Page, Search, Window, octets

resource = Resource("gateways", __doc__)


@dataclass(frozen=True)
class Gateway(GatewayInfo):
    """With its state when the server last asked: "checking" before then, "unknown" long after."""

    state: str = ""
    troubled: bool = False
    checked_at: datetime | None = None


@dataclass(frozen=True)
class GatewayInFull(Gateway):
    """Its rules are not in `status`: they have a route of their own."""

    status: GatewayStatus | None = None
    certificate: CertificateInfo | None = None


@dataclass(frozen=True)
class Statuses:
    gateways: list[GatewayStatus]


@dataclass(frozen=True)
class Hit:
    policy: str
    rule: str
    packets: int


class Enrolment(Body):
    name: str
    address: str
    """HOST or HOST:PORT of its snmpd."""
    user: str
    auth_passphrase: Octets
    priv_passphrase: Octets
    auth_protocol: str = Login.auth_protocol
    priv_protocol: str = Login.priv_protocol


@resource.route("GET /gateways", Scope.READ)
def list_gateways(
    services: Services, window: Window, troubled: bool | None = None
) -> Page[Gateway]:
    """List the gateways, without asking them."""
    found = (_gateway(info, services.monitor.reading(info.name)) for info in services.gateways())
    return window.cut([each for each in found if troubled in (None, each.troubled)])


@resource.route("POST /gateways", Scope.GATEWAYS, HTTPStatus.CREATED, waits=True)
def add_gateway(services: Services, body: Enrolment) -> GatewayInfo:
    """Test the connection to a gateway, and store it if that works."""
    passphrases = octets(body.auth_passphrase), octets(body.priv_passphrase)
    login = Login(body.user, *passphrases, body.auth_protocol, body.priv_protocol)
    info = services.add_gateway(body.name, body.address, login)
    services.monitor.list_gateways()
    services.monitor.hurry()
    return info


@resource.route("GET /gateways/<name:name>", Scope.READ)
def get_gateway(services: Services, name: str) -> GatewayInFull:
    """Show the last that a gateway said: its drift, tunnels and exemptions."""
    reading = services.monitor.reading(name)
    return GatewayInFull(
        **vars(_gateway(services.gateway(name), reading)),
        status=reading.status if reading else None,
        certificate=services.monitor.certificates().get(name),
    )


@resource.route("DELETE /gateways/<name:name>", Scope.GATEWAYS, waits=True)
def remove_gateway(services: Services, name: str) -> GatewayInfo:
    """Forget a gateway and its keys. It keeps enforcing, unless it was released."""
    info = services.remove_gateway(name)
    services.monitor.list_gateways()
    return info


@resource.route("POST /gateways/<name:name>/release", Scope.GATEWAYS, waits=True)
def release_gateway(services: Services, name: str, progress: Progress) -> None:
    """Stop enforcing on a gateway. All its traffic passes, in clear."""
    services.release_gateway(name, progress)
    services.monitor.hurry()


@resource.route("GET /gateways/<name:name>/rules", Scope.READ, waits=True)
def list_gateway_rules(services: Services, name: str, window: Window) -> Page[RuleStatus]:
    """Ask a gateway for its rules' counters."""
    (status,) = services.statuses([name], rules=True)
    if status.agent is None:
        raise PalisadeError(f"gateway {quote(name)}: {status.detail}")
    return window.cut(status.agent.rules)


@resource.route("GET /gateways/<name:name>/diagnosis", Scope.READ, waits=True)
def examine_gateway(services: Services, name: str) -> Examination:
    """Name what is wrong with a gateway, as `palisade doctor` does."""
    return services.examine(name)


@resource.route("GET /status", Scope.READ, waits=True)
def ask_gateways(
    services: Services, gateway: tuple[str, ...] = (), rules: bool = False
) -> Statuses:
    """Ask the gateways, or the named ones, how they are now."""
    return Statuses(services.statuses(gateway or None, rules=rules))


@resource.route("GET /hits", Scope.READ)
def list_hits(services: Services, window: Window) -> Page[Hit]:
    """List the packets that each rule has decided on all gateways. One with none is left out."""
    return window.cut([Hit(*key, total) for key, total in sorted(services.monitor.hits().items())])


@resource.route("GET /events", Scope.READ)
def list_events(
    services: Services,
    window: Window,
    search: Search = "",
    gateway: Label | None = None,
    severity: tuple[Severity, ...] = (),
) -> Page[Event]:
    """List what has happened, the newest first."""
    found = services.history.events(
        search, gateway=gateway, severities=severity, skip=window.offset, limit=window.limit
    )
    return window.page(*found)


def _gateway(info: GatewayInfo, reading: Reading | None) -> Gateway:
    reading = reading or Reading(info)
    return Gateway(
        **vars(info), state=reading.state, troubled=reading.troubled, checked_at=reading.taken_at
    )
