"""The fields that a book's boxes have: four that all need, and those that its rules ask about."""

from collections.abc import Iterable

from palisade.analysis import dimensions as dim
from palisade.analysis.results import Flow
from palisade.analysis.space import Box, common
from palisade.analysis.terms import IPV4, IPV6, Term

_CORE = dim.SOURCE, dim.DESTINATION, dim.SERVICE, dim.ROLE
SOURCE, DESTINATION, SERVICE, ROLE = range(len(_CORE))


class Frame:
    def __init__(self, terms: Iterable[Term]) -> None:
        used = dict.fromkeys([*_CORE, *(dimension for term in terms for dimension in term)])
        self.dimensions = tuple(used)
        self._places = {dimension: at for at, dimension in enumerate(used)}
        self.everything: Box = tuple(dimension.whole for dimension in used)

    def box(self, term: Term) -> Box:
        fields = list(self.everything)
        for dimension, numbers in term.items():
            fields[self._places[dimension]] = numbers
        return tuple(fields)

    def boxes(self, terms: Iterable[Term]) -> tuple[Box, ...]:
        return tuple(filter(None, (one_family(self.box(term)) for term in terms)))

    def flow(self, box: Box) -> Flow:
        sides = [box[SOURCE], box[DESTINATION]]
        for at in SOURCE, DESTINATION:  # the other side tells the family
            if sides[at] in (IPV4, IPV6) and box[1 - at] not in (IPV4, IPV6):
                sides[at] = self.everything[at]
        fields = zip(self.dimensions, (*sides, *box[SERVICE:]), strict=True)
        words = [
            dimension.describe(numbers)
            for at, (dimension, numbers) in enumerate(fields)
            if at < ROLE or numbers != dimension.whole
        ]
        return Flow(words[SOURCE], words[DESTINATION], words[SERVICE], tuple(words[ROLE:]))


def one_family(box: Box) -> Box | None:
    """`box` without the addresses of a family that its other side lacks."""
    source, destination = box[SOURCE], box[DESTINATION]
    ipv4 = source[0] < IPV6[0] and destination[0] < IPV6[0]
    ipv6 = source[-1] > IPV6[0] and destination[-1] > IPV6[0]
    if ipv4 == ipv6:
        return box if ipv4 else None
    family = IPV4 if ipv4 else IPV6
    return common(source, family), common(destination, family), *box[SERVICE:]
