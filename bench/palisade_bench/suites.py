"""ESP's algorithms, and one static tunnel both as rows and as commands of `ip xfrm`."""

import hashlib
import re
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from palisade.errors import quote, suggest
from palisade_bench.filter_kinds import accepting
from palisade_bench.results import BenchError
from palisade_bench.throughput import Host
from palisade_lab import rows
from palisade_lab.rows import Row


class Cipher(NamedTuple):
    keyword: str
    number: int
    kernel: str  # empty if Linux has none
    key_bits: int = 0
    salt_octets: int = 0  # only the ciphers that give integrity have one here
    in_2003: tuple[int, ...] = ()  # per cent of clear, with no integrity, MD5 and SHA-1


class Integrity(NamedTuple):
    keyword: str
    number: int
    key_octets: int
    icv_bits: int


class Suite(NamedTuple):
    cipher: Cipher
    integrity: Integrity | None = None

    @property
    def name(self) -> str:
        return "-".join(part.keyword for part in self if part)

    @property
    def kernel_names(self) -> list[str]:
        return [
            self.cipher.kernel,
            *([f"hmac({self.integrity.keyword})"] if self.integrity else []),
        ]

    @property
    def in_2003(self) -> str:
        figures = dict(zip(_INTEGRITY_OF_2003, self.cipher.in_2003, strict=False))
        return f"{figures[self.integrity]} %" if self.integrity in figures else ""

    @property
    def forgeable(self) -> bool:
        """Neither encrypted nor signed, which the agent refuses."""
        return not (self.cipher.key_bits or self.integrity)


_NULL = Cipher("null", 11, "ecb(cipher_null)", in_2003=(100, 76, 65))
_AES = Cipher("aes128", 12, "cbc(aes)", 128, in_2003=(47, 44, 38))
_AES_256 = Cipher("aes256", 12, "cbc(aes)", 256)
_GCM = Cipher("aes128gcm16", 20, "rfc4106(gcm(aes))", 128, 4)
_CIPHERS_OF_2003 = (
    _NULL,
    Cipher("des", 2, "cbc(des)", 64, in_2003=(51, 47, 43)),
    Cipher("3des", 3, "cbc(des3_ede)", 192, in_2003=(34, 32, 30)),
    _AES,
    Cipher("idea", 5, "", 128, in_2003=(50, 45, 41)),
    Cipher("rc5", 4, "", 128, in_2003=(62, 53, 49)),
    Cipher("blowfish", 7, "cbc(blowfish)", 128, in_2003=(51, 47, 42)),
)
_INTEGRITY_OF_2003 = None, Integrity("md5", 1, 16, 96), Integrity("sha1", 2, 20, 96)
_SHA_256 = Integrity("sha256", 5, 32, 128)

MODERN = Suite(_GCM)
SHAREABLE = Suite(_AES, _SHA_256)  # its IVs are random, so two SAs may have one key
SUITES = (
    *(Suite(cipher, each) for cipher in _CIPHERS_OF_2003 for each in _INTEGRITY_OF_2003),
    SHAREABLE,
    Suite(_AES_256, Integrity("sha384", 6, 48, 192)),
    Suite(_AES_256, Integrity("sha512", 7, 64, 256)),
    MODERN,
    Suite(_GCM._replace(keyword="aes256gcm16", key_bits=256)),
    Suite(Cipher("chacha20poly1305", 28, "rfc7539esp(chacha20,poly1305)", 256, 4)),
)


def named(names: Sequence[str]) -> list[Suite]:
    """With no names, all."""
    known = [suite.name for suite in SUITES]
    for name in names:
        if name not in known:
            mend = suggest(name, known, f"Choose among {', '.join(known)}.")
            raise BenchError(f"--cipher: {quote(name)} is not measured.\n{mend}")
    return [suite for suite in SUITES if suite.name in (names or known)]


def _spi() -> int:
    return 256 + secrets.randbelow(2**31 - 256)


@dataclass(frozen=True)
class StaticTunnel:
    """As one end sees it. With a port, it carries only TCP to or from that port."""

    suite: Suite
    local: str
    peer: str
    near: str
    far: str
    near_port: int = 0
    far_port: int = 0
    spi_in: int = field(default_factory=_spi)
    spi_out: int = field(default_factory=_spi)
    seed: bytes = field(default_factory=secrets.token_bytes, repr=False)

    def mirrored(self) -> Self:
        return replace(
            self,
            local=self.peer,
            peer=self.local,
            near=self.far,
            far=self.near,
            near_port=self.far_port,
            far_port=self.near_port,
            spi_in=self.spi_out,
            spi_out=self.spi_in,
        )

    def _keys(self, spi: int) -> tuple[bytes, bytes]:
        cipher, integrity = self.suite
        size = cipher.key_bits // 8 + cipher.salt_octets
        material = hashlib.shake_256(self.seed + spi.to_bytes(4))
        both = material.digest(size + (integrity.key_octets if integrity else 0))
        return both[:size], both[size:]

    def action(self) -> Row:
        cipher, integrity = self.suite
        keys, auth_keys = zip(self._keys(self.spi_in), self._keys(self.spi_out), strict=True)
        return rows.static_tunnel(
            f"bench{self.spi_out:x}",
            self.peer,
            self.spi_in,
            self.spi_out,
            keys=(keys[0], keys[1]),
            auth_keys=(auth_keys[0], auth_keys[1]),
            ipsaEspTranCipherTransformId=cipher.number,
            ipsaEspTranCipherKeyLength=cipher.key_bits,
            ipsaEspTranIntegrityAlgorithmId=integrity.number if integrity else 0,
        )

    def rules(self, action: Row) -> tuple[Row, Row]:
        """For ingress and for egress."""
        arriving, leaving = (
            rows.rule(f"{action.name}-{name}", end._filter(), action)
            for name, end in (("in", self.mirrored()), ("out", self))
        )
        return arriving, leaving

    def _filter(self) -> Row:
        if self.near_port:
            return rows.match(self.near, self.far, "tcp", (self.near_port, self.near_port))
        return rows.match(self.near, self.far, f"tcp/{self.far_port}" if self.far_port else None)

    def commands(self) -> list[str]:
        """For `ip -batch`."""
        lines = [f"xfrm state add {end._sa} {end._algorithms}" for end in (self, self.mirrored())]
        return lines + [
            f"xfrm policy add {end._selector} dir {direction} tmpl src {end.local} dst {end.peer} "
            f"proto esp reqid {end.spi_out} mode tunnel"
            for end, direction in self._policies
        ]

    def removal(self) -> list[str]:
        lines = [f"xfrm policy delete {end._selector} dir {way}" for end, way in self._policies]
        return lines + [f"xfrm state delete {end._sa}" for end in (self, self.mirrored())]

    @property
    def _policies(self) -> list[tuple[Self, str]]:
        return [(self, "out"), (self.mirrored(), "in"), (self.mirrored(), "fwd")]

    @property
    def _sa(self) -> str:
        return f"src {self.local} dst {self.peer} proto esp spi {self.spi_out}"

    @property
    def _selector(self) -> str:
        ports = {"sport": self.near_port, "dport": self.far_port}
        service = "".join(f" proto tcp {name} {port}" for name, port in ports.items() if port)
        return f"src {self.near} dst {self.far}{service}"

    @property
    def _algorithms(self) -> str:
        cipher, integrity = self.suite
        key, auth_key = (f"0x{each.hex()}" if each else '""' for each in self._keys(self.spi_out))
        words = f"reqid {self.spi_out} mode tunnel replay-window 32"
        if cipher.salt_octets:
            return f"{words} aead {cipher.kernel} {key} 128"
        words += f" enc {cipher.kernel} {key}"
        if integrity:
            words += f" auth-trunc hmac({integrity.keyword}) {auth_key} {integrity.icv_bits}"
        return words


def binding(rules: Iterable[tuple[Row, Row]], *first: Row) -> Row:
    """Each pair is for ingress and for egress. All other traffic is accepted."""
    arriving, leaving = zip(*rules, strict=True)
    return rows.bind(
        ingress=accepting("bench-in", [*first, *arriving]), egress=accepting("bench-out", leaving)
    )


def allow_weak() -> Row:
    return rows.Scalars("", (0,), {"palisadeWeakAlgorithms": True})


class Counters:
    """What the kernel's SAs to one peer have carried so far."""

    def __init__(self, host: Host, peer: str) -> None:
        self._name = host.name
        listing = host.run(["ip", "-s", "xfrm", "state", "list", "nokeys", "dst", peer])
        self._sas = re.split(r"^src ", listing, flags=re.MULTILINE)

    def confirm(self, suite: Suite, octets: int, spi: int = 0) -> None:
        """An SA with those algorithms must have counted all that the far end received."""
        marks = [*suite.kernel_names, f"spi {spi:#010x}" if spi else ""]
        counted = sum(
            int(count)
            for sa in self._sas
            if all(mark in sa for mark in marks)
            for count in re.findall(r"lifetime current:\s+(\d+)\(bytes\)", sa)
        )
        if counted < octets:
            raise BenchError(
                f"{octets:,} octets arrived, but {suite.name} on {self._name} counted {counted:,}."
            )
