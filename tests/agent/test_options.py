"""The command line, and the file that --config names."""

import re
import subprocess

import pytest

from palisade_lab.base import CHECKOUT


def run(agent, *arguments):
    """With --version the agent reads its options, and then starts nothing."""
    return subprocess.run([agent, "--version", *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("command", [[], ["setup"]])
def test_the_manual_has_every_option(agent, command):
    usage = subprocess.run([agent, *command, "--help"], capture_output=True, text=True, check=True)
    options = set(re.findall(r"--[a-z-]+", usage.stdout)) - {"--help", "--version"}
    assert len(options) > 5
    assert options <= set(re.findall(r"--[a-z-]+", (CHECKOUT / "docs/agent.md").read_text()))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--colour"], "there is no option --colour"),
        (["--agentx"], "--agentx needs a value"),
        (["start"], '"start" is not an option'),
        (["--state-dir="], "--state-dir: is empty"),
        (["--backend=pf"], "Use auto, "),
        (["--manager=192.0.2.0/33"], "Write it like 192.0.2.0/24"),
        (["--snmp-port=65536"], "from 1 to 65535"),
        (["--mark-mask=0xf0f0"], "one run of at least 7 bits"),
        (["--config=/nonexistent"], "/nonexistent"),
    ],
)
def test_a_bad_argument_is_named(agent, arguments, words):
    done = run(agent, *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"# ours\n\nmanager 192.0.2.1\n", ':3: there is no "="'),
        (b"backend = auto\r\ncolour = red\r\n", ':2: there is no option "colour"'),
        (b"snmp-port = many\n", ':1: snmp-port: "many" is no port'),
        (b"version = 2\n", ":1: this agent reads version 1"),
        ("backend = auto\n".encode("utf-16"), ": this is not plain text. Save it as UTF-8"),
    ],
)
def test_a_bad_file_is_refused_at_its_line(agent, tmp_path, content, words):
    (path := tmp_path / "agent.conf").write_bytes(content)
    done = run(agent, "--config", path)
    assert done.returncode == 2
    assert f"{path}{words}" in done.stderr


def test_the_file_takes_effect_and_the_command_line_wins(site):
    paris = site["paris"]
    paris.write(
        "/run/agent.conf",
        "\ufeff# As Notepad saves it.\r\n"
        "version =\u00a01\r\n"
        "\tMark-Mask=0x00fff000  # clear of the router's bits\r\n"
        'manager = "203.0.113.0/24"\r\n'
        "snmp-port = 161\r\n"
        "snmp-port = 1161",
    )
    paris.agent.argv += ["--config", "/run/agent.conf"]
    paris.agent.restart()
    assert paris.snmp.get("palisadeMarkMask.0") == 0x00FFF000
    exemptions = str(paris.snmp.walk("palisadeExemptionDescription").values())
    for each in "203.0.113.0/24", "198.18.0.1", "1161":
        assert each in exemptions

    paris.agent.argv[1:1] = ["--mark-mask", "0xffff0000"]
    paris.agent.restart()
    assert paris.snmp.get("palisadeMarkMask.0") == 0xFFFF0000
