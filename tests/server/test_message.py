"""SNMPv3 messages against pysnmp's, and what a session does with answers that are not genuine."""

import asyncio
import socket

import pytest
from pyasn1.codec.ber import decoder
from pyasn1.type import univ
from pysnmp.entity import config
from pysnmp.proto.mpmod.rfc3412 import ScopedPDU, SNMPv3Message
from pysnmp.proto.secmod.rfc3414.service import UsmSecurityParameters

from palisade.snmp import codec, message
from palisade.snmp.errors import MalformedError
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

    async def converse(peer):
        async with Manager().session(*peer.getsockname()) as session:
            session.sign_in(USER)
            request = asyncio.create_task(session.request(codec.GET, b"", [30]))
            _, address = await asyncio.get_running_loop().sock_recvfrom(peer, 1000)
            for answer in answers:
                peer.sendto(answer, address)
                await asyncio.sleep(0)
            return await request

    with socket.socket(type=socket.SOCK_DGRAM) as peer:
        peer.bind(("127.0.0.1", 0))
        peer.setblocking(False)
        assert asyncio.run(converse(peer)) == ("noError", codec.wrap(codec.SEQUENCE, TAG))
