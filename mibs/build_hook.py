"""Generates the server's MIB descriptors whenever the distribution is built or installed."""

import subprocess
import sys
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class DescriptorHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        command = [sys.executable, "mibs/generate.py", "--json", "policy-server/palisade/mib.json"]
        subprocess.run(command, cwd=self.root, check=True)
