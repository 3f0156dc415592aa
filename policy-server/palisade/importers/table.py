"""CSV as spreadsheets save it: any delimiter, a title above the header, blank rows."""

import csv
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from palisade.errors import quote
from palisade.importers.source import Place, Report, Source, read_lines, start_of

MAX_TITLE = 100  # lines above the header

_LONGEST_HEADER = 4096  # characters that are searched for headings
_DELIMITERS = ",;\t|"
_NOISE = re.compile(r"\([^()]*\)|[\W_]")


@dataclass(frozen=True)
class Table:
    header: Place
    columns: list[str | None]  # the meaning of each, if it has one
    rows: list[tuple[Place, list[tuple[str, str]]]]  # of each row, its filled cells by meaning


def read(source: Source, meanings: Mapping[str, str], report: Report) -> Table:
    """`meanings` maps headings, in lower case and without punctuation, to what they stand for."""
    file = start_of(source).file
    lines = [line + "\n" for _, line in read_lines(source, report)]
    skipped, delimiter = _find_header(lines, meanings, start_of(source))
    records = _records(lines[skipped:], delimiter, Place(file, skipped + 1))
    header, headings = next(records)
    columns = [_meaning(heading, meanings) for heading in headings]
    for heading, column in zip(headings, columns, strict=True):
        if heading and not column:
            cause = f"the column {quote(heading)} is left out."
            report.warning(header, cause, "If it should be read, give it a known heading.")
    rows = []
    for place, cells in records:
        if cells[0].startswith("# "):
            report.warning(
                place, "this row is taken as a comment.", 'To import it, remove the "#".'
            )
        elif any(cells[len(columns) :]):
            cause = f"this row has {len(cells)} cells, and the header has {len(columns)}."
            report.error(place, cause, f"Quote a cell that holds {quote(delimiter)}.")
        elif cells != headings:
            filled = [
                (key, cell) for key, cell in zip(columns, cells, strict=False) if key and cell
            ]
            rows.append((place, filled))
    return Table(header, columns, rows)


def _meaning(heading: str, meanings: Mapping[str, str]) -> str | None:
    """The heading may be plural, or have a number or a remark: "Networks 2 (CIDR)"."""
    word = _NOISE.sub("", heading[:200].casefold()).rstrip("0123456789")
    forms = word, word.removesuffix("s"), word.removesuffix("es")
    return next((meanings[form] for form in forms if form in meanings), None)


def _find_header(lines: list[str], meanings: Mapping[str, str], start: Place) -> tuple[int, str]:
    """The first line with two known headings, and the delimiter that divides them."""
    for skipped, line in enumerate(lines[:MAX_TITLE]):
        for delimiter in _DELIMITERS:
            cells = next(
                csv.reader([line[:_LONGEST_HEADER]], delimiter=delimiter, skipinitialspace=True), []
            )
            if len([cell for cell in cells if _meaning(cell, meanings)]) > 1:
                return skipped, delimiter
    raise start.refusal(
        "the file has no header that names two known columns.",
        'Start it with "name,address,networks,tags" for gateways, or "name,networks".',
    )


def _records(lines: list[str], delimiter: str, first: Place) -> Iterator[tuple[Place, list[str]]]:
    """The rows that are not blank, each with the line that it starts on."""
    # The reader ends a quoted cell at the end of the file without a word, so a marker follows.
    reader = csv.reader([*lines, "\0"], delimiter=delimiter, skipinitialspace=True)
    place = first
    try:
        for cells in reader:
            if cells == ["\0"]:
                return
            if cells and cells[-1].endswith("\0"):
                break
            if any(cell.strip() for cell in cells):
                yield place, [cell.strip() for cell in cells]
            place = Place(first.file, first.line + reader.line_num)
    except csv.Error:
        pass  # a cell ran on past the reader's limit
    raise place.refusal("a quoted cell has no end.", 'Add the closing ".')
