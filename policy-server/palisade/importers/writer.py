"""Writing a policy file in which every line remembers the line that it came from."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from palisade.errors import InvalidError, PalisadeError, PolicyError, Problem, printable
from palisade.importers.source import Place, Report
from palisade.policy import fields, reader

Value: TypeAlias = "str | bool | Sequence[Value] | Mapping[str, Value]"

DEFAULT_GATEWAY = "gateway"

_PLAIN = re.compile(
    r"[A-Za-z][\w./-]*|\d+(\.\d+){3}[\d./-]*|(0|[1-9]\d*)(-\d+|[smhd]|[KMG]B)?", re.ASCII
)
_OTHER_LINE = re.compile(r", on line \d+| \(line \d+\)")  # of a file that the user never sees
_NOT_TEXT = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}  # to other YAML readers


@dataclass(frozen=True)
class Imported:
    text: str  # a policy file that passes `check`
    differences: tuple[Problem, ...]  # where it treats a flow otherwise than its source
    warnings: tuple[Problem, ...]  # what else was not carried over

    @property
    def exact(self) -> bool:
        return not self.differences


class Writer:
    def __init__(self, start: Place, *comments: str) -> None:
        self._lines = [*(f"# {comment}" for comment in comments), f"version: {reader.VERSION}"]
        self._origins = [start] * len(self._lines)

    def section(self, key: str, entries: Mapping[str, tuple[Place, Value]]) -> None:
        if entries:
            self._add(self._origins[0], f"{key}:")
        for name, (origin, value) in entries.items():
            self._add(origin, f"  {_yaml(name)}: {_yaml(value)}")

    def policy(self, name: str, settings: Mapping[str, Value]) -> None:
        """Start a policy, which the rules that follow belong to."""
        start = self._origins[0]
        if "policies:" not in self._lines:
            self._add(start, "policies:")
        self._add(start, f"  {_yaml(name)}:")
        for key, value in settings.items():
            self._add(start, f"    {key}: {_yaml(value)}")
        self._add(start, "    rules:")

    def rule(self, origin: Place, rule: Mapping[str, Value], remark: str = "") -> None:
        self._add(origin, f"      - {_yaml(rule)}" + (f"  # {printable(remark)}" if remark else ""))

    def finish(self, report: Report) -> Imported:
        """The policy file, once the reader has taken it. What that refuses is the source's."""
        report.raise_errors()
        text = "\n".join(self._lines) + "\n"
        try:
            reader.parse(text.encode(), "")
        except PolicyError as error:
            raise PolicyError(map(self._traced, error.problems)) from None
        return Imported(text, tuple(sorted(report.differences)), tuple(sorted(report.warnings)))

    def _add(self, origin: Place, line: str) -> None:
        self._lines.append(line)
        self._origins.append(origin)

    def _traced(self, problem: Problem) -> Problem:
        cause, mend = (_OTHER_LINE.sub("", words) for words in (problem.cause, problem.mend))
        return self._origins[problem.line - 1].problem(cause, mend)


class Names:
    """Gives out valid, distinct names, each as near as can be to the text that is asked for."""

    def __init__(self, *taken: str) -> None:
        self._uses = dict.fromkeys(taken, 1)

    def take(self, text: str) -> str:
        stem = name = " ".join(printable(text).split())[: fields.MAX_NAME].strip() or "unnamed"
        while name in self._uses:
            self._uses[stem] += 1
            suffix = f"-{self._uses[stem]}"
            name = stem[: fields.MAX_NAME - len(suffix)] + suffix
        self._uses[name] = 1
        return name


def check_gateway_name(name: str) -> None:
    try:
        fields.check_host_name(name)
    except InvalidError as error:
        raise PalisadeError(f"the gateway's name: {error.cause}\n{error.mend}") from None


def one_or_list(values: Sequence[Value]) -> Value:
    return values[0] if len(values) == 1 else values


def _yaml(value: Value) -> str:
    """Flow style on one line. Text that YAML could take for anything else is quoted."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        if _PLAIN.fullmatch(value) and value.lower() not in _NOT_TEXT:
            return value
        return json.dumps(printable(value), ensure_ascii=False)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_yaml(item)}" for key, item in value.items()) + "}"
    return "[" + ", ".join(map(_yaml, value)) + "]"
