"""Values as YAML, in the style of the manual's examples."""

import json
import re

from palisade.editing.layout import Value

# What is safe without quotes even inside brackets. Other YAML readers take "no" for a flag.
_PLAIN = re.compile(r"\w([\w./@+ -]|:(?=[\w:]))*(?<! )")
_NOT_TEXT = {"null", "yes", "no", "on", "off"}


def inline(value: Value) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(inline, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{inline(key)}: {inline(item)}' for key, item in value.items())}}}"
    if _PLAIN.fullmatch(value) and value.lower() not in _NOT_TEXT:
        return value
    return json.dumps(value, ensure_ascii=not value.isprintable())


def wants_lines(value: Value) -> bool:
    """Whether `value` holds rules or the like, which are easier to read one to a line."""
    if isinstance(value, list):
        return any(isinstance(item, dict) for item in value)
    return isinstance(value, dict) and ("rules" in value or any(map(wants_lines, value.values())))


def block(value: Value, indent: int) -> str:
    """A list or a mapping, with a line for each entry."""
    if isinstance(value, dict):
        return "".join(entry(key, item, indent) for key, item in value.items())
    return "".join(entry(None, item, indent) for item in value)


def entry(key: str | None, value: Value, indent: int, *, spread: bool = False) -> str:
    """The lines of an entry of a block; without a key, of an item. `spread` opens its value up."""
    margin = " " * indent
    if isinstance(value, str) or not value or not (spread or wants_lines(value)):
        return f"{margin}{'-' if key is None else f'{inline(key)}:'} {inline(value)}\n"
    lines = block(value, indent + 2)
    return f"{margin}- {lines.lstrip()}" if key is None else f"{margin}{inline(key)}:\n{lines}"
