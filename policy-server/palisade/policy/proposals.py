"""IKE and ESP proposals, written with strongSwan's keywords."""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from palisade.errors import InvalidError, listing, quote, suggest

T = TypeVar("T")


class Cipher(NamedTuple):
    transform: int  # IKEv2's number, which ESP shares
    key_bits: int
    aead: bool


AES_CBC = 12
_AES_MODES = {
    "": (AES_CBC, False),
    "ctr": (13, False),
    "gcm8": (18, True),
    "gcm12": (19, True),
    "gcm16": (20, True),
}
_CIPHERS = {
    f"aes{bits}{mode}": Cipher(transform, bits, aead)
    for bits in (128, 192, 256)
    for mode, (transform, aead) in _AES_MODES.items()
} | {"chacha20poly1305": Cipher(28, 256, True)}
_HASHES = {"sha256": 256, "sha384": 384, "sha512": 512}
_PRFS = {f"prf{name}": bits for name, bits in _HASHES.items()}
_GROUPS = {
    "modp2048": 14,
    "modp3072": 15,
    "modp4096": 16,
    "modp6144": 17,
    "modp8192": 18,
    "ecp256": 19,
    "ecp384": 20,
    "ecp521": 21,
    "curve25519": 31,
    "x25519": 31,
    "curve448": 32,
    "x448": 32,
}
_KEYWORDS = {*_CIPHERS, *_HASHES, *_PRFS, *_GROUPS}
_WEAK = {"null", "des", "3des", "blowfish", "cast128", "md5", "prfmd5", "sha1", "prfsha1"}
_WEAK |= {"modp768", "modp1024", "modp1536"}


@dataclass(frozen=True)
class Proposal:
    cipher: Cipher
    sha2_bits: int | None  # of the integrity algorithm, and for IKE of the PRF
    dh_group: int | None  # for ESP, this asks for perfect forward secrecy


def parse_ike(text: str) -> Proposal:
    words = _keywords(text)
    cipher, integrity = _cipher_and_integrity(words)
    prf = _at_most_one(words, _PRFS, "PRF") or integrity
    group = _at_most_one(words, _GROUPS, "Diffie-Hellman group")
    if prf is None:
        raise InvalidError("IKE needs a PRF.", "Add prfsha256, prfsha384 or prfsha512.")
    if integrity not in (None, prf):
        raise InvalidError("the PRF must use the hash that gives integrity.", "Leave the PRF out.")
    if group is None:
        raise InvalidError("IKE needs a Diffie-Hellman group.", "Add one, such as ecp384.")
    return Proposal(cipher, prf, group)


def parse_esp(text: str) -> Proposal:
    words = _keywords(text)
    if _at_most_one(words, _PRFS, "PRF"):
        raise InvalidError("ESP has no PRF.", "Leave it out.")
    cipher, integrity = _cipher_and_integrity(words)
    return Proposal(cipher, integrity, _at_most_one(words, _GROUPS, "Diffie-Hellman group"))


def _keywords(text: str) -> list[str]:
    words = text.lower().split("-")
    for word in words:
        if word in _WEAK:
            raise InvalidError(
                f"{word} is too weak.",
                "Use AES or ChaCha20, SHA-2, and a group no weaker than modp2048.",
            )
        if word not in _KEYWORDS:
            example = "Join algorithms with dashes, as in aes256-sha256-ecp256."
            raise InvalidError(
                f"{quote(word)} is not a known algorithm.", suggest(word, _KEYWORDS, example)
            )
    return words


def _cipher_and_integrity(words: list[str]) -> tuple[Cipher, int | None]:
    cipher = _at_most_one(words, _CIPHERS, "cipher")
    integrity = _at_most_one(words, _HASHES, "integrity algorithm")
    if cipher is None:
        raise InvalidError("no cipher is given.", "Add one, such as aes256gcm16.")
    if cipher.aead and integrity:
        raise InvalidError(
            "this cipher gives integrity by itself.",
            f"Leave sha{integrity} out; as the PRF of IKE, write prfsha{integrity}.",
        )
    if not cipher.aead and not integrity:
        raise InvalidError("this cipher gives no integrity.", "Add sha256, sha384 or sha512.")
    return cipher, integrity


def _at_most_one(words: list[str], table: dict[str, T], kind: str) -> T | None:
    found = [word for word in words if word in table]
    if len(found) > 1:
        raise InvalidError(f"{listing(found[:3])} each name a {kind}.", "Keep one.")
    return table[found[0]] if found else None
