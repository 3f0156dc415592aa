"""Random small policies, and their verdicts on every packet of a small world.

The world has one packet of each kind that these policies can tell apart. A set of packets is an
integer with a bit for each. Only the text of a policy is read, so no code is shared with Palisade.
"""

import copy
import json
import random
from collections import defaultdict
from functools import cache, reduce
from ipaddress import ip_address, ip_network
from itertools import product
from operator import and_, or_
from typing import NamedTuple

from palisade.errors import PolicyError
from palisade.policy import reader

ADDRESS = {name: f"192.0.2.{n}" for n, name in enumerate("abcxd", 1)}
GATEWAYS = "abcd"  # x is an external peer, and d has no networks
HALVES = [f"10.{site}.0.{start}/25" for site in (1, 2, 3, 4) for start in (0, 128)]
STRANGER, IPV6 = "198.51.100.1", "2001:db8::1"
IPV4 = [*(str(ip_network(half)[1]) for half in HALVES), *ADDRESS.values(), STRANGER]
TIMES = {"night": "2030-01-07 03:00", "office": "2030-01-07 09:00", "lunch": "2030-01-07 12:30"}


class Packet(NamedTuple):
    source: str
    destination: str
    service: str
    source_port: int
    time: str
    interface: str | None
    ttl: int
    own: str | None  # the side that is the gateway itself


WORLD = [
    Packet(*sides, *rest)
    for sides in [*product(IPV4, IPV4), (IPV6, IPV6)]
    for rest in product(
        ["tcp/22", "tcp/80", "tcp/443", "udp/53", "sctp/9", "gre"],
        [53, 49152],
        TIMES,
        ["eth0", None],
        [1, 3, 64],
        [None, "source", "destination"],
    )
]
ALL = (1 << len(WORLD)) - 1


def union(sets):
    return reduce(or_, sets, 0)


@cache
def having(field, value):
    at = Packet._fields.index(field)
    return int("".join(["1" if packet[at] == value else "0" for packet in reversed(WORLD)]), 2)


@cache
def within(side, prefix):
    inside = (each for each in (*IPV4, IPV6) if ip_address(each) in ip_network(prefix))
    return union(having(side, each) for each in inside)


@cache
def seen_by(gateway):
    """Its address is its own, and that of another gateway is not. Any other may be."""
    packets = ALL
    for side, name in product(("source", "destination"), GATEWAYS):
        own = having("own", side)
        packets &= ~having(side, ADDRESS[name]) | (own if name == gateway else ~own)
    return packets


class Verdict(NamedTuple):
    action: str
    protection: str | None = None
    arrives: str | None = None
    leaves: str | None = None


class Oracle:
    """With no document, it is an unmanaged gateway."""

    def __init__(self, document):
        self.document = document or {"gateways": {}, "peers": {}, "policies": {}}
        self.ends = self.document["gateways"] | self.document["peers"]
        self.policies = list(self.document["policies"].values())
        self.covered = sorted({name for each in self.policies for name in each["gateways"]})
        self.rules = {rule["name"]: rule for each in self.policies for rule in each["rules"]}
        self.matches = {name: list(self._matches(name)) for name in self.covered}

    def decisions(self, gateway, without=()):
        """The packets that each rule decides, by its name and the verdict."""
        left, found = seen_by(gateway), defaultdict(int)
        for name, verdict, packets in self.matches.get(gateway, ()):
            if name not in without and packets & left:
                found[name, verdict] |= packets & left
                left &= ~packets
        if left:
            found[None, Verdict("drop" if gateway in self.covered else "accept")] = left
        return found

    def behaviour(self, without=()):
        found = defaultdict(int)
        for gateway in self.covered:
            for (name, verdict), packets in self.decisions(gateway, without).items():
                found[gateway, verdict, self.rules.get(name, {}).get("log", False)] |= packets
        return found

    def behind(self, side, name):
        end = self.ends[name]
        return union(within(side, prefix) for prefix in (*end["networks"], end["address"]))

    def _matches(self, gateway):
        for policy in self.policies:
            for rule in policy["rules"] if gateway in policy["gateways"] else ():
                if rule["action"] == "protect":
                    for verdict, packets in self._protect(rule, gateway, policy["gateways"]):
                        yield rule["name"], verdict, packets
                else:
                    yield rule["name"], Verdict(rule["action"]), self._filter(rule)

    def _protect(self, rule, gateway, covered):
        rest = self._filter({key: rule[key] for key in rule if key not in ("from", "to")})
        selves = [ADDRESS[name] for name in covered if name != "d" or "via" not in rule]
        sources, destinations = (
            self._hosts(
                side, [w for word in rule[key] for w in (selves if word == "self" else [word])]
            )
            for side, key in (("source", "from"), ("destination", "to"))
        )
        roles = [
            gateway,
            *(name for name, end in self.ends.items() if end.get("backup") == gateway),
        ]
        for near, far in product(self.ends, self.ends):
            path = [near, far] if near != far else []
            if path and "via" in rule and "c" not in path:
                path = [near, "c", far] * self.document["topologies"]["star"]["spoke_to_spoke"]
            between = self.behind("source", near) & self.behind("destination", far)
            packets = rest & sources & destinations & between
            if packets and (role := next((name for name in roles if name in path), None)):
                at = path.index(role)
                arrives, _, leaves = [None, *path, None][at : at + 3]
                yield Verdict("protect", rule["with"], arrives, leaves), packets
        home = {
            side: union(self.behind(side, name) for name in roles) for side in Packet._fields[:2]
        }
        stays = sources & home["source"] & destinations & home["destination"]
        dropped = sources & destinations & ~stays
        if "self" in rule["from"]:
            dropped |= having("own", "source") & destinations & ~home["destination"]
        if "self" in rule["to"]:
            dropped |= having("own", "destination") & sources & ~home["source"]
        yield Verdict("drop"), rest & dropped

    def _filter(self, given):
        asks = {
            "from": lambda words: self._hosts("source", words),
            "to": lambda words: self._hosts("destination", words),
            "service": lambda words: union(map(_service, words)),
            "source_port": lambda port: having("source_port", port) & ~having("service", "gre"),
            "during": lambda name: having("time", name) | having("time", "lunch"),
            "in_interface": lambda name: having("interface", name),
            "bytes": lambda ttl: having("ttl", 1) | having("ttl", 3) * ("below" in ttl),
            "not": lambda other: ALL & ~self._filter(other),
            "any_of": lambda others: union(map(self._filter, others)),
        }
        return reduce(and_, (asks[key](given[key]) for key in given if key in asks), ALL)

    def _hosts(self, side, words):
        def one(word):
            if word in self.ends:
                return union(within(side, prefix) for prefix in self.ends[word]["networks"])
            return {"any": ALL, "self": having("own", side)}.get(word) or within(side, word)

        return union(map(one, words))


def _service(word):
    if word == "tcp":
        return union(having("service", f"tcp/{port}") for port in (22, 80, 443))
    return having("service", {"udp": "udp/53"}.get(word, word))


def parse(document):
    return document and reader.parse(json.dumps(document, indent=1).encode(), "policy.yaml")


def _random_filter(rng, *, inside=False, depth=0):
    def hosts():
        words = [*"abcx", *"abcx", *rng.sample(HALVES, 3), "self", ADDRESS[rng.choice("abcx")]]
        words += [] if inside else ["any", "any", "self", "0.0.0.0/0", "::/0"]
        return rng.sample(words, rng.choice([1, 2, 3, 5] if inside else [1, 1, 2]))

    choices = [
        ("from", 1 if inside else 0.5, hosts),
        ("to", 1 if inside else 0.5, hosts),
        ("service", 0.5, lambda: rng.sample(["tcp/22", "tcp/80", "tcp", "udp"], rng.randint(1, 2))),
        ("source_port", 0.1, lambda: 53),
        ("during", 0.15, lambda: rng.choice(["office", "lunch"])),
        ("bytes", 0.1, lambda: {"at": 8} | rng.choice([{"below": 5}, {"at_most": 1}])),
        ("not", 0.2 * (depth < 2), lambda: _random_filter(rng, depth=depth + 1)),
        ("any_of", 0.1 * (depth < 1), lambda: [_random_filter(rng, depth=1) for _ in "ab"]),
    ]
    return {key: make() for key, chance, make in choices if rng.random() < chance} or {
        "service": ["tcp"]
    }


def _add_rule(rng, document, name):
    """Half of the rules vary an earlier one, or they would seldom overlap."""
    while True:
        rules = rng.choice([*document["policies"].values(), document["policies"]["all"]])["rules"]
        others = [rule for each in document["policies"].values() for rule in each["rules"]]
        action = rng.choice(["accept", "drop", "protect"])
        rule = _random_filter(rng, inside=action == "protect")
        if others and rng.random() < 0.5:
            model = rng.choice(others)
            rule |= {
                key: model[key]
                for key in ("from", "to", "service")
                if key in model and rng.random() < 0.8
            }
        rule |= {"name": name, "action": action, "log": rng.random() < 0.1}
        if action == "protect":
            rule["with"] = rng.choice(["strong", "strong", "light", "signed"])
            rule |= {"via": "star"} if rng.random() < 0.5 else {}
        elif rng.random() < 0.15:
            rule["in_interface"] = "eth0"
        if others and rng.random() < 0.1:
            rule = rng.choice(others) | {"name": name}
        rules.insert(rng.randint(0, len(rules)), rule)
        if _is_valid(document):
            return
        rules.remove(rule)


def _is_valid(document):
    try:
        return bool(reader.parse(json.dumps(document).encode(), "policy.yaml"))
    except PolicyError:
        return False


@cache
def random_policy(seed):
    rng = random.Random(seed)
    ends = {
        name: {"address": ADDRESS[name], "networks": [f"10.{n}.0.0/24"] * (name != "d")}
        for n, name in enumerate(ADDRESS, 1)
    }
    if rng.random() < 0.3:
        ends["a"]["backup"] = "d"
    star = {"type": "hub-and-spoke", "hub": "c", "spokes": [*"abx"]}
    document = {
        "version": 1,
        "gateways": {name: ends[name] for name in GATEWAYS},
        "peers": {"x": ends["x"]},
        "schedules": {
            "office": {"days": "mon-fri", "hours": "08:00-18:00"},
            "lunch": {"days": "mon-fri", "hours": "12:00-13:00"},
        },
        "protections": {"strong": {}, "light": {"esp": "aes128gcm16"}, "signed": {"ah": "sha256"}},
        "topologies": {"star": star | {"spoke_to_spoke": rng.random() < 0.7}},
        "policies": {
            "first": {"gateways": rng.sample(GATEWAYS, rng.randint(1, 3)), "rules": []},
            "all": {"gateways": [*GATEWAYS], "rules": []},
            "last": {"gateways": rng.sample(GATEWAYS, rng.randint(1, 3)), "rules": []},
        },
    }
    for number in range(8):
        _add_rule(rng, document, f"r{number}")
    return document


def edited(document, seed):
    """The document after a few random edits."""
    rng = random.Random(seed)
    for number in range(rng.randint(1, 3)):
        draft = copy.deepcopy(document)
        policy = rng.choice([each for each in draft["policies"].values() if each["rules"]])
        rules, star = policy["rules"], draft["topologies"]["star"]
        a, b = draft["gateways"]["a"], draft["gateways"]["b"]
        match rng.choice(["add", "add", "remove", "move", "replace", "cover", "swap", "relay"]):
            case "add":
                _add_rule(rng, draft, f"new{number}")
            case "remove":
                rules.remove(rng.choice(rules))
            case "move":
                rng.shuffle(rules)
            case "replace":
                for rule in rules:
                    rule |= (
                        {"with": rng.choice(list(draft["protections"]))} if "with" in rule else {}
                    )
            case "cover":
                policy["gateways"] = rng.sample(GATEWAYS, rng.randint(1, 4))
            case "swap":
                a["networks"], b["networks"] = b["networks"], a["networks"]
            case "relay":
                star["spoke_to_spoke"] = not star["spoke_to_spoke"]
        document = draft if _is_valid(draft) else document
    return document
