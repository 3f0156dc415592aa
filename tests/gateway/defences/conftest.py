import itertools

import pytest

from palisade_lab import crafted, sites
from palisade_lab.crafted import ACK, SYN, Ends

SILENT_PORT = 9
# Neither host's kernel answers these packets, so a test can play both ends.
SILENCE = f"""
table inet silence {{
    chain arriving {{
        type filter hook prerouting priority raw
        th dport {SILENT_PORT} drop
        th sport {SILENT_PORT} drop
    }}
}}
"""
_ports = itertools.count(20_000)


class Crossing:
    """Hand-made packets across paris, from the internet to its LAN and back."""

    def __init__(self, net, outside, inside):
        self.net, self.paris, self.snmp = net, net["paris"], net["paris"].snmp
        self.outside, self.inside = outside, inside

    def ends(self, family, source=None):
        return Ends(source or family.far, family.lan, next(_ports), SILENT_PORT)

    def inward(self, *packets):
        """What arrives of these."""
        self.inside.receive()
        self.outside.send(packets)
        return self.inside.receive()

    def outward(self, *packets):
        self.outside.receive()
        self.inside.send(packets)
        return self.outside.receive()

    def connect(self, ends, ours=0, theirs=0):
        """A handshake, after which the next sequence numbers are these."""
        assert self.inward(ends.tcp(SYN, ours - 1))
        assert self.outward(ends.back.tcp(SYN | ACK, theirs - 1, ours))
        assert self.inward(ends.tcp(ACK, ours, theirs))
        return ends


@pytest.fixture(scope="package")
def _crossing(backend, lab):
    with sites(lab, "paris", agent_options=["--backend", backend.name]) as net:
        internet, host = net.nodes["internet"], net["paris"].host
        for node in internet, host:
            node.run("nft -f -", SILENCE)
        with crafted.cable(internet, "paris") as outside, crafted.cable(host, "eth0") as inside:
            yield Crossing(net, outside, inside)


@pytest.fixture
def crossing(_crossing):
    yield _crossing
    _crossing.snmp.clear()
