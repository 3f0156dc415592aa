"""That the SMIP report's experiments run, and give no figure when the wrong thing happened."""

from contextlib import ExitStack
from dataclasses import replace

import pytest
from tests.bench.benches import TINY, bench_in

from palisade_bench import (
    ciphers,
    filter_kinds,
    filters,
    ike,
    pushing,
    remote,
    sadb,
    scaling,
    static_sa,
    suites,
    tables,
    testbed,
)
from palisade_bench.results import BenchError
from palisade_bench.throughput import LabHost


@pytest.fixture
def bench(lab):
    with ExitStack() as resources:
        yield bench_in(lab, resources)


def by_key(measures):
    found = {each.key: each for each in measures}
    assert len(found) == len(measures)
    assert all(each.absent or min(each.samples) > 0 for each in measures)
    return found


def test_a_c_client_sends_and_walks_what_the_server_does(bench):
    pushes = by_key(pushing.measure(bench))
    assert pushes["push.ratio"].median == pushes["push.seconds"].median / pushes["push.c"].median
    assert set(by_key(tables.measure(bench))) == {
        f"tables.{deed}.{kind}.{client}.1"
        for deed in ("set", "walk")
        for kind in ("filters", "actions")
        for client in ("server", "c")
    }


def test_growth_is_judged_for_an_apply_a_restart_and_a_walk(bench, monkeypatch):
    monkeypatch.setattr(scaling.fresh, "run", lambda job: (job(), 1))  # spares starting Python
    judged = [key for key, each in by_key(scaling.measure(bench)).items() if each.target]
    assert {key.split(".")[1].partition("_")[0] for key in judged} == {"apply", "restart", "walk"}


def test_every_kind_of_filter_is_measured_beside_the_lists_that_have_it(bench):
    found = by_key(filters.measure(bench))
    rates = {tuple(key.split(".")[1::2]) for key in found if ".rate." in key}
    listed = "classifier", "range", "compound", "offset", "time", "ipso"
    assert rates == {
        *((kind, wall) for kind in listed for wall in ("palisade", "iptables", "nftables")),
        *(("identity", "palisade"), ("credential", "palisade")),
    }


def test_a_filter_that_is_not_in_force_gives_no_figure(bench, monkeypatch):
    idle = replace(filter_kinds.KINDS[0], row=filter_kinds.credential)
    monkeypatch.setattr(filters, "KINDS", [idle])
    with pytest.raises(BenchError, match="palisade passed a packet"):
        filters.measure(bench)


@pytest.fixture(scope="module")
def ipsec_bench(ipsec_lab):
    with ExitStack() as resources:
        yield bench_in(ipsec_lab, resources, replace(TINY, ciphers=("null", "idea", "des-md5")))


@pytest.mark.long
def test_tunnels_are_measured_only_while_esp_carries_the_traffic(ipsec_bench):
    bench = ipsec_bench
    bed = testbed.of(bench)
    with pytest.raises(BenchError, match="should go as esp"):
        bed.managed.confirm("esp")

    found = by_key(ciphers.measure(bench))
    assert {key: each.absent[:7] for key, each in found.items()} == {
        "ciphers.clear": "",
        "ciphers.null.palisade": "refused",
        "ciphers.null.hand": "",
        "ciphers.des-md5.palisade": "",
        "ciphers.des-md5.hand": "",
        "ciphers.idea.palisade": "absent ",
    }
    assert found["ciphers.des-md5.hand"].in_2003 == "47 %"
    counters = suites.Counters(LabHost(bed.managed.near), bed.managed.far.address)
    with pytest.raises(BenchError, match="aes128gcm16 on paris counted 0"):
        counters.confirm(suites.MODERN, 1)

    bed.renew()
    ends = [remote.End(LabHost(e), e.address, bed.links[e.name]) for e in bed.managed.ends]
    found = by_key(remote.compare_ciphers(bench, ends, bench.tool()))
    assert found["ciphers.des-md5.palisade"].samples
    assert found["ciphers.des-md5.hand"].samples
    for end in bed.managed.ends:
        assert end.run("ip xfrm state") == ""
        assert "5201" not in end.run("ip xfrm policy")
        assert end.snmp.get("palisadeWeakAlgorithms.0") == "false"


@pytest.mark.long
def test_a_tunnel_is_judged_beside_other_sas(ipsec_bench):
    assert [each.key for each in sadb.measure(ipsec_bench) if each.target] == ["sadb.ratio.2"]


@pytest.mark.long
def test_a_negotiation_behind_credential_filters_is_timed_beside_one_by_hand(ipsec_bench):
    found = by_key(ike.compare(ipsec_bench, ike.methods(filters=1)[-1]))
    assert set(found) == {"ike.filters.palisade", "ike.filters.hand", "ike.filters.ratio"}


@pytest.mark.long
def test_a_second_pair_of_static_sas_takes_two_rows(ipsec_bench):
    found = {each.key: each for each in static_sa.measure(ipsec_bench)}
    assert found["second.rows"].median == 2
    assert found["static.rows"].median > 2
