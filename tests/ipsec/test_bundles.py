"""Static AH, IPComp and weak ciphers, against a peer that is keyed by hand with `ip xfrm`."""

from dataclasses import dataclass, field

import pytest

from palisade_lab import Flow, eventually
from palisade_lab.rows import DROP, INBOUND, OUTBOUND, Row, credential, rule, static_tunnel

PARIS, OSLO = "192.0.2.1", "192.0.2.2"
PARIS6, OSLO6 = "2001:db8::1", "2001:db8::2"
NUMBERS = {"comp": 108, "esp": 50, "ah": 51}
IPIP, ICMPV6 = 4, 58
SMALL, LARGE = 24, 1000  # Linux compresses only from 90 octets up
WEAK = "palisadeWeakAlgorithms.0"
CLOSED = [rule(end, f"palisadeLocal{end}Filter.0", DROP) for end in ("Source", "Destination")]

# The MIB's number, the kernel's name, the key's size, and for a MAC its bits.
CIPHERS = {
    "aes128": (12, "cbc(aes)", 16),
    "des": (2, "cbc(des)", 8),
    "3des": (3, "cbc(des3_ede)", 24),
    "cast128": (6, "cbc(cast5)", 16),
    "blowfish192": (7, "cbc(blowfish)", 24),
}
MACS = {
    "md5": (1, "hmac(md5)", 16, 96),
    "sha1": (2, "hmac(sha1)", 20, 96),
    "sha256": (5, "hmac(sha256)", 32, 128),
}

SET_DF = """table ip df {
    chain early { type filter hook prerouting priority -500; iifname lan ip frag-off set 0x4000; }
}"""
DROP_DF = """table ip df {
    chain passing { type filter hook forward priority 0; ip frag-off & 0x4000 != 0 drop; }
}"""


def key(size):
    return bytes(range(1, 7 * size, 7))


@dataclass
class Case:
    """A tunnel of paris, and the same by hand on oslo. `layers` starts with the innermost."""

    number: int
    layers: str
    cipher: str = "aes128"
    mac: str | None = "sha256"
    ends: tuple[str, str] = (PARIS, OSLO)
    transport: bool = False
    carries_ipv6: bool = False
    columns: dict = field(default_factory=dict)

    @property
    def name(self):
        return f"bundle{self.number}"

    @property
    def selectors(self):
        if self.transport:
            return self.ends
        if self.carries_ipv6:
            return "2001:db8:1::/64", f"2001:db8:2:{self.number}::/64"
        return "10.1.0.0/24", f"10.2.{self.number}.0/24"

    def flow(self, size=SMALL, back=False):
        ends = [side.replace(".0/24", ".5").replace("/64", "5") for side in self.selectors]
        port = 7000 + self.number
        return Flow(*ends[:: -1 if back else 1], f"udp/{port}", source_port=port, size=size)

    def spi(self, layer, direction):
        return 20000 + 1000 * direction + 10 * self.number + list(NUMBERS).index(layer)

    def action(self):
        cipher, _, size = CIPHERS[self.cipher]
        mac, _, mac_size, _ = MACS[self.mac] if self.mac else (0, "", 0, 0)
        action = static_tunnel(
            self.name,
            self.ends[1],
            self.spi("esp", INBOUND),
            self.spi("esp", OUTBOUND),
            keys=(key(size), key(size)),
            auth_keys=(key(mac_size), key(mac_size)),
            ipsaEspTranCipherTransformId=cipher,
            ipsaEspTranCipherKeyLength=0,
            ipsaEspTranIntegrityAlgorithmId=mac,
            ipsaSaPreActActionType=2 if self.transport else 1,
            **self.columns,
        )
        rows = {OUTBOUND: action, INBOUND: action.parts[-1]}
        for direction, row in rows.items():
            if "esp" not in self.layers:
                row.columns |= {"ESPTransformName": "", "ESPSPI": 0}
            if "ah" in self.layers:
                row.columns |= {"AHTransformName": self.name, "AHSharedSecretName": self.name}
                row.columns["AHSPI"] = self.spi("ah", direction)
            if "comp" in self.layers:
                row.columns["IPCompTransformName"] = self.name
                row.columns["IPCompSPI"] = self.spi("comp", direction)
        if "ah" in self.layers:
            transform = Row("ipsaAhTran", (self.name,), {"Algorithm": mac})
            action.parts += (transform, credential(self.name, key(mac_size)))
        if "comp" in self.layers:
            action.parts += (Row("ipsaIpcompTran", (self.name,), {"Algorithm": 2}),)
        return action

    def _algorithms(self, layer):
        if layer == "comp":
            return "comp deflate"
        _, cipher, size = CIPHERS[self.cipher]
        words = f"enc {cipher} 0x{key(size).hex()}" if layer == "esp" else ""
        if self.mac:
            _, mac, size, bits = MACS[self.mac]
            words += f" auth-trunc {mac} 0x{key(size).hex()} {bits}"
        return words

    def by_hand(self, direction, layers=None):
        """oslo's commands for what paris calls `direction`: the SAs, and then the policies."""
        sends = direction == INBOUND
        step = -1 if sends else 1
        ends = "src {} dst {}".format(*self.ends[::step])
        states, templates = [], ""
        for place, layer in enumerate((layers or self.layers).split()):
            tunnel = place == 0 and not self.transport
            how = f"reqid {self.number} mode {'tunnel' if tunnel else 'transport'}"
            flags = " af-unspec" * (not self.transport)
            flags += " align4" * (layer == "ah" and self.ends[0] == PARIS)
            states.append(
                f"xfrm state add {ends} proto {layer} spi {self.spi(layer, direction)} "
                f"{how} {flags and 'flag' + flags} {self._algorithms(layer)}"
            )
            templates += f" tmpl {ends} proto {layer} {how}"
            templates += " level use" * (layer == "comp" and not sends)
        selector = "src {} dst {}".format(*self.selectors[::step])
        if self.transport:
            selector += f" proto udp dport {7000 + self.number}"
        ways = ["out"] if sends else ["in", "fwd"]
        return states + [f"xfrm policy update {selector} dir {way}{templates}" for way in ways]


@pytest.fixture
def connect(pair):
    """Sets up both ends of each case. All else to or from paris itself is dropped."""

    def connect(*cases):
        actions = [case.action() for case in cases]
        pair.paris.protect(
            *(
                (action, *case.selectors, f"udp/{7000 + case.number}")
                for action, case in zip(actions, cases, strict=True)
            ),
            otherwise=CLOSED,
        )
        pair.oslo.gateway.ip(
            *(line for case in cases for way in (INBOUND, OUTBOUND) for line in case.by_hand(way))
        )
        return actions

    yield connect
    pair.oslo.gateway.ip("xfrm state flush", "xfrm policy flush")


def on_the_wire(pair, flow):
    """Whether the flow is answered, and the protocol and size of what paris sends for it."""
    with pair.paris.gateway.capture("wan") as capture:
        outcome = pair.net.probe(flow)
        sent = [each for each in capture.packets() if each.protocol != ICMPV6]
    assert len(sent) == 1, (flow, outcome, sent)
    return outcome, sent[0]


def test_each_bundle_carries_small_and_large_packets_in_both_modes(pair, connect):
    six = (PARIS6, OSLO6)
    cases = [
        Case(1, "ah"),
        Case(2, "esp ah", mac="sha1", carries_ipv6=True),
        Case(3, "comp esp"),
        Case(5, "comp esp ah", ends=six),
        Case(6, "ah", transport=True, ends=six),
        Case(7, "comp esp ah", transport=True),
    ]
    connect(*cases)
    for case in cases:
        layers = case.layers.split()
        for size in SMALL, LARGE:
            outcome, packet = on_the_wire(pair, case.flow(size))
            assert outcome.replied, (case, size)
            assert packet.protocol == NUMBERS[layers[-1]], case
            assert not (outcome.clear and "esp" in layers), case
        assert (len(packet.payload) < LARGE) == ("comp" in layers), case

    shown = pair.paris.snmp.walk("palisadeSaAlgorithms")
    assert len(shown) == 2 * sum(len(case.layers.split()) for case in cases)
    assert {"deflate", "sha256", "aes128-sha1"} < set(shown.values())
    for column in "palisadeTunnelInPackets", "palisadeTunnelOutPackets":
        assert set(pair.paris.snmp.walk(column).values()) == {2}
    assert set(pair.paris.snmp.walk("palisadeTunnelState").values()) == {"up"}


def test_a_packet_that_lacks_a_layer_is_dropped(pair, connect):
    cases = [(Case(11, "comp esp"), "comp"), (Case(12, "esp ah"), "esp")]
    connect(*(case for case, _ in cases))
    flows = [case.flow(size, back=True) for case, _ in cases for size in (SMALL, LARGE)]
    assert all(outcome.delivered for outcome in pair.net.probe_all(flows))

    pair.oslo.gateway.ip(*(case.by_hand(INBOUND, fewer)[-1] for case, fewer in cases))
    with pair.oslo.gateway.capture("wan") as capture:
        assert not any(outcome.delivered for outcome in pair.net.probe_all(flows))
        sent = [each.protocol for each in capture.packets() if each.protocol != ICMPV6]
    assert sent == [IPIP, NUMBERS["comp"], NUMBERS["esp"], NUMBERS["esp"]]


def test_weak_algorithms_work_after_the_opt_in(pair, connect):
    cases = [
        Case(21, "esp", "des", "md5"),
        Case(22, "esp", "3des", "sha1"),
        Case(23, "esp", "cast128"),
        Case(24, "esp", "blowfish192", None),
        Case(25, "comp"),
    ]
    pair.paris.snmp.set({WEAK: True})
    connect(*cases)
    flows = [case.flow(size) for case in cases for size in (SMALL, LARGE)]
    assert [outcome.replied for outcome in pair.net.probe_all(flows)] == [True] * len(flows)
    assert on_the_wire(pair, cases[-1].flow(LARGE))[1].protocol == NUMBERS["comp"]
    assert set(pair.paris.snmp.walk("palisadeSaAlgorithms").values()) == {
        "des-md5",
        "3des-sha1",
        "cast128-sha256",
        "blowfish192",
        "deflate",
    }


def test_replays_are_dropped_until_the_tunnel_is_cleared(pair, connect):
    lax = {"ipsaEspTranReplayPrevention": False}
    cases = [Case(31, "esp"), Case(32, "ah"), Case(33, "esp", columns=lax)]
    connect(*cases)
    flows = [case.flow(back=True) for case in cases]
    assert all(outcome.delivered for outcome in pair.net.probe_all(flows * 2))

    # The peer starts its sequence numbers again, as one that is keyed by hand does at a reboot.
    pair.oslo.gateway.ip(
        "xfrm state flush",
        *(case.by_hand(way)[0] for case in cases for way in (INBOUND, OUTBOUND)),
    )
    assert [outcome.delivered for outcome in pair.net.probe_all(flows)] == [False, False, True]

    before = pair.paris.gateway.run("ip xfrm state list proto esp")
    pair.paris.command(cases[0].name, "clear")
    eventually(lambda: pair.paris.gateway.run("ip xfrm state list proto esp") != before, "a new SA")
    assert [outcome.delivered for outcome in pair.net.probe_all(flows)] == [True, False, True]


def test_df_is_copied_or_cleared_and_kilobytes_end_an_sa(pair, connect):
    copies = Case(41, "esp ah")
    clears = Case(42, "esp ah", columns={"ipsaSaPreActDFHandling": "clear"})
    mortal = Case(43, "ah", columns={"ipsaSaPreActActionLifetimeKB": 2})
    *_, action = connect(copies, clears, mortal)

    paris, router = pair.paris.gateway, pair.net.nodes["internet"]
    paris.run("nft -f -", SET_DF)
    router.run("nft -f -", DROP_DF)
    try:
        outcomes = pair.net.probe_all([copies.flow(), clears.flow()])
    finally:
        for node in paris, router:
            node.run("nft delete table ip df")
    assert [outcome.delivered for outcome in outcomes] == [False, True]
    assert pair.net.probe(copies.flow()).delivered

    outcomes = pair.net.probe_all([mortal.flow(LARGE)] * 3)
    assert [outcome.delivered for outcome in outcomes] == [True, True, False]
    pair.paris.await_state(action, "down", "reached its lifetime")
    assert pair.drops(mortal.flow())


def test_a_removed_tunnel_leaves_no_larval_sa_of_ipcomp(pair):
    case = Case(51, "comp esp", columns={"ipsaSaPreActActionLifetimeSec": 1})
    pair.paris.protect((case.action(), *case.selectors))

    def compressors():
        return pair.paris.gateway.run("ip xfrm state list proto comp")

    def leaves_a_larval_sa():
        return pair.drops(case.flow()) and "spi 0x00000000" in compressors()

    eventually(leaves_a_larval_sa, "the SAs to expire")
    pair.paris.release()
    assert not compressors()
