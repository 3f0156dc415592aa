"""The pages for keys, with real gateways."""

import re
from datetime import UTC, datetime
from urllib.parse import quote

from palisade.policy import reader
from palisade.services import Login, Options
from palisade.services.certificates.service import CertificateInfo, Certificates, Validity

from .scenes import MARKUP, store_peer

POLICY = b"""
version: 1
gateways:
  paris: {address: 192.0.2.1, networks: [10.1.0.0/24]}
  oslo: {address: 192.0.2.2, networks: [10.2.0.0/24]}
peers:
  acme: {address: 203.0.113.9, networks: [172.16.9.0/24]}
protections:
  signed: {auth: certificate}
  shared: {auth: psk}
policies:
  sites:
    gateways: [paris, oslo]
    rules:
      - {name: signed, from: paris, to: oslo, service: tcp/1, action: protect, with: signed}
      - {name: shared, from: paris, to: oslo, action: protect, with: shared}
      - {name: partner, from: paris, to: acme, action: protect, with: shared}
"""


def test_secret_goes_in_and_never_comes_out(admin):
    secret = "a secret that nobody may read"
    refused = admin.submit("/keys/secrets", name="", value=secret)
    admin.submit("/keys/secrets", name="acme", value=secret)
    assert (refused.status_code, secret in refused.text) == (422, False)
    for page in "/keys/secrets", "/audit":
        assert "acme" in admin.words(page)
        assert secret not in admin.get(page).text


def test_failure_stays_in_view_beside_a_later_task(admin):
    for name in "paris", "oslo":
        admin.submit(f"/keys/certificates/{name}/renew")
    admin.await_words("/keys", 'No gateway is named "paris".* No gateway is named "oslo"')


def test_revoked_certificate_is_red_while_it_is_in_use(admin, monkeypatch):
    revoked = [
        CertificateInfo("paris", "01", "", True, datetime.now(UTC), Validity.REVOKED, in_use, False)
        for in_use in (True, False)
    ]
    monkeypatch.setattr(Certificates, "all", lambda _: revoked)
    assert re.findall(r'"state (\w+)">Revoked', admin.get("/keys").text) == ["bad", "plain"]


def test_sheet_offers_to_reveal_keys_only_if_a_tunnel_has_one(admin, services):
    for auth, offered in ("certificate", False), ("psk", True):
        store_peer(services, MARKUP, auth)
        page = admin.get(f"/keys/peers/{quote(MARKUP)}").text
        assert "&lt;img src=x&gt;" in page
        assert "<img src=x>" not in page
        assert ('data-opens="reveal"' in page) == offered


def test_administrator_renews_revokes_rotates_and_reveals(admin, clear_sites, services):
    for name, each in clear_sites.gateways.items():
        login = Login(each.user, each.auth_pass.encode(), each.priv_pass.encode())
        services.add_gateway(name, each.endpoint, login)
    assert services.apply(reader.parse(POLICY, "policy"), options=Options(force=True)).ok
    admin.await_words("/gateways/paris", r"Certificate Valid until \d{4}-")

    old = services.keys.certificates.in_use()["paris"].serial
    admin.submit("/keys/certificates/paris/renew")
    admin.await_words("/keys", "Renewed the certificate of paris. Deployed to 2 gateways")
    admin.submit("/keys/certificates/paris/revoke", serial=old)
    admin.await_words("/keys", f"Deployed to 2 .* Valid in use .* paris {old[:16]}… Revoked")

    admin.submit("/keys/gateways/paris/rotate")
    admin.await_words("/gateways/paris", "Rotated 1 key. Deployed to 2 gateways")
    admin.submit("/keys/gateways/oslo/rotate-snmp")
    admin.await_words("/gateways/oslo", "In sync .* Restart snmpd there")  # its user is new

    def revealed():
        return re.search("as text</dt><dd[^>]*>(.+?)<", admin.submit("/keys/peers/acme").text)[1]

    assert "acme paris" in admin.words("/keys/peers")
    key = revealed()
    sheet = admin.words("/keys/peers/acme")
    assert ("Our networks 10.1.0.0/24" in sheet, key in sheet) == (True, False)
    assert "Key reveal acme paris with shared admin" in admin.words("/audit")
    admin.submit("/keys/peers/acme/rotate")
    admin.await_words("/keys/peers", "Rotated 1 key of acme")
    assert revealed() != key
