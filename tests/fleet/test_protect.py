"""Tunnels, from the policy file to ESP on the wire."""

import base64
import zlib
from contextlib import closing
from pathlib import Path

from sqlalchemy import select

from palisade.services import Services
from palisade_db import models
from palisade_lab import Flow

from ..server.support import rule
from .support import BOTH, LAN

EXAMPLE = Path(__file__).parents[2] / "examples/two-sites.yaml"
DB = Flow(LAN, "10.2.0.10", "tcp/5432")


def spis(palisade):
    tunnels = palisade.status()["paris"]["agent"]["tunnels"]
    return {sa["spi"] for tunnel in tunnels for sa in tunnel["sas"]}


def test_the_example_becomes_a_tunnel_that_outlives_edits(palisade, two_sites):
    net, paris = two_sites, two_sites["paris"]
    palisade.enrol(paris, net["oslo"])
    assert net.probe(DB).verdict == "clear"
    assert "enforced on 2 of 2" in palisade("apply", "--yes", EXAMPLE).stdout
    net.await_tunnel(DB)
    expected = {
        Flow(LAN, "10.2.0.40", "tcp/5432"): "esp",
        Flow(LAN, "10.2.0.41", "tcp/5432"): "dropped",
        Flow(LAN, "10.2.0.10", "tcp/8080"): "clear",
        Flow(LAN, "10.2.0.10", "tcp/23"): "dropped",
    }
    assert [outcome.verdict for outcome in net.probe_all(list(expected))] == list(expected.values())

    agent = palisade.status()["paris"]["agent"]
    (tunnel,) = agent["tunnels"]
    assert (tunnel["peer"], tunnel["protection"], tunnel["state"]) == ("oslo", "strong", "up")
    assert [sa["algorithms"] for sa in tunnel["sas"] if sa["packets"]] == ["aes256gcm16"] * 2
    assert agent["rules"][1]["packets"] > 0
    before = {sa["spi"] for sa in tunnel["sas"]}

    trace = palisade("trace", "--from", LAN, "--to", "databases", "--service", "postgres").stdout
    (outbound,) = (sa["spi"] for sa in tunnel["sas"] if sa["direction"] == "outbound")
    assert (
        f'paris -> oslo with "strong", tunnel mode, aes256gcm16, up, SPI 0x{outbound:08x}' in trace
    )

    edited = palisade.folder / "edited.yaml"
    edited.write_text(palisade("export").stdout.replace("[tcp/5432]", "[tcp/5432, tcp/8080]"))
    palisade("apply", "--yes", edited)
    assert net.verdict(LAN, "10.2.0.10", "tcp/8080") == "esp"

    # A server that has to walk the gateway finds every row as it wrote it, but for the key.
    with (
        closing(Services.open(palisade.environ)) as services,
        services.database.transaction() as db,
    ):
        db.query(models.Deployment).update({"rows": None})
    assert palisade("apply", "--yes", edited).stdout.count("sent 1 row in 1 PDU") == 2
    assert net.probe(DB).verdict == "esp"
    assert spis(palisade) == before

    palisade("gateway", "release", "paris")
    assert paris.snmp.table("ipsaCredentialTable") == {}
    assert "spi" not in paris.run("ip xfrm state")


def test_two_protections_between_one_pair_each_carry_their_own_rules(palisade, two_sites):
    net = two_sites
    palisade.enrol(net["paris"], net["oslo"])
    named = "correct horse battery staple"
    palisade("secret", "set", "partner", stdin=f"{named}\n")
    protections = {
        "strong": {},
        "light": {
            "ike": "aes128-sha256-x25519",
            "esp": "aes128-sha256-x25519",
            "secret": "partner",
        },
    }
    both = ["paris", "oslo"]
    rules = [
        rule("db", "protect", "paris", "oslo", "tcp/5432"),
        rule("mesh", "protect", both, both, "udp/514") | {"with": "light"},
        rule("own", "protect", "self", "self", "udp/123") | {"with": "light"},
        rule("rest"),
    ]
    palisade.apply(rules, BOTH, protections=protections)
    net.await_tunnel(DB)
    net.await_tunnel(Flow("10.2.0.5", LAN, "udp/514"))
    net.await_tunnel(Flow("2001:db8:1::5", "2001:db8:2::5", "udp/514"))
    net.await_tunnel(Flow("192.0.2.1", "192.0.2.2", "udp/123"))
    assert net.verdict(LAN, "10.2.0.10", "udp/515") == "clear"
    for status in palisade.status().values():
        used = {
            tunnel["protection"]: {sa["algorithms"] for sa in tunnel["sas"] if sa["packets"]}
            for tunnel in status["agent"]["tunnels"]
        }
        assert used == {"strong": {"aes256gcm16"}, "light": {"aes128-sha256"}}

    for command in ["status", "paris"], ["export"], ["plan", palisade.folder / "policy.yaml"]:
        palisade(*command)
    assert_no_secret_came_out(palisade, net, named.encode())


def assert_no_secret_came_out(palisade, net, named):
    with closing(Services.open(palisade.environ)) as services:
        store = services.store
        with services.database.transaction() as session:
            (key,) = session.scalars(select(models.TunnelKey))
            tables = models.Snapshot, models.Deployment
            blobs = [blob for table in tables for blob in session.scalars(select(table.rows))]
        secrets = [named, store.vault.unseal(key.sealed_value, "key of tunnel 1 2 strong")]
        for name, gateway in store.gateways().items():
            secrets += [gateway.credentials.auth_key, gateway.credentials.priv_key]
            secrets += [net[name].auth_pass.encode(), net[name].priv_pass.encode()]
    database = (palisade.folder / "data/palisade.db").read_bytes()
    seen = b"".join([palisade.transcript.encode(), database, *map(zlib.decompress, blobs)])
    assert b"partner" in seen
    for secret in secrets:
        for form in secret, secret.hex().encode(), base64.b64encode(secret):
            assert form not in seen


def test_without_an_ike_daemon_protected_traffic_is_dropped_and_apply_says_so(
    palisade, clear_sites
):
    palisade.enrol(clear_sites["paris"], clear_sites["oslo"])
    changes = palisade.apply(
        [rule("db", "protect", "paris", "oslo", "tcp/5432"), rule("rest")], BOTH
    )
    assert "IKE daemon is absent" in changes["paris"]["warning"]
    assert clear_sites.probe(DB).verdict == "dropped"
    assert clear_sites.verdict(LAN, "10.2.0.10", "tcp/80") == "clear"
