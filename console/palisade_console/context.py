"""The objects that the views of one application share."""

import secrets
from dataclasses import dataclass, field

from flask import current_app, g

from palisade.services import Services
from palisade.services.access import Identity
from palisade.services.deployments.reconciler import Reconciler
from palisade.services.monitoring import Monitor
from palisade_console.provider import Provider
from palisade_console.tasks import Tasks
from palisade_console.throttle import Throttle

EXTENSION = "palisade"


@dataclass(frozen=True)
class Console:
    services: Services  # acting as the server itself
    reconciler: Reconciler
    provider: Provider | None
    tasks: Tasks
    throttle: Throttle = field(default_factory=Throttle)
    setup_token: str = field(default_factory=lambda: secrets.token_urlsafe(24))

    @property
    def monitor(self) -> Monitor:
        return self.services.monitor


def console() -> Console:
    shared: Console = current_app.extensions[EXTENSION]
    return shared


def user() -> Identity:
    """Who makes the request. A public route has nobody."""
    identity: Identity = g.user
    return identity


def services() -> Services:
    """The services, acting as whoever makes the request."""
    return console().services.acting_as(user().actor)
