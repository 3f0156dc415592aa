"""The changes of text that add, remove, move and replace values. `Document` checks their result."""

import re
from difflib import SequenceMatcher
from itertools import groupby

from palisade.editing import writing
from palisade.editing.layout import Layout, Node, Path, Style, Value

MAX_STEPS = 50  # a list with more changes than this is written afresh, unless it has comments

_COMMA = re.compile(r"(?:\s|#.*+)*+,")


def assign(layout: Layout, path: Path, value: Value) -> Layout:
    node = layout.find(path)
    if node is None:
        return _assign_unwritten(layout, path, value)
    if node.value == value:
        return layout
    if node.parts and value:
        if isinstance(node.value, dict) and isinstance(value, dict):
            return _assign_keys(layout, path, node.value, value)
        if isinstance(node.value, list) and isinstance(value, list):
            return _assign_items(layout, path, node.value, value)
    return _replace(layout, path, value)


def insert(
    layout: Layout, path: Path, index: int, entries: list[Value] | dict[str, Value]
) -> Layout:
    """Add entries in the style of their neighbour."""
    node = _node(layout, path)
    if node.style is Style.FLOW:
        return _insert_flow(layout, node, index, writing.inline(entries)[1:-1])
    neighbour, indent = node.body(max(index - 1, 0)), layout.column(node.start)
    opened = type(neighbour.value) if neighbour.style is Style.BLOCK else None
    pairs = entries.items() if isinstance(entries, dict) else ((None, item) for item in entries)
    lines = (
        writing.entry(key, value, indent, spread=not path or type(value) is opened)
        for key, value in pairs
    )
    return _insert_lines(layout, node, index, "".join(lines))


def remove(layout: Layout, path: Path, index: int) -> Layout:
    node = _node(layout, path)
    if node.entries == 1:
        return _replace(layout, path, {} if isinstance(node.value, dict) else [])
    if node.style is Style.BLOCK and (index or layout.begins_line(node.start)):
        return layout.splice(*with_comments(layout, node, index), "")
    start, end = node.head(index).start, node.body(index).end
    comma = _COMMA.match(layout.text, end)
    rest = layout.text[end : layout.next_line(end)].lstrip(", ")
    if node.style is Style.FLOW and layout.begins_line(start) and rest[:1] in ("#", "\n"):
        return layout.splice(layout.line_start(start), layout.next_line(end), "")
    if index + 1 < node.entries:
        return layout.splice(start, node.head(index + 1).start, "")
    previous = node.body(index - 1).end
    if layout.begins_line(start):  # the line before may end in a comment
        return layout.splice(start, comma.end() if comma else end, "")
    return layout.splice(previous, end, "")


def move(layout: Layout, path: Path, old: int, new: int) -> Layout:
    node = _node(layout, path)
    if node.style is Style.FLOW:
        words = layout.text[node.head(old).start : node.body(old).end]
        layout = remove(layout, path, old)
        return _insert_flow(layout, _node(layout, path), new, words)
    start, end = with_comments(layout, node, old)
    lines = layout.text[start:end].removesuffix("\n") + "\n"
    layout = layout.splice(start, end, "")
    return _insert_lines(layout, _node(layout, path), new, lines)


def with_comments(layout: Layout, block: Node, index: int) -> tuple[int, int]:
    """The lines of an entry, with the comment above it unless that heads the next entry too."""
    start, end = layout.lines(block, index)
    if index + 1 < block.entries and layout.lines(block, index + 1)[0] == end:
        return start, end
    return _above_comments(layout, start, layout.column(block.start)), end


def _above_comments(layout: Layout, start: int, indent: int) -> int:
    while start and layout.text.startswith(" " * indent + "#", layout.line_start(start - 1)):
        start = layout.line_start(start - 1)
    return start


def _node(layout: Layout, path: Path) -> Node:
    node = layout.find(path)
    assert node
    return node


def _assign_unwritten(layout: Layout, path: Path, value: Value) -> Layout:
    """Nothing is written at `path`, so write it into the nearest value that is."""
    depth = next(depth for depth in reversed(range(len(path))) if layout.find(path[:depth]))
    written, rest = path[:depth], path[depth:]
    return assign(layout, written, _grafted(_node(layout, written).value, rest, value))


def _grafted(old: Value, path: Path, value: Value) -> Value:
    if not path:
        return value
    step = path[0]
    if isinstance(old, list) and isinstance(step, int):
        return [*old[:step], _grafted(old[step], path[1:], value), *old[step + 1 :]]
    entries = old if isinstance(old, dict) else {}
    return entries | {str(step): _grafted(entries.get(str(step), ""), path[1:], value)}


def _assign_keys(
    layout: Layout, path: Path, old: dict[str, Value], new: dict[str, Value]
) -> Layout:
    """A new key is written after the one that it follows in `new`."""
    changed = {key for key, value in new.items() if old.get(key) != value}
    written = {str(key.value) for key in _node(layout, path).parts[::2]}
    previous = ""
    for is_fresh, keys in groupby(new, lambda key: key in changed and key not in written):
        run = {key: new[key] for key in keys}
        if is_fresh:
            node = _node(layout, path)
            after = node.entry_of(previous)
            layout = insert(layout, path, node.entries if after is None else after + 1, run)
        else:
            for key in run.keys() & changed:
                layout = assign(layout, (*path, key), run[key])
        previous = next(reversed(run))
    for key in old.keys() - new.keys():
        if (index := _node(layout, path).entry_of(key)) is not None:
            layout = remove(layout, path, index)
    return layout


def _assign_items(layout: Layout, path: Path, old: list[Value], new: list[Value]) -> Layout:
    matcher = SequenceMatcher(None, list(map(repr, old)), list(map(repr, new)), autojunk=False)
    changes = [change[1:] for change in matcher.get_opcodes() if change[0] != "equal"]
    node, steps = _node(layout, path), sum(stop - start or 1 for start, stop, *_ in changes)
    if steps > MAX_STEPS and "#" not in layout.text[node.start : layout.next_line(node.end)]:
        return _replace(layout, path, new)
    for start, stop, first, last in reversed(changes):
        common = min(stop - start, last - first)
        for offset in range(common):
            layout = assign(layout, (*path, start + offset), new[first + offset])
        if more := new[first + common : last]:
            layout = insert(layout, path, stop, more)
        for index in reversed(range(start + common, stop)):
            layout = remove(layout, path, index)
    return layout


def _replace(layout: Layout, path: Path, value: Value) -> Layout:
    """Write `value` afresh. A comment beside the key stays."""
    node, parent = _node(layout, path), _node(layout, path[:-1])
    was_block = node.style is Style.BLOCK
    is_filled = bool(value) and not isinstance(value, str)
    spread = is_filled and (was_block or len(path) == 1 or writing.wants_lines(value))
    is_under_key = bool(path) and parent.style is Style.BLOCK and isinstance(parent.value, dict)
    if not (is_under_key and (spread or was_block)):
        words = writing.inline(value)
        return layout.splice(node.start, node.end, words if node.length else f" {words}")
    key = parent.head(parent.entry_of(path[-1]) or 0)
    colon = layout.text.index(":", key.end) + 1
    rest = colon if was_block else node.end
    beside = layout.text[rest : layout.next_line(rest)].removesuffix("\n")
    if spread:
        lines = f"{beside}\n{writing.block(value, layout.column(key.start) + 2)}"
    else:
        lines = f" {writing.inline(value)}{beside}\n"
    return layout.splice(colon, layout.next_line(node.end), lines)


def _insert_lines(layout: Layout, block: Node, index: int, lines: str) -> Layout:
    place = layout.lines(block, index - 1)[1] if index else with_comments(layout, block, 0)[0]
    return layout.splice(place, place, lines if layout.text[place - 1] == "\n" else f"\n{lines}")


def _insert_flow(layout: Layout, node: Node, index: int, words: str) -> Layout:
    neighbour = min(index, node.entries - 1)
    start, end = node.head(neighbour).start, node.body(neighbour).end
    gap = "\n" + " " * layout.column(start) if layout.begins_line(start) else " "
    if index < node.entries:
        return layout.splice(start, start, f"{words},{gap}")
    rest = layout.text[end : layout.next_line(end)].removesuffix("\n")
    if gap == " " or not rest.lstrip(", ").startswith("#"):
        return layout.splice(end, end, f",{gap}{words}")
    # The last entry keeps its comment.
    return layout.splice(end, end + len(rest), f",{rest.removeprefix(',')}{gap}{words}")
