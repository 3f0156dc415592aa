"""Seeded rules, and flows that come as close to them as they can without matching."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from ipaddress import IPv4Address, IPv4Network

SEED = 4807
DESTINATIONS = IPv4Network("172.16.0.0/12")  # the lab's internet answers for all of these
SUBNETS = range(1, 255)


@dataclass(frozen=True)
class Rule:
    """Drops UDP from one /24 of a site to one address and port."""

    subnet: int
    destination: IPv4Address
    port: int

    def source(self, site: int) -> str:
        return f"10.{site}.{self.subnet}.0/24"


def make_rules(count: int) -> list[Rule]:
    """No two rules share a destination, and all destinations and ports are even."""
    chance = random.Random(SEED)
    return [
        Rule(chance.choice(SUBNETS), DESTINATIONS[offset], chance.randrange(1024, 65534, 2))
        for offset in chance.sample(range(2, DESTINATIONS.num_addresses - 2, 2), count)
    ]


def near_misses(rules: Sequence[Rule], count: int) -> list[Rule]:
    """Each differs from a rule in one field, so no classifier can dismiss it early."""
    chance = random.Random(SEED)
    return [
        chance.choice(
            [
                replace(rule, subnet=rule.subnet % len(SUBNETS) + 1),
                replace(rule, destination=rule.destination + 1),
                replace(rule, port=rule.port + 1),
            ]
        )
        for rule in chance.choices(rules, k=count)
    ]


def flow_lines(targets: Sequence[Rule], site: int) -> str:
    """The packet source's input: a flow that matches each of `targets`."""
    chance = random.Random(SEED)
    return "".join(
        f"10.{site}.{target.subnet}.{chance.randrange(1, 255)} {target.destination} "
        f"{chance.randrange(32768, 61000)} {target.port}\n"
        for target in targets
    )


def policy_file(gateway: str, site: int, rules: Sequence[Rule]) -> str:
    """A policy of `rules`, and then one that accepts everything."""
    lines = [
        "version: 1",
        "gateways:",
        f"  {gateway}: {{address: 192.0.2.{site}, networks: [10.{site}.0.0/16]}}",
        "policies:",
        "  bench:",
        f"    gateways: [{gateway}]",
        "    rules:",
        *(
            f"      - {{name: r{number}, from: {rule.source(site)}, to: {rule.destination}, "
            f"service: udp/{rule.port}, action: drop}}"
            for number, rule in enumerate(rules, start=1)
        ),
        "      - {name: rest, action: accept}",
    ]
    return "\n".join(lines) + "\n"


def iptables_file(site: int, rules: Sequence[Rule]) -> str:
    """The same policy for iptables-restore, as a plain list."""
    lines = [
        "*filter",
        ":FORWARD DROP",
        *(
            f"-A FORWARD -s {rule.source(site)} -d {rule.destination} "
            f"-p udp --dport {rule.port} -j DROP"
            for rule in rules
        ),
        "-A FORWARD -j ACCEPT",
        "COMMIT",
    ]
    return "\n".join(lines) + "\n"
