"""Every key of the policy file, with its JSON Schema. The reader takes its keys from here."""

from collections.abc import Iterable, Mapping
from typing import Any

from palisade.policy.conditions import COMPARISONS
from palisade.policy.model import Action, Auth, Shape

Schema = dict[str, Any]
Keys = Mapping[str, Schema]

CLASSIFICATIONS = ("top-secret", "secret", "confidential", "unclassified")
AUTHORITIES = ("genser", "siop-esi", "sci", "nsa", "doe")
FLOOD_ROLES = ("source", "victim")


def _ref(name: str, about: str) -> Schema:
    return {"description": about, "$ref": f"#/$defs/{name}"}


def _word(about: str) -> Schema:
    return _ref("word", about)


def _words(about: str) -> Schema:
    return _ref("words", about)


def _flag(about: str) -> Schema:
    return _ref("flag", about)


def _choice(about: str, words: Iterable[str | int]) -> Schema:
    return {"description": about, "enum": list(words)}


def record(about: str, keys: Keys, *required: str) -> Schema:
    shape: Schema = {"type": "object", "required": list(required)} if required else {}
    return {
        "description": about,
        "type": ["object", "null"],
        **shape,
        "properties": dict(keys),
        "additionalProperties": False,
    }


def _named(about: str, entry: Schema) -> Schema:
    return {"description": about, "type": ["object", "null"], "additionalProperties": entry}


def _listed(about: str, entry: Schema) -> Schema:
    return {"description": about, "type": ["array", "null"], "items": entry}


SUPPORTS = {
    "auth": _choice("How the two ends prove who they are.", map(str, Auth)),
    "ike_version": _choice("The version of IKE.", (1, 2)),
    "ike": _words("IKE proposals, the preferred one first: aes256gcm16-prfsha384-ecp384."),
    "esp": _words("ESP proposals; a group asks for PFS: aes256gcm16-ecp384."),
    "ah": _words("AH proposals: sha256."),
}
GATEWAY = {
    "address": _word('Its end of its tunnels, or "dynamic".'),
    "public_address": _word('Where peers reach it from outside its NAT, or "dynamic".'),
    "networks": _words("The addresses behind it."),
    "tags": _words("Words by which tag:NAME selects it."),
    "identity": _word("Its IKE identity between a gateway and an external peer."),
    "backup": _word("Another end that reaches the same networks."),
    "supports": record("The only settings that it takes.", SUPPORTS),
}
PEER = GATEWAY | {"ca": _word("The certificate of its CA, in PEM.")}
PROTECTION = SUPPORTS | {
    "secret": _word("A name given to `palisade secret set`."),
    "mode": _choice("Transport mode is for the two ends' own traffic.", ("tunnel", "transport")),
    "compress": _flag("Compress with IPComp."),
    "always_up": _flag("Negotiate at once, rather than on the first packet."),
    "ike_lifetime": _word("How long an IKE SA lasts: 24h."),
    "lifetime": _word("How long an SA lasts: 1h."),
    "lifetime_bytes": _word("How much an SA carries: 10GB."),
    "idle_timeout": _word("Close an SA that has no traffic for this long: 15m."),
    "dpd": _word('Ask a peer that is silent for this long whether it lives: 30s, or "off".'),
    "replay_window": _word('In packets, or "off".'),
    "df": _choice("What becomes of the don't-fragment bit.", ("copy", "clear")),
    "log_sas": _flag("Log each new SA."),
    "log_packets": _word("Log packets, and put this many octets of each in a notification."),
    "allow_weak": _flag("Allow algorithms that are no longer safe."),
}
TOPOLOGY = {
    "type": _choice("Which members have a tunnel between them.", map(str, Shape)),
    "members": _words("Gateways, peers or tags, in a full mesh or point to point."),
    "hub": _word("The gateway or peer in the middle."),
    "spokes": _words("Gateways, peers or tags."),
    "spoke_to_spoke": _flag("Whether spokes reach each other through the hub."),
    "summary": _words("A few prefixes that cover the networks of all members."),
    "with": _word("The protection of rules that name none."),
}
SCHEDULE = {
    "days": _words("Days of the week: mon-fri, sun."),
    "hours": _words("Times of day: 08:00-18:00."),
    "dates": _words('Days of the month: 1-7, "last", or -2 for the one before.'),
    "months": _words("Months: jun-aug, dec."),
    "start": _word("When it begins: 2030-01-31, or 2030-01-31 08:00."),
    "end": _word("Its last day, or the time at which it ends."),
    "zone": _word("The time zone: Europe/Paris. It is UTC unless set."),
}
OCTETS = {"at": _word("The offset from the start of the IP header.")} | {
    comparison: _word("A number up to 255, or any number of octets after 0x.")
    for comparison in COMPARISONS
}
IPSO = {
    "classification": _choice("The level.", CLASSIFICATIONS),
    "authority": _choice("One of the protection authorities.", AUTHORITIES),
}
TRAFFIC = {
    "from": _words("Source addresses, networks, gateways, peers, tags or topologies."),
    "to": _words("Destinations, in the same forms."),
    "service": _words("Protocols and destination ports: tcp/443, icmp, or a name."),
}
CONDITIONS = {
    "source_port": _words("Source ports: 53, 1024-65535."),
    "dscp": _words("Code points: ef, af41, cs1, or a number."),
    "flow_label": _words("IPv6 flow labels."),
    "during": _words("Schedules."),
    "bytes": record("Compares octets of the packet with a value.", OCTETS, "at"),
    "ipso": record("The packet has this IP security option.", IPSO),
    "flood": _choice("The rate monitor finds it from a source, or to a victim.", FLOOD_ROLES),
    "filter": _words("Named filters, of which one must match."),
    "not": _ref("filters", "Filters of which none may match."),
    "any_of": _ref("filters", "Filters of which one must match."),
    "all_of": _ref("filters", "Filters that must all match."),
}
FILTER = TRAFFIC | CONDITIONS
INTERFACES = {
    "in_interface": _words("Only flows that arrive on one of these interfaces."),
    "out_interface": _words("Only flows that leave by one of these interfaces."),
}
RULE = {
    "name": _word("Unique in its policy."),
    **FILTER,
    **INTERFACES,
    "action": _choice("What becomes of the flow.", map(str, Action)),
    "with": _word("The protection."),
    "via": _word("The topology."),
    "log": _flag("Log matches, at a limited rate."),
    "limit": _word("The most that its flows may send together, each way: 20Mbit."),
    "guarantee": _word("What they can always send by a link of the bandwidth defence: 2Mbit."),
}
CERTIFICATE = {
    "subject": _word("A distinguished name, where * is any text."),
    "issuer": _word("A distinguished name, where * is any text."),
    "alt_name": _word("A name, where * is any text."),
    "serial": _word("Decimal, or hexadecimal after 0x."),
    "signature": _word("An algorithm: sha256WithRSAEncryption."),
}
IKE_RULE = {
    "name": _word("Unique in its policy."),
    "from": _words("The peer's address."),
    "identity": _words("The peer's identity, where * is any text."),
    "certificate": record("Fields of the peer's certificate.", CERTIFICATE),
    "phase": _choice("1 is the IKE SA, and 2 its children.", (1, 2)),
    "during": CONDITIONS["during"],
    "action": _choice("What becomes of the negotiation.", ("allow", "reject")),
    "log": _flag("Log what it rejects."),
}
NORMALIZE = {
    "min_ttl": _word("Raise a lower TTL or hop limit to this."),
    "clear_dscp": _flag("Set the DSCP to 0."),
    "clear_df": _flag("Clear the don't-fragment bit."),
    "clear_reserved": _flag("Clear the reserved bits of IPv4 and TCP."),
    "ip_options": _choice("What becomes of IP options.", ("keep", "remove", "refuse")),
    "lengths": _flag("Drop TCP and UDP whose header gives a wrong length."),
    "checksums": _flag("Drop TCP, UDP and ICMP with a wrong checksum."),
    "fragments": _flag("Reassemble fragments, and drop those that overlap."),
    "tcp_flags": _flag("Drop segments whose flags cannot go together."),
    "tcp_window": _flag("Drop segments outside the window."),
    "retransmissions": _word("Drop data that differs from its first copy: true, or memory: 64MB."),
}
SYN_GUARD = {
    "budget": _word("How many connections from untrusted sources may be half open."),
    "trusted": _words("Sources that do not share that budget."),
    "trusted_budget": _word("Their own budget. Without one, they have no limit."),
    "timeout": _word("How long an unfinished handshake counts: 5s."),
    "proxy": _flag("Answer untrusted SYNs beyond the budget with cookies."),
    "proxy_mss": _word("The segment size that the proxy offers."),
}
RATE_MONITOR = {
    "threshold": _word("The packets a second from which a prefix is busy."),
    "ratio": _word("A busy prefix is in a flood if one way has this many times the other's."),
    "hold": _word("How long a flood counts after it was last seen: 10s."),
    "memory": _word("The size of the tree of prefixes: 1MB."),
}
BANDWIDTH = {"links": _named("Interfaces that can be full.", _word("What it can send: 100Mbit."))}
DEFENCES = {
    "normalize": record("Removes ambiguities from forwarded packets.", NORMALIZE),
    "rate_monitor": record("Finds the sources and victims of floods.", RATE_MONITOR),
    "syn_guard": record("Limits half-open connections.", SYN_GUARD),
    "bandwidth": record("Keeps the limits and guarantees of rules.", BANDWIDTH),
}
POLICY = {
    "gateways": _words("Gateways, tags or topologies."),
    **INTERFACES,
    "rules": _listed("The first match wins.", record("A rule.", RULE, "name", "action")),
    "ike_rules": _listed(
        "Who may negotiate. The first match wins, and no match allows.",
        record("A rule about negotiations.", IKE_RULE, "name", "action"),
    ),
    "defences": record("What guards against malformed traffic and floods.", DEFENCES),
}
TEST_NEEDS = ("from", "to", "service", "expect")
TEST = {
    "from": _word("One address."),
    "to": _word("One address."),
    "service": _word("One port or protocol."),
    "source_port": _word("One port."),
    "dscp": _word("One code point."),
    "in_interface": _word("Where it arrives."),
    "out_interface": _word("Where it leaves."),
    "at": _word("A time, in UTC unless it has an offset: 2030-01-31 08:00."),
    "expect": _choice("Its verdict.", map(str, Action)),
    "peer": _word("The gateway or peer to which it must be encrypted."),
}
SECTIONS = {
    "version": _choice("The version of this format.", (1, "1")),
    "gateways": _named(
        "By the names given to `palisade gateway add`.", record("A gateway.", GATEWAY)
    ),
    "peers": _named("Ends that Palisade does not manage.", record("An external peer.", PEER)),
    "networks": _named("Named addresses.", _words("Addresses, prefixes, ranges or names.")),
    "services": _named("Named services.", _words("Protocols, ports or names.")),
    "schedules": _named("Named times.", record("A schedule.", SCHEDULE)),
    "filters": _named("Named filters.", _ref("filters", "Filters of which one must match.")),
    "protections": _named("Named IPsec settings.", record("A protection.", PROTECTION)),
    "topologies": _named("Named shapes of tunnels.", record("A topology.", TOPOLOGY, "type")),
    "policies": _named("They run in this order.", record("A policy.", POLICY, "gateways", "rules")),
    "tests": _listed("Flows and their verdicts.", record("A test.", TEST, *TEST_NEEDS)),
}


def _one_or_more(name: str, *forms: Schema) -> Schema:
    return {"anyOf": [*forms, {"type": "array", "items": {"$ref": f"#/$defs/{name}"}}]}


def json_schema() -> Schema:
    """It checks the shape of a file. Only `palisade check` knows whether the values make sense."""
    word = {"$ref": "#/$defs/word"}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Palisade policy",
        **record("What each gateway accepts, drops and protects.", SECTIONS, "version"),
        "$defs": {
            # Palisade reads every value as text, but other YAML parsers find types in it.
            "word": {"type": ["string", "number", "boolean"]},
            "words": _one_or_more("words", word),
            "flag": {"enum": [True, False, "yes", "no", "on", "off"]},
            "filters": _one_or_more(
                "filters", word, record("All that it gives must match.", FILTER)
            ),
        },
    }
