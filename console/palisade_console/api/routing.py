"""Turns a typed function into a route. Its signature says what it takes, here and in OpenAPI.

    services, user      the services, acting as the token's user; who that is
    progress            where to tell of progress
    body                the JSON body
    an IfMatch          the request's precondition
    a Window            the page of a list
    any other           the path's segment of that name, or else the query's value

It may run in a thread of its own, and so uses nothing of Flask's.
"""

import codecs
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from http import HTTPStatus
from typing import Any, TypeVar, get_args, get_origin

from flask import Blueprint, Response, request
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, create_model

from palisade.services.access import Scope
from palisade.services.deployments.planning import Progress
from palisade.services.deployments.service import quietly
from palisade_console import context, guard
from palisade_console.api import failures, waiting
from palisade_console.api.failures import MalformedError, RequestError
from palisade_console.api.shapes import IfMatch, Reply, Window

Handler = TypeVar("Handler", bound=Callable[..., Any])

PREFIX = "/api/v1"
JSON = "application/json"

_SUPPLIED = ("services", "user", "progress", "body")


@dataclass(frozen=True)
class Operation:
    method: str
    rule: str
    scope: Scope
    handler: Callable[..., Any]
    status: HTTPStatus
    waits: bool  # for a gateway, or for another change to end

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(self.handler).parameters)

    def parameter_of(self, kind: object) -> str | None:
        return next((n for n, each in self.parameters.items() if each.annotation is kind), None)

    @cached_property
    def query(self) -> type[BaseModel]:
        taken: dict[str, Any] = {}
        for name, each in self.parameters.items():
            if each.annotation is Window:
                taken |= {field.name: (field.type, field.default) for field in fields(Window)}
            elif not (name in _SUPPLIED or each.annotation is IfMatch or f":{name}>" in self.rule):
                taken[name] = each.annotation, ... if each.default is each.empty else each.default
        return create_model("Query", __config__=ConfigDict(extra="forbid"), **taken)

    @cached_property
    def body(self) -> TypeAdapter[Any] | None:
        return TypeAdapter(each.annotation) if (each := self.parameters.get("body")) else None

    @cached_property
    def answer(self) -> TypeAdapter[Any] | None:
        kind = inspect.signature(self.handler).return_annotation
        if kind is None:
            return None
        return TypeAdapter(get_args(kind)[0] if get_origin(kind) is Reply else kind)

    def serve(self, **segments: object) -> Response:
        user, shared = context.user(), context.console()
        arguments = segments | self._read_request()

        def call(progress: Progress = quietly, on_wait: Callable[[], None] | None = None) -> Any:
            services = shared.services.acting_as(user.actor, on_wait)
            offered = {"services": services, "user": user, "progress": progress}
            result = self.handler(
                **arguments, **{name: offered[name] for name in offered.keys() & self.parameters}
            )
            return result if isinstance(result, Reply) else Reply(result)

        if not self.waits:
            return self._respond(call())
        if request.accept_mimetypes.best_match((JSON, waiting.STREAM)) == waiting.STREAM:
            return waiting.stream(lambda *listeners: self._dump(call(*listeners)) or b"null")
        with waiting.slot():
            return self._respond(call())

    def _read_request(self) -> dict[str, Any]:
        arguments = self._read_query()
        if name := self.parameter_of(Window):
            arguments[name] = Window(arguments.pop("offset"), arguments.pop("limit"))
        if name := self.parameter_of(IfMatch):
            arguments[name] = _precondition()
        if self.body:
            text = request.get_data().removeprefix(codecs.BOM_UTF8)  # as PowerShell writes files
            try:
                arguments["body"] = self.body.validate_json(text or b"{}")
            except ValidationError as error:
                raise MalformedError("the body", error) from None
        return arguments

    def _read_query(self) -> dict[str, Any]:
        known = self.query.model_fields
        lists = [name for name, field in known.items() if get_origin(field.annotation) is tuple]
        given = {
            name: values if name in lists or len(values) > 1 else values[0]
            for name, values in request.args.lists()
        }
        try:
            return dict(self.query.model_validate(given))
        except ValidationError as error:
            raise MalformedError("the query", error) from None

    def _dump(self, reply: Reply[Any]) -> bytes:
        return self.answer.dump_json(reply.value) if self.answer else b""

    def _respond(self, reply: Reply[Any]) -> Response:
        response = Response(self._dump(reply), self.status, mimetype=JSON)
        if not self.answer:
            del response.content_type
        if reply.etag:
            response.set_etag(reply.etag)
        if reply.location:
            response.location = PREFIX + reply.location
        return response


class Resource:
    """The operations under one heading."""

    def __init__(self, name: str, description: str | None) -> None:
        self.name, self.description = name, description
        self.operations: list[Operation] = []
        self.blueprint = Blueprint(name, __name__)
        self.blueprint.register_error_handler(Exception, failures.respond)

    def route(
        self,
        line: str,
        scope: Scope,
        status: HTTPStatus = HTTPStatus.OK,
        *,
        waits: bool = False,
        max_bytes: int | None = None,
    ) -> Callable[[Handler], Handler]:
        """`line` is a method and a path, in which every variable names its converter."""

        def register(handler: Handler) -> Handler:
            method, rule = line.split(" ", 1)
            is_silent = inspect.signature(handler).return_annotation is None
            success = HTTPStatus.NO_CONTENT if is_silent else status
            operation = Operation(method, rule, scope, handler, success, waits)
            self.operations.append(operation)

            @guard.bearer(scope, max_bytes=max_bytes)
            def view(**segments: object) -> Response:
                return operation.serve(**segments)

            self.blueprint.add_url_rule(
                rule,
                handler.__name__,
                view,
                methods=[method],
                provide_automatic_options=False,
                merge_slashes=False,
            )
            return handler

        return register


def _precondition() -> str:
    """A proxy that compresses makes a tag weak, so a weak one counts too."""
    tags = request.if_match.as_set(include_weak=True)
    if len(tags) != 1:
        raise RequestError(
            HTTPStatus.PRECONDITION_REQUIRED,
            "this request must say which version it is based on.",
            'Read it first, and send its ETag back: If-Match: "TAG".',
        )
    return tags.pop()
