"""The manual pages and the Compose file agree with the programs that they describe."""

import re
import subprocess
import tomllib

import pytest
import yaml
from click.testing import CliRunner

from palisade.cli import main
from palisade_lab.base import CHECKOUT, SYSTEM_PATH

AGENT = CHECKOUT / "build/palisade-agent"


def compose(directory, settings):
    (directory / "env").write_text(settings)
    return subprocess.run(
        ["docker-compose", f"--env-file={directory}/env", "--profile=demo", "config"],
        cwd=CHECKOUT,
        env={"PATH": SYSTEM_PATH},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("command", [[], ["setup"]])
def test_the_manual_has_every_option(command):
    usage = subprocess.check_output([AGENT, *command, "--help"], text=True)
    pages = "".join(page.read_text() for page in CHECKOUT.glob("packaging/man/*.scd"))
    options = set(re.findall(r"--([a-z-]+)", usage))
    assert len(options) > 5
    assert options - set(re.findall(r"\*(?:--)?([a-z-]+)\*", pages)) == set()


def test_the_agent_and_the_server_have_one_version():
    version = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
    assert subprocess.check_output([AGENT, "--version"], text=True).split()[1] == version


def test_compose_has_no_default_secret(tmp_path):
    refusal = compose(tmp_path, "")
    assert refusal.returncode != 0
    assert "set PALISADE_DATABASE_PASSWORD" in refusal.stderr


def test_compose_runs_commands_that_exist_and_checks_each_service(tmp_path):
    resolved = compose(tmp_path, "PALISADE_DATABASE_PASSWORD=chosen").stdout
    services = yaml.safe_load(resolved)["services"]
    assert services.keys() == {"database", "server", "worker", "paris", "oslo"}
    assert all("healthcheck" in service and service["volumes"] for service in services.values())
    for name in "server", "worker":
        assert CliRunner().invoke(main, [*services[name]["command"], "--help"]).exit_code == 0
