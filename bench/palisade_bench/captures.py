"""The IP packets of a pcap or pcapng file."""

import itertools
import struct
from pathlib import Path
from typing import NamedTuple

import dpkt

from palisade_bench.results import BenchError

MOST_PACKETS = 65_536  # as in load_source.c
MTU = 1500

# By link type: where its header has an EtherType, if it has one, and the header's size.
_LINKS = {0: (None, 4), 1: (12, 14), 113: (14, 16), 276: (0, 20)} | dict.fromkeys(
    [101, 228, 229], (None, 0)
)
_VLANS = b"\x81\x00", b"\x88\xa8"
_IP = b"\x08\x00", b"\x86\xdd"


class Capture(NamedTuple):
    packets: list[bytes]
    left_out: int  # among the records that were read: not IP, or over the MTU


def read(path: Path) -> Capture:
    """Its first `MOST_PACKETS` records."""
    mend = "Name a pcap or pcapng file of Ethernet, raw IP or Linux's `any` device."
    found: list[bytes | None] = []
    try:
        with path.open("rb") as file:
            reader = dpkt.pcap.UniversalReader(file)
            if (link := reader.datalink()) not in _LINKS:
                raise BenchError(f"{path}: its link type is {link}.\n{mend}")
            for _, frame in itertools.islice(reader, MOST_PACKETS):
                found.append(_packet(frame, *_LINKS[link]))
    except (ValueError, dpkt.Error, struct.error, MemoryError):
        cause = f"record {len(found) + 1} is damaged" if found else "it is not a capture"
        raise BenchError(f"{path}: {cause}.\n{mend}") from None
    if not (packets := [each for each in found if each]):
        raise BenchError(f"{path}: it has no IP packet of up to {MTU} octets.\n{mend}")
    return Capture(packets, len(found) - len(packets))


def _packet(frame: bytes, kind: int | None, start: int) -> bytes | None:
    """At the length that its header gives, with zeros for what the capture cut off."""
    if kind is not None:
        while frame[kind : kind + 2] in _VLANS:
            kind, start = start + 2, start + 4
        if frame[kind : kind + 2] not in _IP:
            return None
    packet = frame[start:]
    match packet[0] >> 4 if len(packet) >= 20 else None:
        case 4:
            size = int.from_bytes(packet[2:4])
        case 6:
            size = 40 + int.from_bytes(packet[4:6])
        case _:
            return None
    return packet[:size].ljust(size, b"\0") if 20 <= size <= MTU else None
