"""The file being imported: its text, and what there is to say about its lines."""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

from palisade.errors import PolicyError, Problem, printable
from palisade.policy import document
from palisade.policy.document import MisplacedError
from palisade.policy.fields import MAX_PROBLEMS

MAX_BYTES = 16 << 20
MAX_LINES = 200_000
MAX_LINE = 65_536  # characters

_ARCHIVES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")  # .xlsx and .ods, .xls, gzip
_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")  # left by a terminal
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Source(NamedTuple):
    name: str
    content: bytes | str


class Place(NamedTuple):
    file: str
    line: int

    def problem(self, cause: str, mend: str) -> Problem:
        return Problem(self.file, self.line, cause, mend)

    def refusal(self, cause: str, mend: str) -> PolicyError:
        return PolicyError([self.problem(cause, mend)])


class Report:
    """Gathers what an import has to say. A line that is met twice is reported once."""

    def __init__(self) -> None:
        self.errors: set[Problem] = set()
        self.differences: set[Problem] = set()
        self.warnings: set[Problem] = set()

    def error(self, place: Place, cause: str, mend: str) -> None:
        """The file is malformed, so no policy will be printed."""
        self.errors.add(place.problem(cause, mend))
        if len(self.errors) == MAX_PROBLEMS:
            cause = f"too many errors; reading stopped after {MAX_PROBLEMS}."
            raise PolicyError([*self.errors, place.problem(cause, "Mend these first.")])

    def difference(self, place: Place, cause: str, mend: str) -> None:
        """The policy treats some flow otherwise than the file does."""
        self.differences.add(place.problem(cause, mend))

    def warning(self, place: Place, cause: str, mend: str) -> None:
        """Something is not carried over, but each verdict that the file gives stays."""
        self.warnings.add(place.problem(cause, mend))

    def raise_errors(self) -> None:
        if self.errors:
            raise PolicyError(self.errors)


def start_of(source: Source) -> Place:
    return Place(printable(source.name), 1)


def read_lines(source: Source, report: Report) -> Iterator[tuple[Place, str]]:
    """The lines without their ends, whatever the encoding, and within the limits."""
    start = start_of(source)
    text = _decode(source.content, start, report)
    if text.count("\n") > MAX_LINES:
        raise start.refusal(f"the file has more than {MAX_LINES:,} lines.", "Import it in parts.")
    for number, line in enumerate(text.split("\n"), 1):
        place = Place(start.file, number)
        if len(line) > MAX_LINE:
            raise place.refusal(
                f"this line is longer than {MAX_LINE:,} characters.", "Check that it is the file."
            )
        # Files that were joined keep a byte order mark each, and web pages use no-break spaces.
        yield place, line.lstrip("\ufeff").replace("\xa0", " ")


def _decode(content: bytes | str, start: Place, report: Report) -> str:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    if len(data) > MAX_BYTES:
        raise start.refusal(f"the file is over {MAX_BYTES >> 20} MiB.", "Import it in parts.")
    if data.startswith(_ARCHIVES):
        raise start.refusal(
            "this is a workbook or an archive, not text.", "Save it as CSV, or unpack it."
        )
    try:
        text = document.decode(data)
    except MisplacedError as error:
        place = Place(start.file, error.line)
        if data.startswith(_MARKS) or 0 in data:
            raise place.refusal(error.cause, error.mend) from None
        report.warning(
            place,
            "this line is not UTF-8, so the file was read as Windows-1252.",
            "If names look wrong, save the file as UTF-8.",
        )
        text = document.decode(data.decode("cp1252", errors="replace").encode())
    if "\0" in text:
        place = Place(start.file, text.count("\n", 0, text.index("\0")) + 1)
        raise place.refusal("this line is not text.", "Check that it is the file.")
    return _COLOURS.sub("", text).removesuffix("\x1a")  # the end-of-file mark of DOS
