"""The routes of the JSON API. They are public: add to them, and change nothing."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Literal

import attrs
from starlette.responses import Response

from actlatch.admin.base import MAX_NOTE_CHARS, decision, reopening, resolution
from actlatch.admin.browsing import Browsing
from actlatch.admin.commands import NO_RESULT, RESOLUTIONS, Command
from actlatch.admin.paging import action_page, ledger_page
from actlatch.console.api.fields import Field, checked, from_query
from actlatch.console.endpoints import HttpError, Visit
from actlatch.model.errors import OperatorError, RequestError
from actlatch.model.json_forms import fields_of, listed_fields, outcome_fields, record_json
from actlatch.model.payload import freeze
from actlatch.model.request import MAX_NAME_CHARS, Request
from actlatch.model.states import Reason, State
from actlatch.policy.people import Right
from actlatch.request_files.bodies import as_request, read_object

MOST_PER_PAGE = 1000

_ADVISED_COMMAND = re.compile(r"run: actlatch (\w+)")
_RIGHT_TO_GIVE: dict[str, Right] = {
    "approve": "approve",
    "reject": "approve",
    "resolve": "resolve",
    "reopen": "resolve",
    "resume": "pause",
    "show": "view",
}


@attrs.frozen(kw_only=True)
class Route:
    """`answer` is given the visit and the checked `fields`. `reply` names its schema.

    `refusals` are the statuses that it has beyond those of every route.
    """

    method: Literal["GET", "POST"]
    path: str
    right: Right
    answer: Callable[..., object]
    about: str
    fields: tuple[Field, ...] = ()
    reply: str
    refusals: tuple[int, ...] = ()
    # Checks the fields together, and gives the arguments of `answer`.
    combine: Callable[[dict[str, Any]], dict[str, Any]] = dict

    @property
    def needs_body(self) -> bool:
        return any(field.required for field in self.fields)

    def handle(self, visit: Visit) -> Response:
        try:
            arguments = self.combine(self._read(visit))
        except RequestError as error:
            cause = str(error).removesuffix(".")
            end = "" if cause.endswith("?") else "."
            raise HttpError(400, f"{cause[:1].upper()}{cause[1:]}{end}") from None
        return json_reply(self.answer(visit, **arguments))

    def _read(self, visit: Visit) -> dict[str, Any]:
        query = visit.request.query_params
        if self.method == "GET":
            return from_query(self.fields, query)
        # If it were ignored, `resume?operation=refund` would lift every pause.
        if query:
            raise RequestError("a POST takes its fields in a JSON body, and none in the URL")
        given = read_object(visit.body) if visit.body or self.needs_body else {}
        return checked(self.fields, given, "field")


@attrs.frozen(kw_only=True)
class Hold:
    """The public part of a hold. `votes` are those that count under today's policy."""

    requesters: tuple[str, ...]
    votes: tuple[str, ...]
    needed: int
    approvers: tuple[str, ...]
    why: str


def json_reply(record: object) -> Response:
    return Response(f"{record_json(record)}\n", media_type="application/json")


def _run(visit: Visit, request: Request) -> object:
    # This is on a worker thread, so a client that hangs up cancels nothing. The outcome is
    # stored, and the client gets it by sending the same request again.
    outcome = visit.engine.run(request, by=visit.name)
    words, advised = outcome.for_model(), _ADVISED_COMMAND.findall(outcome.message)
    # The caller may be an agent with a shell, where a command needs no login.
    may_follow = all(_RIGHT_TO_GIVE.get(verb) in visit.rights for verb in advised)
    message = outcome.message if may_follow else words
    return outcome_fields(outcome) | {"message": message, "for_model": words}


def _actions(visit: Visit, limit: int, after: int = 0, **filters: Any) -> object:
    found, following = action_page(visit.admin, after, limit, **filters)
    return {"actions": [listed_fields(each) for each in found], "next": _cursor(following)}


def _ledger(visit: Visit, limit: int, after: int = 0, **filters: Any) -> object:
    found, following = ledger_page(visit.admin, after, limit, **filters)
    return {"runs": found, "next": _cursor(following)}


def _cursor(after: int | None) -> str | None:
    """Text, so that what it holds can change."""
    return None if after is None else str(after)


def _action(visit: Visit, id: str) -> object:
    try:
        standing = visit.admin.standing(id)
    except OperatorError as error:
        raise HttpError(404, str(error)) from None
    hold = standing.hold and Hold(
        **{name: getattr(standing.hold, name) for name in attrs.fields_dict(Hold)}
    )
    action = Browsing.of(visit.admin).explained(standing.action)
    return fields_of(action) | {"seen": standing.seen, "hold": hold}


def _status(visit: Visit) -> object:
    return visit.admin.status()


def _give(visit: Visit, id: str, command: Command, seen: str | None) -> object:
    return listed_fields(visit.admin.give(id, command._replace(seen=seen)))


def _approve(visit: Visit, id: str, note: str | None = None, seen: str | None = None) -> object:
    return _give(visit, id, decision("approve", note, visit.name), seen)


def _reject(visit: Visit, id: str, note: str | None = None, seen: str | None = None) -> object:
    return _give(visit, id, decision("reject", note, visit.name), seen)


def _resolve(
    visit: Visit, id: str, as_: str, note: str, result: object = NO_RESULT, seen: str | None = None
) -> object:
    return _give(visit, id, resolution(as_, note, visit.name, result), seen)


def _reopen(visit: Visit, id: str, note: str, seen: str | None = None) -> object:
    return _give(visit, id, reopening(note, visit.name), seen)


def _evidence(visit: Visit, id: str, kind: str, note: str | None = None) -> object:
    return visit.admin.add_evidence(id, kind, note or "", by=visit.name)


def _pause(visit: Visit, operation: str | None = None, reason: str | None = None) -> object:
    visit.admin.pause(operation, reason=reason, by=visit.name)
    return _pauses(visit)


def _resume(visit: Visit, operation: str | None = None) -> object:
    visit.admin.resume(operation, by=visit.name)
    return _pauses(visit)


def _pauses(visit: Visit) -> object:
    return {"pauses": Browsing.of(visit.admin).summary().pauses}


def _read_since(text: str) -> datetime:
    try:
        when = datetime.fromisoformat(text)
    except ValueError:
        raise RequestError(
            '"since" must be an ISO date or time, such as 2025-03-01 or 2025-03-01T09:30:00Z. '
            "In a URL, write the + of an offset as %2B"
        ) from None
    return when if when.tzinfo else when.replace(tzinfo=UTC)


def _read_cursor(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 18):
        raise RequestError('"after" must be the "next" of an earlier page')
    return int(text)


_NAME = {"type": "string", "minLength": 1, "maxLength": MAX_NAME_CHARS}
_NAME_OR_NUMBER = _NAME | {"type": ["string", "integer"]}
_NAME_OR_NULL = _NAME | {"type": ["string", "null"]}
_WORDS = {"type": "string", "pattern": r"\S", "maxLength": MAX_NOTE_CHARS}
_ANY_WORDS = {"type": ["string", "null"], "maxLength": MAX_NOTE_CHARS}

_ID = Field("id", "The action's id.", _NAME, required=True)
_WHY = Field("note", "Why. It goes into the history.", _ANY_WORDS)
_FOUND = Field("note", "What you found. It goes into the history.", _WORDS, required=True)
# Never null, so that a client which lost the value does not decide unchecked.
_SEEN = Field(
    "seen",
    "The `seen` of GET /api/action. If the action has moved on since, the command is refused.",
    _NAME,
)
_PAGING = (
    Field(
        "limit",
        "The most rows in this page.",
        {"type": "integer", "minimum": 1, "maximum": MOST_PER_PAGE, "default": 100},
    ),
    Field("after", "The `next` of the page before.", {"type": "string"}, read=_read_cursor),
)


def _since(about: str) -> Field:
    schema = {"type": "string", "examples": ["2025-03-01T09:30:00Z"]}
    about += " An ISO date or time, in UTC unless it has an offset."
    return Field("since", about, schema, read=_read_since)


def _one_of(choices: Any) -> dict[str, Any]:
    return {"type": "string", "enum": [str(choice) for choice in choices]}


ROUTES = (
    Route(
        method="POST",
        path="/api/requests",
        right="run",
        answer=_run,
        about="Run a request under the policy. An outcome is a 200 whatever its state. After a "
        "5xx or no reply, it may have been sent: send the same request again, with the same id.",
        fields=(
            Field("id", "Names this action for good.", _NAME_OR_NUMBER, required=True),
            Field("operation", "One of the policy's operations.", _NAME, required=True),
            Field("target", "Whom or what it reaches.", _NAME_OR_NUMBER, required=True),
            Field("payload", "What to send.", {"type": "object"}),
        ),
        combine=lambda row: {"request": as_request(row)},
        reply="Outcome",
    ),
    Route(
        method="GET",
        path="/api/actions",
        right="view",
        answer=_actions,
        about="List stored actions, oldest first, a page at a time.",
        fields=(
            Field("state", "Only this state.", _one_of(State)),
            Field("reason", "Only this reason.", _one_of(Reason)),
            Field("operation", "Only this operation.", _NAME),
            Field("target", "Only this exact target.", _NAME),
            Field("prefix", "Only ids that start with this very text.", _NAME),
            _since("Only those that last changed at or after this."),
            *_PAGING,
        ),
        reply="ActionPage",
    ),
    Route(
        method="GET",
        path="/api/action",
        right="view",
        answer=_action,
        about="Show one action with its result, history, evidence, and any held payload and votes.",
        fields=(_ID,),
        reply="ShownAction",
        refusals=(404,),
    ),
    Route(
        method="GET",
        path="/api/status",
        right="view",
        answer=_status,
        about="Show the mode, the pauses and the counts by state.",
        reply="Status",
    ),
    Route(
        method="GET",
        path="/api/ledger",
        right="view",
        answer=_ledger,
        about="List every run, denials and replays included, oldest first, a page at a time.",
        fields=(
            Field("id", "Only the runs of this id.", _NAME),
            _since("Only those that started at or after this."),
            *_PAGING,
        ),
        reply="LedgerPage",
    ),
    Route(
        method="POST",
        path="/api/approve",
        right="approve",
        answer=_approve,
        about="Vote for one submission of a held action's payload. This sends nothing.",
        fields=(_ID, _WHY, _SEEN),
        reply="ListedAction",
        refusals=(409,),
    ),
    Route(
        method="POST",
        path="/api/reject",
        right="approve",
        answer=_reject,
        about="Fail a held or approved action, and erase its payload.",
        fields=(_ID, _WHY, _SEEN),
        reply="ListedAction",
        refusals=(409,),
    ),
    Route(
        method="POST",
        path="/api/resolve",
        right="resolve",
        answer=_resolve,
        about="Settle an unknown action, once you have checked its destination.",
        fields=(
            _ID,
            Field(
                "as_",
                "safe: it was not sent, and may run again. complete: it arrived. "
                "failed: give up on it.",
                _one_of(RESOLUTIONS),
                required=True,
            ),
            _FOUND,
            Field(
                "result",
                "With complete: what later runs replay. Null is a result too.",
                {},
                read=lambda value: freeze(value, '"result"'),
            ),
            _SEEN,
        ),
        reply="ListedAction",
        refusals=(409,),
    ),
    Route(
        method="POST",
        path="/api/reopen",
        right="resolve",
        answer=_reopen,
        about="Let a failed action run again. This sends nothing.",
        fields=(_ID, _FOUND, _SEEN),
        reply="ListedAction",
        refusals=(409,),
    ),
    Route(
        method="POST",
        path="/api/evidence",
        right="resolve",
        answer=_evidence,
        about="Attach news of delivery to an action. Its state stays as it is.",
        fields=(
            _ID,
            Field("kind", "Such as receipt or bounce.", _WORDS, required=True),
            Field("note", "The details.", _ANY_WORDS),
        ),
        reply="Action",
        refusals=(409,),
    ),
    Route(
        method="POST",
        path="/api/pause",
        right="pause",
        answer=_pause,
        about="Stop one operation, or everything, in every process that uses the store.",
        fields=(
            Field("operation", "Without it, everything is paused.", _NAME_OR_NULL),
            Field("reason", "Why.", _ANY_WORDS),
        ),
        reply="Pauses",
        refusals=(409,),
    ),
    Route(
        method="POST",
        path="/api/resume",
        right="pause",
        answer=_resume,
        about="Lift every pause, or only that of one operation.",
        fields=(Field("operation", "Without it, every pause is lifted.", _NAME_OR_NULL),),
        reply="Pauses",
        refusals=(409,),
    ),
)
