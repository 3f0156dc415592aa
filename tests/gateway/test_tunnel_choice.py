"""Among several tunnels and interfaces, each packet gets the SA that its rule names."""

import pytest

from palisade_lab import Flow, eventually, sites
from palisade_lab.rows import (
    ACCEPT,
    DROP,
    OUTBOUND,
    TRUE,
    Row,
    bind,
    bind_interface,
    credential,
    group,
    index,
    match,
    rule,
)

from .support import DATABASE, FAR, LAN, deploy, flowing, tunnel

SECRET = Flow(LAN, DATABASE, "udp/5000")


@pytest.fixture(scope="module")
def _net(ipsec_lab, backend):
    options = ["--backend", backend.name]
    with sites(ipsec_lab, "paris", "oslo", "hub", agent_options=options) as net:
        yield net


@pytest.fixture
def net(_net):
    """Three sites with no policy. Emptying them is much faster than making new ones."""
    assert _net.probe(SECRET).verdict == "clear"
    yield _net
    print(_net.logs())
    for gateway in _net.gateways.values():
        gateway.snmp.clear()


def spi_of(net, flow):
    with net["paris"].capture("wan") as capture:
        assert net.probe(flow).verdict == "esp"
        (spi,) = {packet.spi for packet in capture.packets() if packet.is_esp}
    return spi


def protect_pair(net, kind, **options):
    """Protect udp/5000 from paris to oslo. Options are for each gateway's tunnel, by its name."""
    paris, oslo = net["paris"], net["oslo"]
    test = match(paris.network, oslo.network, "udp/5000")
    deploy(paris, ("db", test, ACCEPT, tunnel(kind, paris, oslo, **options.get("paris", {}))))
    deploy(oslo, ("db", test, tunnel(kind, oslo, paris, **options.get("oslo", {})), ACCEPT))


@pytest.mark.parametrize("kind", ["static", "ike"])
def test_spoke_reaches_spoke_through_the_hub(net, kind):
    paris, oslo, hub = net["paris"], net["oslo"], net["hub"]
    test = match(paris.network, oslo.network, "udp/5000")
    deploy(paris, ("db", test, ACCEPT, tunnel(kind, paris, hub, remote=[oslo.network])))
    deploy(oslo, ("db", test, tunnel(kind, oslo, hub, spi=0x2000, remote=[paris.network]), ACCEPT))
    to_paris = tunnel(kind, hub, paris, local=[oslo.network])
    to_oslo = tunnel(kind, hub, oslo, spi=0x2000, local=[paris.network])
    deploy(hub, ("db", test, to_paris, to_oslo))

    assert net.await_tunnel(SECRET).esp == {"paris", "hub", "oslo"}
    assert net.probe(Flow(LAN, DATABASE, "udp/53")).clear == {"paris", "oslo"}


@pytest.mark.parametrize("kind", ["static", "ike"])
def test_tunnels_with_equal_selectors_are_kept_apart(net, kind):
    paris, oslo = net["paris"], net["oslo"]
    flows = {name: Flow(LAN, DATABASE, f"udp/{n}") for name, n in (("red", 1), ("blue", 2))}
    actions = {}
    for near, far in (paris, oslo), (oslo, paris):
        red = tunnel(kind, near, far, "red", spi=0x1000)
        if kind == "ike":
            red.columns["palisadeIpsecActLabel"] = "red"
            blue = Row(red.prefix, ("blue",), red.columns | {"palisadeIpsecActLabel": "blue"})
            blue.after = (red,)
        else:
            blue = tunnel(kind, near, far, "blue", spi=0x2000)
        actions[near] = {"red": red, "blue": blue}
        rules = []
        for name, action in actions[near].items():
            test = match(paris.network, oslo.network, flows[name].service)
            rules.append((name, test, *((ACCEPT, action) if near is paris else (action, ACCEPT))))
        deploy(near, *rules)

    for flow in flows.values():
        net.await_tunnel(flow)
    spis = {name: spi_of(net, flow) for name, flow in flows.items()}
    assert spis["red"] != spis["blue"]

    # Now paris sends each flow under the other's SA. Both SAs are good, and oslo takes neither.
    paris.snmp.set(
        {
            f"spdRuleDefAction.{index('red-out')}": actions[paris]["blue"],
            f"spdRuleDefAction.{index('blue-out')}": actions[paris]["red"],
        }
    )
    for flow in flows.values():
        outcome = net.probe(flow)
        assert (outcome.verdict, outcome.esp) == ("dropped", {"paris"})


def test_protecting_everything_does_not_block_ike_or_wrap_esp_twice(net):
    for near, far in (net["paris"], net["oslo"]), (net["oslo"], net["paris"]):
        ends = {"local": [near.address, near.network], "remote": [far.address, far.network]}
        everything = group("all", rule("all", TRUE, tunnel("ike", near, far, **ends)))
        near.snmp.create(bind(everything))

    flow = Flow("192.0.2.1", "192.0.2.2", "udp/7", size=100)
    net.await_tunnel(flow)
    with net["paris"].capture("wan") as capture:
        assert net.probe(flow).replied
        (esp,) = (packet for packet in capture.packets() if packet.is_esp)
    assert len(esp.payload) < 128 + 50
    assert net.verdict("192.0.2.1", FAR, "udp/7") == "dropped"


def test_a_failed_negotiation_is_retried_soon_after_its_cause_is_mended(net):
    protect_pair(
        net, "ike", paris={"psk": b"the right key, long"}, oslo={"psk": b"a wrong key, long"}
    )

    def failed():
        assert net.probe(SECRET).verdict == "dropped"
        return "AUTH_FAILED" in net["paris"].charon.log()

    eventually(failed, "the negotiation to fail", timeout=60)
    net["oslo"].snmp.set(credential("to-paris", b"the right key, long").values())
    net.await_tunnel(SECRET, timeout=60)  # the kernel alone would wait for 165 s


def test_protect_on_one_interfaces_egress_binding(net):
    paris, oslo = net["paris"], net["oslo"]
    test = match(paris.network, oslo.network, "udp/5000")
    deploy(oslo, ("db", test, tunnel("static", oslo, paris), ACCEPT))
    deploy(paris)
    assert net.probe(SECRET).verdict == "clear"

    protect = rule("db", test, tunnel("static", paris, oslo))
    wan = group("wan", protect, rule("wan-rest", TRUE, ACCEPT))
    paris.snmp.create(bind_interface(OUTBOUND, paris.ifindex("wan"), wan, stateful=True))
    for source in LAN, paris.inside:
        outcome = net.probe(Flow(source, DATABASE, "udp/5000"))
        assert (outcome.verdict, outcome.replied) == ("esp", True)
    assert net.verdict(LAN, DATABASE, "udp/53") == "clear"

    # What is routed to another interface is not this binding's business.
    paris.ip(f"route add 10.2.0.77 via {LAN} dev lan")
    with paris.capture("lan") as capture:
        net.probe(Flow(paris.inside, "10.2.0.77", "udp/5000"))
        assert any(5000 in packet.ports for packet in capture.packets())


def test_stateless_rows_with_selectors_from_their_filters(net):
    for near, far in (net["paris"], net["oslo"]), (net["oslo"], net["paris"]):
        action = tunnel("static", near, far, local=[], remote=[])
        deploy(
            near,
            ("out", match(near.network, far.network, "udp"), ACCEPT, action),
            ("in", match(far.network, near.network, "udp"), action, ACCEPT),
            stateful=False,
        )
    for flow in SECRET, Flow(DATABASE, LAN, "udp/1"), Flow(LAN, DATABASE, "udp/1", size=6000):
        outcome = net.probe(flow)
        assert (outcome.verdict, outcome.replied) == ("esp", True)
    assert net.verdict(LAN, DATABASE, "tcp/80") == "clear"


def test_moving_a_flow_to_another_tunnel_loses_and_leaks_nothing(net):
    paris, oslo = net["paris"], net["oslo"]
    test = match(paris.network, oslo.network, "udp/5000")
    ours = [tunnel("static", paris, oslo, f"t{spi}", spi=spi) for spi in (0x1000, 0x2000)]
    theirs = [tunnel("static", oslo, paris, f"t{spi}", spi=spi) for spi in (0x1000, 0x2000)]
    # oslo keeps both tunnels for other ports, and takes this flow however it comes. It sends
    # no replies, which would be in clear.
    spare = ((t.name, match(paris.network, oslo.network, "udp/9"), t, ACCEPT) for t in theirs)
    deploy(oslo, *spare, ("replies", match(oslo.network), DROP, DROP), stateful=False)
    paris.snmp.create(ours[1])
    deploy(paris, ("db", test, ACCEPT, ours[0]), stateful=False)
    flow = Flow(LAN, DATABASE, "udp/5000")

    spis = {spi_of(net, flow)}
    with net.stream(flow, rate=100) as stream:
        flowing(stream, "delivered")
        paris.snmp.set({f"spdRuleDefAction.{index('db-out')}": ours[1]})
        counts = flowing(stream, "delivered")
    assert (counts.delivered, counts.clear) == (counts.sent, 0)
    assert len(spis | {spi_of(net, flow)}) == 2


@pytest.mark.parametrize("stateful", [False, True])
def test_without_charon_a_negotiated_action_drops(clear_sites, family, stateful):
    net = clear_sites
    paris, oslo = net["paris"], net["oslo"]
    action = tunnel("ike", paris, oslo, ipv6=family.ipv6)
    deploy(
        paris,
        ("db", match(destination=family.oslo, service="udp/5000"), ACCEPT, action),
        stateful=stateful,
    )
    assert paris.snmp.get("palisadeIkeDaemon.0") == "absent"
    for source in family.lan, family.inside:
        assert net.verdict(source, family.oslo, "udp/5000") == "dropped"
        assert net.verdict(source, family.oslo, "udp/5000", size=6000) == "dropped"
        assert net.verdict(source, family.oslo, "udp/53") == "clear"
