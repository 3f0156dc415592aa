"""Reading what other CAs and peers hand over, in any of the usual encodings."""

import base64
import codecs
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import pkcs7

from palisade.errors import InvalidError, quote
from palisade_db.models.base import now

T = TypeVar("T")

MAX_FILE = 1 << 20
_MAX_CERTIFICATES = 64
_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]+)-----([^-]*)(-----END \1-----)?")
_UNREADABLE = (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion)


def certificates(content: bytes) -> list[x509.Certificate]:
    def load(der: bytes) -> list[x509.Certificate]:
        try:
            found = [x509.load_der_x509_certificate(der)]
        except ValueError:
            found = pkcs7.load_der_pkcs7_certificates(der)
        for certificate in found:
            _parse_whole(certificate)
        return found

    bundles = _objects(content, "certificate", ("CERTIFICATE", "PKCS7"), load)
    found = [certificate for bundle in bundles for certificate in bundle]
    if len(found) > _MAX_CERTIFICATES:
        raise InvalidError(
            f"it holds more than {_MAX_CERTIFICATES} certificates.", "Give only the one chain."
        )
    return found


def crl(content: bytes) -> x509.CertificateRevocationList:
    return _only(_objects(content, "CRL", ("CRL",), x509.load_der_x509_crl), "CRL")


def request(content: bytes) -> x509.CertificateSigningRequest:
    def load(der: bytes) -> x509.CertificateSigningRequest:
        found = x509.load_der_x509_csr(der)
        _parse_whole(found)
        return found

    found = _only(_objects(content, "request", ("CERTIFICATE REQUEST",), load), "request")
    if not _is_strong(found):
        raise InvalidError(
            "the request's key is weak, or of a kind that gateways do not take.",
            "Use RSA with 2048 bits or more, or ECDSA on P-256, P-384 or P-521.",
        )
    if not found.is_signature_valid:
        raise InvalidError("the request is not signed with its own key.", "Make it again.")
    return found


def has_name(item: x509.Certificate | x509.CertificateSigningRequest, dns_name: str) -> bool:
    return dns_name in map(str.lower, alternative_names(item).get_values_for_type(x509.DNSName))


def alternative_names(
    holder: x509.Certificate | x509.CertificateSigningRequest,
) -> x509.SubjectAlternativeName:
    try:
        return holder.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return x509.SubjectAlternativeName([])


def chain_above(
    certificate: x509.Certificate, candidates: Sequence[x509.Certificate]
) -> list[x509.Certificate]:
    """Its CA, and those above that, up to the root. All must be valid now."""
    chain = [certificate]
    while len(chain) == 1 or not _issued(chain[-1], chain[-1]):
        last = chain[-1]
        issuers = [each for each in candidates if each not in chain and _issued(last, each)]
        if not issuers:
            raise InvalidError(
                f"the certificate of the CA {quote(last.issuer.rfc4514_string())} is missing.",
                "Give the whole chain, up to its root.",
            )
        chain.append(max(issuers, key=lambda each: each.not_valid_after_utc))
    for each in chain:
        name = quote(each.subject.rfc4514_string())
        start, end = each.not_valid_before_utc, each.not_valid_after_utc
        if not start <= now() <= end:
            raise InvalidError(
                f"{name} is valid only from {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} UTC.",
                "Give a certificate that is valid now.",
            )
        if not _is_strong(each):
            raise InvalidError(
                f"{name} has a key that gateways do not take.",
                "Use a CA with RSA of 2048 bits or more, or ECDSA on P-256, P-384 or P-521.",
            )
    return chain[1:]


def _issued(certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
    with suppress(*_UNREADABLE, InvalidSignature, x509.ExtensionNotFound):
        certificate.verify_directly_issued_by(issuer)
        return issuer.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    return False


def _is_strong(holder: x509.Certificate | x509.CertificateSigningRequest) -> bool:
    key = holder.public_key()
    if isinstance(key, ec.EllipticCurvePublicKey):
        return isinstance(key.curve, ec.SECP256R1 | ec.SECP384R1 | ec.SECP521R1)
    return isinstance(key, rsa.RSAPublicKey) and key.key_size >= 2048


def _parse_whole(holder: x509.Certificate | x509.CertificateSigningRequest) -> None:
    """The library parses these parts only when they are first used."""
    try:
        holder.public_key(), holder.subject, holder.extensions
    except (x509.DuplicateExtension, x509.UnsupportedGeneralNameType) as error:
        raise ValueError from error


def _only(found: list[T], kind: str) -> T:
    if len(found) > 1:
        raise InvalidError(f"it holds {len(found)} {kind}s.", "Give one at a time.")
    return found[0]


def _objects(
    content: bytes, kind: str, labels: tuple[str, ...], load: Callable[[bytes], T]
) -> list[T]:
    """Text around the blocks of PEM, and blocks of other kinds, are passed over."""
    if len(content) > MAX_FILE:
        raise InvalidError("it is larger than 1 MiB.", f"Give a file with only the {kind}.")
    with suppress(*_UNREADABLE):
        return [load(content)]
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if wide else "latin-1", errors="replace")
    found = []
    for block in _BLOCK.finditer(text):
        if block[1].endswith(labels):
            try:
                found.append(load(base64.b64decode(block[2].encode()) if block[3] else b""))
            except _UNREADABLE:
                line = text.count("\n", 0, block.start()) + 1
                raise InvalidError(
                    f"the {kind} at line {line} is cut short or damaged.", "Copy it again."
                ) from None
    if not found:
        raise InvalidError(f"it holds no {kind}.", "Give one in PEM or DER.")
    return found
