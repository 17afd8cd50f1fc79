"""A starting policy from a server's tools. The server's words appear only in comments."""

import glob
from collections.abc import Collection, Iterable

from mcp import types

from actlatch.gateway.questions import Questions
from actlatch.gateway.upstream import Address, connected
from actlatch.model.errors import ActlatchError, RequestError
from actlatch.model.request import check_name
from actlatch.model.text import printable

_HEAD = """\
# A starting policy for `actlatch mcp`. Remove each tool that the agent should not have.
#
# Every tool starts as an action: a dry run previews it, and when live, a repeat within 10 minutes
# gets the first call's result. Give kind = "read" to each tool that you know changes nothing.
# A read is really called in a dry run too, and is never replayed.
#
# Give kind = "repeatable" to each tool that is safe to call twice. It is guarded like an action,
# but each call is sent, and its errors go to the agent. A tool that sets state, such as a checkout,
# needs this: as an action, the third of the calls A, B, A is ALREADY DONE, and the state stays B.
#
# An action's error may come after its effect. So list the errors that you know to come before it,
# as globs on the whole text, such as ["Could not find exact match*"]. After one in not_sent_errors
# the agent may try again, and one in refused_errors is final. Any other tool error stops the tool
# until a person runs `actlatch resolve`.
#
# A kind that is proposed below follows the server's own hints. Check it before you accept it.
#
# The ledger keeps no argument's value. To recognise a call later, list some: show = ["name"]

mode = "dry-run"  # "live" really calls the tools
"""


async def from_server(address: Address, passed: Collection[str] = ()) -> str:
    async with connected(address, Questions(passed)) as upstream:
        if not upstream.tools:
            raise ActlatchError("The MCP server lists no tools, so there is nothing to guard.")
        return policy_text(upstream.tools.values())


def policy_text(tools: Iterable[types.Tool]) -> str:
    return _HEAD + "".join("\n" + "\n".join(_lines(tool)) + "\n" for tool in tools)


def _lines(tool: types.Tool) -> Iterable[str]:
    try:
        check_name("name", tool.name)
    except RequestError as error:
        yield _comment(f"The tool {tool.name} is left out, since {error}.")
        return
    if summary := " ".join((tool.description or "").split()):
        yield _comment(summary)
    arguments = list(tool.input_schema.get("properties") or ())
    yield _comment(f"Arguments: {', '.join(arguments) or 'none'}", 400)
    bare = tool.name.isascii() and tool.name.replace("_", "a").replace("-", "a").isalnum()
    yield f"[operations.{tool.name if bare else _quoted(tool.name)}]"
    yield 'adapter = "mcp"'
    yield f"targets = [{_quoted(glob.escape(tool.name))}]"
    hints = tool.annotations or types.ToolAnnotations()
    if hints.read_only_hint:
        yield '# kind = "read"  # The server says that it only reads. That is its own claim.'
        return
    if hints.idempotent_hint:
        yield '# kind = "repeatable"  # The server says that a second call changes nothing more.'
    else:
        yield "# options.not_sent_errors = []  # Nothing happened, and the agent may try again."
        yield "# options.refused_errors = []  # Nothing happened, and the answer is final."
    yield "# approval = true  # Hold each call until a person approves it."


def _comment(text: str, limit: int = 98) -> str:
    return f"# {printable(text, limit)}"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
