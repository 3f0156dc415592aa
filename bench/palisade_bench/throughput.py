"""TCP throughput, by netperf or iperf3."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Protocol

from palisade.errors import printable
from palisade_bench.results import BenchError
from palisade_lab import Node, eventually
from palisade_lab.base import SYSTEM_PATH

PORT, CONTROL_PORT = 5201, 12865  # netperf has a second connection, for control
_BLOCK = 16_384
_SMALLEST_SAMPLE, _LARGEST_SAMPLE = 16 * _BLOCK, 2**31 - _BLOCK
_ATTEMPTS, _ENOUGH = 8, 0.7
_GET_NETPERF = (
    "Debian has netperf in its non-free component, which Palisade does not enable. To use it, add "
    "non-free to apt's sources and run `apt-get install netperf`."
)


class Host(Protocol):
    name: str

    def run(self, command: Sequence[str], stdin: str = "", check: bool = True) -> str: ...

    def serving(self, command: Sequence[str]) -> AbstractContextManager[None]:
        """Runs a command for as long as the block lasts."""


class LabHost:
    def __init__(self, node: Node) -> None:
        self.name, self._node = node.name, node

    def run(self, command: Sequence[str], stdin: str = "", check: bool = True) -> str:
        return self._node.run(command, stdin, check)

    @contextmanager
    def serving(self, command: Sequence[str]) -> Iterator[None]:
        daemon = self._node.start("throughput", command)
        try:
            yield
        finally:
            daemon.kill()


@dataclass(frozen=True)
class Tool:
    name: str
    client: str
    server: str

    @contextmanager
    def listening(self, host: Host, address: str = "0.0.0.0") -> Iterator[None]:
        if self.name == "netperf":
            port, options = CONTROL_PORT, ["-D", "-f", "-N", "-L", f"{address},4"]
        else:
            port, options = PORT, ["--server", "--interval", "0", "--bind", address]

        def listens() -> str:
            return host.run(["ss", "-Hltn", f"sport = :{port}"]).strip()

        if listens():
            raise BenchError(
                f"{host.name}: port {port} is taken, perhaps by the package's own server.\n"
                f"Stop that, as with `systemctl stop {self.name}`."
            )
        with host.serving([self.server, *options, "-p", str(port)]):
            eventually(listens, f"{self.server} to listen on {host.name}")
            yield

    def send(self, host: Host, address: str, octets: int) -> tuple[int, float]:
        """The octets that arrived, and their Mbit/s."""
        if self.name == "netperf":
            command = [self.client, "-H", f"{address},4", "-p", str(CONTROL_PORT), "-P", "0"]
            command += ["-l", f"-{octets}", "-f", "m", "--", "-m", str(_BLOCK), "-P", f",{PORT}"]
            printed = host.run([*command, "-o", "REMOTE_BYTES_RECVD,THROUGHPUT"])
        else:
            command = [self.client, "--client", address, "-p", str(PORT), "--interval", "0"]
            command += ["--bytes", str(octets), "--length", str(_BLOCK), "--json"]
            printed = host.run([*command, "--connect-timeout", "10000"])
        try:
            return self._parse(printed)
        except (ValueError, LookupError):
            words = printable(" ".join(printed.split())[-300:])
            raise BenchError(f"{self.name} failed from {host.name} to {address}: {words}") from None

    def _parse(self, printed: str) -> tuple[int, float]:
        if self.name == "netperf":
            arrived, rate = printed.split()[-1].split(",")
            return int(arrived), float(rate)
        received = json.loads(printed)["end"]["sum_received"]
        return received["bytes"], received["bits_per_second"] / 1e6


TOOLS = {"netperf": ("netperf", "netserver"), "iperf3": ("iperf3", "iperf3")}


def choose(
    wanted: str | None, find: Callable[[str], str | None], where: str, say: Callable[[str], None]
) -> Tool:
    """netperf if `find` knows where its programs are, and otherwise iperf3."""
    for name in [wanted] if wanted else TOOLS:
        client, server = map(find, TOOLS[name])
        if client and server:
            second_best = name == "iperf3" and not wanted
            why = f", since netperf is not installed {where}.\n{_GET_NETPERF}"
            say(f"Measuring throughput with {name}{why if second_best else '.'}")
            return Tool(name, client, server)
    mends = {"netperf": _GET_NETPERF, "iperf3": "Run `apt-get install iperf3`."}
    raise BenchError(
        f"throughput needs {wanted or 'netperf or iperf3'}, which is not installed {where}.\n"
        + (mends[wanted] if wanted else f"{mends['iperf3']} {_GET_NETPERF}")
    )


def choose_here(wanted: str | None, say: Callable[[str], None]) -> Tool:
    def find(name: str) -> str | None:
        return shutil.which(name) or shutil.which(name, path=SYSTEM_PATH)

    return choose(wanted, find, "here", say)


class Meter:
    """Samples one path. Both tools time only whole seconds, so a sample is of as many octets as
    the one before would have sent in `seconds`. The first only warms the path up."""

    def __init__(self, tool: Tool, host: Host, address: str, seconds: float) -> None:
        self.octets = 0
        """All that has arrived."""
        self._tool, self._host, self._address, self._seconds = tool, host, address, seconds
        self._size = self._least = _SMALLEST_SAMPLE

    def __call__(self) -> float:
        """Mbit/s."""
        if not self.octets:
            self._sample()
        return self._sample()

    def _sample(self) -> float:
        """iperf3 abandons what its sender has buffered. If that is much, it must send more."""
        for _ in range(_ATTEMPTS):
            arrived, rate = self._tool.send(self._host, self._address, self._size)
            self.octets += arrived
            if arrived >= _ENOUGH * self._size and rate > 0:
                size = int(rate * 1e6 / 8 * self._seconds) // _BLOCK * _BLOCK
                self._size = min(max(size, self._least), _LARGEST_SAMPLE)
                return rate
            self._size = self._least = min(3 * self._size, _LARGEST_SAMPLE)
        raise BenchError(f"little of what {self._host.name} sent to {self._address} arrived.")


def send_single_packets(host: Node) -> None:
    """Over veth, TCP would hand a gateway 64 KiB at a time, and its rules would run once for
    45 packets. And a kernel that paces by default would add a timer to each."""
    host.write("/proc/sys/net/ipv4/tcp_congestion_control", "reno")
    host.ip("link set dev eth0 gso_max_segs 1")
