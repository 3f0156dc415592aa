"""Who may use the console and the API, and for what."""

from palisade.services.access.roles import Identity, Role, Scope
from palisade.services.access.sessions import SessionInfo, Sessions
from palisade.services.access.tokens import NewToken, TokenInfo, Tokens
from palisade.services.access.users import SignInError, UserInfo, Users
from palisade.services.audit import Audit

__all__ = [
    "Access",
    "Identity",
    "NewToken",
    "Role",
    "Scope",
    "SessionInfo",
    "SignInError",
    "TokenInfo",
    "UserInfo",
]


class Access:
    """Says who someone is. Whoever serves a request checks that they may make it."""

    def __init__(self, audit: Audit) -> None:
        self.users = Users(audit)
        self.sessions = Sessions(audit)
        self.tokens = Tokens(audit)
