"""The notifications of rules that log, as snmptrapd gets them through a policy that drops all."""

from ipaddress import ip_address

import pytest

from palisade_lab import Flow, eventually
from palisade_lab.gateway import MANAGER
from palisade_lab.rows import (
    ACCEPT,
    ACCEPT_LOG,
    DROP,
    DROP_LOG,
    TRUE,
    bind,
    compound_action,
    group,
    match,
    rule,
)
from palisade_lab.traps import TrapSink

from .support import FAR, LAN, await_value, deploy, enforce, passes

ACTION = "spdActionNotification"
SUPPRESSED = "palisadeNotificationsSuppressed.0"
MOST_PER_SECOND = 20


@pytest.fixture
def sink(site, paris):
    return TrapSink(site, paris)


def udp(port, ipv6=False):
    return match(service=f"udp/{port}", ipv6=ipv6)


def test_a_notification_says_what_was_done_to_whom_and_where(site, paris, sink, family):
    def port(name, number, action):
        return rule(name, udp(number, family.ipv6), action)

    ingress = group(
        "in",
        port("quiet", 1, DROP),
        port("forwarded-in", 2, DROP_LOG),
        port("local-in", 3, compound_action("doAll", ACCEPT, ACCEPT_LOG)),
        rule("rest", TRUE, ACCEPT),
    )
    egress = group("out", port("forwarded-out", 4, ACCEPT_LOG), port("local-out", 5, DROP_LOG))
    paris.snmp.create(bind(ingress=ingress, egress=egress))
    assert not passes(site, "udp/1", family.lan, family.far)

    kind = "ipv6" if family.ipv6 else "ipv4"
    cases = [
        (2, family.lan, family.far, DROP_LOG, "inbound", family.inside),
        (3, family.far, family.outside, ACCEPT_LOG, "inbound", family.outside),
        (4, family.lan, family.far, ACCEPT_LOG, "outbound", family.outside),
        (5, family.inside, family.lan, DROP_LOG, "outbound", family.inside),
    ]
    for count, (number, source, destination, action, direction, endpoint) in enumerate(cases, 1):
        assert passes(site, f"udp/{number}", source, destination) == (action == ACCEPT_LOG)
        assert sink.expect(ACTION, count).objects == {
            "spdActionExecuted": action,
            "spdIPEndpointAddType": kind,
            "spdIPEndpointAddress": ip_address(endpoint).packed,
            "spdIPSourceType": kind,
            "spdIPSourceAddress": ip_address(source).packed,
            "spdIPDestinationType": kind,
            "spdIPDestinationAddress": ip_address(destination).packed,
            "spdPacketDirection": direction,
        }
    assert len(sink.received(ACTION)) == len(cases)


def test_two_bindings_with_the_same_filters_are_told_apart(site, paris, sink):
    deploy(paris, ("loud", udp(1), ACCEPT_LOG, DROP_LOG), stateful=False)
    assert not passes(site, "udp/1")
    sink.expect(ACTION, spdActionExecuted=ACCEPT_LOG, spdPacketDirection="inbound")
    sink.expect(ACTION, spdActionExecuted=DROP_LOG, spdPacketDirection="outbound")


def test_rates_are_limited_and_the_rest_is_counted(site, paris, sink):
    ports = range(1, 21)
    enforce(paris, *(rule(f"loud-{port}", udp(port), DROP_LOG) for port in ports))
    site.probe_all([Flow(LAN, FAR, "udp/1")] * 5)
    await_value(paris, SUPPRESSED, 4)
    sink.expect(ACTION)

    # With no interval, the limit for all rules together remains.
    paris.snmp.set({"palisadeNotificationInterval.0": 0})
    burst = [Flow(LAN, FAR, f"udp/{port}") for port in ports[1:]] * 8
    site.probe_all(burst)
    eventually(
        lambda: len(sink.received(ACTION)) + paris.snmp.get(SUPPRESSED) == 5 + len(burst),
        "each packet to be notified or counted",
    )
    assert MOST_PER_SECOND <= len(sink.received(ACTION)) < len(burst)


def test_notifications_wait_for_snmpd(site, paris, sink):
    enforce(paris, rule("loud", udp(1), DROP_LOG))
    paris.snmpd.stop()
    assert not passes(site, "udp/1")
    paris.snmpd.start()
    sink.expect(ACTION, spdActionExecuted=DROP_LOG)


def test_only_the_gateways_own_to_a_manager_are_exempt(site, paris):
    enforce(paris, rule("nothing", TRUE, DROP))
    here = paris.management_address
    assert passes(site, "udp/162", here, MANAGER)
    assert not passes(site, "udp/162", paris.address, FAR)
    assert not passes(site, "udp/162", LAN, MANAGER)
    assert not passes(site, "udp/53", MANAGER, here, source_port=162)
    listed = paris.snmp.walk("palisadeExemptionDescription").values()
    assert f"SNMP notifications (UDP port 162) to {MANAGER}/32" in listed
