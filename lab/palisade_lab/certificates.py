"""Throw-away certificate authorities, and the rows that give their certificates to a gateway."""

from __future__ import annotations

import datetime
import itertools
from dataclasses import dataclass

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from palisade_lab.rows import Row, Value, ike_tunnel

SEGMENT = 1024
RSA_SIGNATURES, ECDSA_SIGNATURES = 3, 8
ID_FQDN, ID_DN = 2, 9
DAY = datetime.timedelta(days=1)

_serials = itertools.count(1000)
_numbers = itertools.count(1)


@dataclass(frozen=True)
class Holder:
    """A certificate and its key."""

    certificate: x509.Certificate
    key: rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey

    @property
    def subject(self) -> bytes:
        return self.certificate.subject.rfc4514_string().encode()

    @property
    def serial(self) -> int:
        return self.certificate.serial_number

    @property
    def pem(self) -> bytes:
        return self.certificate.public_bytes(serialization.Encoding.PEM)

    @property
    def der(self) -> bytes:
        return self.certificate.public_bytes(serialization.Encoding.DER)

    @property
    def key_pem(self) -> bytes:
        return self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )

    def crl(self, *revoked: Holder) -> bytes:
        now = datetime.datetime.now(datetime.UTC)
        builder = x509.CertificateRevocationListBuilder(
            self.certificate.subject, now - DAY, now + DAY
        )
        for each in revoked:
            entry = x509.RevokedCertificateBuilder(each.serial, now - DAY).build()
            builder = builder.add_revoked_certificate(entry)
        return builder.sign(self.key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def issue(
    name: str, issuer: Holder | None = None, *, ca: bool = False, rsa_bits: int = 0, serial: int = 0
) -> Holder:
    """For CN=name,O=Lab and, unless it is a CA, name.example. With no issuer it is a root."""
    key: rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey
    if rsa_bits:
        key = rsa.generate_private_key(65537, rsa_bits)
    else:
        key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string(f"CN={name},O=Lab")
    now = datetime.datetime.now(datetime.UTC)
    builder = x509.CertificateBuilder(
        issuer.certificate.subject if issuer else subject,
        subject,
        key.public_key(),
        serial or next(_serials),
        now - DAY,
        now + DAY,
    ).add_extension(x509.BasicConstraints(ca, None), critical=True)
    if not ca:
        names = x509.SubjectAlternativeName([x509.DNSName(f"{name}.example")])
        builder = builder.add_extension(names, critical=False)
    return Holder(builder.sign(issuer.key if issuer else key, hashes.SHA256()), key)


def material(content: bytes = b"", service: Row | None = None, key: Row | None = None) -> Row:
    """An x509 credential, in segments if it needs them."""
    name = f"x{next(_numbers)}"
    columns: dict[str, Value] = {"Type": "x509", "AdminStatus": "enabled"}
    columns |= {"MngName": service.name} if service else {}
    columns |= {"palisadeCredKeyName": key.name} if key else {}
    needs = tuple(row for row in (service, key) if row)
    if len(content) <= SEGMENT:
        return Row("ipsaCred", (name,), columns | {"Credential": content}, after=needs)
    segments = tuple(
        Row("ipsaCredSeg", (name, number), {"Value": content[start : start + SEGMENT]})
        for number, start in enumerate(range(0, len(content), SEGMENT), 1)
    )
    return Row("ipsaCred", (name,), columns, segments, needs)


def service(authority: Holder, above: Row | None = None, **columns: Value) -> Row:
    held = material(authority.pem, above)
    values: dict[str, Value] = {"DistinguishedName": authority.subject, "CredentialName": held.name}
    return Row("ipiaIcms", (f"ca{next(_numbers)}",), values | columns, after=(held,))


def signed_tunnel(
    name: str,
    peer: str,
    own: Row,
    theirs: Row | None,
    identity: bytes,
    method: int = ECDSA_SIGNATURES,
    **overrides: Value,
) -> Row:
    """As `ike_tunnel`, but with certificates. The gateway goes by its subject."""
    columns: dict[str, Value] = {
        "ipiaIkePropAuthenticationMethod": method,
        "ipiaIkeActIdentityType": ID_DN,
        "ipsaPeerIdType": ID_DN if b"=" in identity else ID_FQDN,
        "ipsaPeerIdValue": identity,
        "ipsaPeerIdCredentialName": theirs.name if theirs else "",
    }
    columns |= overrides
    action = ike_tunnel(name, peer, (), (), b"", **columns)
    kind = columns["ipiaIkeActIdentityType"]
    assert isinstance(kind, int)
    action.parts += (Row("ipiaIkeId", (1, kind, name), {"CredentialName": own.name}),)
    action.after = (own, theirs) if theirs else (own,)
    return action
