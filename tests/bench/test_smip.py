"""That the SMIP report's experiments run, and give no figure when the wrong thing happened."""

from contextlib import ExitStack, nullcontext
from dataclasses import replace

import pytest

from palisade_bench import (
    filter_kinds,
    filters,
    pushing,
    scaling,
    tables,
)
from palisade_bench.backends import BACKENDS
from palisade_bench.bench import Bench, Workshop
from palisade_bench.results import BenchError
from palisade_bench.settings import Settings
from palisade_lab import Lab

TINY = Settings(rules=20, filters=1, sas=2, rounds=1, seconds=0.01, tool="iperf3")


def bench_in(lab, resources, settings=TINY):
    workshop = Workshop(settings, resources, print)
    workshop.keep((Lab, lab.ipsec), lambda: nullcontext(lab))
    return Bench(workshop, BACKENDS["nftables"], lab.ipsec)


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
