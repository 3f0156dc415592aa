"""SNMPv3 messages against pysnmp's, and what a session does with answers that are not genuine."""

import asyncio
import socket
from dataclasses import replace

import pytest
from pyasn1.codec.ber import decoder
from pyasn1.type import univ
from pysnmp.entity import config
from pysnmp.proto.mpmod.rfc3412 import ScopedPDU, SNMPv3Message
from pysnmp.proto.secmod.rfc3414.service import UsmSecurityParameters

from palisade.snmp import codec, message
from palisade.snmp.errors import CredentialsError, MalformedError
from palisade.snmp.session import Manager
from palisade.snmp.usm import Login
from palisade.snmp.varbinds import encode_value

ENGINE = b"\x80\x00\x1f\x88\x04engine"
USER = Login("palisade", b"auth passphrase", b"priv passphrase").localize(ENGINE)
TAG = encode_value("palisadeChangeTag", b"x" * 200)


@pytest.mark.parametrize(
    ("auth", "priv", "signer", "cipher"),
    [
        ("sha224", "aes256", "USM_AUTH_HMAC128_SHA224", "USM_PRIV_CFB256_AES_BLUMENTHAL"),
        ("sha256", "aes128", "USM_AUTH_HMAC192_SHA256", "USM_PRIV_CFB128_AES"),
        ("sha384", "aes192", "USM_AUTH_HMAC256_SHA384", "USM_PRIV_CFB192_AES_BLUMENTHAL"),
        ("sha512", "aes256", "USM_AUTH_HMAC384_SHA512", "USM_PRIV_CFB256_AES_BLUMENTHAL"),
    ],
)
def test_pysnmp_verifies_and_decrypts_a_request(auth, priv, signer, cipher):
    user = Login("palisade", b"auth passphrase", b"priv passphrase", auth, priv).localize(ENGINE)
    request = message.pdu(codec.SET, 7, TAG)
    datagram = message.encode(9, message.ENCRYPTED, user, 3, 70_000, request)
    assert b"xxxx" not in datagram

    whole, _ = decoder.decode(datagram, asn1Spec=SNMPv3Message())
    security, _ = decoder.decode(whole[2], asn1Spec=UsmSecurityParameters())
    config.AUTH_SERVICES[getattr(config, signer)].authenticate_incoming_message(
        univ.OctetString(user.auth_key), security["msgAuthenticationParameters"], datagram
    )
    plain = config.PRIV_SERVICES[getattr(config, cipher)].decrypt_data(
        univ.OctetString(user.priv_key),
        (security[1], security[2], security["msgPrivacyParameters"]),
        whole["msgData"]["encryptedPDU"],
    )
    scoped, _ = decoder.decode(bytes(plain), asn1Spec=ScopedPDU())
    assert (whole[1]["msgID"], scoped["data"]["set-request"]["request-id"]) == (9, 7)
    assert bytes(plain).startswith(codec.wrap(0x30, codec.wrap(4, ENGINE) + b"\x04\x00" + request))


def response(message_id, request_id, level=message.ENCRYPTED, user=USER, varbinds=TAG):
    pdu = message.pdu(codec.RESPONSE, request_id, varbinds)
    return message.encode(message_id, level, user, 1, 1, pdu)


def test_no_damaged_response_passes_for_authentic():
    whole = response(9, 7)
    assert message.decode(whole, USER).varbinds == codec.wrap(codec.SEQUENCE, TAG)
    cut = [whole[:size] for size in range(len(whole))]
    flipped = [
        whole[:at] + bytes([whole[at] ^ 1 << bit]) + whole[at + 1 :]
        for at in range(len(whole))
        for bit in range(8)
    ]
    for damaged in *cut, *flipped, whole + b"\x00":
        with pytest.raises(MalformedError):
            message.decode(damaged, USER)


@pytest.mark.parametrize("context", [(b"other engine", b""), (ENGINE, b"other")])
def test_only_a_report_may_come_from_another_context(monkeypatch, context):
    head = b"".join(codec.wrap(codec.OCTET_STRING, part) for part in context)
    monkeypatch.setattr(message, "_scoped", lambda _, pdu: codec.wrap(codec.SEQUENCE, head + pdu))
    assert message.decode(report(), USER).kind == codec.REPORT
    with pytest.raises(MalformedError, match="another context"):
        message.decode(response(9, 7), USER)


def converse(*rounds, last_wait=30):
    """Makes a request for each list of answers, and gives the last result."""

    async def talk(peer):
        async with Manager().session(*peer.getsockname()) as session:
            session.sign_in(USER)
            for answers in rounds:
                wait = last_wait if answers is rounds[-1] else 30
                request = asyncio.create_task(session.request(codec.GET, b"", [wait]))
                _, address = await asyncio.get_running_loop().sock_recvfrom(peer, 1000)
                for answer in answers:
                    peer.sendto(answer, address)
                    await asyncio.sleep(0)
                result = await request
            return result

    with socket.socket(type=socket.SOCK_DGRAM) as peer:
        peer.bind(("127.0.0.1", 0))
        peer.setblocking(False)
        return asyncio.run(talk(peer))


def test_a_session_takes_only_the_signed_and_encrypted_answer_to_its_own_request(monkeypatch):
    monkeypatch.setattr("secrets.randbits", lambda bits: 7)
    stranger = Login("palisade", b"other passphrase", b"priv passphrase").localize(ENGINE)
    forged = encode_value("palisadeChangeTag", b"forged")
    answers = [
        b"not SNMP",
        response(8, 7, varbinds=forged),
        response(7, 8, varbinds=forged),
        response(7, 7, message.OPEN, varbinds=forged),
        response(7, 7, message.SIGNED, varbinds=forged),
        response(7, 7, user=stranger, varbinds=forged),
        response(7, 7),
    ]

    assert converse(answers) == ("noError", codec.wrap(codec.SEQUENCE, TAG))


def report(user=USER):
    """That the signature is wrong."""
    counter = codec.encode_oid((1, 3, 6, 1, 6, 3, 15, 1, 1, 5, 0))
    pdu = message.pdu(codec.REPORT, 0, codec.encode_varbind(counter, codec.COUNTER32, b"\1"))
    return message.encode(7, message.OPEN, user, 1, 1, pdu)


def test_once_the_keys_have_worked_an_open_report_yields_to_an_authentic_answer(monkeypatch):
    monkeypatch.setattr("secrets.randbits", lambda bits: 7)
    genuine = response(7, 7)
    assert converse([genuine], [report(), genuine]).status == "noError"
    for rounds, wait in (([report(), genuine],), 30), (([genuine], [report()]), 0.2):
        with pytest.raises(CredentialsError, match="does not accept the signature"):
            converse(*rounds, last_wait=wait)


def test_an_engine_id_has_5_to_32_octets():
    for size in 5, 32:
        assert message.decode(report(replace(USER, engine_id=bytes(size))), None).engine_id
    for size in 0, 4, 33:
        with pytest.raises(MalformedError, match="engine ID"):
            message.decode(report(replace(USER, engine_id=bytes(size))), None)
