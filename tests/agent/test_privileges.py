"""The running agent holds only the capabilities that it uses."""

import re

import pytest

from palisade_lab import eventually
from palisade_lab.gateway import AGENTX, SNMPD_CONF
from palisade_lab.rows import ACCEPT, bind, group, match, rule

DAC_OVERRIDE, NET_ADMIN, NET_RAW, SYS_PTRACE, BPF = (1 << bit for bit in (1, 12, 13, 19, 39))
ALWAYS = DAC_OVERRIDE | NET_ADMIN | NET_RAW | BPF


@pytest.mark.parametrize(
    ("options", "kept"), [([], ALWAYS | SYS_PTRACE), (["--snmp-port", "161"], ALWAYS)]
)
def test_every_thread_has_given_up_the_rest(build, lab, options, kept):
    site = build(lab, "paris", agent_options=options)
    paris = site["paris"]
    paris.snmp.create(bind(group("main", rule("one", match(service="udp/1"), ACCEPT))))
    verdicts = [site.verdict("10.1.0.5", "203.0.113.9", f"udp/{port}") for port in (1, 2)]
    assert verdicts == ["clear", "dropped"]

    tasks = f"/proc/{paris.agent.pid}/task"
    threads = paris.run(["ls", tasks]).split()
    assert len(threads) > 1
    for thread in threads:
        status = paris.read(f"{tasks}/{thread}/status")
        found = re.findall(r"^(Cap\w+|NoNewPrivs):\s+(\w+)", status, re.MULTILINE)
        assert {name: int(value, 16) for name, value in found} == {
            "CapInh": 0,
            "CapPrm": kept,
            "CapEff": kept,
            "CapBnd": kept,
            "CapAmb": 0,
            "NoNewPrivs": 1,
        }


def test_it_still_reaches_and_inspects_an_snmpd_of_another_user(site):
    paris = site["paris"]
    more = "agentaddress udp:1161\nagentXPerms 0600 0755 Debian-snmp Debian-snmp\n"
    paris.write(SNMPD_CONF, paris.read(SNMPD_CONF) + more)
    paris.snmpd.argv += ["-u", "Debian-snmp", "-g", "Debian-snmp"]
    paris.snmpd.restart()
    paris.agent.await_ready()
    assert paris.run(f"stat -c '%a %U' {AGENTX}") == "600 Debian-snmp\n"
    eventually(
        lambda: "1161" in str(paris.snmp.walk("palisadeExemptionDescription").values()),
        "snmpd's second port to be exempt",
    )
