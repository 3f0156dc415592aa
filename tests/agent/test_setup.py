"""`palisade-agent setup`, on copies of Debian's files, with the real snmpd and CLI."""

import os
import pty
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from palisade_lab import Daemon, LabError, SnmpError, eventually
from palisade_lab.gateway import AGENTX, MANAGER
from palisade_lab.rows import ACCEPT, TRUE, bind, group, rule
from palisade_lab.snmp import Snmp, Typed

# The directives of Debian 12's snmpd.conf, which only root can read.
STOCK = """\
sysLocation    Sitting on the Dock of the Bay
sysContact     Me <me@example.org>
sysServices    72
master  agentx
agentaddress  127.0.0.1,[::1]
view   systemonly  included   .1.3.6.1.2.1.1
view   systemonly  included   .1.3.6.1.2.1.25.1
rocommunity  public default -V systemonly
rocommunity6 public default -V systemonly
rouser authPrivUser authpriv -V systemonly
includeDir {directory}/snmpd.conf.d
"""
GOOD_CHARON = "charon {\n    install_routes = no\n}\n"
SYS_CONTACT, SYS_NAME = ".1.3.6.1.2.1.1.4.0", ".1.3.6.1.2.1.1.5.0"
PASSPHRASES = {"PALISADE_AUTH_PASS": "one \"odd' # phrase", "PALISADE_PRIV_PASS": "and\\another é"}


def places(etc, state):
    files = {"snmpd-conf": f"{etc}/snmpd.conf", "strongswan-conf": f"{etc}/strongswan.conf"}
    return [f"--{name}={path}" for name, path in (files | {"snmpd-state": state}).items()]


class Debian:
    """A gateway whose snmpd starts from Debian's configuration, and runs as Debian's user."""

    etc, state = "/run/disk/etc", "/run/disk/lib"

    def __init__(self, gateway):
        self.gateway = gateway
        gateway.snmpd.stop()
        self.stock = STOCK.format(directory=self.etc)
        gateway.write(f"{self.etc}/snmpd.conf", self.stock)
        gateway.write(f"{self.etc}/snmpd.conf.d/socket.conf", f"agentXSocket {AGENTX}\n")
        gateway.write(f"{self.etc}/strongswan.conf", GOOD_CHARON)
        gateway.run("chmod 755 /run /run/disk")  # the node's own
        gateway.run(f"install -d -o Debian-snmp -g Debian-snmp {self.state}")
        self.snmpd = Daemon(
            gateway,
            "snmpd",
            shlex.split("snmpd -f -Le -u Debian-snmp -g Debian-snmp -I -smux"),
            {
                "MIBS": "",
                "SNMPCONFPATH": f"{self.etc}:{self.state}",
                "SNMP_PERSISTENT_DIR": self.state,
            },
            ready=lambda: gateway.machine.listens(AGENTX),
        )

    def setup(self, *arguments, **environment):
        settings = [f"{name}={value}" for name, value in environment.items()]
        command = [self.gateway.lab.agent, "setup", *places(self.etc, self.state), *arguments]
        return self.gateway.run(["env", *settings, *command])

    def manager(self, auth_pass, priv_pass):
        snmp = Snmp(self.gateway.endpoint, "palisade", auth_pass, priv_pass)
        eventually(lambda: snmp.serves(".1.3.6.1.2.1.153.1.7.1.0"), "the agent to be reachable")
        return snmp


@pytest.fixture
def debian(site):
    return Debian(site["paris"])


def by_community(node, address):
    command = f"snmpget -m '' -v2c -c public -r0 -t0.5 {address} {SYS_CONTACT}"
    return "me@example.org" in node.run(command, check=False)


def test_the_printed_line_enrols_a_gateway_with_debians_configuration(site, debian, tmp_path):
    paris = debian.gateway
    output = debian.setup("--name", "paris")
    assert f"palisade-agent --agentx {AGENTX} --snmpd-state {debian.state}\n" in output
    assert "systemctl restart snmpd" in output
    debian.snmpd.start()
    passphrases = dict(re.findall(r"(PALISADE_\w+)=(\w+)", output))
    snmp = debian.manager(*passphrases.values())

    # The relay stands in for the address, which only the lab can reach.
    (line,) = re.findall(r"^ +(palisade gateway add .*)", output, re.MULTILINE)
    assert line == f"palisade gateway add paris {paris.address} --user palisade"
    program, *arguments = shlex.split(line.replace(paris.address, paris.endpoint))
    environment = passphrases | {"PALISADE_DATA_DIR": str(tmp_path)}
    subprocess.run(
        [Path(sys.executable).with_name(program), *arguments], env=environment, check=True
    )
    assert "STRING" in site.nodes["internet"].run(
        ["snmpget", *snmp.options, paris.address, "palisadeVersion.0"]
    )

    assert by_community(paris, "127.0.0.1")
    assert by_community(paris, "udp6:[::1]")
    assert not by_community(site.nodes["internet"], paris.address)

    # snmpd itself would allow a SET of sysName, unlike sysContact, which its file fixes.
    for name in SYS_CONTACT, SYS_NAME:
        with pytest.raises(SnmpError, match="noAccess"):
            snmp.set({name: Typed("s", "mine")})
    snmp.create(bind(group("main", rule("all", TRUE, ACCEPT))))
    assert snmp.get("palisadeIngressState.0") == "managed"
    for passphrase in passphrases.values():
        assert passphrase not in paris.run(f"grep -r '' {debian.etc} {debian.state}")
    keys = paris.run(f"stat -c '%a %U' {debian.state}/snmpd.local.conf")
    assert keys == "600 Debian-snmp\n"


def test_new_passphrases_replace_the_old_and_traps_reach_the_sink(site, debian):
    paris, manager = debian.gateway, site.nodes["manager"]
    first = re.findall(r"PALISADE_\w+=(\w+)", debian.setup("--address", paris.management_address))
    debian.snmpd.start()
    old = debian.manager(*first)
    debian.snmpd.stop()

    output = debian.setup("--trap-sink", MANAGER, **PASSPHRASES)
    assert f" {paris.management_address} --user" in output
    assert "PALISADE_AUTH_PASS" not in output
    saved = paris.read(f"{debian.state}/snmpd.conf")
    assert "usmUser" in saved  # the old keys, which must not win
    (engine,) = re.findall(r"^oldEngineID (\w+)", saved, re.MULTILINE)
    user = paris.run(f"grep createUser {debian.state}/snmpd.local.conf")
    manager.write(
        "/run/snmptrapd.conf",
        user.replace("createUser", f"createUser -e {engine}") + "authUser log palisade priv\n",
    )
    receiver = "env SNMP_PERSISTENT_DIR=/run/snmp snmptrapd -f -Le -On -m '' -C -c"
    traps = manager.start("snmptrapd", [*shlex.split(receiver), "/run/snmptrapd.conf"])
    eventually(lambda: "NET-SNMP version" in traps.log(), "snmptrapd to listen")

    debian.snmpd.start()
    debian.manager(*PASSPHRASES.values())
    with pytest.raises(LabError, match="Authentication failure"):
        old.get("palisadeVersion.0")
    eventually(lambda: ".1.3.6.1.6.3.1.1.5.1" in traps.log(), "coldStart to arrive")
    assert f"{paris.address}:161" not in paris.run("ss -Hlun")


class Files:
    """The command alone, on files of the test's own."""

    def __init__(self, directory, agent):
        self.directory = directory
        self.command = [agent, "setup", *places(directory, directory)]
        self.conf, self.keys = directory / "snmpd.conf", directory / "snmpd.local.conf"
        self.charon = directory / "strongswan.conf"
        self.conf.write_text(STOCK.format(directory=directory))
        self.charon.write_text(GOOD_CHARON)

    def setup(self, *arguments, status=0, stdin=subprocess.DEVNULL, **environment):
        done = subprocess.run(
            [*self.command, *arguments],
            env=environment,
            stdin=stdin,
            capture_output=True,
            text=True,
            start_new_session=True,
        )
        assert done.returncode == status, done.stderr
        return done

    def contents(self):
        return {path: path.read_text() for path in self.directory.rglob("*") if path.is_file()}

    def directives(self, token):
        return re.findall(rf"^{token} +(.*)", self.conf.read_text(), re.MULTILINE)


@pytest.fixture
def files(tmp_path, agent):
    return Files(tmp_path, agent)


def test_a_second_run_changes_nothing(files):
    files.conf.chmod(0o640)
    before = files.conf.read_text().splitlines()
    files.setup("--trap-sink", "[2001:db8::9]:1162")
    assert all(line in files.conf.read_text() for line in before)
    assert files.conf.stat().st_mode & 0o777 == 0o640

    files.conf.write_text(files.conf.read_text() + "sysName added later\n")
    written = files.contents()
    output = files.setup().stdout
    assert files.contents() == written
    assert "PASS" not in output
    assert "restart" not in output
    assert files.directives("trapsess")[0].endswith(" udp6:[2001:db8::9]:1162")


@pytest.mark.parametrize(
    ("before", "arguments", "after", "printed"),
    [
        ([], [], [], None),
        (["udp:192.0.2.7:1161"], [], ["udp:192.0.2.7:1161"], "192.0.2.7:1161"),
        (["udp6:[2001:db8::7]:1161"], [], ["udp6:[2001:db8::7]:1161"], "'[2001:db8::7]:1161'"),
        (
            ["localhost:1161,tcp:127.0.0.1:161", "127.0.0.2:1161"],
            [],
            ["udp:1161,tcp:127.0.0.1:161"],
            None,
        ),
        (["tcp:161"], [], ["tcp:161,udp:161"], None),
        (["1161"], ["--address=192.0.2.7"], ["1161"], "192.0.2.7:1161"),
        (["127.0.0.1"], ["--address=192.0.2.7"], ["127.0.0.1,udp:192.0.2.7:161"], "192.0.2.7"),
        ([], ["--address=2001:db8::7"], ["udp:161,udp6:[2001:db8::7]:161"], "2001:db8::7"),
    ],
)
def test_snmpd_is_opened_no_further_than_needed(files, before, arguments, after, printed):
    files.conf.write_text("".join(f"agentaddress {each}\n" for each in before))
    for _ in range(2):
        output = files.setup("--name=gw", *arguments).stdout
        assert files.directives("agentaddress") == after
        assert printed is None or f"add gw {printed} --user" in output


def test_communities_in_included_files_stay_with_loopback(files):
    included = files.directory / "snmpd.conf.d/more.conf"
    included.parent.mkdir()
    included.write_text(
        "rwcommunity a\nrocommunity b 10.0.0.0/8\ncom2sec c default d\n"
        'rwcommunity e 0.0.0.0/0\nrwcommunity6 f ::/0\nrwcommunity g "default"\n'
        "com2sec h 0.0.0.0/0.0.0.0 i\n"
    )
    assert f"{included}:3: " in files.setup().stderr
    assert [line for line in included.read_text().splitlines() if line[0] != "#"] == [
        "rwcommunity a 127.0.0.0/8",
        "rocommunity b 10.0.0.0/8",
        "com2sec c 127.0.0.0/8 d",
        "rwcommunity e 127.0.0.0/8",
        "rwcommunity6 f ::1",
        "rwcommunity g 127.0.0.0/8",
        "com2sec h 127.0.0.0/8 i",
    ]


def test_typed_passphrases_give_the_same_keys(files):
    files.setup(**PASSPHRASES)
    keys = files.keys.read_text()
    files.keys.unlink()
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        files.command, env={}, stdin=terminal, stderr=subprocess.PIPE, start_new_session=True
    ) as process:
        for passphrase in PASSPHRASES.values():
            prompt = b""
            while not prompt.endswith(b": "):
                letter = process.stderr.read(1)
                assert letter
                prompt += letter
            os.write(keyboard, passphrase.encode() + b"\n")
        process.communicate()
    os.close(keyboard)
    os.close(terminal)
    assert files.keys.read_text() == keys


@pytest.mark.parametrize(
    ("line", "arguments", "environment", "status", "words"),
    [
        ("rwuser palisade priv", [], {}, 1, "snmpd.conf:12: this rwuser line already names"),
        ("# BEGIN palisade-agent setup", [], {}, 1, "snmpd.conf:12: this block has no end"),
        ("", [], PASSPHRASES | {"PALISADE_PRIV_PASS": "short"}, 1, "PRIV_PASS is too short"),
        ("", [], {"PALISADE_AUTH_PASS": "long enough"}, 1, "PRIV_PASS is not set"),
        ("", ["--snmpd-state=/nonexistent"], {}, 1, "/nonexistent: No such file"),
        ("", ["--user", "a\nrwcommunity b"], {}, 2, "is no name for snmpd"),
        ("", ["--trap-sink", "192.0.2.9:0"], {}, 2, "Write it like 192.0.2.9"),
        ("", ["--address", "192.0.2.0/24"], {}, 2, "Write it like 192.0.2.1"),
    ],
)
def test_a_refusal_writes_nothing(files, line, arguments, environment, status, words):
    files.conf.write_text(f"{files.conf.read_text()}{line}\n")
    before = files.contents()
    assert words in files.setup(*arguments, status=status, **environment).stderr
    assert files.contents() == before


def test_a_link_in_snmpds_directory_is_not_followed(files):
    files.keys.symlink_to(files.charon)
    assert "in the place of the link" in files.setup(status=1).stderr
    assert files.keys.is_symlink()


def warnings(files):
    return re.findall(r"warning: (.*)", files.setup().stderr.replace(f"{files.directory}/", ""))


def test_debians_charon_needs_two_changes(files):
    shutil.copy("/etc/strongswan.conf", files.charon)
    shutil.copytree("/etc/strongswan.d", files.directory / "strongswan.d")
    routes, connmark = warnings(files)
    assert re.match(
        r'strongswan.conf: charon.install_routes is yes .* "install_routes = no"', routes
    )
    assert re.match(r'strongswan.d/charon/connmark.conf:\d+: .* "load = no"', connmark)

    mended = "charon { install_routes = no\n plugins { connmark { load = no } } }\n"
    files.charon.write_text(files.charon.read_text() + mended)
    assert warnings(files) == []


def test_each_fault_of_charon_has_its_place(files):
    (files.directory / "ports.conf").write_text('# port = 500\nport = "1500" # moved\n')
    files.charon.write_text(
        "charon {\n"
        "    install_routes = FALSE\n"
        "    load = openssl pem x509 kernel-netlink! socket-default kernel-libipsec\n"
        "    include port*.conf\n"
        "    reuse_ikesa = no\n"
        "    reuse_ikesa =\n"
        "    plugins { vici { socket = unix:///run/other.vici } }\n"
        "}\n"
    )
    assert [warning.partition(",")[0] for warning in warnings(files)] == [
        "ports.conf:2: charon.port is 1500",
        "strongswan.conf:3: charon.load lacks the plugin vici",
        "strongswan.conf:3: charon.load has the plugin kernel-libipsec",
    ]
    assert "palisade-agent --vici /run/other.vici " in files.setup().stdout
    files.charon.write_text("charon {\n")
    assert warnings(files) == ["strongswan.conf: its braces do not pair up. Mend them."]
