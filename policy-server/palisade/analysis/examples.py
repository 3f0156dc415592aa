"""Making a set of packets readable: a likely member of it, and a short list of its parts."""

from collections.abc import Iterable, Sequence
from itertools import islice

from palisade.analysis import dimensions as dim
from palisade.analysis.book import Book
from palisade.analysis.dimensions import Role, numbers_of
from palisade.analysis.frame import DESTINATION, ROLE, SERVICE, SOURCE, Frame, one_family
from palisade.analysis.lineup import View
from palisade.analysis.results import Flow
from palisade.analysis.search import Wall, escape
from palisade.analysis.space import (
    Box,
    Point,
    Ranges,
    corner,
    meet,
    minus,
    narrow,
    put,
    ranges,
    spans,
    union,
    without,
)
from palisade.policy.addresses import Addresses, Span
from palisade.policy.model import Gateway

_MAX_LISTED = 4  # parts of one change's traffic
_MAX_EXCEPTIONS = 8  # rules that are cut out of it

_STRANGERS = [
    numbers_of(Addresses.of(map(Span.parse, prefixes)))
    for prefixes in (["198.51.100.0/24", "2001:db8:a::/64"], ["203.0.113.0/24", "2001:db8:b::/64"])
]


def typical(frame: Frame, box: Box, wall: Wall, gateway: Gateway) -> tuple[Point, Flow]:
    """A packet of `box` that passes `wall`. There must be one."""
    narrowed = box
    for at, dimension in enumerate(frame.dimensions):
        narrowed = _prefer(narrowed, at, dimension.likely, wall)
    own, inside = numbers_of(Addresses.single(gateway.address)), numbers_of(gateway.networks)
    for at, role in (SOURCE, Role.SENDER), (DESTINATION, Role.RECEIVER):
        liked = [inside, _STRANGERS[at]] if at == SOURCE else [_STRANGERS[at], inside]
        narrowed = _prefer(narrowed, at, [own] if narrowed[ROLE][0] == role else liked, wall)
        hosts = ranges((min(first + 1, last), last) for first, last in spans(narrowed[at]))
        if at == DESTINATION:
            elsewhere = (
                without(hosts, narrowed[SOURCE]),
                without(hosts, dim.one(narrowed[SOURCE][0])),
            )
            narrowed = _prefer(narrowed, at, elsewhere, wall)
        narrowed = _prefer(narrowed, at, [hosts], wall)
    point = corner(escape(narrowed, wall) or narrowed)
    return point, _in_words(frame, point, box, wall, gateway)


def _prefer(box: Box, at: int, choices: Sequence[Ranges], wall: Wall) -> Box:
    for liked in choices:
        narrower = narrow(box, at, liked)
        if narrower and (narrower == box or escape(narrower, wall)):
            return narrower
    return box


def _in_words(frame: Frame, point: Point, box: Box, wall: Wall, gateway: Gateway) -> Flow:
    """It gives only those other fields that the verdict depends on."""
    packet = tuple(map(dim.one, point))
    free = (*packet[: ROLE + 1], *frame.everything[ROLE + 1 :])
    rivals = [clause.box for _, clause in wall.overlaps(free)]
    plain = point[ROLE] == Role.FORWARDER or gateway.address in (point[SOURCE], point[DESTINATION])
    given = [] if plain else [dim.ROLE.describe(packet[ROLE])]
    for at, dimension in islice(enumerate(frame.dimensions), ROLE + 1, None):
        if all(each[at] == dimension.whole for each in (box, *rivals)):
            continue
        numbers = packet[at]
        if dimension.vague:
            numbers = box[at]
            for _, clause in wall.overlaps(put(packet, at, numbers)):
                numbers = without(numbers, clause.box[at])
        given.append(dimension.describe(numbers))
    source, destination = (dim.SOURCE.describe(packet[at]) for at in (SOURCE, DESTINATION))
    return Flow(source, destination, dim.SERVICE.describe(packet[SERVICE]), tuple(given))


def remainder(book: Book, box: Box, ahead: View) -> tuple[list[Box], bool]:
    """`box` without what the rules ahead take, while it stays short; and whether that is all."""
    left, exact = [box], True
    overlaps = Wall(book, ahead.possible & ~book.phantoms, ahead.gateway).overlaps(box)
    for position, clause in islice(overlaps, _MAX_EXCEPTIONS):
        pieces = (one_family(piece) for each in left for piece in minus(each, clause.box))
        fewer = _joined(filter(None, pieces))
        # Most policies begin with a rule for `self`, which is not worth a line in every change.
        most = _MAX_LISTED if clause.box[ROLE] == box[ROLE] else len(left)
        if ahead.certain >> position & 1 and 0 < len(fewer) <= most:
            left = fewer
        else:
            exact &= not any(meet(each, clause.box) for each in left)
    return left, exact and next(overlaps, None) is None


def summary(remainders: Iterable[tuple[list[Box], bool]]) -> tuple[list[Box], bool]:
    """A few boxes that hold all of these, and whether they hold nothing else."""
    lists, exact = zip(*remainders, strict=True)
    boxes = list(dict.fromkeys(box for each in lists for box in each))
    if len(boxes) <= _MAX_EXCEPTIONS and len(joined := _joined(boxes)) <= _MAX_LISTED:
        return joined, all(exact)
    return [tuple(union(set(sets)) for sets in zip(*boxes, strict=True))], False


def _joined(boxes: Iterable[Box]) -> list[Box]:
    """The same packets, with boxes that differ in one field made one."""
    joined: list[Box] = []
    for box in boxes:
        for number, other in enumerate(joined):
            at, *more = [at for at, numbers in enumerate(box) if numbers != other[at]] or [0]
            if not more:
                joined[number] = put(box, at, union([box[at], other[at]]))
                break
        else:
            joined.append(box)
    return joined
