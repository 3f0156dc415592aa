"""Deploys one revision after another, and holds the fleet to what the server acknowledges."""

import logging
import threading
import time
from collections import Counter
from typing import Any

from palisade_lab.base import LabError, eventually
from palisade_lab.campaign import policies
from palisade_lab.campaign.fleet import Fleet
from palisade_lab.campaign.report import CONVERGENCE, NO_LOSS, BreachError, Report
from palisade_lab.campaign.server import RefusedError

CONFIRM_SECONDS = 20
CONVERGENCE_SECONDS = 120
POLL_SECONDS = 0.25
HASTE = 8  # one revision in this many is followed by the next at once

log = logging.getLogger(__name__)


class Operator:
    def __init__(self, fleet: Fleet, seed: int, report: Report) -> None:
        self._fleet, self._seed, self._report = fleet, seed, report
        self._ask = fleet.server.ask
        latest = self._ask("GET", "/deployments?limit=1")["items"]
        self._revision: int = latest[0]["revision"] if latest else 0
        self._deployment = 0
        self._begun = threading.Event()
        self._states: dict[int, str] = {}
        self._stored: dict[int, str] = {}  # sources by the server's number, until they are checked
        self._acknowledged = dict.fromkeys(policies.SITES, 0)

    def deploy_next(self) -> None:
        self._revision += 1
        self._apply()

    def keep_deploying(self, calm: threading.Event) -> None:
        while not calm.is_set():
            self.deploy_next()
            while self._revision % HASTE and self._look()["state"] == "running":
                if calm.wait(POLL_SECONDS):
                    return

    def await_deployment(self, seconds: float) -> None:
        """Until the next one begins, or for that long."""
        self._begun.clear()
        self._begun.wait(seconds)

    def converge(self) -> None:
        """With no help but that which the manual asks for: to apply again after a failure."""
        deadline = time.monotonic() + CONVERGENCE_SECONDS
        while obstacle := self._obstacle():
            if time.monotonic() > deadline:
                raise BreachError(CONVERGENCE, obstacle)
            time.sleep(2 * POLL_SECONDS)
        self._fleet.until_mended.close()
        self._await_traffic(deadline)
        while self._stored:
            number, source = self._stored.popitem()
            if self._recall(f"/revisions/{number}")["source"] != source:
                raise BreachError(NO_LOSS, f"revision {number} has another text than was sent")

    def _apply(self) -> None:
        source = policies.policy(self._seed, self._revision, self._fleet.lab.ipsec)
        options = {"confirm_timeout": CONFIRM_SECONDS}
        status = self._ask("POST", "/deployments", source=source, options=options)
        self._deployment, self._stored[status["revision"]] = status["id"], source
        self._begun.set()
        self._note(status)

    def _recall(self, route: str) -> Any:
        try:
            return self._ask("GET", route)
        except RefusedError as error:
            if error.status == 404:
                raise BreachError(NO_LOSS, str(error)) from None
            raise

    def _look(self) -> Any:
        status = self._recall(f"/deployments/{self._deployment}")
        self._note(status)
        return status

    def _note(self, status: Any) -> None:
        if (former := self._states.get(status["id"])) != status["state"]:
            self._states[status["id"]] = status["state"]
            self._report.deployments[status["state"]] += 1
            if former:
                self._report.deployments -= Counter([former])
            log.info("revision %d: %s", self._revision, _describe(status))
        for gateway in status["gateways"]:
            name = gateway["name"]
            if gateway["phase"] == "done" and self._acknowledged[name] < self._revision:
                self._acknowledged[name] = self._revision
                self._report.acknowledged += 1
                self._fleet.watch.assign(name, policies.probes(name, self._revision))

    def _obstacle(self) -> str | None:
        status = self._look()
        if status["state"] == "failed":
            self._report.applied_again += 1
            self._apply()
        if status["state"] != "done":
            return f"the deployment is {_describe(status)}"
        for each in self._ask("GET", "/status")["gateways"]:
            if each["state"] != "in sync":
                return f"{each['gateway']['name']} is {each['state']}: {each['detail']}"
        return None

    def _await_traffic(self, deadline: float) -> None:
        """A whole round with no gateway excused, and an answer through each tunnel."""
        watch = self._fleet.watch
        since = watch.findings().rounds
        tunnelled = [
            probe
            for site in policies.SITES
            for probe in policies.probes(site, self._revision)
            if probe.answered_by and self._fleet.lab.ipsec
        ]
        silent = tunnelled

        def flows() -> bool:
            nonlocal silent
            found = watch.findings()
            silent = [probe for probe in tunnelled if found.answered.get(probe, 0) <= since]
            return found.rounds > since and not silent

        try:
            eventually(flows, "traffic", max(deadline - time.monotonic(), 1))
        except LabError:
            if not silent:
                raise
            ends = ", ".join(f"{probe.source} to {probe.destination}" for probe in silent)
            raise BreachError(CONVERGENCE, f"no tunnel carries {ends}") from None


def _describe(status: Any) -> str:
    phases = (f"{g['name']} {g['phase']} {g['detail']}".strip() for g in status["gateways"])
    return " ".join(f"{status['state']} ({'; '.join(phases)})".split())
