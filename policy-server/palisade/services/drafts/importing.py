"""Other programs' files, as policy files that a draft can take in."""

from enum import StrEnum

from palisade.importers import Imported, Source, classbench, inventory, iptables, swanctl


class Format(StrEnum):
    IPTABLES = "iptables"
    SWANCTL = "swanctl"
    CSV = "csv"
    CLASSBENCH = "classbench"


def translate(kind: Format, name: str, data: bytes, gateway: str) -> Imported:
    """`gateway` names the one whose file it is. A CSV list needs none."""
    source = Source(name, data)
    match kind:
        case Format.IPTABLES:
            return iptables.translate(source, gateway=gateway)
        case Format.SWANCTL:
            return swanctl.translate(source, gateway=gateway)
        case Format.CSV:
            return inventory.translate(source)
        case Format.CLASSBENCH:
            return classbench.translate(source, gateway=gateway)
