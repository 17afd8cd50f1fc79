"""The mock of `actlatch_mock`, which a test can script as it goes."""

from collections import deque
from collections.abc import Callable
from typing import Any, Literal, get_args

from actlatch.adapters.mock import MockAdapter
from actlatch.adapters.mock.adapter import Fault
from actlatch.model.adapter import Attempt, Observation
from actlatch.model.errors import NotSent
from actlatch.model.records import Action
from actlatch.model.request import Request
from actlatch.testing.finding import runners

Found = Literal["found", "absent"]


class ScriptedMock(MockAdapter):
    """Each script is for the next calls, whichever operation makes them."""

    def __init__(self) -> None:
        super().__init__()
        self._late: deque[bool] = deque()
        self._rechecks: deque[Observation | Callable[[], object]] = deque()
        self._answers: deque[Found] = deque()

    def script(self, *faults: Fault | BaseException | None, late: bool = False) -> None:
        """A fault for each of the next submissions or reads, as `MockAdapter` takes them.

        With `late`, the action first becomes unknown, as at its deadline but with no wait.
        """
        MockAdapter(faults=faults)
        with self._lock:
            self._faults += faults
            self._late += [late] * len(faults)

    def script_recheck(self, step: Observation | Callable[[], object]) -> None:
        """What the look after the next claim sees, or a function to call at that moment."""
        if not (isinstance(step, Observation) or callable(step)):
            raise TypeError("Give an Observation, or a function such as engine.pause.")
        self._rechecks.append(step)

    def script_verify(self, *answers: Found) -> None:
        """What `verify` says the next times that it is asked."""
        if any(answer not in get_args(Found) for answer in answers):
            raise ValueError('An answer of verify is "found" or "absent".')
        self._answers += answers

    def observe(self, request: Request) -> Observation:
        seen = super().observe(request)
        if self._rechecks and _leases(request.id):
            step = self._rechecks.popleft()
            if isinstance(step, Observation):
                return step
            step()
        return seen

    def submit(self, request: Request, attempt: Attempt) -> Any:
        if self._next_is_late():
            for store, lease in _leases(request.id):
                # What the lease keeper does once a call is past its deadline.
                lease.note_stored(still_running=store.write(lease.store_news, True))
        return super().submit(request, attempt)

    def read(self, request: Request) -> Any:
        self._next_is_late()
        return super().read(request)

    def verify(self, action: Action) -> Any:
        usual = super().verify(action)
        if not self._answers:
            return usual
        if self._answers.popleft() == "absent":
            raise NotSent("mock_absence")
        return self._result

    def _next_is_late(self) -> bool:
        with self._lock:
            return bool(self._late) and self._late.popleft()


def _leases(id: str) -> list[tuple[Any, Any]]:
    """The store and the lease of each run that has claimed the id."""
    return [
        (runner.store, lease)
        for runner in runners()
        for lease in runner.driver.leases.kept()
        if lease.id == id and not lease.caller_left
    ]
