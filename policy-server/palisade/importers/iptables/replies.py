"""Where iptables lets a flow begin, but stops the rest of it.

A policy's rule accepts a whole flow, so there it is wider than the original.
"""

from collections.abc import Iterator, Mapping

from palisade.importers.iptables.boxes import EVERYTHING, Algebra, Box, TooComplexError, numbers
from palisade.importers.iptables.chains import LOG, Step
from palisade.importers.iptables.values import ICMP_REPLIES
from palisade.importers.source import Place, Report

MAX_STEPS = 200_000

_ANSWERED_IN = {"INPUT": "OUTPUT", "OUTPUT": "INPUT", "FORWARD": "FORWARD"}
_FEW_PORTS = 1024
_STATEFUL = "A policy is stateful, so it passes them."
_MEND = "If they should not pass, add a rule that drops those flows."


def check(
    first: Mapping[str, list[Step]],
    later: Mapping[str, list[Step]],
    family: int,
    table: Place,
    report: Report,
) -> None:
    algebra = Algebra(MAX_STEPS)
    try:
        for hook, steps in first.items():
            if all(step.action != "accept" for step in steps):
                continue
            for stop, boxes in _dropped(later[_ANSWERED_IN[hook]], algebra):
                flows = [flow for box in boxes if all(flow := _mirrored(box, family))]
                _report(steps, flows, stop, "replies to", algebra, report)
            # Where the two lists agree, a flow's later packets fare as its first did.
            pairs = enumerate(zip(steps, later[hook], strict=False))
            same = next((at for at, (a, b) in pairs if a.rule != b.rule), len(steps))
            for stop, boxes in _dropped(later[hook][same:], algebra):
                flows = algebra.without(boxes, _boxes(steps[:same]))
                _report(steps[same:], flows, stop, "later packets of", algebra, report)
    except TooComplexError:
        report.difference(
            table,
            "this table is too intricate to tell whether it passes the replies to all the flows "
            "that it accepts. The policy passes them.",
            "If that is right, begin each chain by accepting ESTABLISHED, and import it again.",
        )


def _boxes(steps: list[Step]) -> Iterator[Box]:
    return (box for step in steps if step.action != LOG for box in step.boxes)


def _dropped(steps: list[Step], algebra: Algebra) -> Iterator[tuple[Step, list[Box]]]:
    accepted: list[Box] = []
    for step in steps:
        if step.action == "accept":
            accepted += step.boxes
        elif step.action == "drop" and (boxes := algebra.without(step.boxes, accepted)):
            yield step, boxes


def _mirrored(reply: Box, family: int) -> Box:
    """The first packets of the flows that these packets would answer."""
    asking = ICMP_REPLIES[family]
    return EVERYTHING._replace(
        inputs=reply.outputs,
        outputs=reply.inputs,
        sources=reply.destinations,
        destinations=reply.sources,
        protocols=reply.protocols,
        ports=reply.source_ports,
        source_ports=reply.ports,
        icmp_types=numbers(kind for kind, answer in asking.items() if answer in reply.icmp_types),
    )


def _report(
    steps: list[Step], flows: list[Box], stop: Step, what: str, algebra: Algebra, report: Report
) -> None:
    warned = False
    for step in steps:
        if not flows:
            return
        if step.action == "accept" and (shared := algebra.common(flows, step.boxes)):
            cause = f"this drops {what} flows that line {step.rule.place.line} accepts"
            if not all(map(_is_coincidence, shared)) or any(map(_is_coincidence, step.boxes)):
                report.difference(stop.rule.place, f"{cause}. {_STATEFUL}", _MEND)
                return
            if not warned:
                cause += ", if their source port happens to be one that it names"
                report.warning(stop.rule.place, f"{cause}. {_STATEFUL}", _MEND)
                warned = True
        flows = algebra.without(flows, _boxes([step]))


def _is_coincidence(flows: Box) -> bool:
    """A rule against port 25 also stops the replies to a client that chose 25 as its own."""
    return sum(last - first + 1 for first, last in flows.source_ports.spans) <= _FEW_PORTS
