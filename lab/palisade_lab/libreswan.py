"""Libreswan as a far end. Its package conflicts with strongSwan's, so the lab unpacks its own."""

import contextlib
import fcntl
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, pkcs12

from palisade_lab.base import cache_dir, run
from palisade_lab.certificates import Holder
from palisade_lab.gateway import Gateway
from palisade_lab.node import Daemon

HOME = "/run/libreswan"
CONFIGURATION = f"{HOME}/ipsec.conf"
SOCKET = f"{HOME}/pluto.ctl"
NICKNAME = "own"

# pluto insists on a program at its installed path, to load the host's connections. It gets one
# that does nothing, in a mount namespace of its own.
LAUNCH = f"""mkdir -p {HOME}/libexec/ipsec
ln -sf /bin/true {HOME}/libexec/ipsec/addconn
mount --bind {HOME}/libexec /usr/libexec
exec "$@"
"""


def fetch_programs() -> Path:
    """The directory of pluto and its tools. It appears whole or not at all."""
    programs = cache_dir() / "libreswan-1"
    with open(cache_dir() / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not programs.exists():
            with tempfile.TemporaryDirectory(dir=cache_dir()) as directory:
                work = Path(directory)
                run("apt-get", "download", "libreswan", cwd=work)
                run("dpkg-deb", "--extract", next(work.glob("*.deb")), "whole", cwd=work)
                shutil.move(work / "whole/usr/libexec/ipsec", programs)
    return programs


def _make_database(work: Path, own: Holder, authority: Holder) -> None:
    protection = BestAvailableEncryption(b"lab")
    (work / "ca.pem").write_bytes(authority.pem)
    (work / "own.p12").write_bytes(
        pkcs12.serialize_key_and_certificates(
            NICKNAME.encode(), own.key, own.certificate, None, protection
        )
    )
    run("certutil", "-N", "-d", "sql:.", "--empty-password", cwd=work)
    run("certutil", "-A", "-d", "sql:.", "-n", "ca", "-t", "CT,,", "-i", "ca.pem", cwd=work)
    run("pk12util", "-i", "own.p12", "-d", "sql:.", "-W", "lab", cwd=work)


class Libreswan:
    """pluto on a plain gateway. Its certificate has the nickname "own"."""

    def __init__(self, gateway: Gateway, own: Holder, authority: Holder, secrets: str) -> None:
        self._gateway = gateway
        with tempfile.TemporaryDirectory() as directory:
            _make_database(Path(directory), own, authority)
            database = [gateway.lab.install(path) for path in Path(directory).glob("*.db")]
        # A guest caches the host's directories, and might not see one that is new.
        self._programs = {
            name: gateway.lab.install(fetch_programs() / name)
            for name in ("pluto", "whack", "addconn")
        }
        gateway.write(f"{HOME}/ipsec.secrets", secrets)
        gateway.run(["cp", *database, HOME])
        places = ["--rundir", "--nssdir", "--ipsecdir", "--dumpdir"]
        self.daemon = Daemon(
            gateway,
            "pluto",
            [
                *("unshare", "--mount", "sh", "-ec", LAUNCH, "-", self._programs["pluto"]),
                *("--nofork", "--stderrlog", "--no-dnssec", "--nhelpers", "0"),
                *(word for option in places for word in (option, HOME)),
                *("--secretsfile", f"{HOME}/ipsec.secrets", "--listen", gateway.address),
            ],
            ready=lambda: gateway.machine.listens(SOCKET),
        )

    def whack(self, *arguments: str) -> str:
        return self._gateway.run([self._programs["whack"], "--ctlsocket", SOCKET, *arguments])

    @contextlib.contextmanager
    def connection(self, name: str, **settings: str) -> Iterator[None]:
        """Load a `conn` of ipsec.conf, for the length of the block."""
        settings = {"leftupdown": "%disabled", **settings}
        lines = [f"conn {name}", *(f'\t{key}="{value}"' for key, value in settings.items())]
        self._gateway.write(CONFIGURATION, "\n".join(lines) + "\n")
        addconn = self._programs["addconn"]
        self._gateway.run([addconn, "--config", CONFIGURATION, "--ctlsocket", SOCKET, name])
        yield
        self.whack("--name", name, "--delete")


def take_over(gateway: Gateway, own: Holder, authority: Holder, secrets: str) -> Libreswan:
    """Replace the gateway's charon. `secrets` is the text of ipsec.secrets."""
    libreswan = Libreswan(gateway, own, authority, secrets)
    gateway.charon.stop()
    libreswan.daemon.start()
    libreswan.whack("--listen")
    return libreswan
