"""Times things inside the lab, so that the way there is not counted."""

import select
import socket
import time
from collections.abc import Sequence

from palisade_lab.base import LabError
from palisade_lab.inside.machine import Machine

ECHO_REQUEST, ECHO_REPLY = b"\x08\x00\xf7\xff\x00\x00\x00\x00", 0


def command(machine: Machine, argv: Sequence[str], stdin: str = "") -> float:
    """The seconds that a command takes."""
    start = time.perf_counter()
    machine.run(argv, stdin, check=True, timeout=600)
    return time.perf_counter() - start


def first_reply(machine: Machine, destination: str, interval: float, timeout: float = 30) -> float:
    """Ping every `interval`, and give the seconds from the first request to the first reply."""
    with machine.open_socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP) as handle:
        handle.connect((destination, 0))
        start = time.perf_counter()
        while time.perf_counter() - start < timeout:
            handle.send(ECHO_REQUEST)
            if select.select([handle], [], [], interval)[0]:
                packet = handle.recv(1500)
                if packet[(packet[0] & 15) * 4] == ECHO_REPLY:
                    return time.perf_counter() - start
    raise LabError(f"waited {timeout:g} s for a reply from {destination}")
