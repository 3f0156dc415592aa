"""How a view answers a form."""

import re
from http import HTTPStatus

from flask import flash, redirect, request
from werkzeug import Response

_MAX_MESSAGE = 600  # it travels in the cookie

# Browsers read "//host" and "/\host" as other sites, and skip tabs and newlines while they do.
_LOCAL_PATH = re.compile(r"/(?![/\\])[^\x00-\x20\x7f]*")


def see_other(location: str, message: str = "", tone: str = "good") -> Response:
    """Sends the browser on. The next page shows the message once."""
    if message:
        flash(message[:_MAX_MESSAGE], tone)
    return redirect(location, HTTPStatus.SEE_OTHER)


def local_path(wanted: str) -> str | None:
    return wanted if _LOCAL_PATH.fullmatch(wanted) else None


def referring_path() -> str | None:
    """The page of this console that the request came from."""
    referrer, origin = request.referrer or "", request.host_url.removesuffix("/")
    return local_path(referrer.removeprefix(origin)) if referrer.startswith(origin) else None
