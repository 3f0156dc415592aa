"""A gateway that cannot read its policy at boot passes nothing, and can still be managed."""

import pytest

from palisade_lab import LabError
from palisade_lab.gateway import STATE_DIR, start_daemons
from palisade_lab.rows import ACCEPT, bind, group, match, rule

FAULT = "palisadeFault.0"

# An agent that is stopped folds its log into the file, and one that is killed does not.
DAMAGES = [
    ("stop", "truncate -s 5000 state.db"),
    ("stop", "echo nonsense | dd of=state.db conv=notrunc"),
    ("stop", "sed -i s/harmless/harmful!/ state.db"),
    ("stop", "sed -i s/instance/instanse/g state.db"),
    ("stop", "truncate -s 0 state.db state.db-seal"),
    ("kill", "truncate -s 0 state.db"),
    ("kill", "truncate -s -100 state.db-wal"),
]


@pytest.fixture
def paris(site):
    return site["paris"]


def shell(gateway, command, **options):
    return gateway.run(["sh", "-c", f"cd {STATE_DIR}; {command}"], **options)


def passing(site):
    return [n for n in (1, 2) if site.verdict("10.1.0.5", "203.0.113.1", f"udp/{n}") == "clear"]


def deploy(gateway):
    first = rule("first", match(service="udp/1"), ACCEPT, Description="harmless")
    gateway.snmp.create(bind(group("main", first)))


def test_a_damaged_file_is_kept_and_closes_the_gateway_until_it_is_mended(site, paris):
    for end, damage in DAMAGES:
        deploy(paris)
        assert (passing(site), paris.snmp.get(FAULT)) == ([1], "")
        getattr(paris.agent, end)()
        damaged = shell(paris, f"({damage}) 2>/dev/null; cat state.db state.db-wal 2>&- | cksum")
        paris.reboot(start=False)
        assert passing(site) == [], damage

        start_daemons([paris])
        kept = paris.snmp.get(FAULT).split("kept as ")[1].split(". ")[0]
        assert shell(paris, f"cat {kept} {kept}-wal 2>&- | cksum") == damaged, damage
        assert passing(site) == []


def test_a_mend_that_is_not_confirmed_closes_it_again_and_a_release_opens_it(site, paris):
    paris.agent.stop()
    shell(paris, "rm state.db")
    paris.agent.start()
    paris.snmp.set({"palisadeConfirmTimeout.0": 100})
    deploy(paris)
    paris.snmp.set({"palisadeConfirm.0": "revert"})
    assert (passing(site), "was damaged" in paris.snmp.get(FAULT)) == ([], True)
    paris.agent.stop()
    paris.run([*paris.agent.argv, "--release"])
    assert passing(site) == [1, 2]


def test_a_damaged_seal_alone_loses_nothing(site, paris):
    deploy(paris)
    paris.agent.kill()
    shell(paris, "echo nonsense, and more of it >state.db-seal")
    paris.reboot()
    assert (passing(site), paris.snmp.get(FAULT)) == ([1], "")


def test_a_full_disk_closes_only_a_gateway_whose_policy_is_lost(site, paris):
    def boot_on_full_disk():
        shell(paris, "cat /dev/zero >filler", check=False)
        with pytest.raises(LabError, match="Check the disk"):
            paris.run([*paris.agent.argv, "--once"])
        shell(paris, "rm filler")

    paris.agent.stop()
    paris.run(f"mount -t tmpfs -o size=1m,mode=700 small {STATE_DIR}")
    boot_on_full_disk()
    assert passing(site) == [1, 2]

    paris.run([*paris.agent.argv, "--once"])
    shell(paris, "truncate -s 5000 state.db")
    for _ in range(2):
        boot_on_full_disk()
        assert passing(site) == []
    paris.agent.start()
    assert (passing(site), shell(paris, "stat -c %s damaged-*.db")) == ([], "5000\n")
    deploy(paris)
    assert passing(site) == [1]


def test_a_file_of_a_newer_agent_closes_the_gateway_at_boot_and_stays(site, paris):
    paris.agent.stop()
    shell(paris, r"printf '\177' | dd of=state.db bs=1 seek=63 conv=notrunc")  # user_version
    newer = shell(paris, "cksum state.db")
    assert "Run the newer agent" in paris.run(paris.agent.argv, check=False)
    assert passing(site) == [1, 2], "a restart leaves the kernel as it is"
    assert "Run the newer agent" in paris.run([*paris.agent.argv, "--once"], check=False)
    assert (passing(site), shell(paris, "cksum state.db")) == ([], newer)
