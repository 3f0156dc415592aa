"""The audit log as CSV."""

import csv
import io
import re
from collections.abc import Iterable

from palisade.services.audit import Entry

# Where a spreadsheet may see a formula begin. In some locales it splits lines at semicolons.
_FORMULA = re.compile(r'(?:^|(?<=;))(?=[\s"]*[-=+@])')


def as_csv(entries: Iterable[Entry]) -> str:
    """An apostrophe goes before whatever a spreadsheet would run."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(("time", "actor", "action", "subject", "detail"))
    for entry in entries:
        cells = entry.actor, entry.action, entry.subject, entry.detail
        writer.writerow(
            (entry.at.isoformat(timespec="seconds"), *(_FORMULA.sub("'", cell) for cell in cells))
        )
    return text.getvalue()
