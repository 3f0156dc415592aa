"""What the gateway's tests have in common."""

import contextlib
from dataclasses import dataclass

import pytest

from palisade_lab import Flow, SnmpError, eventually
from palisade_lab.rows import (
    ACCEPT,
    TRUE,
    any_of,
    bind,
    group,
    ike_tunnel,
    match,
    rule,
    static_tunnel,
)

LAN, FAR = "10.1.0.5", "203.0.113.9"
DATABASE = "10.2.0.10"


@dataclass(frozen=True)
class Family:
    """Addresses in paris, on its gateway, in oslo, and on the internet."""

    lan: str
    inside: str
    outside: str
    oslo: str
    far: str

    @property
    def ipv6(self):
        return ":" in self.lan


IPV4 = Family(LAN, "10.1.0.1", "192.0.2.1", DATABASE, FAR)
IPV6 = Family("2001:db8:1::5", "2001:db8:1::1", "2001:db8::1", "2001:db8:2::10", "2001:db8:ffff::9")


def passes(net, service, source=LAN, destination=FAR, **options):
    """Whether a flow arrives. One that does not must not have been on the wire either."""
    outcome = net.probe(Flow(source, destination, service, **options))
    assert outcome.delivered or not outcome.clear
    return outcome.delivered


def open_ports(net, ports, **options):
    return [port for port in ports if passes(net, f"udp/{port}", **options)]


def enforce(gateway, *components, stateful=False):
    """Bind the same rules in both directions."""
    main = group("main", *components)
    gateway.snmp.create(bind(main, stateful=stateful))
    return main


def accept_only(gateway, test, stateful=False):
    enforce(gateway, only := rule("only", test, ACCEPT), stateful=stateful)
    return only


@contextlib.contextmanager
def refused(status, at=None):
    """Expect a SET to fail with this status, and at this instance."""
    with pytest.raises(SnmpError) as caught:
        yield caught
    assert caught.value.status == status, caught.value
    assert at in (None, caught.value.name), caught.value


def await_value(gateway, name, value):
    eventually(lambda: gateway.snmp.get(name) == value, f"{name} to be {value}", timeout=15)


def flowing(stream, what="replied", more=10):
    """Wait until a stream's count has risen, and return all its counts."""
    goal = getattr(stream.counts(), what) + more
    eventually(lambda: getattr(stream.counts(), what) >= goal, f"more {what}", 90, every=0.3)
    return stream.counts()


def tunnel(kind, near, far, name=None, ipv6=False, spi=0x1000, **options):
    """The action at `near` for a tunnel to `far`, between their networks unless told otherwise."""
    name = name or f"to-{far.name}{'6' if ipv6 else ''}"
    options.setdefault("local", [near.network6 if ipv6 else near.network])
    options.setdefault("remote", [far.network6 if ipv6 else far.network])
    peer = far.address6 if ipv6 else far.address
    if kind == "ike":
        return ike_tunnel(name, peer, **options)
    inbound, outbound = (spi + 256 * ipv6 + int(each.address.split(".")[3]) for each in (near, far))
    return static_tunnel(name, peer, inbound, outbound, **options)


def deploy(gateway, *rules, stateful=True, name="policy"):
    """Bind rules of the form (name, filter, ingress action, egress action).

    All else is accepted, so that no leak can hide behind the default drop.
    """
    rules = (*rules, ("rest", TRUE, ACCEPT, ACCEPT))
    ingress = group(f"{name}-in", *(rule(f"{n}-in", f, action) for n, f, action, _ in rules))
    egress = group(f"{name}-out", *(rule(f"{n}-out", f, action) for n, f, _, action in rules))
    gateway.snmp.create(bind(ingress=ingress, egress=egress, stateful=stateful))


def secret_services(source, destination):
    return any_of(*(match(source, destination, each) for each in ("tcp/5432", "udp/5000", "icmp")))


def protect_databases(net, kind):
    """Protect three services from paris to oslo, in both families, with one host excepted."""
    paris, oslo = net["paris"], net["oslo"]
    for near, far in (paris, oslo), (oslo, paris):
        rules = [("except", match(destination="10.2.0.99"), ACCEPT, ACCEPT)]
        for name, ipv6, networks in [
            ("db", False, (paris.network, oslo.network)),
            ("db6", True, (paris.network6, oslo.network6)),
        ]:
            action = tunnel(kind, near, far, ipv6=ipv6)
            actions = (ACCEPT, action) if near is paris else (action, ACCEPT)
            rules.append((name, secret_services(*networks), *actions))
        deploy(near, *rules)


@contextlib.contextmanager
def foreign_rule(gateway, table, chain_and_rule, program="iptables-legacy"):
    """A rule of somebody else's, for a while."""
    gateway.run(f"{program} -w -t {table} -A {chain_and_rule}")
    try:
        yield
    finally:
        gateway.run(f"{program} -w -t {table} -D {chain_and_rule}")
