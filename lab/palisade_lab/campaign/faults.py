"""The kinds of fault, and the order in which a seed brings them."""

import contextlib
import random
import signal
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat

from palisade_lab.base import LabError, eventually
from palisade_lab.campaign.fleet import Fleet
from palisade_lab.campaign.policies import SITES
from palisade_lab.gateway import Gateway
from palisade_lab.inside import clock
from palisade_lab.inside.disk import Disk
from palisade_lab.lab import Lab

DAEMONS = "agent", "charon", "snmpd"
DEPLOYMENT_SECONDS = 1.0  # about what one takes, if nothing goes wrong
MEAN_SECONDS, MOST_SECONDS = 0.5, 8.0
DATAGRAM_PATIENCE = 4
JUMPS = 90, 3600, 86_400, 400 * 86_400


@dataclass(frozen=True)
class Fault:
    kind: str
    site: str
    """Empty for a fault of the whole fleet's."""
    delay: float
    seconds: float
    seed: int

    def claims(self) -> list[str]:
        """What no other fault may have at the same time."""
        return sorted(f"{self.site} {part}" for part in KINDS[self.kind].parts)

    def strike(self, fleet: Fleet) -> bool:
        """Do the harm, let it last, and undo it. False if it met nothing to harm."""
        return KINDS[self.kind].strike(fleet, self)

    def last(self) -> None:
        time.sleep(self.seconds)


def _kill_daemon(name: str, fleet: Fleet, fault: Fault) -> bool:
    daemon = fleet.net[fault.site].daemons[name]
    daemon.kill()
    fault.last()
    daemon.start(wait=False)
    return True


def _kill_service(name: str, fleet: Fleet, fault: Fault) -> bool:
    with fleet.server.services[name].killed():
        fault.last()
    return True


def _restart_database(fleet: Fleet, fault: Fault) -> bool:
    fleet.server.database.stop(signal.SIGQUIT if fault.seed % 2 else signal.SIGINT)
    fault.last()
    fleet.server.database.start()
    return True


def _boot(gateway: Gateway, fault: Fault) -> None:
    gateway.reboot(start=False)
    fault.last()
    for daemon in gateway.daemons.values():
        daemon.start(wait=False)


def _reboot(fleet: Fleet, fault: Fault) -> bool:
    with fleet.outage(fault.site):
        _boot(fleet.net[fault.site], fault)
    return True


def _fill_disk(fleet: Fleet, fault: Fault) -> bool:
    fleet.disks[fault.site].fill()
    fault.last()
    fleet.disks[fault.site].free()
    return True


def _damage_state(harm: Callable[[Disk, int], bool], fleet: Fleet, fault: Fault) -> bool:
    """The agent finds it as it starts again: two times in three, at boot."""
    gateway = fleet.net[fault.site]
    fleet.until_mended.enter_context(fleet.outage(fault.site))
    gateway.agent.kill()
    harmed = harm(fleet.disks[fault.site], fault.seed)
    if fault.seed % 3:
        _boot(gateway, fault)
    else:
        gateway.run([*gateway.agent.argv, "--once"])
        gateway.agent.start(wait=False)
    return harmed


def _truncate(disk: Disk, seed: int) -> bool:
    return disk.truncate("state.db*", seed)


def _garble(disk: Disk, seed: int) -> bool:
    return disk.garble("state.db*", seed)


def _cut_off_from_sites(fleet: Fleet, fault: Fault) -> bool:
    rules = f"iif {fault.site} blackhole", f"to {fleet.net[fault.site].address} blackhole"
    fleet.router.ip(*(f"rule add {rule}" for rule in rules))
    fault.last()
    fleet.router.ip(*(f"rule delete {rule}" for rule in rules))
    return True


Fate = Callable[[random.Random], Sequence[float]]
"""Draws what becomes of a datagram: the delay of each copy that arrives."""


def _disturb(fate: Fate, netem: str, fleet: Fleet, fault: Fault) -> bool:
    """SNMP meets the `fate`, both ways. IKE and ESP meet `netem` on their way to the gateway."""
    relay, rng = fleet.net[fault.site].relay, random.Random(fault.seed)
    disturbed = []

    def weather() -> Sequence[float]:
        if (delays := fate(rng)) != [0]:
            disturbed.append(delays)
        return delays

    with contextlib.ExitStack() as calm:
        if netem and fleet.lab.ipsec:
            fleet.router.run(f"tc qdisc add dev {fault.site} root netem {netem}")
            calm.callback(fleet.router.run, f"tc qdisc delete dev {fault.site} root")
        relay.weather = weather
        calm.callback(setattr, relay, "weather", None)
        with contextlib.suppress(LabError):
            eventually(lambda: disturbed, "a datagram", DATAGRAM_PATIENCE)
            fault.last()
    return bool(disturbed)


def _lose(rng: random.Random) -> Sequence[float]:
    return rng.choice([[], [0]])


def _repeat(rng: random.Random) -> Sequence[float]:
    return [0, rng.choice([0, rng.uniform(0, 3)])]


def _reorder(rng: random.Random) -> Sequence[float]:
    """Late enough for the next datagram, or a retransmission, to overtake it."""
    return [rng.choice([0, rng.uniform(0.5, 2)])]


def _jump_clock(fleet: Fleet, fault: Fault) -> bool:
    rng = random.Random(fault.seed)
    seconds = rng.choice(JUMPS) * rng.choice([-1, 1])
    fleet.lab.call(clock.jump, seconds)
    fault.last()
    fleet.lab.call(clock.jump, -seconds)
    return True


@dataclass(frozen=True)
class Kind:
    weight: int
    parts: Sequence[str]
    strike: Callable[[Fleet, Fault], bool]
    at_a_site: bool = True
    possible: Callable[[Lab], bool] = lambda lab: True


KINDS = {
    "kill agent": Kind(6, ["agent"], partial(_kill_daemon, "agent")),
    "kill snmpd": Kind(4, ["snmpd"], partial(_kill_daemon, "snmpd")),
    "kill charon": Kind(
        5, ["charon"], partial(_kill_daemon, "charon"), possible=lambda lab: lab.ipsec
    ),
    "kill server": Kind(2, ["server"], partial(_kill_service, "server"), at_a_site=False),
    "kill worker": Kind(2, ["worker"], partial(_kill_service, "worker"), at_a_site=False),
    "restart database": Kind(2, ["database"], _restart_database, at_a_site=False),
    "reboot": Kind(3, [*DAEMONS, "wan"], _reboot),
    "full disk": Kind(4, ["disk"], _fill_disk),
    "truncated state": Kind(2, [*DAEMONS, "wan", "disk"], partial(_damage_state, _truncate)),
    "garbled state": Kind(1, [*DAEMONS, "wan", "disk"], partial(_damage_state, _garble)),
    "partition from the sites": Kind(3, ["routes"], _cut_off_from_sites),
    "partition from the server": Kind(3, ["snmp"], partial(_disturb, lambda rng: [], "")),
    "lost datagrams": Kind(4, ["snmp", "wan"], partial(_disturb, _lose, "loss 50%")),
    "repeated datagrams": Kind(4, ["snmp", "wan"], partial(_disturb, _repeat, "duplicate 100%")),
    "reordered datagrams": Kind(
        4, ["snmp", "wan"], partial(_disturb, _reorder, "delay 300ms reorder 50%")
    ),
    "clock jump": Kind(
        4, ["clock"], _jump_clock, at_a_site=False, possible=lambda lab: lab.kernel == "guest"
    ),
}


def schedule(lab: Lab, seed: int, kinds: Collection[str]) -> Iterator[Fault]:
    """Endless. It begins with one of each kind, and goes on by their weights."""
    rng = random.Random(seed)
    names = [name for name in kinds if KINDS[name].possible(lab)]
    if not names:
        raise LabError(f"this lab can have none of these faults: {', '.join(kinds)}")
    weighted = [name for name in names for _ in range(KINDS[name].weight)]
    for deck in chain([names], repeat(weighted)):
        for name in rng.sample(deck, len(deck)):
            site = rng.choice(list(SITES)) if KINDS[name].at_a_site else ""
            delay = round(rng.uniform(0, DEPLOYMENT_SECONDS), 2)
            seconds = min(rng.expovariate(1 / MEAN_SECONDS), MOST_SECONDS)
            yield Fault(name, site, delay, round(seconds, 2), rng.getrandbits(32))
