"""A policy file to the rows of one gateway. Nothing here does I/O, or depends on chance."""

from dataclasses import dataclass
from enum import Enum, auto

from palisade.compiler import groups
from palisade.compiler.pool import Pool, generation_of
from palisade.compiler.rules import RuleRows, compile_rules
from palisade.compiler.tunnels import Keyring, Tunnels
from palisade.graph import Graph
from palisade.manifest import Manifest
from palisade.policy.model import PolicyFile
from palisade.rows import BINDINGS, Rows

__all__ = ["Keyring", "Program", "Renewal", "compile_gateway"]


class Renewal(Enum):
    """How much is built anew beside the rows in use. Each leaves less to change in one PDU."""

    NOTHING = auto()
    CHANGES = auto()  # the rules and groups that changed
    EVERYTHING = auto()


@dataclass(frozen=True)
class Program:
    rows: Rows
    manifest: Manifest


def compile_gateway(
    file: PolicyFile, gateway: str, keyring: Keyring, held: Graph, renewal: Renewal
) -> Program:
    """`held` is what the gateway has now. It decides names and priorities, but no verdict."""
    root = str(held.rows.get(BINDINGS, {}).get("spdIngressPolicyGroupName", ""))
    in_place, anew = renewal is Renewal.NOTHING, renewal is Renewal.EVERYTHING
    pool = Pool(generation_of(root) ^ anew)
    tunnels = Tunnels(pool, file, file.gateways[gateway], keyring)
    rule_rows = RuleRows(pool, held, in_place=in_place)
    entries, rules = compile_rules(pool, rule_rows, tunnels, file, gateway)

    tree = groups.build(entries) if anew else groups.rearrange(held, root, entries)
    ingress, egress = groups.emit(pool, tree, held, in_place=in_place)
    pool.rows[BINDINGS] = {
        "spdIngressPolicyGroupName": ingress,
        "spdEgressPolicyGroupName": egress,
        "palisadeIngressStateful": "true",
        "palisadeEgressStateful": "true",
    }
    return Program(pool.rows, Manifest(rules, tunnels.finish()))
