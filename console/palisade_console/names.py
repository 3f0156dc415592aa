"""Names in URLs."""

from urllib.parse import unquote

from werkzeug.routing import BaseConverter


class NameConverter(BaseConverter):
    """Any name, as one segment of a path.

    WSGI servers decode %2F, and browsers resolve %2E%2E, before a route sees them. So a slash and a
    leading dot are escaped twice.
    """

    def to_url(self, value: str) -> str:
        escaped = value.replace("%", "%25").replace("/", "%2F")
        return super().to_url("%2E" + escaped[1:] if escaped.startswith(".") else escaped)

    def to_python(self, value: str) -> str:
        return unquote(value)
