"""The names by which the ends of an IKE SA know each other."""

import re
from enum import IntEnum
from typing import NamedTuple

from palisade.errors import InvalidError, quote
from palisade.policy.addresses import Span

_MAX_SIZE = 240
_KEY_ID = "keyid:"
_STARRED_ADDRESS = re.compile(r"([0-9]{1,3}\.){1,3}\*")
_ADDRESS = re.compile(r"[0-9.]+(/[0-9]+)?|[0-9a-fA-F.]*:[0-9a-fA-F:.]*(/[0-9]+)?")


class IdentityType(IntEnum):
    """Numbered as in the IPsec DOI."""

    IPV4 = 1
    DOMAIN_NAME = 2
    EMAIL = 3
    IPV6 = 5
    DISTINGUISHED_NAME = 9
    KEY_ID = 11

    @property
    def label(self) -> str:
        return _LABELS[self]


_LABELS = {
    IdentityType.IPV4: "IPv4 address",
    IdentityType.DOMAIN_NAME: "domain name",
    IdentityType.EMAIL: "e-mail address",
    IdentityType.IPV6: "IPv6 address",
    IdentityType.DISTINGUISHED_NAME: "distinguished name",
    IdentityType.KEY_ID: "key ID",
}


class Identity(NamedTuple):
    type: IdentityType
    value: str

    @classmethod
    def parse(cls, text: str) -> "Identity":
        """Its form gives its type, as in strongSwan."""
        if not text.isprintable() or not 0 < len(text.removeprefix(_KEY_ID).encode()) <= _MAX_SIZE:
            raise InvalidError(
                f"{quote(text)} cannot be an identity.", f"Use 1 to {_MAX_SIZE} printable octets."
            )
        if text.startswith(_KEY_ID):
            return cls(IdentityType.KEY_ID, text.removeprefix(_KEY_ID))
        if "=" in text:
            return cls(IdentityType.DISTINGUISHED_NAME, text)
        if _STARRED_ADDRESS.fullmatch(text):
            return cls(IdentityType.IPV4, text)
        if _ADDRESS.fullmatch(text):
            span = Span.parse(text)
            return cls(IdentityType.IPV6 if span.family == 6 else IdentityType.IPV4, str(span))
        name = text.removeprefix("@") or text
        return cls(IdentityType.EMAIL if "@" in name else IdentityType.DOMAIN_NAME, name)

    def __str__(self) -> str:
        return _KEY_ID + self.value if self.type is IdentityType.KEY_ID else self.value
