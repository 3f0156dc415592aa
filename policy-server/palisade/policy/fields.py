"""Taking typed values out of YAML nodes, and collecting what is wrong with them."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from types import TracebackType
from typing import TypeVar

from palisade.errors import InvalidError, PolicyError, Problem, listing, quote, suggest
from palisade.policy.document import MisplacedError, Node
from palisade.policy.ports import PROTOCOLS

T = TypeVar("T")

MAX_NAME = 63  # characters, so that in UTF-8 any name fits the 255 bytes of a description
MAX_PROBLEMS = 100

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NOTHING = ("", "~", "null")
_ADDRESS_LIKE = re.compile(r"[0-9]+\.[0-9.]*([-/ ,].*)?|[0-9a-fA-F]*:.*:.*")
_INTEGER = re.compile(r"(0[xX][0-9a-fA-F]{1,16})|[0-9]{1,18}")
_INTERFACE = re.compile(r"[A-Za-z0-9_.@-]{1,15}")
_QUANTITY = re.compile(r"([0-9]{1,12}) *([A-Za-z]+)")
_SECRET_KEYS = ("psk", "key", "password", "passphrase")


class AlreadyReportedError(Exception):
    """A value depends on another whose mistake is already among the problems."""


class Problems:
    """Gathers mistakes, so that one run shows them all.

    `with problems.about("rule 3"):` records a mistake that its block raises, and goes on after it.
    """

    def __init__(self, file: str) -> None:
        self.file = file
        self.found: list[Problem] = []

    def add(self, subject: str, error: MisplacedError) -> None:
        cause = f"{subject}: {error.cause}" if subject else error.cause
        self.found.append(Problem(self.file, error.line, cause, error.mend))
        if len(self.found) == MAX_PROBLEMS:
            last = max(problem.line for problem in self.found)
            cause = f"too many errors; reading stopped after {MAX_PROBLEMS}."
            raise PolicyError([*self.found, Problem(self.file, last, cause, "Mend these first.")])

    def about(self, subject: str) -> "Subject":
        return Subject(self, subject)

    def raise_any(self) -> None:
        if self.found:
            raise PolicyError(self.found)


class Subject:
    """One thing in the file, such as a rule. Each of its fields may be wrong by itself."""

    def __init__(self, problems: Problems, name: str) -> None:
        self._problems = problems
        self._name = name
        self._sound = True
        self.fields: Mapping[str, Node] = {}

    def __enter__(self) -> "Subject":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        if isinstance(error, MisplacedError):
            self.report(error)
        return isinstance(error, MisplacedError | AlreadyReportedError)

    def report(self, error: MisplacedError) -> None:
        self._sound = False
        self._problems.add(self._name, error)

    def open(self, node: Node, keys: Collection[str], required: Collection[str] = ()) -> None:
        """Take `node` as the mapping that holds the fields."""
        self.fields = mapping(node)
        for key, value in self.fields.items():
            if key not in keys:
                self.report(_unknown_key(key, value, keys))
        for key in required if self._sound else ():  # a misspelt key is not also missing
            if key not in self.fields:
                self.report(MisplacedError(node.line, f'"{key}" is missing.', "Add it."))

    def get(self, key: str, read: Callable[[Node], T], default: T) -> T:
        """The value of a field. After a mistake it is `default`, so call `finish` before use."""
        try:
            return read(self.fields[key]) if key in self.fields else default
        except MisplacedError as error:
            self.report(MisplacedError(error.line, f"{key}: {error.cause}", error.mend))
        except AlreadyReportedError:
            self._sound = False
        return default

    def finish(self) -> None:
        """Leave the block if a field was wrong."""
        if not self._sound:
            raise AlreadyReportedError


def _unknown_key(key: str, value: Node, keys: Collection[str]) -> MisplacedError:
    if key.lower() in _SECRET_KEYS:
        mend = 'A policy file holds no secret. Run `palisade secret set NAME`; use "secret: NAME".'
    elif value.value == "":
        mend = suggest(key, keys, 'Write "key: value", and put a list in brackets: [a, b].')
    else:
        mend = suggest(key, keys, f"The keys here are {listing(keys)}.")
    # With the space after its colon left out, a key runs on into its value.
    shown = key.partition(":")[0] + ":..." if ":" in key else key
    return MisplacedError(value.line, f"unknown key {quote(shown)}.", mend)


def mapping(node: Node) -> dict[str, Node]:
    if isinstance(node.value, dict):
        return node.value
    if node.value in _NOTHING:
        return {}
    found = "a list" if isinstance(node.value, list) else "text"
    raise MisplacedError(
        node.line, f"expected keys and values, but found {found}.", 'Write each as "key: value".'
    )


def record(node: Node, keys: Collection[str]) -> dict[str, Node]:
    """A mapping inside a field, which may have only these keys."""
    found = mapping(node)
    for key, value in found.items():
        if key not in keys:
            raise _unknown_key(key, value, keys)
    return found


def sequence(node: Node) -> list[Node]:
    if isinstance(node.value, list):
        return node.value
    if node.value in _NOTHING:
        return []
    raise MisplacedError(node.line, "expected a list.", 'Start each entry with "- ".')


def one_or_more(node: Node) -> list[Node]:
    """A value or a list of values; lists inside it, as aliases make them, are spliced in."""
    if not isinstance(node.value, list):
        return [node]
    return [item for child in node.value for item in one_or_more(child)]


def entries(node: Node, mend: str = 'Fill it, or write "any".') -> list[Node]:
    """As `one_or_more`, but never none."""
    items = one_or_more(node)
    if not items:
        raise MisplacedError(node.line, "the list is empty.", mend)
    return items


def each(node: Node, parse: Callable[[str], T]) -> tuple[T, ...]:
    """One value or a list of them, without repeats."""
    items = entries(node, "Fill it, or remove the key.")
    return tuple(dict.fromkeys(parsed(item, parse) for item in items))


def text(node: Node) -> str:
    if isinstance(node.value, list):
        raise MisplacedError(node.line, "expected one value, but found a list.", "Give just one.")
    if isinstance(node.value, dict):
        raise MisplacedError(
            node.line,
            "expected a value, but found keys and values.",
            "Remove the space after the colon, or quote the value.",
        )
    if not node.value:
        raise MisplacedError(node.line, "the value is empty.", "Give one, or remove the key.")
    return node.value


def parsed(node: Node, parse: Callable[[str], T]) -> T:
    value = text(node)
    try:
        return parse(value)
    except MisplacedError:
        raise
    except InvalidError as error:
        raise MisplacedError(node.line, error.cause, error.mend) from None


def is_yes(word: str) -> bool:
    return _FLAGS.get(word.lower(), False)


def flag(node: Node) -> bool:
    value = _FLAGS.get(text(node).lower())
    if value is None:
        raise MisplacedError(node.line, f"{quote(text(node))} is unclear.", "Write true or false.")
    return value


def choice(node: Node, words: Collection[str]) -> str:
    word = text(node).lower()
    if word not in words:
        mend = suggest(word, words, f"Write {listing(words, 'or')}.")
        raise MisplacedError(node.line, f"{quote(text(node))} is not known.", mend)
    return word


def integer(word: str, least: int, most: int) -> int:
    """Decimal, or hexadecimal after 0x."""
    found = _INTEGER.fullmatch(word)
    number = int(word, 16 if found[1] else 10) if found else None
    if number is None or not least <= number <= most:
        raise InvalidError(
            f"{quote(word)} is not a number in range.", f"Give one from {least:,} to {most:,}."
        )
    return number


def number(node: Node, least: int, most: int) -> int:
    return parsed(node, lambda word: integer(word, least, most))


def quantity(node: Node, units: Mapping[str, int], most: int) -> int:
    """A whole number with a unit, such as 8h. `units` gives the worth of each."""
    found = _QUANTITY.fullmatch(text(node))
    worths = {unit.lower(): worth for unit, worth in units.items()}
    value = int(found[1]) * worths.get(found[2].lower(), 0) if found else 0
    if not 0 < value <= most:
        largest = max(units, key=units.__getitem__)
        raise MisplacedError(
            node.line,
            f"{quote(text(node))} is not an amount in range.",
            f"Write a whole number and {listing(units, 'or')}, "
            f"up to {most // units[largest]:,}{largest}.",
        )
    return value


def is_off(node: Node) -> bool:
    return text(node).lower() in ("off", "never", "no", "false", "0")


def summary(node: Node) -> str:
    """A value on one line, much as it was written."""
    if isinstance(node.value, dict):
        return f"{{{', '.join(f'{key}: {summary(each)}' for key, each in node.value.items())}}}"
    if isinstance(node.value, list):
        return f"[{', '.join(map(summary, node.value))}]"
    return node.value


@contextmanager
def at(line: int) -> Iterator[None]:
    """Place the mistakes that the block raises."""
    try:
        yield
    except MisplacedError:
        raise
    except InvalidError as error:
        raise MisplacedError(line, error.cause, error.mend) from None


def looks_like_address(word: str) -> bool:
    return _ADDRESS_LIKE.fullmatch(word) is not None


def parse_interface(word: str) -> str:
    if not _INTERFACE.fullmatch(word):
        raise InvalidError(
            f"{quote(word)} cannot be an interface.", "Write its name in full, such as eth0."
        )
    return word


def check_name(name: str) -> str:
    if not (name == name.strip() and name.isprintable() and 0 < len(name) <= MAX_NAME):
        raise InvalidError(
            f"{quote(name)} cannot be a name.", f"Use 1 to {MAX_NAME} printable characters."
        )
    return name


def check_host_name(name: str) -> str:
    """Check the name of a gateway or a network, which stands where an address could."""
    if name.lower() in ("any", "self") or name.startswith("tag:") or looks_like_address(name):
        raise InvalidError(f"{quote(name)} has a meaning of its own in a rule.", "Rename it.")
    return check_name(name)


def check_service_name(name: str) -> str:
    if name.lower() in ("any", *PROTOCOLS) or "/" in name:
        raise InvalidError(f"{quote(name)} has a meaning of its own in a rule.", "Rename it.")
    return check_name(name)
