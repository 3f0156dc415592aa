"""Signing in through an OpenID Connect provider."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from flask import Flask
from werkzeug import Response

from palisade.errors import PalisadeError, listing, quote
from palisade.services.access import Role, SignInError

_PREFIX = "PALISADE_OIDC_"
_TIMEOUT_SECONDS = 10
_LOOPBACK = ("localhost", "127.0.0.1", "::1")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Person:
    """Someone whom the provider vouches for."""

    subject: str
    name: str
    role: Role | None


class Provider:
    """It is first contacted at a sign-in, so local accounts work while it is down."""

    def __init__(self, app: Flask, environ: Mapping[str, str]) -> None:
        from authlib.integrations.flask_client import OAuth  # slow, and few servers need it

        def setting(name: str, default: str = "") -> str:
            return environ.get(_PREFIX + name, "").strip() or default

        self.issuer = _checked_issuer(setting("ISSUER"))
        self.label = setting("NAME", "single sign-on")
        self._groups_claim = setting("GROUPS_CLAIM", "groups")
        self._members = {
            role: {word.strip() for word in setting(f"{role.upper()}S").split(",")} - {""}
            for role in Role
        }
        if not setting("CLIENT_ID"):
            raise PalisadeError(
                f"{_PREFIX}CLIENT_ID is not set.\nSet it to the ID that the provider gave Palisade."
            )
        if not any(self._members.values()):
            names = listing((f"{_PREFIX}{role.upper()}S" for role in Role), "or")
            raise PalisadeError(f"no group of the provider has a role.\nSet {names}.")
        self._client = OAuth(app).register(
            "provider",
            client_id=setting("CLIENT_ID"),
            client_secret=setting("CLIENT_SECRET") or None,
            server_metadata_url=f"{self.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": f"openid {setting('SCOPES', 'profile email')}",
                "code_challenge_method": "S256",
                "default_timeout": _TIMEOUT_SECONDS,
            },
        )

    @classmethod
    def configured(cls, app: Flask, environ: Mapping[str, str]) -> "Provider | None":
        return cls(app, environ) if environ.get(f"{_PREFIX}ISSUER") else None

    def depart(self, return_url: str) -> Response:
        with self._explained():
            response: Response = self._client.authorize_redirect(return_url)
            return response

    def arrive(self) -> Person:
        """Checks the state, and the ID token's signature, issuer, audience, age and nonce."""
        issuers = {
            "essential": True,
            "values": [self.issuer.rstrip("/") + end for end in ("", "/")],
        }
        with self._explained():
            token = self._client.authorize_access_token(claims_options={"iss": issuers})
            claims = token["userinfo"]
            name = claims.get("preferred_username") or claims.get("email") or claims["sub"]
            return Person(str(claims["sub"]), str(name), self._role(claims))

    def _role(self, claims: Mapping[str, Any]) -> Role | None:
        groups = claims.get(self._groups_claim) or []
        known_as = set(map(str, groups if isinstance(groups, list) else [groups]))
        if claims.get("email_verified") is True:
            known_as.add(str(claims.get("email")))
        return next((role for role in reversed(Role) if known_as & self._members[role]), None)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from authlib.common.errors import AuthlibBaseError
        from authlib.integrations.base_client import MismatchingStateError
        from joserfc.errors import JoseError

        try:
            yield
        except MismatchingStateError:
            raise SignInError("that sign-in has expired.\nBegin it again.") from None
        except (AuthlibBaseError, JoseError, OSError, ValueError, KeyError, RuntimeError) as error:
            log.warning("no sign-in through %s: %s", self.issuer, quote(repr(error)))
            raise SignInError(
                f"the sign-in with {self.label} did not succeed.\n"
                "Try again. The log of `palisade serve` says why."
            ) from None


def _checked_issuer(issuer: str) -> str:
    try:
        url = urlsplit(issuer)
        schemes = ("https", "http") if url.hostname in _LOOPBACK else ("https",)
        if url.hostname and url.scheme in schemes:
            return issuer
    except ValueError:
        pass
    raise PalisadeError(
        f"{_PREFIX}ISSUER: {quote(issuer)} is not an https URL.\n"
        "Give the issuer as the provider writes it, such as https://id.example.org/realms/staff."
    )
