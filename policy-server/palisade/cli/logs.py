"""The log of a command that keeps running: a line for each record, on standard error."""

import json
import logging
from datetime import UTC, datetime

import click

from palisade.errors import printable

format_option = click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    envvar="PALISADE_LOG_FORMAT",
    help="Lines for people, or one JSON object on each.",
)


def start(log_format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if log_format == "json" else _Text())
    logging.basicConfig(handlers=[handler], force=True)
    for package in "palisade", "palisade_console":
        logging.getLogger(package).setLevel(logging.INFO)


class _Json(logging.Formatter):
    def fields(self, record: logging.LogRecord) -> dict[str, str]:
        """A record may bring fields of its own, as `extra={"facts": ...}`."""
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "source": record.name,
            "message": record.getMessage(),
            **getattr(record, "facts", {}),
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        return fields

    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(self.fields(record))


class _Text(_Json):
    def format(self, record: logging.LogRecord) -> str:
        fields = self.fields(record)
        time, level, _, message = map(fields.pop, ("time", "level", "source", "message"))
        facts = (f"{name}={json.dumps(value)}" for name, value in fields.items() if value)
        return " ".join((time, f"{level}:", printable(message), *facts))
