"""The objects that the views of one application share."""

from dataclasses import dataclass, field

from flask import current_app

from palisade_console.accounts import Accounts
from palisade_console.monitor import Monitor
from palisade_console.sessions import Sessions
from palisade_console.throttle import Throttle

EXTENSION = "palisade"


@dataclass(frozen=True)
class Console:
    accounts: Accounts
    monitor: Monitor
    sessions: Sessions = field(default_factory=Sessions)
    throttle: Throttle = field(default_factory=Throttle)


def console() -> Console:
    shared: Console = current_app.extensions[EXTENSION]
    return shared
