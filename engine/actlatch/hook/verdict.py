"""What the `[hook]` table says about one tool call. No I/O, and no message quotes a value."""

import ntpath
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

from actlatch.hook.call import ToolCall
from actlatch.hook.handoff import NotTheHandoff, check_handoff
from actlatch.model.states import Reason
from actlatch.policy.hook_rules import HookRules

_CODE_KEYS = ("code", "function", "expression", "script")
# As a browser reads a scheme: after any leading controls and spaces, and in any case.
_SCRIPT_URL = re.compile(r"[\x00-\x20]*+(javascript|data):", re.IGNORECASE)


class Decision(NamedTuple):
    """`code` is for the ledger, and `message` for the agent."""

    reason: Reason
    code: str | None = None
    message: str = ""

    @property
    def passes(self) -> bool:
        return self.reason is Reason.TOOL_ALLOWED


def judge(rules: HookRules, call: ToolCall) -> Decision:
    if _listed(call.tool, rules.deny):
        message = f"The policy denies {call.tool}. Go on without it, or ask the user."
        return Decision(Reason.TOOL_NOT_ALLOWED, "denied", message)
    if not _listed(call.tool, rules.allow):
        others = f"Use one of: {', '.join(rules.allow)}." if rules.allow else "Tell the user."
        message = f"The policy's hook.allow does not list {call.tool}. {others}"
        return Decision(Reason.TOOL_NOT_ALLOWED, "unlisted", message)
    if _listed(call.tool, rules.script_tools):
        return _judge_script(rules, call)
    return _judge_plain(rules, call)


def _listed(tool: str, globs: tuple[str, ...]) -> bool:
    return any(fnmatchcase(tool, glob) for glob in globs)


def _judge_script(rules: HookRules, call: ToolCall) -> Decision:
    def refuse(code: str, why: str) -> Decision:
        message = f"This call of {call.tool} is refused: {why}. {_what_passes(rules)}"
        return Decision(Reason.SCRIPT_NOT_ALLOWED, code, message)

    # A model that must fill every key in leaves the unused ones null or empty.
    given = {key: value for key, value in call.input.items() if value not in (None, "")}
    if len(given) != 1:
        # Beside code, `filename` is where some tools save the result: over a helper, if asked.
        return refuse("input_keys", "it must have exactly one input")
    ((key, value),) = given.items()
    if key == "filename":
        if value in rules.helpers:
            return Decision(Reason.TOOL_ALLOWED, "helper")
        return refuse("not_a_helper", "filename is not the bare name of a listed helper")
    if key not in _CODE_KEYS or not isinstance(value, str):
        return refuse("input_keys", "its input is neither a filename nor code as text")
    if rules.handoff is None:
        return refuse("inline_code", "it has inline code")
    try:
        check_handoff(value, rules.handoff)
    except NotTheHandoff as fault:
        return refuse("inline_code", f"its code is not the hand-off, since {fault}")
    return Decision(Reason.TOOL_ALLOWED, "handoff")


def _what_passes(rules: HookRules) -> str:
    ways = []
    if rules.helpers:
        ways.append(f"To run a helper, give only filename, as one of: {', '.join(rules.helpers)}.")
    if rules.handoff:
        ways.append(
            f'To hand data over, give only code like: () => {{ {rules.handoff} = {{"a": 1}} }}'
        )
    return " ".join(ways) or "The policy allows no script. Use the other tools."


def _judge_plain(rules: HookRules, call: ToolCall) -> Decision:
    """Two inputs would turn an ordinary browser tool into a script tool."""
    url, filename = call.input.get("url"), call.input.get("filename")
    # A browser also drops tabs and line breaks, wherever they are.
    found = isinstance(url, str) and _SCRIPT_URL.match(re.sub(r"[\t\r\n]", "", url))
    if found and rules.script_tools:
        message = f"A {found[1].lower()}: URL can run code. Open an http or https URL."
        return Decision(Reason.SCRIPT_NOT_ALLOWED, "script_url", message)
    if isinstance(filename, str):
        # Either slash divides such a path, and some file systems ignore case and a last dot.
        name = ntpath.basename(ntpath.normpath(f"./{filename}")).casefold()
        # On Windows, a drive may stand before a colon, and a stream's name after one.
        parts = {part.rstrip(". ") for part in name.split(":")}
        if parts.intersection(map(str.casefold, rules.helpers)):
            message = f"{call.tool} could save over a helper. Give another filename."
            return Decision(Reason.SCRIPT_NOT_ALLOWED, "helper_overwrite", message)
    return Decision(Reason.TOOL_ALLOWED)
