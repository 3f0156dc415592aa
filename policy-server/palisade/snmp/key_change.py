"""Changing the user's own keys at snmpd, by the KeyChange objects of RFC 3414."""

import hashlib
import secrets
from contextlib import suppress
from dataclasses import replace

from palisade.snmp import codec
from palisade.snmp.errors import CredentialsError, GatewayError
from palisade.snmp.session import PATIENCE, Session
from palisade.snmp.usm import Credentials

_USM_USER_ENTRY = (1, 3, 6, 1, 6, 3, 15, 1, 2, 2, 1)
_OWN_AUTH_KEY_CHANGE, _OWN_PRIV_KEY_CHANGE = 7, 10
_SAVE_PERSISTENT_DATA = (1, 3, 6, 1, 4, 1, 2021, 100, 13, 0)  # of UCD-SNMP-MIB


class RefusedError(GatewayError):
    """snmpd answered, and did not do it."""


def key_change(old: bytes, new: bytes, protocol: str) -> bytes:
    """A value that turns the one key into the other, and tells nothing without the old one."""
    random = secrets.token_bytes(len(old))
    pad, block = b"", old
    while len(pad) < len(new):
        block = hashlib.new(protocol, block + random).digest()
        pad += block
    return random + bytes(a ^ b for a, b in zip(new, pad, strict=False))


async def sign_in(session: Session, credentials: Credentials) -> Credentials:
    """Returns the keys in force. While a change is unsettled, snmpd may have either of each."""
    old, new = replace(credentials, successor=None), credentials.successor
    for candidate in _mixtures(old, new) if new else ():
        session.sign_in(candidate)
        with suppress(CredentialsError):
            if await session.request(codec.GET, b"", PATIENCE[:3]):
                return candidate
    session.sign_in(old)
    return old


def _mixtures(old: Credentials, new: Credentials) -> list[Credentials]:
    halves = replace(old, auth_key=new.auth_key), replace(old, priv_key=new.priv_key)
    return list(dict.fromkeys((new, old, *halves)))


async def change_keys(session: Session, old: Credentials, new: Credentials) -> None:
    """This is sent once, and may take effect unanswered: sign in again afterwards."""
    user = old.user.encode()
    row = (len(old.engine_id), *old.engine_id, len(user), *user)
    varbinds = b"".join(
        codec.encode_varbind(
            codec.encode_oid((*_USM_USER_ENTRY, column, *row)),
            codec.OCTET_STRING,
            key_change(before, after, old.auth_protocol),
        )
        for column, before, after in (
            (_OWN_AUTH_KEY_CHANGE, old.auth_key, new.auth_key),
            (_OWN_PRIV_KEY_CHANGE, old.priv_key, new.priv_key),
        )
        if before != after
    )
    response = await session.request(codec.SET, varbinds, PATIENCE[1:2])
    if response and response.status == "inconsistentName":
        raise RefusedError(
            "snmpd cannot change the keys of a user that it has created since it started.\n"
            "Restart snmpd there, and rotate again."
        )
    if response and response.status != "undoFailed":  # after which either key may be new
        _require(response.status, "change its keys")


async def save_keys(session: Session) -> None:
    """snmpd would otherwise keep them in memory until it stops in good order."""
    oid = codec.encode_oid(_SAVE_PERSISTENT_DATA)
    varbind = codec.encode_varbind(oid, codec.INTEGER, codec.encode_integer(1))
    response = await session.request(codec.SET, varbind)
    if response is None:
        raise session.silence()
    _require(response.status, "have its keys saved")


def _require(status: str, deed: str) -> None:
    if status != "noError":
        raise RefusedError(
            f"snmpd does not let this user {deed} ({status}).\n"
            "Run `palisade-agent setup` there again, and restart snmpd."
        )
