"""Rates of traffic, which are kept in kilobits a second."""

from palisade.policy import fields
from palisade.policy.document import Node

_UNITS = {"kbit": 1, "Mbit": 1000, "Gbit": 1_000_000}
_FASTEST = 100 * _UNITS["Gbit"]


def read_rate(node: Node) -> int:
    return fields.quantity(node, _UNITS, _FASTEST)


def format_rate(rate: int) -> str:
    unit = next(unit for unit in reversed(_UNITS) if rate % _UNITS[unit] == 0)
    return f"{rate // _UNITS[unit]}{unit}"
