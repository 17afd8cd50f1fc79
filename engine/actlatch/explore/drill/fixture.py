"""What stands in for a source or a destination, and counts each time that it is entered."""

import threading
from typing import Any

from actlatch.adapters.mock import MockAdapter, MockCall
from actlatch.explore.drill.plan import Subject
from actlatch.model.adapter import Attempt
from actlatch.model.errors import InDoubt
from actlatch.model.request import Request

BOUNDARY = "typed the text"
# A client library's error often quotes a credential, so the fixture's does too.
PLANTED_SECRET = "planted-by-the-drill-7c1f09e4"

_OVERTIME_S = 10


def findings(request: Request) -> dict[str, Any]:
    source = f"fixture:{request.operation}/{request.target}"
    return {"findings": [{"text": "The fixture has one record.", "source": source}]}


class Fixture(MockAdapter):
    """A read answers until `down` is set. A submission types, and then never answers."""

    # A fixture has no screen to look at and no effect to find, so it claims neither.
    observe = verify = None  # type: ignore[assignment]

    def __init__(self, subject: Subject) -> None:
        super().__init__()
        self.targets = subject.sampler.targets
        # On the caller's thread, a busy machine cannot make a read miss a short timeout.
        self.inline = subject.operation.kind == "read"
        self.down = False
        self.typed_in_time = False
        self.hung_up = threading.Event()

    def read(self, request: Request) -> Any:
        self.calls.append(MockCall("read", request.id))
        if self.down:
            raise ConnectionError(f"The fixture is down. token={PLANTED_SECRET}")
        return findings(request)

    def submit(self, request: Request, attempt: Attempt) -> Any:
        self.calls.append(MockCall("submit", request.id))
        attempt.mark(BOUNDARY)
        self.typed_in_time |= attempt.seconds_left > 0
        # The wait has an end, so that an engine that ignores its deadline fails and does not hang.
        self.hung_up.wait(attempt.seconds_left + _OVERTIME_S)
        raise InDoubt("fixture_hung_up")
