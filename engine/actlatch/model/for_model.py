"""An outcome in plain words for a language model: whether it happened, and what to do.

The first words give the verdict. None names an operator's command, since an agent with a shell
would run it.
"""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Protocol

from actlatch.model.states import DOUBTS, IN_FLIGHT, Reason, State
from actlatch.model.text import moment, printable

_STOP = "Do not try again or look for another way to do it. Tell the user."
_NO_RETRY = (
    "Do not retry it, reword it or do it another way, since it could then happen twice. "
    "Tell the user that a person has to check."
)
_AGAIN = "It is safe to make the same call again."
_LOOK = "Tell the user, and make the same call again once that is put right."
_HELD = (
    "It waits for a person's approval, which you cannot give. Tell the user. Once they have "
    "approved it, make exactly the same call again. Do not reword it or do it another way."
)
STORE_FAILED = (
    f"UNKNOWN: the record of actions failed, so this may or may not have happened. {_NO_RETRY}"
)
# A message's advice comes last, and `run.messages` words it in these ways.
_COMMAND = re.compile(r"run: actlatch |engine\.run_approved\(\)")

_WHY_NOT: Mapping[str | None, str] = {
    Reason.INVALID_INPUT: "The input is not valid. Correct it, and then you may call again.",
    Reason.TEXT_TOO_LONG: "A text is too long. Shorten it, and then you may call again.",
    Reason.CAPABILITY_DISABLED: f"A person has paused this. {_STOP}",
    Reason.READ_ONLY: f"Actions are switched off: the mode is read-only. {_STOP}",
    Reason.OPERATION_NOT_ALLOWED: f"The policy does not allow this operation. {_STOP}",
    Reason.TARGET_NOT_ALLOWED: f"The policy does not allow this target. {_STOP}",
    Reason.ADAPTER_MISSING: f"Nothing is set up to carry this out. {_STOP}",
    Reason.TARGET_IN_DOUBT: f"An earlier action on this target may have happened. {_NO_RETRY}",
    Reason.LIMIT_REACHED: f"It is over a limit of the policy. Do not split it up. {_STOP}",
    Reason.REQUIREMENT_UNMET: (
        "An earlier step of this job is not confirmed. Once it is, you may make the same call "
        "again. Do not skip that step or do this another way."
    ),
    Reason.GUARD_ERROR: f"A safety check could not be made. {_STOP}",
    Reason.DISCONNECTED: f"The destination is not connected. {_LOOK}",
    Reason.IDENTITY_UNCERTAIN: f"It is not certain which target is open. {_LOOK}",
    Reason.TARGET_MISMATCH: f"Another target is open than the one asked for. {_LOOK}",
    Reason.DRAFT_PRESENT: f"Someone's unsent input is in the way. {_LOOK}",
    Reason.REJECTED: f"A person rejected it. {_STOP}",
    Reason.REFUSED: f"The destination refused it. {_STOP}",
    Reason.SOURCE_UNAVAILABLE: (
        "The source gave no answer, which is not an empty result. You may try again later."
    ),
    Reason.APPROVED: "A person has approved it. Make exactly the same call again to carry it out.",
    Reason.APPROVAL_EXPIRED: "The time for an approval ran out. The same call asks for a new one.",
    Reason.NOT_SENT: f"Nothing reached the destination. {_AGAIN}",
    Reason.CANCELLED: f"It was cancelled before anything was sent. {_AGAIN}",
    Reason.LEASE_EXPIRED: f"It stopped before anything was sent. {_AGAIN}",
    Reason.VERIFIED_ABSENT: f"The destination was asked, and does not have it. {_AGAIN}",
    Reason.RESOLVED_SAFE: f"A person checked, and found that it was not sent. {_AGAIN}",
    Reason.REOPENED: "A person has allowed another try, so you may make the same call again.",
}
# For these, `message` says what is wrong with the request, and holds no command.
_DETAILED = (
    Reason.INVALID_INPUT,
    Reason.TEXT_TOO_LONG,
    Reason.REQUIREMENT_UNMET,
    Reason.GUARD_DENIED,
)
_WHY_WAIT: Mapping[str | None, str] = {
    Reason.LIMIT_REACHED: "A limit is used up.",
    Reason.OUTSIDE_HOURS: "The policy does not allow this at this time of day or week.",
}


class _Ending(Protocol):
    """The fields of `Outcome` that are used here. Importing it would be circular."""

    @property
    def id(self) -> str: ...
    @property
    def mode(self) -> str: ...
    @property
    def state(self) -> State: ...
    @property
    def stored_state(self) -> State | None: ...
    @property
    def reason(self) -> str | None: ...
    @property
    def message(self) -> str: ...
    @property
    def note(self) -> str | None: ...
    @property
    def replayed(self) -> bool: ...
    @property
    def retry_at(self) -> datetime | None: ...
    @property
    def kept_until(self) -> datetime | None: ...


def in_words(outcome: _Ending) -> str:
    text = _verdict(outcome)
    if outcome.kept_until is not None:
        text += " It is kept, and may still be carried out later, so do not do it another way."
    if outcome.mode == "mock" and outcome.state is not State.CONFIRMED:
        text += " This is a mock run, in which nothing real happens."
    return f"{text} (Reference: {printable(outcome.id, 200)})" if outcome.id else text


def without_commands(message: str) -> str:
    """An outcome's message, up to the sentence that gives an operator a command."""
    if not (found := _COMMAND.search(message)):
        return message
    return message[: message.rfind(". ", 0, found.start()) + 1]


def _verdict(outcome: _Ending) -> str:
    state = outcome.state
    if state is State.CONFIRMED:
        return _confirmed(outcome)
    # A repeatable call's doubt is replayed once its operation has been made an action.
    is_old_doubt = outcome.replayed and outcome.reason in DOUBTS
    if state is State.UNKNOWN or state in IN_FLIGHT or is_old_doubt:
        again = " It was not sent again." * outcome.replayed
        return f"UNKNOWN: this may or may not have happened.{again} {_NO_RETRY}"
    if outcome.reason in DOUBTS:
        return (
            "NOT CONFIRMED: this call failed or gave no answer, and may have had its effect. It is "
            "safe to repeat, so you may correct it and call again."
        )
    if outcome.reason == Reason.RESOLVED_FAILED:
        return f"UNKNOWN: a person gave this up, and it may or may not have happened. {_STOP}"
    if state is State.HELD:
        return f"NOT DONE YET: nothing was sent. {_HELD}"
    if state is State.PREVIEWED:
        held = " In a live run it would wait for a person's approval." * bool(outcome.reason)
        return (
            f"NOT DONE: this is a dry run, so nothing was sent and nothing changed.{held} "
            "Do not try again or do it another way. Tell the user that it was only a preview."
        )
    earlier = outcome.stored_state
    if earlier is State.UNKNOWN or earlier in IN_FLIGHT:
        return (
            "UNKNOWN: this call sent nothing, but an earlier call for the same action may or may "
            f"not have happened. {_NO_RETRY}"
        )
    return f"NOT DONE: {_why_not(outcome)}"


def _confirmed(outcome: _Ending) -> str:
    if outcome.mode == "mock":
        again = " It repeats an earlier one, and was not done again." * outcome.replayed
        return (
            f"NOT DONE: this is a mock run, so nothing real happened, and any result is made up."
            f"{again} Tell the user that it was only a simulation."
        )
    if outcome.replayed:
        return (
            "ALREADY DONE: an earlier call did this, so it was not done again. Any result is that "
            "earlier call's. Do not repeat it or reword it."
        )
    if outcome.stored_state is None:
        return "DONE: this was read."
    if outcome.reason == Reason.CONFLICT:
        return "DONE: this happened, and perhaps twice. Do not repeat it. Tell the user to check."
    return "DONE: this happened. Do not retry it."


def _why_not(outcome: _Ending) -> str:
    reason = outcome.reason
    if reason == Reason.ID_CONFLICT and outcome.stored_state is State.CONFIRMED:
        return (
            "The same action was already done with other details. It was not done again, and "
            f"these details were not applied. {_STOP}"
        )
    if reason == Reason.ID_CONFLICT and outcome.stored_state is State.FAILED:
        return f"The same action was already asked for with other details, and failed. {_STOP}"
    if reason == Reason.ID_CONFLICT:
        return (
            "The same action was already asked for with other details, and has not been sent. "
            "Only that first call, exactly as it was, can go ahead. Tell the user."
        )
    if outcome.retry_at is not None:
        when = moment(outcome.retry_at + timedelta(milliseconds=999))
        cause = _WHY_WAIT.get(reason, "Nothing came of it.")
        return f"{cause} Do not try again before {when}, or do it another way. Tell the user."
    if reason == Reason.REJECTED and outcome.note:
        return f'A person rejected it, and wrote: "{printable(outcome.note, 4000)}" {_STOP}'
    text = _WHY_NOT.get(reason, f"A safety check stopped it. {_STOP}")
    return f"{text} The check said: {outcome.message}" if reason in _DETAILED else text
