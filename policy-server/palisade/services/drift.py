"""What a gateway holds now, and how that differs from what was deployed."""

from collections.abc import Callable, Iterator

from palisade import push
from palisade.errors import quote
from palisade.rows import RULES, SECRET_COLUMN, Key, Row, Rows, Value
from palisade.services.reports import RowDifference
from palisade.services.store import Enrolled, Store
from palisade.snmp.agent import Agent, Head
from palisade.snmp.varbinds import DEFAULTS


async def read(
    store: Store,
    gateway: Enrolled,
    agent: Agent,
    head: Head,
    on_walk: Callable[[], None] = lambda: None,
) -> push.Holding:
    """Walks the gateway only if its digest is new."""
    rows = store.recall_rows(gateway, head.digest)
    if rows is not None:
        return push.Holding(head, rows)
    on_walk()
    holding = await push.read(agent)
    store.remember_rows(gateway, holding.head.digest, holding.rows)
    return holding


def differences(
    store: Store, gateway: Enrolled, holding: push.Holding
) -> tuple[RowDifference, ...]:
    """Nothing while a deployment is unfinished there, since its own rows would show."""
    digest = gateway.deployed_digest
    if digest is None or digest == holding.head.digest or gateway.pending_revision is not None:
        return ()
    deployed = store.recall_rows(gateway, digest)
    if deployed is None:
        return ()
    rules = {
        Key(RULES, (name,)): f"{rule.policy}/{rule.name}"
        for rule in store.manifest(gateway).rules
        for name in rule.rows
    }
    return tuple(
        RowDifference(change, str(key), detail, rules.get(key))
        for change, key, detail in _compare(deployed, holding.rows)
    ) or (RowDifference("changed", "a key", "keys cannot be read, so which is unknown", None),)


def _compare(deployed: Rows, held: Rows) -> Iterator[tuple[str, Key, str]]:
    for key, row in deployed.items():
        if key not in held:
            yield "removed", key, ""
        elif row != held[key] and (columns := "; ".join(_columns(row, held[key]))):
            yield "changed", key, columns
    for key, row in held.items():
        if key not in deployed:
            shown = (f"{name} is {_show(row[name])}" for name in row if name != SECRET_COLUMN)
            yield "added", key, "; ".join(shown)


def _columns(deployed: Row, held: Row) -> Iterator[str]:
    for name in deployed | held:
        was, now = deployed.get(name, DEFAULTS[name]), held.get(name, DEFAULTS[name])
        if was != now and name != SECRET_COLUMN:
            yield f"{name} is {_show(now)}, not {_show(was)}"


def _show(value: Value) -> str:
    if isinstance(value, bytes):
        return quote(value.hex(":"))
    return quote(value) if isinstance(value, str) else str(value)
