"""IKE, ESP and AH proposals, written with strongSwan's keywords."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from palisade.errors import InvalidError, listing, quote, suggest

T = TypeVar("T")

_IKE_PRIVATE_USE = 65000  # plus IKEv2's number, for the ciphers that IKEv1 never had


class Cipher(NamedTuple):
    keyword: str
    transform: int  # IKEv2's number, which ESP shares
    ike_number: int  # IKEv1's, which the MIB uses for IKE of either version
    key_bits: int
    salt_bytes: int = 0
    aead: bool = False
    weak: bool = False

    @property
    def in_ikev1(self) -> bool:
        """Whether IKEv1 can use it for its own SA."""
        return self.ike_number < _IKE_PRIVATE_USE


class Hash(NamedTuple):
    keyword: str
    integrity_number: int  # for ESP and AH
    ike_number: int
    key_bytes: int
    weak: bool = False


class Group(NamedTuple):
    keyword: str
    number: int
    weak: bool = False


def _counter_mode(keyword: str, transform: int, bits: int, *, aead: bool = True) -> Cipher:
    return Cipher(keyword, transform, _IKE_PRIVATE_USE + transform, bits, 4, aead)


NULL = Cipher("null", 11, 0, 0, weak=True)
CHACHA = _counter_mode("chacha20poly1305", 28, 256)
_CIPHERS = {
    cipher.keyword: cipher
    for bits in (128, 192, 256)
    for cipher in (
        Cipher(f"aes{bits}", 12, 7, bits),
        _counter_mode(f"aes{bits}ctr", 13, bits, aead=False),
        _counter_mode(f"aes{bits}gcm8", 18, bits),
        _counter_mode(f"aes{bits}gcm12", 19, bits),
        _counter_mode(f"aes{bits}gcm16", 20, bits),
        Cipher(f"blowfish{bits}", 7, 3, bits, weak=True),
    )
} | {
    cipher.keyword: cipher
    for cipher in (
        CHACHA,
        NULL,
        Cipher("des", 2, 1, 64, weak=True),
        Cipher("3des", 3, 5, 192, weak=True),
        Cipher("cast128", 6, 6, 128, weak=True),
    )
}
_CIPHERS["blowfish"] = _CIPHERS["blowfish128"]
_HASHES = {
    each.keyword: each
    for each in (
        Hash("md5", 1, 1, 16, weak=True),
        Hash("sha1", 2, 2, 20, weak=True),
        Hash("sha256", 5, 4, 32),
        Hash("sha384", 6, 5, 48),
        Hash("sha512", 7, 6, 64),
    )
}
_PRFS = {f"prf{keyword}": each for keyword, each in _HASHES.items()}
_GROUPS = {
    group.keyword: group
    for group in (
        Group("modp768", 1, weak=True),
        Group("modp1024", 2, weak=True),
        Group("modp1536", 5, weak=True),
        Group("modp2048", 14),
        Group("modp3072", 15),
        Group("modp4096", 16),
        Group("modp6144", 17),
        Group("modp8192", 18),
        Group("ecp256", 19),
        Group("ecp384", 20),
        Group("ecp521", 21),
        Group("x25519", 31),
        Group("x448", 32),
    )
}
_GROUPS |= {"curve25519": _GROUPS["x25519"], "curve448": _GROUPS["x448"]}
_KEYWORDS = {*_CIPHERS, *_HASHES, *_PRFS, *_GROUPS}


@dataclass(frozen=True)
class Proposal:
    cipher: Cipher | None  # AH has none
    hash: Hash | None  # gives integrity unless the cipher does; for IKE, it is the PRF too
    group: Group | None  # for ESP and AH, this asks for perfect forward secrecy

    @property
    def weaknesses(self) -> tuple[str, ...]:
        parts = self.cipher, self.hash, self.group
        return tuple(part.keyword for part in parts if part and part.weak)

    def __str__(self) -> str:
        words = [part.keyword for part in (self.cipher, self.hash, self.group) if part]
        if self.cipher and self.cipher.aead and self.hash:
            words[1] = f"prf{words[1]}"
        return "-".join(words)


def parse_ike(text: str) -> Proposal:
    words = _keywords(text)
    cipher, integrity = _cipher_and_integrity(words)
    prf = _at_most_one(words, _PRFS, "PRF") or integrity
    group = _group(words)
    if cipher == NULL:
        raise InvalidError("IKE must be encrypted.", "Give a cipher, such as aes256.")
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
    return Proposal(*_cipher_and_integrity(words), _group(words))


def parse_ah(text: str) -> Proposal:
    words = _keywords(text)
    integrity = _at_most_one(words, _HASHES, "integrity algorithm")
    if integrity is None or any(word in _CIPHERS or word in _PRFS for word in words):
        raise InvalidError(
            "AH takes an integrity algorithm, and no cipher or PRF.", "Write one such as sha256."
        )
    return Proposal(None, integrity, _group(words))


def _keywords(text: str) -> list[str]:
    words = text.lower().split("-")
    for word in words:
        if word not in _KEYWORDS:
            example = "Join algorithms with dashes, as in aes256-sha256-ecp256."
            raise InvalidError(
                f"{quote(word)} is not a known algorithm.", suggest(word, _KEYWORDS, example)
            )
    return words


def _cipher_and_integrity(words: list[str]) -> tuple[Cipher, Hash | None]:
    cipher = _at_most_one(words, _CIPHERS, "cipher")
    integrity = _at_most_one(words, _HASHES, "integrity algorithm")
    if cipher is None:
        raise InvalidError("no cipher is given.", "Add one, such as aes256gcm16.")
    if cipher.aead and integrity:
        raise InvalidError(
            "this cipher gives integrity by itself.",
            f"Leave {integrity.keyword} out; as the PRF of IKE, write prf{integrity.keyword}.",
        )
    if not cipher.aead and not integrity:
        raise InvalidError("this cipher gives no integrity.", "Add sha256, sha384 or sha512.")
    return cipher, integrity


def _group(words: list[str]) -> Group | None:
    return _at_most_one(words, _GROUPS, "Diffie-Hellman group")


def _at_most_one(words: list[str], table: Mapping[str, T], kind: str) -> T | None:
    found = [word for word in words if word in table]
    if len(found) > 1:
        raise InvalidError(f"{listing(found[:3])} each name a {kind}.", "Keep one.")
    return table[found[0]] if found else None
