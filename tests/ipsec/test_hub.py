"""A hub with many peers, each with its own IKE action and tunnel. A few of them answer."""

import base64
import ipaddress

import pytest

from palisade_lab import Flow, eventually, sites
from palisade_lab.gateway import STATE_DIR
from palisade_lab.rows import ACCEPT, PSK, TRUE, Row, bind, group, ike_tunnel, match, rule

# One charon plays every spoke that answers, under the name that it is asked for.
FAR_END = f"""
connections {{
    spokes {{
        proposals = aes128-sha256-x25519
        local {{
            auth = psk
            id = *.spokes
        }}
        remote {{
            auth = psk
        }}
        children {{
            net {{
                local_ts = 10.2.0.0/16
                remote_ts = 10.1.0.0/24
                esp_proposals = aes128gcm16
            }}
        }}
    }}
}}
secrets {{
    ike {{
        secret = "{PSK.decode()}"
    }}
}}
"""


def network(number):
    return ipaddress.ip_address("10.2.16.0") + 4 * number


def flow(number):
    return Flow("10.1.0.5", str(network(number) + 1), "udp/7")


def spoke(number, address, shared):
    name = f"s{number}"
    peer = {"Type": 2, "Value": f"{name}.spokes".encode(), "CredentialName": "shared"}
    parts = (
        Row("ipsaPeerId", (name, 1), peer | {"AddressType": "ipv4", "Address": address.packed}),
        Row("ipiaIkeActProp", (name, 1), {"Name": "shared"}),
        Row("ipiaIkeAct", (name,), {"PeerName": name}),
    )
    action = Row("ipiaIpsecAct", (name,), {"ProposalsName": "shared"}, parts, (shared,))
    return rule(name, match("10.1.0.0/24", f"{network(number)}/30"), action)


def stored_policy(lab, spokes, answering):
    """The rows go in on the host's kernel, where 200 SETs take seconds."""
    shared, oslo = ike_tunnel("shared", "192.0.2.2"), ipaddress.ip_address("192.0.2.2")
    silent = ipaddress.ip_address("172.16.0.1")
    rules = [spoke(n, oslo if n in answering else silent + n, shared) for n in range(spokes)]
    rest = rule("rest", TRUE, ACCEPT)
    with sites(lab, "hub") as net:
        hub = net["hub"]
        hub.snmp.create(bind(ingress=group("in", rest), egress=group("out", *rules, rest)))
        hub.agent.stop()
        return base64.b64decode(hub.run(["sh", "-c", f"tar -C {STATE_DIR} -c . | base64"]))


def start_hub(net, archive, spokes):
    hub = net["hub"]
    net["oslo"].swanctl(FAR_END)
    hub.agent.stop()
    unpack = f"rm -r {STATE_DIR}/*; tar -C {STATE_DIR} -xf {net.lab.install(archive)}"
    hub.run(["sh", "-ec", unpack])
    hub.agent.start()

    def traps():
        return int(
            hub.run(["sh", "-c", "ip xfrm policy list dir out priority 4808 | grep -c ^src"])
        )

    eventually(lambda: traps() == spokes, "a trap policy for each spoke", 300, every=spokes / 200)
    return hub


@pytest.mark.timeout(500)
@pytest.mark.parametrize("spokes", [60, pytest.param(1000, marks=pytest.mark.long)])
def test_a_hub_holds_a_tunnel_for_each_spoke(build, lab, ipsec_lab, tmp_path, spokes):
    answering = 0, spokes // 2, spokes - 1
    archive = tmp_path / "state.tar"
    archive.write_bytes(stored_policy(lab, spokes, answering))
    net = build(ipsec_lab, "hub", "oslo", plain=["oslo"])
    hub = start_hub(net, archive, spokes)

    for number in answering:
        assert net.await_tunnel(flow(number)).verdict == "esp"
    assert net.probe(flow(1)).verdict == "dropped"
    states = list(hub.snmp.walk("palisadeTunnelState").values())
    assert (len(states), states.count("up")) == (spokes, len(answering))
