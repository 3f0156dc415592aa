"""Networks that last a module, since building one in a guest takes seconds."""

import itertools
import re

import pytest

from palisade_lab import Flow, eventually, sites
from palisade_lab.rows import ACCEPT, TRUE, bind, group, match, rule

_numbers = itertools.count(1)


class End:
    """A managed gateway, seen as one end of tunnels to `far`."""

    def __init__(self, gateway, far):
        self.gateway, self.far, self.snmp = gateway, far, gateway.snmp

    def protect(self, *tunnels, otherwise=()):
        """Replace the policy. Each tunnel is an action, or (action, local, remote[, service])."""
        name = f"p{next(_numbers)}"
        arriving, leaving = [], []
        for place, tunnel in enumerate(tunnels):
            if not isinstance(tunnel, tuple):
                tunnel = (tunnel, self.gateway.network, self.far.network)
            action, local, remote, *service = tunnel
            arriving.append(rule(f"{name}-in{place}", match(remote, local, *service), action))
            leaving.append(rule(f"{name}-out{place}", match(local, remote, *service), action))
        rest = *otherwise, rule(f"{name}-rest", TRUE, ACCEPT)
        ingress = group(f"{name}-in", *arriving, *rest)
        egress = group(f"{name}-out", *leaving, *rest)
        self.snmp.create(bind(ingress=ingress, egress=egress))

    def release(self):
        self.snmp.set({"palisadeRelease.0": "release"})

    def tunnels(self):
        """Each action's state and detail."""
        return {
            row["palisadeTunnelAction"]: (row["palisadeTunnelState"], row["palisadeTunnelDetail"])
            for row in self.snmp.table("palisadeTunnelTable").values()
        }

    def index(self, name):
        actions = self.snmp.walk("palisadeTunnelAction")
        return next(key.partition(".")[2] for key, action in actions.items() if action == name)

    def column(self, name, column):
        return self.snmp.get(f"palisadeTunnel{column}.{self.index(name)}")

    def command(self, name, command):
        self.snmp.set({f"palisadeTunnelCommand.{self.index(name)}": command})

    def await_state(self, action, state, detail=""):
        def reached():
            found_state, found_detail = self.tunnels()[action.name]
            return found_state == state and detail in (found_detail or "")

        eventually(reached, f"{action.name} to be {state} {detail}")

    def charons_sas(self):
        return self.gateway.run("swanctl --list-sas")

    def spis(self):
        """The kernel's SPIs, but for those of larval SAs."""
        states = re.split(r"^(?=src )", self.gateway.run("ip xfrm state"), flags=re.MULTILINE)
        keyed = (state for state in states if re.search(r"\t(aead|enc) ", state))
        return {int(re.search(r"spi (\w+)", state)[1], 16) for state in keyed}


class Pair:
    """paris and oslo, and a flow in each direction between their networks."""

    there = Flow("10.1.0.5", "10.2.0.5", "udp/7")
    back = Flow("10.2.0.5", "10.1.0.5", "udp/7")

    def __init__(self, net):
        self.net = net
        self.paris, self.oslo = End(net["paris"], net["oslo"]), End(net["oslo"], net["paris"])

    def carries(self, flow=there):
        outcome = self.net.probe(flow)
        return outcome.verdict == "esp" and outcome.replied

    def drops(self, flow=there):
        return self.net.probe(flow).verdict == "dropped"


@pytest.fixture(scope="module")
def _pair(ipsec_lab):
    with sites(ipsec_lab, "paris", "oslo") as net:
        yield Pair(net)


@pytest.fixture
def pair(_pair):
    """Two gateways with IPsec and no bindings. Earlier tests' rows remain, so use new names."""
    yield _pair
    print(_pair.net.logs())
    _pair.paris.release()
    _pair.oslo.release()


@pytest.fixture(scope="module")
def _lone(lab):
    with sites(lab, "paris", "oslo", plain=["oslo"]) as net:
        yield End(net["paris"], net["oslo"])


@pytest.fixture
def lone(_lone):
    """A gateway without charon, for what needs no SA."""
    yield _lone
    _lone.release()
