"""The CAs and certificates in the store. Each function works within the caller's transaction."""

from collections.abc import Sequence
from datetime import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from palisade.services.certificates.authority import Signer
from palisade.services.store import Enrolled, Store
from palisade.services.vault import Vault
from palisade_db.models.base import now
from palisade_db.models.keys import Authority, Certificate

_CA_KEY = "key of the CA"


def built_in(session: Session) -> Authority | None:
    return session.scalar(select(Authority).where(Authority.sealed_key.is_not(None)))


def ensure_built_in(store: Store) -> Authority:
    """The CA is made when it is first needed. This has a transaction of its own."""
    with store.database.lock("ca"), store.database.transaction() as session:
        if found := built_in(session):
            return found
        signer = Signer.create()
        key = signer.key.private_bytes(
            Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        made = authority_for(session, [signer.certificate])
        made.sealed_key = store.vault.seal(key, _CA_KEY)
        return made


def signer_of(vault: Vault, authority: Authority) -> Signer:
    assert authority.sealed_key is not None
    key = serialization.load_der_private_key(vault.unseal(authority.sealed_key, _CA_KEY), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return Signer(chain_of(authority)[0], key)


def chain_of(authority: Authority) -> list[x509.Certificate]:
    return x509.load_pem_x509_certificates(authority.chain)


def authority_for(session: Session, chain: list[x509.Certificate]) -> Authority:
    """The CA that heads the chain, which is added if it is new."""
    fingerprint = chain[0].fingerprint(hashes.SHA256()).hex()
    authority = session.scalar(select(Authority).filter_by(fingerprint=fingerprint))
    if authority is None:
        pem = b"".join(each.public_bytes(Encoding.PEM) for each in chain)
        session.add(authority := Authority(fingerprint=fingerprint, chain=pem))
        session.flush()
    return authority


def add(
    session: Session,
    authority: Authority,
    certificate: x509.Certificate,
    holder: Enrolled | str,
    key_name: str | None = None,
) -> Certificate:
    """The holder is a gateway, or the name of an external peer."""
    record = Certificate(
        holder=holder if isinstance(holder, str) else holder.name,
        gateway_id=None if isinstance(holder, str) else holder.id,
        authority=session.get_one(Authority, authority.id),
        serial=f"{certificate.serial_number:x}",
        content=certificate.public_bytes(Encoding.DER),
        key_name=key_name,
        valid_from=certificate.not_valid_before_utc,
        expires_at=certificate.not_valid_after_utc,
    )
    session.add(record)
    session.flush()
    return record


def newest(session: Session, gateway: Enrolled | None = None) -> dict[int | None, Certificate]:
    """What each gateway, or the one, is to use; by the gateway's id."""
    last = select(func.max(Certificate.id)).where(Certificate.gateway_id.is_not(None))
    if gateway:
        last = last.where(Certificate.gateway_id == gateway.id)
    query = select(Certificate).where(Certificate.id.in_(last.group_by(Certificate.gateway_id)))
    return {record.gateway_id: record for record in session.scalars(query)}


def of_removed(session: Session) -> dict[str, Certificate]:
    """The last that each removed gateway had, by its name."""
    query = select(Certificate).filter_by(gateway_id=None).where(Certificate.key_name.is_not(None))
    return {record.holder: record for record in session.scalars(query.order_by(Certificate.id))}


def of_peers(session: Session) -> Sequence[Certificate]:
    """Those that were signed for a key that no gateway made, and are still valid."""
    query = select(Certificate).filter_by(gateway_id=None, key_name=None, revoked_at=None)
    return session.scalars(query.where(Certificate.expires_at > now())).all()


def is_old(record: Certificate, moment: datetime) -> bool:
    """Whether it is in the last third of its life."""
    return moment > record.expires_at - (record.expires_at - record.valid_from) / 3


def is_ours(record: Certificate) -> bool:
    return record.authority.sealed_key is not None


def is_due(record: Certificate, moment: datetime) -> bool:
    """A revoked gateway gets no successor unasked: it may be in the wrong hands."""
    return is_ours(record) and record.revoked_at is None and is_old(record, moment)


def is_deployed(record: Certificate, gateway: Enrolled) -> bool:
    deployed_at = gateway.info.deployed_at
    return deployed_at is not None and record.added_at <= deployed_at
