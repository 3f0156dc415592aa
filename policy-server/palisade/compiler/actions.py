"""The static actions, each by whether it logs, and compound actions."""

from collections.abc import Sequence

from palisade.compiler.pool import Pool
from palisade.rows import Key

ACCEPT = {False: Key("spdAcceptAction"), True: Key("spdAcceptActionLog")}
DROP = {False: Key("spdDropAction"), True: Key("spdDropActionLog")}
REJECT = {False: Key("ipiaRejectIKEAction"), True: Key("ipiaRejectIKEActionLog")}


def first_that_is_up(pool: Pool, tunnels: Sequence[Key]) -> Key:
    return tunnels[0] if len(tunnels) == 1 else _compound(pool, "doUntilSuccess", tunnels)


def logged(pool: Pool, tunnel: Key) -> Key:
    return _compound(pool, "doAll", (ACCEPT[True], tunnel))


def in_class(pool: Pool, action: Key, traffic_class: Key) -> Key:
    """A class is an action too, which accepts."""
    if action in DROP.values():
        return action
    plain = action == ACCEPT[False]
    return traffic_class if plain else _compound(pool, "doAll", (traffic_class, action))


def _compound(pool: Pool, strategy: str, steps: Sequence[Key]) -> Key:
    name = pool.name((strategy, *steps))
    for priority, step in enumerate(steps, 1):
        pool.put("spdSubactionsTable", (name, priority), {"spdSubActSubActionName": step})
    return pool.put("spdCompoundActionTable", (name,), {"spdCompActExecutionStrategy": strategy})
