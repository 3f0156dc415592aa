"""A lab leaves nothing behind, however it ends, and touches neither the host nor another lab."""

import contextlib
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from palisade_lab import Lab, LabError, eventually, sites

USER_OF_A_LAB = """
import sys
from palisade_lab import Lab, sites

with Lab(ipsec=False, kernel=sys.argv[1] or None) as lab:
    with sites(lab, "paris", plain=["paris"]) as net:
        net["paris"].start("idler", ["sleep", "600"])
        net["paris"].run("iptables-legacy -t mangle -N LAB-WAS-HERE")
        print("ready", flush=True)
        raise RuntimeError(input())
"""


def descendants(pid):
    children = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):  # a thread that has ended
            children += map(int, listing.read_text().split())
    return children + [each for child in children for each in descendants(child)]


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def host_state():
    commands = ["ip -brief link", "ip route show table all", "findmnt --list", "ip netns"]
    state = [subprocess.run(each.split(), capture_output=True).stdout for each in commands]
    return [*state, Path("/proc/sys/net/ipv4/ip_forward").read_text()]


def fail(process):
    process.stdin.write("on purpose\n")
    process.stdin.flush()


def interrupt(process):
    process.send_signal(signal.SIGINT)


def kill(process):
    process.kill()


@pytest.mark.parametrize(
    ("kernel", "end"), [("", fail), ("", interrupt), ("", kill), ("guest", kill)]
)
def test_nothing_outlives_the_lab(kernel, end, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    before = host_state()
    command = [sys.executable, "-c", USER_OF_A_LAB, kernel]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        # A background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as user:
        assert user.stdout.readline() == "ready\n"
        processes = descendants(user.pid)
        assert any(map(alive, processes))
        assert host_state() == before
        end(user)
        assert user.wait(60) != 0
    eventually(lambda: not any(map(alive, processes)), "the lab's processes to end")
    assert host_state() == before
    assert not list(tmp_path.iterdir())


def test_two_labs_with_the_same_addresses_do_not_meet(lab):
    with (
        Lab(ipsec=False) as other,
        sites(lab, "paris", plain=["paris"]) as first,
        sites(other, "paris", plain=["paris"]) as second,
    ):
        first["paris"].run("iptables-legacy -P FORWARD DROP")
        assert first.verdict("10.1.0.5", "203.0.113.1", "icmp") == "dropped"
        assert second.verdict("10.1.0.5", "203.0.113.1", "icmp") == "clear"


def test_a_lab_that_has_died_says_so():
    with Lab(ipsec=False) as lab:
        lab.process.kill()
        with pytest.raises(LabError, match="controller has ended"):
            eventually(lambda: lab.call(int), "the controller to end")
