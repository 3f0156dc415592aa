"""Turns tunnels' totals into the traffic between one reading and the next."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from palisade.services.reports import AgentStatus, TunnelStatus

ALL_TUNNELS = ""


class Series(NamedTuple):
    gateway: str
    tunnel: str  # or ALL_TUNNELS
    minute: int  # in seconds since 1970


@dataclass
class Amount:
    in_octets: int = 0
    out_octets: int = 0
    seconds: float = 0.0  # for which the gateway was watched; kept only for ALL_TUNNELS


class Meter:
    def __init__(self) -> None:
        self._amounts: dict[Series, Amount] = {}

    def add(
        self, gateway: str, old: AgentStatus, new: AgentStatus, since: datetime, until: datetime
    ) -> None:
        if not new.tunnels:
            return
        minute = int(until.timestamp()) // 60 * 60
        whole = self._amounts.setdefault(Series(gateway, ALL_TUNNELS, minute), Amount())
        whole.seconds += (until - since).total_seconds()
        for name, received, sent in _carried(old, new):
            part = self._amounts.setdefault(Series(gateway, name, minute), Amount())
            for amount in whole, part:
                amount.in_octets += received
                amount.out_octets += sent

    def drain(self) -> dict[Series, Amount]:
        amounts, self._amounts = self._amounts, {}
        return amounts


def _carried(old: AgentStatus, new: AgentStatus) -> Iterator[tuple[str, int, int]]:
    before = {tunnel.name: tunnel for tunnel in old.tunnels}
    for tunnel in new.tunnels:
        if (last := before.get(tunnel.name)) and _continues(last, tunnel):
            received, sent = tunnel.in_octets - last.in_octets, tunnel.out_octets - last.out_octets
            if received or sent:
                yield tunnel.name, received, sent


def _continues(old: TunnelStatus, new: TunnelStatus) -> bool:
    """An agent that restarts counts again from what its SAs have carried, which is not news."""
    return (
        new.counting_time >= old.counting_time
        and new.in_octets >= old.in_octets
        and new.out_octets >= old.out_octets
    )
