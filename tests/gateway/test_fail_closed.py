"""Whatever dies or is flushed under traffic, nothing leaks, and the traffic comes back unaided."""

import contextlib
from signal import SIGCONT, SIGSTOP

import pytest

from palisade_lab import Flow
from palisade_lab.gateway import start_daemons

from .support import DATABASE, LAN, flowing, foreign_rule

SECRET = Flow(LAN, DATABASE, "udp/5000")


@pytest.fixture
def stream(protected):
    """Protected traffic. It must be flowing at the end of the test, and never have leaked."""
    with protected.stream(SECRET, rate=8) as stream:
        flowing(stream, more=3)
        yield stream
        assert flowing(stream, more=3).clear == 0


def assert_nothing_leaks(net):
    for source in LAN, "10.1.0.1":
        assert net.verdict(source, DATABASE, "tcp/5432") != "clear"
    assert net.verdict("2001:db8:1::5", "2001:db8:2::10", "tcp/5432") != "clear"
    assert net.verdict(LAN, DATABASE, "tcp/80") == "clear"


@pytest.mark.parametrize("daemon", ["agent", "snmpd"])
def test_traffic_does_not_need_the_agent_or_snmpd(protected, stream, daemon):
    paris = protected["paris"]
    paris.daemons[daemon].kill()
    flowing(stream, more=3)
    assert_nothing_leaks(protected)
    paris.daemons[daemon].start()
    paris.agent.await_ready()
    assert paris.snmp.get("palisadeFault.0") == ""


@pytest.mark.parametrize("kind", ["ike"], indirect=True)
@pytest.mark.parametrize("name", ["paris", "oslo"])
@pytest.mark.parametrize("end", ["stop", "kill"])
def test_charon_ends(protected, stream, name, end):
    charon = protected[name].charon
    getattr(charon, end)()
    flowing(stream, "sent", more=3)
    assert_nothing_leaks(protected)
    charon.start()


def test_xfrm_is_flushed(protected, stream):
    paris = protected["paris"]
    menders = paris.agent, paris.charon
    for daemon in menders:
        daemon.signal(SIGSTOP)
    try:
        paris.ip("xfrm policy flush", "xfrm state flush")
        assert_nothing_leaks(protected)
        with foreign_rule(paris, "nat", "POSTROUTING -o wan -j MASQUERADE"):
            assert_nothing_leaks(protected)
        assert protected.probe(SECRET).verdict == "dropped"
    finally:
        for daemon in menders:
            daemon.signal(SIGCONT)


@pytest.mark.parametrize("name", ["paris", "oslo"])
def test_a_gateway_reboots(protected, stream, name):
    gateway = protected[name]
    gateway.reboot(start=False)
    flowing(stream, "sent", more=3)
    assert_nothing_leaks(protected)
    start_daemons([gateway])


@contextlib.contextmanager
def lan_down(gateway):
    """Without its LAN, a gateway routes what it decrypts back out of wan."""
    gateway.ip("link set lan down")
    try:
        yield
    finally:
        gateway.replug("lan")


def test_a_lan_that_is_down_does_not_turn_traffic_back_in_clear(protected, family):
    with protected.converse(Flow(family.lan, family.oslo, "udp/5000")) as talk:
        assert talk.send().replied
        for name, send, sender in ("oslo", talk.send, "paris"), ("paris", talk.send_back, "oslo"):
            with lan_down(protected[name]):
                outcome = send()
            assert (outcome.verdict, outcome.esp) == ("dropped", {sender})


@pytest.mark.parametrize("kind", ["static"], indirect=True)
def test_a_gateway_with_one_interface_may_opt_to_turn_traffic_back(protected):
    oslo = protected["oslo"]
    oslo.agent.argv += ["--hairpin", "wan"]
    try:
        oslo.agent.restart()
        with lan_down(oslo):
            assert protected.probe(SECRET).clear == {"oslo"}
    finally:
        del oslo.agent.argv[-2:]
        oslo.agent.restart()
