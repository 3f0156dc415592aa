"""Rotating keys, and revealing those that an external peer needs: `services.keys`."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, delete, or_, select, true

from palisade.compiler.static import StaticSa, static_sas
from palisade.errors import PalisadeError, count, quote, suggest
from palisade.policy.model import Auth
from palisade.policy.routes import tunnels_of
from palisade.rows import Secret
from palisade.services import revisions, snmp_keys
from palisade.services.audit import Audit
from palisade.services.certificates.service import Certificates
from palisade.services.keys import REMOVED, Keys
from palisade.services.reports import KeyOutcome
from palisade.services.store import Store
from palisade_db import models
from palisade_db.models.keys import PeerKey, TunnelKey


@dataclass(frozen=True)
class RevealedSa:
    sender: str
    receiver: str
    protocol: str
    spi: int
    cipher_key: str | None = field(repr=False)  # in hex
    integrity_key: str | None = field(repr=False)


@dataclass(frozen=True)
class RevealedKey:
    """Of one tunnel: a pre-shared key, or else static SAs."""

    gateway: str
    protection: str
    pre_shared_key: str | None = field(repr=False)
    sas: tuple[RevealedSa, ...]


@dataclass(frozen=True)
class KeyCare:
    """What changes a tunnel's keys or certificates is followed by `Services.deploy_keys`."""

    store: Store
    audit: Audit
    exclusive: Callable[[], AbstractContextManager[None]]

    @property
    def certificates(self) -> Certificates:
        return Certificates(self.store, self.audit, self.exclusive)

    def secret_names(self) -> list[str]:
        with self.store.database.transaction() as session:
            return sorted(session.scalars(select(models.Secret.name)))

    def rotate_tunnels(self, gateways: Sequence[str] | None = None) -> int:
        """Discard the generated keys between these gateways, or all, and other gateways.

        The next deployment makes new ones. Returns how many there were.
        """
        with self.exclusive():
            ids = [gateway.id for gateway in self.store.named(gateways or ())]
            ends = TunnelKey.first_gateway_id, TunnelKey.second_gateway_id
            chosen = true() if gateways is None else or_(*(end.in_(ids) for end in ends))
            kept: ColumnElement[bool] = PeerKey.peer.startswith(REMOVED)
            if gateways is not None:
                former = [REMOVED + name for name in gateways]
                kept &= PeerKey.gateway_id.in_(ids) | PeerKey.peer.in_(former)
            with self.store.database.transaction() as session:
                total = 0
                for table, which in (TunnelKey, chosen), (PeerKey, kept):
                    discarded = delete(table).where(which).returning(table.protection)
                    total += len(session.scalars(discarded).all())
                subject = "all gateways" if gateways is None else ", ".join(gateways)
                self.audit.record("key rotate", subject, count(total, "key"), within=session)
        return total

    def rotate_peer(self, peer: str) -> int:
        """The same for an external peer, which cannot negotiate until it is given the new keys."""
        with self.exclusive(), self.store.database.transaction() as session:
            discarded = delete(PeerKey).filter_by(peer=peer).returning(PeerKey.protection)
            if not (peer.isprintable() and (total := len(session.scalars(discarded).all()))):
                known = session.scalars(
                    select(PeerKey.peer).where(~PeerKey.peer.startswith(REMOVED))
                )
                mend = suggest(peer, known, "Apply a policy that has a tunnel to it.")
                raise PalisadeError(f"no key was made for a peer named {quote(peer)}.\n{mend}")
            self.audit.record("key rotate", peer, count(total, "key"), within=session)
        return total

    def reveal(self, peer: str) -> list[RevealedKey]:
        """The keys that were generated for an external peer of the latest revision. No other
        secret ever comes out, so the caller must see that an administrator asks."""
        number = revisions.latest(self.store.database)
        file = revisions.policy(self.store.database, number) if number else None
        if file is None or peer not in file.peers:
            mend = suggest(peer, file.peers if file else (), "Apply a policy that names it first.")
            raise PalisadeError(f"{quote(peer)} is not an external peer of the policy.\n{mend}")
        gateways = self.store.gateways()
        keys, revealed = Keys(self.store, gateways, file.peers), []
        for tunnel in tunnels_of(file, peer).values():
            name, protection = tunnel.remote.name, tunnel.protection
            if protection.auth is Auth.CERTIFICATE or protection.secret or name not in gateways:
                continue
            key = keys(peer, name, protection)
            if protection.auth is Auth.STATIC:
                sas = tuple(map(_revealed, static_sas(tunnel, key)))
                revealed.append(RevealedKey(name, protection.name, None, sas))
            else:
                revealed.append(RevealedKey(name, protection.name, key.value.decode(), ()))
        if not revealed:
            raise PalisadeError(
                f"no key was made for {quote(peer)}.\n"
                "A secret that was given to `palisade secret set` is never shown."
            )
        keys.save()
        tunnels = ", ".join(f"{each.gateway} with {each.protection}" for each in revealed)
        self.audit.record("key reveal", peer, tunnels)
        return revealed

    def rotate_snmp(
        self,
        gateways: Sequence[str] | None = None,
        passphrases: snmp_keys.Passphrases | None = None,
    ) -> list[KeyOutcome]:
        """Give these gateways, or all, random SNMP keys or those of new passphrases."""
        with self.exclusive():
            chosen = self.store.named(self.store.gateways() if gateways is None else gateways)
            return snmp_keys.rotate(self.store, self.audit, chosen, passphrases)

    def rotate_store_key(self, encoded_key: str | None = None) -> int:
        """Returns how many secrets are now under the new key."""
        with self.exclusive():
            return self.store.vault.rotate(self.audit, encoded_key)


def _revealed(sa: StaticSa) -> RevealedSa:
    def in_hex(key: Secret | None) -> str | None:
        return key.value.hex() if key else None

    keys = in_hex(sa.cipher_key), in_hex(sa.integrity_key)
    return RevealedSa(sa.sender, sa.receiver, sa.protocol, sa.spi, *keys)
