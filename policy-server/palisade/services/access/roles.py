"""What a user, or a token, may do."""

from dataclasses import dataclass
from enum import StrEnum

TOKEN_MARK = "(token"
"""In an actor's name, it parts a token's owner from the token. So no user's name may hold it."""


class Role(StrEnum):
    """Each may do all that the one before it may."""

    VIEWER = "viewer"
    EDITOR = "editor"
    ADMINISTRATOR = "administrator"

    def covers(self, needed: "Role") -> bool:
        order = list(Role)
        return order.index(self) >= order.index(needed)

    @property
    def purpose(self) -> str:
        return {
            Role.VIEWER: "Sees the fleet and the policy, and changes nothing.",
            Role.EDITOR: "Also edits and deploys policy, and operates tunnels.",
            Role.ADMINISTRATOR: "Also looks after gateways, keys and users.",
        }[self]


class Scope(StrEnum):
    """A part of the API that a token may be given."""

    METRICS = "metrics"
    READ = "read"
    DRAFT = "draft"
    DEPLOY = "deploy"
    GATEWAYS = "gateways"
    KEYS = "keys"
    ACCESS = "access"

    @property
    def role(self) -> Role:
        """The least that the token's owner must have."""
        return _SCOPES[self][0]

    @property
    def purpose(self) -> str:
        return _SCOPES[self][1]


_SCOPES = {
    Scope.METRICS: (Role.VIEWER, "Read the Prometheus metrics."),
    Scope.READ: (Role.VIEWER, "Read gateways, tunnels, policy and history."),
    Scope.DRAFT: (Role.EDITOR, "Edit drafts and plan deployments."),
    Scope.DEPLOY: (Role.EDITOR, "Deploy, roll back, and operate tunnels."),
    Scope.GATEWAYS: (Role.ADMINISTRATOR, "Enrol, release and remove gateways."),
    Scope.KEYS: (Role.ADMINISTRATOR, "Look after secrets, keys and certificates."),
    Scope.ACCESS: (Role.ADMINISTRATOR, "Look after users and tokens, and read the audit log."),
}


@dataclass(frozen=True)
class Identity:
    """Who is making a request."""

    name: str
    role: Role
    scopes: tuple[Scope, ...] = ()  # of the token, as far as its owner's role still allows
    token: str | None = None  # its name

    @property
    def actor(self) -> str:
        """The name for the audit log."""
        return f"{self.name} {TOKEN_MARK} {self.token})" if self.token else self.name


def person_of(actor: str) -> str:
    """The user behind `Identity.actor`."""
    return actor.partition(f" {TOKEN_MARK} ")[0]
