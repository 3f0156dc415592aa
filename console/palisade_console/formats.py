"""Template filters that put figures and messages into words."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

from markupsafe import Markup, escape

from palisade.errors import count


def number(value: int) -> str:
    return f"{value:,}"


def size(octets: int) -> str:
    for power, unit in (4, "TB"), (3, "GB"), (2, "MB"), (1, "kB"):
        if octets >= 1000**power:
            return f"{octets / 1000**power:,.1f} {unit}"
    return f"{octets} B"


def duration(seconds: int) -> str:
    for length, unit in (86400, "day"), (3600, "hour"), (60, "minute"):
        if seconds >= length:
            return count(seconds // length, unit)
    return count(seconds, "second")


def ago(moment: datetime) -> str:
    seconds = int((datetime.now(UTC) - moment).total_seconds())
    if seconds < -1:
        return f"in {duration(-seconds)}"
    return "just now" if seconds < 10 else f"{duration(seconds)} ago"


def sentence(said: object) -> Markup:
    """A message of the services, which is worded for a terminal: `this` is a command."""
    message = str(said)
    text = str(escape(message[:1].upper() + message[1:]))
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", text))


FILTERS: dict[str, Callable[..., str]] = {
    function.__name__: function for function in (ago, count, duration, number, sentence, size)
}
