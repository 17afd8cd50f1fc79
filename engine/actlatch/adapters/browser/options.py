"""The options of the browser adapter, which `actlatch rehearse` shares."""

import attrs

from actlatch.adapters.http.options import check_not_sent_status, check_url_template
from actlatch.browser.rule_syntax import RuleParts
from actlatch.policy.reading import BadKey
from actlatch.policy.variables import check_variables

# A 307 or 308 asks for the request again, so it says nothing of the first.
_MAY_CONFIRM = (*range(200, 300), 301, 302, 303)
# A form's usual answers. A 207 reports on several parts, of which any may have failed.
ACCEPTING = tuple(status for status in _MAY_CONFIRM if status != 207)


@attrs.frozen(kw_only=True, repr=False)
class BrowserOptions:
    url: str | None = None
    allow: tuple[str, ...] = ()
    final: tuple[str, ...] = ()
    final_buttons: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    confirm_status: tuple[int, ...] = ACCEPTING
    not_sent_status: tuple[int, ...] = ()
    ca_file: str | None = None
    storage_state: str | None = None
    executable: str | None = None
    args: tuple[str, ...] = ()
    headless: bool | None = None

    def __attrs_post_init__(self) -> None:
        if self.url is not None:
            try:
                check_url_template(self.url)
            except ValueError as error:
                raise BadKey("url", str(error).partition(". For other places")[0]) from None
        for key in ("ca_file", "storage_state", "executable"):
            if getattr(self, key) == "":
                raise BadKey(key, "must not be empty")
            check_variables(key, getattr(self, key) or "")
        for key in ("allow", "final", "final_buttons", "ignore", "args"):
            for index, text in enumerate(getattr(self, key)):
                # Left as it stands, it would make a final rule match nothing.
                if "${" in text or "{target}" in text:
                    raise BadKey(f"{key}[{index}]", "takes no ${NAME} or {target}")
        for key in ("allow", "final", "ignore"):
            for index, text in enumerate(getattr(self, key)):
                try:
                    RuleParts.read(text, final=key == "final")
                except ValueError as error:
                    raise BadKey(f"{key}[{index}]", str(error)) from None
        for index, text in enumerate(self.final_buttons):
            if not text.strip():
                raise BadKey(f"final_buttons[{index}]", "must not be empty")
        for index, text in enumerate(self.args):
            if not text.startswith("--") or "proxy" in text.partition("=")[0].lower():
                raise BadKey(f"args[{index}]", "must be a --flag, and none about the proxy")
        if not self.confirm_status or not set(self.confirm_status) <= set(_MAY_CONFIRM):
            raise BadKey("confirm_status", "must list statuses from 200 to 299, or 301 to 303")
        check_not_sent_status(self.not_sent_status)
        if both := set(self.not_sent_status) & set(self.confirm_status):
            raise BadKey(
                "not_sent_status",
                f"lists {min(both)}, which confirms. Set confirm_status without it",
            )
