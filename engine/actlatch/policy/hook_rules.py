"""The `[hook]` table: which tools an agent may call, and what its script tools may run."""

import re

import attrs

from actlatch.policy.reading import BadKey

JS_NAME = r"[A-Za-z_$][A-Za-z0-9_$]*+"

# Assigning text to one of these runs it, or changes what every object inherits.
_NOT_FOR_DATA = {"__proto__", "prototype", "constructor", "location", "document"}


@attrs.frozen(kw_only=True)
class HookRules:
    """With no table, no tool is allowed."""

    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    script_tools: tuple[str, ...] = ()
    helpers: tuple[str, ...] = ()
    handoff: str | None = None

    def __attrs_post_init__(self) -> None:
        for key in ("allow", "deny", "script_tools"):
            for index, glob in enumerate(getattr(self, key)):
                # As a denial, "Bash(rm *)" or "Edit|Write" would silently deny nothing.
                if not re.fullmatch(r"[^\s(),|]+", glob):
                    raise BadKey(
                        f"{key}[{index}]",
                        'must be one glob on a tool\'s name alone, such as "mcp__playwright__*"',
                    )
        for index, name in enumerate(self.helpers):
            if not re.fullmatch(r"\w[\w.-]*", name):
                raise BadKey(f"helpers[{index}]", 'must be a bare file name, such as "fill.js"')
        if self.handoff is not None:
            if not re.fullmatch(rf"{JS_NAME}(\.{JS_NAME})*", self.handoff):
                raise BadKey("handoff", 'must be a name in JavaScript, such as "window.__args"')
            if _NOT_FOR_DATA.intersection(self.handoff.split(".")):
                raise BadKey("handoff", 'must be a name of your own, such as "window.__args"')
        for key in ("helpers", "handoff"):
            if getattr(self, key) and not self.script_tools:
                raise BadKey(
                    key, "limits nothing without script_tools. List the tools that run code"
                )
