"""What the end of a live visit proves. Only the site's answer can confirm an action."""

from collections.abc import Collection
from typing import NamedTuple

from actlatch.adapters.http import status
from actlatch.browser.gate import Fate
from actlatch.model.errors import AdapterSignal, InDoubt, NoBytesLeft, NotSent, Refused
from actlatch.model.text import describe_error


class Ending(NamedTuple):
    """`fate` is that of a gate that is shut. `error` is what the user's code raised.

    `refusal` is the `Refused` that `check` raised, having read the site's answer.
    """

    fate: Fate
    error: BaseException | None = None
    timed_out: bool = False
    cancelled: bool = False
    refusal: Refused | None = None


def confirmed_status(
    ending: Ending, confirm_status: Collection[int], not_sent_status: Collection[int] = ()
) -> int:
    """The status that confirms the action. Raises if the visit ended in any other way."""
    fate, error = ending.fate, ending.error
    if fate.ambiguous:
        raise InDoubt("final_request_ambiguous")
    if fate.status is not None:
        if fate.status not in confirm_status:
            raise status.failure(fate.status, fate.headers, not_sent_status)
        if ending.refusal:
            raise ending.refusal
        if error or ending.timed_out or ending.cancelled:
            raise _doubt(ending, f"http_{fate.status}, then ")
        return fate.status
    if fate.stage == "written":
        raise InDoubt(
            "reply_late" if ending.timed_out else "reply_lost", timed_out=ending.timed_out
        )
    if not fate.may_have_left:
        if ending.cancelled:
            raise NotSent("cancelled")
        if fate.stage == "not_connected" and not ending.timed_out:
            raise NoBytesLeft("not_connected")
        if isinstance(error, NotSent | Refused):
            raise error
    # Seeing no final request does not prove that nothing was sent. If a rule is wrong, an allowed
    # step may have been the submit.
    raise _doubt(ending, "") if error or ending.timed_out else InDoubt("no_final_request")


def _doubt(ending: Ending, prefix: str) -> InDoubt:
    error = ending.error
    if error is None:
        what = "cancelled" if ending.cancelled else "deadline"
    elif isinstance(error, AdapterSignal) and isinstance(error.code, str) and error.code:
        what = error.code
    else:
        what = describe_error(error)
    # Playwright's TimeoutError is not Python's.
    late = ending.timed_out or type(error).__name__ == "TimeoutError"
    return InDoubt(prefix + what, timed_out=late)
