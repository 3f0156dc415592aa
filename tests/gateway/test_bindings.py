"""Unmanaged directions, the release, and bindings to one interface."""

import pytest

from palisade_lab import Flow, eventually
from palisade_lab.rows import (
    ACCEPT,
    INBOUND,
    OUTBOUND,
    TRUE,
    bind,
    bind_interface,
    group,
    index,
    match,
    rule,
)

from .support import FAR, LAN, accept_only, open_ports, passes

PORTS = [1, 2, 3]


def opening(span):
    return group(f"open-{span}", rule(f"open-{span}", match(service=f"udp/{span}"), ACCEPT))


def states(snmp):
    return snmp.get("palisadeIngressState.0"), snmp.get("palisadeEgressState.0")


def test_installing_the_agent_cuts_nothing_off(site, snmp, family):
    snmp.create(opening(1))
    assert states(snmp) == ("unmanaged", "unmanaged")
    for ends in (family.lan, family.far), (family.far, family.outside), (family.inside, family.lan):
        assert site.probe(Flow(*ends, "tcp/22")).replied


@pytest.mark.parametrize("direction", ["ingress", "egress"])
def test_each_direction_becomes_managed_by_itself(site, paris, snmp, direction):
    snmp.create(bind(**{direction: opening(1)}))
    received = open_ports(site, PORTS, source=FAR, destination=paris.address)
    sent = open_ports(site, PORTS, source=paris.address)
    if direction == "ingress":
        assert (states(snmp), received, sent) == (("managed", "unmanaged"), [1], PORTS)
    else:
        assert (states(snmp), received, sent) == (("unmanaged", "managed"), PORTS, [1])


def test_once_managed_the_default_is_drop_until_a_release(site, paris, snmp):
    only = accept_only(paris, TRUE)
    assert passes(site, "udp/1")
    snmp.set({"spdIngressPolicyGroupName.0": "", "spdEgressPolicyGroupName.0": ""})
    assert not passes(site, "udp/1")
    paris.reboot()
    assert states(snmp) == ("managed", "managed")
    assert not passes(site, "udp/1")

    snmp.set({"palisadeRelease.0": "release"})
    assert passes(site, "udp/1")
    paris.reboot()
    assert passes(site, "udp/1")
    assert states(snmp) == ("unmanaged", "unmanaged")
    assert (snmp.get("palisadeRelease.0"), snmp.get(only.status)) == ("idle", "active")


def test_a_release_removes_every_binding_and_every_kernel_rule(site, paris, snmp, backend):
    snmp.create(bind(opening(1)), bind_interface(INBOUND, paris.ifindex("lan"), opening(2)))
    assert backend.rules(paris)
    snmp.set({"palisadeRelease.0": "release"})
    assert snmp.walk("spdEndpointToGroupTable") == {}
    assert snmp.get("spdEgressPolicyGroupName.0") == ""
    assert backend.rules(paris) == []
    assert open_ports(site, PORTS) == PORTS


def test_stopping_the_agent_leaves_its_policy_in_force(site, paris):
    accept_only(paris, match(service="udp/1"))
    assert paris.agent.stop() == 0
    assert open_ports(site, PORTS) == [1]


@pytest.mark.parametrize(("direction", "interface"), [(INBOUND, "lan"), (OUTBOUND, "wan")])
def test_an_interfaces_binding_replaces_the_global_one(site, paris, snmp, direction, interface):
    sides = ("ingress", "egress") if direction == INBOUND else ("egress", "ingress")
    snmp.create(bind(**dict(zip(sides, (opening(1), opening("1-3")), strict=True))))
    snmp.create(own := bind_interface(direction, paris.ifindex(interface), opening(2)))
    assert open_ports(site, PORTS) == [2]
    assert open_ports(site, PORTS, source=FAR, destination=LAN) == [1]
    local = {"destination": paris.inside} if direction == INBOUND else {"source": paris.address}
    assert open_ports(site, PORTS, **local) == [2]
    snmp.set(own.destroy())
    assert open_ports(site, PORTS) == [1]


def test_binding_one_interface_closes_the_others(site, paris, snmp):
    snmp.create(bind_interface(INBOUND, paris.ifindex("lan"), opening(1)))
    assert states(snmp) == ("managed", "unmanaged")
    assert open_ports(site, PORTS) == [1]
    assert open_ports(site, PORTS, source=FAR, destination=LAN) == []


@pytest.mark.parametrize("change", [lambda g: g.replug("lan"), lambda g: g.reboot()])
def test_a_binding_follows_its_interfaces_name(site, paris, snmp, change):
    old = paris.ifindex("lan")
    snmp.create(bind(opening("1-3")), bind_interface(INBOUND, old, opening(2)))
    change(paris)
    new = paris.ifindex("lan")
    assert new != old
    assert open_ports(site, PORTS) == [2]
    moved = {f"palisadeEndpointInterface.{index(INBOUND, new)}": "lan"}
    eventually(lambda: snmp.walk("palisadeEndpointInterface") == moved, "the row to move")


def test_a_packet_rerouted_after_it_was_judged_is_judged_again(site, paris, snmp):
    """Local DNAT moves these packets from wan, which accepts them, to lan."""
    snmp.create(bind(opening("1-3")), bind_interface(OUTBOUND, paris.ifindex("lan"), opening(2)))
    paris.run(f"iptables-legacy -w -t nat -A OUTPUT -d {FAR} -j DNAT --to-destination {LAN}")
    found = [p for p in PORTS if passes(site, f"udp/{p}", paris.address, FAR, lands=(LAN, p))]
    assert found == [2]
