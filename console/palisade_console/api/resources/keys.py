"""Secrets, keys, certificates and external peers. A deployment takes a change to the gateways."""

from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated

from pydantic import Field

from palisade.services import Services
from palisade.services.access import Scope
from palisade.services.certificates.files import MAX_FILE
from palisade.services.certificates.service import CertificateInfo
from palisade.services.deployments.planning import Progress
from palisade.services.key_care import RevealedKey
from palisade.services.peers import PeerInfo
from palisade.services.reports import DeploymentReport, KeyOutcome
from palisade.sheet import Sheet
from palisade_console.api.routing import Resource
from palisade_console.api.shapes import Body, File, Octets, Page, Pem, Window, octets

resource = Resource("keys", __doc__)

_MAX_BYTES = 8 * MAX_FILE

Names = Annotated[list[str], Field(min_length=1)]


class SecretValue(Body):
    value: Octets


class TunnelKeyRotation(Body):
    gateways: Names | None
    """Null is all of them."""


class Passphrases(Body):
    auth: Octets
    priv: Octets


class SnmpKeyRotation(TunnelKeyRotation):
    passphrases: Passphrases | None = None
    """Without them, the keys are random, and only the store has them."""


class Renewal(Body):
    gateways: Names


class Revocation(Body):
    holder: str
    """A gateway or an external peer."""
    serial: str | None = None
    """By default, all that the holder ever had."""


class Chain(Body):
    files: Annotated[list[File], Field(min_length=1)]
    """The certificate and the CAs above it, in any order."""


@dataclass(frozen=True)
class SecretInfo:
    name: str


@dataclass(frozen=True)
class Rotated:
    keys: int


@dataclass(frozen=True)
class KeyOutcomes:
    outcomes: list[KeyOutcome]


@dataclass(frozen=True)
class Serials:
    serials: list[str]


@dataclass(frozen=True)
class Serial:
    serial: str


@dataclass(frozen=True)
class CrlSize:
    entries: int


@dataclass(frozen=True)
class Sheets:
    sheets: list[Sheet]


@dataclass(frozen=True)
class RevealedKeys:
    keys: list[RevealedKey]


@resource.route("GET /secrets", Scope.KEYS)
def list_secrets(services: Services, window: Window) -> Page[SecretInfo]:
    """List the names of the secrets. Their values never come out."""
    return window.cut(list(map(SecretInfo, services.keys.secret_names())))


@resource.route("PUT /secrets/<name:name>", Scope.KEYS)
def set_secret(services: Services, name: str, body: SecretValue) -> None:
    """Store a secret that a policy file can name."""
    services.set_secret(name, octets(body.value))


@resource.route("POST /keys/rotate", Scope.KEYS, waits=True)
def rotate_tunnel_keys(services: Services, body: TunnelKeyRotation) -> Rotated:
    """Discard the generated keys between these gateways and others. A deployment makes new ones."""
    return Rotated(services.keys.rotate_tunnels(body.gateways))


@resource.route("POST /keys/rotate-snmp", Scope.KEYS, waits=True)
def rotate_snmp_keys(services: Services, body: SnmpKeyRotation) -> KeyOutcomes:
    """Change gateways' SNMP keys, at once."""
    given = body.passphrases
    passphrases = (octets(given.auth), octets(given.priv)) if given else None
    return KeyOutcomes(services.keys.rotate_snmp(body.gateways, passphrases))


@resource.route("POST /keys/deploy", Scope.KEYS, waits=True)
def deploy_keys(services: Services, progress: Progress) -> DeploymentReport:
    """Take changed keys and certificates to the gateways, with the latest revision.

    If that was halted, each gateway keeps its own, and `revision` is null.
    """
    return services.deploy_keys(progress)


@resource.route("GET /certificates", Scope.KEYS)
def list_certificates(services: Services, window: Window) -> Page[CertificateInfo]:
    """List the certificates by holder, and then the newest first."""
    return window.cut(services.keys.certificates.all())


@resource.route("POST /certificates/renew", Scope.KEYS, waits=True)
def renew_certificates(services: Services, body: Renewal) -> KeyOutcomes:
    """Give gateways new keys, and certificates from the built-in CA."""
    return KeyOutcomes(services.keys.certificates.renew(body.gateways))


@resource.route("POST /certificates/revoke", Scope.KEYS, waits=True)
def revoke_certificates(services: Services, body: Revocation) -> Serials:
    """Revoke certificates of the built-in CA."""
    return Serials(services.keys.certificates.revoke(body.holder, body.serial))


@resource.route("POST /gateways/<name:name>/certificate-request", Scope.KEYS, waits=True)
def request_certificate(services: Services, name: str) -> Pem:
    """Have a gateway make a key, and a request for an outside CA."""
    return Pem(services.keys.certificates.request(name))


@resource.route(
    "PUT /gateways/<name:name>/certificate", Scope.KEYS, waits=True, max_bytes=_MAX_BYTES
)
def import_certificate(services: Services, name: str, body: Chain) -> Serial:
    """Take an outside CA's answer to a gateway's request."""
    sources: dict[str, bytes] = {}
    for position, file in enumerate(body.files, 1):
        sources[f"{file.name} {position}" if file.name in sources else file.name] = octets(
            file.content
        )
    return Serial(services.keys.certificates.import_chain(name, sources))


@resource.route("GET /ca/certificate", Scope.KEYS)
def get_ca_certificate(services: Services) -> Pem:
    """Show the built-in CA's certificate."""
    return Pem(services.keys.certificates.authority())


@resource.route("GET /ca/crl", Scope.KEYS)
def get_ca_crl(services: Services) -> Pem:
    """Show the built-in CA's CRL."""
    return Pem(services.keys.certificates.crl())


@resource.route("POST /crls", Scope.KEYS, waits=True, max_bytes=_MAX_BYTES)
def import_crl(services: Services, body: File) -> CrlSize:
    """Take an outside CA's CRL, in place of its last."""
    return CrlSize(services.keys.certificates.import_crl(body.name, octets(body.content)))


@resource.route("GET /peers", Scope.KEYS)
def list_peers(services: Services, window: Window) -> Page[PeerInfo]:
    """List the external peers of the latest revision."""
    return window.cut(services.peers.all())


@resource.route("GET /peers/<name:name>/sheets", Scope.KEYS)
def get_peer_sheets(services: Services, name: str) -> Sheets:
    """Show what an external peer must set, for each of its tunnels. They hold no key."""
    return Sheets(services.peers.sheets(name))


@resource.route("POST /peers/<name:name>/keys/reveal", Scope.KEYS)
def reveal_peer_keys(services: Services, name: str) -> RevealedKeys:
    """Show the keys that were made for an external peer. The audit log records this."""
    return RevealedKeys(services.keys.reveal(name))


@resource.route("POST /peers/<name:name>/keys/rotate", Scope.KEYS, waits=True)
def rotate_peer_keys(services: Services, name: str) -> Rotated:
    """Discard an external peer's keys. It must then be given its new ones."""
    return Rotated(services.keys.rotate_peer(name))


@resource.route(
    "POST /peers/<name:name>/certificates", Scope.KEYS, HTTPStatus.CREATED, max_bytes=_MAX_BYTES
)
def sign_peer_request(services: Services, name: str, body: File) -> Pem:
    """Answer an external peer's request from the built-in CA."""
    return Pem(services.keys.certificates.sign(name, body.name, octets(body.content)))
