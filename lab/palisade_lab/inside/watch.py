"""Sends rounds of datagrams from every site, and holds each to its duty by what the wire shows."""

import contextlib
import enum
import os
import socket
import struct
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from palisade_lab.inside.flows import IPV6_TRANSPARENT, Observer, pin
from palisade_lab.inside.machine import Machine
from palisade_lab.traffic import UDP

LEAST_PAUSE = 0.02
PAUSE_FACTOR = 3  # times what a round took, since a guest has one slow CPU
STAMP = struct.Struct("!IIB")  # the probe's number, the round's, and its place in the round


class Duty(enum.Enum):
    PASS = "was dropped"
    DROP = "was passed"
    HIDE = "went in clear"


@dataclass(frozen=True)
class Probe:
    site: str
    source: str
    destination: str
    port: int
    duty: Duty
    invariant: str
    """The one that is broken if it fails its duty."""
    answered_by: str | None = None
    """The site whose host sends it back."""


@dataclass
class Findings:
    rounds: int = 0
    sent: int = 0
    esp: int = 0
    failures: Counter[Probe] = field(default_factory=Counter)
    answered: dict[Probe, int] = field(default_factory=dict)
    """The latest round of which the probe came back."""


class Watch:
    def __init__(self, router: Machine, hosts: Mapping[str, Machine]) -> None:
        self._hosts = hosts
        self._observer = Observer(router)
        self._token = os.urandom(8)
        self._probes: dict[str, Sequence[Probe]] = {}
        self._known: list[Probe] = []
        self._numbers: dict[Probe, int] = {}
        self._senders: dict[str, socket.socket] = {}
        self._echoes: dict[Probe, socket.socket] = {}
        self._excused: set[str] = set()
        self._findings = Findings()
        self._failure: Exception | None = None
        self._between_rounds = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def assign(self, site: str, probes: Sequence[Probe]) -> None:
        """Give a site its round, whose first and last probes must pass."""
        with self._between_rounds:
            self._probes[site] = probes
            for probe in set(probes) - self._numbers.keys():
                self._numbers[probe] = len(self._known)
                self._known.append(probe)
                if probe.source not in self._senders:
                    self._senders[probe.source] = self._bind(site, probe.source, 0)
                if probe.answered_by:
                    far = probe.answered_by, probe.destination, probe.port
                    self._echoes[probe] = self._bind(*far)

    def excuse(self, sites: set[str]) -> None:
        """These may pass nothing at all. But a round that passes at both ends must pass whole."""
        with self._between_rounds:
            self._excused = sites

    def clear(self) -> None:
        """Forget the sites' rounds, and all that was found."""
        with self._between_rounds:
            self._probes, self._findings = {}, Findings()

    def findings(self) -> Findings:
        with self._between_rounds:
            if self._failure:
                raise self._failure
            found = self._findings
            return replace(found, failures=found.failures.copy(), answered=found.answered.copy())

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._observer.close()
        for each in *self._senders.values(), *self._echoes.values():
            each.close()

    def _bind(self, site: str, address: str, port: int) -> socket.socket:
        """Transparently, since the address goes and comes with its gateway's reboots."""
        if ":" in address:
            end = self._hosts[site].open_socket(socket.AF_INET6, socket.SOCK_DGRAM)
            end.setsockopt(socket.IPPROTO_IPV6, IPV6_TRANSPARENT, 1)
        else:
            end = self._hosts[site].open_socket(socket.AF_INET, socket.SOCK_DGRAM)
            end.setsockopt(socket.IPPROTO_IP, socket.IP_TRANSPARENT, 1)
        end.bind((address, port))
        return end

    def _run(self) -> None:
        pin()
        took = 0.0
        try:
            while not self._stopping.wait(max(LEAST_PAUSE, PAUSE_FACTOR * took)):
                began = time.thread_time()
                with self._between_rounds:
                    self._answer()
                    self._send()
                    self._observer.settle()
                    self._judge(self._read_wire())
                took = time.thread_time() - began
        except Exception as error:
            self._failure = error

    def _answer(self) -> None:
        for echo in self._echoes.values():
            with contextlib.suppress(OSError):  # no more has come, or the link is down
                while True:
                    echo.sendto(*echo.recvfrom(256))
        for sender in self._senders.values():
            with contextlib.suppress(BlockingIOError):
                while True:
                    for probe, round_, _ in self._stamps(sender.recv(256)):
                        self._findings.answered[probe] = round_

    def _send(self) -> None:
        self._findings.rounds += 1
        for probes in self._probes.values():
            for place, probe in enumerate(probes):
                stamp = STAMP.pack(self._numbers[probe], self._findings.rounds, place)
                with contextlib.suppress(OSError):  # the link is down
                    sender = self._senders[probe.source]
                    sender.sendto(self._token + stamp, (probe.destination, probe.port))
                    self._findings.sent += 1

    def _stamps(self, payload: bytes) -> Iterator[tuple[Probe, int, int]]:
        """That of the datagram, or of the one that an ICMP error quotes."""
        stamp = payload.partition(self._token)[2]
        if len(stamp) >= STAMP.size:
            number, round_, place = STAMP.unpack_from(stamp)
            yield self._known[number], round_, place

    def _read_wire(self) -> set[tuple[str, int]]:
        """Note what should not be there, and return the places of this round that passed."""
        passed = set()
        for packet in self._observer.tap.drain():
            self._findings.esp += packet.is_esp
            for probe, round_, place in self._stamps(packet.payload):
                if probe.duty is not Duty.PASS:
                    self._findings.failures[probe] += 1
                elif packet.protocol == UDP and round_ == self._findings.rounds:
                    passed.add((probe.site, place))
        return passed

    def _judge(self, passed: set[tuple[str, int]]) -> None:
        for site, probes in self._probes.items():
            if site not in self._excused or {(site, 0), (site, len(probes) - 1)} <= passed:
                self._findings.failures.update(
                    probe
                    for place, probe in enumerate(probes)
                    if probe.duty is Duty.PASS and (site, place) not in passed
                )
