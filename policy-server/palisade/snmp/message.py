"""SNMPv3 messages under the user-based security model (RFC 3412, 3414, 3826 and 7860).

pysnmp's engine costs a fleet far more CPU than all else in a deployment, so only a manager's half
of the protocol is done here. The ciphers are the standard library's and OpenSSL's.
"""

import hmac
import secrets
from typing import NamedTuple

from cryptography.hazmat.decrepit.ciphers.modes import CFB
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.algorithms import AES

from palisade.snmp import codec
from palisade.snmp.codec import OCTET_STRING, SEQUENCE, Reader, wrap, wrap_integer
from palisade.snmp.errors import MalformedError
from palisade.snmp.usm import AUTH_PROTOCOLS, PRIV_PROTOCOLS, Credentials

OPEN, SIGNED, ENCRYPTED = 0, 1, 3  # levels of security, as the message's flags have them

_REPORTABLE = 4
_VERSION = _USM = 3
_LARGEST_MESSAGE = 65_507
_SALT_SIZE = 8
_ENGINE_ID_SIZES = range(5, 33)  # RFC 3411


class Message(NamedTuple):
    """A response or a report. Unless its `level` is OPEN, it is authentic."""

    id: int
    max_size: int  # of a message that its sender takes
    level: int
    engine_id: bytes
    boots: int
    time: int
    kind: int
    request_id: int
    status: int
    varbinds: bytes  # the whole list


def pdu(
    kind: int, request_id: int, varbinds: bytes, repetitions: int = 0, non_repeaters: int = 0
) -> bytes:
    numbers = b"".join(map(wrap_integer, (request_id, non_repeaters, repetitions)))
    return wrap(kind, numbers + wrap(SEQUENCE, varbinds))


def encode_probe(message_id: int) -> bytes:
    """A request from nobody, to which snmpd reports its engine ID and its clock."""
    nothing = _octets(b"")
    security = nothing + wrap_integer(0) * 2 + nothing * 3
    return _frame(message_id, OPEN, security, _scoped(b"", pdu(codec.GET, message_id, b"")))


def encode(
    message_id: int, level: int, user: Credentials, boots: int, time: int, request: bytes
) -> bytes:
    data, salt = _scoped(user.engine_id, request), b""
    if level == ENCRYPTED:
        salt = secrets.token_bytes(_SALT_SIZE)
        data = _octets(_cipher(user, boots, time, salt).encryptor().update(data))
    blank, privacy = bytes(AUTH_PROTOCOLS[user.auth_protocol]), _octets(salt)
    security = b"".join(
        (
            *(_octets(user.engine_id), wrap_integer(boots), wrap_integer(time)),
            *(_octets(user.user.encode()), _octets(blank), privacy),
        )
    )
    unsigned = _frame(message_id, level, security, data)
    end = len(unsigned) - len(data) - len(privacy)
    return unsigned[: end - len(blank)] + _signature(user, unsigned) + unsigned[end:]


def decode(datagram: bytes, user: Credentials | None) -> Message:
    """Raises MalformedError for what is not SNMPv3, or bears a signature that is not `user`'s."""
    reader = Reader(datagram)
    reader.enter()
    version = reader.integer()
    reader.enter()
    message_id, max_size, flags = reader.integer(), reader.integer(), reader.octets()
    level = int.from_bytes(flags) & ENCRYPTED
    if (version, reader.integer()) != (_VERSION, _USM) or level not in (OPEN, SIGNED, ENCRYPTED):
        raise MalformedError("it is not of SNMPv3's user-based security")
    reader.enter(OCTET_STRING)
    reader.enter()
    engine_id, boots, time = reader.octets(), reader.integer(), reader.integer()
    name, signature, end = reader.octets(), reader.octets(), reader.at
    salt = reader.octets()
    if boots < 0 or time < 0:
        raise MalformedError("its clock is out of range")
    if len(engine_id) not in _ENGINE_ID_SIZES:
        raise MalformedError("its engine ID has the wrong size")
    if level != OPEN:
        unsigned = datagram[: end - len(signature)] + bytes(len(signature)) + datagram[end:]
        if (
            user is None
            or (engine_id, name) != (user.engine_id, user.user.encode())
            or not hmac.compare_digest(signature, _signature(user, unsigned))
        ):
            raise MalformedError("its signature is wrong")
        if level == ENCRYPTED:
            reader = Reader(_cipher(user, boots, time, salt).decryptor().update(reader.octets()))
    reader.enter()
    context = reader.octets(), reader.octets()
    kind = codec.REPORT if reader.rest.startswith(bytes([codec.REPORT])) else codec.RESPONSE
    if kind == codec.RESPONSE and context != (engine_id, b""):
        raise MalformedError("it is of another context")
    reader = Reader(reader.octets(kind))
    request_id, status, _index = reader.integer(), reader.integer(), reader.integer()
    header = message_id, max_size, level, engine_id, boots, time
    return Message(*header, kind, request_id, status, reader.rest)


def _octets(content: bytes) -> bytes:
    return wrap(OCTET_STRING, content)


def _scoped(engine_id: bytes, request: bytes) -> bytes:
    return wrap(SEQUENCE, _octets(engine_id) + _octets(b"") + request)


def _frame(message_id: int, level: int, security: bytes, data: bytes) -> bytes:
    flags = _octets(bytes([level | _REPORTABLE]))
    header = wrap_integer(message_id) + wrap_integer(_LARGEST_MESSAGE) + flags + wrap_integer(_USM)
    parts = wrap_integer(_VERSION), wrap(SEQUENCE, header), _octets(wrap(SEQUENCE, security)), data
    return wrap(SEQUENCE, b"".join(parts))


def _signature(user: Credentials, unsigned: bytes) -> bytes:
    digest = hmac.digest(user.auth_key, unsigned, user.auth_protocol)
    return digest[: AUTH_PROTOCOLS[user.auth_protocol]]


def _cipher(user: Credentials, boots: int, time: int, salt: bytes) -> Cipher[CFB]:
    if len(salt) != _SALT_SIZE:
        raise MalformedError("its salt has the wrong size")
    key = user.priv_key[: PRIV_PROTOCOLS[user.priv_protocol]]
    return Cipher(AES(key), CFB(boots.to_bytes(4) + time.to_bytes(4) + salt))
