"""Every failure as JSON, with its cause and its mend."""

import logging
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from http import HTTPStatus
from typing import Literal

from flask import Response, jsonify, request
from pydantic import ValidationError
from werkzeug.exceptions import HTTPException, MethodNotAllowed

from palisade.errors import (
    ConflictError,
    InvalidError,
    MissingError,
    PalisadeError,
    PolicyError,
    Problem,
    StaleError,
    quote,
)
from palisade_db import DatabaseError

log = logging.getLogger(__name__)

_MAX_REASONS = 20
_SEE_DOCUMENT = "See /api/v1/openapi.json."
_SEE_LOG = "The log of `palisade serve` says why."
_STATUSES = (
    (MissingError, HTTPStatus.NOT_FOUND),
    (StaleError, HTTPStatus.PRECONDITION_FAILED),
    (ConflictError, HTTPStatus.CONFLICT),
    (PalisadeError, HTTPStatus.UNPROCESSABLE_ENTITY),
)


@dataclass(frozen=True)
class Reason:
    cause: str
    mend: str


@dataclass(frozen=True)
class Failure:
    """What `palisade --json` prints too. An error in a policy file has its place."""

    ok: Literal[False]
    errors: tuple[Problem | Reason, ...]


class RequestError(InvalidError):
    """A refusal that has to do with HTTP, and not with the services."""

    def __init__(self, status: HTTPStatus, cause: str, mend: str) -> None:
        super().__init__(cause, mend)
        self.status = status


class MalformedError(Exception):
    """Keeps none of the values that were sent, since they may be secrets."""

    def __init__(self, part: str, error: ValidationError) -> None:
        self.reasons = tuple(_reasons(part, error))[:_MAX_REASONS]


def explain(error: Exception) -> tuple[HTTPStatus, Failure]:
    def failure(cause: str, mend: str) -> Failure:
        return Failure(False, (Reason(cause, mend),))

    match error:
        case MalformedError():
            return HTTPStatus.BAD_REQUEST, Failure(False, error.reasons)
        case RequestError():
            return error.status, failure(error.cause, error.mend)
        case PolicyError():
            return HTTPStatus.UNPROCESSABLE_ENTITY, Failure(False, tuple(error.problems))
        case PalisadeError():
            status = next(status for kind, status in _STATUSES if isinstance(error, kind))
            cause, _, mend = str(error).rpartition("\n")
            return status, failure(cause, mend) if cause else failure(mend, "")
        case HTTPException(code=int(code)):
            return HTTPStatus(code), failure(*_in_words(error))
        case DatabaseError():
            log.error("%s", error)
            return HTTPStatus.SERVICE_UNAVAILABLE, failure("the database is unavailable.", _SEE_LOG)
    log.error("a request to the API failed", exc_info=error)
    return HTTPStatus.INTERNAL_SERVER_ERROR, failure("the server failed.", _SEE_LOG)


def respond(error: Exception) -> Response:
    status, failure = explain(error)
    response = jsonify(asdict(failure))
    response.status_code = status
    if isinstance(error, MethodNotAllowed):
        response.allow.update(error.valid_methods or ())
    if status is HTTPStatus.TOO_MANY_REQUESTS:
        response.headers["Retry-After"] = "5"
    return response


def refuse_unknown_route() -> Response | None:
    if request.routing_exception and request.path.startswith("/api/"):
        return respond(request.routing_exception)
    return None


def _in_words(error: HTTPException) -> tuple[str, str]:
    match error.code:
        case HTTPStatus.NOT_FOUND:
            return f"the API has no route {quote(request.path)}.", _SEE_DOCUMENT
        case HTTPStatus.METHOD_NOT_ALLOWED:
            return f"this route does not take {quote(request.method)}.", _SEE_DOCUMENT
        case HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            return f"the body is over {request.max_content_length:,} bytes.", "Send less."
    return f"{error.name.lower()}.", _SEE_DOCUMENT


def _reasons(part: str, error: ValidationError) -> Iterator[Reason]:
    for each in error.errors(include_input=False):
        place = f" {quote('.'.join(map(str, each['loc'])))}" if each["loc"] else ""
        words = each["msg"][0].lower() + each["msg"][1:]
        yield Reason(f"{part}{place}: {words}.", _SEE_DOCUMENT)
