"""From the policy's options to a guard, a start page and the settings of a browser."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from actlatch.adapters.browser.options import BrowserOptions
from actlatch.adapters.http.options import TARGET
from actlatch.adapters.http.request import filled_url
from actlatch.adapters.http.url_template import could_leave_its_segment
from actlatch.browser import Held
from actlatch.browser.capture import Capture
from actlatch.browser.guard import ManagedGuard
from actlatch.model.errors import NoBytesLeft, PolicyError, RequestError
from actlatch.model.text import printable, suggestion
from actlatch.policy.options import read_options
from actlatch.policy.policy import Policy
from actlatch.policy.reading import join
from actlatch.policy.variables import expand


class Setup:
    """One browser operation. Making it raises `PolicyError`, and reads no variable and no file."""

    def __init__(self, policy: Policy, name: str) -> None:
        names = browser_operations(policy)
        if name not in names:
            advice = suggestion(name, names) if names else "Add one."
            raise PolicyError(
                f'The policy has no operation {printable(name)} with adapter = "browser". {advice}'
            )
        self.policy, self.name, self.operation = policy, name, policy.operations[name]
        self.options: BrowserOptions = read_options(self.operation)
        self.where = f"{join('operations', name)}.options"

    def guard(
        self, on_held: Callable[[Held], object], port: int = 0, capture: Capture | None = None
    ) -> ManagedGuard:
        options = self.options
        return ManagedGuard(
            allow=options.allow,
            final=options.final,
            final_buttons=options.final_buttons,
            ignore=options.ignore,
            ca_file=options.ca_file and self._path(options.ca_file),
            on_held=on_held,
            _port=port,
            _capture=capture,
        )

    def check_target(self, target: str) -> None:
        if TARGET in (self.options.url or "") and could_leave_its_segment(target):
            raise RequestError(
                "the target could leave its segment of the URL's path: "
                "it holds a slash or a backslash, or is only dots"
            )

    def start_url(self, target: str) -> str | None:
        if self.options.url is None:
            return None
        return filled_url(self.options.url, "bad_url").replace(TARGET, quote(target, safe=""))

    def executable(self) -> str | None:
        """None leaves the choice to Playwright."""
        if self.options.executable is None:
            return shutil.which("chromium") or shutil.which("chromium-browser")
        name = expand(self.options.executable)
        found = shutil.which(str(self._path(self.options.executable)) if os.sep in name else name)
        if found is None:
            raise NoBytesLeft("executable_not_found")
        return found

    def context_options(self) -> dict[str, Any]:
        state = self.options.storage_state
        return {"storage_state": str(self._path(state))} if state else {}

    def _path(self, text: str) -> Path:
        return self.operation.folder / Path(expand(text)).expanduser()


def browser_operations(policy: Policy) -> list[str]:
    return [name for name, each in policy.operations.items() if each.adapter == "browser"]
