"""The short form of the fault campaign, and the proof that it notices a missing guard."""

import shlex
import subprocess
import sys

import pytest

from palisade_lab.base import CHECKOUT
from palisade_lab.campaign import KINDS, Campaign, assemble
from palisade_lab.campaign.report import NO_CLEARTEXT, NO_HALVES, NO_LOSS

BUILD = CHECKOUT / "build"
EMPTYING_SEED = 32  # whose first truncation leaves nothing of state.db on paris, and reboots it

SPLIT_SWITCH = """
from palisade import differ, push
pack = push.pack

def pack_one_by_one(difference, size):
    yield from pack(differ.Difference(difference.stage), size)
    yield from pack(differ.Difference([[change] for change in difference.switch]), 1)
    yield from pack(differ.Difference(sweep=difference.sweep), size)

push.pack = pack_one_by_one
"""
NO_CONFIRMATION = """
from palisade.services.deployments import steps

async def do_nothing(*_):
    return steps.Result()

steps.Steps._confirm = do_nothing
"""


@pytest.fixture(scope="module")
def fleet(lab, tmp_path_factory):
    with assemble(lab, tmp_path_factory.mktemp("campaign")) as fleet:
        yield fleet


def patch_server(fleet, patch):
    """Starts the server again with the patch, and gives it all the work."""
    server, worker = fleet.server.services.values()
    worker.close()
    program = f"{patch}\nfrom palisade.cli import main; main()"
    server.argv[: server.argv.index("serve")] = sys.executable, "-c", program
    with server.killed():
        pass


def agent_with(function, body, folder):
    """Linked as the real one is, but with another body for one function."""
    source, agent = folder / "mutant.c", folder / "palisade-agent"
    source.write_text(f"long __wrap_{function}(void) {{ {body} }}")
    commands = ["ninja", "-t", "commands", "palisade-agent"]
    link = shlex.split(subprocess.check_output(commands, cwd=BUILD, text=True).splitlines()[-1])
    link[link.index("-o") + 1] = agent
    subprocess.run([*link, source, f"-Wl,--wrap={function}"], cwd=BUILD, check=True)
    return agent


def test_the_fleet_weathers_a_fault_of_each_kind(fleet):
    kinds = [name for name, kind in KINDS.items() if kind.possible(fleet.lab)]
    report = Campaign(fleet, 1).wage(len(kinds))
    assert report.breaches == {}
    assert report.faults == dict.fromkeys(kinds, 1)


def test_an_agent_that_ignores_its_seal_is_caught_leaking(fleet, tmp_path, monkeypatch):
    def empty_a_state_file():
        return Campaign(fleet, EMPTYING_SEED, ["truncated state"]).wage(1).breaches

    assert empty_a_state_file() == {}
    mutant = fleet.lab.install(agent_with("seal_read", "return 0;", tmp_path))
    for gateway in fleet.net.gateways.values():
        monkeypatch.setattr(gateway.agent, "argv", [mutant, *gateway.agent.argv[1:]])
    assert NO_CLEARTEXT in empty_a_state_file()


def test_a_server_that_switches_row_by_row_is_caught_at_half_a_policy(fleet):
    """The half may lack a protect rule, and then a leak ends the campaign first."""
    patch_server(fleet, SPLIT_SWITCH)
    campaigns = (Campaign(fleet, seed, ["partition from the sites"]) for seed in range(1, 5))
    assert any(NO_HALVES in campaign.wage(40).breaches for campaign in campaigns)


def test_a_server_that_does_not_confirm_is_caught_losing_a_change(fleet):
    patch_server(fleet, NO_CONFIRMATION)
    assert NO_LOSS in Campaign(fleet, 1, ["reboot"]).wage(1).breaches
