"""The recipes of docs/cookbook.md, in order, in one shell."""

import os
import re
import shlex
import subprocess

from palisade_lab import Flow, eventually
from palisade_lab.base import CHECKOUT

from .support import FAR, LAN

ADMIN, STRANGER, RELAY = "10.1.0.7", "10.1.9.9", "203.0.113.25"
FLOWS = {
    "web": Flow(LAN, FAR, "tcp/80"),
    "telnet": Flow(LAN, FAR, "tcp/23"),
    "admin's telnet": Flow(ADMIN, FAR, "tcp/23"),
    "stranger": Flow(STRANGER, FAR, "udp/53"),
    "mail": Flow(LAN, FAR, "tcp/25"),
    "relayed mail": Flow(LAN, RELAY, "tcp/25"),
    "call from outside": Flow(FAR, LAN, "tcp/80"),
    "small": Flow(LAN, FAR, "udp/53", size=900),
    "large": Flow(LAN, FAR, "udp/53", size=1100),
}

# The flows that each recipe stops, or lets pass again. All others stay as they were.
CHANGES = {
    "A first rule": {"telnet", "admin's telnet"},
    "Insert a rule": {"admin's telnet"},
    "One interface, with a negated filter": {"stranger"},
    "A compound filter": {"mail"},
    "Replies only": {"call from outside"},
    "A time limit": {"admin's telnet"},
    "Extend the time": {"admin's telnet"},
    "Octets at an offset": {"large"},
    "Log a rule": set(),
    "Read the counters": set(),
    "Remove a rule": {"mail"},
    "Stop enforcing": {"telnet", "stranger", "call from outside", "large"},
}


def run(shell, script):
    print(script, "echo DONE", file=shell.stdin, flush=True)
    output = ""
    while (line := shell.stdout.readline()) != "DONE\n":
        assert line, output
        output += line
    return output


def test_each_recipe_does_what_it_says(site, paris, tmp_path):
    page = (CHECKOUT / "docs/cookbook.md").read_text()
    recipes = dict(re.findall(r"^## (.*?)\n.*?```sh\n(.*?)```", page, re.DOTALL | re.MULTILINE))
    assert list(recipes) == list(CHANGES)
    opening = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1]
    environment = {
        "AUTH_PASS": paris.auth_pass,
        "PRIV_PASS": paris.priv_pass,
        "SNMP_PERSISTENT_DIR": str(tmp_path),
        "SNMPCONFPATH": str(tmp_path),
    }

    stopped, outputs = set(), {}
    with subprocess.Popen(
        shlex.split("bash -eu -o pipefail"),
        cwd=CHECKOUT,
        env=os.environ | environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as shell:
        run(shell, opening.replace(paris.address, paris.endpoint))
        for title, script in recipes.items():
            assert "telnet" not in paris.agent.log() or "Log a rule" in outputs
            outputs[title] = run(shell, script)
            stopped ^= CHANGES[title]
            outcomes = zip(FLOWS, site.probe_all(list(FLOWS.values())), strict=True)
            assert {name for name, outcome in outcomes if not outcome.replied} == stopped, title

    assert not stopped
    eventually(lambda: "telnet" in paris.agent.log(), "the rule to be logged")
    for counter in 'palisadeRulePackets."telnet"', "palisadeDefaultDrops.0":
        assert re.search(f"{counter} = Counter64: [1-9]", outputs["Read the counters"])
