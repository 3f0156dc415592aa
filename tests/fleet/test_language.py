"""The words of the policy file, from `apply` to packets."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from palisade.manifest import NO_MATCH
from palisade.services import Services
from palisade.sheet import KEY_PLACEHOLDER
from palisade_db import models
from palisade_lab import Flow, eventually, sites

from ..gateway.support import IPV4
from ..gateway.test_packet_filters import (
    GENSER,
    LAST_PORT,
    SCI,
    SECRET,
    TOP_SECRET,
    Datagram,
    forwarded,
    label,
)
from ..server.support import rule
from .support import BOTH, FAR, LAN, Palisade

REFERENCE = Path(__file__).parents[2] / "examples/reference.yaml"
AH = 51
LAN6, FAR6 = "2001:db8:1::5", "2001:db8:ffff::1"


def assert_verdicts(net, expected):
    outcomes = net.probe_all(list(expected))
    assert {flow: each.verdict for flow, each in zip(expected, outcomes, strict=True)} == expected


def test_each_condition_passes_its_packets_and_no_others(palisade, site, paris):
    zone = "Pacific/Kiritimati"  # 14 hours from UTC, so that a lost zone shows
    now = datetime.now(UTC).astimezone(ZoneInfo(zone))
    soon, earlier, later = (now + timedelta(hours=hours) for hours in (0.5, -2, 2))

    def around_now(text):
        return [format(each, text) for each in (earlier, now, soon)]

    present = {"hours": f"{earlier:%H:%M}-{later:%H:%M}", "days": around_now("%a"), "zone": zone}
    dated = {"dates": around_now("%d"), "months": around_now("%b"), "zone": zone}
    schedules = {
        "present": present,
        "other-hours": present | {"hours": f"{later:%H:%M}-{earlier:%H:%M}"},
        "other-day": present | {"days": f"{now + timedelta(days=3):%a}"},
        "dated": dated | {"start": f"{earlier:%F %R}", "end": f"{later:%F %R}"},
        "other-date": dated | {"dates": f"{now + timedelta(days=3):%d}"},
        "other-month": dated | {"months": f"{now + timedelta(days=70):%b}"},
        "over": {"end": f"{earlier:%F %R}", "zone": zone},
    }
    rules = [rule(name, service=f"udp/{20 + n}", during=name) for n, name in enumerate(schedules)]
    rules += [
        rule("ports", service="udp/1", source_port="5000-5010"),
        rule("voice", service="udp/2", filter="voice"),
        rule("label", service="udp/3", flow_label="0xbeef"),
        rule("long", service="udp/4", bytes={"at": 2, "above": "0x0200", "at_most": "0x0400"}),
        rule("version", service="udp/5", bytes={"at": 0, "below": "0x60"}),
        rule("others", service="udp/6", **{"not": ["voice", {"from": "10.1.0.6"}]}),
        rule("labelled", service="udp/7", ipso={}),
        rule("unlabelled", service="udp/8", **{"not": {"ipso": {"classification": "secret"}}}),
        rule(
            "general",
            service="udp/10",
            ipso={"classification": "top-secret", "authority": "genser"},
        ),
        rule("last", service=f"udp/{LAST_PORT}"),
    ]
    voice = {"any_of": [{"dscp": "ef"}, {"source_port": [5060, 5061]}]}
    palisade.apply(rules, schedules=schedules, filters={"voice": voice})
    passing = [
        Flow(LAN, FAR, "udp/20"),
        Flow(LAN, FAR, "udp/23"),
        Flow(LAN, FAR, "udp/1", source_port=5010),
        Flow(LAN, FAR, "udp/2", dscp=46),
        Flow(LAN6, FAR6, "udp/2", source_port=5061),
        Flow(LAN6, FAR6, "udp/3", label=0xBEEF),
        Flow(LAN, FAR, "udp/4", size=600),
        Flow(LAN, FAR, "udp/5"),
        Flow(LAN, FAR, "udp/6"),
        Flow(LAN, FAR, "udp/8"),
    ]
    dropped = [
        *(Flow(LAN, FAR, f"udp/{port}") for port in (21, 22, 24, 25, 26)),
        Flow(LAN, FAR, "udp/1", source_port=5011),
        Flow(LAN, FAR, "udp/2", dscp=40),
        Flow(LAN6, FAR6, "udp/3", label=0xBEE0),
        Flow(LAN, FAR, "udp/4", size=100),
        Flow(LAN, FAR, "udp/4", size=1200),
        Flow(LAN6, FAR6, "udp/5"),
        Flow(LAN, FAR, "udp/6", dscp=46),
        Flow("10.1.0.6", FAR, "udp/6"),
        Flow(LAN, FAR, "udp/7"),
    ]
    assert_verdicts(site, dict.fromkeys(passing, "clear") | dict.fromkeys(dropped, "dropped"))

    labels = label(TOP_SECRET, GENSER), label(TOP_SECRET, SCI), label(SECRET, GENSER)
    sent = [Datagram(port, options=each) for port in (7, 8, 10) for each in labels]
    assert forwarded(paris, IPV4, sent) == {*sent[:5], sent[6]}


def test_a_rule_for_an_interface_follows_its_name(palisade, site, paris):
    def answered(*flows):
        return [site.probe(Flow(*flow)).replied for flow in flows]

    def apply(inside, status=0):
        rules = [
            rule("out", service="udp/1", in_interface=inside),
            rule("quiet", "drop", service="udp/2", out_interface="wan"),
            rule("talk", service="udp/2"),
            rule("in", service="udp/3", out_interface=inside),
        ]
        return palisade.apply(rules, status=status)["paris"]

    flows = [(LAN, FAR, "udp/1"), (FAR, LAN, "udp/2"), (FAR, LAN, "udp/3")]
    reverse = [(to, source, service) for source, to, service in flows]
    own = [(paris.address, FAR, "udp/1"), (FAR, paris.address, "udp/3")]
    apply("lan")
    assert answered(*flows, *reverse, *own) == [True] * 3 + [False] * 5
    assert apply("lan")["rows"] == 0
    assert 'no interface "lan0".\nDid you mean "lan"?' in apply("lan0", status=1)["error"]

    paris.replug("lan")
    eventually(lambda: answered(flows[0]) == [True], "the binding to follow the name")
    assert answered(reverse[0]) == [False]
    eventually(lambda: paris.snmp.get(f".1.3.6.1.2.1.2.2.1.2.{paris.ifindex('lan')}"), "snmpd")
    assert apply("lan")["rows"] == 0

    palisade.apply([rule("all", service="udp/1")])
    assert paris.snmp.table("spdEndpointToGroupTable") == {}
    assert answered(flows[0], reverse[0], flows[1]) == [True, True, False]


def test_a_trial_logs_what_it_would_drop_and_protect_still_fails_closed(palisade, clear_sites):
    net, paris = clear_sites, clear_sites["paris"]
    palisade.enrol(paris, net["oslo"])
    rules = [
        rule("no-telnet", "drop", service="tcp/23"),
        rule("no-tftp", "drop", service="udp/69", in_interface="lan"),
        rule("telnet", service="tcp/23"),
        rule("vpn", "protect", "paris", "oslo"),
    ]
    file = palisade.file(rules, BOTH)
    unwanted = [Flow(LAN, FAR, service) for service in ("tcp/23", "udp/69", "udp/9")]
    protected = [Flow(LAN, "10.2.0.5", service) for service in ("tcp/23", "udp/69", "udp/9")]
    assert_verdicts(net, dict.fromkeys(protected, "clear"))

    palisade("apply", "--yes", "--trial", file)  # with no IKE daemon, there will be no SA
    assert_verdicts(net, dict.fromkeys(unwanted, "clear") | dict.fromkeys(protected, "dropped"))
    names = "no-telnet", "no-tftp", NO_MATCH
    counts = {
        each["name"]: each["packets"] for each in palisade.status()["paris"]["agent"]["rules"]
    }
    assert all(counts[name] for name in names)
    eventually(lambda: all(f"port {n}" in paris.agent.log() for n in (23, 69, 9)), "the log")

    palisade("apply", "--yes", file)
    assert_verdicts(net, dict.fromkeys(unwanted + protected, "dropped"))


def test_an_agent_takes_the_reference_and_reads_back_what_it_was_sent(palisade, clear_sites):
    palisade.enrol(*clear_sites.gateways.values())
    file = palisade.folder / "reference.yaml"
    text = REFERENCE.read_text()
    file.write_text(text.replace("with: by-hand", "with: strong"))  # this kernel may lack ESP
    palisade("apply", "--yes", file)
    paris = clear_sites["paris"]
    assert paris.snmp.get("palisadeWeakAlgorithms.0") == "true"
    assert clear_sites["oslo"].snmp.get("palisadeWeakAlgorithms.0") == "false"
    with closing(Services.open(palisade.environ)) as opened, opened.database.transaction() as db:
        db.query(models.Snapshot).delete()
        db.query(models.Deployment).update({"rows": None})
    changes = json.loads(palisade("plan", "--json", file).stdout)["gateways"]
    for change in changes:
        credentials = clear_sites[change["name"]].snmp.walk("ipsaCredType").values()
        assert change["rows"] == list(credentials).count("sharedSecret")  # keys cannot be read

    palisade("gateway", "release", "paris")
    for table in "ipsaAhTransform", "ipsaCredential", "ipiaIkeIdentity", "spdTimeFilter":
        assert paris.snmp.table(f"{table}Table") == {}


FLEET = """\
version: 1
gateways:
  paris: {address: 192.0.2.1, networks: 10.1.0.0/24, tags: branch}
  oslo: {address: dynamic, networks: 10.2.0.0/24, tags: branch}
  hub: {address: 192.0.2.3, networks: 10.3.0.0/24}
peers:
  acme: {address: 192.0.2.4, networks: 10.4.0.0/24, identity: vpn.acme.example}
protections:
  quick: {ike: &ike aes128-sha256-x25519, esp: [aes128gcm16, aes128-sha256]}
  hosts: {ike: *ike, mode: transport}
  by-hand: {auth: static, esp: aes128-sha256, ah: sha256, compress: true}
  partner: {ike: *ike, esp: aes256-sha256-x25519, secret: acme}
topologies:
  wan: {type: hub-and-spoke, hub: hub, spokes: tag:branch, spoke_to_spoke: true, with: quick}
  link: {type: point-to-point, members: [paris, hub]}
policies:
  all:
    gateways: wan
    rules:
      - {name: public, service: tcp/80, action: accept}
      - {name: clocks, service: udp/123, action: protect, via: link, with: hosts}
      - {name: backup, service: udp/873, action: protect, via: link, with: by-hand}
      - {name: vpn, action: protect, via: wan}
      - {name: orders, from: hub, to: acme, action: protect, with: partner}
      - {name: rest, action: accept}
"""
ACROSS = Flow(LAN, "10.2.0.5", "udp/7")
CLOCKS = Flow("192.0.2.1", "192.0.2.3", "udp/123")
BACKUP = Flow(LAN, "10.3.0.5", "udp/873")
ORDERS = Flow("10.3.0.5", "10.4.0.5", "udp/443")
KEY = "a key that acme was told"
FIRST_SAS = (
    f"proto esp enc cbc(aes) {'k' * 16} auth hmac(sha256) {'k' * 32}",
    f"proto ah auth hmac(sha256) {'k' * 32}",
    "proto comp comp deflate",
)


@pytest.fixture(scope="module")
def four_sites(ipsec_lab, tmp_path_factory):
    palisade = Palisade(tmp_path_factory.mktemp("fleet"))
    with sites(ipsec_lab, "paris", "oslo", "hub", "acme", plain=["acme"]) as net:
        # An emulated kernel takes longer over its first SA of each kind than SNMP will wait.
        net["acme"].ip(
            *(f"xfrm state add dst 192.0.2.4 src 192.0.2.3 spi 256 {sa}" for sa in FIRST_SAS),
            "xfrm state flush",
        )
        palisade.enrol(net["paris"], net["oslo"], net["hub"])
        yield palisade, net
        print(net.logs())


def test_a_hub_transport_mode_static_keys_and_a_peer_set_up_from_its_sheet(four_sites):
    palisade, net = four_sites
    file = palisade.folder / "fleet.yaml"
    file.write_text(FLEET)
    assert_verdicts(net, dict.fromkeys([ACROSS, CLOCKS, BACKUP, ORDERS], "clear"))
    palisade("secret", "set", "acme", stdin=f"{KEY}\n")
    palisade("apply", "--yes", "--force", file)  # packets will start the tunnels, one at a time

    for flow in ACROSS, Flow("10.2.0.5", LAN, "tcp/22"):
        assert net.await_tunnel(flow).esp == {"paris", "hub", "oslo"}
    assert net.verdict(LAN, "10.2.0.5", "tcp/80") == "clear"
    assert net.await_tunnel(CLOCKS).esp == {"paris", "hub"}
    with net["paris"].capture("wan") as capture:
        outcome = net.probe(BACKUP)
        assert (outcome.replied, outcome.clear) == (True, set())
        assert AH in {packet.protocol for packet in capture.packets()}
    states = net["paris"].run("ip xfrm state")
    assert all(f"proto {protocol}" in states for protocol in ("ah", "comp"))
    tunnels = palisade.status()["paris"]["agent"]["tunnels"]
    assert {
        each["protection"]: {sa["mode"] for sa in each["sas"] if sa["packets"]}
        for each in tunnels
        if each["kind"] != "static"
    } == {"quick": {"tunnel"}, "hosts": {"transport"}}

    sheet = palisade("peer-sheet", "--swanctl", file, "acme").stdout
    net["acme"].swanctl(sheet)  # still without the key
    net.probe(ORDERS)
    eventually(lambda: "MAC mismatched" in net["acme"].charon.log(), "the wrong key to fail")
    assert net.probe(ORDERS).verdict == "dropped"
    net["acme"].swanctl(sheet.replace(KEY_PLACEHOLDER, KEY))
    assert net.await_tunnel(ORDERS).esp == {"hub", "acme"}

    file.write_text(FLEET.replace("spoke_to_spoke: true", "spoke_to_spoke: false"))
    palisade("apply", "--yes", "--force", file)
    assert net.await_tunnel(Flow(LAN, "10.3.0.5", "udp/7")).esp == {"paris", "hub"}
    assert net.probe(ACROSS).verdict == "dropped"


PUBLIC = "203.0.113.77"
OLD_FASHIONED = f"""\
version: 1
gateways:
  paris: {{address: 192.0.2.1, networks: 10.1.0.0/24}}
  oslo: {{address: 192.0.2.2, public_address: {PUBLIC}, networks: 10.2.0.0/24, backup: hub}}
  hub: {{address: 192.0.2.3}}
protections:
  old: {{ike_version: 1, ike: &ike aes128-sha256-x25519, esp: aes128-sha256}}
  signed: {{ike: *ike, ah: sha256, mode: transport}}
policies:
  all:
    gateways: [paris, oslo, hub]
    rules:
      - {{name: clocks, from: 192.0.2.1, to: 192.0.2.3, action: protect, with: signed}}
      - {{name: vpn, from: paris, to: oslo, action: protect, with: old}}
      - {{name: rest, action: accept}}
"""


def test_ikev1_to_a_gateway_behind_nat_and_then_to_its_backup_and_negotiated_ah(four_sites):
    palisade, net = four_sites
    paris, oslo, hub, router = net["paris"], net["oslo"], net["hub"], net.nodes["internet"]
    router.run(f"iptables-legacy -t nat -A POSTROUTING -s {oslo.address} -j SNAT --to {PUBLIC}")
    router.run(f"iptables-legacy -t nat -A PREROUTING -d {PUBLIC} -j DNAT --to {oslo.address}")
    hub.ip(f"route add {oslo.network} via 10.3.0.5 dev lan")
    hub.host.ip(f"route add local {oslo.network} dev lo")
    file = palisade.folder / "old.yaml"
    file.write_text(OLD_FASHIONED)
    palisade("apply", "--yes", "--force", file)

    assert net.await_tunnel(ACROSS).esp == {"paris", "oslo"}
    assert net.verdict(LAN, FAR, "udp/7") == "clear"
    sas = paris.run("swanctl --list-sas")
    assert all(words in sas for words in ("IKEv1", f"@ {PUBLIC}[4500]", "TUNNEL-in-UDP"))
    with paris.capture("wan") as capture:
        eventually(lambda: net.probe(CLOCKS).replied, "an answer under AH", timeout=60)
        sent = capture.packets()  # AH hides nothing, so a probe calls its packets clear
        assert AH in {packet.protocol for packet in sent}
        assert not any(123 in packet.ports for packet in sent)

    def answered_by_way_of_the_backup():
        outcome = net.probe(Flow(LAN, "10.2.0.5", "icmp"))
        assert not outcome.clear
        return outcome.esp == {"paris", "hub"}

    oslo.charon.stop()
    eventually(answered_by_way_of_the_backup, "the backup to take over", timeout=60)
