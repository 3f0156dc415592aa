"""Users, their sessions and their tokens, on the pages and from the command line."""

import csv
import io
import json
import re
from datetime import timedelta

import pytest
from click.testing import CliRunner

from palisade.cli import main
from palisade.errors import PalisadeError
from palisade.services.access import Scope, tokens
from palisade_db.models.base import now

NEW = "another long password"


@pytest.fixture
def palisade(tmp_path, stranger):
    """Runs a command on the console's store."""
    environ = {
        "PALISADE_DATA_DIR": str(tmp_path),
        "PALISADE_DATABASE_URL": None,
        "PALISADE_STORE_KEY": None,
    }
    return lambda line, stdin=None: CliRunner().invoke(
        main, line.split(), stdin, env=environ, catch_exceptions=False
    )


def test_administrator_adds_promotes_and_removes_a_user(app, admin):
    refused = admin.submit("/users", name="admin", role="viewer", password=NEW)
    assert (refused.status_code, NEW in refused.text) == (422, False)
    admin.submit("/users", name="grace", role="viewer", password=NEW)
    grace = app.test_client()
    grace.sign_in(name="grace", password=NEW)
    assert grace.get("/users").status_code == 403
    assert "/users" not in grace.get("/").text

    admin.submit("/users/grace/role", role="administrator")
    assert "grace You Administrator" in grace.words("/users")
    admin.submit("/users/grace/remove")
    assert not grace.signed_in
    assert re.search(
        "User remove grace admin .* User role grace viewer to administrator admin",
        admin.words("/audit?q=grace"),
    )


def test_last_administrator_stays(admin, visitor):
    visitor("editor")
    for path in "role", "remove":
        admin.post(
            f"/users/admin/{path}",
            data={"role": "viewer", "csrf_token": admin.csrf_token()},
            headers={"Referer": "http://localhost/users/admin"},
        )
        assert "is the only administrator" in admin.words("/users/admin")


def test_new_password_needs_the_old_and_ends_other_sessions(app, admin, stranger):
    stranger.sign_in()
    admin.submit("/account/password", current="a guess", password=NEW)
    assert "not your current password" in admin.words("/account")
    assert stranger.signed_in

    admin.submit("/account/password", current="correct horse battery", password=NEW)
    assert (admin.signed_in, stranger.signed_in) == (True, False)
    stranger.sign_in(password=NEW)
    stranger.submit("/account/sign-out-others")
    assert (admin.signed_in, stranger.signed_in) == (False, True)


def test_commands_look_after_users(palisade, app, admin):
    assert palisade("user add grace --role editor", f"{NEW}\n").exit_code == 0
    assert palisade("user role grace viewer").exit_code == 0
    listed = json.loads(palisade("user list --json").stdout)
    assert {user["name"]: user["role"] for user in listed} == {
        "admin": "administrator",
        "grace": "viewer",
    }
    assert palisade("user remove grace").exit_code == 0
    assert "grace" not in palisade("user list").stdout

    for line, stdin, words in [
        ("user password admn", NEW, 'mean "admin"'),
        ("user password admin", "short", "12 to 256"),
        ("user password admin", "p" * 257, "12 to 256"),
        ("user password admin", b"\xff", "UTF-8"),
        ("user remove admin", None, "only administrator"),
    ]:
        result = palisade(line, stdin)
        assert (result.exit_code, words in result.stderr) == (1, True)
    assert admin.signed_in

    assert NEW not in palisade("user password admin", f"{NEW}\n").output
    assert not admin.signed_in
    admin.sign_in(password=NEW)
    assert admin.signed_in


def test_token_is_shown_once_stored_nowhere_and_revocable(services, visitor, admin, tmp_path):
    editor, viewer = visitor("editor"), visitor("viewer")
    page = editor.submit("/tokens", name="ci", scope=["deploy", "read"], days="30").text
    secret, public = re.search(r"palisade_([0-9a-f]+)_[\w-]+", page).group(0, 1)
    identify = services.access.tokens.identify
    assert identify(secret).scopes == (Scope.READ, Scope.DEPLOY)
    assert identify(secret).actor == "editor (token ci)"
    assert identify(secret[:-1]) is None
    assert secret not in editor.get("/tokens").text
    assert secret[-20:].encode() not in (tmp_path / "palisade.db").read_bytes()

    assert public not in viewer.words("/tokens")
    viewer.submit(f"/tokens/{public}/revoke")
    assert identify(secret)
    admin.submit(f"/tokens/{public}/revoke")
    assert identify(secret) is None
    assert "Revoked" in editor.words("/tokens")


def test_token_never_outgrows_its_owner_or_its_time(palisade, services, visitor, monkeypatch):
    visitor("editor")
    identify = services.access.tokens.identify
    assert "does not allow keys" in palisade("token create ci --user editor --scope keys").stderr
    secret = palisade("token create ci --user editor --scope read --scope deploy").stdout.strip()
    assert secret not in palisade("token list").stdout

    palisade("user role editor viewer")
    assert identify(secret).scopes == (Scope.READ,)
    with monkeypatch.context() as later:
        later.setattr(tokens, "now", lambda: now() + timedelta(days=90))
        assert identify(secret) is None
    palisade("user remove editor")
    assert identify(secret) is None


def test_bad_token_is_explained(services, stranger):
    for name, scopes, days, words in [
        (" ", ["read"], 1, "Give a name"),
        ("ci", [], 1, "needs a scope"),
        ("ci", ["root"], 1, "not a scope"),
        ("ci", ["read"], 10**12, "1 to 366 days"),
    ]:
        with pytest.raises(PalisadeError, match=words):
            services.access.tokens.create("admin", name, scopes, days)
    assert services.access.tokens.all() == []


def test_audit_export_follows_the_search_and_holds_no_formula(services, admin, stranger):
    texts = ["=1+1", " @SUM(A1)", "-2", "a;+3", 'plain, "quoted" - é']
    for text in texts:
        services.acting_as(text).audit.record("note add", text, text)
    stranger.sign_in(name="a password by mistake")

    def exported(words):
        text = admin.get(f"/audit.csv?q={words}").data.decode("utf-8-sig")
        return list(csv.DictReader(io.StringIO(text)))[::-1]

    safe = ["'=1+1", "' @SUM(A1)", "'-2", "a;'+3", texts[-1]]
    for column in "actor", "subject", "detail":
        assert [row[column] for row in exported("NOTE+add")] == safe
    assert [row["subject"] for row in exported("refuse")] == ["an unknown name"]
