"""The SNMPv3 security protocols on offer, and their keys."""

import hashlib
from dataclasses import dataclass, field

AUTH_PROTOCOLS = {"sha224": 16, "sha256": 24, "sha384": 32, "sha512": 48}
"""The size of each one's signature (RFC 7860). The names are hashlib's too."""
PRIV_PROTOCOLS = {"aes128": 16, "aes192": 24, "aes256": 32}
"""The size of each one's key."""

_STRETCHED = 1 << 20  # bytes


@dataclass(frozen=True)
class Credentials:
    """A user's keys, localised: they open this one engine, and do not give away the passphrases."""

    engine_id: bytes
    user: str
    auth_protocol: str
    priv_protocol: str
    auth_key: bytes = field(repr=False)
    priv_key: bytes = field(repr=False)
    successor: "Credentials | None" = None  # while the keys are being changed


@dataclass(frozen=True)
class Login:
    user: str
    auth_passphrase: bytes = field(repr=False)
    priv_passphrase: bytes = field(repr=False)
    auth_protocol: str = "sha256"
    priv_protocol: str = "aes128"

    def localize(self, engine_id: bytes) -> Credentials:
        from pyasn1.type import univ  # slow to import, and needed only here
        from pysnmp.entity import config

        hash_ = {
            "sha224": config.USM_AUTH_HMAC128_SHA224,
            "sha256": config.USM_AUTH_HMAC192_SHA256,
            "sha384": config.USM_AUTH_HMAC256_SHA384,
            "sha512": config.USM_AUTH_HMAC384_SHA512,
        }[self.auth_protocol]
        cipher = {
            "aes128": config.USM_PRIV_CFB128_AES,
            "aes192": config.USM_PRIV_CFB192_AES_BLUMENTHAL,
            "aes256": config.USM_PRIV_CFB256_AES_BLUMENTHAL,
        }[self.priv_protocol]
        engine = univ.OctetString(engine_id)
        auth, priv = config.AUTH_SERVICES[hash_], config.PRIV_SERVICES[cipher]
        auth_key = auth.localize_key(self._master_key(self.auth_passphrase), engine)
        priv_key = priv.localize_key(hash_, self._master_key(self.priv_passphrase), engine)
        return Credentials(
            engine_id,
            self.user,
            self.auth_protocol,
            self.priv_protocol,
            bytes(auth_key),
            bytes(priv_key),
        )

    def _master_key(self, passphrase: bytes) -> bytes:
        """RFC 3414, A.2. pysnmp's takes 64 bytes at a time, which tells at hundreds of gateways."""
        stretched = (passphrase * (_STRETCHED // len(passphrase) + 1))[:_STRETCHED]
        return hashlib.new(self.auth_protocol, stretched).digest()
