"""Experiments at their smallest, in a lab that the tests share."""

from contextlib import nullcontext

from palisade_bench.backends import BACKENDS
from palisade_bench.bench import Bench, Workshop
from palisade_bench.settings import Settings
from palisade_lab import Lab

TINY = Settings(rules=20, filters=1, sas=2, rounds=1, seconds=0.01, tool="iperf3")


def bench_in(lab, resources, settings=TINY):
    workshop = Workshop(settings, resources, print)
    workshop.keep((Lab, lab.ipsec), lambda: nullcontext(lab))
    return Bench(workshop, BACKENDS["nftables"], lab.ipsec)
