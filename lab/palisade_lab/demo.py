"""Applies a policy to two real gateways with the real CLI, and shows what the wire then carries."""

import contextlib
import os
import shlex
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from palisade_lab.base import CHECKOUT, LabError, eventually, program
from palisade_lab.lab import Lab
from palisade_lab.network import Network
from palisade_lab.relay import LOOPBACK, free_port
from palisade_lab.topology import sites
from palisade_lab.traffic import Flow, Outcome, Verdict

POLICY = CHECKOUT / "examples/two-sites.yaml"
CONSOLE_PORT = 8161
IKE_PATIENCE = 60

FLOWS: list[tuple[Flow, Verdict, str]] = [
    (Flow("10.1.0.5", "10.2.0.10", "tcp/5432"), "esp", "db"),
    (Flow("10.1.0.5", "10.2.0.35", "tcp/5432"), "esp", "db, by its range"),
    (Flow("10.1.0.5", "10.2.0.10", "tcp/80"), "clear", "web"),
    (Flow("10.1.0.5", "203.0.113.9", "tcp/8080"), "clear", "web"),
    (Flow("10.1.0.5", "10.2.0.10", "tcp/23"), "dropped", "no-telnet"),
    (Flow("10.1.0.5", "10.2.0.20", "tcp/5432"), "dropped", "none: not a database"),
    (Flow("10.2.0.10", "10.1.0.5", "tcp/80"), "dropped", "none: wrong way"),
]
WORDS = {"esp": "ESP", "clear": "clear", "dropped": "dropped"}
ROW = "{:<11}{:<13}{:<10}{:<22}{:<8}{:<9}{}"


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Cli:
    """The `palisade` command, with a store of its own."""

    def __init__(self, data_dir: str) -> None:
        self.path = str(Path(sys.executable).with_name("palisade"))
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("PALISADE_")}
        self.environment["PALISADE_DATA_DIR"] = data_dir

    def run(self, *arguments: str, **environment: str) -> None:
        command = shlex.join(["palisade", *arguments])
        _say(f"\n$ {command}")
        if subprocess.run([self.path, *arguments], env=self.environment | environment).returncode:
            raise LabError(f"`{command}` failed")


def _observe(net: Network, flow: Flow, expected: Verdict) -> Outcome:
    """Probe a flow. One that should be protected may lose packets until IKE is done."""
    outcome = net.probe(flow)

    def settled() -> bool:
        nonlocal outcome
        outcome = net.probe(flow)
        return outcome.verdict != "dropped"

    if expected == "esp" and outcome.verdict == "dropped":
        try:
            eventually(settled, "the tunnel", IKE_PATIENCE)
        except LabError as error:
            _say(f"{error}\n{net.logs()}")
    return outcome


def _report(net: Network, before: list[Outcome]) -> bool:
    """Print what the capture saw of each flow, and return whether all are as they should be."""
    print("\nWhat a capture between the gateways saw, before the policy and after:\n")
    print(ROW.format("from", "to", "service", "rule", "before", "after", "").rstrip())
    wrong = 0
    for (flow, expected, rule), earlier in zip(FLOWS, before, strict=True):
        outcome = _observe(net, flow, expected)
        if outcome.verdict != expected:
            mark = f"WRONG: should be {WORDS[expected]}"
        elif expected != "dropped" and not outcome.replied:
            mark = "WRONG: no reply"
        elif not earlier.replied:
            mark = "WRONG: did not pass before the policy"
        else:
            mark = "ok"
        wrong += mark != "ok"
        seen = WORDS[earlier.verdict], WORDS[outcome.verdict]
        print(
            ROW.format(flow.source, flow.destination, flow.service, rule, *seen, mark), flush=True
        )
    print(f"\n{len(FLOWS) - wrong} of {len(FLOWS)} flows are as they should be.", flush=True)
    return not wrong


def _is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((LOOPBACK, port)) == 0


def _keep(net: Network, cli: Cli) -> None:
    """Serve the console until interrupted."""
    port = free_port(CONSOLE_PORT)
    serve = ["serve", "--listen", f"{LOOPBACK}:{port}"]
    _say(f"\n$ palisade {shlex.join(serve)}")
    mortal = [program("setpriv"), "--pdeathsig", "TERM"]  # even if we are killed
    with subprocess.Popen([*mortal, cli.path, *serve], env=cli.environment) as console:
        try:
            eventually(lambda: console.poll() is not None or _is_listening(port), "the console")
            if console.poll() is None:
                print(_invitation(net, cli, port), flush=True)
            raise LabError(f"`palisade serve` exited with {console.wait()}")
        finally:
            console.terminate()


def _invitation(net: Network, cli: Cli, port: int) -> str:
    paris = net["paris"]
    walk = ["snmpwalk", *paris.snmp.options, paris.endpoint, "palisadeSaTable"]
    store = shlex.quote(cli.environment["PALISADE_DATA_DIR"])
    return f"""
The lab stays up until you press Ctrl-C.

Console: http://{LOOPBACK}:{port}/
  To sign in, create the first account with the token that `palisade serve` printed above.

The SAs on paris, over SNMPv3:
  {shlex.join(walk)}

The command line:
  PALISADE_DATA_DIR={store} {shlex.quote(cli.path)} status
"""


def run(policy: Path, keep: bool) -> bool:
    """Run the demo, and return whether every flow met its expected fate."""
    lab = Lab()
    _say(f"Starting two sites on the {lab.kernel}'s kernel.")
    with (
        tempfile.TemporaryDirectory(prefix="palisade-demo-") as data_dir,
        lab,
        sites(lab, "paris", "oslo") as net,
    ):
        cli = Cli(data_dir)
        before = net.probe_all(flow for flow, _, _ in FLOWS)
        for name, gateway in net.gateways.items():
            cli.run(
                *("gateway", "add", name, gateway.endpoint, "--user", gateway.user),
                PALISADE_AUTH_PASS=gateway.auth_pass,
                PALISADE_PRIV_PASS=gateway.priv_pass,
            )
        cli.run("apply", os.path.relpath(policy), "--yes")
        if not _report(net, before):
            return False
        cli.run("status")
        if keep:
            with contextlib.suppress(KeyboardInterrupt):
                _keep(net, cli)
    return True
