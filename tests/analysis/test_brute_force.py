"""Each analysis finds exactly what trying every packet finds."""

import os
import random
from dataclasses import replace
from datetime import datetime
from functools import cache
from ipaddress import ip_address, ip_network
from itertools import combinations, product

import pytest

from palisade import analysis
from palisade.analysis.results import ChangeKind, FindingKind

from . import brute_force as brute
from .brute_force import ADDRESS, GATEWAYS, WORLD, Oracle, having, union

SEEDS = range(int(os.environ.get("PALISADE_TEST_SEEDS", "50")))


@cache
def case(seed):
    document = brute.random_policy(seed)
    file = brute.parse(document)
    return Oracle(document), file, analysis.findings(file)


def named(findings, kind):
    return {finding.rule: finding for finding in findings if finding.kind is kind}


def deciders(oracle, without=()):
    return {name for each in oracle.covered for name, _ in oracle.decisions(each, without)}


def subsets(names):
    return (set(each) for size in range(len(names) + 1) for each in combinations(names, size))


def test_shadowed_rules():
    together = 0
    for seed in SEEDS:
        oracle, _, findings = case(seed)
        rules, shadowed = set(oracle.rules), named(findings, FindingKind.SHADOWED)
        possible = {name for name in rules if name in deciders(oracle, rules - {name})}
        assert set(shadowed) == possible - deciders(oracle), seed
        for name, finding in shadowed.items():
            causes = {cause.name for cause in finding.causes}
            assert name not in deciders(oracle, rules - causes - {name}), seed
            together += len(causes) > 1
    assert together


def test_redundant_rules_can_go_alone_or_together():
    total = 0
    for seed in SEEDS:
        oracle, _, findings = case(seed)
        behaviour, needless = oracle.behaviour(), []
        for name, rule in reversed(oracle.rules.items()):
            states_the_default = (
                rule["action"] == "drop"
                and not rule["log"]
                and any(
                    packets == brute.ALL
                    for each in oracle.matches.values()
                    for n, _, packets in each
                    if n == name
                )
            )
            if name not in deciders(oracle) or (
                not states_the_default
                and all(oracle.behaviour(gone | {name}) == behaviour for gone in subsets(needless))
            ):
                needless.append(name)
        redundant = named(findings, FindingKind.REDUNDANT)
        assert {*redundant, *named(findings, FindingKind.SHADOWED)} == set(needless), seed
        total += len(redundant)
    assert total > 10


@cache
def as_addressed(gateway):
    """The packets of which just those with its `address` are the gateway's own."""
    sides = "source", "destination"
    return brute.seen_by(gateway) & ~union(
        having("own", side) & ~having(side, ADDRESS[gateway]) for side in sides
    )


def by_header(gateway, packets):
    """Whoever sees them: the packets as the world lists them with no side the gateway's own."""
    packets &= as_addressed(gateway)
    return (packets | packets >> 1 | packets >> 2) & having("own", None)


def test_protection_at_one_end_alone():
    total = 0
    for seed in SEEDS:
        oracle, _, findings = case(seed)
        expected = set()
        for one, other in product(GATEWAYS, GATEWAYS):
            pairs = product(oracle.decisions(one).items(), oracle.decisions(other).items())
            for ((rule, verdict), these), ((accept, clear), those) in pairs:
                if (verdict.action, clear.action) == ("protect", "accept"):
                    carried = union(
                        packets
                        for name, would, packets in oracle.matches[other]
                        if name == rule and would.action == "protect"
                    )
                    if by_header(one, these) & by_header(other, those & carried):
                        expected.add((rule, accept))
        found = [each for each in findings if each.kind is FindingKind.ONE_SIDED]
        assert {(each.rule, each.causes[0].name) for each in found} == expected, seed
        total += len(found)
    assert total > 2


def follow(oracle, number):
    """The gateways that a packet meets, each with its rule and verdict; and its fate."""

    def decision(gateway):
        bits = as_addressed(gateway) & 7 << number
        return next(key for key, packets in oracle.decisions(gateway).items() if packets & bits)

    near, far = (
        next((name for name in oracle.ends if oracle.behind(side, name) >> number & 1), None)
        for side in ("source", "destination")
    )
    hops, came, fate, at = [], (None, None), "accept", near or far
    while at in oracle.covered:
        rule, verdict = decision(at)
        hops.append((at, rule))
        wanted = verdict.arrives, verdict.arrives and verdict.protection
        if verdict.action == "drop" or came != wanted:
            return hops, "drop"
        came = (at, verdict.protection) if verdict.leaves else (None, None)
        fate = verdict.action
        at = verdict.leaves or (far if at != far else None)
    return hops, fate


def test_traces():
    fates = []
    starts = union(brute.within("source", each) for each in [*brute.HALVES[:6], "192.0.2.0/30"])
    starts &= ~union(having("source", each) & having("destination", each) for each in brute.IPV4)
    for seed in SEEDS:
        oracle, file, _ = case(seed)
        rng = random.Random(seed)
        for packets in (each for name in "abc" for each in oracle.decisions(name).values()):
            skip = rng.randrange(len(WORLD) // 2)
            if not (later := (packets & starts & having("own", None)) >> skip):
                continue
            number = skip + (later & -later).bit_length() - 1
            given = WORLD[number]
            packet = analysis.packet(
                file,
                *given[:3],
                source_port=str(given.source_port),
                in_interface=given.interface,
                at=brute.TIMES[given.time],
            )
            trace = analysis.trace(file, replace(packet, octets=bytes(8) + bytes([given.ttl])))
            hops = [
                (hop.gateway, hop.rule and hop.rule.name)
                for hop in trace.hops
                if hop.gateway != "x"
            ]
            if any("might be the reply" in note for note in trace.notes):  # the world lacks those
                assert not given.service.startswith("tcp")
                continue
            assert (hops, trace.action) == follow(oracle, number), (seed, given)
            fates.append((trace.action, len(trace.hops)))
    assert {("protect", 3), ("protect", 2), ("accept", 2), ("drop", 2), ("drop", 1)} <= set(fates)


def kind_of(before, after):
    def encrypted(verdict):
        return verdict.protection in ("strong", "light")

    if after.action == "drop":
        return ChangeKind.CLOSED
    if encrypted(before):
        return ChangeKind.REROUTED if encrypted(after) else ChangeKind.UNPROTECTED
    if encrypted(after):
        return ChangeKind.PROTECTED
    return ChangeKind.OPENED if before.action == "drop" else ChangeKind.AUTHENTICATION


def described_by(example, gateway):
    """All the packets that fit an example's words."""
    packets, own = brute.seen_by(gateway), None
    for side in "source", "destination":
        address = ip_address(getattr(example, side))
        halves = (half for half in map(ip_network, brute.HALVES) if address in half)
        kin = next((str(half[1]) for half in halves), str(address))
        stranger = brute.STRANGER if address.version == 4 else brute.IPV6
        packets &= having(side, kin if kin in brute.IPV4 else stranger)
        own = side if kin == ADDRESS[gateway] else own
    others = "sctp/9" if "/" in example.service else "gre"
    others = {"tcp": "tcp/443", "udp": "udp/53"}.get(example.service[:3], others)
    packets &= having("service", example.service) or having("service", others)
    for words in example.given:
        match words.split():
            case ["from" | "to" as side, "the", "gateway", "itself"]:
                own = "source" if side == "from" else "destination"
            case ["source", "port", port]:
                packets &= having("source_port", 53 if port == "53" else 49152)
            case ["in", "by", "interface", name, *_]:
                packets &= having("interface", name if name == "eth0" else None)
            case ["bytes", "at", "8", ttl]:
                packets &= having("ttl", 1 if int(ttl, 16) <= 1 else 3 if int(ttl, 16) < 5 else 64)
            case ["time", day, clock, "UTC"]:
                hour = datetime.fromisoformat(f"2030-01-01 {clock}").hour * (day not in "Sat Sun")
                packets &= having(
                    "time", "lunch" if hour == 12 else "office" if 8 <= hour < 18 else "night"
                )
            case _:
                pytest.fail(words)
    return packets & having("own", own)


@pytest.mark.parametrize("origin", ["edit", "another policy", "unmanaged"])
def test_verdict_diffs(origin):
    kinds = set()
    for seed in SEEDS if origin == "edit" else SEEDS[::4]:
        new, file, _ = case(seed)
        match origin:
            case "edit":
                document = brute.edited(new.document, seed)
            case "another policy":
                document = brute.random_policy((seed + 1) % len(SEEDS))
            case _:
                document = None
        old, expected = Oracle(document), {}
        for gateway in new.covered:
            pairs = product(old.decisions(gateway).items(), new.decisions(gateway).items())
            for ((was, before), these), ((now, after), those) in pairs:
                if before != after and these & those:
                    key = kind_of(before, after), gateway, was, now
                    expected[key] = expected.get(key, 0) | these & those
        diff = analysis.verdict_diff(brute.parse(document), file)
        found = set()
        for change in diff.changes:
            rules = [each.rule and each.rule.name for each in (change.before, change.after)]
            keys = [(change.kind, gateway, *rules) for gateway in change.gateways]
            found.update(keys)
            example = described_by(change.example, change.gateways[0])
            assert example, (seed, change)
            assert not example & ~expected.get(keys[0], 0), (seed, change)
        assert (found, diff.complete) == (set(expected), True), seed
        kinds |= {change.kind for change in diff.changes}
    assert kinds >= (set(ChangeKind) if origin == "edit" else {ChangeKind.CLOSED})
