"""Reading schedules."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo, available_timezones

from palisade.errors import InvalidError, quote, suggest
from palisade.policy import fields, vocabulary
from palisade.policy.conditions import DAY, Schedule, Window
from palisade.policy.document import MisplacedError, Node
from palisade.policy.fields import Subject

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_TIME = r"([01]?[0-9]|2[0-4]):([0-5][0-9])(?::([0-5][0-9]))?"
_HOURS = re.compile(f"{_TIME} *- *{_TIME}")
_ZONE = re.compile(r"[A-Z][A-Za-z0-9/_+-]{0,63}")
_ALL_DAY: tuple[tuple[int, int], ...] = ((0, DAY),)
_YEARS = range(1970, 2106)  # the kernel's clock


def read_schedule(entry: Subject, name: str, node: Node) -> Schedule:
    entry.open(node, vocabulary.SCHEDULE)
    days = entry.get("days", partial(_cycle, names=_DAYS), frozenset(range(len(_DAYS))))
    months = entry.get("months", partial(_cycle, names=_MONTHS), frozenset(range(len(_MONTHS))))
    hours = entry.get("hours", partial(fields.each, parse=_hours), _ALL_DAY)
    dates = entry.get("dates", partial(fields.each, parse=_dates), tuple[range, ...]())
    start = entry.get("start", partial(fields.parsed, parse=_wall_time), None)
    end = entry.get("end", partial(fields.parsed, parse=_last_second), None)
    zone = entry.get("zone", partial(fields.parsed, parse=_zone), "UTC")
    entry.finish()
    if start and end and end <= start:
        raise MisplacedError(node.line, "it ends before it starts.", "Swap start and end.")
    if {"dates", "months"} & entry.fields.keys() and any(a > b for a, b in hours):
        raise MisplacedError(
            node.line,
            "hours that pass midnight cannot be joined with dates or months.",
            "Write one schedule for the evening, and one for the morning.",
        )
    return Schedule(
        name,
        zone,
        tuple(window for span in hours for window in _windows(days, *span)),
        frozenset(month + 1 for month in months),
        frozenset(date for span in dates for date in span),
        start,
        end,
    )


def parse_time(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment is None or moment.year not in _YEARS:
        raise InvalidError(
            f"{quote(text)} is not a date from {_YEARS[0]} to {_YEARS[-1]}.",
            "Write one such as 2030-01-31, or 2030-01-31 08:00.",
        )
    return moment.replace(microsecond=0)


def _windows(days: frozenset[int], start: int, end: int) -> Iterator[Window]:
    """Hours that pass midnight belong to the day on which they begin."""
    yield Window(days, start, end - 1 if start < end else DAY - 1)
    if end < start:
        yield Window(frozenset((day + 1) % len(_DAYS) for day in days), 0, end - 1)


def _cycle(node: Node, names: Sequence[str]) -> frozenset[int]:
    """Names and ranges of them, which may wrap around: fri-mon."""

    def position(word: str) -> int:
        for at, name in enumerate(names):
            if len(word) >= 3 and name.startswith(word.lower()):
                return at
        example = f"Write one such as {names[0][:3]}, or a range: {names[0][:3]}-{names[4][:3]}."
        raise InvalidError(f"{quote(word)} is not known.", suggest(word, names, example))

    def span(text: str) -> range:
        first, dash, last = (word.strip() for word in text.partition("-"))
        start, end = position(first), position(last if dash else first)
        return range(start, start + (end - start) % len(names) + 1)

    return frozenset(at % len(names) for each in fields.each(node, span) for at in each)


def _hours(text: str) -> tuple[int, int]:
    if found := _HOURS.fullmatch(text):
        numbers = [int(number or 0) for number in found.groups()]
        start, end = ((h * 60 + m) * 60 + s for h, m, s in (numbers[:3], numbers[3:]))
        end = end or DAY
        if start < DAY and end <= DAY and (end - start) % DAY != 1 and start != end:
            return start, end
    raise InvalidError(f"{quote(text)} is not a span of hours.", "Write one such as 08:00-18:00.")


def _dates(text: str) -> range:
    if text.lower() == "last" or text.startswith("-"):
        back = fields.integer(text[1:], 1, 31) if text.startswith("-") else 1
        return range(-back, -back + 1)
    first, dash, last = (word.strip() for word in text.partition("-"))
    start = fields.integer(first, 1, 31)
    return range(start, fields.integer(last if dash else first, start, 31) + 1)


def _wall_time(text: str) -> datetime:
    moment = parse_time(text)
    if moment.tzinfo:
        raise InvalidError(f"{quote(text)} has an offset.", 'Leave it out, and set "zone".')
    return moment


def _last_second(text: str) -> datetime:
    """A date includes all of its day."""
    is_date = len(text) <= len("2030-01-31")
    return _wall_time(text) + timedelta(days=is_date, seconds=-1)


def _zone(text: str) -> str:
    try:
        if _ZONE.fullmatch(text):
            return ZoneInfo(text).key
    except (KeyError, ValueError, OSError):
        pass
    mend = suggest(text, available_timezones(), "Write one such as Europe/Paris.")
    raise InvalidError(f"{quote(text)} is not a time zone.", mend)
