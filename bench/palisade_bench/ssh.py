"""A host of the user's, reached by the user's own ssh and its configuration."""

import ipaddress
import re
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from palisade.errors import printable, quote
from palisade_bench.record import Machine, processor
from palisade_bench.results import BenchError

_DESTINATION = re.compile(r"(\w[\w.-]*@)?\w[\w.:-]*")
_UNREACHED = 255  # ssh's own exit status
_PATIENCE = 600
# The server ends with its standard input, and so with the connection, however that ends.
_SERVE = '"$@" </dev/null >/dev/null 2>&1 & read -r _; kill $!; wait'
_FACTS = "uname -rm; nproc; cat /proc/loadavg /proc/meminfo /proc/cpuinfo"


def parse(text: str) -> tuple[str, str]:
    """The destination and the address, perhaps empty, of [USER@]NAME[=ADDRESS]."""
    destination, given, address = text.partition("=")
    if not _DESTINATION.fullmatch(destination) or (given and not _is_unicast(address)):
        raise BenchError(
            f"--between: {quote(text)} is not a host.\n"
            "Write [USER@]NAME, or [USER@]NAME=ADDRESS with the IPv4 address for its traffic."
        )
    return destination, address


def _is_unicast(text: str) -> bool:
    try:
        address = ipaddress.IPv4Address(text)
    except ValueError:
        return False
    return not (address.is_multicast or address.is_unspecified or address.is_reserved)


class SshHost:
    """All its commands share one connection, whose socket is in `folder`."""

    def __init__(self, text: str, config: Path | None, folder: Path) -> None:
        self.name, self.address = parse(text)
        settings = ["BatchMode=yes", "ConnectTimeout=15", "ServerAliveInterval=15"]
        settings += ["ControlMaster=auto", "ControlPersist=60", f"ControlPath={folder}/%C"]
        self._ssh = ["ssh", "-T", *(f"-o{each}" for each in settings)]
        self._ssh += ["-F", str(config)] if config else []

    def connect(self) -> None:
        """Traffic goes only to an address that the host itself says it has."""
        connection = self.run(["sh", "-c", "echo $SSH_CONNECTION"]).split()
        self.address = self.address or "".join(connection[-2:-1])
        own = re.findall(r"inet ([\d.]+)", self.run(["ip", "-4", "-o", "address"]))
        if self.address not in own:
            raise BenchError(
                f"{self.name} has no IPv4 address {quote(self.address)}.\n"
                f"Write {self.name}=ADDRESS, with one of {', '.join(own)}."
            )

    def close(self) -> None:
        subprocess.run([*self._ssh, "-O", "exit", "--", self.name], capture_output=True)

    def _command(self, command: Sequence[str]) -> list[str]:
        script = 'PATH=$PATH:/usr/sbin:/sbin LC_ALL=C exec "$@"'
        return [*self._ssh, "--", self.name, shlex.join(["sh", "-c", script, "-", *command])]

    def run(self, command: Sequence[str], stdin: str = "", check: bool = True) -> str:
        done = subprocess.run(
            self._command(command),
            input=stdin,
            capture_output=True,
            errors="replace",
            timeout=_PATIENCE,
        )
        words = printable(" ".join((done.stderr or done.stdout).split())[-400:]).rstrip(".")
        if done.returncode == _UNREACHED:
            raise BenchError(
                f"cannot reach {self.name}: {words}.\n"
                f"See that `ssh {self.name} true` works, and asks nothing."
            )
        if check and done.returncode:
            raise BenchError(f"{self.name}: {command[0]} failed: {words}.")
        return done.stdout

    def find(self, program: str) -> str | None:
        found = self.run(["sh", "-c", 'command -v "$1"', "-", program], check=False)
        return program if found else None

    @contextmanager
    def serving(self, command: Sequence[str]) -> Iterator[None]:
        argv, quiet = self._command(["sh", "-c", _SERVE, "-", *command]), subprocess.DEVNULL
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet):
            yield

    def machine(self) -> Machine:
        system, cores, load, rest = self.run(["sh", "-c", _FACTS]).split("\n", 3)
        kernel, architecture = system.split()
        return Machine(
            kernel,
            guest=False,
            cpu=processor(rest, architecture),
            cores=int(cores),
            memory_bytes=int(rest.split()[1]) * 1024,
            load=float(load.split()[0]),
            emulated="QEMU TCG" in rest,
            name=self.name,
        )
