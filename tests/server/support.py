"""A gateway in memory, which interprets rows, and random policy files to give it."""

import hashlib
import ipaddress
import json

from palisade import push
from palisade.compiler import Renewal, compile_gateway
from palisade.compiler.certificates import Certified, Trust
from palisade.graph import Graph
from palisade.policy import reader
from palisade.policy.addresses import pack, parse_address
from palisade.policy.model import Packet
from palisade.rows import BINDINGS, Key, Secret
from palisade.snmp.agent import LARGEST_PDU

TWO_SITES = {
    "paris": {"address": "192.0.2.1", "networks": ["10.1.0.0/24"]},
    "oslo": {"address": "192.0.2.2", "networks": ["10.2.0.0/24"]},
}


def document(rules, gateways=TWO_SITES, **sections):
    """The text of a file with one policy for all gateways. JSON is YAML too."""
    policies = {"main": {"gateways": list(gateways), "rules": rules}}
    protections = {"strong": {}, "light": {"esp": "aes128gcm16"}}
    content = {"version": 1, "gateways": gateways, "protections": protections, "policies": policies}
    return json.dumps(content | sections)


def parse(text):
    return reader.parse(text.encode(), "policy.yaml")


def policy(rules, gateways=TWO_SITES, **sections):
    return parse(document(rules, gateways, **sections))


def rule(name, action="accept", source="any", to="any", service="any", **more):
    entry = {"name": name, "from": source, "to": to, "service": service, "action": action}
    return entry | ({"with": "strong"} if action == "protect" else {}) | more


def numbered_rules(count):
    return [
        rule(f"r{n}", "drop", f"172.16.{n >> 8}.{n & 255}", service=f"udp/{1000 + n}")
        for n in range(count)
    ]


def packet(source, destination, protocol=6, port=80):
    return Packet(parse_address(source), parse_address(destination), protocol, port)


def keyring(one, other, protection):
    key = f"{sorted([one, other])} {protection.name}".encode()
    return Secret(hashlib.sha256(key).hexdigest()[:8], key)


class Keyring:
    __call__ = staticmethod(keyring)

    def trust(self, end):
        return Trust(b"a chain that takes segments" * 50, b"a CRL")

    def certificate(self, gateway):
        return Certified(b"a certificate", "its key", self.trust(gateway))


def compile_(file, name, rows=None, renewal=Renewal.NOTHING):
    return compile_gateway(file, name, keyring, Graph(rows or {BINDINGS: {}}), renewal)


class Model:
    """Takes PDUs as the agent does, and judges packets as RFC 4807 says."""

    def __init__(self, name="paris", address="192.0.2.1"):
        self.name = name
        self.own_addresses = {parse_address(address)}
        self.rows = {BINDINGS: {}}

    def pdus(self, file, pdu_size=LARGEST_PDU):
        def compile_for(held, renewal):
            return compile_gateway(file, self.name, keyring, held, renewal)

        plan = push.plan(dict(self.rows), compile_for, pdu_size)
        pdus = list(push.pack(plan.difference, pdu_size))
        assert all(len(encoded) <= pdu_size for _, encoded in pdus)
        return [changes for changes, _ in pdus]

    def deploy(self, file, pdu_size=LARGEST_PDU):
        """Returns the number of rows sent."""
        pdus = self.pdus(file, pdu_size)
        for changes in pdus:
            self.take(changes)
        return sum(map(len, pdus))

    def take(self, changes):
        for key, before, after in changes:
            assert self.rows.get(key) == before
            if after is None:
                del self.rows[key]
            else:
                self.rows[key] = after

    def assert_consistent(self):
        """Nothing refers to what is not there."""
        present = {(key.table, part) for key in self.rows for part in key.instance}
        for key, row in self.rows.items():
            for column, value in row.items():
                if isinstance(value, Key) and value.instance:
                    assert value in self.rows, (key, column)
                elif column == "spdGroupContComponentName":
                    nested = row.get("spdGroupContComponentType") == "group"
                    assert (GROUPS if nested else RULES, value) in present, key
                elif column in NAMED:
                    name = value.decode() if isinstance(value, bytes) else value
                    assert (NAMED[column], name) in present, (key, column)
            if key.table in NEEDS:
                assert (NEEDS[key.table], key.instance[0]) in present, key

    def rules(self, direction):
        """The rule rows that a packet meets, in order."""

        def flatten(name):
            for row in members.get(name, []):
                component = row["spdGroupContComponentName"]
                if row.get("spdGroupContComponentType") == "group":
                    yield from flatten(component)
                else:
                    yield self.rows[Key(RULES, (component,))]

        members = self.parts(GROUPS)
        return list(flatten(self.rows[BINDINGS].get(f"spd{direction}PolicyGroupName")))

    def parts(self, table):
        found = {}
        for key in sorted(key for key in self.rows if key.table == table):
            found.setdefault(key.instance[0], []).append(self.rows[key])
        return found

    def judge(self, direction, packets):
        """For each packet, the rule's name and its action; for no match, (None, "drop")."""
        rules, subfilters = self.rules(direction), self.parts("spdSubfiltersTable")
        return [
            next(
                (
                    (row.get("spdRuleDefDescription"), self.action(row["spdRuleDefAction"]))
                    for row in rules
                    if "spdRuleDefAdminStatus" not in row
                    and self.holds(row["spdRuleDefFilter"], each, subfilters)
                ),
                (None, "drop"),
            )
            for each in packets
        ]

    def action(self, pointer):
        """For a tunnel: its peer's address, both identities, its key and its selectors."""
        if not pointer.instance:
            return "drop" if "Drop" in pointer.table else "accept"
        if pointer.table == "spdCompoundActionTable":
            steps = self.parts("spdSubactionsTable")[pointer.instance[0]]
            actions = [self.action(step["spdSubActSubActionName"]) for step in steps]
            return actions[-1] if actions[0] == "accept" else actions  # logged, or with a backup
        name = self.rows[pointer]["ipiaIpsecActPeerGatewayIdName"].decode()
        (peer,) = self.parts("ipsaPeerIdentityTable")[name]
        credential = self.rows[Key("ipsaCredentialTable", (peer["ipsaPeerIdCredentialName"],))]
        sides = {"local": [], "remote": []}
        for key, row in sorted(self.rows.items(), key=str):
            if key.table == "palisadeSelectorTable" and key.instance[0] == pointer.instance[0]:
                prefix = row["palisadeSelectorAddress"], row["palisadeSelectorPrefixLength"]
                sides[key.instance[1]].append(ipaddress.ip_network(prefix))
        return {
            "peer": str(ipaddress.ip_address(peer["ipsaPeerIdAddress"])),
            "local id": self.rows[Key("ipiaIkeActionTable", (name,))]["ipiaIkeActIdentityContext"],
            "remote id": peer["ipsaPeerIdValue"].decode(),
            "key": credential["ipsaCredCredential"],
            **sides,
        }

    def holds(self, pointer, packet, subfilters):
        row = self.rows.get(pointer)
        match pointer.table:
            case "spdTrueFilter":
                return True
            case "palisadeLocalSourceFilter":
                return packet.source in self.own_addresses
            case "palisadeLocalDestinationFilter":
                return packet.destination in self.own_addresses
            case "palisadeRangeFilterTable":
                address = pack(getattr(packet, row["palisadeRangeFiltField"]))
                first, last = row["palisadeRangeFiltFirst"], row["palisadeRangeFiltLast"]
                return len(address) == len(first) and first <= address <= last
            case "spdCompoundFilterTable":
                combine = any if row.get("spdCompFiltLogicType") == "or" else all
                parts = subfilters.get(pointer.instance[0], [])
                return combine(
                    self.holds(part["spdSubFiltSubfilter"], packet, subfilters)
                    != ("spdSubFiltSubfilterIsNegated" in part)
                    for part in parts
                )
        return classifies(
            {k.removeprefix("diffServMultiFieldClfr"): v for k, v in row.items()}, packet
        )


def classifies(row, packet):
    for side, address in ("Src", pack(packet.source)), ("Dst", pack(packet.destination)):
        if len(address) != {"ipv4": 4, "ipv6": 16}[row["AddrType"]]:
            return False
        shift = 8 * len(address) - row.get(f"{side}PrefixLength", 0)
        if int.from_bytes(address) >> shift != int.from_bytes(row.get(f"{side}Addr", b"")) >> shift:
            return False
    ports = row.get("DstL4PortMin", 0), row.get("DstL4PortMax", 65535)
    return row.get("Protocol", packet.protocol) == packet.protocol and (
        ports[0] <= packet.port <= ports[1]
    )


GROUPS, RULES = "spdGroupContentsTable", "spdRuleDefinitionTable"
NAMED = {
    "spdIngressPolicyGroupName": GROUPS,
    "spdEgressPolicyGroupName": GROUPS,
    "spdEndGroupName": GROUPS,
    "ipsaPeerIdCredentialName": "ipsaCredentialTable",
    "ipiaIkeActParametersName": "ipiaSaNegotiationParametersTable",
    "ipiaIkeActPeerName": "ipsaPeerIdentityTable",
    "ipiaIkeActPropName": "ipiaIkeProposalTable",
    "ipiaIpsecActParametersName": "ipiaSaNegotiationParametersTable",
    "ipiaIpsecActProposalsName": "ipiaIpsecProposalsTable",
    "ipiaIpsecActPeerGatewayIdName": "ipiaIkeActionTable",
    "ipiaIpsecPropTransformsName": "ipiaIpsecTransformsTable",
    "ipiaIpsecTranTransformName": "ipsaEspTransformTable",
}
NEEDS = {
    "spdCompoundFilterTable": "spdSubfiltersTable",
    "spdSubfiltersTable": "spdCompoundFilterTable",
    "ipiaIkeActionTable": "ipiaIkeActionProposalsTable",
    "ipiaIkeActionProposalsTable": "ipiaIkeActionTable",
}

THREE_SITES = {
    name: {"address": f"192.0.2.{n}", "networks": [f"10.{n}.0.0/24", f"2001:db8:{n}::/64"]}
    for n, name in enumerate(["paris", "oslo", "rome"], 1)
}
PORTS = [22, 53, 79, 80, 81, 443]


def random_address(rng, site, ipv6):
    host = rng.choice([0, 1, 4, 5, 8, 9, 255])
    return f"2001:db8:{site}::{host:x}" if ipv6 else f"10.{site}.0.{host}"


def random_hosts(rng, inside):
    """With `inside`, only addresses that are behind a gateway."""

    def one():
        site, ipv6 = rng.randint(1, 3 if inside else 4), rng.random() < 0.3
        pair = sorted((random_address(rng, site, ipv6) for _ in "ab"), key=ipaddress.ip_address)
        named = [*THREE_SITES, "self", f"192.0.2.{site}"] + (
            [] if inside else ["any", "10.0.0.0/8"]
        )
        return rng.choice([pair[0], "-".join(pair), *rng.sample(named, 3)])

    return [one() for _ in range(rng.choice([1, 1, 2, 4]))]


def random_rule(rng, name):
    """A rule that is valid in a policy for all three sites."""
    while True:
        action = rng.choice(["accept", "drop", "protect"])
        services = ["any", "icmp", "icmpv6", "udp", "tcp/22", "udp/53", "tcp/80", "tcp/80-443"]
        sides = (random_hosts(rng, inside=action == "protect") for _ in "ab")
        entry = rule(name, action, *sides, rng.sample(services, rng.randint(1, 3)))
        entry["log"] = rng.random() < 0.2
        if action == "protect":
            entry["with"] = rng.choice(["strong", "light"])
        try:
            policy([entry], THREE_SITES)
        except reader.PolicyError:
            continue
        return entry


def random_packets(rng, count):
    def address(ipv6):
        site = rng.randint(1, 4)
        own = not ipv6 and rng.random() < 0.25
        return f"192.0.2.{site}" if own else random_address(rng, site, ipv6)

    packets = []
    for _ in range(count):
        ipv6 = rng.random() < 0.3
        protocol = rng.choice([6, 6, 17, 58 if ipv6 else 1])
        port = rng.choice(PORTS) if protocol in (6, 17) else 0
        packets.append(packet(address(ipv6), address(ipv6), protocol, port))
    return packets
