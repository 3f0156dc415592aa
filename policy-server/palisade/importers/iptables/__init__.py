"""The filter tables of iptables-save and ip6tables-save, to one gateway's policy.

dump reads the text, rules the options, and chains flattens the jumps. replies finds where a
stateful policy is wider. layout and wording make the result into rules.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, pairwise

from palisade.importers.iptables import dump, layout, replies
from palisade.importers.iptables.boxes import (
    EVERYTHING,
    Algebra,
    Box,
    TooComplexError,
    between,
    numbers,
)
from palisade.importers.iptables.chains import Step, Table, Walk
from palisade.importers.iptables.dump import Dump
from palisade.importers.iptables.rules import ICMP, Stage
from palisade.importers.iptables.values import ICMP_REPLIES
from palisade.importers.iptables.wiring import LOOPBACK, UNNAMED, Wiring
from palisade.importers.iptables.wording import TCP, Wording
from palisade.importers.source import Place, Report, Source
from palisade.importers.writer import (
    DEFAULT_GATEWAY,
    Imported,
    Names,
    Value,
    Writer,
    check_gateway_name,
    one_or_list,
)
from palisade.policy.addresses import EVERYWHERE, Addresses
from palisade.policy.sections.policies import MAX_RULES

MAX_STEPS = 300_000  # of arithmetic on boxes, and this many more for each line:
STEPS_PER_LINE = 12

# The gateway's own traffic comes first, so that FORWARD's rules need not leave it out.
_ORDER = ("OUTPUT", "INPUT", "FORWARD")
_INTERFACE_KEYS = {"inputs": "in_interface", "outputs": "out_interface"}
_NAMED_FOR_IPV6 = re.compile(r"(ip6|v6|6\.)[^/\\]*$", re.IGNORECASE)

_Rule = tuple[Place, dict[str, Value], str]  # its origin, its keys, and a remark


def translate(
    source: Source,
    *more: Source,
    gateway: str = DEFAULT_GATEWAY,
    interfaces: Mapping[str, Sequence[str]] | None = None,
    family: int | None = None,
    in_doubt: str = "drop",
) -> Imported:
    """`interfaces` has the networks behind each. `family` is of tables that do not show theirs.

    `in_doubt` is the action for flows whose verdict hangs on what cannot be translated.
    """
    check_gateway_name(gateway)
    report = Report()
    dumps = [found for each in (source, *more) for found in dump.read(each, report)]
    report.raise_errors()
    wiring = Wiring(interfaces or {}, has_inputs=any(map(_has_inputs, dumps)))
    by_family = _by_family(dumps, family, report)
    tables = [Table(found, number, wiring, report) for number, found in sorted(by_family.items())]
    report.raise_errors()

    wording = Wording()
    policies = {
        f"ipv{table.family}": list(_rules(table, wiring, wording, in_doubt, report))
        for table in tables
    }
    start = dumps[0].place
    writer = Writer(start, "Imported from iptables: OUTPUT, then INPUT, then FORWARD.")
    writer.section("gateways", {gateway: (start, {})})
    for key, objects in ("networks", wording.networks), ("filters", wording.filters):
        writer.section(key, {name: (start, value) for name, value in objects.items()})
    for name, rules in policies.items():
        writer.policy(name, {"gateways": [gateway]})
        for rule in rules:
            writer.rule(*rule)
    return writer.finish(report)


def _lines(table: Dump) -> Iterator[dump.Line]:
    return (line for chain in table.chains.values() for line in chain.lines)


def _has_inputs(table: Dump) -> bool:
    return any(
        option.lower() in ("-i", "--in-interface") and value not in ("lo", "+")
        for line in _lines(table)
        for option, value in pairwise(line.words)
    )


def _by_family(dumps: list[Dump], default: int | None, report: Report) -> dict[int, Dump]:
    found: dict[int, Dump] = {}
    for table in sorted(dumps, key=lambda table: table.family is None):
        named_so = _NAMED_FOR_IPV6.search(table.place.file)
        family = table.family or default or (6 if named_so or 4 in found else 4)
        if family in found:
            raise table.place.refusal(
                f"this is a second filter table for IPv{family}.",
                "Import one gateway at a time, with one table for each family.",
            )
        found[family] = table
    for missing in {4, 6} - set(found):
        report.warning(
            dumps[0].place,
            f"there is no table for IPv{missing}, so the policy drops all of it.",
            "To keep it, import the files of iptables-save and ip6tables-save together.",
        )
    return found


def _packets(hook: str, family: int, stage: Stage) -> Box:
    """All that a hook can see, and that a policy has a say in."""
    interfaces = EVERYTHING.inputs - LOOPBACK
    addresses = Addresses(tuple(span for span in EVERYWHERE.spans if span.family == family))
    return Box(
        inputs=UNNAMED if hook == "OUTPUT" else interfaces,
        outputs=UNNAMED if hook == "INPUT" else interfaces,
        sources=addresses,
        destinations=addresses,
        protocols=between(1, 254) - numbers(ICMP[other] for other in ICMP if other != family),
        icmp_types=numbers(ICMP_REPLIES[family]) if stage is Stage.FIRST else EVERYTHING.icmp_types,
    )


def _rules(
    table: Table, wiring: Wiring, wording: Wording, in_doubt: str, report: Report
) -> Iterator[_Rule]:
    algebra = Algebra(MAX_STEPS + STEPS_PER_LINE * len(list(_lines(table.dump))))
    first, later = (
        {
            hook: Walk(table, hook, stage, in_doubt, algebra, report).run(
                _packets(hook, table.family, stage)
            )
            for hook in _ORDER
        }
        for stage in (Stage.FIRST, Stage.LATER)
    )
    replies.check(first, later, table.family, table.dump.place, report)
    _remark_on_broadcasts(first, report)
    names = Names()
    for hook, steps in first.items():
        whole = _packets(hook, table.family, Stage.FIRST)
        for entry in _entries(steps, whole, wiring, algebra, report):
            rule: dict[str, Value] = {"name": names.take(entry.rule.label)}
            rule |= wording.conditions(entry.box, whole, hook, entry.action)
            if entry.interfaces:
                key = _INTERFACE_KEYS[wiring.named_side]
                rule[key] = one_or_list(wiring.names(entry.interfaces))
            rule |= {"action": entry.action} | ({"log": True} if entry.log else {})
            if entry.box.icmp_types != whole.icmp_types:
                report.warning(
                    entry.rule.place,
                    "ICMP types are found by their offset, so ICMP with IP options is dropped.",
                    "If you need that, accept all of ICMP.",
                )
            doubts = entry.rule.doubts
            yield entry.rule.place, rule, f"too wide: {doubts[0].cause}" if doubts else ""


def _remark_on_broadcasts(steps: Mapping[str, list[Step]], report: Report) -> None:
    def actions(hook: str) -> set[str]:
        able = (step for step in steps[hook] if any(box.protocols != TCP for box in step.boxes))
        return {step.action for step in able}

    if actions("INPUT") | actions("FORWARD") >= {"accept", "drop"}:
        report.warning(
            steps["INPUT"][-1].rule.place,
            'a broadcast to a subnet is not for "self", so the rules from FORWARD judge it.',
            'If that matters, add such addresses to the network "broadcast".',
        )


def _entries(
    steps: list[Step], whole: Box, wiring: Wiring, algebra: Algebra, report: Report
) -> list[layout.Entry]:
    try:
        found = list(islice(layout.entries(steps, whole, wiring, algebra, report), MAX_RULES + 1))
        if len(found) <= MAX_RULES:
            return found
    except TooComplexError:
        pass
    raise steps[-1].rule.place.refusal(
        f"this chain expands to more than {MAX_RULES:,} rules, or is too intricate.",
        "Use fewer jumps and returns, and fewer negated interfaces.",
    )
