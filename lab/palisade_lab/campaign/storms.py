"""A campaign is a series of storms. After each, the fleet has to converge."""

import contextlib
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice

from palisade_lab.campaign.faults import KINDS, Fault, schedule
from palisade_lab.campaign.fleet import Fleet
from palisade_lab.campaign.operator import Operator
from palisade_lab.campaign.report import NO_CRASH, BreachError, Report

STORM, VOLLEY = 40, 4  # faults
AIM_SECONDS = 4

log = logging.getLogger(__name__)

Volley = list[tuple[Fault, Future[bool]]]


class Campaign:
    """The seed fixes the faults and the revisions, but not how they race."""

    def __init__(self, fleet: Fleet, seed: int, kinds: Collection[str] = KINDS) -> None:
        self._fleet = fleet
        self._faults = schedule(fleet.lab, seed, kinds)
        self._report = Report()
        self._operator = Operator(fleet, seed, self._report)
        self._claims: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def wage(self, faults: int) -> Report:
        """Stops at the first breach."""
        report = self._report
        self._fleet.watch.clear()
        try:
            self._operator.deploy_next()
            self._operator.converge()
            while (left := faults - report.faults.total()) and self._all_is_well():
                self._storm(min(left, STORM))
                if self._all_is_well():
                    began = time.monotonic()
                    self._operator.converge()
                    report.recoveries.append(time.monotonic() - began)
                    log.info("converged in %.1f s", report.recoveries[-1])
        except BreachError as breach:
            report.breaches[breach.invariant] = breach.evidence
        self._all_is_well()
        for service in self._fleet.server.services.values():
            if service.has_crashed():
                report.breaches[NO_CRASH] = f"see the traceback in {service.log}"
        return report

    def _storm(self, faults: int) -> None:
        calm = threading.Event()
        with ThreadPoolExecutor(2 * VOLLEY + 1) as threads:
            deploying = threads.submit(self._operator.keep_deploying, calm)
            try:
                self._fire_volleys(threads, self._report.faults.total() + faults)
            finally:
                calm.set()
            deploying.result()

    def _fire_volleys(self, threads: ThreadPoolExecutor, goal: int) -> None:
        """Each is aimed at a deployment that has just begun, and may overlap the one before."""
        flying: Volley = []
        while (owed := goal - self._report.faults.total()) and self._all_is_well():
            if size := min(VOLLEY, owed - len(flying)):
                self._operator.await_deployment(AIM_SECONDS)
            volley = [(f, threads.submit(self._strike, f)) for f in islice(self._faults, size)]
            self._count(flying)
            flying = volley
        self._count(flying)

    def _strike(self, fault: Fault) -> bool:
        time.sleep(fault.delay)
        with contextlib.ExitStack() as claims:
            for claim in fault.claims():
                claims.enter_context(self._claims[claim])
            log.info("%s", fault)
            return fault.strike(self._fleet)

    def _count(self, volley: Volley) -> None:
        """A fault that met nothing to harm does not count, and comes again."""
        for fault, harmed in volley:
            if harmed.result():
                self._report.faults[fault.kind] += 1
            else:
                self._faults = chain([fault], self._faults)

    def _all_is_well(self) -> bool:
        """Brings the report up to date with the wire."""
        found = self._fleet.watch.findings()
        self._report.datagrams, self._report.esp = found.sent, found.esp
        for probe, count in found.failures.items():
            flow = f"{probe.source} to {probe.destination} udp/{probe.port}"
            evidence = f"{flow} {probe.duty.value} ({count} in all)"
            self._report.breaches.setdefault(probe.invariant, evidence)
        return not self._report.breaches
