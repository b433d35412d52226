"""Keeps the OpenAPI document true for routes that read their own bodies."""

from functools import cache
from typing import Any

from fastapi import FastAPI
from pydantic import TypeAdapter

from renalcast.api.problems import Problem, problem_responses

_BODY = "x-body"
_bodies: dict[str, tuple[type, object]] = {}


def json_body(model: type, example: object = None) -> dict[str, Any]:
    """For a route's `openapi_extra`: its body is a `model`."""
    _bodies[model.__name__] = (model, example)
    return {_BODY: model.__name__}


def complete_openapi(app: FastAPI) -> None:
    """Bodies are filled in last, since FastAPI would drop the nulls from their examples."""
    generate = app.openapi

    @cache
    def openapi() -> dict[str, Any]:
        document = generate()
        schemas = document["components"]["schemas"]
        schemas["Problem"] = TypeAdapter(Problem).json_schema()
        for operations in document["paths"].values():
            for operation in operations.values():
                if _BODY in operation:
                    operation["requestBody"] = _request_body(operation.pop(_BODY), schemas)
                _drop_default_422(operation["responses"])
        schemas.pop("HTTPValidationError", None)
        schemas.pop("ValidationError", None)
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def _request_body(name: str, schemas: dict[str, Any]) -> dict[str, Any]:
    model, example = _bodies[name]
    # The suffix keeps a request's parts apart from an answer's of the same name.
    schema = TypeAdapter(model).json_schema(ref_template="#/components/schemas/{model}-Input")
    schemas.update({f"{part}-Input": value for part, value in schema.pop("$defs", {}).items()})
    schemas[f"{name}-Input"] = schema
    content: dict[str, Any] = {"schema": {"$ref": f"#/components/schemas/{name}-Input"}}
    if example is not None:
        content["example"] = example
    return {"required": True, "content": {"application/json": content}}


def _drop_default_422(responses: dict[str, Any]) -> None:
    if responses.get("422", {}).get("description") == "Validation Error":
        responses["422"] = problem_responses(422)[422]
