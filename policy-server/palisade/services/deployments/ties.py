"""The tunnels that a change touches. Each ties the gateway to the one at the far end."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

from palisade.compiler.pool import digest
from palisade.graph import Graph
from palisade.manifest import DeployedTunnel
from palisade.push import Plan
from palisade.rows import RULES, SECRET_COLUMN, Key, Row, Rows

_STATIC = "ipsaSaPreconfiguredActionTable"
_UNREADABLE: Row = {SECRET_COLUMN: b"", "ipsaCredSegValue": b""}
_CRLS = "ipiaCredMngCRLTable"
_IDENTITIES = "ipiaIkeIdentityTable"


@dataclass(frozen=True)
class Tie:
    action: str
    peer: str
    protection: str
    interrupted: bool  # it had SAs to lose, or could have
    fresh: bool  # it needs new SAs

    def __str__(self) -> str:
        return f"to {self.peer} with {self.protection}"


@dataclass
class _Half:
    """One end of a tunnel."""

    settings: Rows = field(default_factory=dict)
    traffic: dict[Key, tuple[Row, bytes]] = field(default_factory=dict)  # its rules, with filters


def find(plan: Plan, deployed: Mapping[str, DeployedTunnel]) -> list[Tie]:
    tunnels = {**deployed, **plan.program.manifest.tunnels}
    if not tunnels or not plan.difference.changes:
        return []
    old, new = _halves(plan.held, tunnels), _halves(Graph(plan.program.rows), tunnels)
    ties = []
    for name, tunnel in tunnels.items():
        before, after = old[name], new[name]
        # A walk cannot read keys. Those are set again, and taken to be the same.
        rekeyed = any(
            SECRET_COLUMN in row and row != after.settings.get(key)
            for key, row in before.settings.items()
        )
        remade = _keyless(before.settings) != _keyless(after.settings) or (
            rekeyed and any(key.table == _STATIC for key in after.settings)
        )
        if remade or rekeyed or before.traffic != after.traffic:
            interrupted, fresh = (remade and bool(half.settings) for half in (before, after))
            ties.append(Tie(name, tunnel.peer, tunnel.protection, interrupted, fresh))
    return ties


def _halves(graph: Graph, tunnels: Mapping[str, DeployedTunnel]) -> defaultdict[str, _Half]:
    """Rows that are only staged do not count."""

    def concerns_peer(key: Key) -> bool:
        """A renewal needs nothing of the far end, and a revocation must not wait for it."""
        if key.table != _IDENTITIES:
            return key.table != _CRLS
        name = str(graph.rows[key].get("ipiaIkeIdCredentialName"))
        return "palisadeCredGatewayKey" not in graph.rows.get(
            Key("ipsaCredentialTable", (name,)), {}
        )

    def rows_under(unit: Key) -> Rows:
        keys = (key for each in graph.reach([unit], concerns_peer) for key in graph.units[each])
        return {key: graph.rows[key] for key in filter(concerns_peer, keys)}

    @cache
    def digest_of(filter_: Key) -> bytes:
        """On a hub, the rule of each spoke shares one long list of them all."""
        rows = [graph.rows[key] for key in sorted(graph.units.get(filter_, []))]
        parts = (digest_of(part) for row in rows for part in row.values() if isinstance(part, Key))
        return digest((*(tuple(sorted(row.items())) for row in rows), *parts), 16)

    halves: defaultdict[str, _Half] = defaultdict(_Half)

    @cache
    def halves_of(action: Key) -> list[_Half]:
        settings = rows_under(action)
        names = {str(key.instance[0]) for key in settings} & tunnels.keys()
        for name in names:
            halves[name].settings |= settings
        return [halves[name] for name in names]

    for key, row in graph.rows.items():
        if key.table == RULES and key in graph.live:
            action, filter_ = row.get("spdRuleDefAction"), row.get("spdRuleDefFilter")
            if isinstance(action, Key) and isinstance(filter_, Key):
                for half in halves_of(action):
                    half.traffic[key] = row, digest_of(filter_)
    return halves


def _keyless(rows: Rows) -> dict[Key, Row]:
    return {key: row | _UNREADABLE for key, row in rows.items()}
