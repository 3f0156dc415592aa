"""strongSwan's settings format: nested sections, references, includes and quoted values.

Any text of the file might be a secret, so a syntax error quotes none of it.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from palisade.errors import InvalidError, quote
from palisade.importers.source import MAX_BYTES, Place, Report, Source, read_lines, start_of

Includer: TypeAlias = Callable[[str, str], Iterable[Source]]
"""From a pattern, and the name of the file that holds it, to the files that it matches."""

MAX_DEPTH = 16  # of sections, and of includes
MAX_FILES = 5_000
MAX_ENTRIES = 200  # in one connection, child or round, with what it inherits
MAX_INHERITED = 64  # sections that one section takes settings from

_UNREAD = "Any traffic might be protected there, so the policy drops what it does not name."
_NAME = r'[^\s.,:{}="#]++'
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_GAP = r"(?:\s++|#[^\n]*+)*+"
_SKIP = re.compile(_GAP)
_SETTING = re.compile(rf'({_NAME})[ \t]*+=((?:[^"#}}\n]++|{_STRING})*+)', re.DOTALL)
_INCLUDE = re.compile(rf'include[ \t]++({_STRING}|(?:\\[^\n]|[^\s"#{{}}])++)', re.IGNORECASE)
_SECTION = re.compile(rf'({_NAME})[ \t]*+(?::([^\n:{{}}="#]++))?{_GAP}\{{')
_TITLE = re.compile(r"[^{}\n]++(?![{}])")
_PART = re.compile(rf'{_STRING}|[^\s"]+', re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "\n": ""}


class Setting(NamedTuple):
    place: Place
    value: str


@dataclass(eq=False)
class _Written:
    """A section as it stands in the files. Keys are in lower case."""

    name: str
    place: Place
    settings: dict[str, Setting] = field(default_factory=dict)
    sections: dict[str, "_Written"] = field(default_factory=dict)
    references: list[Setting] = field(default_factory=list)


class Section:
    """A section together with all that it inherits."""

    def __init__(self, root: _Written, layers: list[_Written]) -> None:
        self._root = root
        self.name, self.place = layers[0].name, layers[0].place
        self._layers: list[_Written] = []
        pending = layers[::-1]
        while pending:
            layer = pending.pop()
            if layer not in self._layers:
                self._layers.append(layer)
                pending += map(self._referenced, reversed(layer.references))
            if len(self._layers) > MAX_INHERITED:
                cause = f"this section inherits from more than {MAX_INHERITED} others."
                raise self.place.refusal(cause, "Use fewer references.")

    def settings(self) -> dict[str, Setting]:
        """An empty value clears an inherited one."""
        if sum(len(each.settings) + len(each.sections) for each in self._layers) > MAX_ENTRIES:
            cause = f"this section has more than {MAX_ENTRIES} settings and sections."
            raise self.place.refusal(cause, "Check the braces.")
        merged = {key: each for layer in self._layers[::-1] for key, each in layer.settings.items()}
        return {key: setting for key, setting in merged.items() if setting.value}

    def sections(self, prefix: str = "") -> Iterator["Section"]:
        for name in dict.fromkeys(name for layer in self._layers for name in layer.sections):
            if name.lower().startswith(prefix):
                layers = [layer.sections[name] for layer in self._layers if name in layer.sections]
                yield Section(self._root, layers)

    def within(self, name: str) -> Iterator["Section"]:
        """The sections inside the one that has this name."""
        for section in self.sections(name):
            if section.name.lower() == name:
                yield from section.sections()

    def _referenced(self, reference: Setting) -> _Written:
        section = self._root
        for name in reference.value.split("."):
            if name not in section.sections:
                raise reference.place.refusal(
                    f"there is no section {quote(reference.value)} to inherit from.",
                    "Define it, or import the file that does by way of an include.",
                )
            section = section.sections[name]
        return section


def parse(source: Source, includer: Includer | None, report: Report) -> Section:
    root = _Written("", start_of(source))
    _Parser(includer, report).read(source, root, depth=0)
    return Section(root, [root])


class _Parser:
    def __init__(self, includer: Includer | None, report: Report) -> None:
        self._includer = includer
        self._report = report
        self._files = self._size = 0

    def read(self, source: Source, into: _Written, depth: int) -> None:
        text = "\n".join(line for _, line in read_lines(source, self._report))
        place, at, stack = start_of(source), 0, [into]
        opened: list[Place] = []
        begun = False
        while (start := _skip(text, at)) < len(text):
            place = Place(place.file, place.line + text.count("\n", at, start))
            if found := _SETTING.match(text, start):
                stack[-1].settings[found[1].lower()] = Setting(place, _value(found[2]))
                if text.startswith('"', found.end()):
                    raise place.refusal("a quoted value has no end.", 'Add the closing ".')
            elif found := _INCLUDE.match(text, start):
                self._include(place, _unescaped(found[1].strip('"')), source, stack[-1], depth)
            elif found := _SECTION.match(text, start):
                if len(opened) == MAX_DEPTH:
                    raise place.refusal("this is nested too deeply.", "Check the braces.")
                stack.append(_open(stack[-1], place, found[1], found[2] or ""))
                opened.append(place)
            elif opened and text[start] == "}":
                del stack[-1], opened[-1]
            elif not begun and (found := _TITLE.match(text, start)):
                at = found.end()
                continue
            else:
                raise place.refusal(
                    "this is not a setting, a section or an include.",
                    'Write "key = value" or "name {", and check the braces before it.',
                )
            begun, at = True, found.end() if found else start + 1
            place = Place(place.file, place.line + text.count("\n", start, at))
        if opened:
            raise opened[-1].refusal("this section has no end.", "Add the closing }.")

    def _include(self, place: Place, pattern: str, of: Source, into: _Written, depth: int) -> None:
        if self._includer is None:
            cause = f"the files of include {quote(pattern)} are not read here. {_UNREAD}"
            self._report.difference(place, cause, "Put their text in place of this line.")
            return
        if depth == MAX_DEPTH:
            cause = f"includes are nested more than {MAX_DEPTH} deep."
            raise place.refusal(cause, "Check that no file includes itself.")
        before = self._files
        try:
            for source in self._includer(pattern, of.name):
                self._files += 1
                self._size += len(source.content)
                if self._files > MAX_FILES or self._size > MAX_BYTES:
                    cause = f"includes come to over {MAX_FILES:,} files or {MAX_BYTES >> 20} MiB."
                    raise place.refusal(cause, "Import them in parts.")
                self.read(source, into, depth + 1)
        except InvalidError as error:
            raise place.refusal(error.cause, error.mend) from None
        if self._files == before:
            # The stock file includes conf.d/*.conf, which is often empty.
            cause, mend = f"no file matches {quote(pattern)}.", "If there are some, copy them too."
            if "*" in pattern:
                self._report.warning(place, cause, mend)
            else:
                self._report.difference(place, f"{cause} {_UNREAD}", mend)


def _skip(text: str, at: int) -> int:
    gap = _SKIP.match(text, at)
    return gap.end() if gap else at


def _open(parent: _Written, place: Place, name: str, references: str) -> _Written:
    """A section that is written twice is one section."""
    section = parent.sections.setdefault(name, _Written(name, place))
    section.references += [Setting(place, each) for each in references.replace(",", " ").split()]
    if len(section.references) > MAX_INHERITED:
        raise place.refusal(f"this has more than {MAX_INHERITED} references.", "Use fewer.")
    return section


def _value(text: str) -> str:
    parts = _PART.findall(text)
    return " ".join(_unescaped(part[1:-1]) if part[0] == '"' else part for part in parts)


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: _ESCAPED.get(escape[1], escape[1]), text)
