"""What the rows on a gateway stand for, in the words of the policy file."""

from dataclasses import dataclass, field
from typing import NamedTuple

NO_MATCH = "no rule matched"
"""The last rule of a gateway on trial, which counts what the default would drop."""


class DeployedRule(NamedTuple):
    policy: str
    name: str
    source: str
    destination: str
    service: str
    action: str
    protection: str | None
    log: bool
    rows: tuple[str, ...]  # the rule rows whose counters add up to its own

    @property
    def summary(self) -> str:
        action = f"protect with {self.protection}" if self.protection else self.action
        text = f"{action}: {self.service} from {self.source} to {self.destination}"
        return f"{text}, logged" if self.log else text


class DeployedTunnel(NamedTuple):
    peer: str
    protection: str
    negotiated: bool = True  # or else its SAs are static


class DeployedDefence(NamedTuple):
    policy: str
    key: str
    summary: str


@dataclass(frozen=True)
class Manifest:
    rules: list[DeployedRule] = field(default_factory=list)
    tunnels: dict[str, DeployedTunnel] = field(default_factory=dict)  # by the action's name
    defences: list[DeployedDefence] = field(default_factory=list)

    @property
    def needs_ike(self) -> bool:
        return any(tunnel.negotiated for tunnel in self.tunnels.values())
