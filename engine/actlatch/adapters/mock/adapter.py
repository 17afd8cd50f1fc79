"""The mock adapter, which stands in for every other in mock mode and in users' tests."""

import threading
from collections import deque
from collections.abc import Iterable
from typing import Any, Literal, TypeVar, get_args

import attrs

from actlatch.model.adapter import Attempt, Event, Observation
from actlatch.model.errors import InDoubt, NotSent, Refused
from actlatch.model.records import Action
from actlatch.model.request import Request
from actlatch.model.states import Reason

T = TypeVar("T")

Fault = Literal["timeout", "error", "refused", "not_sent", "incomplete"]


@attrs.frozen
class MockCall:
    """An entry into `method`, for the action `id` if there is one."""

    method: str
    id: str | None


class MockAdapter:
    """A destination in memory, with scripted observations and faults.

    Each look at the destination takes the next of `observations`, and the last one stays. A run
    looks three times: before the claim, after it, and in `submit` just before the effect. With
    no script, the requested target is open and clear.

    Each `submit` or `read` takes the next of `faults`; None, or the end of the list, is success.

    - `timeout`: the effect happens, and the call hangs until `release()`. Then it confirms late.
    - `error`: the effect happens, and the call raises.
    - `incomplete`: the effect happens, and the confirmation is not good enough to trust.
    - `refused`, `not_sent`: no effect, and the call raises `Refused` or `NotSent`.
    - an exception: no effect, and the call raises it.

    `calls` records each entry, and `sent` each request that took effect. `poll` lists `events`.
    With `verifiable`, `verify` finds what was sent.
    """

    offline = True

    def __init__(
        self,
        *,
        observations: Iterable[Observation] = (),
        faults: Iterable[Fault | BaseException | None] = (),
        events: Iterable[Event] = (),
        result: Any = None,
        verifiable: bool = False,
    ) -> None:
        self.calls: list[MockCall] = []
        self.sent: list[Request] = []
        self.events = list(events)
        self._observations = deque(observations)
        self._faults = deque(faults)
        self._result = {"mock": True} if result is None else result
        self._has_own_result = result is not None
        self._verifiable = verifiable
        self._released = threading.Event()
        self._lock = threading.Lock()
        for fault in self._faults:
            if not isinstance(fault, BaseException | None) and fault not in get_args(Fault):
                raise ValueError(f"A fault is an exception, None or one of {get_args(Fault)}.")

    def release(self) -> None:
        """Let every call that hangs, now or later, go on."""
        self._released.set()

    def observe(self, request: Request) -> Observation:
        self._record(self.calls, MockCall("observe", request.id))
        return self._look(request)

    def submit(self, request: Request, attempt: Attempt) -> Any:
        self._record(self.calls, MockCall("submit", request.id))
        seen = self._look(request)
        for fails, reason in (
            (not seen.connected, Reason.DISCONNECTED),
            (not seen.certain, Reason.IDENTITY_UNCERTAIN),
            (seen.target != request.target, Reason.TARGET_MISMATCH),
            (seen.draft, Reason.DRAFT_PRESENT),
        ):
            if fails:
                raise NotSent(reason)
        fault = self._start()
        attempt.mark("typed the text")
        self._record(self.sent, request)
        return self._finish(fault)

    def read(self, request: Request) -> Any:
        self._record(self.calls, MockCall("read", request.id))
        return self._finish(self._start())

    def poll(self) -> list[Event]:
        self._record(self.calls, MockCall("poll", None))
        return list(self.events)

    def verify(self, action: Action) -> Any:
        self._record(self.calls, MockCall("verify", action.id))
        found = self._verifiable and any(request.id == action.id for request in self.sent)
        return self._result if found else None

    def _record(self, log: list[T], item: T) -> None:
        log.append(item)

    def _look(self, request: Request) -> Observation:
        with self._lock:
            script = self._observations
            if not script:
                return Observation(target=request.target)
            return script.popleft() if len(script) > 1 else script[0]

    def _start(self) -> str | None:
        """Take the next fault, and raise it if it comes before the effect."""
        with self._lock:
            fault = self._faults.popleft() if self._faults else None
        if isinstance(fault, BaseException):
            raise fault
        if fault == "refused":
            raise Refused("mock_refusal")
        if fault == "not_sent":
            raise NotSent("mock_outage")
        return fault

    def _finish(self, fault: str | None) -> Any:
        if fault == "timeout":
            self._released.wait()
        elif fault == "error":
            raise ConnectionError("scripted fault")
        elif fault == "incomplete":
            raise InDoubt("incomplete_confirmation")
        return self._result


def takes_mock_result(adapter: object) -> bool:
    """Whether it is a mock that was given no `result`, so that the policy's stands in."""
    return isinstance(adapter, MockAdapter) and not adapter._has_own_result  # noqa: SLF001


class ForgetfulMock(MockAdapter):
    """The engine's own mock. Nobody can read its records, so a long run keeps none."""

    def _record(self, log: list[T], item: T) -> None:
        pass
