"""Whatever the server reads, damaged, gives either a sound result or an error for the user.

Each test makes the same few mutants every time. With FUZZ_SECONDS it makes new ones for that long.
"""

import asyncio
import itertools
import json
import os
import random
import re
import time
from collections import Counter
from importlib.resources import files
from pathlib import Path

import pytest

from palisade import mib
from palisade.compiler import Renewal, compile_gateway
from palisade.errors import PolicyError
from palisade.graph import Graph
from palisade.importers import Source
from palisade.rows import BINDINGS, RULES, Change, Key, Secret
from palisade.snmp import codec, message, varbinds
from palisade.snmp.agent import Agent
from palisade.snmp.errors import GatewayError, MalformedError
from palisade.snmp.session import Response
from palisade.snmp.usm import Credentials

from ..importers.support import IMPORTERS, model, sample
from ..server.support import Keyring, parse

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.yaml"))
OBJECTS = json.loads(files("palisade").joinpath("mib.json").read_bytes())["objects"]
SECONDS = float(os.environ.get("FUZZ_SECONDS", "0"))

MARKS = [*"\"'\\{}[]!#,;:=/*-+&|>~@. \t\n\0\u2028\ud800²", "", "::", "<<: ", "tag:", "%any", "-j"]
WORDS = ["0", "255", "256", "65536", "4294967296", "9" * 5000, "٣", "é" * 63, "any", "self", "0x"]


def damaged_text(text, rng):
    pieces = re.findall(r"\w+|\W", text)
    words = [at for at, piece in enumerate(pieces) if piece.isalnum()]
    for at in sorted(rng.sample(words, rng.choice([1, 1, 2, 4])), reverse=True):
        if rng.random() < 0.6:
            pieces[at] = rng.choice([rng.choice(WORDS), pieces[min(rng.choice(words), at)]])
        else:
            at += rng.randrange(2)
            pieces[at : at + rng.choice([0, 1, 1, 6])] = [rng.choice(rng.choice([MARKS, pieces]))]
    return "".join(pieces)


def damaged_bytes(data, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(data) + 1)
        new = bytes([rng.choice([0, 0x7F, 0x80, 0x84, 0xFF, rng.randrange(256)])])
        new, old = rng.choice([(new, 1)] * 6 + [(new * rng.randrange(9), rng.randrange(9))])
        data = data[:at] + new + data[at + old :]
    return data


@pytest.fixture
def fuzz(request, capped):
    """`fuzz(count, mutant, read)`: `read` says whether it has accepted what `mutant` made."""

    def fuzz(count, mutant, read):
        rng, outcomes = random.Random(None if SECONDS else request.node.name), Counter()
        end = time.process_time() + SECONDS
        while time.process_time() < end if SECONDS else outcomes.total() < count:
            given = mutant(rng)
            try:
                with capped(seconds=3):
                    outcomes[read(given)] += 1
            except BaseException as error:
                error.add_note(f"The input was {given!r}")
                raise
        print(f"{request.node.name}: {outcomes.total():,} inputs, {outcomes[True]:,} accepted")
        assert outcomes.keys() == {True, False}

    return fuzz


def assert_helpful(problems, text):
    for problem in problems:
        assert 1 <= problem.line <= len(text.splitlines()) + 1
        assert problem.mend
        assert (problem.cause + problem.mend).isprintable()


def assert_within_the_mib(key, row):
    varbinds.encode_change(Change(key, None, row))
    for name, value in row.items():
        value = value.value if isinstance(value, Secret) else value
        if isinstance(value, Key) or value in OBJECTS[name]["enums"]:
            continue
        size = len(value.encode()) if isinstance(value, str) else value
        size = len(size) if isinstance(size, bytes) else size
        assert any(low <= size <= high for low, high in OBJECTS[name]["bounds"]), name


def test_policy_files(fuzz):
    texts = [path.read_text(encoding="utf-8") for path in EXAMPLES]

    def read(text):
        try:
            file = parse(text)
        except PolicyError as error:
            assert_helpful(error.problems, text)
            return False
        for name in file.covered:
            interfaces = dict(zip(file.interfaces_of(name), itertools.count(1)))
            held, renewal = Graph({BINDINGS: {}}), Renewal.NOTHING
            program = compile_gateway(file, name, Keyring(), held, renewal, interfaces=interfaces)
            for key, row in program.rows.items():
                assert_within_the_mib(key, row)
        return True

    def mutant(rng):
        text = re.sub(r"#.*", "", rng.choice(texts))
        return damaged_text(text, rng).encode(errors="replace").decode()

    fuzz(150, mutant, read)


@pytest.mark.parametrize("name", IMPORTERS)
def test_imported_files(fuzz, name):
    def read(text):
        try:
            result = IMPORTERS[name](Source(name, text))
        except PolicyError as error:
            assert_helpful(error.problems, text)
            return False
        assert_helpful([*result.differences, *result.warnings], text)
        model(result)
        return True

    original = sample(name).content
    fuzz(60, lambda rng: damaged_text(original, rng), read)


USER = Credentials(b"engine", "palisade", "sha256", "aes128", bytes(32), bytes(16))
COLUMNS = {
    "spdRuleDefDescription": "déjà",
    "spdRuleDefFilter": Key("diffServMultiFieldClfrTable", (300,)),
    "spdRuleDefFilterNegated": "true",
    "palisadeRulePackets": 1 << 63,
}
ROW = b"".join(
    varbinds.encode_value(name, value, varbinds.encode_index(Key(RULES, ("wéb",))))
    for name, value in COLUMNS.items()
)


def test_messages(fuzz):
    """Damaged on the way, or before they are signed. Only the latter may pass for authentic."""
    pdu = message.pdu(codec.RESPONSE, 7, ROW)

    def mutant(rng):
        level = rng.choice([message.OPEN, message.SIGNED, message.ENCRYPTED])
        if rng.random() < 0.5:
            return message.encode(9, level, USER, 1, 1, damaged_bytes(pdu, rng)), True
        sent = message.encode(9, level, USER, 1, 1, pdu)
        arrived = damaged_bytes(sent, rng)
        return arrived, arrived == sent

    def read(given):
        datagram, as_signed = given
        try:
            answer = message.decode(datagram, USER)
        except MalformedError:
            return False
        assert as_signed or answer.level == message.OPEN
        return True

    fuzz(500, mutant, read)


def test_varbinds(fuzz):
    class Repeater:
        """Gives one answer to the first request, and the next to all others."""

        endpoint = "nowhere"

        def __init__(self, first, rest):
            self._answers = itertools.chain([first], itertools.repeat(rest))

        async def request(self, *_, **__):
            return Response("noError", codec.wrap(codec.SEQUENCE, next(self._answers)))

    end = codec.encode_varbind(b"\x2b", codec.END_OF_MIB_VIEW) * len(COLUMNS)
    columns = [mib.OBJECTS[name] for name in COLUMNS]

    def read(answers):
        try:
            rows = loop.run(Agent(Repeater(*answers)).walk(mib.TABLES[RULES], columns))
        except GatewayError:
            return False
        for key, row in rows.items():
            assert varbinds.decode_index(mib.TABLES[RULES], varbinds.encode_index(key)) == key
            assert all(abs(value) < 1 << 64 for value in row.values() if isinstance(value, int))
        return True

    with asyncio.Runner() as loop:
        fuzz(300, lambda rng: (damaged_bytes(ROW, rng), rng.choice([end, end, ROW])), read)
