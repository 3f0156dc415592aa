"""A policy file to the rows of one gateway. Nothing here does I/O, or depends on chance."""

from collections.abc import Mapping
from dataclasses import dataclass

from palisade.compiler.bindings import Renewal, bind, root_of
from palisade.compiler.clauses import clauses_of
from palisade.compiler.defences import put_defences
from palisade.compiler.keyring import Keyring
from palisade.compiler.pool import Pool, generation_of
from palisade.compiler.rules import RuleRows, Rules
from palisade.compiler.trial import on_trial
from palisade.compiler.tunnels import put_tunnels
from palisade.errors import InvalidError, quote, suggest
from palisade.graph import Graph
from palisade.manifest import Manifest
from palisade.policy.model import PolicyFile
from palisade.rows import Rows

__all__ = ["Keyring", "Program", "Renewal", "check_interfaces", "compile_gateway", "likeness"]


@dataclass(frozen=True)
class Program:
    rows: Rows
    manifest: Manifest


def compile_gateway(
    file: PolicyFile,
    gateway: str,
    keyring: Keyring,
    held: Graph,
    renewal: Renewal,
    *,
    trial: bool = False,
    interfaces: Mapping[str, int] | None = None,
) -> Program:
    """`held` is what the gateway has now. It decides names and priorities, but no verdict.

    `interfaces` gives the ifIndex of each one that the gateway's rules name.
    """
    check_interfaces(file, gateway, interfaces or {})
    pool = Pool(generation_of(root_of(held)) ^ (renewal is Renewal.EVERYTHING))
    rules = Rules(pool, RuleRows(pool, held, in_place=renewal is Renewal.NOTHING), trial=trial)
    for policy in file.policies_of(gateway):
        for ike_rule in policy.ike_rules:
            rules.add_ike_rule(policy.name, ike_rule)
    shares = [
        (policy.name, rule, clauses_of(pool, file, gateway, rule))
        for policy, rule in file.rules_of(gateway)
    ]
    for share in on_trial(pool, shares) if trial else shares:
        rules.add(*share)
    rules.finish()
    bind(pool, rules.places, interfaces or {}, held, renewal)
    tunnels = put_tunnels(pool, file, gateway, keyring)
    defences = [] if trial else put_defences(pool, file, gateway)
    return Program(pool.rows, Manifest(rules.deployed, tunnels, defences))


def likeness(file: PolicyFile, gateway: str) -> tuple[str, ...] | None:
    """Gateways of one likeness compile alike. Protect rules give each its own share, hence None."""
    policies = list(file.policies_of(gateway))
    if any(rule.protect for policy in policies for rule in policy.rules):
        return None
    return tuple(policy.name for policy in policies)


def check_interfaces(file: PolicyFile, gateway: str, interfaces: Mapping[str, int]) -> None:
    if missing := file.interfaces_of(gateway) - interfaces.keys():
        raise InvalidError(
            f"it has no interface {quote(min(missing))}.",
            suggest(
                min(missing), interfaces, "Create it, or leave this gateway out of the policy."
            ),
        )
