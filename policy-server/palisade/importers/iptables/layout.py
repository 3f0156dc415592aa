"""The steps of one hook, to rules that a policy can hold, in order."""

from collections.abc import Iterator
from typing import NamedTuple

from palisade.importers.iptables.boxes import Algebra, Box, Numbers, members, numbers
from palisade.importers.iptables.chains import LOG, Step
from palisade.importers.iptables.rules import Rule
from palisade.importers.iptables.wiring import UNNAMED, Wiring
from palisade.importers.source import Report


class Entry(NamedTuple):
    rule: Rule
    box: Box
    action: str
    log: bool
    interfaces: Numbers | None = None  # None is any


def entries(
    steps: list[Step], whole: Box, wiring: Wiring, algebra: Algebra, report: Report
) -> Iterator[Entry]:
    found = list(_with_logs(steps, algebra, report))
    if wiring.named_side == "inputs" and whole.outputs != UNNAMED:
        found = [entry for entry in (_routed(each, whole, wiring) for each in found) if entry]
    return _by_interface(found, getattr(whole, wiring.named_side), wiring.named_side)


def _with_logs(steps: list[Step], algebra: Algebra, report: Report) -> Iterator[Entry]:
    """A policy logs only where it decides, so a LOG marks the rules after it that lie within it."""
    logging: Step | None = None
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        if step.action != LOG:
            for box in step.boxes:
                log = logging is not None and not algebra.without([box], logging.boxes)
                yield Entry(step.rule, box, step.action, log)
            continue
        logging = step
        if following is None or following.boxes != step.boxes:
            report.warning(
                step.rule.place,
                "a policy logs only where a rule decides, so some of this may not be logged.",
                'Add "log: true" to the rules that should.',
            )


def _routed(entry: Entry, whole: Box, wiring: Wiring) -> Entry | None:
    box = entry.box
    if box.outputs == whole.outputs:
        return entry
    destinations = box.destinations & wiring.behind(box.outputs)
    return entry._replace(box=box._replace(destinations=destinations)) if destinations else None


def _by_interface(found: list[Entry], every: Numbers, side: str) -> Iterator[Entry]:
    """A rule cannot say "all but eth0". So eth0 gets its rules first, up to one that takes all."""
    sets: list[Numbers] = [getattr(entry.box, side) for entry in found]
    excepted = Numbers.of(span for each in sets if UNNAMED & each for span in (every - each).spans)
    for number in members(excepted):
        for entry, interfaces in zip(found, sets, strict=True):
            if number in interfaces:
                yield entry._replace(interfaces=numbers([number]))
    for entry, interfaces in zip(found, sets, strict=True):
        if UNNAMED & interfaces:
            yield entry
        elif rest := interfaces - excepted:
            yield entry._replace(interfaces=rest)
