"""Reading the conditions of a rule, and named filters."""

from collections.abc import Callable, Mapping
from functools import partial

from palisade.errors import InvalidError, listing, quote, suggest
from palisade.policy import conditions, fields, vocabulary
from palisade.policy.conditions import COMPARISONS, Condition, Not, Schedule, all_of, any_of
from palisade.policy.document import MisplacedError, Node
from palisade.policy.fields import Problems
from palisade.policy.objects import Definitions, Objects, Section
from palisade.policy.ports import LAST_PORT
from palisade.policy.traffic import ANY_HOST, ANY_SERVICE

MAX_PARTS = 2_000  # of one filter, once names are replaced by what they stand for
MAX_DEPTH = 16  # the agent follows 32 levels, and the compiler adds some

_MAX_OCTETS = 1024
_CODE_POINTS = (
    {"be": 0, "le": 1, "ef": 46}
    | {f"cs{level}": 8 * level for level in range(8)}
    | {f"af{level}{drop}": 8 * level + 2 * drop for level in (1, 2, 3, 4) for drop in (1, 2, 3)}
)


class Filters:
    def __init__(self, problems: Problems, objects: Objects, schedules: Section[Schedule]) -> None:
        self._objects = objects
        self._schedules = schedules
        self.named = Definitions(problems, self._any_of)
        self.kinds: Mapping[str, Callable[[Node], Condition]] = {
            "source_port": partial(_one_of, _source_ports),
            "dscp": partial(_one_of, lambda word: conditions.Dscp(parse_dscp(word))),
            "flow_label": partial(_one_of, _flow_label),
            "during": self._during,
            "bytes": _octets,
            "ipso": _ipso,
            "flood": lambda node: conditions.Flood(fields.choice(node, vocabulary.FLOOD_ROLES)),
            "filter": self._any_of,
            "not": lambda node: Not(self._any_of(node)),
            "any_of": self._any_of,
            "all_of": lambda node: _bounded(node, all_of(*self._operands(node))),
        }

    def _during(self, node: Node) -> Condition:
        return any_of(*map(self._schedules.use, fields.entries(node, "Name a schedule.")))

    def _any_of(self, node: Node) -> Condition:
        return _bounded(node, any_of(*self._operands(node)))

    def _operands(self, node: Node) -> list[Condition]:
        items = fields.entries(node, "Fill it, or remove the key.")
        if len(items) > MAX_PARTS:
            raise _too_large(node)
        return [self._filter(item) for item in items]

    def _filter(self, node: Node) -> Condition:
        if not isinstance(node.value, dict):
            return fields.parsed(node, self._by_name)
        given = fields.record(node, vocabulary.FILTER)
        parts = [self.kinds[key](value) for key, value in given.items() if key in self.kinds]
        if not given:
            raise MisplacedError(node.line, "the filter is empty.", "Say what it matches.")
        if len(parts) == len(given):
            return all_of(*parts)
        source, destination = (
            self._objects.hosts(given[key]) if key in given else ANY_HOST for key in ("from", "to")
        )
        service = self._objects.service(given["service"]) if "service" in given else ANY_SERVICE
        traffic = conditions.Traffic(source, destination, service)
        with fields.at(node.line):
            check_families(traffic)
        return all_of(traffic, *parts)

    def _by_name(self, word: str) -> Condition:
        if word not in self.named:
            mend = "Define it under filters, or write one in braces: {from: 10.1.0.0/24}."
            raise InvalidError(
                f"no filter is named {quote(word)}.", suggest(word, self.named.names, mend)
            )
        return self.named.use(word)


def check_families(traffic: conditions.Traffic) -> None:
    families = traffic.source.families & traffic.destination.families
    if not families:
        raise InvalidError(
            "one side is IPv4 and the other IPv6, so it can never match.",
            "Give from and to addresses of the same family.",
        )
    if not families & traffic.service.families:
        raise InvalidError(
            "its service does not exist in the family of its addresses, so it can never match.",
            "Write icmp for IPv4, and icmpv6 for IPv6.",
        )


def parse_dscp(word: str) -> int:
    if word.lower() in _CODE_POINTS:
        return _CODE_POINTS[word.lower()]
    if not word[0].isdigit():
        raise InvalidError(f"{quote(word)} is not a code point.", "Write one such as ef or af41.")
    return fields.integer(word, 0, 63)


def _bounded(node: Node, condition: Condition) -> Condition:
    """Names that use other names can double a filter at each step, so look before going on."""
    level, parts = [condition], 0
    for _ in range(MAX_DEPTH):
        parts += len(level)
        if parts > MAX_PARTS:
            break
        if not (level := [operand for each in level for operand in each.operands]):
            return condition
    raise _too_large(node)


def _too_large(node: Node) -> MisplacedError:
    cause = f"the filter has more than {MAX_PARTS:,} parts, or {MAX_DEPTH} levels."
    return MisplacedError(node.line, cause, "Divide it among several rules.")


def _one_of(parse: Callable[[str], Condition], node: Node) -> Condition:
    return _bounded(node, any_of(*fields.each(node, parse)))


def _source_ports(text: str) -> Condition:
    start, dash, end = (word.strip() for word in text.partition("-"))
    first = fields.integer(start, 0, LAST_PORT)
    last = fields.integer(end, first, LAST_PORT) if dash else first
    if (first, last) == (0, LAST_PORT):
        raise InvalidError("that is every port.", "Remove the key.")
    return conditions.SourcePorts(first, last)


def _flow_label(word: str) -> Condition:
    return conditions.FlowLabel(fields.integer(word, 1, (1 << 20) - 1))


def _octets(node: Node) -> Condition:
    given = fields.record(node, vocabulary.OCTETS)
    if "at" not in given or len(given) == 1:
        mend = f"Write {{at: 8, below: 5}}. The comparisons are {listing(COMPARISONS)}."
        raise MisplacedError(node.line, "it needs an offset and a comparison.", mend)
    offset = fields.number(given["at"], 0, LAST_PORT)
    return all_of(
        *(
            conditions.Octets(offset, key, fields.parsed(value, _octet_string))
            for key, value in given.items()
            if key in COMPARISONS
        )
    )


def _octet_string(word: str) -> bytes:
    if not word.lower().startswith("0x"):
        return bytes([fields.integer(word, 0, 255)])
    try:
        if 0 < len(value := bytes.fromhex(word[2:])) <= _MAX_OCTETS:
            return value
    except ValueError:
        pass
    raise InvalidError(
        f"{quote(word)} is not 1 to {_MAX_OCTETS:,} octets.", "Write two digits for each: 0x05dc."
    )


def _ipso(node: Node) -> Condition:
    given = fields.record(node, vocabulary.IPSO)
    classification, authority = (
        fields.choice(given[key], schema["enum"]) if key in given else None
        for key, schema in vocabulary.IPSO.items()
    )
    return conditions.Ipso(classification, authority)
