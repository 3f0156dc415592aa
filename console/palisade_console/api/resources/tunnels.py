"""Tunnels, their SAs and their traffic."""

from dataclasses import dataclass

from palisade.errors import MissingError, quote
from palisade.services import Services, monitoring
from palisade.services.access import Scope
from palisade.services.monitoring import Sample, Span
from palisade.services.monitoring.meter import ALL_TUNNELS
from palisade.services.reports import TunnelStatus
from palisade.services.tunnels import COMMANDS
from palisade_console.api.routing import Resource
from palisade_console.api.shapes import Label, Page, Window

resource = Resource("tunnels", __doc__)

_TUNNEL = "/gateways/<name:name>/tunnels/<name:tunnel>"


@dataclass(frozen=True)
class TunnelEnd:
    """Unless it is `current`, the status is the last that was heard."""

    gateway: str
    status: TunnelStatus
    current: bool


@dataclass(frozen=True)
class TunnelReading:
    """`far` is null if that end is no gateway of this server, or has not reported the tunnel."""

    state: str
    troubled: bool
    near: TunnelEnd
    far: TunnelEnd | None


@dataclass(frozen=True)
class Commanded:
    tunnels: list[str]


@dataclass(frozen=True)
class Traffic:
    """The oldest step first. One of 0 `seconds` is a gap."""

    samples: list[Sample]


@resource.route("GET /tunnels", Scope.READ)
def list_tunnels(
    services: Services, window: Window, gateway: str | None = None, troubled: bool | None = None
) -> Page[TunnelReading]:
    """List each tunnel once, the troubled first, without asking the gateways."""
    monitor = services.monitor
    found = monitor.tunnels_of(gateway) if gateway else monitor.tunnels()
    page = window.cut([each for each in found if troubled in (None, each.troubled)])
    return window.page(list(map(_reading, page.items)), page.total)


@resource.route(f"GET {_TUNNEL}", Scope.READ)
def get_tunnel(services: Services, name: str, tunnel: str) -> TunnelReading:
    """Show a tunnel, by its name on a gateway."""
    for each in services.monitor.tunnels_of(name):
        if (each.near.gateway, each.near.status.name) == (name, tunnel):
            return _reading(each)
    raise MissingError(f"{quote(name)} has no tunnel {quote(tunnel)}.", "/tunnels lists them.")


@resource.route(f"POST {_TUNNEL}/<any({','.join(COMMANDS)}):command>", Scope.DEPLOY, waits=True)
def command_tunnel(services: Services, name: str, tunnel: str, command: str) -> Commanded:
    """Start a tunnel, replace its SAs, or close them.

    In place of the tunnel's name, a peer's stands for all the gateway's tunnels to it.
    """
    titles = services.tunnel_command(name, tunnel, command)
    services.monitor.hurry()
    return Commanded(titles)


@resource.route("GET /gateways/<name:name>/traffic", Scope.READ)
def get_traffic(
    services: Services, name: str, span: Span = Span.HOUR, tunnel: Label = ALL_TUNNELS
) -> Traffic:
    """Show what went through a gateway's tunnels, or through one."""
    return Traffic(services.history.traffic(services.gateway(name).name, span, tunnel))


def _reading(tunnel: monitoring.Tunnel) -> TunnelReading:
    far = TunnelEnd(*tunnel.far) if tunnel.far else None
    return TunnelReading(tunnel.state, tunnel.troubled, TunnelEnd(*tunnel.near), far)
