"""The built-in CA's signatures. Nothing here is stored."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import NameOID

from palisade_db.models.base import now

LIFETIME = timedelta(days=365)
_CA_LIFETIME = 30 * LIFETIME
_SKEW = timedelta(days=1)  # a gateway's clock may be behind


@dataclass(frozen=True)
class Signer:
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @classmethod
    def create(cls) -> "Signer":
        key = ec.generate_private_key(ec.SECP384R1())
        name = common_name(f"Palisade CA {secrets.token_hex(4)}")
        draft = _draft(name, name, key.public_key(), now() + _CA_LIFETIME, ca=True)
        return cls(draft.sign(key, hashes.SHA384()), key)

    def issue(
        self, key: CertificatePublicKeyTypes, subject: x509.Name, names: list[x509.GeneralName]
    ) -> x509.Certificate:
        until = min(now() + LIFETIME, self.certificate.not_valid_after_utc)
        draft = _draft(self.certificate.subject, subject, key, until, ca=False)
        draft = draft.add_extension(self._key_identifier, critical=False)
        if names:
            draft = draft.add_extension(x509.SubjectAlternativeName(names), critical=False)
        return draft.sign(self.key, hashes.SHA384())

    def crl(self, revoked: Mapping[int, datetime]) -> x509.CertificateRevocationList:
        """A list is pushed when it changes, so it never runs out. No entry ever leaves it: an IKE
        SA can outlive the certificate that it began with."""
        draft = x509.CertificateRevocationListBuilder(
            self.certificate.subject,
            now() - _SKEW,
            self.certificate.not_valid_after_utc,
            revoked_certificates=[
                x509.RevokedCertificateBuilder(serial, moment).build()
                for serial, moment in revoked.items()
            ],
        )
        draft = draft.add_extension(self._key_identifier, critical=False)
        draft = draft.add_extension(x509.CRLNumber(len(revoked)), critical=False)
        return draft.sign(self.key, hashes.SHA384())

    @property
    def _key_identifier(self) -> x509.AuthorityKeyIdentifier:
        return x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())


def common_name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _draft(
    issuer: x509.Name,
    subject: x509.Name,
    key: CertificatePublicKeyTypes,
    until: datetime,
    *,
    ca: bool,
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=not ca,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=ca,
        crl_sign=ca,
        encipher_only=False,
        decipher_only=False,
    )
    serial = x509.random_serial_number()
    return (
        x509.CertificateBuilder(issuer, subject, key, serial, now() - _SKEW, until)
        .add_extension(x509.BasicConstraints(ca, 0 if ca else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )
