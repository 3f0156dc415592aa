"""The packages as a stranger gets them: a server outside the checkout, and systemd on Debian."""

import re
import shutil
import subprocess

import pytest

from palisade_lab import Flow, eventually
from palisade_lab.base import CHECKOUT

pytestmark = pytest.mark.timeout(900)  # the first run on a machine downloads a Debian system

PASSPHRASES = {"PALISADE_AUTH_PASS": "one long phrase", "PALISADE_PRIV_PASS": "another phrase"}
POLICY = """
version: 1
gateways:
  paris: {{address: 192.0.2.1, networks: [10.1.0.0/24]}}
peers:
  partner: {{address: 192.0.2.9, networks: [203.0.113.0/24]}}
protections:
  strong: {{}}
policies:
  edge:
    gateways: [paris]
    defences: {{normalize: {{lengths: true, clear_df: true}}}}
    rules:
      - {{name: secret, from: paris, to: partner, service: tcp/22, action: protect, with: strong}}
      - {{name: web, from: paris, service: [tcp/22, tcp/{port}], action: accept}}
"""
NETWORK_UNIT = """
[Unit]
DefaultDependencies=no
Wants=network-pre.target
After=network-pre.target
[Service]
Type=oneshot
ExecStart=sh -c 'nft list tables >/run/tables-at-network-start'
[Install]
WantedBy=sysinit.target
"""
FOREIGN_TABLE = """
nft 'add table ip theirs; add chain ip theirs hop { type filter hook forward priority 0; }'
nft add rule ip theirs hop tcp dport 23 drop
"""


@pytest.fixture
def paris(site):
    """The lab's gateway, without the lab's daemons."""
    site["paris"].agent.stop()
    site["paris"].snmpd.stop()
    return site["paris"]


def open_ports(site):
    ports = 22, 23, 80, 443
    return [n for n in ports if site.verdict("10.1.0.5", "203.0.113.9", f"tcp/{n}") == "clear"]


def enrol(server, gateway, passphrases):
    def added():
        try:
            server.run(
                "palisade",
                *("gateway", "add", "paris", gateway.endpoint, "--user", "palisade"),
                **passphrases,
            )
        except AssertionError as error:
            print(error)
            return False
        return True

    shutil.rmtree(server.directory / "data", ignore_errors=True)
    eventually(added, "the agent to reach snmpd", timeout=60)


def deploy(server, port):
    (server.directory / "policy.yaml").write_text(POLICY.format(port=port))
    server.run("palisade", "apply", "policy.yaml", "--yes")


def test_the_package_from_installation_to_purge(debian, server, site, paris):
    units = debian.files / "etc/systemd/system"
    units.mkdir(parents=True)
    (units / "stand-in-network.service").write_text(NETWORK_UNIT)

    with debian.running(paris, "--boot") as system:
        system.await_boot()
        system.run("systemctl enable stand-in-network; dpkg --install /dist/*-1_*.deb")
        assert open_ports(site) == [22, 23, 80, 443], "installing cuts nothing off"
        exports = " ".join(f"{name}='{value}'" for name, value in PASSPHRASES.items())
        advice = system.run(f"{exports} palisade-agent setup; systemctl restart snmpd")
        assert "runs as palisade-agent.service" in advice
        enrol(server, paris, PASSPHRASES)
        deploy(server, 80)
        assert open_ports(site) == [80]
        assert '"ike_daemon": true' in server.run("palisade", "status", "--json")
        eventually(lambda: "203.0.113.0/24" in system.run("swanctl --list-conns"), "a connection")
        name = system.run("snmptranslate -M /usr/share/palisade/mibs -m ALL -On -IR palisadeDigest")
        assert name.startswith(".1.3.6.1.4.1.8072.9999.4807.")

    for masked, expected in (["-early", ""], [22, 23, 80, 443]), ([""], [80]):
        paris.reboot(start=False)
        masks = [f"systemd.mask=palisade-agent{suffix}.service" for suffix in masked]
        with debian.running(paris, "--boot", "--", *masks) as system:
            system.await_boot()
            early = "palisade" in system.run("cat /run/tables-at-network-start")
            assert (early, open_ports(site)) == (expected == [80], expected)

    with debian.running(paris, "--boot") as system:
        system.await_boot()
        agent = "systemctl show --property=MainPID palisade-agent"
        before = system.run(agent)
        system.run("echo 'manager = 198.18.0.1' >>/etc/palisade-agent.conf")
        with site.stream(Flow("10.1.0.5", "203.0.113.9", "udp/22")) as forbidden:
            system.run("dpkg --install /dist/*-2_*.deb")
            eventually(lambda: forbidden.counts().sent, "packets during the upgrade")
            assert forbidden.counts().delivered == 0
        assert system.run(agent) not in (before, "MainPID=0\n")
        assert "198.18.0.1" in system.run("cat /etc/palisade-agent.conf")
        eventually(lambda: "in sync" in server.run("palisade", "status"), "the new agent")
        assert system.run("systemctl list-units --failed --no-legend 'palisade*'") == ""

        system.run(FOREIGN_TABLE + "dpkg --remove palisade-agent")
        assert open_ports(site) == [22, 80, 443]
        assert system.run("nft list tables") == "table ip theirs\n"
        system.run("test -e /var/lib/palisade-agent/state.db; dpkg --purge palisade-agent")
        assert system.run("find /etc /var/lib -name '*palisade*' -o -name state.db") == ""
        settings = system.run("cat /etc/snmp/snmpd.conf")
        assert ("sysLocation" in settings, "BEGIN palisade" in settings) == (True, False)


def test_the_images_scripts_and_an_installation_from_git(debian, server, site, paris, tmp_path):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    repository = [*git, f"--git-dir={tmp_path}/palisade.git", f"--work-tree={CHECKOUT}"]
    for command in ["init"], ["add", "--all"], ["commit", "--message=The working tree"]:
        subprocess.run([*repository, *command], check=True, capture_output=True)
    server.run("pip", "uninstall", "--yes", "palisade")
    server.install(f"git+file://{tmp_path}/palisade.git")

    debian.chroot("sh", "-c", "/docker/install-gateway.sh /dist/*-1_*.deb")
    with debian.running(paris, "/docker/run-gateway.sh") as container:
        shown = eventually(
            lambda: re.findall(r"(PALISADE_\w+_PASS)=(\S+)", container.log()), "passphrases"
        )
        enrol(server, paris, dict(shown))
        assert open_ports(site) == [22, 23, 80, 443]
        deploy(server, 443)
        assert open_ports(site) == [443]
        assert "uptime" in container.run("swanctl --stats")


def test_the_wheel_holds_every_file_of_the_console_and_the_store(server):
    (installed,) = server.directory.glob("venv/lib/*/site-packages")
    for package in CHECKOUT / "console/palisade_console", CHECKOUT / "db/palisade_db":
        files = [path for path in package.rglob("*.*") if "__pycache__" not in path.parts]
        missing = [f for f in files if not (installed / f.relative_to(package.parent)).exists()]
        assert (len(files) > 10, missing) == (True, [])
