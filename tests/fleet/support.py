"""The real `palisade` command, and a path to a gateway that loses datagrams."""

import json
import os
import select
import socket
import subprocess
import sys
import threading
from pathlib import Path
from typing import NamedTuple

from click.testing import CliRunner

from palisade.cli import main
from palisade.services import Services
from palisade_lab import Network

from ..server.support import document, rule

COMMAND = Path(sys.executable).with_name("palisade")
LAN, FAR = "10.1.0.5", "203.0.113.1"
PARIS = {"paris": {"address": "192.0.2.1", "networks": ["10.1.0.0/24", "2001:db8:1::/64"]}}
BOTH = PARIS | {"oslo": {"address": "192.0.2.2", "networks": ["10.2.0.0/24", "2001:db8:2::/64"]}}
FOUR = {
    name: {"address": f"192.0.2.{number}", "networks": [f"10.{number}.0.0/24"]}
    for number, name in enumerate(("paris", "oslo", "rome", "bern"), 1)
}
WEB = rule("web", source="paris", service="tcp/80")
OLD, NEW = rule("out", service="tcp/80"), rule("out", service="tcp/81")
PAIR = rule("db", "protect", "paris", "oslo", "tcp/5432")


class Palisade:
    def __init__(self, folder):
        self.folder = folder
        self.environ = {k: v for k, v in os.environ.items() if not k.startswith("PALISADE_")}
        self.environ["PALISADE_DATA_DIR"] = str(folder / "data")
        self.transcript = ""

    def start(self, *arguments):
        """Runs the installed command, as a process of its own."""
        return subprocess.Popen(
            [COMMAND, *arguments],
            env=self.environ,
            text=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )

    def __call__(self, *arguments, stdin="", status=0, **environ):
        """Runs the command in this process, which spares a second of imports each time."""
        environ = dict.fromkeys(os.environ) | self.environ | environ
        result = CliRunner().invoke(
            main, list(map(str, arguments)), stdin, environ, catch_exceptions=False
        )
        self.transcript += result.output
        assert result.exit_code == status, result.output
        return result

    def add(self, gateway, name=None, endpoint=None, user=None, status=0, **environ):
        passphrases = {
            "PALISADE_AUTH_PASS": gateway.auth_pass,
            "PALISADE_PRIV_PASS": gateway.priv_pass,
        }
        arguments = (
            name or gateway.name,
            endpoint or gateway.endpoint,
            "--user",
            user or gateway.user,
        )
        return self("gateway", "add", *arguments, status=status, **passphrases | environ)

    def enrol(self, *gateways, endpoint=None):
        for gateway in gateways:
            self.add(gateway, endpoint=endpoint)

    def file(self, rules, gateways=PARIS, name="policy.yaml", **sections):
        path = self.folder / name
        path.write_text(document(rules, gateways, **sections))
        return path

    def apply(self, *content, status=0, options=(), **sections):
        """The report of each gateway, by name."""
        file = self.file(*content, **sections)
        result = self("apply", "--yes", "--json", *options, file, status=status)
        return {change["name"]: change for change in json.loads(result.stdout)["gateways"]}

    def status(self):
        found = json.loads(self("status", "--json").stdout)["gateways"]
        return {status["gateway"]["name"]: status for status in found}


class LossyPath:
    """A relay on loopback. `lose(datagram, is_request)` picks the datagrams that vanish."""

    def __init__(self, gateway):
        self.lose = lambda datagram, is_request: False
        self.lost = 0
        self._front = socket.socket(type=socket.SOCK_DGRAM)
        self._front.bind(("127.0.0.1", 0))
        self.endpoint = f"127.0.0.1:{self._front.getsockname()[1]}"
        self._back = socket.socket(type=socket.SOCK_DGRAM)
        self._back.connect(("127.0.0.1", gateway.relay.port))
        self._stop, self._stopped = socket.socketpair()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._stop.close()
        self._thread.join()
        for each in self._front, self._back, self._stopped:
            each.close()

    def deliver(self, request):
        self._back.send(request)

    def _run(self):
        client = None
        sockets = [self._stopped, self._front, self._back]
        while (ready := select.select(sockets, [], [])[0][0]) is not self._stopped:
            datagram, sender = ready.recvfrom(65535)
            if self.lose(datagram, ready is self._front):
                self.lost += 1
            elif ready is self._front:
                client = sender
                self.deliver(datagram)
            else:
                self._front.sendto(datagram, client)


def phases(changes):
    return {name: change["phase"] for name, change in changes.items()}


class Fleet(NamedTuple):
    net: Network
    paths: dict[str, LossyPath]
    services: Services

    def timer(self, name):
        return self.net[name].snmp.get("palisadeConfirmState.0")

    def passes(self, name, port):
        """Whether the gateway lets its LAN out to that port."""
        host = f"10.{list(FOUR).index(name) + 1}.0.5"
        return self.net.verdict(host, FAR, f"tcp/{port}") == "clear"

    def cut_off_by_switch(self, name, then=lambda: None):
        """As if the new policy barred management: nothing passes once the timer runs."""
        path = self.paths[name]
        path.lost = 0

        def lose(datagram, is_request):
            if path.lost or is_request:
                return path.lost > 0
            if switched := self.timer(name) == "pending":
                then()
            return switched

        path.lose = lose

    def reconnect(self, name):
        self.paths[name].lose = lambda datagram, is_request: False

    def progress(self):
        (latest,) = self.services.deployments.recent(1)
        return {each.name: each.phase for each in latest.gateways}
