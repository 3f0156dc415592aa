"""A packet's way, for a terminal."""

from collections.abc import Iterator

from palisade.analysis.results import Leg, Trace
from palisade.errors import printable, quote


def lines(trace: Trace) -> Iterator[str]:
    return map(printable, _lines(trace))


def _lines(trace: Trace) -> Iterator[str]:
    yield str(trace.flow)
    width = max((len(hop.gateway) for hop in trace.hops), default=0)
    for number, hop in enumerate(trace.hops):
        if number or hop.arrives:
            yield f"    | {_leg(hop.arrives)}"
        yield f"  {hop.gateway:{width}}  {hop.action:7}  {hop.reason}"
    yield f"{trace.action}: {trace.reason}"
    yield from (f"note: {note}" for note in trace.notes)


def _leg(leg: Leg | None) -> str:
    if leg is None:
        return "in clear"
    words = [f"SA {leg.sender} -> {leg.receiver} with {quote(leg.protection)}"]
    words += [f"{leg.mode} mode", leg.algorithms, *filter(None, [leg.state])]
    return ", ".join(words + [f"SPI 0x{spi:08x}" for spi in leg.spis])
