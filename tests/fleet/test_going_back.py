"""Deployments that undo themselves, and the two ends of a tunnel."""

import json

import pytest

from palisade_lab import Flow, eventually

from .support import BOTH, FAR, FOUR, LAN, NEW, OLD, PAIR, PARIS, phases

STAR = PAIR | {"to": ["oslo", "rome", "bern"]}
MESH = PAIR | {side: ["paris", "oslo", "rome"] for side in ("from", "to")}
DB = Flow(LAN, "10.2.0.10", "tcp/5432")


@pytest.mark.parametrize("reboots", [False, True])
def test_a_gateway_that_is_cut_off_goes_back_by_itself(palisade, fleet, reboots):
    palisade.apply([OLD], PARIS)
    meanwhile = []
    fleet.cut_off_by_switch("paris", lambda: meanwhile.append(fleet.passes("paris", 81)))
    change = palisade.apply([NEW], PARIS, status=1, options=["--confirm-timeout=4"])["paris"]
    assert (meanwhile, change["phase"]) == ([True], "reverted")
    assert "goes back by itself" in change["error"]
    if reboots:
        fleet.net["paris"].reboot()
    eventually(lambda: fleet.timer("paris") == "expired", "the timer ends")
    assert (fleet.passes("paris", 80), fleet.passes("paris", 81)) == (True, False)

    fleet.reconnect("paris")
    fleet.services.reconciler().patrol()
    assert not fleet.passes("paris", 81)
    status = palisade.status()["paris"]
    assert (status["state"], status["gateway"]["revision"]) == ("behind", 1)
    assert "failed its check" in status["detail"]


def test_both_ends_go_back_if_one_fails_its_check(palisade, fleet):
    palisade.apply([OLD], BOTH)
    fleet.cut_off_by_switch("oslo")
    changes = palisade.apply([PAIR, NEW], BOTH, status=1)
    assert phases(changes) == {"paris": "reverted", "oslo": "reverted"}
    assert 'it went back, since "oslo" failed' in changes["paris"]["error"]
    assert (fleet.timer("paris"), fleet.timer("oslo")) == ("reverted", "pending")
    assert (fleet.passes("paris", 80), fleet.passes("paris", 81)) == (True, False)

    fleet.reconnect("oslo")
    palisade("rollback", "--yes")
    assert (fleet.timer("oslo"), fleet.passes("oslo", 80)) == ("confirmed", True)
    assert fleet.net["oslo"].snmp.table("ipsaCredentialTable") == {}


def test_neither_end_switches_until_both_are_staged(palisade, fleet):
    palisade.apply([OLD], FOUR)
    fleet.net["oslo"].agent.stop()
    changes = palisade.apply([PAIR, NEW], FOUR, status=1)
    assert phases(changes) == {"paris": "held", "oslo": "offline", "rome": "done", "bern": "done"}
    assert fleet.net["paris"].snmp.table("ipsaCredentialTable") != {}
    assert (fleet.passes("paris", 81), fleet.passes("rome", 81)) == (False, True)

    fleet.net["oslo"].agent.start()
    fleet.services.reconciler().patrol()
    assert set(fleet.progress().values()) == {"done"}
    assert (fleet.passes("paris", 81), fleet.passes("oslo", 81)) == (True, True)

    # A change that leaves the tunnel alone ties nothing, and neither does --force.
    fleet.net["oslo"].agent.stop()
    assert phases(palisade.apply([PAIR, OLD], FOUR, status=1))["paris"] == "done"
    wider = [PAIR | {"service": "tcp"}, OLD]
    assert phases(palisade.apply(wider, FOUR, status=1))["paris"] == "held"
    assert phases(palisade.apply(wider, FOUR, status=1, options=["--force"]))["paris"] == "done"


@pytest.mark.parametrize(
    ("protect", "dead", "others"),
    [(STAR, "rome", "done"), (MESH, "rome", "done"), (STAR, "paris", "held")],
    ids=["spoke", "mesh", "hub"],
)
def test_a_dead_gateway_holds_up_only_those_it_outweighs(palisade, fleet, protect, dead, others):
    palisade.apply([OLD], FOUR)
    fleet.net[dead].agent.stop()
    changes = palisade.apply([protect, NEW], FOUR, status=1)
    assert phases(changes) == dict.fromkeys(FOUR, others) | {dead: "offline"}
    assert fleet.passes("oslo", 81) == (others == "done")
    if others == "done":
        assert 'without "rome"' in changes["paris"]["warning"]
    assert fleet.services.deployments.recent(1)[0].state == "waiting"

    fleet.net[dead].agent.start()
    with fleet.services.reconciler():
        eventually(lambda: fleet.services.deployments.recent(1)[0].state == "done", "it catches up")
    assert fleet.passes(dead, 81)


def test_ends_that_cannot_agree_are_refused_before_any_push(palisade, fleet):
    requests = fleet.net["paris"].relay.requests
    gateways = BOTH | {"oslo": BOTH["oslo"] | {"supports": {"esp": "aes256gcm16-ecp256"}}}
    file = palisade.file([PAIR], gateways, protections={"strong": {"esp": "aes256gcm16-ecp384"}})
    assert "cannot agree" in palisade("apply", "--yes", file, status=1).stderr
    assert (fleet.net["paris"].relay.requests, fleet.services.revisions()) == (requests, [])


def test_a_tunnel_that_does_not_come_up_takes_both_ends_back(palisade, two_sites, monkeypatch):
    net, router = two_sites, two_sites.nodes["internet"]

    def tunnel():
        return palisade.status()["paris"]["agent"]["tunnels"][0]

    def spis():
        return {sa["spi"] for sa in tunnel()["sas"]}

    def carried_by():
        net.await_tunnel(DB)
        return {sa["algorithms"] for sa in tunnel()["sas"] if sa["packets"]}

    palisade.enrol(net["paris"], net["oslo"])
    palisade.apply([PAIR, OLD], BOTH)
    assert tunnel()["state"] == "up"
    assert net.probe(DB).verdict == "esp"

    before = spis()
    palisade("tunnel", "rekey", "paris", "oslo")
    eventually(lambda: tunnel()["rekeys"] == 1 and not spis() & before, "the SAs are replaced")
    assert tunnel()["out_packets"] > 0
    palisade("tunnel", "clear", "paris", "oslo/strong")
    eventually(lambda: not spis(), "the SAs are gone")
    palisade("tunnel", "initiate", "oslo", "paris")
    eventually(spis, "the tunnel is up again")
    assert 'no tunnel "rome"' in palisade("tunnel", "clear", "paris", "rome", status=1).stderr

    lighter = {"protections": {"strong": {"esp": "aes128gcm16"}}}
    plan = json.loads(palisade("plan", "--json", palisade.file([PAIR], BOTH, **lighter)).stdout)
    assert plan["gateways"][0]["interrupted"] == ["to oslo with strong"]
    router.run("iptables-legacy -A FORWARD -j DROP")
    with monkeypatch.context() as patch:
        patch.setattr("palisade.services.deployments.options._TUNNEL_SECONDS", 2)
        changes = palisade.apply([PAIR, NEW], BOTH, status=1, **lighter)
    assert phases(changes) == {"paris": "reverted", "oslo": "reverted"}
    assert 'the tunnel to "paris" did not come up' in changes["oslo"]["error"]
    router.run("iptables-legacy -F")
    eventually(
        lambda: carried_by() == {"aes256gcm16"}, "the old tunnel carries traffic", timeout=60
    )
    assert net.verdict(LAN, FAR, "tcp/80") == "clear"

    palisade.apply([PAIR, NEW], BOTH, **lighter)
    eventually(lambda: carried_by() == {"aes128gcm16"}, "the new tunnel carries traffic")
