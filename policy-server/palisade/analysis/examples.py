"""Making a set of packets readable: a likely member of it, and a short list of its parts."""

from collections.abc import Iterator, Sequence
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
    minus,
    narrow,
    put,
    ranges,
    spans,
    without,
)
from palisade.policy.addresses import Addresses, Span
from palisade.policy.model import Gateway

MAX_LISTED = 4  # parts of one change's traffic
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


def remainder(book: Book, boxes: Sequence[Box], ahead: View) -> tuple[list[Box], bool]:
    """`boxes` without what the rules ahead take, while it stays short; and whether that is all."""
    left, exact = _joined(boxes), True
    rules = Wall(book, ahead.possible & ~book.phantoms, ahead.gateway)
    overlaps = (overlap for box in boxes for overlap in rules.overlaps(box))
    for position, clause in islice(overlaps, _MAX_EXCEPTIONS):
        pieces = (one_family(piece) for box in left for piece in minus(box, clause.box))
        fewer = _joined(list(filter(None, pieces)))
        if ahead.certain >> position & 1 and 0 < len(fewer) <= MAX_LISTED:
            left = fewer
        else:
            exact &= fewer == left
    return left, exact and next(overlaps, None) is None


def _joined(boxes: Sequence[Box]) -> list[Box]:
    """The same packets, with boxes that differ in one field made one."""
    joined: list[Box] = []
    for box in boxes:
        for number, other in enumerate(joined):
            at, *more = list(_differing(box, other)) or [0]
            if not more:
                joined[number] = put(box, at, ranges([*spans(box[at]), *spans(other[at])]))
                break
        else:
            joined.append(box)
    return joined


def _differing(one: Box, other: Box) -> Iterator[int]:
    return (at for at, numbers in enumerate(one) if numbers != other[at])
