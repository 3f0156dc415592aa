"""SETs that snmpd fails to undo, or could not take."""

import asyncio
from dataclasses import replace

import pytest

from palisade.snmp import codec, key_change, message
from palisade.snmp.agent import Agent, ShrunkError
from palisade.snmp.errors import GatewayError
from palisade.snmp.session import Clock, Response
from palisade.snmp.usm import Credentials
from palisade.snmp.varbinds import encode_value

OLD = Credentials(b"engine", "palisade", "sha256", "aes128", b"a" * 32, b"p" * 16)
NEW = replace(OLD, auth_key=b"A" * 32, priv_key=b"P" * 16)
AFTERMATH = {"palisadeChangeSerial": 7, "palisadeChangeTag": b"", "palisadeLastError": "no memory"}


class Refuser:
    """A session with an snmpd that answers only to `keys`, and fails every SET with `status`."""

    endpoint = "nowhere"

    def __init__(self, status, keys=OLD):
        self.clock = Clock()
        self._status, self._keys, self._signed_in = status, keys, OLD

    def sign_in(self, credentials):
        self._signed_in = credentials

    async def request(self, kind, *_, **__):
        if kind == codec.SET:
            return Response(self._status, b"")
        state = b"".join(encode_value(*item) for item in AFTERMATH.items())
        answer = Response("noError", codec.wrap(codec.SEQUENCE, state))
        return answer if self._signed_in == self._keys else None


@pytest.mark.parametrize(("status", "words"), [("commitFailed", "Nothing"), ("undoFailed", "Part")])
def test_a_refusal_says_whether_anything_took_effect(status, words):
    with pytest.raises(GatewayError, match=f"(?s)no memory.*{words} of the refused request"):
        asyncio.run(Agent(Refuser(status)).commit(7, b""))


@pytest.mark.parametrize("changed", ["auth_key", "priv_key"])
def test_a_key_change_that_was_half_undone_locks_nobody_out(changed):
    held = replace(OLD, **{changed: getattr(NEW, changed)})
    session = Refuser("undoFailed", held)
    asyncio.run(key_change.change_keys(session, OLD, NEW))  # a RefusedError discards the new keys
    assert asyncio.run(key_change.sign_in(session, replace(OLD, successor=NEW))) == held


def test_no_set_outgrows_the_size_that_snmpd_announces(monkeypatch):
    def agent_with(limit):
        monkeypatch.setattr(message, "_LARGEST_MESSAGE", limit)
        session, pdu = Refuser("noError"), message.pdu(codec.RESPONSE, 7, b"")
        session.clock.set(message.decode(message.encode(9, message.SIGNED, OLD, 1, 1, pdu), OLD))
        return Agent(session)

    agent = agent_with(8000)
    with pytest.raises(ShrunkError):
        asyncio.run(agent.commit(7, bytes(2000)))
    asyncio.run(agent.commit(7, bytes(agent.pdu_size)))
    with pytest.raises(GatewayError, match="only 1,472 bytes"):
        asyncio.run(agent_with(1472).commit(7, bytes(900)))
