"""`engine.tool`: a guarded function that answers in words, for an agent framework."""

import functools
import inspect
import json
from collections.abc import Callable
from typing import Any

from actlatch.model.errors import StoreError
from actlatch.model.for_model import STORE_FAILED, without_commands
from actlatch.model.log import LOG
from actlatch.model.outcome import Outcome
from actlatch.model.results import result_json


def as_tool(action: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap what `engine.action` made. Frameworks read its name, docstring and signature."""

    def tool(*args: Any, **kwargs: Any) -> str:
        try:
            return _answer(action(*args, **kwargs))
        except StoreError as error:
            return _store_failed(error)

    async def async_tool(*args: Any, **kwargs: Any) -> str:
        try:
            return _answer(await action(*args, **kwargs))
        except StoreError as error:
            return _store_failed(error)

    made: Any = functools.wraps(action)(async_tool if inspect.iscoroutinefunction(action) else tool)
    # Some frameworks check what a tool returns against its annotation.
    made.__annotations__ = {**made.__annotations__, "return": str}
    made.__signature__ = _signature(action).replace(return_annotation=str)
    return made  # type: ignore[no-any-return]


def _signature(action: Callable[..., Any]) -> inspect.Signature:
    """`inspect` does not evaluate the annotations of a `__signature__`, so that is done here."""
    try:
        return inspect.signature(action, eval_str=True)
    except NameError:
        return inspect.signature(action)


def _answer(outcome: Outcome[Any]) -> str:
    words, result = outcome.for_model(), outcome.result
    return words if result is None else f"{words}\nResult: {_as_text(result)}"


def _as_text(result: object) -> str:
    """JSON where it can be, so that a replay reads as the first answer did."""
    if (encoded := result_json(result)) is None:
        return str(result)
    data = json.loads(encoded, object_hook=_without_advice)
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def _without_advice(fields: dict[str, Any]) -> dict[str, Any]:
    """A function may return the outcomes of other actions, whose messages are for operators."""
    if isinstance(message := fields.get("message"), str):
        fields["message"] = without_commands(message)
    return fields


def _store_failed(error: StoreError) -> str:
    """Raised, it would reach the model as a general error, which invites another try."""
    LOG.error("A tool told its model that the store failed: %s", error)
    return STORE_FAILED
