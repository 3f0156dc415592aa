"""The OpenAPI document, made from the same signatures that check the requests."""

import inspect
import re
from collections.abc import Iterator
from functools import cache
from http import HTTPStatus
from importlib.metadata import version
from typing import Any, get_origin

from flask import Blueprint
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode

from palisade_console.api.failures import Failure
from palisade_console.api.resources import RESOURCES
from palisade_console.api.routing import JSON, PREFIX, Operation
from palisade_console.api.shapes import IfMatch, Reply
from palisade_console.api.waiting import STREAM
from palisade_console.guard import public

Json = dict[str, Any]

blueprint = Blueprint("openapi", __name__)

_VARIABLE = re.compile(r"<(\w+)(?:\((.*?)\))?:(\w+)>")
_TEMPLATE = "#/components/schemas/{model}"
_FAILURES = {
    400: "The query or the body is malformed.",
    401: "No active token was given.",
    403: "The token lacks the scope, or its owner the role.",
    404: "Nothing has that name or number.",
    409: "Someone else made a change first.",
    412: "If-Match is no longer the current version.",
    413: "The body is too large.",
    422: "It cannot be done, or a gateway failed to do it.",
    428: "If-Match is missing.",
    429: "Too many requests are waiting for gateways.",
    503: "The database is unavailable.",
}
_STREAMED = (
    'One JSON object on each line. Its "event" is "progress" (with "gateway" and "words") or '
    '"waiting", and in the last line "result" (with "result") or "failure" (with "status" and '
    '"errors"). Empty lines keep the connection open.'
)


class _Schemas(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def field_is_required(self, field: Any, total: bool) -> bool:
        """An answer has every field, even one that has a default."""
        return self.mode == "serialization" or super().field_is_required(field, total)

    def normalize_name(self, name: str) -> str:
        return super().normalize_name(re.sub(r"^Page\[(\w+)\]$", r"\1Page", name))


@blueprint.get("/openapi.json")
@public
@cache
def document() -> Json:
    operations = [(resource, each) for resource in RESOURCES for each in resource.operations]
    wanted: list[tuple[object, JsonSchemaMode, TypeAdapter[Any]]] = [
        (Failure, "serialization", TypeAdapter(Failure))
    ]
    for _, operation in operations:
        if operation.body:
            wanted.append((operation, "validation", operation.body))
        if operation.answer:
            wanted.append((operation, "serialization", operation.answer))
    schemas, shared = TypeAdapter.json_schemas(
        wanted, ref_template=_TEMPLATE, schema_generator=_Schemas
    )
    paths: dict[str, Json] = {}
    for resource, operation in operations:
        described = _describe(operation, schemas, shared["$defs"])
        path = paths.setdefault(PREFIX + _VARIABLE.sub(r"{\3}", operation.rule), {})
        path[operation.method.lower()] = {"tags": [resource.name], **described}
    failure = {JSON: {"schema": schemas[Failure, "serialization"]}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Palisade", "version": version("palisade")},
        "tags": [{"name": each.name, "description": each.description} for each in RESOURCES],
        "paths": paths,
        "components": {
            "schemas": shared["$defs"],
            "responses": {
                HTTPStatus(status).name.lower(): {"description": words, "content": failure}
                for status, words in _FAILURES.items()
            },
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe(operation: Operation, schemas: dict[Any, Json], definitions: Json) -> Json:
    summary, _, description = (inspect.getdoc(operation.handler) or "").partition("\n\n")
    described = {
        "operationId": operation.handler.__name__,
        "summary": summary,
        "description": f"{description}\n\nNeeds the `{operation.scope}` scope.".lstrip(),
        "security": [{"token": [operation.scope]}],
        "parameters": list(_parameters(operation, definitions)),
        "responses": _responses(operation, schemas.get((operation, "serialization"))),
    }
    if body := schemas.get((operation, "validation")):
        needed = "required" in definitions[body["$ref"].rpartition("/")[2]]
        return described | {
            "requestBody": {"required": needed, "content": {JSON: {"schema": body}}}
        }
    return described


def _parameters(operation: Operation, definitions: Json) -> Iterator[Json]:
    for converter, choices, name in _VARIABLE.findall(operation.rule):
        kinds: dict[str, Json] = {
            "any": {"type": "string", "enum": choices.split(",")},
            "int": {"type": "integer"},
            "name": {"type": "string", "minLength": 1},
        }
        yield {"name": name, "in": "path", "required": True, "schema": kinds[converter]}
    query = operation.query.model_json_schema(ref_template=_TEMPLATE, schema_generator=_Schemas)
    definitions.update(query.get("$defs", {}))
    for name, schema in query["properties"].items():
        if "anyOf" in schema:  # a query cannot say null; it leaves the name out
            schema = schema["anyOf"][0]
        required = name in query.get("required", ())
        yield {"name": name, "in": "query", "required": required, "schema": schema}
    if operation.parameter_of(IfMatch):
        yield {
            "name": "If-Match",
            "in": "header",
            "required": True,
            "description": "The ETag of what this changes, as it was read.",
            "schema": {"type": "string"},
        }


def _responses(operation: Operation, answer: Json | None) -> Json:
    success: Json = {"description": operation.status.phrase}
    if answer:
        success["content"] = {JSON: {"schema": answer}}
    if get_origin(inspect.signature(operation.handler).return_annotation) is Reply:
        header = "Location" if operation.status is HTTPStatus.ACCEPTED else "ETag"
        success["headers"] = {header: {"required": True, "schema": {"type": "string"}}}
    responses = {str(operation.status.value): success}
    if operation.waits:
        streamed = responses.setdefault("200", {"description": f"If {STREAM} is accepted."})
        streamed.setdefault("content", {})[STREAM] = {"schema": {"description": _STREAMED}}
    conditional = bool(operation.parameter_of(IfMatch))
    possible = {
        409: operation.method != "GET",
        412: conditional,
        413: operation.body is not None,
        428: conditional,
        429: operation.waits,
    }
    return responses | {
        str(status): {"$ref": f"#/components/responses/{HTTPStatus(status).name.lower()}"}
        for status in _FAILURES
        if possible.get(status, True)
    }
