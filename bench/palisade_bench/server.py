"""A policy server of the benchmark's own, driven through the `palisade` command."""

import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from palisade.services import Login, Services
from palisade.services.reports import DeploymentReport
from palisade_bench.results import BenchError
from palisade_lab import Gateway

PALISADE = Path(sys.executable).with_name("palisade")

# An installed command has its bytecode, and does not compile itself at each start.
_UNSET = ("PALISADE_", "PYTHONDONTWRITEBYTECODE")


class Server:
    """Keeps its policy file in `directory`, and its store too, unless a `database` is named."""

    def __init__(self, directory: Path, *gateways: Gateway, database: str = "") -> None:
        self.directory = directory
        self.policy = directory / "policy.yaml"
        self.environment = {
            **{name: text for name, text in os.environ.items() if not name.startswith(_UNSET)},
            "PALISADE_DATA_DIR": str(directory),
            "PALISADE_DATABASE_URL": database,
        }
        with closing(Services.open(self.environment)) as services:
            for each in gateways:
                login = Login(each.user, each.auth_pass.encode(), each.priv_pass.encode())
                services.add_gateway(each.name, each.endpoint, login)

    def import_classbench(self, path: Path, gateway: str) -> None:
        """Makes the policy file from a ClassBench set."""
        arguments = ("classbench", str(path), "--gateway", gateway, "--actions", "alternate")
        self.policy.write_text(self._run("import", *arguments))

    def apply(self) -> int:
        """Deploys the policy file, and returns how many rows that sent."""
        return _rows(self._run("apply", str(self.policy), "--yes", "--json"))

    def plan(self) -> int:
        """How many rows a deployment of the policy file would send."""
        return _rows(self._run("plan", str(self.policy), "--json"))

    def start(self, *arguments: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [PALISADE, *arguments],
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def _run(self, *arguments: str) -> str:
        process = self.start(*arguments)
        stdout, stderr = process.communicate()
        if process.returncode != 0:
            raise BenchError(f"palisade {arguments[0]} failed:\n{stdout}{stderr}")
        return stdout


def _rows(report: str) -> int:
    return sum(gateway["rows"] for gateway in json.loads(report)["gateways"])


def require_ok(report: DeploymentReport) -> None:
    for gateway in report.gateways:
        if gateway.error:
            raise BenchError(f"the deployment failed on {gateway.name}: {gateway.error}")
