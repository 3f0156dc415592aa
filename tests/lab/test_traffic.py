"""The lab's verdicts, against firewalls and SAs that Palisade has no part in."""

import pytest

from palisade_lab import Flow, LabError, eventually, sites

PAIRS = [("10.1.0.7", "10.2.0.10"), ("2001:db8:1::7", "2001:db8:2::10")]
WEB = Flow("10.1.0.7", "10.2.0.10", "tcp/80")
DNS = Flow("10.1.0.7", "10.2.0.10", "udp/53")


@pytest.fixture
def bare(build, lab):
    return build(lab, "paris", "oslo", plain=["paris", "oslo"])


def drop(gateway, condition):
    for program in ("iptables-legacy", "ip6tables-legacy"):
        gateway.run(f"{program} -A FORWARD {condition} -j DROP")


@pytest.mark.parametrize(("source", "destination"), PAIRS)
@pytest.mark.parametrize("service", ["tcp/80", "udp/53", "icmp", "ip/253"])
def test_a_flow_is_seen_as_far_as_it_gets(bare, source, destination, service):
    flow = Flow(source, destination, service)
    outcome = bare.probe(flow)
    assert (outcome.verdict, outcome.delivered) == ("clear", True)
    assert outcome.replied == (service != "ip/253")

    drop(bare["oslo"], "-i lan")
    outcome = bare.probe(flow)
    assert (outcome.delivered, outcome.replied, outcome.clear) == (True, False, {"paris"})

    drop(bare["oslo"], "-i wan")
    outcome = bare.probe(flow)
    assert (outcome.verdict, outcome.delivered) == ("clear", False)

    drop(bare["paris"], "")
    assert bare.probe(flow).verdict == "dropped"


def test_flows_of_a_batch_are_told_apart(bare):
    drop(bare["paris"], "-p tcp --dport 1000:1049")
    flows = [Flow("10.1.0.7", "10.2.0.10", f"tcp/{port}") for port in range(950, 1100)]
    expected = ["clear"] * 50 + ["dropped"] * 50 + ["clear"] * 50
    assert [outcome.verdict for outcome in bare.probe_all(flows)] == expected


def test_one_stray_fragment_is_a_leak(bare):
    bare["paris"].run("iptables-legacy -A FORWARD ! -f -j DROP")
    assert bare.probe(DNS).verdict == "dropped"
    outcome = bare.probe(Flow("10.1.0.7", "10.2.0.10", "udp/53", size=4000))
    assert (outcome.verdict, outcome.delivered) == ("clear", False)


@pytest.mark.parametrize("service", ["tcp/80", "udp/53"])
def test_a_closed_port_refuses(bare, service):
    assert not bare.probe(Flow("10.1.0.7", "10.2.0.10", service)).refused
    assert bare.probe(Flow("10.1.0.7", "10.2.0.10", service, listen=False)).refused


@pytest.mark.parametrize("flow", [WEB, DNS])
def test_a_conversation_goes_both_ways(bare, flow):
    with bare.converse(flow) as talk:
        assert talk.send().replied
        assert talk.send_back().delivered
        drop(bare["oslo"], "-i lan")
        assert talk.send_back().verdict == "dropped"


def test_a_stream_counts_its_losses(bare):
    with bare.stream(DNS, rate=500) as stream:
        eventually(lambda: stream.counts().sent > 20, "the stream to run")
        counts = stream.counts()
        assert counts.sent == counts.replied == counts.clear
        drop(bare["paris"], "")
        eventually(lambda: (now := stream.counts()).sent > now.delivered + 20, "losses")


def test_a_transfer_reports_what_arrived(bare):
    assert bare.transfer(WEB, 3_000_000).received == 3_000_000
    drop(bare["paris"], "-m length --length 1000:65535")
    assert bare.transfer(WEB, 3_000_000, timeout=0.2).received == 0


def test_a_capture_holds_what_the_node_sent(bare):
    with bare["paris"].capture("wan") as capture:
        bare.probe(Flow("10.1.0.7", "10.2.0.10", "udp/53", source_port=4000))
        seen = [(each.source, each.ports) for each in capture.packets() if each.ports]
    assert seen == [("10.1.0.7", (4000, 53))]


def test_esp_is_told_from_cleartext(ipsec_lab):
    with sites(ipsec_lab, "paris", "oslo", plain=["paris", "oslo"]) as net:
        with pytest.raises(LabError, match="went in clear"):
            net.await_tunnel(WEB)
        for near, far in (net["paris"], net["oslo"]), (net["oslo"], net["paris"]):
            ends = f"src {near.address} dst {far.address} proto esp"
            for gateway in near, far:
                gateway.ip(
                    f"xfrm state add {ends} spi 256 mode tunnel"
                    f" aead rfc4106(gcm(aes)) 0x{'5a' * 20} 128"
                )
            selector = f"src {near.network} dst {far.network} proto tcp"
            near.ip(f"xfrm policy add {selector} dir out tmpl {ends} mode tunnel")
            far.ip(f"xfrm policy add {selector} dir fwd tmpl {ends} mode tunnel")

        assert net.await_tunnel(WEB).esp == {"paris", "oslo"}
        assert net.probe(DNS).verdict == "clear"
        net["oslo"].ip("xfrm state flush")
        outcome = net.probe(WEB)
        assert (outcome.verdict, outcome.esp) == ("dropped", {"paris"})
