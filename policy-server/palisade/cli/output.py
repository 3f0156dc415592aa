"""Printing results, warnings and errors."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

import click

from palisade.errors import PalisadeError, PolicyError, Problem

_SHOWN = 20  # lines of one list in a report; --json has them all


def note(text: str) -> None:
    click.echo(text, err=True)


def progress(gateway: str, words: str) -> None:
    note(f"{gateway}: {words}")


def print_json(result: object) -> None:
    click.echo(json.dumps(result, default=plain, indent=2))


def failure(error: PalisadeError, *, as_json: bool) -> None:
    if isinstance(error, PolicyError):
        note(str(error))
        errors: Sequence[object] = error.problems
    else:
        note(f"error: {error}")
        cause, _, mend = str(error).rpartition("\n")
        errors = [{"cause": cause, "mend": mend}]
    if as_json:
        print_json({"ok": False, "errors": errors})


def warnings(problems: Iterable[Problem]) -> None:
    for problem in problems:
        note(str(dataclasses.replace(problem, cause=f"warning: {problem.cause}")))


def shortened(lines: Sequence[str]) -> Iterator[str]:
    yield from lines[:_SHOWN]
    if len(lines) > _SHOWN:
        yield f"... and {len(lines) - _SHOWN:,} more; --json lists them all"


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [min(max(map(len, column)), 40) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(line)


def plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
