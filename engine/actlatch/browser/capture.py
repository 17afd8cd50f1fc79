"""A capture: the values of held requests and a screenshot, in a folder that only its owner reads.

It is apart from the record, which holds no value. No name of a file comes from a page.
"""

import json
import os
import re
import tempfile
import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from actlatch.browser.contents import Masks, contents, cookies_of
from actlatch.browser.held import Held
from actlatch.browser.message import Message
from actlatch.model.errors import ActlatchError

if TYPE_CHECKING:
    from playwright.sync_api import Page

_SCREENSHOT = "page.png"
_INPUTS = "inputs => inputs.map(input => [input.type, input.value])"


class Capture:
    """Keeps all in memory until `save`. The proxy's threads may call the `saw_` methods.

    With `keeps_page`, a held navigation leaves the browser on its form, for the screenshot.
    """

    def __init__(
        self, parent: str | os.PathLike[str], id: str, *, keeps_page: bool = False
    ) -> None:
        self.keeps_page = keeps_page
        self._parent, self._id = Path(parent).absolute(), id
        self._lock = threading.Lock()
        self._folder: Path | None = None
        self._passwords: dict[str, str] = {}
        self._cookies: set[str] = set()
        self._unsaved: dict[str, bytes] = {}
        self._count = 0

    def saw_password(self, field: str, value: str) -> None:
        """The latest value of one field. Each prefix that was typed would mask too much."""
        with self._lock:
            self._passwords[field] = value

    def saw_request(self, record: Held, message: Message, *, held: bool = True) -> None:
        """`held` is False for the final request of a live run, which the guard let go."""
        with self._lock:
            self._cookies.update(cookies_of(message))
            masks = Masks([*self._passwords.values(), *self._cookies])
        about = attrs.asdict(record, filter=attrs.filters.exclude("fields"))
        about |= {key: about[key] and masks.text(about[key]) for key in ("path", "label", "step")}
        about = {"id": self._id, "held": held, **about}
        try:
            text = _as_json(about | contents(message, masks))
        except Exception as error:
            # A capture must not change what becomes of the request.
            text = _as_json(about | {"unreadable": type(error).__name__})
        with self._lock:
            self._count += 1
            self._unsaved[f"request-{self._count:03}.json"] = text

    def photograph(self, page: "Page", seconds: float) -> None:
        """On the page's own thread. A page that is closed or does not draw gives no picture."""
        from playwright.sync_api import Error

        with self._lock:
            passwords = set(self._passwords.values())
        try:
            inputs = [frame.locator("input") for frame in page.frames]
            covered = [
                found.nth(index)
                for found in inputs
                for index, (kind, value) in enumerate(found.evaluate_all(_INPUTS))
                # A page may show a password as text.
                if kind == "password" or value in passwords
            ]
            picture = page.screenshot(full_page=True, mask=covered, timeout=max(seconds * 1000, 1))
        except Error:
            return
        with self._lock:
            self._unsaved[_SCREENSHOT] = picture

    def save(self) -> Path:
        """Write what is new, and return the folder. Raises `ActlatchError`."""
        with self._lock:
            try:
                self._folder = self._folder or self._new_folder()
                for name in list(self._unsaved):
                    with open(self._folder / name, "xb", opener=_for_owner) as file:
                        file.write(self._unsaved.pop(name))
            except OSError as error:
                raise ActlatchError(
                    f"Cannot write a capture to {self._parent}: {error.strerror}."
                ) from None
            return self._folder

    def _new_folder(self) -> Path:
        self._parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        name = re.sub(r"[^A-Za-z0-9]+", "-", self._id).strip("-")[:80]
        prefix = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{name}-"
        return Path(tempfile.mkdtemp(prefix=prefix, dir=self._parent))


def _for_owner(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _as_json(data: dict[str, Any]) -> bytes:
    """Readable text stays as it is. What could steer a terminal, or is not UTF-8, is escaped."""
    text = json.dumps(data, indent=2, ensure_ascii=False)
    escaped = re.sub(
        r"[^\x00-\x7e]", lambda c: c[0] if c[0].isprintable() else json.dumps(c[0])[1:-1], text
    )
    return f"{escaped}\n".encode()
