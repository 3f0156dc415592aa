"""Nodes, daemons, the relay, and the lab's watch over the agent."""

import signal
import socket
import sys

import pytest

from palisade_lab import Lab, LabError, Node, SnmpError, eventually, sites
from palisade_lab.relay import Relay

ECHO = """
import socket
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("", 7))
print("listening", flush=True)
while True:
    server.sendto(*server.recvfrom(65535))
"""


def test_a_failed_command_shows_its_output(lab):
    node = Node(lab, "lonely")
    with pytest.raises(LabError, match=r"exited with 3:\nno luck"):
        node.run("sh -c 'echo no luck; exit 3'")
    assert node.run("cat", stdin="echoed") == "echoed"
    node.close()


def test_a_node_cannot_write_the_hosts_files(site, tmp_path):
    with pytest.raises(LabError, match="belongs to the host"):
        site["paris"].write(str(tmp_path / "file"), "text")
    assert not (tmp_path / "file").exists()


def test_the_router_has_no_way_out(site):
    router = site.nodes["internet"]
    assert "10.1.0.0/16" in router.run("ip route")
    assert router.run("ip route show default") == router.run("ip -6 route show default") == ""


def test_a_reboot_keeps_only_the_disk(site):
    paris = site["paris"]
    paris.write("/run/disk/kept", "kept")
    paris.write("/run/lost", "lost")
    paris.run("iptables-legacy -P FORWARD DROP")
    assert site.verdict("10.1.0.5", "203.0.113.1", "icmp") == "dropped"
    engine_id, boots = ".1.3.6.1.6.3.10.2.1.1.0", ".1.3.6.1.6.3.10.2.1.2.0"
    before = paris.snmp.get(engine_id), paris.snmp.get(boots) + 1

    paris.reboot()

    assert paris.read("/run/disk/kept") == "kept"
    assert "lost" not in paris.run("ls /run")
    assert site.verdict("10.1.0.5", "203.0.113.1", "icmp") == "clear"
    assert (paris.snmp.get(engine_id), paris.snmp.get(boots)) == before


def test_a_gateway_can_lock_its_manager_out(site):
    paris = site["paris"]
    assert paris.snmp.get("palisadeVersion.0")
    paris.run("iptables-legacy -A INPUT -i mgmt -j DROP")
    paris.snmp.timeout = 0.2
    with pytest.raises(SnmpError, match="timeout"):
        paris.snmp.get("palisadeVersion.0")


def test_the_relay_carries_the_largest_datagram_and_loses_chosen_replies(site):
    echo = site["paris"].start("echo", [sys.executable, "-c", ECHO])
    eventually(lambda: "listening" in echo.log(), "the echo server")
    relay = Relay(site.nodes["manager"], (site["paris"].management_address, 7))
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(30)
        client.connect(("127.0.0.1", relay.port))
        client.send(largest := b"x" * 65507)
        assert client.recv(65535) == largest

        relay.drop_replies(when=lambda reply: reply == b"second")
        for word in b"first", b"second", b"third":
            client.send(word)
        assert [client.recv(99), client.recv(99)] == [b"first", b"third"]
    assert (relay.requests, relay.dropped) == (4, 1)
    relay.close()


def test_an_agent_that_dies_fails_its_network(lab):
    with pytest.raises(LabError, match="agent on paris"), sites(lab, "paris") as net:
        net["paris"].agent.signal(signal.SIGKILL)


def test_a_sanitizer_report_fails_its_network(lab):
    report = "tree.c:1:1: runtime error: signed integer overflow\n"
    with pytest.raises(LabError, match="integer overflow"), sites(lab, "paris") as net:
        net["paris"].write("/run/disk/log/agent", report)


def test_a_missing_agent_is_named(tmp_path):
    with Lab(ipsec=False, agent=tmp_path / "absent") as lab:
        with pytest.raises(LabError, match=r"absent does not exist\. Run `make build`"):
            sites(lab, "paris").__enter__()
        assert lab.call(int) == 0
