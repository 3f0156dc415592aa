"""What the ends of tunnels prove themselves with: keys, named or generated, and certificates."""

import secrets
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

from sqlalchemy import delete, or_, select

from palisade.compiler.certificates import Certified, Trust
from palisade.errors import InvalidError, Problem, quote, suggest
from palisade.policy.fields import check_name
from palisade.policy.model import Auth, PolicyFile, Protection
from palisade.policy.routes import certified_ends
from palisade.rows import Secret
from palisade.services.store import Enrolled, Store
from palisade.snmp.agent import Agent
from palisade_db import models
from palisade_db.models.keys import Authority, Certificate, PeerKey, TunnelKey

MAX_SECRET = 1024  # what one credential row holds
MIN_STATIC_SECRET = 20
REMOVED = " removed "
"""Before the name of a removed gateway, as the peer of a key. No name begins with a space."""

_GENERATED_SIZE = 32
_UNMADE = b"what the deployment will make"  # in a plan, which makes nothing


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


def leave_to_far_ends(store: Store, gateway: Enrolled) -> None:
    """Before a gateway is removed. It goes on using its tunnels' keys, so the other ends must."""
    ends = TunnelKey.first_gateway_id, TunnelKey.second_gateway_id
    with store.database.transaction() as session:
        shared = session.scalars(select(TunnelKey).where(or_(*(end == gateway.id for end in ends))))
        keys = shared.all()
    left = []
    for key in keys:
        (far_end,) = {key.first_gateway_id, key.second_gateway_id} - {gateway.id}
        kept = PeerKey(gateway_id=far_end, peer=REMOVED + gateway.name, protection=key.protection)
        value = store.vault.unseal(key.sealed_value, _purpose(key))
        kept.sealed_value = store.vault.seal(value, _purpose(kept))
        left.append(kept)
    with store.database.transaction() as session:
        for kept in left:
            session.merge(kept)


class Keys:
    """The keyring of one plan or deployment. It generates keys as they are asked for."""

    def __init__(
        self,
        store: Store,
        gateways: Mapping[str, Enrolled],
        peers: Collection[str] = (),
        left_out: Collection[str] = (),
    ) -> None:
        """`peers` are the external ones. Gateways that are `left_out` cannot be given a new key."""
        self._store = store
        self._gateways = gateways
        self._peers = peers
        self._left_out = left_out
        with store.database.transaction() as session:
            stored = *session.scalars(select(TunnelKey)), *session.scalars(select(PeerKey))
        self._generated = {_purpose(key): key.sealed_value for key in stored}
        self._unsaved: list[TunnelKey | PeerKey] = []
        self._replaced: list[PeerKey] = []

    @cached_property
    def _named(self) -> dict[str, bytes]:
        """Read only for a policy that names a secret."""
        with self._store.database.transaction() as session:
            found = session.execute(select(models.Secret.name, models.Secret.sealed_value))
            return {row.name: row.sealed_value for row in found}

    def missing(self, file: PolicyFile) -> Iterator[Problem]:
        """The name is left out of the message: it may be the key itself, put there by mistake."""
        rules = (rule for policy in file.policies for rule in policy.rules)
        for protection in {rule.protect.protection for rule in rules if rule.protect}:
            name = protection.secret
            if name is None:
                continue
            if name not in self._named:
                fault = "is not set."
                mend = suggest(name, self._named, "Run `palisade secret set NAME`.")
            elif protection.auth is Auth.STATIC and len(self._value(name)) < MIN_STATIC_SECRET:
                fault = "is too short for static SAs: one captured packet would let it be guessed."
                mend = f'Set {MIN_STATIC_SECRET} random bytes or more, or remove "secret".'
            else:
                continue
            cause = f"protection {quote(protection.name)}: the secret that it names {fault}"
            yield Problem(file.name, protection.line, cause, mend)

    def __call__(self, one: str, other: str, protection: Protection) -> Secret:
        vault = self._store.vault
        if protection.secret is not None:
            value = self._value(protection.secret)
            return Secret(vault.fingerprint(value), value)

        key = self._place(one, other, protection.name)
        purpose = _purpose(key)
        if purpose not in self._generated:
            fresh = secrets.token_bytes(_GENERATED_SIZE)
            typed = isinstance(key, PeerKey)  # into another maker's form
            key.sealed_value = vault.seal(fresh.hex().encode() if typed else fresh, purpose)
            self._generated[purpose] = key.sealed_value
            self._unsaved.append(key)
            if isinstance(key, TunnelKey):
                self._replaced += self._kept(one, other, protection.name)
        value = vault.unseal(self._generated[purpose], purpose)
        return Secret(vault.fingerprint(value), value)

    def certificate(self, gateway: str) -> Certified:
        record = self._certificates.get(self._gateways[gateway].id)
        if record is None or record.key_name is None:
            return Certified(_UNMADE, "unmade", self.trust(gateway))
        return Certified(record.content, record.key_name, self.trust(gateway))

    def trust(self, end: str) -> Trust:
        """An end that no outside CA has certified is of the built-in one."""
        gateway = None if end in self._peers else self._gateways.get(end)
        record = self._certificates.get(gateway.id) if gateway else None
        if record is None and end in self._left_out:
            record = self._former_certificates.get(end)
        authority = record.authority if record else self._built_in
        return Trust(authority.chain, authority.crl) if authority else Trust(_UNMADE)

    async def prepare(self, gateway: Enrolled, agent: Agent, file: PolicyFile) -> bool:
        """See that the gateway has the certificate that the file needs of it, if any.

        If it needs one, its serial may have advanced, though not its digest.
        """
        ends = certified_ends(file, gateway.name)
        if not ends:
            return False
        from palisade.services.certificates import issuing, records  # X.509 is slow to import

        self._certificates[gateway.id] = await issuing.ensure(self._store, gateway, agent)
        if any(self.trust(end.name).chain == _UNMADE for end in ends if not end.authority):
            self._built_in = records.ensure_built_in(self._store)
        return True

    def save(self) -> None:
        """Store the new keys. This must happen before a gateway gets one."""
        if self._unsaved:
            with self._store.database.transaction() as session:
                session.add_all(self._unsaved)
                for key in self._replaced:
                    place = {"gateway_id": key.gateway_id, "protection": key.protection}
                    session.execute(delete(PeerKey).filter_by(peer=key.peer, **place))
            self._unsaved, self._replaced = [], []

    @cached_property
    def _certificates(self) -> dict[int | None, Certificate]:
        from palisade.services.certificates import records

        with self._store.database.transaction() as session:
            return records.newest(session)

    @cached_property
    def _former_certificates(self) -> dict[str, Certificate]:
        from palisade.services.certificates import records

        with self._store.database.transaction() as session:
            return records.of_removed(session)

    @cached_property
    def _built_in(self) -> Authority | None:
        from palisade.services.certificates import records

        with self._store.database.transaction() as session:
            return records.built_in(session)

    def _value(self, name: str) -> bytes:
        return self._store.vault.unseal(self._named[name], f"secret {name}")

    def _place(self, one: str, other: str, protection: str) -> TunnelKey | PeerKey:
        for peer, gateway in (one, other), (other, one):
            if peer in self._peers:
                return PeerKey(
                    gateway_id=self._gateways[gateway].id, peer=peer, protection=protection
                )
            if peer not in self._gateways:
                return self._to_removed(gateway, peer, protection)
        first, second = sorted((self._gateways[one].id, self._gateways[other].id))
        key = TunnelKey(first_gateway_id=first, second_gateway_id=second, protection=protection)
        if _purpose(key) in self._generated or not (
            one in self._left_out or other in self._left_out
        ):
            return key
        return next(self._kept(one, other, protection), key)

    def _kept(self, one: str, other: str, protection: str) -> Iterator[PeerKey]:
        """The tunnel's key from before an end was removed, and added again."""
        keys = self._to_removed(one, other, protection), self._to_removed(other, one, protection)
        return (key for key in keys if _purpose(key) in self._generated)

    def _to_removed(self, gateway: str, removed: str, protection: str) -> PeerKey:
        own = self._gateways[gateway].id
        return PeerKey(gateway_id=own, peer=REMOVED + removed, protection=protection)


def _purpose(key: TunnelKey | PeerKey) -> str:
    if isinstance(key, PeerKey):
        return f"key of peer {key.gateway_id} {key.peer!a} {key.protection}"
    return f"key of tunnel {key.first_gateway_id} {key.second_gateway_id} {key.protection}"
