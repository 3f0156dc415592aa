"""The SYN guard."""

from collections.abc import Iterator
from dataclasses import dataclass

from palisade.errors import count
from palisade.policy import fields, vocabulary
from palisade.policy.addresses import Addresses, pack
from palisade.policy.defences.kind import Kind, Readings
from palisade.policy.document import MisplacedError, Node
from palisade.policy.model import Defence, Packet, Rule
from palisade.policy.objects import Objects
from palisade.policy.ports import PROTOCOLS
from palisade.rows import Key, Row, Rows

BUDGETS, TRUST = "palisadeSynGuardTable", "palisadeSynGuardTrustTable"
MAX_PREFIXES = 48  # so that one SET can replace them all

_USUAL_BUDGET, _LARGEST_BUDGET = 1024, 65_535
_USUAL_TIMEOUT, _LONGEST_TIMEOUT = 5, 120
_USUAL_MSS = 1440
_COUNTERS = {
    "palisadeSynGuardHalfOpen": "connections half open now",
    "palisadeSynGuardAdmitted": "SYNs admitted",
    "palisadeSynGuardDropped": "SYNs dropped",
    "palisadeSynGuardProxied": "SYNs answered with a cookie",
}


@dataclass(frozen=True)
class SynGuard(Defence):
    trusted: Addresses
    budget: int
    trusted_budget: int | None  # None is no limit
    timeout: int
    proxy: bool
    proxy_mss: int

    def rows(self) -> Rows:
        def budget(places: int) -> Row:
            return {"palisadeSynGuardBudget": places, "palisadeSynGuardTimeout": self.timeout}

        rows = {Key(BUDGETS, ("untrusted",)): budget(self.budget)}
        if self.proxy:
            proxy: Row = {
                "palisadeSynGuardProxy": "true",
                "palisadeSynGuardProxyMss": self.proxy_mss,
            }
            rows[Key(BUDGETS, ("untrusted",))] |= proxy
        if self.trusted_budget:
            rows[Key(BUDGETS, ("trusted",))] = budget(self.trusted_budget)
        for number, prefix in enumerate(self.trusted.prefixes(), 1):
            rows[Key(TRUST, (number,))] = {
                "palisadeSynGuardTrustAddressType": f"ipv{prefix.family}",
                "palisadeSynGuardTrustAddress": pack(prefix.first),
                "palisadeSynGuardTrustPrefixLength": prefix.prefix_length or 0,
            }
        return rows

    def remarks(self, packet: Packet, rule: Rule) -> Iterator[str]:
        if packet.protocol != PROTOCOLS["tcp"]:
            return
        trusted = packet.source in self.trusted
        places = self.trusted_budget if trusted else self.budget
        if places is None:
            yield "trusts its source, and sets it no limit"
            return
        fate = "answers its SYN with a cookie" if self.proxy and not trusted else "drops its SYN"
        kind = "trusted" if trusted else "untrusted"
        yield f"{fate} if it finds {count(places, f'{kind} connection')} half open"


def _read(node: Node, objects: Objects) -> SynGuard:
    given = fields.record(node, vocabulary.SYN_GUARD)

    def number(key: str, least: int, most: int) -> int | None:
        return fields.number(given[key], least, most) if key in given else None

    trusted = objects.addresses(given["trusted"]) if "trusted" in given else Addresses()
    proxy = "proxy" in given and fields.flag(given["proxy"])
    if (prefixes := len(trusted.prefixes())) > MAX_PREFIXES:
        cause = f"the trusted sources take {prefixes:,} prefixes, and the limit is {MAX_PREFIXES}."
        raise MisplacedError(given["trusted"].line, cause, "Cover them with fewer, wider ones.")
    for key, needs, met in ("trusted_budget", "trusted", trusted), ("proxy_mss", "proxy", proxy):
        if key in given and not met:
            cause = f'"{key}" would do nothing without "{needs}".'
            raise MisplacedError(given[key].line, cause, f'Set "{needs}", or remove "{key}".')
    timeout = given.get("timeout")
    return SynGuard(
        node.line,
        fields.summary(node),
        trusted,
        number("budget", 1, _LARGEST_BUDGET) or _USUAL_BUDGET,
        number("trusted_budget", 1, _LARGEST_BUDGET),
        fields.quantity(timeout, {"s": 1, "m": 60}, _LONGEST_TIMEOUT)
        if timeout
        else _USUAL_TIMEOUT,
        proxy,
        number("proxy_mss", 536, 65_495) or _USUAL_MSS,
    )


def _counters(readings: Readings) -> Iterator[tuple[str, int]]:
    for (_, (sources,)), row in readings.items():
        yield from ((f"{sources} {name}", row[column]) for column, name in _COUNTERS.items())


KIND = Kind("syn_guard", "SYN guard", _read, (BUDGETS, TRUST), (BUDGETS,), _counters)
