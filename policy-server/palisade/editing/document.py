"""A YAML text that can be edited by path, keeping its comments, order and layout."""

from collections.abc import Callable, Mapping
from typing import Any

import yaml

from palisade.editing import splices, writing
from palisade.editing.layout import Layout, Path, Style, Value
from palisade.errors import InvalidError


class Document:
    """Never changed: each edit gives another.

    Each edit is read back, and refused unless the file then says just what was asked. So an edit
    cannot spread through an anchor, nor be misread because of a layout that nobody foresaw.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.text = layout.text
        self.value = layout.root.value

    @classmethod
    def of(cls, text: str) -> "Document":
        return cls(Layout.of(text))

    def get(self, path: Path) -> "Value | None":
        return _get(self.value, path)

    def set(self, path: Path, value: Value) -> "Document":
        """Make what stands at `path` equal to `value`, by the smallest changes."""
        return self._checked({path: value}, lambda: splices.assign(self._layout, path, value))

    def insert(self, path: Path, index: int, item: Value) -> "Document":
        items = self._items(path)
        items.insert(index, item)
        return self._arrange(path, items, lambda: splices.insert(self._layout, path, index, [item]))

    def remove(self, path: Path, index: int) -> "Document":
        items = self._items(path)
        del items[index]
        return self._arrange(path, items, lambda: splices.remove(self._layout, path, index))

    def move(self, path: Path, old: int, new: int) -> "Document":
        """Move an item of a list, with its comments, so that its index becomes `new`."""
        if old == new:
            return self
        items = self._items(path)
        items.insert(new, items.pop(old))
        return self._arrange(path, items, lambda: splices.move(self._layout, path, old, new))

    def move_key(self, path: Path, key: str, new: int) -> "Document":
        """The same for an entry of a mapping."""
        node = self._layout.find(path)
        old = node and node.entry_of(key)
        if node is None or old is None or old == new:
            return self
        return self._checked({}, lambda: splices.move(self._layout, path, old, new))

    def rename(self, path: Path, name: str, uses: Mapping[Path, str]) -> "Document":
        """Give the key at `path` a new name, and the scalars at `uses` theirs."""
        layout, section = self._layout, path[:-1]
        entries: Any = _get(_replaced(self.value, uses), section)
        renamed = {name if key == path[-1] else key: value for key, value in entries.items()}

        def edit() -> Layout:
            parent = layout.find(section)
            entry = parent and parent.entry_of(path[-1])
            words = [(parent.head(entry), name)] if parent and entry is not None else []
            # A use by way of an alias changes where its anchor stands.
            found = ((layout.find(use), word) for use, word in uses.items())
            words += [(node, word) for node, word in found if node and node.style is Style.SCALAR]
            cuts = ((node.start, node.end, writing.inline(word)) for node, word in words)
            return Layout.of(layout.rewritten(cuts))

        outside = {use: word for use, word in uses.items() if use[: len(section)] != section}
        return self._checked({**outside, section: renamed}, edit)

    def comment(self, path: Path, index: int) -> str:
        """What is written above and beside an entry of a list or a mapping."""
        block = self._layout.find(path)
        if block is None or block.style is not Style.BLOCK or block.entries != len(block.value):
            return ""  # entries that "<<" brings in stand elsewhere
        start, end = self._layout.lines(block, index)
        above = self.text[splices.with_comments(self._layout, block, index)[0] : start]
        lines = [*above.splitlines(), self.text[block.body(index).end : end]]
        return " ".join(words for line in lines if (words := line.strip().lstrip("# ")))

    def excerpt(self, keep: Mapping[Path, int]) -> str | None:
        """The text with just one item left in each of some lists, if that can be read alone."""
        layout, cuts = self._layout, []
        for path, index in keep.items():
            block = layout.find(path)
            if layout.anchored or block is None or block.style is not Style.BLOCK:
                return None
            start, end = layout.lines(block, index)
            cuts += [
                (layout.line_start(block.start), start, ""),
                (end, layout.next_line(block.end), ""),
            ]
        return layout.rewritten(cuts)

    def _items(self, path: Path) -> list[Value]:
        items = self.get(path)
        return list(items) if isinstance(items, list) else []

    def _arrange(self, path: Path, items: list[Value], edit: Callable[[], Layout]) -> "Document":
        node = self._layout.find(path)
        if node is None or not node.parts:  # it is missing, empty, or an alias
            return self.set(path, items)
        return self._checked({path: items}, edit)

    def _checked(self, changes: Mapping[Path, Value], edit: Callable[[], Layout]) -> "Document":
        try:
            layout = edit()
            if layout.root.value == _replaced(self.value, changes):
                return Document(layout)
        except yaml.YAMLError:
            pass
        cause = (
            "this part of the file is shared by a YAML anchor, so other parts would change too."
            if self._layout.anchored
            else "this part of the file is laid out in a way that the forms cannot keep."
        )
        raise InvalidError(cause, "Make the change in the source.")


def _get(root: Value, path: Path) -> "Value | None":
    value: Any = root
    for step in path:
        is_index = isinstance(value, list) and isinstance(step, int) and step < len(value)
        if not (is_index or (isinstance(value, dict) and step in value)):
            return None
        value = value[step]
    found: Value = value
    return found


def _replaced(root: Value, changes: Mapping[Path, Value]) -> Value:
    """A copy of `root` with other values at some paths. Missing mappings on the way are made."""
    if () in changes:
        return changes[()]
    by_step: dict[Any, dict[Path, Value]] = {}
    for path, value in changes.items():
        by_step.setdefault(path[0], {})[path[1:]] = value
    copy: Any = {} if isinstance(root, str) else root.copy()
    for step, inner in by_step.items():
        copy[step] = _replaced(_get(root, (step,)) or "", inner)
    result: Value = copy
    return result
