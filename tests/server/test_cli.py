"""The commands that need no gateway."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from palisade.cli import main
from palisade.services.gateways import parse_endpoint

EXAMPLE = Path(__file__).parents[2] / "examples/two-sites.yaml"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    unset = ("DATABASE_URL", "STORE_KEY", "AUTH_PASS", "PRIV_PASS", "DATA_DIR")
    environ = {f"PALISADE_{name}": None for name in unset} | {"XDG_DATA_HOME": str(tmp_path)}

    def run(*arguments, stdin=None, **variables):
        env = environ | variables
        return CliRunner().invoke(main, arguments, stdin, env=env, catch_exceptions=False)

    return run


def edited(old, new):
    Path("policy.yaml").write_text(EXAMPLE.read_text().replace(old, new, 1))
    return "policy.yaml"


def test_check_needs_no_store(run, tmp_path):
    result = run("check", str(EXAMPLE))
    assert result.exit_code == 0
    assert 'warning: SSH to "paris" and "oslo" would be cut' in result.stderr
    assert "3 rules for 2 gateways; 4 tests passed" in result.stdout
    assert list(tmp_path.iterdir()) == []


def test_check_imports_neither_sql_nor_snmp():
    command = [sys.executable, "-X", "importtime", Path(sys.executable).with_name("palisade")]
    imports = subprocess.run(
        [*command, "check", EXAMPLE], capture_output=True, text=True, check=True
    )
    assert "yaml" in imports.stderr
    assert not any(name in imports.stderr for name in ("sqlalchemy", "pysnmp", "flask"))


def test_warnings_go_to_stderr_and_exit_zero(run):
    result = run("check", edited("networks:\n", "  rome: {}\nnetworks:\n"))
    assert result.exit_code == 0
    assert 'policy.yaml:6: warning: gateway "rome" is in no policy' in result.stderr


@pytest.mark.parametrize("command", [["check"], ["plan"], ["apply", "--yes"]])
def test_a_failing_test_stops_the_command(run, command):
    result = run(*command, edited("expect: protect", "expect: accept"))
    assert (result.exit_code, result.stdout) == (1, "")
    assert "policy.yaml:20: test failed: tcp/5432 from 10.1.0.5" in result.stderr
    assert run("export").stdout == "version: 1\n"


def test_json_reports_errors_too(run):
    result = run("check", "--json", edited("with: strong", "with: strng"))
    assert result.exit_code == 1
    (error,) = json.loads(result.stdout)["errors"]
    assert (error["file"], error["line"], error["mend"]) == (
        "policy.yaml",
        17,
        'Did you mean "strong"?',
    )


def test_apply_names_what_the_store_lacks_but_not_the_secret(run):
    result = run("apply", "--yes", edited("auth: psk", "secret: hunter2"))
    assert result.exit_code == 1
    assert 'policy.yaml:4: gateway "paris" was never added' in result.stderr
    assert (
        'policy.yaml:11: protection "strong": the secret that it names is not set' in result.stderr
    )
    assert "hunter2" not in result.output


def test_static_sas_refuse_a_secret_that_could_be_guessed(run):
    def refused(secret):
        run("secret", "set", "pin", stdin=f"{secret}\n")
        file = edited("auth: psk, ike: aes256gcm16-prfsha384-ecp384", "auth: static, secret: pin")
        return "too short for static SAs" in run("apply", "--yes", file).stderr

    assert (refused("hunter2"), refused("5f" * 16)) == (True, False)


def test_an_empty_store_reports_that_and_exports_a_valid_file(run, tmp_path):
    assert "No gateways yet" in run("status").stdout
    assert json.loads(run("gateway", "list", "--json").stdout) == {"gateways": []}
    Path("policy.yaml").write_text(run("export").stdout)
    assert run("check", "policy.yaml").exit_code == 0
    assert (tmp_path / "palisade/palisade.db").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("arguments", "stdin", "words"),
    [
        ("check missing.yaml", None, "missing.yaml: No such file"),
        ("check .", None, "Is a directory"),
        ("status nowhere", None, 'no gateway is named "nowhere"'),
        ("gateway remove nowhere", None, 'no gateway is named "nowhere"'),
        ("gateway release nowhere", None, 'no gateway is named "nowhere"'),
        ("gateway add a 127.0.0.1:1 --user u", "", "Set PALISADE_AUTH_PASS"),
        ("gateway add a 127.0.0.1:1 --user u", "short\nlong enough\n", "at least 8"),
        ("gateway add a 127.0.0.1:1 --user u --auth md5", "12345678\n" * 2, "sha256"),
        ("gateway add a 127.0.0.1:99999 --user u", "12345678\n" * 2, "not an address"),
        ("gateway add self 127.0.0.1:1 --user u", "12345678\n" * 2, "meaning of its own"),
        ("secret set partner", "\n", "the secret is empty"),
        ("secret set partner", "x" * 5000, "too long"),
        ("serve --listen :::::x:/", None, "not an address"),
        ("serve --listen a..b", None, "not an address"),
    ],
)
def test_bad_input_gets_a_cause_and_a_mend(run, arguments, stdin, words):
    result = run(*arguments.split(), stdin=stdin)
    assert (result.exit_code, result.stdout) == (1, "")
    assert words in result.stderr
    assert len(result.stderr.splitlines()) == 2


def test_a_data_folder_that_cannot_be_used_is_explained(run, tmp_path):
    (tmp_path / "palisade.db.migration.lock").mkdir()
    for folder in "~no-such-user/data", str(tmp_path):
        result = run("status", PALISADE_DATA_DIR=folder)
        assert (result.exit_code, result.stdout) == (1, "")
        assert "PALISADE_DATA_DIR" in result.stderr


def test_no_part_of_a_database_password_with_an_at_sign_is_shown(run):
    result = run("status", "--json", PALISADE_DATABASE_URL="postgresql://u:top@hunter2@/db")
    assert result.exit_code == 1
    assert "%40" in result.stderr
    assert "hunter2" not in result.output


@pytest.mark.parametrize(
    ("text", "endpoint"),
    [
        ("gw.example", ("gw.example", 161)),
        ("192.0.2.1:1161", ("192.0.2.1", 1161)),
        ("2001:db8::1:161", ("2001:db8::1:161", 161)),
        ("[2001:db8::1]:1161", ("2001:db8::1", 1161)),
        ("[fe80::1%eth0]", ("fe80::1%eth0", 161)),
    ],
)
def test_an_address_may_have_a_port(text, endpoint):
    assert parse_endpoint(text, 161) == endpoint
