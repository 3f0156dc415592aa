"""The AgentX session: SETs that snmpd takes back, and an snmpd that stalls or goes."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from palisade_lab import Daemon, SnmpError, eventually
from palisade_lab.gateway import AGENTX, SNMPD_CONF
from palisade_lab.rows import ACCEPT, DROP, DROP_LOG, TRUE, bind, group, match, rule
from palisade_lab.snmp import Typed
from palisade_lab.traps import TrapSink

ACTION = "spdActionNotification"
KEYS = "/run/disk/snmp/snmpd.local.conf"
STANDING = ["palisadeDigest.0", "palisadeChangeSerial.0", "palisadeConfirmState.0"]

# snmpd runs a pass script in the commit phase, and does nothing else meanwhile.
VETO_OID = ".1.3.6.1.4.1.8072.9999.1"
VETO = {f"{VETO_OID}.0": Typed("i", "1")}
VETO_SCRIPT = '[ "$1" = -s ] || exit; [ -p /run/gate ] && cat /run/gate; echo not-writable\n'

# Hangs up on the first session at its Open-PDU, and on the second at its Register-PDU.
DYING_SNMPD = """
import socket, struct, sys
listener = socket.socket(socket.AF_UNIX)
listener.bind(sys.argv[1])
listener.listen()
print("listening", flush=True)
with listener.accept()[0] as peer:
    peer.recv(4096)
with listener.accept()[0] as peer:
    header = peer.recv(4096)[:16]
    length = struct.pack(">I" if header[2] & 0x10 else "<I", 8)
    peer.send(bytes([1, 18]) + header[2:] + length + bytes(8))
    peer.recv(4096)
"""


@pytest.fixture
def web(site):
    """The rule for udp/80, in a policy that logs udp/23. snmpd has the veto once it restarts."""
    paris = site["paris"]
    paris.write("/run/veto", VETO_SCRIPT)
    paris.write(SNMPD_CONF, f"{paris.read(SNMPD_CONF)}pass {VETO_OID} /bin/sh /run/veto\n")
    web = rule("web", match(service="udp/80"), ACCEPT)
    telnet = rule("telnet", match(service="udp/23"), DROP_LOG)
    paris.snmp.create(bind(group("main", web, telnet, rule("rest", TRUE, ACCEPT))))
    return web


def passes(site, port, destination="203.0.113.9"):
    return site.verdict("10.1.0.5", destination, f"udp/{port}") == "clear"


def test_a_set_that_fails_elsewhere_in_its_commit_is_undone(site, web):
    paris, snmp = site["paris"], site["paris"].snmp
    paris.agent.stop()  # it would take a second to reconnect
    paris.snmpd.restart()
    paris.agent.start()
    keys = (
        "# BEGIN palisade-agent setup, which rewrites these lines\n"
        "createUser other SHA-256 -m 00 AES -m 00\n"
        "# END palisade-agent setup\n"
    )
    paris.write(KEYS, keys)
    before = [snmp.get(name) for name in STANDING]

    change = {web["Action"]: DROP, "palisadeConfirmTimeout.0": 60, "palisadeSetupKeys.0": "absent"}
    with pytest.raises(SnmpError, match="notWritable"):
        snmp.set(change, VETO)
    assert passes(site, 80)
    assert paris.read(KEYS) == keys
    paris.agent.kill()
    paris.agent.start()
    assert [snmp.get(name) for name in STANDING] == before

    snmp.set(change)
    assert not passes(site, 80)
    assert "createUser" not in paris.read(KEYS)


def test_a_stall_in_the_commit_brings_no_false_undo_and_no_repeated_notification(site, web):
    """One test, since each half needs a stall of seconds."""
    paris = site["paris"]
    sink = TrapSink(site, paris)
    paris.run("mkfifo /run/gate")
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(paris.snmp.set, {web["Action"]: DROP}, VETO)
        eventually(lambda: not passes(site, 80), "the change to be in force")
        assert not passes(site, 23)
        paris.run("nft flush ruleset")  # the repair cannot wait for the SET to end
        eventually(lambda: "restored them" in paris.agent.log(), "the repair")
        paris.run(["sh", "-c", ": > /run/gate"])
    assert answer.exception().status == "undoFailed"
    assert not passes(site, 80)

    paris.snmp.set({web["Action"]: DROP_LOG})
    assert not passes(site, 80, "203.0.113.10")
    sink.expect(ACTION, spdIPDestinationAddress=bytes([203, 0, 113, 10]))
    assert len(sink.received(ACTION)) == 2


def test_the_agent_comes_back_to_an_snmpd_that_died_while_it_connected(site):
    paris = site["paris"]
    paris.agent.stop()
    paris.snmpd.stop()
    paris.run(f"rm -f {AGENTX}")
    argv = [str(Path(sys.executable).resolve()), "-I", "-S", "-c", DYING_SNMPD, AGENTX]
    dying = Daemon(paris, "dying", argv, ready=lambda: "listening" in dying.log())
    dying.start()
    paris.agent.start(wait=False)
    assert dying.wait(timeout=20) == 0

    paris.snmpd.start()
    paris.agent.await_ready()
    assert paris.snmp.get("diffServMultiFieldClfrNextFree.0") == 1
    assert paris.snmp.get("spdTrueFilter.0") == 1
    assert "re-opened" not in paris.agent.log()
