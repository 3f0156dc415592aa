"""How many packets each rule has decided, over the whole fleet."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from palisade.errors import count
from palisade.services.monitoring.events import Event, Severity
from palisade.services.reports import RuleStatus

TELL_SECONDS = 60.0  # between two events about one gateway's logged packets
_MAX_RULES_TOLD = 10
_VERBS = {"accept": "accepted", "drop": "dropped", "protect": "protected"}

RuleKey = tuple[str, str]  # policy and name


@dataclass
class _Tally:
    packets: Counter[RuleKey] = field(default_factory=Counter)  # of the rules that have any
    told: Counter[RuleKey] | None = None
    told_at: float = 0.0


class Hits:
    def __init__(self) -> None:
        self.total: Mapping[RuleKey, int] = {}  # replaced and never changed, so needs no lock
        self._tallies: dict[str, _Tally] = {}

    def take(self, gateway: str, rules: Collection[RuleStatus], at: datetime) -> list[Event]:
        """Returns what the rules that log have met since that was last told."""
        tally = self._tallies.setdefault(gateway, _Tally())
        self._replace(tally, Counter({(r.policy, r.name): r.packets for r in rules if r.packets}))
        if tally.told is not None and time.monotonic() - tally.told_at < TELL_SECONDS:
            return []
        fresh = Counter() if tally.told is None else tally.packets - tally.told
        logged = [rule for rule in rules if rule.log and (rule.policy, rule.name) in fresh]
        events = [
            Event(at, gateway, Severity.INFO, _summary(rule, fresh[rule.policy, rule.name]))
            for rule in logged[:_MAX_RULES_TOLD]
        ]
        tally.told = tally.packets
        if events:
            tally.told_at = time.monotonic()
        return events

    def keep_only(self, gateways: Iterable[str]) -> None:
        for name in self._tallies.keys() - gateways:
            self._replace(self._tallies.pop(name), Counter())

    def _replace(self, tally: _Tally, packets: Counter[RuleKey]) -> None:
        self.total = dict(Counter(self.total) - tally.packets + packets)
        tally.packets = packets


def _summary(rule: RuleStatus, packets: int) -> str:
    return f"Rule {rule.name} {_VERBS.get(rule.action, 'met')} {count(packets, 'packet')}"
