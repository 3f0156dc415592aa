"""Nodes, the links between them, and their daemons."""

import contextlib
import itertools
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from signal import SIGCONT, SIGKILL, SIGTERM

from palisade_lab.base import LabError, eventually
from palisade_lab.inside import machine
from palisade_lab.inside.wire import Capture
from palisade_lab.lab import Lab

MACS = ("02:00:00:00:00:01", "02:00:00:00:00:02")

# The kernel delays the carrier of a veth whose two ends have the same index by up to a second.
_interface_indexes = itertools.count(10)


class Node:
    """A network namespace with a /run of its own. `owns` lists the prefixes that it answers for."""

    def __init__(
        self, lab: Lab, name: str, owns: Sequence[str] = (), forwarding: bool = False
    ) -> None:
        self.lab = lab
        self.name = name
        self.owns = owns
        self.links: dict[str, Link] = {}
        self.daemons: dict[str, Daemon] = {}
        self.machine = lab.create(machine.Machine, forwarding)

    def run(
        self,
        command: str | Sequence[str],
        stdin: str = "",
        check: bool = True,
        timeout: float = 120,
    ) -> str:
        argv = shlex.split(command) if isinstance(command, str) else command
        return self.machine.run(argv, stdin, check, timeout)

    def ip(self, *commands: str) -> str:
        """Run several commands of `ip` in one process."""
        return self.run("ip -batch -", "\n".join(commands))

    def read(self, path: str) -> str:
        return self.machine.read(path)

    def write(self, path: str, text: str) -> None:
        self.machine.write(path, text)

    def start(self, name: str, argv: Sequence[str]) -> "Daemon":
        daemon = Daemon(self, name, argv)
        daemon.start()
        return daemon

    def capture(self, interface: str) -> contextlib.closing[Capture]:
        return contextlib.closing(self.lab.create(Capture, self.machine, interface))

    def ifindex(self, interface: str) -> int:
        return int(self.read(f"/sys/class/net/{interface}/ifindex"))

    def replug(self, interface: str) -> None:
        """Replace an interface by one with the same name and addresses, and another ifIndex."""
        self.ip(f"link delete {interface}")
        plug([self.links[interface]])

    def close(self) -> None:
        self.machine.close()


@dataclass(frozen=True)
class End:
    """One end of a link. Its addresses, of which one is IPv4, pair up with the other end's."""

    node: Node
    interface: str
    addresses: Sequence[str]
    routes: Sequence[str] = ()
    """Prefixes to reach through the other end."""
    answers_for: Sequence[str] = ()
    """Prefixes in which every address is this node's, but for the other end's."""

    def commands(self, peer: "End", mac: str, peer_mac: str) -> list[str]:
        device = f"dev {self.interface}"
        via = {":" in address: address for address in peer.addresses}
        commands = [
            f"link set {device} address {mac} up",
            # Traffic that is already flowing would ask before the peer is ready, and wait a second.
            f"neighbour replace {via[False]} lladdr {peer_mac} {device} nud permanent",
        ]
        for own, other in zip(self.addresses, peer.addresses, strict=True):
            commands.append(f"address add {own} peer {other} {device}")
            # IPv6 adds its own route to the peer only later; and this one beats `answers_for`.
            commands.append(f"route replace {other} {device} table local")
        for prefix in self.routes:
            commands.append(f"route replace {prefix} via {via[':' in prefix]} {device} onlink")
        return commands + [f"route replace local {prefix} dev lo" for prefix in self.answers_for]


Link = tuple[End, End]


def plug(links: Sequence[Link]) -> None:
    """Make point-to-point links, with as few processes as can be: each is slow in a guest."""
    commands: dict[Node, list[str]] = {}
    interfaces: dict[Node, list[str]] = {}
    for link in links:
        for (end, peer), macs in ((link, MACS), (link[::-1], MACS[::-1])):
            end.node.links[end.interface] = link
            commands.setdefault(end.node, []).extend(end.commands(peer, *macs))
            interfaces.setdefault(end.node, []).append(end.interface)
    cables = [
        [(end.node.machine, end.interface, next(_interface_indexes)) for end in link]
        for link in links
    ]
    links[0][0].node.lab.call(machine.connect, cables)
    for node, batch in commands.items():
        node.ip(*batch)
    for node, names in interfaces.items():
        node.machine.await_links(names)


class Daemon:
    """A process that stays in the foreground. Its log spans its restarts."""

    def __init__(
        self,
        node: Node,
        name: str,
        argv: Sequence[str],
        environment: Mapping[str, str] | None = None,
        ready: Callable[[], bool] = lambda: True,
        pid_file: str | None = None,
    ) -> None:
        self.name = name
        self.argv = list(argv)
        self.wanted = False
        """Whether it was started, and not stopped since."""
        self._node = node
        self._environment = environment or {}
        self._ready = ready
        self._pid_file = pid_file
        node.daemons[name] = self
        node.write(self._log_path, "")

    @property
    def _log_path(self) -> str:
        return f"/run/disk/log/{self.name}"

    @property
    def running(self) -> bool:
        return self.wanted and self._node.machine.status(self.name) is None

    @property
    def pid(self) -> int:
        return self._node.machine.pid(self.name)

    def log(self) -> str:
        return self._node.read(self._log_path)

    def start(self, wait: bool = True) -> None:
        if self._pid_file and not self.running:
            self._node.machine.remove(self._pid_file)
        self._node.machine.spawn(self.name, self.argv, self._environment)
        self.wanted = True
        if wait:
            self.await_ready()

    def await_ready(self) -> None:
        def ready() -> bool:
            if self._ready():
                return True
            self.check()
            return False

        every = 0.4 if self._node.lab.emulated else 0.1
        eventually(ready, f"{self.name} on {self._node.name} to be ready", 90, every)

    def check(self) -> None:
        """Fail if it has exited without being told to."""
        if self.wanted and (status := self._node.machine.status(self.name)) is not None:
            self.wanted = False
            raise LabError(f"{self.name} on {self._node.name} exited with {status}:\n{self.log()}")

    def signal(self, number: int) -> None:
        self._node.machine.signal(self.name, number)

    def wait(self, timeout: float = 60) -> int:
        """Wait for it to exit, and return its status."""
        self.wanted = False
        return self._node.machine.wait(self.name, timeout)

    def stop(self, number: int = SIGTERM) -> int:
        self.check()
        # First, since a later SIGCONT would cancel the stop that LeakSanitizer waits for.
        self.signal(SIGCONT)
        self.signal(number)
        return self.wait()

    def kill(self) -> None:
        self.stop(SIGKILL)

    def restart(self) -> None:
        self.stop()
        self.start()
