"""Template filters that put figures and messages into words."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

from markupsafe import Markup, escape

from palisade.errors import count

# A program's name keeps its case, and so does a FILE:LINE or a HOST:PORT.
_KEEPS_CASE = re.compile(r"snmpd|charon|strongSwan|palisade|\S+:\d")
# Each browser also claims to be those after it.
_BROWSERS = {"Edg/": "Edge", "Firefox/": "Firefox", "Chrome/": "Chrome", "Safari/": "Safari"}
_SYSTEMS = {"Android": "Android", "iPhone": "iOS", "Mac": "macOS", "Win": "Windows", "X11": "Linux"}
# What the services advise at a terminal, and what does the same here.
_ADVICE = {
    "--force": '"Do not wait for tunnels"',
    "a longer --confirm-timeout": "more seconds until a cut-off gateway goes back",
    "Apply without --trial": "Deploy without trial mode",
    "Apply again": "Deploy again",
    "Run `palisade apply` again": "Deploy again, under Review",
    "Run `palisade gateway add NAME HOST --user USER`": "Enrol it under Gateways",
    "run `palisade gateway remove`": "remove that gateway",
    "run `palisade gateway release`": "release that gateway",
    "`palisade history` lists": "History lists",
    "with `palisade history`, and plan": "under History, and review",
    "`palisade gateway list` shows": "Gateways shows",
    "`palisade user list` shows": "Users shows",
}


def number(value: int) -> str:
    return f"{value:,}"


def size(octets: int) -> str:
    for power, unit in (4, "TB"), (3, "GB"), (2, "MB"), (1, "kB"):
        if octets >= max(1000, 999.95 * 1000 ** (power - 1)):  # or it would round to 1,000.0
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
        return f"in {duration(60 - seconds)}"
    return "just now" if seconds < 10 else f"{duration(seconds)} ago"


def browser(client: str) -> str:
    """A User-Agent header, in a few words."""
    name = next((name for mark, name in _BROWSERS.items() if mark in client), None)
    system = next((name for mark, name in _SYSTEMS.items() if mark in client), None)
    return f"{name} on {system}" if name and system else name or "Another program"


def bit_rate(octets_per_second: float) -> str:
    bits = 8 * octets_per_second
    power = next((power for power in (3, 2, 1) if bits >= 999.5 * 1000 ** (power - 1)), 0)
    return f"{bits / 1000**power:.3g} {('', 'k', 'M', 'G')[power]}bit/s"


def sentence(said: object) -> Markup:
    """A message of the services, which is worded for a terminal: `this` is a command."""
    message = str(said)
    for at_a_terminal, here in _ADVICE.items():
        message = message.replace(at_a_terminal, here)
    if not _KEEPS_CASE.match(message):
        message = message[:1].upper() + message[1:]
    text = str(escape(message))
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", text))


FILTERS: dict[str, Callable[..., str]] = {
    function.__name__: function
    for function in (ago, bit_rate, browser, count, duration, number, sentence, size)
}
