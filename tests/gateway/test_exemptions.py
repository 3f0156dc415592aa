"""What passes a policy that drops everything, and how little that is."""

import sys

import pytest

from palisade_lab import Flow, eventually
from palisade_lab.gateway import MANAGER
from palisade_lab.rows import ACCEPT, DROP, TRUE, ike_tunnel, match, rule

from .support import FAR, IPV6, LAN, accept_only, enforce, passes

PEER, ROUTER = "203.0.113.2", "192.0.2.254"
MLD_REPORT = 143

ADVERTISE = """
import socket, struct
prefix = socket.inet_pton(socket.AF_INET6, "2001:db8:aaaa::")
option = struct.pack("!BBBBIII16s", 3, 4, 64, 0xC0, 600, 600, 0, prefix)
with socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6) as router:
    router.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
    everyone = ("ff02::1", 0, 0, socket.if_nametoindex("paris"))
    router.sendto(bytes([134]) + bytes(15) + option, everyone)
"""


@pytest.fixture(params=[False, True], ids=["stateless", "stateful"])
def stateful(request):
    return request.param


@pytest.fixture
def closed(site, paris, stateful):
    enforce(paris, rule("nothing", TRUE, DROP), stateful=stateful)
    return site


def test_loopback(closed, paris):
    for address in "127.0.0.1", "::1", paris.address:
        assert closed.probe(Flow(address, address, "tcp/22", sender="paris")).replied
    assert not passes(closed, "tcp/22", FAR, paris.address)


def test_snmp_with_the_manager_and_nothing_else(closed, paris):
    here = paris.management_address
    assert paris.snmp.get("palisadeManagersRestricted.0") == "true"
    assert passes(closed, "udp/161", MANAGER, here)
    assert not passes(closed, "udp/161", FAR, paris.address)
    assert not passes(closed, "udp/161", IPV6.far, paris.address6)
    assert not passes(closed, "tcp/22", MANAGER, here)
    assert not passes(closed, "udp/53", MANAGER, here, source_port=161)
    assert not passes(closed, "udp/161", MANAGER, LAN, sender="internet")


def test_snmp_with_anyone_if_no_manager_is_named(closed, paris):
    paris.agent.argv.remove("--manager")
    paris.agent.argv.remove(f"{MANAGER}/32")
    paris.agent.restart()
    assert paris.snmp.get("palisadeManagersRestricted.0") == "false"
    assert passes(closed, "udp/161", FAR, paris.address)
    assert passes(closed, "udp/161", IPV6.far, paris.address6)
    assert not passes(closed, "udp/161", FAR, LAN)


def test_ike_and_ipsec_with_configured_peers(site, paris, stateful):
    services = ["udp/500", "udp/4500", "ip/50", "ip/51"]

    def delivered(source, destination):
        flows = [Flow(source, destination, s, int(s.partition("/")[2])) for s in services]
        return [outcome.delivered for outcome in site.probe_all(flows)]

    action = ike_tunnel("peer", PEER, [paris.network], ["172.16.0.0/24"])
    protect = rule("protect", match(paris.network, "172.16.0.0/24"), action)
    enforce(paris, protect, stateful=stateful)

    assert delivered(PEER, paris.address) == delivered(paris.address, PEER) == [True] * 4
    for ends in (FAR, paris.address), (paris.address, FAR), (PEER, LAN), (LAN, PEER):
        assert delivered(*ends) == [False] * 4, ends
    assert not passes(site, "udp/53", PEER, paris.address, source_port=500)
    assert any(PEER in line for line in paris.snmp.walk("palisadeExemptionTable").values())


def test_ike_is_not_exempt_without_a_peer(closed, paris):
    assert not passes(closed, "udp/500", PEER, paris.address, source_port=500)


def test_the_dhcp_client_but_not_a_server(closed, paris):
    assert passes(closed, "udp/67", paris.address, ROUTER, source_port=68)
    assert passes(closed, "udp/68", ROUTER, paris.address, source_port=67)
    assert not passes(closed, "udp/67", LAN, paris.inside, source_port=68)
    assert not passes(closed, "udp/68", ROUTER, LAN, source_port=67)
    assert not passes(closed, "udp/53", ROUTER, paris.address, source_port=67)


def test_neighbour_discovery(site, paris, stateful):
    accept_only(paris, match(service="udp", ipv6=True), stateful)
    for node in site.nodes.values():
        node.ip("neighbour flush all")
    assert site.probe(Flow(IPV6.lan, IPV6.far, "udp/1")).replied
    assert not passes(site, "icmp", IPV6.lan, IPV6.inside)


def test_router_advertisements_and_listener_reports(closed, paris):
    paris.write("/proc/sys/net/ipv6/conf/wan/accept_ra", "2")
    with paris.capture("wan") as capture:
        closed.nodes["internet"].run([sys.executable, "-I", "-S", "-c", ADVERTISE])
        eventually(lambda: "2001:db8:aaaa:" in paris.run("ip -6 address"), "an address")
        paris.ip("address add 2001:db8:bbbb::abcd/128 dev wan")
        eventually(
            lambda: any(
                each.payload[0] == MLD_REPORT and b"\xff\x00\xab\xcd" in each.payload
                for each in capture.packets()
            ),
            "a report for the new address",
        )


def test_path_mtu_errors_for_the_gateways_own_flows(build, lab, family):
    net = build(lab, "paris", "oslo", plain=["oslo"])
    enforce(net["paris"], rule("tcp", match(service="tcp", ipv6=family.ipv6), ACCEPT))
    net.nodes["internet"].ip("link set oslo mtu 1300")
    own, forwarded = (Flow(end, family.oslo, "tcp/80") for end in (family.outside, family.lan))
    assert net.transfer(own, 100_000).received == 100_000
    assert net.transfer(forwarded, 100_000, timeout=0.3).received == 0


def test_the_exemptions_are_listed(closed, paris):
    listed = " ".join(map(str, paris.snmp.walk("palisadeExemptionTable").values())).lower()
    for word in "loopback", "snmp", MANAGER, "dhcp", "neighbour", "mtu":
        assert word in listed
