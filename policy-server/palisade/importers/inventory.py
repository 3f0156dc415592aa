"""CSV lists of gateways, or of networks. Rows that share a name add up."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field

from palisade.errors import InvalidError, quote
from palisade.importers import table
from palisade.importers.notation import parse_network
from palisade.importers.source import Place, Report, Source
from palisade.importers.writer import Imported, Value, Writer
from palisade.policy import fields
from palisade.policy.addresses import Span, format_address, parse_address

MAX_ROWS = 50_000

_HEADINGS = {
    "name": "name networkname subnetname object objectname label",
    "gateway": "gateway gatewayname hostname host device devicename firewall router",
    "site": "site sitename",
    "address": "address ip ipaddress ipv ipvaddress addr endpoint wan wanip wanaddress gatewayip",
    "public_address": "publicaddress publicip public nataddress natip externalip externaladdress",
    "networks": "network subnet cidr prefix range iprange lan lannetwork lansubnet networkaddress",
    "mask": "mask netmask subnetmask prefixlength",
    "first": "first start startip firstip startaddress firstaddress",
    "last": "last end endip lastip endaddress lastaddress",
    "tags": "tag",
}
_MEANINGS = {heading: key for key, headings in _HEADINGS.items() for heading in headings.split()}
_NAMING = ("name", "gateway", "site")
_OF_GATEWAYS = {"gateway", "public_address", "tags"}
_BETWEEN_ITEMS = re.compile(r"[,;|\s]+")
_JOINT = re.compile(r" ?([-/]) ?")
_DOTTED_MASK = re.compile(r" (?=255(\.\d+){3}(?!\S))(?!255\.255\.255\.255)")

# After an address and a space, these could be its mask, or a wildcard mask, or a second address.
_UNCLEAR_MASK = re.compile(
    r"(?<![\d./-])\d+(\.\d+){3} +"
    r"(?P<mask>0(\.\d+){3}|(128|192|224|240|248|252|254)(\.0){3}|255(\.255){3})(?![\d./-])"
)


@dataclass
class _Entry:
    place: Place
    addresses: dict[str, str] = field(default_factory=dict)
    lists: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


class _Spellings:
    """Names that differ only in letter case, or in how Unicode writes them, are one name."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._first: dict[str, str] = {}

    def settle(self, place: Place, text: str) -> str:
        name = " ".join(text.split())
        key = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        first = self._first.setdefault(key, unicodedata.normalize("NFC", name))
        if first != unicodedata.normalize("NFC", name):
            cause = f"{quote(name)} is taken to be {quote(first)}."
            self._report.warning(place, cause, "If they are two things, rename one.")
        return first


def translate(source: Source, *, kind: str | None = None) -> Imported:
    """`kind` is "gateways" or "networks". Without it, the header tells."""
    report = Report()
    sheet = table.read(source, _MEANINGS, report)
    naming = next((column for column in _NAMING if column in sheet.columns), None)
    if naming is None:
        raise sheet.header.refusal("no column holds the names.", 'Head that column "name".')
    if len(sheet.rows) > MAX_ROWS:
        raise sheet.header.refusal(f"there are more than {MAX_ROWS:,} rows.", "Import fewer.")
    kind = kind or _kind(sheet, report)
    unread = set(_NAMING) - {naming} | ({"public_address", "tags"} if kind == "networks" else set())
    for column in unread.intersection(sheet.columns):
        cause = f"the column for {column} is left out."
        report.warning(sheet.header, cause, f"It means nothing in this list of {kind}.")
    entries: dict[str, _Entry] = {}
    names, tags = _Spellings(report), _Spellings(report)
    for place, cells in sheet.rows:
        row = defaultdict[str, list[str]](list)
        for column, cell in cells:
            if column not in unread:
                row["networks" if (kind, column) == ("networks", "address") else column] += [cell]
        given = [names.settle(place, cell) for cell in row.pop(naming, [])]
        if not row:
            report.warning(place, "this row has no address, so it is left out.", "Give it one.")
            continue
        words = _BETWEEN_ITEMS.split(" ".join(row["tags"]))
        row["tags"] = [tags.settle(place, word) for word in words if word]
        try:
            _add(entries.setdefault(_name(given), _Entry(place)), row)
        except InvalidError as error:
            report.error(place, error.cause, error.mend)
    if not entries and not report.errors:
        raise sheet.header.refusal("no row follows this header.", f"List the {kind} below it.")
    writer = Writer(sheet.header, f"Imported from a list of {kind}.")
    writer.section(kind, {name: (each.place, _value(each, kind)) for name, each in entries.items()})
    return writer.finish(report)


def _kind(sheet: table.Table, report: Report) -> str:
    columns = set(sheet.columns)
    if columns & _OF_GATEWAYS or {"address", "networks"} <= columns:
        return "gateways"
    cells = (cell for _, cells in sheet.rows for column, cell in cells if column == "address")
    if "address" not in columns or "mask" in columns or any(map(_is_network, cells)):
        return "networks"
    report.warning(
        sheet.header,
        "names and addresses could be gateways or networks; they are read as gateways.",
        "Give --kind to choose.",
    )
    return "gateways"


def _is_network(cell: str) -> bool:
    return any(mark in cell for mark in "/-,; ")


def _name(cells: list[str]) -> str:
    if not cells:
        raise InvalidError("this row has no name.", "Give it one, on each of its rows.")
    return fields.check_host_name(cells[0])


def _add(entry: _Entry, row: dict[str, list[str]]) -> None:
    for column in "address", "public_address":
        for cell in row.get(column, ()):
            dynamic = cell.lower() == "dynamic"
            address = cell.lower() if dynamic else format_address(parse_address(cell))
            if entry.addresses.setdefault(column, address) != address:
                raise InvalidError(
                    f"line {entry.place.line} gives this name another {column}.",
                    "Keep one, or rename one of the gateways.",
                )
    entry.lists["networks"] += map(_network, _network_texts(row))
    entry.lists["tags"] += map(fields.check_name, row["tags"])


def _network_texts(row: dict[str, list[str]]) -> list[str]:
    texts = []
    for cell in row.get("networks", ()):
        if found := _UNCLEAR_MASK.search(cell):
            raise InvalidError(
                f"{found['mask']} could be a mask, or a second address.",
                "Write a prefix such as 10.1.0.0/24, or put a comma between two addresses.",
            )
        spaced = _BETWEEN_ITEMS.sub(" ", cell.replace("\N{EN DASH}", "-"))
        texts += _DOTTED_MASK.sub("/", _JOINT.sub(r"\1", spaced)).split()
    masks, firsts, lasts = (row.get(column, []) for column in ("mask", "first", "last"))
    if masks and len(masks) != len(texts):
        raise InvalidError("a mask needs exactly one network.", "Write prefixes: 10.1.0.0/24.")
    if masks:
        texts = [f"{text}/{mask.lstrip('/')}" for text, mask in zip(texts, masks, strict=True)]
    if len(firsts) != len(lasts):
        raise InvalidError("a range has only one end.", "Give its first and its last address.")
    return texts + [f"{first}-{last}" for first, last in zip(firsts, lasts, strict=True)]


def _network(text: str) -> str:
    span = parse_network(text)
    start, slash, _ = text.partition("/")
    if slash and Span.parse(start).first != span.first:
        raise InvalidError(
            f"{quote(text)} has host bits set.",
            f"Write {span} for the network, or {start} for the one address.",
        )
    return str(span)


def _value(entry: _Entry, kind: str) -> Value:
    lists = {key: list(dict.fromkeys(items)) for key, items in entry.lists.items() if items}
    if kind == "networks":
        return lists.get("networks", [])
    return {**dict(sorted(entry.addresses.items())), **dict(sorted(lists.items()))}
