"""The options of an MCP tool: its target, what makes a call a repeat, and what errors prove."""

import attrs

from actlatch.adapters.mcp.template import names
from actlatch.policy.reading import BadKey, Seconds

ERROR_KEYS = ("not_sent_errors", "refused_errors")
_TEN_MINUTES = Seconds(600)


@attrs.frozen(kw_only=True)
class McpOptions:
    """Without `target` it is the tool's name, and without `repeat_key` all the arguments count."""

    target: str | None = None
    id: str | None = None
    repeat_key: str | None = None
    repeat_window: Seconds = _TEN_MINUTES
    not_sent_errors: tuple[str, ...] = ()
    refused_errors: tuple[str, ...] = ()

    def __attrs_post_init__(self) -> None:
        for key in ERROR_KEYS:
            for index, glob in enumerate(getattr(self, key)):
                if "${" in glob:
                    raise BadKey(f"{key}[{index}]", "takes no ${NAME}")
                if not glob or glob != glob.strip():
                    raise BadKey(
                        f"{key}[{index}]",
                        "can match no error: it is empty, or starts or ends with a space",
                    )
        for key, template in self.templates.items():
            if "${" in template:
                raise BadKey(key, "takes no ${NAME}. Write {name} for an argument")
            try:
                named = names(template)
            except ValueError:
                raise BadKey(
                    key,
                    "has a brace that names no argument. Write {name} for one, "
                    "and {{ or }} for a brace itself",
                ) from None
            if not named and key != "target":
                raise BadKey(
                    key, "names no argument, so all calls would be the same one. Write {name}"
                )
            if not template.strip():
                raise BadKey(key, "is empty")

    @property
    def templates(self) -> dict[str, str]:
        given = {"target": self.target, "id": self.id, "repeat_key": self.repeat_key}
        return {key: template for key, template in given.items() if template is not None}
