"""Which of a tool's errors prove that it did nothing. Any other leaves the call in doubt.

A protocol error's code alone proves nothing. Both official SDKs answer -32602 for a result that
they cannot validate, after the tool has run. They also pass on the -32601 that a running tool got
from a request of its own.
"""

import re
from fnmatch import fnmatchcase

from mcp import types

from actlatch.adapters.mcp.options import McpOptions
from actlatch.gateway.upstream import Exchange
from actlatch.model.adapter import Attempt
from actlatch.model.errors import InDoubt, NotSent, Refused
from actlatch.model.request import Request

_METHOD = "tools/call"
_NO_SUCH_METHOD = re.compile(rf"(method not found|unknown method)(:? {_METHOD})?\.?", re.IGNORECASE)


async def submit(
    options: McpOptions, exchange: Exchange, request: Request, attempt: Attempt
) -> object:
    """`exchange.submit`, with each error that is proof raised as what it proves."""
    try:
        return await exchange.submit(request, attempt)
    except InDoubt as doubt:
        code = doubt.code
        if exchange.reply is None or not is_tool_error(code):
            raise
        text = "\n".join(part.text for part in exchange.reply.content if part.type == "text")
        if _matches(text, options.refused_errors):
            raise Refused(code) from None
        if _matches(text, options.not_sent_errors):
            raise NotSent(code) from None
        # Not `NotSent`, which would invite another try that can only end the same way.
        if exchange.error and not exchange.began and _rules_out(exchange.error, request.operation):
            raise Refused(code) from None
        raise


def is_tool_error(code: str | None) -> bool:
    """Whether a call ended with this code because the server answered with an error."""
    return code is not None and code.startswith(("tool_error", "rpc_error_"))


def _matches(text: str, globs: tuple[str, ...]) -> bool:
    return any(fnmatchcase(text.strip(), glob) for glob in globs)


def _rules_out(error: types.ErrorData, tool: str) -> bool:
    """Whether the server says that it has no such method, or no tool of this very name."""
    if error.code == types.METHOD_NOT_FOUND and _NO_SUCH_METHOD.fullmatch(error.message):
        return error.data in (None, "", _METHOD, {"method": _METHOD})
    message = error.message.removeprefix(f"MCP error {error.code}: ")
    no_such_tool = message in (f"Unknown tool: {tool}", f"Tool {tool} not found")
    return no_such_tool and error.code in (types.METHOD_NOT_FOUND, types.INVALID_PARAMS)
