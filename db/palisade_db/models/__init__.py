"""The tables. A column named `sealed...` holds ciphertext; its key is kept elsewhere."""

from palisade_db.models import access, audit, drafts, fleet, history, keys
from palisade_db.models.access import User
from palisade_db.models.base import Base, Setting
from palisade_db.models.fleet import Deployment, Gateway, Revision, Snapshot
from palisade_db.models.keys import Secret, TunnelKey

__all__ = [
    "Base",
    "Deployment",
    "Gateway",
    "Revision",
    "Secret",
    "Setting",
    "Snapshot",
    "TunnelKey",
    "User",
    "access",
    "audit",
    "drafts",
    "fleet",
    "history",
    "keys",
]
