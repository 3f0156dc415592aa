"""Signing in through OpenID Connect, with a provider on loopback."""

import socket
from urllib.parse import parse_qs, urlsplit

import oidc_provider_mock
import pytest
import requests
from flask import Flask

from palisade.errors import PalisadeError
from palisade_console.provider import Provider

SETTINGS = {
    "PALISADE_OIDC_CLIENT_ID": "palisade",
    "PALISADE_OIDC_CLIENT_SECRET": "a secret",
    "PALISADE_OIDC_NAME": "Example ID",
    "PALISADE_OIDC_ADMINISTRATORS": "boss@example.org",
    "PALISADE_OIDC_EDITORS": "netops, security",
    "PALISADE_OIDC_VIEWERS": "staff",
}


@pytest.fixture(scope="module")
def issuer():
    with (
        pytest.MonkeyPatch.context() as patch,
        oidc_provider_mock.run_server_in_thread(require_nonce=True) as server,
    ):
        patch.setenv("no_proxy", "*")
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")  # for the mock, which has no TLS
        yield f"http://127.0.0.1:{server.server_port}"


@pytest.fixture
def settings(issuer):
    return SETTINGS | {"PALISADE_OIDC_ISSUER": issuer}


@pytest.fixture
def approve(issuer):
    """Takes a visitor to the provider, and returns the URL by which they come back."""

    def approve(client, subject, change=lambda url: url, **claims):
        requests.put(f"{issuer}/users/{subject}", json=claims).raise_for_status()
        there = change(client.get("/sign-in/provider?next=/account").location)
        return requests.post(there, {"sub": subject}, allow_redirects=False).headers["Location"]

    return approve


def test_role_follows_the_groups_at_each_sign_in(app, stranger, approve, services):
    assert "Sign in with Example ID" in stranger.words("/sign-in")
    asked = parse_qs(urlsplit(stranger.get("/sign-in/provider").location).query)
    assert asked["code_challenge_method"] == ["S256"]

    back = approve(stranger, "u1", preferred_username="grace", groups=["staff", "security"])
    assert "grace Editor" in stranger.words(back)
    elsewhere = app.test_client()
    elsewhere.get(approve(elsewhere, "u1", preferred_username="renamed", groups=["staff"]))
    assert "grace Viewer" in stranger.words("/account")
    assert elsewhere.sign_in(name="grace", password="").status_code == 403

    assert "has no role" in elsewhere.words(approve(elsewhere, "u1", groups=[]))
    assert not stranger.signed_in
    assert [user.name for user in services.access.users.all()] == ["admin"]


def test_only_a_verified_address_counts_and_a_name_takes_over_nothing(stranger, approve):
    back = approve(stranger, "u2", preferred_username="admin", groups=["staff"])
    assert 'Another account is named "admin"' in stranger.words(back)
    back = approve(stranger, "u3", email="boss@example.org")
    assert "has no role" in stranger.words(back)
    assert not stranger.signed_in
    back = approve(stranger, "u3", email="boss@example.org", email_verified=True)
    assert "boss@example.org Administrator" in stranger.words(back)


def test_answer_meant_for_another_sign_in_is_refused(app, stranger, approve):
    other = app.test_client()
    assert "has expired" in other.words(approve(stranger, "u4", groups=["staff"]))
    back = approve(stranger, "u4", lambda url: url.replace("nonce=", "nonce=x"), groups=["staff"])
    assert "did not succeed" in stranger.words(back)
    assert (stranger.signed_in, other.signed_in) == (False, False)


class TestProviderThatIsDown:
    @pytest.fixture
    def issuer(self, issuer):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            yield f"http://127.0.0.1:{closed.getsockname()[1]}"

    def test_local_accounts_still_work(self, stranger):
        assert "did not succeed" in stranger.words("/sign-in/provider")
        stranger.sign_in()
        assert stranger.signed_in


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"ISSUER": "http://id.invalid"}, "not an https URL"),
        ({"CLIENT_ID": ""}, "CLIENT_ID is not set"),
        ({"ADMINISTRATORS": "", "EDITORS": ",", "VIEWERS": ""}, "no group"),
    ],
)
def test_bad_settings_are_refused_at_the_start(settings, change, words):
    with pytest.raises(PalisadeError, match=words):
        Provider(Flask(__name__), settings | {f"PALISADE_OIDC_{k}": v for k, v in change.items()})
