"""`palisade doctor` names each fault of a real gateway."""

import json
import subprocess
import time
from contextlib import closing

import pytest

from palisade.services import Services, doctor
from palisade_lab import eventually
from palisade_lab.gateway import SNMPD_CONF

from ..server.support import compile_, policy, rule
from .support import COMMAND, PARIS

OURS, SPD = ".1.3.6.1.4.1.8072.9999.4807", ".1.3.6.1.2.1.153"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr("palisade.snmp.agent.PATIENCE", (0.5, 0.5))


def examine(palisade, status=0):
    report = json.loads(palisade("doctor", "paris", "--json", status=status).stdout)
    return {check["subject"]: (check["health"], check["finding"]) for check in report["checks"]}


def failures(palisade):
    found = examine(palisade, status=1)
    return {name: finding for name, (health, finding) in found.items() if health == "failed"}


def reconfigure(gateway, old, new):
    gateway.write(SNMPD_CONF, gateway.read(SNMPD_CONF).replace(old, new))
    gateway.snmpd.restart()
    gateway.agent.restart()


def test_the_host_is_examined_and_left_as_it_was(palisade, paris, monkeypatch):
    serial = paris.snmp.get("palisadeChangeSerial.0")
    found = examine(palisade)
    well = "reachability", "credentials", "view", "AgentX", "forwarding", "managers", "clock"
    assert [found[name][0] for name in well] == ["ok"] * len(well)
    assert found["charon"][0] == "warning"
    has_esp = paris.snmp.table("palisadeCapabilityTable")["4.3.101.115.112"]
    assert (found["kernel"][0] == "ok") == (has_esp["palisadeCapabilityAvailable"] == "true")
    assert paris.snmp.get("palisadeChangeSerial.0") == serial

    paris.write("/proc/sys/net/ipv6/conf/all/forwarding", "0")
    assert examine(palisade)["forwarding"] == ("ok", "on for IPv4 only.")
    paris.write("/proc/sys/net/ipv4/ip_forward", "0")
    assert "net.ipv4.ip_forward = 1" in palisade("doctor", "paris").stdout

    real = time.time
    monkeypatch.setattr("time.time", lambda: real() + 4000)
    assert "s behind this server's" in failures(palisade)["clock"]


def test_only_a_negotiated_tunnel_needs_charon(palisade, paris):
    rules = [rule("db", "protect", "paris", "partner")]
    peers = {"partner": {"address": "192.0.2.9", "networks": ["10.9.0.0/24"]}}
    static = {"peers": peers, "protections": {"strong": {"auth": "static", "esp": "aes256-sha256"}}}
    assert "IKE daemon" not in palisade("plan", palisade.file(rules, **static)).stderr
    manifest = compile_(policy(rules, PARIS, **static), "paris").manifest
    with closing(Services.open(palisade.environ)) as services:  # this kernel may have no ESP
        checks = doctor.examine(services.store.gateways()["paris"], manifest).checks
    assert [check.health for check in checks if check.subject == "charon"] == ["warning"]

    assert "IKE daemon" in palisade.apply(rules, peers=peers)["paris"]["warning"]
    assert "no tunnel can be negotiated" in failures(palisade)["charon"]


def test_each_layer_that_fails_is_named(palisade, paris):
    paris.agent.stop()
    assert failures(palisade).keys() == {"AgentX"}
    paris.agent.start()

    narrow = f"view most included .1\nview most excluded {SPD}\nview all included .1\n"
    grant = narrow + "group users usm palisade\naccess users '' usm priv exact {} {} none"
    reconfigure(paris, "rwuser palisade priv", grant.format("all", "most"))
    assert failures(palisade) == {"view": f"the user may not write {SPD[1:]}."}

    paris.write(SNMPD_CONF, paris.read(SNMPD_CONF).replace(SPD, OURS))
    paris.agent.stop()
    paris.write(SNMPD_CONF, paris.read(SNMPD_CONF).replace("all most none", "most all none"))
    paris.snmpd.restart()
    paris.agent.start(wait=False)
    eventually(lambda: "view" in failures(palisade), "the agent to connect")
    assert failures(palisade) == {"view": "the user may write, but not read."}

    paris.write(SNMPD_CONF, paris.read(SNMPD_CONF).replace(paris.auth_pass, "another phrase"))
    paris.snmpd.stop()
    paris.write("/run/disk/snmp/snmpd.conf", "engineBoots 50\n")
    paris.snmpd.start()
    assert failures(palisade).keys() == {"credentials"}

    paris.snmpd.stop()
    assert examine(palisade, status=1).keys() == {"reachability"}


def test_a_shell_completes_commands_and_gateways(palisade, paris):
    script = palisade("completion", "bash").stdout
    for words, expected in ("doc", "doctor"), ("doctor p", "paris"), ("doctor x", ""):
        request = f"COMP_WORDS=(palisade {words}); COMP_CWORD={len(words.split())}"
        answer = f'_palisade_completion {COMMAND}; echo "${{COMPREPLY[*]}}"'
        shell = ["bash", "-c", f"{script}\n{request}; {answer}"]
        assert subprocess.check_output(shell, env=palisade.environ, text=True).strip() == expected
