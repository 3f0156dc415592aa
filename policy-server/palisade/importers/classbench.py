"""ClassBench filter sets: `@source destination ports : ports ports : ports protocol/mask flags`."""

import re
from collections.abc import Iterator
from itertools import cycle

from palisade.errors import InvalidError
from palisade.importers.notation import format_ports, format_service, parse_network
from palisade.importers.source import Place, Report, Source, read_lines, start_of
from palisade.importers.writer import (
    DEFAULT_GATEWAY,
    Imported,
    Value,
    Writer,
    check_gateway_name,
    one_or_list,
)
from palisade.policy.ports import LAST_PORT, WITH_PORTS
from palisade.policy.sections.policies import MAX_RULES

ACTIONS = {"alternate": ("accept", "drop"), "accept": ("accept",), "drop": ("drop",)}

_FILTER = re.compile(
    r"@?(?P<source>\S+) (?P<destination>\S+) "
    r"(?P<ports>\d{1,5} ?: ?\d{1,5} \d{1,5} ?: ?\d{1,5}) "
    r"0x(?P<protocol>[\da-f]{1,2})/0x(?P<mask>[\da-f]{1,2})"
    r"(?: 0x[\da-f]{1,4}/0x(?P<flags>[\da-f]{1,4}))?",
    re.ASCII,
)
_SEPARATORS = str.maketrans('",;|', "    ")
_LIKE_A_FILTER = re.compile(r"@|\d+\.\d+\.\d+\.\d+|.*0x\w\w/0x")
_EXAMPLE = "Write it as @10.1.0.0/24 10.2.0.0/24 0 : 65535 80 : 80 0x06/0xFF 0x0000/0x0000."
_EVERY_PORT = [0, LAST_PORT]


def translate(
    source: Source, *, gateway: str = DEFAULT_GATEWAY, actions: str = "alternate"
) -> Imported:
    """One rule for each filter. A set has no actions, so `actions` picks them from `ACTIONS`."""
    check_gateway_name(gateway)
    report, start = Report(), start_of(source)
    filters = list(_filter_lines(source, report))
    if not filters:
        raise start.refusal("the file holds no ClassBench filter.", _EXAMPLE)
    if len(filters) > MAX_RULES:
        raise start.refusal(f"the file has more than {MAX_RULES:,} filters.", "Import fewer.")
    writer = Writer(start, f"Imported from a ClassBench set, which has no actions: {actions}.")
    writer.section("gateways", {gateway: (start, {})})
    writer.policy("classbench", {"gateways": [gateway]})
    for number, ((place, line), action) in enumerate(zip(filters, cycle(ACTIONS[actions])), 1):
        try:
            conditions = _conditions(place, line, report)
        except InvalidError as error:
            report.error(place, error.cause, error.mend)
        else:
            writer.rule(place, {"name": f"rule-{number}", **conditions, "action": action})
    return writer.finish(report)


def _filter_lines(source: Source, report: Report) -> Iterator[tuple[Place, str]]:
    in_title = True
    for place, raw in read_lines(source, report):
        line = " ".join(raw.translate(_SEPARATORS).lower().split())
        in_title = in_title and not _LIKE_A_FILTER.match(line)
        if line and not in_title and not line.startswith("#"):
            yield place, line


def _conditions(place: Place, line: str, report: Report) -> dict[str, Value]:
    found = _FILTER.fullmatch(line)
    if not found:
        raise InvalidError("this is not a ClassBench filter.", _EXAMPLE)
    numbers = [int(port) for port in found["ports"].replace(":", " ").split()]
    source_ports, ports = numbers[:2], numbers[2:]
    if not all(first <= last <= LAST_PORT for first, last in (source_ports, ports)):
        raise InvalidError("a range of ports is wrong.", f"Write it low : high, to {LAST_PORT}.")
    conditions: dict[str, Value] = {
        "from": str(parse_network(found["source"])),
        "to": str(parse_network(found["destination"])),
    }
    protocol, mask = int(found["protocol"], 16), int(found["mask"], 16)
    protocols = [protocol] if mask == 0xFF else [n for n in range(256) if not (n ^ protocol) & mask]
    if source_ports != _EVERY_PORT or ports != _EVERY_PORT:
        if WITH_PORTS.isdisjoint(protocols):
            source_ports = ports = _EVERY_PORT
            report.warning(
                place,
                "its protocol has no ports, so they are left out, and the rule matches all of it.",
                f"Give it 0 : {LAST_PORT} twice.",
            )
        else:
            protocols = [each for each in protocols if each in WITH_PORTS]
    if len(protocols) < 256:
        conditions["service"] = one_or_list([format_service(each, *ports) for each in protocols])
    if source_ports != _EVERY_PORT:
        conditions["source_port"] = format_ports(*source_ports)
    if int(found["flags"] or "0", 16):
        report.warning(
            place,
            "the flags are left out, so the rule matches all of its five-tuple.",
            "A rule judges whole flows, not the flags of single packets.",
        )
    return conditions
