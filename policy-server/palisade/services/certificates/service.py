"""What an administrator does with certificates. A change reaches gateways by a deployment."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from sqlalchemy import select
from sqlalchemy.orm import Session

from palisade.compiler.certificates import certificate_identity
from palisade.errors import InvalidError, PalisadeError, count, printable, quote, suggest
from palisade.policy.fields import check_host_name
from palisade.services import fleet
from palisade.services.audit import Audit
from palisade.services.certificates import files, issuing, records
from palisade.services.reports import KeyOutcome
from palisade.services.store import Enrolled, Store
from palisade.snmp.agent import Agent
from palisade_db.models.base import now
from palisade_db.models.keys import Authority, Certificate, KeyRequest

_MAX_CRL = 256 * 1024  # what one credential holds


class Validity(StrEnum):
    VALID = "valid"
    EXPIRING = "expiring"  # in the last third of its life
    EXPIRED = "expired"
    REVOKED = "revoked"


@dataclass(frozen=True)
class CertificateInfo:
    holder: str  # a gateway or an external peer
    serial: str  # in hex
    issuer: str
    built_in: bool
    expires_at: datetime
    validity: Validity
    in_use: bool  # it is the last that a deployment gave to an enrolled gateway
    waiting: bool  # the next deployment will give it to its gateway


@dataclass(frozen=True)
class Certificates:
    store: Store
    audit: Audit
    exclusive: Callable[[], AbstractContextManager[None]]

    def all(self) -> list[CertificateInfo]:
        """By holder, and then the newest first. No gateway is asked."""
        gateways = {gateway.id: gateway for gateway in self.store.gateways().values()}
        query = select(Certificate).order_by(Certificate.holder, Certificate.id.desc())
        with self.store.database.transaction() as session:
            return list(_describe(session.scalars(query).all(), gateways))

    def in_use(self) -> dict[str, CertificateInfo]:
        """By the gateway's name."""
        return {info.holder: info for info in self.all() if info.in_use}

    def authority(self) -> str:
        """The built-in CA's certificate in PEM."""
        return records.ensure_built_in(self.store).chain.decode()

    def crl(self) -> str:
        """The built-in CA's list in PEM."""
        authority = records.ensure_built_in(self.store)
        if authority.crl is None:
            return _pem(records.signer_of(self.store.vault, authority).crl({}))
        return _pem(x509.load_der_x509_crl(authority.crl))

    def renew(self, names: Sequence[str]) -> list[KeyOutcome]:
        """Give each gateway a new key, and a certificate from the built-in CA."""

        async def job(gateway: Enrolled, agent: Agent) -> KeyOutcome:
            await issuing.issue(self.store, self.audit, gateway, agent)
            return KeyOutcome(gateway.name)

        with self.exclusive():
            gateways = self.store.named(names)
            return fleet.visit(gateways, job, lambda each, error: KeyOutcome(each.name, str(error)))

    def revoke(self, holder: str, serial: str | None = None) -> list[str]:
        """All that the built-in CA gave to the holder, or the one. Returns their serials."""
        with self.exclusive(), self.store.database.transaction() as session:
            chosen = _revocable(session, holder, serial)
            for record in chosen:
                record.revoked_at = record.revoked_at or now()
            authority = chosen[0].authority
            listed = session.scalars(select(Certificate).filter_by(authority_id=authority.id))
            revoked = {int(each.serial, 16): each.revoked_at for each in listed if each.revoked_at}
            crl = records.signer_of(self.store.vault, authority).crl(revoked)
            authority.crl = crl.public_bytes(Encoding.DER)
            serials = [record.serial for record in chosen]
            self.audit.record("certificate revoke", holder, ", ".join(serials), within=session)
        return serials

    def request(self, name: str) -> str:
        """A request in PEM, for an outside CA. It stays the same until it is answered."""

        async def job(gateway: Enrolled, agent: Agent) -> bytes:
            with self.store.database.transaction() as session:
                waiting = session.get(KeyRequest, gateway.id)
            if waiting and waiting.key_name in await issuing.key_names(agent):
                return waiting.content
            key_name, request = await issuing.make_key(gateway, agent)
            content = request.public_bytes(Encoding.DER)
            with self.store.database.transaction() as session:
                session.merge(KeyRequest(gateway_id=gateway.id, key_name=key_name, content=content))
                self.audit.record("certificate request", name, within=session)
            return content

        with self.exclusive():
            (content,) = fleet.visit(self.store.named([name]), job, fleet.refuse)
        return _pem(x509.load_der_x509_csr(content))

    def import_chain(self, name: str, sources: Mapping[str, bytes]) -> str:
        """Take a gateway's certificate and the CAs above it, in any order, from files given by
        name. Returns its serial."""
        given: list[x509.Certificate] = []
        for source, content in sources.items():
            with _about(source):
                given += files.certificates(content)
        (gateway,) = self.store.named([name])
        with (
            self.exclusive(),
            self.store.database.transaction() as session,
            _about(", ".join(sources)),
        ):
            certificate, key_name = _for_gateway(session, gateway, given)
            authorities = session.scalars(select(Authority))
            known = [each for authority in authorities for each in records.chain_of(authority)]
            chain = files.chain_above(certificate, given + known)
            authority = records.authority_for(session, chain)
            if authority.crl and _is_listed(x509.load_der_x509_crl(authority.crl), certificate):
                raise InvalidError("this certificate is revoked.", "Request a new one.")
            record = records.add(session, authority, certificate, gateway, key_name)
            if (waiting := session.get(KeyRequest, gateway.id)) and waiting.key_name == key_name:
                session.delete(waiting)
            self.audit.record("certificate import", name, f"serial {record.serial}", within=session)
        return record.serial

    def import_crl(self, source: str, content: bytes) -> int:
        """Take an outside CA's list in place of its last. Returns how many entries it has."""
        with self.exclusive(), self.store.database.transaction() as session, _about(source):
            crl = files.crl(content)
            for authority in _issuers_of(session, crl):
                authority.crl = crl.public_bytes(Encoding.DER)
                for each in session.scalars(select(Certificate).filter_by(authority=authority)):
                    entry = crl.get_revoked_certificate_by_serial_number(int(each.serial, 16))
                    each.revoked_at = entry.revocation_date_utc if entry else None
            issuer, size = crl.issuer.rfc4514_string(), count(len(crl), "certificate")
            self.audit.record("crl import", issuer, size, within=session)
        return len(crl)

    def sign(self, peer: str, source: str, content: bytes) -> str:
        """Answer an external peer's request from the built-in CA, in PEM."""
        check_host_name(peer)
        gateways = self.store.gateways()
        if peer in gateways:
            raise PalisadeError(
                f"{quote(peer)} is a gateway, and gets its certificate by itself.\n"
                "Name an external peer."
            )
        with _about(source):
            request = files.request(content)
            names = files.alternative_names(request)
            for name in gateways:
                if files.has_name(request, certificate_identity(name)):
                    raise InvalidError(
                        f"the request asks for the name of the gateway {quote(name)}.",
                        "Have the peer make one with its own name.",
                    )
        authority = records.ensure_built_in(self.store)
        signer = records.signer_of(self.store.vault, authority)
        certificate = signer.issue(request.public_key(), request.subject, list(names))
        with self.store.database.transaction() as session:
            record = records.add(session, authority, certificate, peer)
            detail = f"serial {record.serial} for {request.subject.rfc4514_string()}"
            self.audit.record("certificate issue", peer, detail, within=session)
        return _pem(certificate)


def _describe(
    newest_first: Sequence[Certificate], gateways: Mapping[int, Enrolled]
) -> Iterator[CertificateInfo]:
    issuers = {
        authority: printable(records.chain_of(authority)[0].subject.rfc4514_string())
        for authority in {record.authority for record in newest_first}
    }
    moment, seen, settled = now(), set(), set()
    for record in newest_first:
        gateway = gateways.get(record.gateway_id or 0)
        deployed = gateway is not None and records.is_deployed(record, gateway)
        yield CertificateInfo(
            record.holder,
            record.serial,
            issuers[record.authority],
            records.is_ours(record),
            record.expires_at,
            _validity(record, moment),
            in_use=deployed and record.gateway_id not in settled,
            waiting=gateway is not None and not deployed and record.gateway_id not in seen,
        )
        seen.add(record.gateway_id)
        if deployed:
            settled.add(record.gateway_id)


def _validity(record: Certificate, moment: datetime) -> Validity:
    if record.revoked_at:
        return Validity.REVOKED
    if moment > record.expires_at:
        return Validity.EXPIRED
    return Validity.EXPIRING if records.is_old(record, moment) else Validity.VALID


def _revocable(session: Session, holder: str, serial: str | None) -> list[Certificate]:
    every = session.scalars(select(Certificate)).all()
    held = [record for record in every if record.holder == holder]
    if not held:
        mend = suggest(holder, {each.holder for each in every}, "See `palisade certificate list`.")
        raise PalisadeError(f"{quote(holder)} has no certificate.\n{mend}")
    if serial is not None:
        held = [each for each in held if each.serial == serial.replace(":", "").lower().lstrip("0")]
    if not held:
        raise PalisadeError(
            f"{quote(holder)} has no certificate with that serial.\n"
            "See `palisade certificate list --all`."
        )
    if not records.is_ours(max(held, key=lambda record: record.id)):
        raise PalisadeError(
            f"the certificate of {quote(holder)} is from an outside CA.\n"
            "Revoke it there, and give that CA's list to `palisade ca import-crl`."
        )
    return list(filter(records.is_ours, held))


def _for_gateway(
    session: Session, gateway: Enrolled, given: Sequence[x509.Certificate]
) -> tuple[x509.Certificate, str | None]:
    """The certificate for the key of the open request, or else for the present key."""
    keys = []
    if waiting := session.get(KeyRequest, gateway.id):
        keys.append((x509.load_der_x509_csr(waiting.content).public_key(), waiting.key_name))
    present = records.newest(session, gateway).get(gateway.id)
    if present and present.key_name and not present.revoked_at:
        keys.append(
            (x509.load_der_x509_certificate(present.content).public_key(), present.key_name)
        )
    fitting = [(each, name) for key, name in keys for each in given if each.public_key() == key]
    if not fitting:
        raise InvalidError(
            f"no certificate here is for a key of {quote(gateway.name)}.",
            "Give the answer to the request that `palisade certificate request` prints.",
        )
    certificate, key_name = fitting[0]
    identity = certificate_identity(gateway.name)
    if not files.has_name(certificate, identity):
        raise InvalidError(
            f"the certificate lacks the alternative name DNS:{identity}, by which peers know it.",
            "Have the CA keep the request's subjectAltName.",
        )
    return certificate, key_name


def _issuers_of(session: Session, crl: x509.CertificateRevocationList) -> list[Authority]:
    """A CA whose certificate was renewed is in the store twice."""

    def signed(authority: Authority) -> bool:
        ca = records.chain_of(authority)[0]
        return ca.subject == crl.issuer and crl.is_signature_valid(ca.public_key())  # type: ignore[arg-type]

    outside = session.scalars(select(Authority).where(Authority.sealed_key.is_(None)))
    issuers = list(filter(signed, outside))
    if not issuers:
        raise InvalidError(
            "no outside CA that has certified a gateway signed this CRL.",
            "Give the list of the CA that issued the gateways' certificates.",
        )
    if any(isinstance(each.value, x509.DeltaCRLIndicator) for each in crl.extensions):
        raise InvalidError("this is a delta CRL.", "Give the full list.")
    if len(crl.public_bytes(Encoding.DER)) > _MAX_CRL:
        raise InvalidError("a gateway holds a CRL of at most 256 KiB.", "Use a smaller CA.")
    for former in (x509.load_der_x509_crl(each.crl) for each in issuers if each.crl):
        if crl.last_update_utc < former.last_update_utc:
            raise InvalidError("this CRL is older than the one in use.", "Give the newest.")
    return issuers


def _is_listed(crl: x509.CertificateRevocationList, certificate: x509.Certificate) -> bool:
    return crl.get_revoked_certificate_by_serial_number(certificate.serial_number) is not None


def _pem(
    item: x509.Certificate | x509.CertificateRevocationList | x509.CertificateSigningRequest,
) -> str:
    return item.public_bytes(Encoding.PEM).decode()


@contextmanager
def _about(source: str) -> Iterator[None]:
    try:
        yield
    except InvalidError as error:
        raise PalisadeError(f"{printable(source)}: {error}") from None
