"""The objects that the views of one application share."""

import secrets
from dataclasses import dataclass, field

from flask import current_app, g

from palisade.services import Services
from palisade.services.access import Identity
from palisade_console.monitor import Monitor
from palisade_console.throttle import Throttle

EXTENSION = "palisade"


@dataclass(frozen=True)
class Console:
    services: Services  # acting as the server itself
    monitor: Monitor
    throttle: Throttle = field(default_factory=Throttle)
    setup_token: str = field(default_factory=lambda: secrets.token_urlsafe(24))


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
