"""Replacing a forgotten password from the command line."""

import pytest
from click.testing import CliRunner

from palisade.cli import main

NEW = "another long password"


@pytest.fixture
def change(tmp_path):
    """Runs the command on the console's store."""
    environ = {
        "PALISADE_DATA_DIR": str(tmp_path),
        "PALISADE_DATABASE_URL": None,
        "PALISADE_STORE_KEY": None,
    }

    def change(name, stdin):
        arguments = ["user", "password", name]
        return CliRunner().invoke(main, arguments, stdin, env=environ, catch_exceptions=False)

    return change


def test_the_new_password_replaces_the_old(stranger, change):
    result = change("admin", f"{NEW}\n")
    assert result.exit_code == 0
    assert NEW not in result.output
    stranger.sign_in()
    assert not stranger.signed_in
    stranger.sign_in(password=NEW)
    assert stranger.signed_in


@pytest.mark.parametrize(
    ("name", "stdin", "words"),
    [("admn", NEW, 'mean "admin"'), ("admin", "short", "12 to 256"), ("admin", b"\xff", "UTF-8")],
)
def test_a_refusal_keeps_the_old_password(stranger, change, name, stdin, words):
    result = change(name, stdin)
    assert result.exit_code == 1
    assert words in result.stderr
    stranger.sign_in()
    assert stranger.signed_in
