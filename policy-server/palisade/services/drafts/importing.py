"""Other programs' files, as policy files that a draft can take in."""

from enum import StrEnum

from palisade.errors import InvalidError
from palisade.importers import Imported, Source, classbench, inventory, iptables, swanctl


class Format(StrEnum):
    IPTABLES = "iptables"
    SWANCTL = "swanctl"
    CSV = "csv"
    CLASSBENCH = "classbench"


def translate(kind: Format, source: Source, *more: Source, gateway: str) -> Imported:
    """`gateway` names the one whose file it is. Only iptables has `more`: the file for IPv6."""
    if more and kind is not Format.IPTABLES:
        raise InvalidError("this format takes one file at a time.", "Import them one by one.")
    match kind:
        case Format.IPTABLES:
            return iptables.translate(source, *more, gateway=gateway)
        case Format.SWANCTL:
            return swanctl.translate(source, gateway=gateway)
        case Format.CSV:
            return inventory.translate(source)
        case Format.CLASSBENCH:
            return classbench.translate(source, gateway=gateway)
