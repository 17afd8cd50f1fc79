"""The body of an HTTP request, read as strictly as a row of a JSON file."""

import json
from typing import Any

from actlatch.model.errors import RequestError
from actlatch.model.payload import MAX_DEPTH
from actlatch.model.request import Request, validate
from actlatch.request_files.json_values import strict_decoder
from actlatch.request_files.layout import Layout, Row
from actlatch.request_files.source import MAX_ROW_CHARS

_NO_TEMPLATES = Layout(None, None, None, None)


def read_object(body: bytes) -> dict[str, Any]:
    """Raises `RequestError`, whose text quotes no value."""
    try:
        text = body.decode("utf-8-sig")
        if len(text) > MAX_ROW_CHARS:
            raise RequestError(f"the body is longer than {MAX_ROW_CHARS:,} characters")
        value = strict_decoder().decode(text)
    except UnicodeDecodeError:
        raise RequestError("the body is not UTF-8 text") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        cause = error.msg.removesuffix(" at")
        raise RequestError(f"the body is not valid JSON: {cause} at {place}") from None
    except RecursionError:
        raise RequestError(f"the body is nested more than {MAX_DEPTH} levels deep") from None
    if not isinstance(value, dict):
        raise RequestError('the body must be one JSON object, which starts with "{"')
    return value


def as_request(row: Row) -> Request:
    """The request that this row would be in a file, so that either replays the other."""
    validate(request := Request(*_NO_TEMPLATES.parts(row, may_nest=True)))
    return request
