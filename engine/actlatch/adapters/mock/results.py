"""`mock_result`: what a mock returns for an operation, with the request's fields filled in."""

from collections.abc import Callable
from typing import Any

from actlatch.model.errors import RequestError
from actlatch.model.request import Request
from actlatch.model.template import REQUEST_FIELD, request_field, split_at


def returning(result: Any, method: Callable[..., Any]) -> Callable[..., Any]:
    """A mock's `submit` or `read`, with `result` in place of what it returns."""

    def call(request: Request, *rest: object) -> Any:
        method(request, *rest)
        return _filled(result, request)

    return call


def _filled(value: Any, request: Request) -> Any:
    if isinstance(value, dict):
        return {name: _filled(item, request) for name, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, request) for item in value]
    if isinstance(value, str):
        pieces = split_at(value, REQUEST_FIELD)
        return "".join(text + (_field(name, request) if name else "") for text, name in pieces)
    return value


def _field(name: str, request: Request) -> str:
    try:
        return request_field(request, name.strip())
    except RequestError:
        # A live run would not fail for this, so a rehearsal must not.
        return f"{{{name}}}"
