"""Users, their sessions and tokens, and the audit log."""

from dataclasses import dataclass
from http import HTTPStatus

from palisade.services import Services
from palisade.services.access import (
    Identity,
    NewToken,
    Role,
    Scope,
    SessionInfo,
    TokenInfo,
    UserInfo,
)
from palisade.services.access.tokens import DEFAULT_DAYS
from palisade.services.audit import Entry
from palisade_console.api.routing import Resource
from palisade_console.api.shapes import Body, Page, Search, Window

resource = Resource("access", __doc__)


class NewUser(Body):
    name: str
    role: Role
    password: str


class RoleChange(Body):
    role: Role


class PasswordChange(Body):
    password: str


class TokenRequest(Body):
    name: str
    scopes: list[str]
    """Only those of the token that asks."""
    days: int = DEFAULT_DAYS
    owner: str | None = None
    """Only the owner of the token that asks, who is also the default."""


@dataclass(frozen=True)
class Ended:
    sessions: int


@resource.route("GET /me", Scope.READ)
def get_identity(user: Identity) -> Identity:
    """Show whose token this is, and the scopes that their present role leaves it."""
    return user


@resource.route("GET /users", Scope.ACCESS)
def list_users(services: Services, window: Window) -> Page[UserInfo]:
    """List the users."""
    return window.cut(services.access.users.all())


@resource.route("POST /users", Scope.ACCESS, HTTPStatus.CREATED)
def add_user(services: Services, body: NewUser) -> UserInfo:
    """Add a user who signs in with a password."""
    return services.access.users.add(body.name, body.role, body.password)


@resource.route("GET /users/<name:name>", Scope.ACCESS)
def get_user(services: Services, name: str) -> UserInfo:
    """Show a user."""
    return services.access.users.get(name)


@resource.route("DELETE /users/<name:name>", Scope.ACCESS)
def remove_user(services: Services, name: str) -> UserInfo:
    """Remove a user, with their sessions and tokens."""
    return services.access.users.remove(name)


@resource.route("PUT /users/<name:name>/role", Scope.ACCESS)
def set_role(services: Services, name: str, body: RoleChange) -> UserInfo:
    """Change what a user and their tokens may do, at once."""
    return services.access.users.set_role(name, body.role)


@resource.route("PUT /users/<name:name>/password", Scope.ACCESS)
def set_password(services: Services, name: str, body: PasswordChange) -> UserInfo:
    """Replace a user's password, and end their sessions."""
    return services.access.users.set_password(name, body.password)


@resource.route("GET /users/<name:name>/sessions", Scope.ACCESS)
def list_sessions(services: Services, name: str, window: Window) -> Page[SessionInfo]:
    """List where a user is signed in."""
    return window.cut(services.access.sessions.of(name))


@resource.route("DELETE /users/<name:name>/sessions", Scope.ACCESS)
def end_sessions(services: Services, name: str) -> Ended:
    """Sign a user out everywhere."""
    return Ended(services.access.sessions.close_all(name))


@resource.route("GET /tokens", Scope.ACCESS)
def list_tokens(services: Services, window: Window, owner: str | None = None) -> Page[TokenInfo]:
    """List the tokens without their secrets, the newest first."""
    return window.cut(services.access.tokens.all(owner))


@resource.route("POST /tokens", Scope.ACCESS, HTTPStatus.CREATED)
def create_token(services: Services, user: Identity, body: TokenRequest) -> NewToken:
    """Make a token that can do no more than this one. Its secret is shown this once."""
    owner = user.name if body.owner is None else body.owner
    return services.access.tokens.derive(user, owner, body.name, body.scopes, body.days)


@resource.route("DELETE /tokens/<name:id>", Scope.ACCESS)
def revoke_token(services: Services, id: str) -> TokenInfo:
    """Stop a token from working."""
    return services.access.tokens.revoke(id)


@resource.route("GET /audit", Scope.ACCESS)
def search_audit(services: Services, window: Window, search: Search = "") -> Page[Entry]:
    """List who did what, the newest first."""
    return window.page(*services.audit.search(search, skip=window.offset, limit=window.limit))
