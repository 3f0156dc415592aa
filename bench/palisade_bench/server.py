"""A policy server of the benchmark's own, driven through the `palisade` command."""

import json
import os
import subprocess
import sys
from pathlib import Path

from palisade_bench.results import BenchError
from palisade_lab import Gateway

PALISADE = Path(sys.executable).with_name("palisade")


class Server:
    """Keeps its store and its policy file in `directory`, and manages one gateway."""

    def __init__(self, directory: Path, gateway: Gateway) -> None:
        self.directory = directory
        self.policy = directory / "policy.yaml"
        self._environment = {
            **{name: text for name, text in os.environ.items() if not name.startswith("PALISADE_")},
            "PALISADE_DATA_DIR": str(directory),
            "PALISADE_AUTH_PASS": gateway.auth_pass,
            "PALISADE_PRIV_PASS": gateway.priv_pass,
        }
        self._run("gateway", "add", gateway.name, gateway.endpoint, "--user", gateway.user)

    def apply(self) -> int:
        """Deploys the policy file, and returns how many rows that sent."""
        return _rows(self._run("apply", str(self.policy), "--yes", "--json"))

    def plan(self) -> int:
        """How many rows a deployment of the policy file would send."""
        return _rows(self._run("plan", str(self.policy), "--json"))

    def _run(self, *arguments: str) -> str:
        done = subprocess.run(
            [PALISADE, *arguments], env=self._environment, capture_output=True, text=True
        )
        if done.returncode != 0:
            raise BenchError(f"palisade {arguments[0]} failed:\n{done.stdout}{done.stderr}")
        return done.stdout


def _rows(report: str) -> int:
    return sum(gateway["rows"] for gateway in json.loads(report)["gateways"])
