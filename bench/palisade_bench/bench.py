"""What an experiment is given to work with."""

import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

from palisade_bench import throughput
from palisade_bench.backends import Backend
from palisade_bench.results import BenchError
from palisade_bench.settings import Settings
from palisade_bench.ssh import SshHost
from palisade_lab import Lab

T = TypeVar("T")


class Workshop:
    """What the experiments of one run share. Each part is made when it is first asked for."""

    def __init__(self, settings: Settings, resources: ExitStack, say: Callable[[str], None]):
        self.settings, self.say = settings, say
        self.scratch = Path(resources.enter_context(tempfile.TemporaryDirectory()))
        self._resources = resources
        self._tool: throughput.Tool | None = None
        self._hosts: tuple[SshHost, ...] = ()
        self._kept: dict[object, Any] = {}

    def keep(self, key: object, opener: Callable[[], AbstractContextManager[T]]) -> T:
        """Opens something once, for all who ask by that key."""
        if key not in self._kept:
            self._kept[key] = self._resources.enter_context(opener())
        return cast(T, self._kept[key])

    def lab(self, *, ipsec: bool) -> Lab:
        return self.keep((Lab, ipsec), lambda: Lab(ipsec=ipsec))

    def hosts(self) -> tuple[SshHost, ...]:
        """The two of --between."""
        if not self._hosts:
            config, names = self.settings.ssh_config, self.settings.between or ()
            hosts = tuple(SshHost(name, config, self.scratch) for name in names)
            for host in hosts:
                self._resources.callback(host.close)
                host.connect()
            if hosts[0].address == hosts[1].address:
                raise BenchError(f"both hosts are {hosts[0].address}.\nName two for --between.")
            self._hosts = hosts
        return self._hosts

    def tool(self) -> throughput.Tool:
        if self._tool is None:
            self._tool = throughput.choose_here(self.settings.tool, self.say)
        return self._tool


@dataclass
class Bench:
    """One experiment's view of the run."""

    workshop: Workshop
    backend: Backend
    ipsec: bool
    tool_name: str = ""  # of the one that measured throughput, if any did

    @property
    def settings(self) -> Settings:
        return self.workshop.settings

    @property
    def lab(self) -> Lab:
        return self.workshop.lab(ipsec=self.ipsec)

    @property
    def scratch(self) -> Path:
        return self.workshop.scratch

    def folder(self) -> Path:
        """A new, empty one."""
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def say(self, progress: str) -> None:
        self.workshop.say(f"  {progress}")

    def tool(self) -> throughput.Tool:
        tool = self.workshop.tool()
        self.tool_name = tool.name
        return tool
