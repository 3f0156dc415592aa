"""IKEv2 between two gateways: what the rows ask for, and what mends itself."""

import signal

from palisade_lab import Flow, eventually
from palisade_lab.rows import Row, credential, ike_tunnel, index

PARIS, OSLO = "192.0.2.1", "192.0.2.2"
SOON = 20  # seconds; without the agent's help, each of these waits would take minutes

HANDWRITTEN = """
connections {
    handwritten {
        remote_addrs = 203.0.113.1
    }
}
"""


def connect(pair, name, **columns):
    near, far = ike_tunnel(name, OSLO, **columns), ike_tunnel(name, PARIS, **columns)
    pair.paris.protect(near)
    pair.oslo.protect(far)
    pair.net.await_tunnel(pair.there)
    return near, far


def sibling(action, name, **columns):
    """Another IPsec action under the same IKE action."""
    return Row("ipiaIpsecAct", (name,), action.columns | columns, after=(action,))


def await_new_sas(end, old):
    def replaced():
        spis = end.spis()
        return len(spis) >= 2 and not spis & old

    eventually(replaced, "new SAs in place of the old", SOON)


def test_a_tunnel_starts_on_demand_and_a_failure_is_named_and_tried_again(pair):
    near, far = ike_tunnel("lazy", OSLO), ike_tunnel("lazy", PARIS, psk=b"another key")
    pair.paris.protect(near)
    pair.oslo.protect(far)
    assert pair.paris.tunnels()["lazy"][0] == "idle"
    assert pair.paris.snmp.get("palisadeIkeDaemon.0") == "connected"

    assert pair.drops()
    pair.paris.await_state(near, "down", "same identities and key")
    pair.oslo.await_state(far, "down", "pre-shared key differs")

    pair.paris.snmp.set({f"ipsaCredCredential.{index('lazy')}": b"another key"})
    pair.net.await_tunnel(pair.there, SOON)
    pair.oslo.await_state(far, "up")
    assert set(pair.paris.snmp.walk("palisadeSaAlgorithms").values()) == {"aes128gcm16"}


def test_one_peers_key_does_not_vouch_for_another(pair):
    def named(name, peer, **columns):
        own_name = {"ipiaIkeActIdentityType": 2, "ipiaIkeActIdentityContext": "paris"}
        return ike_tunnel(name, peer, **own_name, **columns)

    near, third = named("oslo", OSLO), named("third", "203.0.113.1", psk=b"the third's")
    pair.paris.protect(near, (third, "10.1.0.0/24", "10.3.0.0/24"))
    identity = {"ipsaPeerIdType": 2, "ipsaPeerIdValue": b"paris"}
    pair.oslo.protect(ike_tunnel("borrowed", PARIS, psk=b"the third's", **identity))
    assert pair.drops(pair.back)
    pair.paris.await_state(near, "down", "pre-shared key differs")


def test_a_peer_that_was_silent_is_called_afresh(pair):
    near, router = ike_tunnel("unheard", OSLO), pair.net.nodes["internet"]
    pair.paris.protect(near)
    pair.oslo.protect(ike_tunnel("unheard", PARIS))
    router.run("iptables-legacy -A FORWARD -j DROP")
    try:
        assert pair.drops()
        pair.paris.await_state(near, "down", "the peer does not answer")
    finally:
        router.run("iptables-legacy -F")
    assert "CONNECTING" not in pair.paris.charons_sas()
    pair.net.await_tunnel(pair.there, SOON)


def test_a_new_key_keeps_the_sas_and_a_new_proposal_replaces_them(pair):
    connect(pair, "edited")
    spis = pair.paris.spis()
    for end in (pair.paris, pair.oslo):
        end.snmp.set({f"ipsaCredCredential.{index('edited')}": b"rotated"})
    assert pair.carries()
    assert pair.paris.spis() == spis

    for end in (pair.paris, pair.oslo):
        end.snmp.set({f"ipsaEspTranCipherKeyLength.{index('edited')}": 256})
    await_new_sas(pair.paris, spis)
    assert set(pair.paris.snmp.walk("palisadeSaAlgorithms").values()) == {"aes256gcm16"}

    spis = pair.paris.spis()
    aead = {"CipherAlgorithm": 65020, "HashAlgorithm": 5, "DhGroup": 19}
    for end in (pair.paris, pair.oslo):
        end.snmp.set({f"ipiaIkeProp{column}.{index('edited')}": v for column, v in aead.items()})
    await_new_sas(pair.paris, spis)
    assert "AES_GCM_16-128/PRF_HMAC_SHA2_384/ECP_256" in pair.paris.charons_sas()
    pair.net.await_tunnel(pair.there, SOON)


def test_the_first_common_proposal_wins_and_rekeying_has_forward_secrecy(pair):
    pfs = {"ipiaIpsecActUsePfs": True, "ipiaIpsecActUseIkeGroup": True}
    near = ike_tunnel("ordered", OSLO, ipiaSaNegParamRefreshThreshSecs=10, **pfs)
    far = ike_tunnel("ordered", PARIS, **pfs)
    for end, action in ((pair.paris, near), (pair.oslo, far)):
        chacha = Row("ipsaEspTran", ("chacha",), {"CipherTransformId": 28, "MaxLifetimeSec": 30})
        first = Row("ipiaIpsecTran", (3, "ordered", 0), {"TransformName": "chacha"})
        end.snmp.set(chacha, first)
        end.protect(action)
    pair.net.await_tunnel(pair.there)

    rekeyed = "ESP:CHACHA20_POLY1305/CURVE_25519"
    eventually(lambda: rekeyed in pair.paris.charons_sas(), "a rekey with PFS", SOON)
    assert pair.carries()


def test_an_idle_tunnel_closes_and_starts_again(pair):
    near, _ = connect(pair, "idler", ipiaSaNegParamIdleDurationSecs=2)
    pair.paris.await_state(near, "idle")
    assert pair.paris.spis() == set()
    pair.net.await_tunnel(pair.there, SOON)


def test_a_named_peer_without_an_address_calls_in_over_ipv6(pair):
    name = b"paris.example".rjust(124, b"p")  # the longest that charon finds a key by
    near = ike_tunnel(
        "roving", "2001:db8::2", palisadeIpsecActAlwaysUp=True, ipiaIkeActIdentityType=2
    )
    own = credential("own-name", b"")
    own.columns["RemoteID"] = name
    pair.paris.snmp.set(own, Row("ipiaIkeId", (1, 2, "roving"), {"CredentialName": "own-name"}))
    anywhere = {"ipsaPeerIdAddressType": "unknown", "ipsaPeerIdAddress": b""}
    far = ike_tunnel("roving", "2001:db8::1", ipsaPeerIdType=2, ipsaPeerIdValue=name, **anywhere)

    pair.oslo.protect(far, (far, "2001:db8:2::/64", "2001:db8:1::/64"))
    assert pair.drops(pair.back)
    pair.paris.protect(near, (near, "2001:db8:1::/64", "2001:db8:2::/64"))

    pair.oslo.await_state(far, "up")
    assert f"remote '{name.decode()}' @ 2001:db8::1" in pair.oslo.charons_sas()
    assert pair.carries(pair.back)
    assert pair.carries(Flow("2001:db8:2::5", "2001:db8:1::5", "tcp/80"))


def test_a_peer_behind_nat_is_reached_through_udp_with_the_longest_keys_and_window(pair):
    public, router = "203.0.113.77", pair.net.nodes["internet"]
    largest = {
        "ipsaEspTranCipherTransformId": 12,
        "ipsaEspTranCipherKeyLength": 256,
        "ipsaEspTranIntegrityAlgorithmId": 7,
        "ipsaEspTranReplayWindowSize": 4096,
    }
    router.run(f"iptables-legacy -t nat -A POSTROUTING -s {PARIS} -j SNAT --to {public}")
    try:
        pair.oslo.protect(ike_tunnel("natted", public, ipsaPeerIdValue=PARIS.encode(), **largest))
        pair.paris.protect(ike_tunnel("natted", OSLO, **largest))
        router.run("conntrack -F")
        pair.net.await_tunnel(pair.there)
        assert pair.carries(pair.back)
        assert "TUNNEL-in-UDP" in pair.oslo.charons_sas()
    finally:
        router.run(["sh", "-c", "iptables-legacy -t nat -F; conntrack -F"])


def test_transport_mode_protects_the_gateways_own_traffic(pair):
    for end, here, there in ((pair.paris, PARIS, OSLO), (pair.oslo, OSLO, PARIS)):
        end.protect((ike_tunnel("transport", there, ipiaIpsecActMode="transport"), here, there))
    pair.net.await_tunnel(Flow(PARIS, OSLO, "tcp/80"))
    assert set(pair.paris.snmp.walk("palisadeSaMode").values()) == {"transport"}


def test_labels_part_equal_selectors_and_a_child_comes_and_goes_without_its_sibling(pair):
    flows = [Flow("10.1.0.5", "10.2.0.5", f"udp/{port}", source_port=port) for port in (7, 9)]
    routes = {}
    for end in (pair.oslo, pair.paris):
        one = ike_tunnel("one", end.far.address, palisadeIpsecActLabel="one")
        two = sibling(one, "two", palisadeIpsecActLabel="two")
        networks = end.gateway.network, end.far.network
        routes[end] = [(one, *networks, "udp/7"), (two, *networks, "udp/9")]
        end.protect(*routes[end])

    pair.net.await_tunnel(flows[0])
    first = pair.paris.spis()
    assert pair.oslo.tunnels()["two"][0] == "idle"
    pair.net.await_tunnel(flows[1])
    assert len(pair.paris.spis() - first) == 2
    assert pair.paris.charons_sas().count("ESTABLISHED") == 1

    pair.paris.command("two", "clear")
    eventually(lambda: pair.paris.spis() == first, "the second child to close")
    pair.net.await_tunnel(flows[1], SOON)

    pair.paris.protect(routes[pair.paris][0])
    assert pair.paris.spis() == first
    assert pair.carries(flows[0])


def test_sas_outlive_the_agent_and_a_reload_that_leaves_other_connections_alone(pair):
    connect(pair, "steady")
    paris, spis = pair.paris.gateway, pair.paris.spis()
    paris.agent.restart()
    assert "1 unloaded" in paris.swanctl(HANDWRITTEN)
    eventually(lambda: "palisade-steady" in paris.run("swanctl --list-conns"), "the connection")
    assert pair.carries()
    assert pair.paris.spis() == spis

    pair.paris.release()
    connections = paris.run("swanctl --list-conns")
    assert "handwritten" in connections
    assert "palisade" not in connections + pair.paris.charons_sas()
    assert pair.paris.spis() == set()


def test_a_tunnel_returns_unasked_after_a_kill_or_a_flush(pair):
    connect(pair, "hardy")
    paris = pair.paris.gateway

    def kill_charon():
        paris.charon.kill()
        assert pair.carries()
        paris.charon.start()

    for blow in (
        kill_charon,
        lambda: paris.ip("xfrm state flush"),
        lambda: paris.ip("xfrm policy flush"),
    ):
        spis = pair.paris.spis()
        blow()
        await_new_sas(pair.paris, spis)
        pair.net.await_tunnel(pair.back, SOON)


def test_a_release_at_the_terminal_removes_the_agents_tunnels_and_no_other(pair):
    paris = pair.paris.gateway
    paris.swanctl(HANDWRITTEN)
    connect(pair, "released")
    foreign = "src 172.16.0.1/32 dst 172.16.0.2/32 dir out"
    paris.ip(f"xfrm policy add {foreign} action block")
    paris.agent.stop()
    assert "palisade-" in paris.run("swanctl --list-conns")

    paris.run([*paris.agent.argv, "--release"])
    connections, policies = paris.run("swanctl --list-conns"), paris.run("ip xfrm policy")
    assert ("handwritten" in connections, "palisade-" in connections) == (True, False)
    assert ("172.16.0.1" in policies, "mark" in policies) == (True, False)
    assert pair.paris.spis() == set()
    paris.ip(f"xfrm policy delete {foreign}")
    paris.agent.start()


def test_traffic_is_dropped_until_charon_appears(pair):
    charon = pair.paris.gateway.charon
    charon.stop()
    near = ike_tunnel("patient", OSLO)
    pair.paris.protect(near)
    pair.oslo.protect(ike_tunnel("patient", PARIS))
    assert pair.drops()
    pair.paris.await_state(near, "down", "IKE daemon is absent")

    charon.start()
    pair.net.await_tunnel(pair.there, SOON)


def test_a_frozen_charon_does_not_hold_up_the_agent(pair):
    charon = pair.paris.gateway.charon
    pair.oslo.protect(ike_tunnel("thawed", PARIS))
    charon.signal(signal.SIGSTOP)
    try:
        pair.paris.protect(ike_tunnel("thawed", OSLO))
        assert pair.paris.snmp.get("palisadeIkeDaemon.0") == "absent"
        assert pair.drops()
    finally:
        charon.signal(signal.SIGCONT)
    pair.net.await_tunnel(pair.there, SOON)
