"""The packages, built once and installed outside the checkout."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from palisade_lab.base import CHECKOUT

from .debian_tree import Debian, bootstrap

DOCKER = CHECKOUT / "packaging/docker"


@pytest.fixture(scope="package")
def dist(tmp_path_factory):
    """Two revisions of the agent's package, and the wheel."""
    dist = tmp_path_factory.mktemp("dist")
    for revision in "1", "2":
        subprocess.run([CHECKOUT / "packaging/build-deb", dist, revision], check=True)
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--wheel-dir", dist, CHECKOUT], check=True)
    return dist


@pytest.fixture
def debian(dist, tmp_path):
    """A system with systemd and what the package asks for, and the packages in /dist."""
    if os.geteuid() != 0 and "CI" not in os.environ:
        pytest.skip("debootstrap needs root")
    fields = ["dpkg-deb", "--show", "--showformat=${Depends}, ${Recommends}"]
    named = subprocess.check_output([*fields, min(dist.glob("*.deb"))], text=True)
    packages = re.sub(r" \(.*?\)", "", named).split(", ")
    debian = Debian(bootstrap([*packages, "iproute2", "nftables", "systemd"]), tmp_path / "debian")
    shutil.copytree(dist, debian.files / "dist")
    shutil.copytree(DOCKER, debian.files / "docker")
    return debian


class Server:
    """An installation of the server, which knows nothing of the checkout."""

    def __init__(self, directory):
        self.directory = directory

    def install(self, source):
        environment = os.environ | {"PYTHON": sys.executable, "PIP_NO_COMPILE": "0"}
        script = [DOCKER / "install-server.sh", self.directory / "venv", source]
        subprocess.run(script, check=True, env=environment)

    def run(self, program, *arguments, **environment):
        done = subprocess.run(
            [self.directory / "venv/bin" / program, *arguments],
            cwd=self.directory,
            env={"PALISADE_DATA_DIR": str(self.directory / "data"), **environment},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture(scope="package")
def server(dist, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server"))
    server.install(next(dist.glob("*.whl")))
    return server
