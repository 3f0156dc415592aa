"""What the agent does for every defence."""

import pytest

from palisade_lab import eventually
from palisade_lab.crafted import SYN
from palisade_lab.rows import normalize, syn_budget

from ..support import IPV4, await_value, refused

# A table that belongs to a running program is closed to all others.
SQUAT = "exec nft -i < <(echo 'add table inet palisade-syn-guard { flags owner; }'; sleep 30)"


def tables(crossing):
    listed = crossing.paris.run("nft list tables inet").splitlines()
    return {line.removeprefix("table inet palisade-") for line in listed}


def drops(crossing):
    """Whether the check of lengths is in force."""
    return not crossing.inward(crossing.ends(IPV4).tcp(SYN, words=4))


@pytest.fixture
def lengths(crossing):
    assert (drops(crossing), tables(crossing)) == (False, set())
    crossing.snmp.create(row := normalize("lengths"))
    assert drops(crossing)
    return row


def test_only_an_active_row_costs_the_kernel_anything(crossing, lengths):
    crossing.snmp.set({lengths.status: "notInService"})
    assert (drops(crossing), tables(crossing)) == (False, set())


def test_it_outlives_the_agent_and_a_flush(crossing, lengths):
    crossing.snmp.create(normalize("tcpFlags"))
    crossing.paris.agent.kill()
    assert drops(crossing)
    crossing.paris.agent.start()
    assert drops(crossing)
    assert crossing.snmp.get(lengths["Packets"]) == 3

    for upset in "flush", "delete":
        crossing.paris.run(f"nft {upset} table inet palisade-normalize")
        eventually(lambda: drops(crossing), "the repair")
    assert crossing.snmp.get("palisadeRepairs.0") == 2


def test_a_filter_of_tc_follows_the_interfaces_and_leaves_with_its_row(crossing):
    def filtered():
        return "edit_headers" in crossing.paris.run("tc filter show dev late egress")

    crossing.snmp.create(row := normalize("clearDf"))
    crossing.paris.ip("link add late type veth peer name later")
    try:
        eventually(filtered, "a filter on the new interface")
        crossing.snmp.set(row.destroy())
        assert not filtered()
        crossing.paris.run("tc -batch -", "qdisc del dev late clsact\nqdisc add dev late ingress")
        with refused("commitFailed"):
            crossing.snmp.set(row)
        assert "late has an ingress qdisc" in crossing.snmp.get("palisadeLastError.0")
        assert "edit_headers" not in crossing.paris.run("tc filter show dev lan egress")
    finally:
        crossing.paris.ip("link delete late")


def test_it_is_in_force_from_early_boot_unless_it_is_volatile(crossing, lengths):
    crossing.snmp.create(syn_budget(1, StorageType="volatile"))
    agent = crossing.paris.agent
    agent.stop()
    crossing.paris.run("nft delete table inet palisade-normalize")
    assert (drops(crossing), tables(crossing)) == (False, {"syn-guard"})
    crossing.paris.run([*agent.argv, "--once"])
    assert (drops(crossing), tables(crossing)) == (True, {"normalize"})
    agent.start()


def test_the_confirm_timer_takes_a_change_back(crossing, lengths):
    crossing.snmp.set({"palisadeConfirmTimeout.0": 60}, lengths.destroy(), syn_budget(1))
    assert (drops(crossing), tables(crossing)) == (False, {"syn-guard"})
    crossing.snmp.set({"palisadeConfirmTimeout.0": 1})
    await_value(crossing.paris, "palisadeConfirmState.0", "expired")
    assert (drops(crossing), tables(crossing)) == (True, {"normalize"})


def test_a_release_removes_them(crossing, lengths):
    crossing.snmp.create(syn_budget(1))
    crossing.snmp.set({"palisadeRelease.0": "release"})
    assert (drops(crossing), tables(crossing)) == (False, set())
    assert crossing.snmp.get(lengths.status) is None


def test_when_the_kernel_refuses_one_the_others_are_undone(crossing, lengths):
    squatter = crossing.paris.start("squatter", ["bash", "-c", SQUAT])
    try:
        eventually(lambda: "syn-guard" in tables(crossing), "the other program's table")
        with refused("commitFailed"):
            crossing.snmp.set(lengths.destroy(), syn_budget(1))
    finally:
        squatter.kill()
    assert "nftables refused" in crossing.snmp.get("palisadeLastError.0")
    assert drops(crossing)
    assert crossing.snmp.get(lengths.status) == "active"
    eventually(lambda: tables(crossing) == {"normalize"}, "that program's table to go")
