"""The record of what the guard held."""

from typing import Literal

import attrs

Why = Literal["final", "final_button", "not_allowed", "repeat"]


@attrs.frozen
class Held:
    """One request that did not leave. It has the names of the fields and none of their values.

    `path` has no query: the names in the query are among `fields`. `label` and `step` are the
    page's words for the last button pressed and for where it was, or None. A final button that
    submits no form has made no request yet: its `method` is "CLICK", and its `path` the page's.
    """

    method: str
    path: str
    label: str | None = None
    step: str | None = None
    fields: tuple[str, ...] = ()
    host: str = attrs.field(kw_only=True)
    reason: Why = attrs.field(kw_only=True)

    def __str__(self) -> str:
        button = f", button “{self.label}”" if self.label else ""
        step = f", step “{self.step}”" if self.step else ""
        return f"{self.method} {self.path or self.host}{button}{step}"
