"""What holds for every importer: how files are saved, limits, damage, and the command."""

import itertools
import json
import re
import shutil

import pytest

from palisade.importers import Source, source, swanctl

from ..fleet.support import Palisade
from .support import IMPORTERS, SAMPLES, refused, sample

SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a bom": lambda text: text.encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n \n" + text.replace("\n", " \n\t\n").rstrip(),
    "title": lambda text: "Paris, as of 3 March 2026\nroot@paris:~# cat it\n\n" + text,
    "colours": lambda text: "\x1b[1m" + text.replace("\n", "\x1b[0m\n"),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
}


@pytest.mark.parametrize("name", IMPORTERS)
def test_a_file_reads_the_same_however_it_was_saved(name):
    translate, clean = IMPORTERS[name], sample(name)
    results = {way: translate(Source(name, save(clean.content))) for way, save in SAVED.items()}
    assert {way: each.text for way, each in results.items()} == dict.fromkeys(
        SAVED, translate(clean).text
    )


@pytest.mark.parametrize("name", IMPORTERS)
def test_letter_case_changes_nothing_but_names(name):
    translate, clean = IMPORTERS[name], sample(name)
    for recased in clean.content.upper(), clean.content.lower():
        recased = re.sub(r"\b(LO|LAN|WAN)\b", lambda name: name[0].lower(), recased)
        assert translate(Source(name, recased)).text.lower() == translate(clean).text.lower()


@pytest.mark.parametrize("name", IMPORTERS)
@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: bytes(source.MAX_BYTES + 1), "over 16 MiB"),
        (lambda: "\n" * (source.MAX_LINES + 1), "more than 200,000 lines"),
        (lambda: "x" * (source.MAX_LINE + 1), "longer than"),
        (lambda: b"PK\x03\x04\x14", "workbook"),
        (lambda: b"\x7fELF\x02\0", "not text"),
        (lambda: b"", "the file"),
    ],
)
def test_what_is_too_large_or_not_text_is_refused(capped, name, make, words):
    with capped():
        assert words in refused(IMPORTERS[name], make())[1]


def children(connections, each):
    some = "".join(f"c{n} {{ }}\n" for n in range(each))
    every = "".join(f"p{n} {{ children {{ {some} }} }}\n" for n in range(connections))
    return f"connections {{ {every} }}"


@pytest.mark.parametrize(
    ("name", "make", "words"),
    [
        ("office.rules", lambda: "-A INPUT\n" * 100_001, "more than 100,000 rules"),
        ("office.rules", lambda: "-A INPUT" + " -m tcp" * 129, "more than 256 words"),
        ("swanctl.conf", lambda: children(2001, 0), "over 2,000 connections"),
        ("swanctl.conf", lambda: children(21, 100), "more than 2,000 children"),
        ("five.classbench", lambda: sample("five.classbench").content * 20_001, "100,000 filters"),
        ("networks.csv", lambda: "name,network\n" + "a,::1\n" * 50_001, "more than 50,000 rows"),
    ],
)
def test_a_file_with_too_many_entries_is_refused(capped, name, make, words):
    with capped():
        assert words in str(refused(IMPORTERS[name], make()))


def test_includes_that_never_end_are_refused(capped):
    def endless(text):
        return lambda *_: itertools.repeat(Source("other.conf", text))

    with capped():
        for text, words in ("", "over 5,000 files"), ("include *", "more than 16 deep"):
            assert words in str(refused(swanctl.translate, "include *", includer=endless(text)))


@pytest.fixture
def palisade(tmp_path):
    return Palisade(tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        "iptables office.rules office6.rules --interface lan=10.1.0.0/16 --interface wan=any",
        "swanctl swanctl.conf",
        "classbench five.classbench",
        "csv gateways.csv",
        "csv networks.csv",
    ],
)
def test_the_command_prints_a_file_that_passes_check(palisade, tmp_path, monkeypatch, command):
    monkeypatch.chdir(SAMPLES)
    (tmp_path / "policy.yaml").write_bytes(palisade("import", *command.split()).stdout_bytes)
    palisade("check", tmp_path / "policy.yaml")
    assert not (tmp_path / "data").exists()


def test_the_exit_status_tells_an_inexact_policy_from_none(palisade, tmp_path):
    inexact = "-P INPUT DROP\n-A INPUT -m limit -j ACCEPT\n"
    result = palisade("import", "iptables", "-", stdin=inexact, status=3)
    assert "version: 1" in result.stdout
    assert 'stdin:2: "-m limit"' in result.stderr
    answer = json.loads(
        palisade("import", "iptables", "-", "--json", stdin=inexact, status=3).stdout
    )
    assert (answer["text"], answer["exact"]) == (result.stdout, False)
    assert palisade("import", "iptables", "-", stdin="-A x -j DROP", status=1).stdout == ""
    assert "No such file" in palisade("import", "csv", tmp_path / "gone", status=1).stderr


def test_the_command_follows_includes_from_the_files_own_folder(palisade, tmp_path):
    (tmp_path / "conf.d").mkdir()
    shutil.copy(SAMPLES / "swanctl.conf", tmp_path / "conf.d/sites.conf")
    (tmp_path / "main.conf").write_text("include conf.d/*.conf\n")
    result = palisade("import", "swanctl", tmp_path / "main.conf")
    assert result.stdout == palisade("import", "swanctl", SAMPLES / "swanctl.conf").stdout
    assert "conf.d/sites.conf:17:" in result.stderr
