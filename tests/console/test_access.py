"""Who gets in, and who does not."""

from datetime import timedelta
from urllib.parse import urlencode

import pytest
from sqlalchemy import select

from palisade.services.access import sessions
from palisade_console import throttle
from palisade_db.models import User

PASSWORD = "a password of length"


def users(services):
    with services.database.transaction() as session:
        return session.scalars(select(User)).all()


def test_first_run_leads_to_setup_and_hides_the_token(app, token):
    page = app.test_client().get("/", follow_redirects=True)
    assert page.request.path == "/setup"
    assert token not in page.text


def test_token_creates_one_administrator_only(app, services, token):
    first, second = app.test_client(), app.test_client()
    first.submit("/setup", token=f" {token} ", name="ada", password=PASSWORD)
    second.submit("/setup", token=token, name="eve", password=PASSWORD)
    assert (first.signed_in, second.signed_in) == (True, False)
    (user,) = users(services)
    assert (user.name, user.role) == ("ada", "administrator")
    assert user.password_hash.startswith("$argon2id$")


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("token", "", "token is wrong"),
        ("token", "gue\u00df", "token is wrong"),
        ("name", " ", "Give a name"),
        ("name", "a\0b", "Give a name"),
        ("name", "n" * 65, "Give a name"),
        ("password", "eleven char", "Give a password"),
        ("password", "p" * 257, "Give a password"),
    ],
)
def test_bad_setup_is_explained_and_keeps_the_token(app, services, token, field, value, words):
    visitor, form = app.test_client(), {"token": token, "name": "ada", "password": PASSWORD}
    assert words in visitor.submit("/setup", **form | {field: value}).text
    assert users(services) == []
    visitor.submit("/setup", **form)
    assert visitor.signed_in


@pytest.mark.parametrize("wrong", [{"password": "not this one"}, {"name": "x"}, {"name": "a\0"}])
def test_wrong_name_and_wrong_password_look_alike(stranger, wrong):
    answer = stranger.sign_in(**wrong)
    assert answer.status_code == 403
    assert "name and password do not match" in answer.text
    assert "not this one" not in answer.text
    assert not stranger.signed_in


def test_accents_match_however_they_are_composed(app, token):
    app.test_client().submit("/setup", token=token, name="zo\u00e9", password="\u00e9" * 12)
    visitor = app.test_client()
    visitor.sign_in(name="zoe\u0301", password="e\u0301" * 12)
    assert visitor.signed_in


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [
        ("/gateways/paris?q=db", "/gateways/paris?q=db"),
        ("https://example.org/", "/"),
        ("//example.org", "/"),
        ("/\\example.org", "/"),
        ("/\t/example.org", "/"),
    ],
)
def test_sign_in_returns_only_to_this_site(stranger, wanted, reached):
    assert stranger.sign_in(f"/sign-in?{urlencode({'next': wanted})}").location == reached


def test_sign_out_ends_a_copy_of_the_cookie_too(admin, stranger):
    stranger.set_cookie("palisade", admin.get_cookie("palisade").value)
    assert stranger.signed_in
    admin.submit("/sign-out")
    assert (admin.signed_in, stranger.signed_in) == (False, False)


def test_session_ends_with_its_lifetime(stranger, admin, monkeypatch):
    monkeypatch.setattr(sessions, "LIFETIME", timedelta(0))
    assert stranger.sign_in().status_code == 303
    assert (admin.signed_in, stranger.signed_in) == (True, False)


def test_cookie_is_guarded(app, stranger):
    plain = stranger.get("/sign-in").headers["Set-Cookie"].split("; ")
    secure = app.test_client().get("https://localhost/sign-in").headers["Set-Cookie"].split("; ")
    assert {"HttpOnly", "SameSite=Lax"} <= set(plain)
    assert ("Secure" in plain, "Secure" in secure) == (False, True)


def test_failures_stop_their_address_but_no_other(app, stranger):
    for _ in range(throttle.FAILURES_PER_ADDRESS):
        assert stranger.sign_in(password="mistyped").status_code == 403
    refusal = stranger.sign_in()
    assert refusal.status_code == 429
    assert 0 < int(refusal.headers["Retry-After"]) <= throttle.WINDOW_SECONDS

    elsewhere = app.test_client()
    elsewhere.environ_base["REMOTE_ADDR"] = "192.0.2.9"
    elsewhere.sign_in()
    assert (stranger.signed_in, elsewhere.signed_in) == (False, True)


def test_successes_are_not_throttled(stranger):
    answers = {stranger.sign_in().status_code for _ in range(throttle.FAILURES_PER_ADDRESS + 1)}
    assert answers == {303}


def test_failures_from_many_addresses_stop_a_name_for_a_while():
    now = 0
    limits = throttle.Throttle(lambda: now)

    def fail(address):
        with limits.attempt(address, "ada"):
            raise KeyError

    for number in range(throttle.FAILURES_PER_NAME):
        with pytest.raises(KeyError):
            fail(f"192.0.2.{number}")
    with pytest.raises(throttle.ThrottledError):
        fail("203.0.113.1")
    now = throttle.WINDOW_SECONDS
    with pytest.raises(KeyError):
        fail("203.0.113.1")


def test_oversized_form_is_refused(stranger):
    assert stranger.sign_in(password="p" * 100_000).status_code == 413


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("2001:db8::1", "2001:db8::2", True),
        ("2001:db8::1", "2001:db8:0:1::1", False),
        ("192.0.2.1:4001", "192.0.2.1:4002", True),
        ("[2001:db8::1]:4001", "2001:db8::2", True),
        ("::ffff:192.0.2.1", "192.0.2.1", True),
        ("::ffff:192.0.2.1", "::ffff:192.0.2.2", False),
    ],
)
def test_a_client_gains_no_guesses_by_changing_its_port_or_host_bits(one, other, same):
    limits = throttle.Throttle()
    for _ in range(throttle.FAILURES_PER_ADDRESS):
        with pytest.raises(KeyError), limits.attempt(one, "ada"):
            raise KeyError
    with pytest.raises(throttle.ThrottledError if same else KeyError), limits.attempt(other, "ada"):
        raise KeyError
