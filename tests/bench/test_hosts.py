"""`palisade bench --between`, against sshd on two nodes of the lab."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from palisade.cli import main
from palisade_bench import remote
from palisade_bench.filter_kinds import KINDS
from palisade_bench.server import Server
from palisade_lab import eventually, rows, sites

SSHD = (
    "/usr/sbin/sshd -D -e -f /dev/null -h /run/host-key -o StrictModes=no"
    " -o AuthorizedKeysFile=/run/authorized -o PidFile=none -o SetEnv=HOME=/run"
)


def namespace_of(node):
    """A path to its network namespace, among the descriptors of the lab's controller."""
    pid = node.lab.process.pid
    controller = Path(f"/proc/{pid}/task/{pid}/children").read_text().strip()
    wanted = node.run("readlink /proc/self/ns/net").strip()
    descriptors = Path(f"/proc/{controller}/fd").iterdir()
    return next(each for each in descriptors if os.path.realpath(each).endswith(wanted))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("hosts")


@pytest.fixture(scope="module")
def net(lab, folder):
    """Every connection that ssh makes starts at the lab's router."""
    key = folder / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    public = key.with_suffix(".pub").read_text()
    (folder / "known").write_text(f"* {public}")
    with sites(lab, "paris", "oslo") as net:
        for gateway in net.gateways.values():
            gateway.write("/run/host-key", key.read_text())
            gateway.write("/run/authorized", public)
            gateway.run(["sh", "-c", "chmod 600 /run/host-key; mkdir /run/sshd"])
            sshd = gateway.start("sshd", SSHD.split())
            eventually(lambda sshd=sshd: "listening" in sshd.log(), "sshd")
        (folder / "config").write_text(
            "Host paris\nHostName 192.0.2.1\nHost oslo\nHostName 192.0.2.2\n"
            "Host silent\nHostName 192.0.2.254\n"
            f"Host *\nUser root\nIdentityFile {key}\nUserKnownHostsFile {folder}/known\n"
            "KexAlgorithms curve25519-sha256\n"
            f"ProxyCommand nsenter --net={namespace_of(net.nodes['internet'])} busybox nc %h %p\n"
        )
        Server(folder, *net.gateways.values())
        yield net


def bench(folder, words):
    options = ["--ssh-config", folder / "config", "--output", folder / "out.json"]
    options += ["--rounds", 1, "--seconds", 0.01, "--filters", 1, "--tool", "iperf3"]
    environment = {"PALISADE_DATA_DIR": str(folder), "PALISADE_DATABASE_URL": None}
    return CliRunner().invoke(main, ["bench", *map(str, options), *words.split()], env=environment)


def state(gateway):
    firewall = gateway.run("nft list ruleset")
    return (
        gateway.snmp.get("palisadeDigest.0"),
        gateway.snmp.get("palisadeIngressState.0"),
        "bench" in firewall,
        gateway.run("ss -Hltn sport = :5201"),
    )


def test_two_hosts_are_measured_and_left_as_they_were(net, folder, monkeypatch):
    monkeypatch.setattr(remote, "KINDS", KINDS[:1])
    before = [state(gateway) for gateway in net.gateways.values()]
    run = bench(
        folder, "--between paris oslo --enrolled paris oslo --only path --only host-filters"
    )
    assert run.exit_code == 0, run.output
    assert [state(gateway) for gateway in net.gateways.values()] == before

    found = json.loads((folder / "out.json").read_text())
    path, _ = found["results"]
    assert path["tool"] == "iperf3"
    assert [each["name"] for each in path["machines"]] == ["paris", "oslo"]
    rates = {each["key"] for each in found["measures"] if each["unit"] == "Mbit/s"}
    walls = (f"filters.classifier.rate.{each}.1" for each in ("palisade", "iptables", "nftables"))
    assert rates == {"path.there", "path.back", "filters.none", *walls}


def test_a_gateway_in_service_or_in_another_run_is_not_touched(net, folder):
    oslo = net["oslo"]
    oslo.snmp.create(rows.bind(rows.group("own", rows.rule("all", rows.TRUE, rows.ACCEPT))))
    serial = oslo.snmp.get("palisadeChangeSerial.0")
    run = bench(folder, "--between paris oslo --enrolled paris oslo --only host-filters")
    assert run.exit_code == 1
    assert 'gateway "oslo" enforces a policy' in run.stderr
    assert oslo.snmp.get("palisadeChangeSerial.0") == serial
    oslo.snmp.clear()

    oslo.run("nft add table ip palisade-bench")
    assert "oslo has a chain" in bench(folder, "--between paris oslo --only host-filters").stderr
    oslo.run("nft delete table ip palisade-bench")


@pytest.mark.parametrize(
    ("hosts", "words"),
    [
        ("paris=192.0.2.254 oslo", 'paris has no IPv4 address "192.0.2.254"'),
        ("paris root@paris", "both hosts are 192.0.2.1"),
        ("silent oslo", "cannot reach silent"),
    ],
)
def test_traffic_goes_only_between_the_two_hosts_own_addresses(net, folder, hosts, words):
    run = bench(folder, f"--between {hosts}")
    assert run.exit_code == 1
    assert words in run.stderr
