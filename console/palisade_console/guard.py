"""Who may use each route. Every route says so itself; one that does not is refused to all."""

from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, TypeVar

from flask import abort, current_app, g, request, session, url_for
from flask.typing import ResponseReturnValue

from palisade.services.access import Role, Scope
from palisade_console.context import console
from palisade_console.responses import see_other

View = TypeVar("View", bound=Callable[..., Any])

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


@dataclass(frozen=True)
class Need:
    """What a request must show: a session with a role, a token with a scope, or nothing."""

    to_read: Role | None = None
    to_change: Role | None = None
    scope: Scope | None = None
    max_bytes: int | None = None

    def role(self, method: str) -> Role | None:
        return self.to_read if method in SAFE_METHODS else self.to_change

    def __call__(self, view: View) -> View:
        view.need = self  # type: ignore[attr-defined]
        return view


public = Need()


def requires(role: Role, *, post: Role | None = None, max_bytes: int | None = None) -> Need:
    """Decorates a page. `post` is a higher role for its forms; `max_bytes` allows large ones."""
    return Need(role, post or role, max_bytes=max_bytes)


def bearer(scope: Scope, *, max_bytes: int | None = None) -> Need:
    """Decorates a route for programs. It takes a token and never a cookie, so it has no CSRF."""
    return Need(scope=scope, max_bytes=max_bytes)


def need_of(endpoint: str) -> Need | None:
    if endpoint == "static":
        return public
    return getattr(current_app.view_functions.get(endpoint), "need", None)


def can(role: str) -> bool:
    """Whether the user has at least that role."""
    return bool(g.get("user")) and g.user.role.covers(Role(role))


def admit() -> ResponseReturnValue | None:
    """Runs before all else, so that no stranger's body is read."""
    # A request that matches no route goes on to its 404, in the frame of a signed-in page.
    need = need_of(request.endpoint) if request.endpoint else requires(Role.VIEWER)
    if need is None:
        abort(HTTPStatus.FORBIDDEN, "This route does not say who may use it.")
    if need.scope:
        refusal = _check_token(need.scope)
    elif role := need.role(request.method):
        refusal = _check_session(role)
    else:
        refusal = None
    if refusal is None and need.max_bytes:
        request.max_content_length = request.max_form_memory_size = need.max_bytes
    return refusal


def _check_session(role: Role) -> ResponseReturnValue | None:
    key = session.get("key")
    g.user = console().services.access.sessions.identify(key) if key else None
    if g.user is None:
        wanted = request.full_path.removesuffix("?") if request.method == "GET" else "/"
        return see_other(url_for("access.sign_in", next=None if wanted == "/" else wanted))
    if not can(role):
        abort(HTTPStatus.FORBIDDEN, f"This needs the {role} role, and yours is {g.user.role}.")
    return None


def _check_token(scope: Scope) -> ResponseReturnValue | None:
    given = request.authorization
    secret = given.token if given and given.type == "bearer" else None
    g.user = console().services.access.tokens.identify(secret) if secret else None
    if g.user is None:
        body = _failure("no active token was given.", 'Send "Authorization: Bearer TOKEN".')
        return body, HTTPStatus.UNAUTHORIZED, {"WWW-Authenticate": "Bearer"}
    if scope not in g.user.scopes:
        body = _failure(f"the token lacks the {scope} scope.", "Make a token that has it.")
        return body, HTTPStatus.FORBIDDEN
    return None


def _failure(cause: str, mend: str) -> dict[str, object]:
    return {"ok": False, "errors": [{"cause": cause, "mend": mend}]}
