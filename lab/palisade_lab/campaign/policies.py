"""The revisions that a campaign deploys, and the probes that tell what a gateway enforces."""

import json
import random
from collections.abc import Iterator
from typing import Any

from palisade_lab.campaign.report import NO_CLEARTEXT, NO_HALVES, NO_LOSS
from palisade_lab.inside.watch import Duty, Probe

SITES = {"paris": 1, "oslo": 2, "rome": 3}
SINK = "198.51.100.1"  # the router discards what is sent there

TUNNELS = {"negotiated": ("paris", "oslo", 5000), "fixed": ("oslo", "rome", 5001)}
CIPHERS = "aes256gcm16", "aes128-sha256"
COMB = range(6000, 6007)
"""Every revision passes the even ports and drops the odd, but each by other rules."""
OPENED, HIDDEN = 10_000, 20_000
"""From each of these ports up, later revisions pass more, and protect more."""

# A change to a tunnel or its rules ties the ends together, so most revisions make none.
REVISIONS_PER_HIDDEN_PORT, REVISIONS_PER_CIPHER = 3, 7

Rule = dict[str, str]


def _rule(action: str, first: int, last: int, **keys: str) -> Rule:
    return {"to": SINK, "service": f"udp/{first}-{last}", "action": action} | keys


def _protect(protection: str, first: int, last: int) -> Rule:
    near, far, _ = TUNNELS[protection]
    return _rule("protect", first, last, **{"from": near, "to": far, "with": protection})


def _comb(rng: random.Random) -> Iterator[Rule]:
    """Each rule reaches over the neighbours that earlier ones have decided. So with a rule missing
    or out of place, or with some of another revision's, a port meets the wrong verdict."""
    decided = set()
    for port in rng.sample(COMB, len(COMB)):
        first = last = port
        while first - 1 in decided:
            first -= 1
        while last + 1 in decided:
            last += 1
        decided.add(port)
        yield _rule("drop" if port % 2 else "accept", first, last)


def _hidden(revision: int) -> int:
    return HIDDEN + revision // REVISIONS_PER_HIDDEN_PORT


def policy(seed: int, revision: int, ipsec: bool) -> str:
    rng = random.Random(f"{seed} {revision}")
    rules = [*_comb(rng)]
    for port in rng.sample(range(30_000, 40_000), rng.choice([0, 0, 5, 80])):  # for several PDUs
        rules.insert(rng.randint(0, len(rules)), _rule("drop", port, port))
    rules += [
        *(_protect(name, port, port) for name, (_, _, port) in TUNNELS.items()),
        _protect("negotiated", HIDDEN, _hidden(revision)),
        _rule("accept", OPENED, OPENED + revision),
        _rule("accept", 1, 65535, to="tag:site"),  # so that what is not protected leaks
    ]
    esp = CIPHERS[revision // REVISIONS_PER_CIPHER % len(CIPHERS)]
    document: dict[str, Any] = {
        "version": 1,
        "gateways": {
            name: {
                "address": f"192.0.2.{number}",
                "networks": [f"10.{number}.0.0/24", f"2001:db8:{number}::/64"],
                "tags": ["site"],
            }
            for name, number in SITES.items()
        },
        "protections": {
            "negotiated": {"auth": "psk", "ike": "aes128gcm16-prfsha256-x25519", "esp": esp},
            "fixed": {"auth": "static" if ipsec else "psk", "esp": esp},
        },
        "policies": {
            "all": {
                "gateways": ["tag:site"],
                "rules": [{"name": f"r{n}"} | rule for n, rule in enumerate(rules)],
            }
        },
    }
    return json.dumps(document, indent=1)


def probes(site: str, revision: int) -> list[Probe]:
    """What must hold at a site from when it acknowledges the revision, whatever comes later."""

    def plain(port: int, duty: Duty, invariant: str) -> Probe:
        return Probe(site, f"10.{SITES[site]}.0.5", SINK, port, duty, invariant)

    def protected(far: str, port: int, answered_by: str | None) -> Iterator[Probe]:
        for form in "10.{}.0.5", "2001:db8:{}::5":
            ends = form.format(SITES[site]), form.format(SITES[far])
            yield Probe(site, *ends, port, Duty.HIDE, NO_CLEARTEXT, answered_by)

    first, *rest = (plain(port, Duty.DROP if port % 2 else Duty.PASS, NO_HALVES) for port in COMB)
    between = [plain(OPENED + revision, Duty.PASS, NO_LOSS)]
    for name, (near, far, port) in TUNNELS.items():
        if near == site:
            between += protected(far, port, answered_by=far)
            if name == "negotiated":
                between += protected(far, _hidden(revision), answered_by=None)
    return [first, *between, *rest]
