"""The policy server, its worker and its database: real processes, known by their API alone."""

import contextlib
import os
import secrets
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import requests

from palisade_lab import postgres
from palisade_lab.base import LabError, eventually, program
from palisade_lab.relay import LOOPBACK, free_port

PALISADE = str(Path(sys.executable).with_name("palisade"))
RESTART_SECONDS = 0.5
SCOPES = "read", "deploy", "gateways"


class Service:
    """A process that is started again whenever it ends, as a service manager would."""

    def __init__(
        self, argv: Sequence[str], environment: Mapping[str, str], log: Path, greeting: str
    ) -> None:
        self.argv, self.log = list(argv), log
        self._environment, self._greeting = environment, greeting
        self._held = threading.Lock()
        self._closing = threading.Event()
        self._start()
        self._thread = threading.Thread(target=self._supervise, daemon=True)
        self._thread.start()

    def _start(self) -> None:
        argv = [program("setpriv"), "--pdeathsig", "KILL", *self.argv]  # even if we are killed
        with self.log.open("a") as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                argv, env=self._environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _supervise(self) -> None:
        while not self._closing.wait(RESTART_SECONDS):
            with self._held:
                if self._process.poll() is not None:
                    self._start()

    def await_ready(self) -> None:
        def ready() -> bool:
            greeted = self._greeting.encode() in self.log.read_bytes()[self._log_start :]
            return greeted and self._process.poll() is None

        eventually(ready, f"the {self.log.stem} to start", timeout=90)

    @contextlib.contextmanager
    def killed(self) -> Iterator[None]:
        self.await_ready()
        with self._held:
            self._process.kill()
            self._process.wait()
            yield
        self.await_ready()

    def has_crashed(self) -> bool:
        """The job queue's own tracebacks only say that the database has gone."""
        return any(
            "Traceback (most" in line and '"source": "procrastinate' not in line
            for line in self.log.read_text().splitlines()
        )

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._process.kill()
        self._process.wait()


class Server:
    def __init__(self, folder: Path, resources: contextlib.ExitStack) -> None:
        log = resources.enter_context((folder / "postgres.log").open("w"))
        self.database = resources.enter_context(postgres.running(log))
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PALISADE_")} | {
            "PALISADE_LOG_FORMAT": "json",
            "PALISADE_DATA_DIR": str(folder / "data"),
            "PALISADE_DATABASE_URL": self.database.new_database(),
        }

        def run(*arguments: str, stdin: str = "") -> str:
            argv = [PALISADE, *arguments]
            done = subprocess.run(
                argv, env=environment, input=stdin, capture_output=True, text=True
            )
            if done.returncode:
                raise LabError(f"`palisade {' '.join(arguments)}` failed:\n{done.stderr}")
            return done.stdout.strip()

        def start(name: str, arguments: Sequence[str], greeting: str) -> Service:
            service = Service([PALISADE, *arguments], environment, folder / f"{name}.log", greeting)
            return resources.enter_context(contextlib.closing(service))

        run("user", "add", "lab", "--role", "administrator", stdin=secrets.token_hex(12))
        self._address = f"{LOOPBACK}:{free_port()}"
        self.services = {
            "server": start("server", ["serve", "--listen", self._address], "The console is at"),
            "worker": start("worker", ["worker"], "Waiting for jobs"),
        }
        token = run("token", "create", "lab", "--user", "lab", *(f"--scope={s}" for s in SCOPES))
        self._http = resources.enter_context(requests.Session())
        self._http.trust_env = False  # no proxy
        self._http.headers["Authorization"] = f"Bearer {token}"
        self.services["server"].await_ready()

    def ask(self, method: str, route: str, **body: object) -> Any:
        """The API's answer, asked for again while the server or its database is away."""

        def attempt() -> list[requests.Response]:
            url = f"http://{self._address}/api/v1{route}"
            with contextlib.suppress(requests.RequestException):
                response = self._http.request(method, url, json=body or None, timeout=60)
                if response.status_code != requests.codes.unavailable:
                    return [response]
            return []

        (response,) = eventually(attempt, f"an answer to {method} {route}", timeout=120)
        if not response.ok:
            raise RefusedError(response.status_code, f"{method} {route}: {response.text}")
        return response.json()


class RefusedError(LabError):
    def __init__(self, status: int, words: str) -> None:
        super().__init__(f"{status} for {words}")
        self.status = status
