"""The OpenAPI document, made from the declarations that check each request."""

from typing import Any

from starlette.responses import Response

from actlatch.console.api.fields import Field
from actlatch.console.api.reply_schemas import reference, reply_schemas
from actlatch.console.api.routes import ROUTES, Route, json_reply
from actlatch.console.endpoints import Visit

# Of the API, not of the package.
_VERSION = "1"

_ERRORS = {
    400: "The request is malformed. Nothing was done.",
    401: "There is no valid login. Nothing was done.",
    403: "The login lacks the right. Nothing was done.",
    404: "There is no action with this id.",
    409: "The command was refused, and changed nothing.",
    413: "The body is too large. Nothing was done.",
    503: "The store is out of reach. A POST may or may not have taken effect.",
}


def openapi(visit: Visit) -> Response:
    return json_reply(document(visit.prefix))


def document(prefix: str) -> dict[str, Any]:
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "actlatch",
            "version": _VERSION,
            "description": "Run requests at most once under a policy, and settle what waits.",
        },
        "servers": [{"url": prefix or "/"}],
        "security": [{"token": []}],
        "paths": {route.path: {route.method.lower(): _operation(route)} for route in ROUTES},
        "components": {
            "schemas": reply_schemas(),
            "securitySchemes": {
                "token": {
                    "type": "http",
                    "scheme": "bearer",
                    "description": "What `actlatch token NAME` prints.",
                }
            },
        },
    }


def _operation(route: Route) -> dict[str, Any]:
    is_post = route.method == "POST"
    refusals = sorted({400, 401, 403, 503, *route.refusals, *[413] * is_post})
    operation: dict[str, Any] = {
        "operationId": route.path.removeprefix("/api/"),
        "summary": route.about.partition(". ")[0].removesuffix("."),
        "description": f"{route.about} It needs the right `{route.right}`.",
        "responses": {
            "200": _reply("The answer.", route.reply),
            **{str(status): _reply(_ERRORS[status], "Error") for status in refusals},
        },
    }
    if is_post:
        body = {
            "type": "object",
            "properties": {field.name: _schema(field) for field in route.fields},
            "required": [field.name for field in route.fields if field.required],
            "additionalProperties": False,
        }
        operation["requestBody"] = {"required": route.needs_body, "content": _as_json(body)}
    else:
        operation["parameters"] = [
            {
                "name": field.name,
                "in": "query",
                "description": field.about,
                "required": field.required,
                "schema": field.schema,
            }
            for field in route.fields
        ]
    return operation


def _schema(field: Field) -> dict[str, Any]:
    return {"description": field.about, **field.schema}


def _reply(about: str, schema: str) -> dict[str, Any]:
    return {"description": about, "content": _as_json(reference(schema))}


def _as_json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}
