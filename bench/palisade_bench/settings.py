"""What a run was asked to do."""

import math
from dataclasses import dataclass
from pathlib import Path

SHORT_ROUNDS_PER_ROUND = 5


@dataclass(frozen=True)
class Settings:
    """The targets are for these sizes."""

    rules: int = 10_000
    memory_rules: int = 100_000
    gateways: int = 200
    watched: int = 500
    spokes: int = 1000
    filters: int = 1000
    sas: int = 1000
    sources: int = 65_536
    rounds: int = 3
    seconds: float = 0.2  # of one sample of throughput
    full: bool = False
    ciphers: tuple[str, ...] = ()
    classbench: Path | None = None
    pcap: Path | None = None
    tool: str | None = None
    backends: tuple[str, ...] = ()
    between: tuple[str, str] | None = None
    enrolled: tuple[str, str] | None = None
    ssh_config: Path | None = None

    @property
    def short_rounds(self) -> int:
        """For trials that are short, and whose differences are small."""
        return SHORT_ROUNDS_PER_ROUND * self.rounds

    @property
    def long_rounds(self) -> int:
        """For trials that are long, and whose differences are large."""
        return math.ceil(2 * self.rounds / 3)

    def steps(self, most: int) -> list[int]:
        """The sizes of a sweep over two decades."""
        divisors = (100, 50, 20, 10, 5, 2, 1) if self.full else (100, 10, 1)
        return sorted({max(1, most // divisor) for divisor in divisors})
