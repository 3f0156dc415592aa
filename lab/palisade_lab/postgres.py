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
from typing import Any

import psycopg

from palisade_lab import LabError, eventually


class Postgres:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._numbers = itertools.count()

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
def running() -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory(prefix="palisade-pg-") as folder:
        options: dict[str, Any] = {"cwd": folder}
        if os.getuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        settings = ["-U", "palisade", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        command = [program("initdb"), "-D", "data", *settings]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)
        server = subprocess.Popen(
            [program("postgres"), "-D", "data", "-F", "-k", folder, "-h", ""], **options
        )
        try:
            postgres = Postgres(folder)
            eventually(postgres.answers, "PostgreSQL answers")
            yield postgres
        finally:
            server.send_signal(signal.SIGINT)
            server.wait()
