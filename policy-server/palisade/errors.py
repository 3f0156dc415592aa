"""Errors that are meant for the user: each names the place, the cause and the mend."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches


class PalisadeError(Exception):
    """A failure whose message is fit to show as it is. It never holds a secret."""


class InvalidError(PalisadeError):
    """A value is wrong. Whoever catches this knows where the value stood."""

    def __init__(self, cause: str, mend: str) -> None:
        super().__init__(f"{cause}\n{mend}")
        self.cause = cause
        self.mend = mend


class MissingError(InvalidError):
    """Nothing has that name or number."""


class ConflictError(InvalidError):
    """Someone else changed it first. Nothing was stored."""


class StaleError(ConflictError):
    """The version that the caller says it saw is no longer the current one."""


@dataclass(frozen=True, order=True)
class Problem:
    """An error or a warning about one line of a policy file."""

    file: str
    line: int
    cause: str
    mend: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.cause}\n{self.mend}"


class PolicyError(PalisadeError):
    """A policy file cannot be used. Holds all that is wrong with it, in the file's order."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(set(problems))
        super().__init__("\n".join(map(str, self.problems)))


def printable(text: str) -> str:
    """`text` with escapes in place of whatever could steer a terminal or forge a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quote(text: str) -> str:
    """Someone else's text, made safe and short enough for a message."""
    return f'"{printable(text if len(text) <= 80 else text[:77] + "...")}"'


def suggest(word: str, known: Iterable[str], otherwise: str) -> str:
    """A mend for a misspelt `word`: the nearest known one, if any is near."""
    spellings = {name.casefold(): name for name in known}
    nearest = get_close_matches(word[:80].casefold(), spellings, n=1, cutoff=0.7)
    return f"Did you mean {quote(spellings[nearest[0]])}?" if nearest else otherwise


def listing(words: Iterable[str], conjunction: str = "and") -> str:
    *rest, last = words
    return f"{', '.join(rest)} {conjunction} {last}" if rest else last


def some_of(words: Sequence[str], shown: int = 3, conjunction: str = "and") -> str:
    """A listing of the first few, and how many more there are."""
    more = [f"{len(words) - shown:,} more"] if len(words) > shown else []
    return listing([*words[:shown], *more], conjunction)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
