"""The log of `serve` and `worker`."""

import json
import logging
from contextlib import closing, suppress

import pytest

from palisade.cli import logs
from palisade.services import Services

FORGERY = "x\n2026-01-01 error: forged \x1b[2J"


@pytest.fixture
def audit(tmp_path, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    with closing(Services.open({"PALISADE_DATA_DIR": str(tmp_path)})) as services:
        yield services.acting_as("ada").audit


def test_a_deed_is_logged_as_fields_once_it_has_happened(audit, capsys):
    logs.start("json")
    with suppress(KeyError), audit.database.transaction() as session:
        audit.record("gateway remove", "oslo", within=session)
        raise KeyError
    audit.record("gateway add", "paris")
    (line,) = map(json.loads, capsys.readouterr().err.splitlines())
    fields = [line[name] for name in ("level", "actor", "action", "subject")]
    assert fields == ["info", "ada", "gateway add", "paris"]


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_no_text_forges_a_line(audit, capsys, log_format):
    logs.start(log_format)
    logging.getLogger("palisade.any").error("%s", FORGERY, exc_info=ValueError(FORGERY))
    (line,) = capsys.readouterr().err.splitlines()
    assert line.isprintable()
    assert line.count("forged") == 2
