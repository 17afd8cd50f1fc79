"""The one-shot gate, through which a live run's final request leaves."""

import threading
from typing import Literal

import attrs

Stage = Literal["untouched", "pressed", "not_connected", "written", "answered"]


@attrs.frozen
class Fate:
    """How far the final request got.

    - untouched: no final button was pressed and no final request came.
    - pressed: the script let a final button act, and no request was taken for the final one. The
      page may have sent it in a way that is not judged, such as an allowed WebSocket.
    - not_connected: the request came, and not a byte of it was written.
    - written: some or all of it was written, and there is no reply.
    - answered: the site replied with `status`. After a 307 or 308, the second hop is held.

    `ambiguous` means that the request was chosen only as the first write after a final button, and
    that another followed and was held. The status may then be that of a mere preliminary.
    """

    stage: Stage = "untouched"
    status: int | None = None
    ambiguous: bool = False

    @property
    def may_have_left(self) -> bool:
        return self.ambiguous or self.stage not in ("untouched", "not_connected")


class Gate:
    """Open from when it is made. `wait` and `close` are for its owner, the rest for the proxy."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._fate = Fate()
        self._closed = False
        self._over = False
        self._guessed = False
        self._host: str | None = None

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

    def press(self) -> bool:
        """Whether a final button may act."""
        with self._changed:
            if self.is_open:
                self._fate = Fate("pressed")
            return self.is_open

    def take(self, host: str, *, guessed: bool) -> bool:
        """True for one caller at most."""
        with self._changed:
            if not self.is_open:
                self._doubt()
                return False
            self._fate, self._guessed = Fate("not_connected"), guessed
            self._host = host
            return True

    def saw_unlisted(self, host: str) -> None:
        """A write that no rule lists may be the true final one, unless it is for another host."""
        with self._changed:
            if host == self._host:
                self._doubt()

    def _doubt(self) -> None:
        self._fate = attrs.evolve(self._fate, ambiguous=self._guessed)

    def begin_writing(self) -> bool:
        with self._changed:
            if not self._closed:
                self._fate = attrs.evolve(self._fate, stage="written")
            return not self._closed

    def finish(self, status: int | None = None) -> None:
        with self._changed:
            if status is not None:
                self._fate = attrs.evolve(self._fate, stage="answered", status=status)
            self._over = True
            self._changed.notify_all()
