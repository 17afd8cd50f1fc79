"""What becomes of each request and each press of a button. It keeps the record and does no I/O."""

import logging
import threading
from collections.abc import Callable
from typing import Literal

import attrs

from actlatch.browser.capture import Capture
from actlatch.browser.gate import Gate
from actlatch.browser.held import Held, Why
from actlatch.browser.message import Message, bare_path
from actlatch.browser.rule_syntax import WEBSOCKET
from actlatch.browser.rules import Rule, covers
from actlatch.model.errors import ActlatchError

_log = logging.getLogger("actlatch")


@attrs.frozen
class Press:
    """The page script's report. `would_send` is set when the press completes a final submit."""

    label: str | None = None
    step: str | None = None
    final: bool = False
    would_send: Held | None = None
    event: str = ""


class Judge:
    def __init__(
        self,
        allow: tuple[Rule, ...],
        final: tuple[Rule, ...],
        ignore: tuple[Rule, ...],
        on_held: Callable[[Held], object] | None,
        capture: Capture | None,
    ) -> None:
        self.capture, self._ignore = capture, ignore
        self._allow, self._final, self._on_held = allow, final, on_held
        self._changed = threading.Condition()
        self._held: list[Held] = []
        self._last = Press()
        self._gate: Gate | None = None
        self._socket_open = False

    @property
    def held(self) -> list[Held]:
        with self._changed:
            return list(self._held)

    def wait_for(self, count: int, timeout: float) -> list[Held]:
        with self._changed:
            if not self._changed.wait_for(lambda: len(self._held) >= count, timeout):
                raise TimeoutError(f"{len(self._held)} of {count} requests held in {timeout:g}s.")
            return list(self._held)

    def open_gate(self, too_late: Callable[[], bool]) -> Gate:
        with self._changed:
            if self._gate:
                raise ActlatchError("A guard lets one final request through, once.")
            self._gate = Gate(too_late)
            return self._gate

    def close_gate(self) -> None:
        if self._gate:
            self._gate.close()

    def decide(self, message: Message) -> Held | Gate | Literal["pass", "preflight", "ignore"]:
        """A record if it is held, the gate if it is the one final request, or else what to do."""
        gate = self._gate
        if message.writes and message.is_the_browsers_own:
            # Before the rules, since a wide one would give it the gate.
            return "ignore"
        finals = [rule for rule in self._final if rule.is_final(message)]
        if finals and message.is_preflight:
            # To hold it would hide the request that it asks about, so the proxy answers it.
            return "pass" if gate and gate.is_open else "preflight"
        if not finals and any(rule.may_be_final(message) for rule in self._final):
            # Held in a live run too: if it is only a step, its 200 would confirm the action.
            return self.hold(message, "final")
        if not finals and self._is_ignored(message):
            return "ignore"
        if not finals and not message.writes:
            if gate and message.is_navigation:
                gate.saw_navigation()
            return "pass"
        if not finals and not all(
            covers(self._allow, message, method) for method in message.writes
        ):
            if gate and _could_submit(message, finals):
                gate.saw_unlisted(message.host)
            return self.hold(message, "not_allowed")
        # Once the final submit is under way, any allowed write may be it, or a repeat of it.
        if not finals and not (gate and gate.touched):
            self._socket_open |= WEBSOCKET in message.methods
            return "pass"
        if gate and _could_submit(message, finals):
            if gate.take(message, guessed=not finals):
                if self.capture:
                    self.capture.saw_request(self._describe(message, "final"), message, held=False)
                return gate
            if gate.touched:
                return self.hold(message, "repeat")
        return self.hold(message, "final" if finals else "repeat")

    def press(self, press: Press) -> bool:
        """Whether the script may let the button act."""
        self._last = press
        gate = self._gate
        if not press.final:
            if gate:
                gate.saw_button(press.label)
            return True
        if gate and gate.press(press.label, press.event, socket_open=self._socket_open):
            return True
        if press.would_send:
            self._record(press.would_send)
        return False

    def page_loaded(self) -> None:
        self._last = Press()

    def hold(self, message: Message, reason: Why) -> Held:
        held = self._describe(message, reason)
        if self.capture:
            self.capture.saw_request(held, message)
        return self._record(held)

    def _describe(self, message: Message, reason: Why) -> Held:
        # An override's word comes from the page, and may be anything.
        method = (message.writes or message.methods)[-1]
        if method not in ("POST", "PUT", "PATCH", "DELETE"):
            method = message.methods[0]
        last = self._last
        names = message.names
        path = bare_path(message.target)
        host = message.authority
        return Held(method, path, last.label, last.step, names, host=host, reason=reason)

    def _is_ignored(self, message: Message) -> bool:
        """A page or a form is no analytics, and to hide one could hide the true submit."""
        methods = message.writes or message.methods
        return not message.is_navigation and all(covers(self._ignore, message, m) for m in methods)

    def _record(self, held: Held) -> Held:
        with self._changed:
            self._held.append(held)
            self._changed.notify_all()
        try:
            if self._on_held:
                self._on_held(held)
        except Exception as error:
            _log.warning("on_held raised %s. The request stays held.", type(error).__name__)
        return held


def _could_submit(message: Message, finals: list[Rule]) -> bool:
    """A stray read of the final URL, or a write by another method than the rule's, must not use
    the gate up and have its 200 taken for a yes.
    """
    if message.is_incidental or WEBSOCKET in message.methods:
        return False
    if not finals:
        return bool(message.writes)
    return any(rule.method in message.methods if rule.method else message.writes for rule in finals)
