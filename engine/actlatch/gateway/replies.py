"""What the host is sent for a call.

Whatever brings no real result is marked as an error. It cannot then pass for a success, and a
client does not hold it to the tool's output schema.
"""

from mcp import types

from actlatch.gateway.calls import Ended
from actlatch.gateway.upstream import Exchange, Upstream
from actlatch.model.states import Mode, State

_OTHER_ARGUMENTS = (
    " This call counts as a repeat of an earlier one with other arguments. All of this is about "
    "that earlier call, and the new arguments were not used."
)
_SERVER_GONE = " The tool's server has stopped, and works again only when the user restarts it."
_SERVER_SAID = " What the tool said follows. It does not show that nothing happened."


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
        words += _SERVER_GONE * (outcome.code == "server_gone" and upstream.process.gone)
        said = exchange.reply.content if exchange.reply else []
        reply = error(words + _SERVER_SAID * bool(said))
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


def to_read(upstream: Upstream, ended: Ended, exchange: Exchange) -> types.CallToolResult:
    """A read has no effect to be in doubt about, so even its error passes as it is."""
    gone = ended.outcome.code == "server_gone" and upstream.process.gone
    return exchange.reply or error(ended.outcome.for_model() + _SERVER_GONE * gone)


def _result(kept: object) -> types.CallToolResult | None:
    """The stored reply, or None if there is none or another adapter stored it."""
    try:
        return types.CallToolResult.model_validate(kept, by_name=False)
    except ValueError:
        return None
