"""The one-shot gate, through which a live run's final request leaves."""

import threading
from collections.abc import Callable, Mapping
from typing import Literal

import attrs

from actlatch.browser.message import Message

Stage = Literal["untouched", "pressed", "not_connected", "written", "answered"]


@attrs.frozen
class Fate:
    """How far the final request got.

    - untouched: no final button was pressed and no final request came.
    - pressed: the script let a final button act, and no request was taken for the final one. The
      page may have sent it in a way that is not judged, such as an allowed WebSocket.
    - not_connected: the request came, and not a byte of it was written.
    - written: some or all of it was written, and there is no reply.
    - answered: the site replied with `status` and `headers`, whose names are in lower case. After
      a 307 or 308, the second hop is held.

    `ambiguous` means that another request, which could as well be the final one, followed and was
    held. The status may then be that of a mere preliminary.
    """

    stage: Stage = "untouched"
    status: int | None = None
    ambiguous: bool = False
    headers: Mapping[str, str] = attrs.field(factory=dict, eq=False, repr=False)

    @property
    def may_have_left(self) -> bool:
        return self.ambiguous or self.stage not in ("untouched", "not_connected")


class Gate:
    """A new gate is open. Its owner calls `wait` and `close`, and the proxy calls the rest.

    `too_late` is asked just before the first byte is written, since the owner may be slow to close.
    """

    def __init__(self, too_late: Callable[[], bool] = bool) -> None:
        self._too_late = too_late
        self._changed = threading.Condition()
        self._fate = Fate()
        self._closed = False
        self._over = False
        self.guessed = False
        self._unsure = False
        self._taken: Message | None = None
        self._label: str | None = None
        self._other_button = False
        self._events: set[str] = set()
        self._page_left = False

    def wait(self, timeout: float | None) -> Fate:
        """The fate once the request is answered or lost, or as it stands after `timeout`.

        Only `close` makes a `may_have_left` of False last.
        """
        with self._changed:
            self._changed.wait_for(lambda: self._over, timeout)
            return self._fate

    def close(self) -> Fate:
        """Let nothing more begin. A request that is still connecting will not be written."""
        with self._changed:
            self._closed = True
            self._over |= self._fate.stage != "written"
            self._changed.notify_all()
            return self._fate

    @property
    def is_open(self) -> bool:
        with self._changed:
            return not self._closed and self._fate.stage in ("untouched", "pressed")

    @property
    def touched(self) -> bool:
        with self._changed:
            return self._fate.stage != "untouched"

    @property
    def unsure(self) -> bool:
        """Whether no rule named the request, and it was not plainly the final button's own form."""
        with self._changed:
            return self._unsure

    @property
    def may_be_preliminary(self) -> bool:
        """Whether the page lives on after the request, or no rule named it."""
        with self._changed:
            return self._taken is not None and (self.guessed or not self._taken.is_navigation)

    def press(self, label: str | None, event: str, *, socket_open: bool) -> bool:
        """Whether a final button may act. It may again, unless it could have sent unseen."""
        with self._changed:
            if not self.is_open or self._page_left or (socket_open and event in self._events):
                return False
            self._fate, self._label, self._other_button = Fate("pressed"), label, False
            self._events.add(event)
            return True

    def saw_button(self, label: str | None) -> None:
        """A button that is not final was pressed, so the next write may be its own."""
        with self._changed:
            self._other_button |= label not in (None, self._label)

    def saw_navigation(self) -> None:
        """After a final button, a read may be the submit: a link, or a form that uses GET."""
        with self._changed:
            self._page_left |= self.touched

    def take(self, message: Message, *, guessed: bool) -> bool:
        """Claim the gate for a request. This returns True for at most one caller."""
        with self._changed:
            if self.is_open:
                self._fate, self.guessed, self._taken = Fate("not_connected"), guessed, message
                plain = message.is_navigation and not (self._other_button or self._page_left)
                self._unsure = guessed and not plain
                return True
            if self.guessed or (not guessed and self._is_another(message)):
                self._doubt()
            return False

    def saw_unlisted(self, host: str) -> None:
        """A write that no rule lists may be the true final one, unless it is for another host."""
        with self._changed:
            if self.guessed and self._taken and host == self._taken.host:
                self._doubt()

    def _is_another(self, message: Message) -> bool:
        """A wide rule covers several requests. The hop that a 307 or 308 asks for is the same."""
        taken = self._taken
        if taken is None or self._fate.status in (307, 308):
            return False
        return any(
            getattr(taken, part) != getattr(message, part)
            for part in ("methods", "authority", "path")
        )

    def _doubt(self) -> None:
        self._fate = attrs.evolve(self._fate, ambiguous=True)

    def begin_writing(self) -> bool:
        with self._changed:
            self._closed |= self._too_late()
            if not self._closed:
                self._fate = attrs.evolve(self._fate, stage="written")
            return not self._closed

    def finish(self, status: int | None = None, headers: Mapping[str, str] | None = None) -> None:
        with self._changed:
            if status is not None:
                self._fate = attrs.evolve(
                    self._fate, stage="answered", status=status, headers=headers or {}
                )
            self._over = True
            self._changed.notify_all()
