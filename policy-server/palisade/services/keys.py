"""The pre-shared keys of tunnels: named by the administrator, or generated once."""

import secrets
from collections.abc import Mapping

from sqlalchemy import select

from palisade.errors import InvalidError, Problem, quote, suggest
from palisade.policy.fields import check_name
from palisade.policy.model import PolicyFile, Protection
from palisade.rows import Secret
from palisade.services.store import Enrolled, Store
from palisade_db import models

MAX_SECRET = 1024  # what one credential row holds
_GENERATED_SIZE = 32


def set_secret(store: Store, name: str, value: bytes) -> None:
    check_name(name)
    if not 0 < len(value) <= MAX_SECRET:
        raise InvalidError(
            f"the secret is {'too long' if value else 'empty'}.",
            f"Give 1 to {MAX_SECRET:,} bytes.",
        )
    sealed = store.vault.seal(value, f"secret {name}")
    with store.database.transaction() as session:
        session.merge(models.Secret(name=name, sealed_value=sealed))


class Keys:
    """The keyring of one plan or deployment. It generates keys as they are asked for."""

    def __init__(self, store: Store, gateways: Mapping[str, Enrolled]) -> None:
        self._store = store
        self._gateways = gateways
        with store.database.transaction() as session:
            self._named = {
                secret.name: secret.sealed_value
                for secret in session.scalars(select(models.Secret))
            }
            self._generated = {
                (key.first_gateway_id, key.second_gateway_id, key.protection): key.sealed_value
                for key in session.scalars(select(models.TunnelKey))
            }
        self._unsaved: list[models.TunnelKey] = []

    def missing(self, file: PolicyFile) -> list[Problem]:
        """The name is left out of the message: it may be the key itself, put there by mistake."""
        rules = (rule for policy in file.policies for rule in policy.rules)
        return [
            Problem(
                file.name,
                protection.line,
                f"protection {quote(protection.name)}: the secret that it names is not set.",
                suggest(protection.secret, self._named, "Run `palisade secret set NAME`."),
            )
            for protection in {rule.protect.protection for rule in rules if rule.protect}
            if protection.secret is not None and protection.secret not in self._named
        ]

    def __call__(self, one: str, other: str, protection: Protection) -> Secret:
        vault = self._store.vault
        if protection.secret is not None:
            value = vault.unseal(self._named[protection.secret], f"secret {protection.secret}")
            return Secret(vault.fingerprint(value), value)

        first, second = sorted((self._gateways[one].id, self._gateways[other].id))
        tunnel = first, second, protection.name
        purpose = f"key of tunnel {first} {second} {protection.name}"
        if tunnel not in self._generated:
            self._generated[tunnel] = vault.seal(secrets.token_bytes(_GENERATED_SIZE), purpose)
            self._unsaved.append(
                models.TunnelKey(
                    first_gateway_id=first,
                    second_gateway_id=second,
                    protection=protection.name,
                    sealed_value=self._generated[tunnel],
                )
            )
        value = vault.unseal(self._generated[tunnel], purpose)
        return Secret(vault.fingerprint(value), value)

    def save(self) -> None:
        """Store the new keys. This must happen before a gateway gets one."""
        if self._unsaved:
            with self._store.database.transaction() as session:
                session.add_all(self._unsaved)
            self._unsaved = []
