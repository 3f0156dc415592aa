"""A backup peer, and the notifications of tunnels, with real ESP."""

from ipaddress import ip_address

import pytest

from palisade_lab import Flow, eventually, sites
from palisade_lab.rows import ACCEPT, ACCEPT_LOG, DROP, compound_action, keys_of, match
from palisade_lab.traps import TrapSink

from .support import DATABASE, LAN, deploy, tunnel

PING = Flow(LAN, DATABASE, "icmp")
EXCERPT = 30
PSK = "a key for both peers"
PEER = f"""
connections {{
    paris {{
        proposals = aes128-sha256-x25519
        local {{
            auth = psk
        }}
        remote {{
            auth = psk
        }}
        children {{
            db {{
                local_ts = 10.2.0.0/24
                remote_ts = 10.1.0.0/24
                esp_proposals = aes128gcm16
            }}
        }}
    }}
}}
secrets {{
    ike {{
        secret = "{PSK}"
    }}
}}
"""


def paired(action):
    """An IKE action and its IPsec action, as the drafts join them."""
    return compound_action("doUntilFailure", keys_of(action), action)


@pytest.fixture(scope="module")
def _net(ipsec_lab, backend):
    """Both oslo and hub lead to a host with the database's address. Paris prefers oslo."""
    peers, options = ["oslo", "hub"], ["--backend", backend.name]
    with sites(ipsec_lab, "paris", *peers, plain=peers, agent_options=options) as net:
        paris, oslo, hub = net.gateways.values()
        hub.ip(f"route add {oslo.network} via 10.3.0.5 dev lan")
        hub.host.ip(f"route add local {oslo.network} dev lo")
        net.sink = TrapSink(net, paris)

        for far in oslo, hub:
            far.swanctl(PEER)
        common = {"remote": [oslo.network], "psk": PSK.encode()}
        net.primary = tunnel("ike", paris, oslo, ipiaIpsecActDoPacketLogging=EXCERPT, **common)
        backup = tunnel("ike", paris, hub, **common)
        paris.snmp.create(net.primary, backup)
        choice = compound_action("doUntilSuccess", paired(net.primary), paired(backup), DROP)
        logged = compound_action("doAll", ACCEPT_LOG, choice)
        deploy(paris, ("db", match(paris.network, oslo.network), ACCEPT, logged))
        yield net


@pytest.fixture
def net(_net):
    yield _net
    print(_net.logs())


def await_peer(net, name):
    def answered():
        with net["paris"].capture("lan") as lan:
            outcome = net.probe(PING)
            replied = any(packet.source == DATABASE for packet in lan.packets())
        assert not outcome.clear
        return replied and outcome.esp == {"paris", name}

    eventually(answered, f"answers by way of {name}", timeout=60)


def test_a_compound_logs_and_protects(net):
    await_peer(net, "oslo")
    net.sink.expect("spdActionNotification", spdActionExecuted=ACCEPT_LOG)
    net["paris"].snmp.set({"palisadeNotificationInterval.0": 0})
    await_peer(net, "oslo")

    for direction, ends in ("outbound", (LAN, DATABASE)), ("inbound", (DATABASE, LAN)):
        seen = net.sink.expect("spdPacketNotification", spdPacketDirection=direction).objects
        assert seen["spdActionExecuted"] == net.primary.pointer
        assert seen["spdIPEndpointAddress"] == ip_address(net["paris"].address).packed
        assert len(seen["spdPacketPart"]) == EXCERPT
        assert seen["spdPacketPart"][12:20] == b"".join(ip_address(end).packed for end in ends)


def test_traffic_moves_to_the_backup_and_returns(net):
    oslo = {"palisadeTunnelAction": "to-oslo"}
    await_peer(net, "oslo")
    up = net.sink.expect("palisadeTunnelUp", **oslo).objects
    assert up["palisadeTunnelPeerAddress"] == ip_address(net["oslo"].address).packed
    net.sink.expect("palisadeTunnelUp", palisadeTunnelAction="to-hub")  # though no packet asked
    assert not net.sink.received("palisadeTunnelDown")

    net["oslo"].charon.stop()
    await_peer(net, "hub")
    net.sink.expect("palisadeTunnelDown", **oslo)

    net["oslo"].charon.start()
    net["oslo"].swanctl(PEER)
    await_peer(net, "oslo")
    net.sink.expect("palisadeTunnelUp", 2, **oslo)
    assert not net.sink.received("palisadeTunnelDown", palisadeTunnelAction="to-hub")
