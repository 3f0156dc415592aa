"""Where each value of a YAML text stands, and keeping that up to date as the text is spliced."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

import yaml
from typing_extensions import TypeAliasType

Value = TypeAliasType("Value", "str | list[Value] | dict[str, Value]")
"""What a file says. As in the reader, every scalar is text. Values are shared: never change one."""

Path: TypeAlias = tuple[str | int, ...]
"""The keys and indexes that lead from the top of a file to a value."""

_MERGE = "<<"


class Style(Enum):
    SCALAR = auto()
    ALIAS = auto()
    FLOW = auto()
    BLOCK = auto()


class Node(NamedTuple):
    """A value and its place. The place leaves out an anchor that stands before it."""

    start: int
    length: int
    style: Style
    value: Value
    # Items, or keys and values in turn. They are placed relative to `start`, so that a splice
    # moves a node without touching its parts.
    parts: Sequence["Node"] = ()

    @property
    def end(self) -> int:
        return self.start + self.length

    @property
    def width(self) -> int:
        """How many parts make one entry."""
        return 2 if isinstance(self.value, dict) else 1

    @property
    def entries(self) -> int:
        return len(self.parts) // self.width

    def part(self, index: int) -> "Node":
        return self.parts[index].moved(self.start)

    def head(self, entry: int) -> "Node":
        """The key of an entry, or the item."""
        return self.part(entry * self.width)

    def body(self, entry: int) -> "Node":
        """The value of an entry, or the item."""
        return self.part((entry + 1) * self.width - 1)

    def entry_of(self, step: str | int) -> int | None:
        """The entry that a key or an index names, if it is written here and not merged in."""
        if isinstance(step, int):
            return step if step < len(self.parts) else None
        return next((n for n, key in enumerate(self.parts[::2]) if key.value == step), None)

    def moved(self, distance: int) -> "Node":
        return Node(self.start + distance, *self[1:])


class Layout(NamedTuple):
    text: str
    root: Node
    anchored: bool  # if so, a part of the text cannot be read by itself

    @classmethod
    def of(cls, text: str) -> "Layout":
        """Raises yaml.YAMLError. The limits on size and depth are the reader's to check."""
        anchors: dict[str, Value] = {}
        stack: list[tuple[yaml.CollectionStartEvent, list[Node]]] = []
        nodes: list[Node] = []
        for event in iter(yaml.CBaseLoader(text).get_event, None):
            if isinstance(event, yaml.CollectionStartEvent):
                stack.append((event, nodes))
                nodes = []
                continue
            if isinstance(event, yaml.ScalarEvent):
                node, anchor = _scalar(event, text), event.anchor
            elif isinstance(event, yaml.CollectionEndEvent):
                parts = nodes
                opening, nodes = stack.pop()
                node, anchor = _collection(opening, event, parts, text), opening.anchor
            elif isinstance(event, yaml.AliasEvent):
                start, end = _extent(event)
                node = Node(start, end - start, Style.ALIAS, anchors.get(event.anchor or "", ""))
                anchor = None
            else:
                continue
            if anchor:
                anchors[anchor] = node.value
            nodes.append(node)
        root = next((node for node in nodes if node.value != ""), Node(0, 0, Style.SCALAR, ""))
        return cls(text, root, bool(anchors))

    def splice(self, start: int, end: int, insertion: str) -> "Layout":
        """Only the entries that the splice touches are read again, where that is possible."""
        text = self.text[:start] + insertion + self.text[end:]
        root = None if self.anchored else self._reread(self.root, start, end, text)
        return Layout(text, root, False) if root else Layout.of(text)

    def rewritten(self, splices: Iterable[tuple[int, int, str]]) -> str:
        """The text after many splices. They may come in any order, but must not overlap."""
        pieces, position = [], 0
        for start, end, insertion in sorted(splices):
            pieces += [self.text[position:start], insertion]
            position = end
        return "".join(pieces) + self.text[position:]

    def find(self, path: Path) -> Node | None:
        """None if nothing is written there: it is missing, merged in, or inside an alias."""
        node = self.root
        for step in path:
            entry = node.entry_of(step)
            if entry is None:
                return None
            node = node.body(entry)
        return node

    def line_start(self, offset: int) -> int:
        return self.text.rfind("\n", 0, offset) + 1

    def next_line(self, offset: int) -> int:
        return self.text.find("\n", offset) + 1 or len(self.text)

    def column(self, offset: int) -> int:
        return offset - self.line_start(offset)

    def lines(self, block: Node, entry: int) -> tuple[int, int]:
        """The start and the end of the whole lines that an entry of a block takes."""
        start = self.line_start(block.head(entry).start)
        if isinstance(block.value, list):
            dash = " " * self.column(block.start) + "-"
            while start > block.start and not self.text.startswith(dash, start):
                start = self.line_start(start - 1)  # the dash has a line of its own
        return start, self.next_line(block.body(entry).end)

    def begins_line(self, offset: int) -> bool:
        return not self.text[self.line_start(offset) : offset].strip()

    def _reread(self, block: Node, start: int, end: int, text: str) -> Node | None:
        """`block` as it stands in `text`, or None if the splice does not lie within it."""
        if block.style is not Style.BLOCK or not self.begins_line(block.start):
            return None
        every = range(block.entries)
        first = bisect_right(every, start, key=lambda entry: self.lines(block, entry)[0]) - 1
        last = bisect_right(every, end - 1, key=lambda entry: self.lines(block, entry)[0]) - 1
        last = max(first, last)
        is_last = last + 1 == block.entries
        limit = self.lines(block, last)[1] if is_last else self.lines(block, last + 1)[0]
        if first < 0 or end > limit:
            return None
        growth = len(text) - len(self.text)
        fresh: list[Node] | None
        if first == last and (inner := self._reread(block.body(first), start, end, text)):
            fresh = [block.head(first), inner][-block.width :]
        else:
            origin = self.lines(block, first)[0]
            fresh = self._read_entries(block, text[origin : limit + growth], origin)
        if fresh is None:
            return None
        before, after = block.parts[: first * block.width], block.parts[(last + 1) * block.width :]
        parts = [
            *before,
            *(part.moved(-block.start) for part in fresh),
            *(part.moved(growth) for part in after),
        ]
        if not parts or text[block.start] in "# \n":  # the block no longer starts where it did
            return None
        value = _mapping(parts) if block.width == 2 else [part.value for part in parts]
        return Node(block.start, parts[-1].end, Style.BLOCK, value, parts)

    def _read_entries(self, block: Node, lines: str, origin: int) -> list[Node] | None:
        """The parts that `lines` hold, if they are whole entries of `block`."""
        try:
            excerpt = Layout.of(lines)
        except yaml.YAMLError:
            return None
        root = excerpt.root
        if root.value == "":
            return []
        if excerpt.anchored or (root.style, root.width) != (Style.BLOCK, block.width):
            return None
        if excerpt.column(root.start) != self.column(block.start):
            return None
        return [part.moved(origin + root.start) for part in root.parts]


def _extent(event: yaml.Event) -> tuple[int, int]:
    assert event.start_mark
    assert event.end_mark
    return event.start_mark.index, event.end_mark.index


def _scalar(event: yaml.ScalarEvent, text: str) -> Node:
    start, end = _extent(event)
    if event.anchor and text[start] == "&":
        start = end - len(text[start + 1 + len(event.anchor) : end].lstrip())
    if event.style in ("|", ">"):
        end = start + len(text[start:end].rstrip())
    return Node(start, end - start, Style.SCALAR, event.value.strip())


def _collection(
    opening: yaml.CollectionStartEvent, closing: yaml.Event, parts: list[Node], text: str
) -> Node:
    is_mapping = isinstance(opening, yaml.MappingStartEvent)
    start = _extent(opening)[1]
    if opening.flow_style:
        style, start, end = Style.FLOW, start - 1, _extent(closing)[1]
    else:
        style, end = Style.BLOCK, parts[-1].end
        # The event that opens a list ends before its first dash, or after it if it is not indented.
        start = parts[0].start if is_mapping else text.index("-", start - 1)
    value = _mapping(parts) if is_mapping else [part.value for part in parts]
    return Node(start, end - start, style, value, [part.moved(-start) for part in parts])


def _mapping(parts: Sequence[Node]) -> dict[str, Value]:
    own = {str(key.value): body.value for key, body in zip(parts[::2], parts[1::2], strict=True)}
    merged = own.pop(_MERGE, [])
    for base in merged if isinstance(merged, list) else [merged]:
        own = base | own if isinstance(base, dict) else own
    return own
