"""Bandwidth: the links that guarantees are kept on. The limits and guarantees are in the rules."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from palisade.errors import listing, quote
from palisade.policy import fields, vocabulary
from palisade.policy.defences.kind import Figures, Kind, Readings, rows_in
from palisade.policy.document import MisplacedError, Node
from palisade.policy.model import Defence, Packet, Rule
from palisade.policy.objects import Objects
from palisade.policy.rates import format_rate, read_rate
from palisade.rows import CLASSES, Key, Rows

LINKS = "palisadeBandwidthLinkTable"
MAX_LINKS = 16
MAX_CLASSES = 128  # the agent's 512 hold the old, the new, and what aborted pushes left
MOST_GUARANTEED = 90  # percent; the gateway's own traffic has 5, and the rest must not starve

_SLOWEST_LINK = 64
_FIGURES = {
    "palisadeBandwidthPackets": "Packets",
    "palisadeBandwidthLimitDrops": "Over limit",
    "palisadeBandwidthQueueDrops": "Queue full",
}


@dataclass(frozen=True)
class Bandwidth(Defence):
    links: Mapping[str, int]  # in kbit/s

    @property
    def interfaces(self) -> Collection[str]:
        return self.links

    def rows(self) -> Rows:
        return {
            Key(LINKS, (name,)): {"palisadeBandwidthLinkRate": rate}
            for name, rate in self.links.items()
        }

    def remarks(self, packet: Packet, rule: Rule) -> Iterator[str]:
        links = [name for name in self.links if packet.out_interface in (None, name)]
        if rule.limit:
            yield f"limits rule {quote(rule.name)} to {format_rate(rule.limit)} each way"
        if not links:
            return
        where = f"if it leaves by {listing(links, 'or')}"
        if rule.guarantee:
            yield f"guarantees rule {quote(rule.name)} {format_rate(rule.guarantee)}, {where}"
        else:
            yield f"gives it a share of what the guarantees leave, {where}"

    def objections(self, rules: Sequence[Rule]) -> Iterator[str]:
        if (classes := sum(rule.has_class for rule in rules)) > MAX_CLASSES:
            yield f"{classes:,} rules have a limit or a guarantee, and at most {MAX_CLASSES} may."
        guaranteed = sum(rule.guarantee for rule in rules)
        if guaranteed and not self.links:
            name = next(rule.name for rule in rules if rule.guarantee)
            yield f'rule {quote(name)} has a guarantee, but "links" gives no rate to take it from.'
        for name, rate in self.links.items():
            if 100 * guaranteed > MOST_GUARANTEED * rate:
                yield (
                    f"the rules' guarantees come to {format_rate(guaranteed)}, which is more than "
                    f"{MOST_GUARANTEED}% of the {format_rate(rate)} of {name}."
                )


def _link(name: str, node: Node) -> int:
    fields.parsed(Node(node.line, name), fields.parse_interface)
    try:
        rate = read_rate(node)
    except MisplacedError as error:
        raise MisplacedError(error.line, f"link {name}: {error.cause}", error.mend) from None
    if rate < _SLOWEST_LINK:
        cause = f"link {name} would be too slow to manage the gateway over."
        raise MisplacedError(node.line, cause, f"Give at least {format_rate(_SLOWEST_LINK)}.")
    return rate


def _read(node: Node, objects: Objects) -> Bandwidth:
    given = fields.record(node, vocabulary.BANDWIDTH)
    links = fields.mapping(given["links"]) if "links" in given else {}
    if len(links) > MAX_LINKS:
        cause = f"there are {len(links):,} links, and the limit is {MAX_LINKS}."
        raise MisplacedError(node.line, cause, "Name only those that can be full.")
    rates = {name: _link(name, rate) for name, rate in links.items()}
    return Bandwidth(node.line, fields.summary(node), rates)


def _counters(readings: Readings) -> Iterator[tuple[str, int]]:
    for link, row in rows_in(readings, LINKS):
        yield f"other packets dropped at {link}", row["palisadeBandwidthLinkOtherDrops"]
        yield f"own packets dropped at {link}", row["palisadeBandwidthLinkOwnDrops"]


def _classes(readings: Readings) -> Figures:
    lines = (
        (row["palisadeBandwidthName"] or f"class {number}", tuple(row[each] for each in _FIGURES))
        for number, row in rows_in(readings, CLASSES)
    )
    return Figures(("Rule", *_FIGURES.values()), sorted(lines))


KIND = Kind("bandwidth", "shaper", _read, (LINKS,), (LINKS, CLASSES), _counters, _classes)
