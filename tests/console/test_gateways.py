"""The console with real gateways behind it."""

import socket

from palisade.policy import reader
from palisade_lab.rows import DROP, match, member, rule

POLICY = """
version: 1
gateways:
  paris: {address: 192.0.2.1, networks: [10.1.0.0/24]}
policies:
  site:
    gateways: [paris]
    rules:
      - {name: no-telnet, service: tcp/23, action: drop, log: true}
      - {name: rest, action: accept}
"""


def enrol(admin, gateway, **changes):
    form = {
        "name": gateway.name,
        "address": gateway.endpoint,
        "user": gateway.user,
        "auth_passphrase": gateway.auth_pass,
        "priv_passphrase": gateway.priv_pass,
    }
    return admin.submit("/enrol", **form | changes).location


def test_connection_test_names_what_is_wrong(admin, site, services):
    paris = site["paris"]
    with socket.socket(type=socket.SOCK_DGRAM) as gone:
        gone.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{gone.getsockname()[1]}"
    for change, words in [
        ({"address": "no such:thing"}, "is not an address"),
        ({"address": closed}, f"{closed}"),
        ({"user": "nobody"}, "nobody"),
        ({"auth_passphrase": "a wrong one"}, "authentication passphrase"),
    ]:
        page = enrol(admin, paris, **change)
        admin.await_words(page, f"{words}.* Test again")
        assert paris.priv_pass not in admin.get(page).text

    paris.agent.stop()
    page = enrol(admin, paris)
    admin.await_words(page, "answers, but palisade-agent does not")
    assert services.gateways() == []
    paris.agent.start()
    admin.await_words(admin.submit(page).location, "paris is enrolled")


def test_gateway_from_enrolment_to_removal(admin, site, services, tmp_path):
    paris, telnet = site["paris"], ("10.1.0.5", "203.0.113.9", "tcp/23")
    assert "Enrol a gateway" in admin.words("/")
    admin.await_words(enrol(admin, paris), "paris is enrolled")
    (tmp_path / "policy.yaml").write_text(POLICY)
    assert services.apply(reader.load(tmp_path / "policy.yaml")).ok
    admin.await_words("/gateways/paris/rules", "no-telnet site any any tcp/23 Drop · logged 0 ")
    assert "198.18.0.1" in admin.words("/gateways/paris/exemptions")

    assert site.verdict(*telnet) == "dropped"
    admin.await_words("/gateways/paris/rules", "Drop · logged [1-9]")
    admin.await_words("/events", r"paris · Rule no-telnet dropped \d+ packet")
    assert services.monitor.hits()["site", "no-telnet"] > 0

    bound = paris.snmp.get("spdIngressPolicyGroupName.0")
    paris.snmp.create(member(bound, 0, rule("by-hand", match(service="tcp/25"), DROP)))
    admin.await_words("/gateways/paris", "Drift .*by-hand.* Added .* Drifted from its revision")

    admin.submit("/gateways/paris/deploy-again")
    admin.await_words("/gateways/paris", "paris In sync .* Deployed to 1 gateway")

    admin.submit("/gateways/paris/release")
    admin.await_words("/gateways/paris", "paris Unmanaged .* Released paris")
    assert site.verdict(*telnet) == "clear"
    admin.submit("/gateways/paris/remove")
    admin.await_words("/gateways", "Removed paris.* No gateways yet")
    assert "Gateway release paris admin" in admin.words("/audit")
