"""What the host is sent for a call.

Whatever brings no real result is marked as an error. It cannot then pass for a success, and a
client does not hold it to the tool's output schema.
"""

import json
from typing import Any

from mcp import types

from actlatch.gateway.calls import Ended
from actlatch.gateway.tool_errors import is_tool_error
from actlatch.gateway.upstream import Exchange, Upstream
from actlatch.model.outcome import Outcome
from actlatch.model.states import DOUBTS, Mode, Reason, State

_OTHER_ARGUMENTS = (
    " This call counts as a repeat of an earlier one with other arguments. All of this is about "
    "that earlier call, and the new arguments were not used."
)
_SERVER_GONE = " The tool's server has stopped, and works again only when the user restarts it."
_SERVER_SAID = " What the tool said follows. It does not show that nothing happened."
_SERVER_SAID_NO = " What the tool said follows."
_TURNED_DOWN = (
    "NOT DONE: the tool turned this call down, and nothing happened. Correct it, and then you may "
    "call again."
)


def error(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)


def store_failure(exchange: Exchange) -> types.CallToolResult:
    if exchange.written:
        return error(
            "UNKNOWN: this may or may not have happened, and its record could not be saved. Do "
            "not retry it, reword it or do it another way. "
            "Tell the user that a person has to check."
        )
    return error(
        "NOT DONE: this call sent nothing, since the record of actions cannot be used. Do not "
        "look for another way to do it. Tell the user."
    )


def to_action(
    upstream: Upstream, tool: str, ended: Ended, exchange: Exchange
) -> types.CallToolResult:
    outcome = ended.outcome
    words = outcome.for_model() + _OTHER_ARGUMENTS * ended.differs
    if outcome.state is not State.CONFIRMED or outcome.mode == Mode.MOCK:
        words += _SERVER_GONE * (outcome.code == "server_gone" and upstream.gone)
        said = exchange.reply.content if exchange.reply else []
        if outcome.reason == Reason.NOT_SENT and is_tool_error(outcome.code):
            words = _TURNED_DOWN + _OTHER_ARGUMENTS * ended.differs
        is_proof = outcome.reason in (Reason.NOT_SENT, Reason.REFUSED)
        reply = error(words + (_SERVER_SAID_NO if is_proof else _SERVER_SAID) * bool(said))
        reply.content += said
        return reply
    result = _result(outcome.result)
    if result is not None and not (outcome.replayed or ended.differs or outcome.reason):
        return result
    if result is None:
        result, words = types.CallToolResult(content=[]), f"{words} No result was kept."
    result.content.insert(0, types.TextContent(text=words))
    # For a host that shows the model `structuredContent` alone, where a note has no place.
    result.meta = {**(result.meta or {}), "actlatch/replayed": outcome.replayed}
    if upstream.fits_output_schema(tool, result):
        return result
    return types.CallToolResult(content=result.content, is_error=True, _meta=result.meta)


def to_repeatable(
    upstream: Upstream, tool: str, ended: Ended, exchange: Exchange
) -> types.CallToolResult:
    """The model may try again whatever happened, so the tool's own error passes as it is."""
    if exchange.reply and exchange.reply.is_error and ended.outcome.reason in DOUBTS:
        return exchange.reply
    return to_action(upstream, tool, ended, exchange)


def to_read(upstream: Upstream, ended: Ended, exchange: Exchange) -> types.CallToolResult:
    """A read has no effect to be in doubt about, so even its error passes as it is."""
    gone = ended.outcome.code == "server_gone" and upstream.gone
    return exchange.reply or error(ended.outcome.for_model() + _SERVER_GONE * gone)


def made_up(outcome: Outcome[Any]) -> list[types.TextContent]:
    """The policy's `mock_result`, if mock mode returned it."""
    is_mock = outcome.mode == Mode.MOCK and outcome.state is State.CONFIRMED
    return [_in_text(outcome.result)] if is_mock and outcome.result is not None else []


def as_text(reply: types.CallToolResult) -> types.CallToolResult:
    """For a host that gives up after a few errors, or shows only `structuredContent`."""
    if not reply.is_error and "actlatch/replayed" not in (reply.meta or {}):
        return reply
    content = list(reply.content)
    # The first part has the verdict, so the result is in no text unless there is another.
    if reply.structured_content is not None and all(part.type != "text" for part in content[1:]):
        content.append(_in_text(reply.structured_content))
    return types.CallToolResult(content=content, _meta=reply.meta)


def _in_text(value: object) -> types.TextContent:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return types.TextContent(text=text)


def _result(kept: object) -> types.CallToolResult | None:
    """The stored reply, or None if there is none or another adapter stored it."""
    try:
        return types.CallToolResult.model_validate(kept, by_name=False)
    except ValueError:
        return None
