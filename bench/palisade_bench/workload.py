"""Seeded rules, and flows that come as close to them as they can without matching."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from ipaddress import IPv4Address, IPv4Network
from socket import IPPROTO_UDP
from typing import NamedTuple

from palisade_bench.results import BenchError
from palisade_lab import Gateway, Network, rows

SEED = 4807
DESTINATIONS = IPv4Network("172.16.0.0/12")  # the lab's internet answers for all of these
SUBNETS = range(1, 255)


class Packet(NamedTuple):
    """A line of the packet source's input."""

    source: IPv4Address
    destination: IPv4Address
    protocol: int
    source_port: int
    port: int


@dataclass(frozen=True)
class Rule:
    """Drops UDP from one /24 of a site to one address and port."""

    subnet: int
    destination: IPv4Address
    port: int

    def source(self, site: int) -> str:
        return f"10.{site}.{self.subnet}.0/24"

    def iptables(self, site: int) -> str:
        return f"-s {self.source(site)} -d {self.destination} -p udp --dport {self.port} -j DROP"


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


def packets(targets: Sequence[Rule], site: int) -> list[Packet]:
    """One that matches each of `targets`."""
    chance = random.Random(SEED)
    return [
        Packet(
            IPv4Address(f"10.{site}.{target.subnet}.{chance.randrange(1, 255)}"),
            target.destination,
            IPPROTO_UDP,
            chance.randrange(32768, 61000),
            target.port,
        )
        for target in targets
    ]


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
        *(f"-A FORWARD {rule.iptables(site)}" for rule in rules),
        "-A FORWARD -j ACCEPT",
        "COMMIT",
    ]
    return "\n".join(lines) + "\n"


def first_member(gateway: Gateway, rule: Rule, priority: int) -> rows.Row:
    """A row that puts `rule` ahead of the deployed ones, whose priorities start at 255 or more."""
    bound = {gateway.snmp.get(f"spd{each}PolicyGroupName.0") for each in ("Ingress", "Egress")}
    if len(bound) != 1:
        raise BenchError("the two directions have different groups, so one row cannot serve both.")
    test = rows.match(rule.source(1), str(rule.destination), f"udp/{rule.port}")
    test.key = (int(str(gateway.snmp.get("diffServMultiFieldClfrNextFree.0"))),)
    return rows.member(str(bound.pop()), priority, rows.rule(f"extra{priority}", test, rows.DROP))


def confirm_enforced(net: Network, rule: Rule, site: int = 1) -> None:
    ends = f"10.{site}.{rule.subnet}.7", str(rule.destination)
    verdicts = [net.verdict(*ends, f"udp/{port}") for port in (rule.port, rule.port + 1)]
    if verdicts != ["dropped", "clear"]:
        raise BenchError(f"a rule's port and the next were {' and '.join(verdicts)}.")
