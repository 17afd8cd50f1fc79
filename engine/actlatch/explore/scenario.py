"""The steps that a scenario is made of. They are plain data, so a scenario can be run again."""

from datetime import UTC, datetime
from enum import Enum, auto
from typing import NamedTuple

import attrs

from actlatch.model.request import Request
from actlatch.model.states import Reason, State

# Every scenario begins on this Monday, so that no result depends on the day on which it is run.
START = datetime(2030, 1, 7, tzinfo=UTC).timestamp()
REQUESTER, OPERATOR = "the requester", "an operator"


class Reply(Enum):
    """What the destination does with a call."""

    CONFIRMS = auto()
    REFUSES = auto()
    UNREACHABLE = auto()
    LOSES_REPLY = auto()
    LOSES_REQUEST = auto()


class Crash(Enum):
    """Where the worker dies."""

    AFTER_CLAIM = auto()
    BEFORE_CALL = auto()
    AFTER_CALL = auto()


@attrs.frozen
class Send:
    """Run a request. A call that `takes_s` longer than its timeout runs on until a `LateReply`.

    `sees` is the objection that the adapter's `observe` leads to: at its first look, or with
    `after_claim` only at its second. There, `capability_disabled` stands for a pause in between.
    With `asks`, the adapter has `verify`. Without `retries`, the worker ends when it would wait for
    another try. The first `unreachable` calls do not get through, whatever `reply` says.
    """

    request: Request
    reply: Reply = Reply.CONFIRMS
    takes_s: float = 0.0
    crash: Crash | None = None
    sees: Reason | None = None
    after_claim: bool = False
    dry_run: bool = False
    asks: bool = False
    retries: bool = False
    unreachable: int = 0


@attrs.frozen
class LateReply:
    """End an overdue call. With no `reply`, its worker dies."""

    id: str
    reply: Reply | None


@attrs.frozen
class Operate:
    """An operator's command: approve, reject, reopen, or resolve as `word`."""

    id: str
    trigger: str
    word: str | None = None
    by: str = OPERATOR


@attrs.frozen
class Verify:
    id: str


@attrs.frozen
class Reconcile:
    """Send whatever is approved or kept. The result is that of the action `id`."""

    id: str


@attrs.frozen
class Pause:
    on: bool


@attrs.frozen
class WaitUntil:
    at: float


@attrs.frozen
class SendMore:
    """As if `times` more requests had been sent just like `id`, which was sent just now."""

    id: str
    times: int


Step = Send | LateReply | Operate | Verify | Reconcile | Pause | WaitUntil | SendMore


class Result(NamedTuple):
    """How a step left its action. `calls` counts the entries into the adapter during the step."""

    state: State | None = None
    reason: str | None = None
    code: str | None = None
    calls: int = 0
