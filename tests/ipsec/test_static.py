"""Static SAs between two gateways."""

import pytest

from palisade_lab import Flow, eventually
from palisade_lab.rows import INBOUND, OUTBOUND, index, static_tunnel
from palisade_lab.snmp import SnmpError

PARIS, OSLO = "192.0.2.1", "192.0.2.2"


def both_ends(name, spi, key_size=20, auth_size=0, peers=(OSLO, PARIS), **columns):
    """paris receives on `spi`, and oslo on the next."""
    keys = tuple(bytes([n]) * key_size for n in (1, 2))
    auth = tuple(bytes([n]) * auth_size for n in (3, 4))
    return (
        static_tunnel(name, peers[0], spi, spi + 1, keys=keys, auth_keys=auth, **columns),
        static_tunnel(
            name, peers[1], spi + 1, spi, keys=keys[::-1], auth_keys=auth[::-1], **columns
        ),
    )


def connect(pair, *args, **options):
    near, far = both_ends(*args, **options)
    pair.paris.protect(near)
    pair.oslo.protect(far)
    assert pair.carries()
    return near


def test_each_kind_of_cipher_carries_traffic_and_shows_in_the_sa_table(pair):
    ciphers = {  # cipher, key bits, integrity; and the sizes of the two secrets
        "aes256gcm8": (18, 256, 0, 36, 0),
        "aes192gcm12": (19, 0, 0, 28, 0),
        "chacha20poly1305": (28, 0, 0, 36, 0),
        "aes128-sha1": (12, 128, 2, 16, 20),
        "aes256ctr-sha384": (13, 256, 6, 36, 48),
        "null-sha512": (11, 0, 7, 0, 64),
    }
    near, far, flows = [], [], []
    for n, (name, (cipher, bits, integrity, *sizes)) in enumerate(ciphers.items()):
        ends = both_ends(
            name,
            1000 + 2 * n,
            *sizes,
            ipsaEspTranCipherTransformId=cipher,
            ipsaEspTranCipherKeyLength=bits,
            ipsaEspTranIntegrityAlgorithmId=integrity,
        )
        near.append((ends[0], "10.1.0.0/24", f"10.2.{n}.0/24"))
        far.append((ends[1], f"10.2.{n}.0/24", "10.1.0.0/24"))
        flows.append(Flow("10.1.0.5", f"10.2.{n}.5", "udp/7"))
    pair.paris.protect(*near)
    assert not any(outcome.delivered for outcome in pair.net.probe_all(flows))
    pair.oslo.protect(*far)

    assert {(o.verdict, o.replied) for o in pair.net.probe_all(flows)} == {("esp", True)}
    assert {state for state, _ in pair.paris.tunnels().values()} == {"up"}
    sas = {
        key.partition(".")[2]: sa for key, sa in pair.paris.snmp.table("palisadeSaTable").items()
    }
    assert len(sas) == 2 * len(ciphers)
    for n, name in enumerate(ciphers):
        inbound, outbound = sas[f"{INBOUND}.{1000 + 2 * n}"], sas[f"{OUTBOUND}.{1001 + 2 * n}"]
        assert inbound["palisadeSaAlgorithms"] == outbound["palisadeSaAlgorithms"] == name
        assert inbound["palisadeSaSource"] == outbound["palisadeSaDestination"] == b"\xc0\0\2\2"
        assert 0 < inbound["palisadeSaPackets"] < outbound["palisadeSaPackets"]


def test_ipv6_ends_carry_both_families(pair):
    near, far = both_ends("six", 2000, peers=("2001:db8::2", "2001:db8::1"))
    for end, action in ((pair.paris, near), (pair.oslo, far)):
        end.protect(action, (action, end.gateway.network6, end.far.network6))
    assert pair.carries()
    assert pair.carries(Flow("2001:db8:1::5", "2001:db8:2::5", "tcp/80"))
    assert pair.net.verdict("2001:db8:1::5", "2001:db8:ffff::1", "tcp/80") == "clear"


def test_transport_mode_protects_the_gateways_own_traffic(pair):
    near, far = both_ends("transport", 3000, ipsaSaPreActActionType=2)
    own = Flow(PARIS, OSLO, "tcp/80")
    pair.paris.protect((near, PARIS, OSLO))
    assert not pair.carries(own)
    pair.oslo.protect((far, OSLO, PARIS))
    assert pair.carries(own)
    assert set(pair.paris.snmp.walk("palisadeSaMode").values()) == {"transport"}


def test_settings_reach_the_kernel_and_new_sas_are_logged(pair):
    connect(
        pair,
        "tuned",
        4000,
        ipsaSaPreActDFHandling="clear",
        ipsaSaPreActDoActionLogging=True,
        ipsaSaPreActActionLifetimeKB=64,
        ipsaEspTranMaxLifetimeSec=600,
        ipsaEspTranReplayWindowSize=512,
    )
    states = pair.paris.gateway.run("ip -s xfrm state")
    for setting in ("nopmtudisc", "replay_window 512", "hard 65536(bytes)", "hard 600(sec)"):
        assert setting in states
    logged = f'tunnel "tuned": new inbound SA from {OSLO} to {PARIS}, SPI 0x00000fa0'
    assert logged in pair.paris.gateway.agent.log()


def packets_sent(end):
    counts = end.snmp.walk("palisadeSaPackets")
    return sum(count for name, count in counts.items() if name.split(".")[2] == str(OUTBOUND))


def test_the_peer_sees_no_replays_after_a_restart_a_rename_or_a_flush(pair):
    connect(pair, "old", 5000)
    paris = pair.paris.gateway
    assert all(outcome.replied for outcome in pair.net.probe_all([pair.there] * 20))
    sent = packets_sent(pair.paris)

    paris.agent.restart()
    assert packets_sent(pair.paris) == sent > 20
    assert pair.carries()

    pair.paris.protect(both_ends("new", 5000)[0])
    assert pair.paris.tunnels().keys() == {"new"}
    assert pair.carries()

    paris.ip("xfrm state flush", "xfrm policy flush")
    eventually(lambda: pair.paris.spis() == {5000, 5001}, "the SAs to return")
    assert pair.carries()
    assert "XfrmInStateSeqError     \t0\n" in pair.oslo.gateway.run("cat /proc/net/xfrm_stat")


def test_a_reboot_repeats_no_sequence_number_and_no_nonce(pair):
    connect(pair, "reborn", 5500)
    headers = []
    for rebooted in False, True:
        if rebooted:
            pair.paris.gateway.reboot()
            eventually(lambda: pair.paris.spis() == {5500, 5501}, "the SAs to return")
        with pair.paris.gateway.capture("wan") as capture:
            outcomes = pair.net.probe_all([pair.there, pair.back] * 5)
            headers += [each.payload[4:16] for each in capture.packets() if each.spi == 5501]
        assert all(outcome.replied for outcome in outcomes)

    numbers = [header[:4] for header in headers]
    assert numbers == sorted(set(numbers))
    assert len({header[4:] for header in headers}) == 20


def test_a_removed_tunnel_leaves_nothing_and_others_are_left_alone(pair):
    kept = connect(pair, "kept", 6000)
    foreign = f"src {PARIS} dst 203.0.113.1 proto esp spi 7000"
    pair.paris.gateway.ip(f"xfrm state add {foreign} mode tunnel enc aes 0x{'11' * 16}")
    sent = packets_sent(pair.paris)

    pair.paris.protect(kept, (both_ends("brief", 6002)[0], "10.1.0.0/24", "10.2.1.0/24"))
    assert pair.paris.spis() == {6000, 6001, 6002, 6003, 7000}
    pair.paris.protect(kept)
    assert pair.paris.spis() == {6000, 6001, 7000}
    assert packets_sent(pair.paris) == sent > 0

    pair.paris.release()
    assert pair.paris.spis() == {7000}
    assert "mark" not in pair.paris.gateway.run("ip xfrm policy")
    pair.paris.gateway.ip(f"xfrm state delete {foreign}")


def test_an_spi_that_another_program_holds_is_refused_and_nothing_changes(pair):
    connect(pair, "working", 8000)
    foreign = f"src 203.0.113.1 dst {PARIS} proto esp spi 8002"
    pair.paris.gateway.ip(f"xfrm state add {foreign} mode tunnel enc aes 0x{'11' * 16}")

    with pytest.raises(SnmpError, match="commitFailed"):
        pair.paris.protect(both_ends("clashing", 8002)[0])
    assert "has the SPI 8002" in pair.paris.snmp.get("palisadeLastError.0")
    assert pair.paris.spis() == {8000, 8001, 8002}
    assert pair.carries()
    pair.paris.gateway.ip(f"xfrm state delete {foreign}")


def test_an_expired_sa_stays_down_until_its_rows_change(pair):
    action = connect(pair, "mortal", 9000)
    pair.paris.snmp.set({action["ActionLifetimeSec"]: 1})
    pair.paris.await_state(action, "down", "outbound SA has reached its lifetime")
    pair.paris.gateway.agent.restart()
    assert pair.drops()

    pair.paris.snmp.set({action["ActionLifetimeSec"]: 0})
    assert pair.carries()


def test_a_disabled_credential_takes_the_tunnel_down(pair):
    action = connect(pair, "paused", 10000)
    status = f"ipsaCredAdminStatus.{index('paused-Enc2')}"
    pair.paris.snmp.set({status: "disabled"})
    pair.paris.await_state(action, "down", '"paused-Enc2" is disabled')
    assert pair.drops()
    pair.paris.snmp.set({status: "enabled"})
    assert pair.carries()


def test_a_tunnel_waits_for_a_route_to_its_peer(pair):
    near, far = both_ends("unrouted", 11000)
    pair.paris.gateway.ip(f"route add unreachable {OSLO}")
    pair.paris.protect(near)
    pair.oslo.protect(far)
    pair.paris.await_state(near, "down", f"no route to {OSLO}")
    pair.paris.gateway.ip(f"route delete unreachable {OSLO}")
    pair.net.await_tunnel(pair.there)
