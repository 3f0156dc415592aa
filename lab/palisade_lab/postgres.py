"""A throwaway PostgreSQL, which listens only on a socket in its own folder."""

import contextlib
import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import psycopg

from palisade_lab import LabError, eventually


class Postgres:
    def __init__(self, folder: str, options: dict[str, Any]) -> None:
        """`options` are those of its processes."""
        self._folder, self._options = folder, options
        self._numbers = itertools.count()
        self._server: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        command = [program("postgres"), "-D", "data", "-F", "-k", self._folder, "-h", ""]
        self._server = subprocess.Popen(command, **self._options)
        eventually(self.answers, "PostgreSQL answers")

    def stop(self, number: int = signal.SIGINT) -> None:
        """After SIGQUIT it has to recover, as from a crash."""
        if self._server:
            self._server.send_signal(number)
            self._server.wait()

    def url(self, database: str) -> str:
        return f"postgresql://palisade@/{database}?host={self._folder}"

    def answers(self) -> bool:
        try:
            psycopg.connect(self.url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self) -> str:
        name = f"test{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


def program(name: str) -> Path | str:
    installed = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    found = installed[-1] if installed else shutil.which(name)
    if not found:
        raise LabError(f"{name} is missing; install postgresql")
    return found


@contextlib.contextmanager
def running(log: IO[str] | None = None) -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory(prefix="palisade-pg-") as folder:
        options: dict[str, Any] = {"cwd": folder, "stderr": log}
        if os.getuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        settings = ["-U", "palisade", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        command = [program("initdb"), "-D", "data", *settings]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)
        postgres = Postgres(folder, options)
        try:
            postgres.start()
            yield postgres
        finally:
            postgres.stop()
