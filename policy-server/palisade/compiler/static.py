"""Tunnels whose SAs are keyed without IKE. Both ends derive them from the tunnel's one key."""

from collections.abc import Iterator
from dataclasses import dataclass

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from palisade.compiler.pool import Pool, digest
from palisade.compiler.transforms import handling, put_compression, put_transform
from palisade.policy.model import Protection
from palisade.policy.proposals import Proposal
from palisade.policy.routes import Tunnel
from palisade.rows import Row, Secret

_FIRST_SPI = 256
_SPI_LIMITS = {"ESP": 1 << 31, "AH": 1 << 31, "IPComp": 0xF000}  # higher CPIs are private
_MODES = {False: 1, True: 2}  # by whether it is transport
_KEY_COLUMNS = {"ESP": ("EncSecretName", "AuthSecretName"), "AH": ("", "SharedSecretName")}


@dataclass(frozen=True)
class StaticSa:
    sender: str
    receiver: str
    protocol: str  # IPComp, ESP or AH
    spi: int
    proposal: Proposal | None  # IPComp has none
    cipher_key: Secret | None  # with its salt
    integrity_key: Secret | None


def static_sas(tunnel: Tunnel, secret: Secret) -> list[StaticSa]:
    """Those that leave, and then those that arrive, in the order in which a packet is wrapped."""
    protection, ends = tunnel.protection, (tunnel.local.name, tunnel.remote.name)
    return [
        _sa(sender, receiver, protection, *layer, secret)
        for sender, receiver in (ends, ends[::-1])
        for layer in layers(protection)
    ]


def layers(protection: Protection) -> Iterator[tuple[str, Proposal | None]]:
    if protection.compress:
        yield "IPComp", None
    yield from (("ESP", proposal) for proposal in protection.esp)
    yield from (("AH", proposal) for proposal in protection.ah)


def spi_of(sender: str, receiver: str, protection: Protection, protocol: str) -> int:
    number = int.from_bytes(digest((sender, receiver, protection.name, protocol), 8))
    return _FIRST_SPI + number % (_SPI_LIMITS[protocol] - _FIRST_SPI)


def put_static(pool: Pool, name: str, tunnel: Tunnel, secret: Secret) -> None:
    protection = tunnel.protection
    common: Row = handling(protection, "ipsaSaPreAct") | {
        "ipsaSaPreActActionLifetimeSec": 0,  # the MIB's eight hours would end the tunnel
        "ipsaSaPreActActionType": _MODES[protection.transport],
        "ipsaSaPreActPeerGatewayIdName": name,
    }
    rows = {"outbound": dict(common), "inbound": dict(common)}
    for sa in static_sas(tunnel, secret):
        row = rows["outbound" if sa.sender == tunnel.local.name else "inbound"]
        prefix = f"ipsaSaPreAct{sa.protocol}"
        row[f"{prefix}SPI"] = sa.spi
        row[f"{prefix}TransformName"] = (
            put_transform(pool, protection, sa.proposal) if sa.proposal else put_compression(pool)
        )
        keys = sa.cipher_key, sa.integrity_key
        for column, key in zip(_KEY_COLUMNS.get(sa.protocol, ()), keys, strict=False):
            if key:
                row[prefix + column] = credential = pool.name((name, key.fingerprint))
                put_secret(pool, credential, key)
    for direction, row in rows.items():
        pool.put("ipsaSaPreconfiguredActionTable", (name, direction), row)


def put_secret(pool: Pool, name: str, secret: Secret, own_identity: str = "") -> None:
    row: Row = {
        "ipsaCredType": "sharedSecret",
        "ipsaCredCredential": secret,
        "ipsaCredAdminStatus": "enabled",
        "ipsaCredRemoteID": own_identity.encode(),
    }
    pool.put("ipsaCredentialTable", (name,), row)


def _sa(
    sender: str,
    receiver: str,
    protection: Protection,
    protocol: str,
    proposal: Proposal | None,
    secret: Secret,
) -> StaticSa:
    """Both ends must derive the same, also when they were deployed by different versions."""
    place = sender, receiver, protection.name, protocol

    def key(purpose: str, size: int) -> Secret | None:
        if not size:
            return None
        label = digest((*place, str(proposal), purpose), 16)
        value = HKDF(SHA256(), size, salt=None, info=label).derive(secret.value)
        return Secret(digest((secret.fingerprint, label), 16).hex(), value)

    cipher, hash_ = (proposal.cipher, proposal.hash) if proposal else (None, None)
    spi = spi_of(sender, receiver, protection, protocol)
    return StaticSa(
        sender,
        receiver,
        protocol,
        spi,
        proposal,
        key("cipher", cipher.key_bits // 8 + cipher.salt_bytes if cipher else 0),
        key("integrity", hash_.key_bytes if hash_ else 0),
    )
