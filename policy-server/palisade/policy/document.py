"""Bytes to a tree of YAML nodes that know their lines.

Every scalar stays text, so `no` is not a boolean, nor `1:2:3:4:5:6:7:8` a number in base 60. The
tree is built from libyaml's events, without recursion and within limits.
"""

import codecs
import re
from dataclasses import dataclass

import yaml

from palisade.errors import InvalidError, printable, quote

MAX_BYTES = 32 << 20
MAX_DEPTH = 32
MAX_NODES = 3_000_000  # with each alias counted as all that it stands for

_MERGE = "<<"
_STANDARD_TAGS = "tag:yaml.org,2002:"
_TAGS = {None, "!"} | {_STANDARD_TAGS + name for name in ("str", "int", "bool", "seq", "map")}
_ENCODINGS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_LINE_END = re.compile(r"\r\n?|\n")
_HINTS = (
    (re.compile("^```"), "Remove the Markdown fence around the policy."),
    (re.compile(r"^ *\t|-\t"), "Indent with spaces; YAML allows no tabs there."),
    (
        re.compile("[\xa0\u2000-\u200b]"),
        "Replace the no-break or invisible space on or before this line.",
    ),
    (re.compile(r"[\s,\[{]::|::[,\]}]"), 'Quote an IPv6 address that starts or ends with "::".'),
)


@dataclass(slots=True)
class Node:
    line: int
    value: "str | list[Node] | dict[str, Node]"


class MisplacedError(InvalidError):
    """A wrong value, and its line."""

    def __init__(self, line: int, cause: str, mend: str) -> None:
        super().__init__(cause, mend)
        self.line = line


def decode(data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise MisplacedError(
            1, f"the file is larger than {MAX_BYTES >> 20} MiB.", "Name what its rules share."
        )
    encoding = next((name for mark, name in _ENCODINGS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and data[:2].count(0) == 1:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        return _LINE_END.sub("\n", data.decode(encoding).lstrip("\ufeff"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise MisplacedError(
            line, f"this line is not valid {encoding.upper()}.", "Save the file as UTF-8."
        ) from None


def compose(text: str) -> tuple[Node, list[MisplacedError]]:
    """The tree, and the mistakes that did not stop it from being built."""
    composer = _Composer()
    try:
        composer.run(yaml.CBaseLoader(text))
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise MisplacedError(line, "this line holds a control character.", "Remove it.") from None
    documents = [document for document in composer.documents if document.value != ""]
    if len(documents) > 1:
        raise MisplacedError(
            documents[1].line, "a second YAML document starts here.", 'Remove the "---" before it.'
        )
    return documents[0] if documents else Node(1, ""), composer.mistakes


def _explain(error: yaml.MarkedYAMLError, text: str) -> MisplacedError:
    # PyYAML's own message quotes the line, which might hold a secret put there by mistake.
    lines = text.rstrip("\n").split("\n")
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
    numbers = [min(mark.line + 1, len(lines)) for mark in marks] or [1]
    cause = f"this is not valid YAML: {error.problem}"
    if numbers[-1] != numbers[0]:
        cause += f", {error.context} that starts on line {numbers[-1]}"
    # YAML often stumbles one line after the mistake.
    nearby = [lines[number - 1] for number in (*numbers, max(numbers[0] - 1, 1))]
    hints = (hint for line in nearby for pattern, hint in _HINTS if pattern.search(line))
    return MisplacedError(
        numbers[0], f"{cause}.", next(hints, "Check the indentation, brackets and quotes.")
    )


@dataclass(slots=True)
class _Open:
    """A list or a mapping whose end has not come yet."""

    line: int
    anchor: str | None
    nodes_before: int
    siblings: list[Node]


class _Composer:
    def __init__(self) -> None:
        self.documents: list[Node] = []
        self.mistakes: list[MisplacedError] = []
        self._anchors: dict[str, tuple[Node, int]] = {}

    def run(self, parser: yaml.CBaseLoader) -> None:
        stack: list[_Open] = []
        children = self.documents
        nodes = 0
        for event in iter(parser.get_event, None):
            line = event.start_mark.line + 1 if event.start_mark else 1
            if isinstance(event, yaml.ScalarEvent):
                _check_tag(event.tag, line)
                node, size, anchor = Node(line, event.value.strip()), 1, event.anchor
                nodes += 1
            elif isinstance(event, yaml.CollectionStartEvent):
                _check_tag(event.tag, line)
                if len(stack) == MAX_DEPTH:
                    raise MisplacedError(line, "this is nested too deeply.", "Check the brackets.")
                stack.append(_Open(line, event.anchor, nodes, children))
                children = []
                nodes += 1
                continue
            elif isinstance(event, yaml.CollectionEndEvent):
                start = stack.pop()
                is_list = isinstance(event, yaml.SequenceEndEvent)
                node = Node(start.line, children if is_list else self._mapping(children))
                size, anchor, children = nodes - start.nodes_before, start.anchor, start.siblings
            elif isinstance(event, yaml.AliasEvent):
                (node, size), anchor = self._alias(event.anchor or "", line), None
                nodes += size
            else:
                continue
            if nodes > MAX_NODES:
                raise MisplacedError(
                    line,
                    f"the file holds more than {MAX_NODES:,} values, once aliases are expanded.",
                    "Name shared lists under networks or services, and use those names.",
                )
            if anchor:
                self._anchors[anchor] = node, size
            children.append(node)

    def _alias(self, anchor: str, line: int) -> tuple[Node, int]:
        if anchor not in self._anchors:
            raise MisplacedError(
                line,
                f"the alias {quote(anchor)} has no anchor before it.",
                f"Mark an earlier value with &{printable(anchor)}.",
            )
        return self._anchors[anchor]

    def _mapping(self, children: list[Node]) -> dict[str, Node]:
        mapping: dict[str, Node] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key.value, str):
                raise MisplacedError(key.line, "a key must be text.", "Check the brackets.")
            if key.value in mapping:
                cause = f"{quote(key.value)} is already given on line {mapping[key.value].line}."
                self.mistakes.append(MisplacedError(key.line, cause, "Keep one, or rename one."))
            else:
                # A value that starts on the next line is best found by its key.
                mapping[key.value] = (
                    value if value.line == key.line else Node(key.line, value.value)
                )
        if merged := mapping.pop(_MERGE, None):
            for base in merged.value if isinstance(merged.value, list) else [merged]:
                if not isinstance(base.value, dict):
                    raise MisplacedError(
                        merged.line, '"<<" can merge only mappings.', "Give it an alias of one."
                    )
                mapping = base.value | mapping
        return mapping


def _check_tag(tag: str | None, line: int) -> None:
    if tag not in _TAGS:
        raise MisplacedError(
            line,
            'a value starts with "!", which YAML takes for a tag.',
            "Remove it. To leave addresses out, put a rule for them first.",
        )
