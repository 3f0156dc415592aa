"""Requests to a server's REST API. Its failures are raised as those of the services are."""

import base64
import json
import re
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from http import HTTPStatus
from ipaddress import ip_address
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar
from urllib import parse

import requests
from pydantic import TypeAdapter, ValidationError

from palisade.errors import (
    InvalidError,
    MissingError,
    PalisadeError,
    PolicyError,
    Problem,
    printable,
    quote,
)
from palisade.services.deployments.planning import Progress
from palisade.services.deployments.service import quietly

T = TypeVar("T")

_JSON, _STREAM = "application/json", "application/x-ndjson"
_TIMEOUTS = 10, 90  # to connect, and between two lines; the server sends one every 10 seconds
_PAGE_SIZE = 1000
_TOKEN = re.compile(r"[\w.~+/=-]+", re.ASCII)


class Connection:
    def __init__(
        self,
        url: str,
        token: str,
        *,
        ca_file: Path | None = None,
        allow_http: bool = False,
        on_wait: Callable[[], None] = lambda: None,
    ) -> None:
        self._url = _checked_url(url, allow_http)
        self._token = _checked_token(token)
        self._trusted = _trusted(ca_file)
        self._on_wait = on_wait
        self._session = requests.Session()
        self._session.auth = self._sign  # or .netrc would take the token's place
        self._session.trust_env = self._url.startswith("https:")  # a proxy would see it in clear

    def close(self) -> None:
        self._session.close()

    def get(self, path: str, /, **query: object) -> Any:
        return self.call("GET", path, query=query)

    def call(
        self,
        method: str,
        path: str,
        body: Mapping[str, object] | None = None,
        progress: Progress = quietly,
        *,
        query: Mapping[str, object] | None = None,
    ) -> Any:
        """The answer's JSON, or None if it has none."""
        with self._explained(), self._send(method, path, body, query or {}) as response:
            kind = response.headers.get("Content-Type", "").partition(";")[0]
            if response.status_code == HTTPStatus.NO_CONTENT:
                return None
            if kind == _STREAM:
                return self._follow(response, progress)
            if kind != _JSON or response.is_redirect:
                raise self._stranger(response)
            if not response.ok:
                raise _error(response.status_code, response.json()["errors"])
            return response.json()

    def every(self, kind: type[T], path: str, limit: int | None = None, **query: object) -> list[T]:
        """The items of a list, or its first `limit`."""
        return self.counted(kind, path, limit, **query)[0]

    def counted(
        self, kind: type[T], path: str, limit: int | None, **query: object
    ) -> tuple[list[T], int]:
        """The same, and how many the list has."""
        size, offset = min(limit or _PAGE_SIZE, _PAGE_SIZE), 0
        items: list[object] = []
        while True:
            page = self.get(path, offset=offset, limit=size, **query)
            items += page["items"]
            if (offset := page["next_offset"]) is None or (limit and len(items) >= limit):
                return [decode(kind, item) for item in islice(items, limit)], page["total"]

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _send(
        self, method: str, path: str, body: object, query: Mapping[str, object]
    ) -> requests.Response:
        given = {name: value for name, value in query.items() if value is not None}
        return self._session.request(
            method,
            f"{self._url}/api/v1{path}",
            params=parse.urlencode(given, doseq=True, errors="replace"),
            data=None if body is None else json.dumps(body, default=_binary),
            headers={"Accept": f"{_STREAM}, {_JSON};q=0.9", "Content-Type": _JSON},
            verify=self._trusted,
            timeout=_TIMEOUTS,
            allow_redirects=False,
            stream=True,
        )

    def _follow(self, response: requests.Response, progress: Progress) -> Any:
        for line in filter(None, _lines(response)):
            match json.loads(line):
                case {"event": "progress", "gateway": gateway, "words": words}:
                    progress(gateway, words)
                case {"event": "waiting"}:
                    self._on_wait()
                case {"event": "result", "result": result}:
                    return result
                case {"event": "failure", "status": status, "errors": errors}:
                    raise _error(status, errors)
        raise self._cut_off()

    def _cut_off(self) -> PalisadeError:
        return PalisadeError(
            f"{self._url}: the connection ended before the answer came.\n"
            "The server goes on with what it began: see `palisade deployment` and `palisade audit`."
        )

    def _stranger(self, response: requests.Response) -> PalisadeError:
        return PalisadeError(
            f"{self._url}: the answer (HTTP {response.status_code}) is not from Palisade's API.\n"
            "Give the address of the console itself, and check any proxy in front of it."
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except requests.exceptions.SSLError as error:
            raise PalisadeError(
                f"{self._url}: TLS failed: {_root_cause(error)}.\n"
                "Give the server's CA with --ca-file, and use a name that its certificate has."
            ) from None
        except (requests.exceptions.ChunkedEncodingError, requests.ReadTimeout):
            raise self._cut_off() from None
        except (json.JSONDecodeError, KeyError, TypeError):
            raise PalisadeError(
                f"{self._url}: the answer is not from Palisade's API.\nCheck the address."
            ) from None
        except requests.RequestException as error:
            raise PalisadeError(
                f"{self._url}: the connection failed: {_root_cause(error)}.\n"
                "Check the address, and that `palisade serve` runs there."
            ) from None


def decode(kind: type[T], value: object) -> T:
    """Fields that a newer server has added are left out."""
    try:
        decoded: T = _adapter(kind).validate_python(value)
    except ValidationError:
        raise PalisadeError(
            "this command cannot read the server's answer.\nUse the server's version of Palisade."
        ) from None
    return decoded


def segment(name: str) -> str:
    """A name in a path. Servers decode a slash and resolve dots, so those are escaped twice."""
    if not name:
        raise InvalidError("the name is empty.", "Give a name.")
    escaped = re.sub(r"^\.", "%2E", name.replace("%", "%25").replace("/", "%2F"))
    return parse.quote(escaped, errors="replace")


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def _binary(value: bytes) -> dict[str, str]:
    return {"base64": base64.b64encode(value).decode()}


def _lines(response: requests.Response) -> Iterator[bytes]:
    """Whole lines, each as soon as it has come."""
    pending: list[bytes] = []
    for chunk in response.iter_content(None):
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield b"".join([*pending, end])
            pending.clear()
        pending.append(rest)


def _error(status: int, errors: list[dict[str, Any]]) -> PalisadeError:
    if all("line" in each for each in errors):
        return PolicyError(decode(Problem, each) for each in errors)
    cause, mend = "\n".join(each["cause"] for each in errors), errors[-1]["mend"]
    if status == HTTPStatus.UNAUTHORIZED:
        return InvalidError(
            "the server does not know the token, or it has expired or was revoked.",
            "Set PALISADE_TOKEN to one from the console's API tokens page.",
        )
    if status == HTTPStatus.NOT_FOUND:
        return MissingError(cause, mend)
    return InvalidError(cause, mend) if mend else PalisadeError(cause)


def _root_cause(error: BaseException) -> str:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    words = (getattr(error, name, None) for name in ("verify_message", "reason", "strerror"))
    return printable(str(next(filter(None, words), error))).rstrip(".")


def _checked_url(url: str, allow_http: bool) -> str:
    mend = "Write it as https://HOST:PORT."
    if "@" in url:
        raise InvalidError(
            "the server's address holds a user name.", f"{mend} The token is enough."
        )
    try:
        # As the library will read it, so that the host that is checked is the one that is called.
        parts = parse.urlsplit(requests.Request("GET", url.strip()).prepare().url or "")
    except (ValueError, requests.RequestException):
        parts = parse.urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
        raise InvalidError(f"{quote(url)} is not the address of a server.", mend)
    if parts.scheme == "http" and not (allow_http or _is_loopback(parts.hostname)):
        raise InvalidError(
            f"{quote(url)} is plain HTTP, so the token would cross the network in clear.",
            "Use https, or give --allow-http if the path is protected in another way.",
        )
    return parts.geturl().rstrip("/").removesuffix("/api/v1")


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def _checked_token(token: str) -> str:
    if not _TOKEN.fullmatch(token := token.strip()):
        raise InvalidError(
            "PALISADE_TOKEN holds no token." if token else "a remote server needs a token.",
            "Set PALISADE_TOKEN to one from the console's API tokens page.",
        )
    return token


def _trusted(ca_file: Path | None) -> str | bool:
    """By default the system's CAs, among which a company's own will be."""
    if ca_file is None:
        return ssl.get_default_verify_paths().cafile or True
    try:
        ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        cause = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise InvalidError(
            f"{printable(str(ca_file))}: {cause}.", "Give the CA's certificate, in PEM."
        ) from None
    return str(ca_file)
