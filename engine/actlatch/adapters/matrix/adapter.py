"""The Matrix adapter. An action is one message, and its key is the transaction id."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from actlatch.adapters.matrix.client import Client
from actlatch.adapters.matrix.messages import MESSAGE, content_of, text_at
from actlatch.adapters.matrix.options import MatrixOptions
from actlatch.adapters.matrix.polling import Poll
from actlatch.adapters.verify import asking
from actlatch.lifecycle.guards import Objection
from actlatch.model.adapter import Attempt, Event, Observation
from actlatch.model.errors import AdapterSignal, InDoubt, NotSent, RequestError, UnprovenAbsence
from actlatch.model.records import Action
from actlatch.model.request import Request
from actlatch.model.states import Reason
from actlatch.model.text import printable
from actlatch.policy.operation import Operation
from actlatch.policy.options import read_options

# How far the homeserver's clock may be behind ours.
_CLOCK_MARGIN = timedelta(hours=1)
_OTHER_ACCOUNT = "token belongs to another account than options.user"


class MatrixAdapter:
    """It keeps nothing between calls, so threads and forks can share one."""

    def __init__(self, operation: Operation) -> None:
        self._operation = operation
        self._options: MatrixOptions = read_options(operation)

    def targets(self, request: Request) -> list[str]:
        """The one target. Raises `RequestError` for a request that could not be sent as it is."""
        self._options.room_of(request.target)
        content_of(request.payload, self._options.msgtype)
        return [request.target]

    def observe(self, request: Request) -> Observation | Objection:
        """An `Objection` names its cause, which an `Observation` cannot."""
        try:
            with self._client(self._operation.timeout) as client:
                return self._look(client, request.target)
        except AdapterSignal as error:
            detail = f"the homeserver gave no usable answer ({error.code})"
            return Objection(Reason.DISCONNECTED, detail, error.code)

    def submit(self, request: Request, attempt: Attempt) -> dict[str, str]:
        """Return a receipt, or raise `NotSent`, `Refused` or `InDoubt`."""
        room = self._options.room_of(request.target)
        content = content_of(request.payload, self._options.msgtype)
        with self._client(attempt.seconds_left) as client:
            event_id = client.send(room, attempt.key, content, lambda: attempt.cancelled)
        return {"room_id": room, "event_id": event_id}

    def verify(self, action: Action) -> dict[str, str]:
        """Look through the account's messages, from the newest to before the action was made."""
        room = self._options.room_of(action.target)
        oldest_ms = (action.created_at - _CLOCK_MARGIN).timestamp() * 1000
        start, could_be_hidden = None, False
        with asking(), self._client(self._operation.timeout) as client:
            if not client.is_user():
                raise InDoubt("other_account")
            only = {"types": [MESSAGE], "senders": [client.user]}
            while True:
                page, start = client.page(room, "b", start, None, only)
                own = [raw for raw in page if raw["sender"] == client.user]
                recent = [raw for raw in own if raw["origin_server_ts"] >= oldest_ms]
                for raw in own:
                    if _transaction_id(raw) == action.key:
                        return {"room_id": room, "event_id": raw["event_id"]}
                # Only the device that sent a message is shown its transaction id.
                could_be_hidden |= not all(map(_transaction_id, recent))
                if start is None or len(recent) < len(own):
                    break
        raise (UnprovenAbsence if could_be_hidden else NotSent)("not_in_room")

    def poll(self, cursor: Mapping[str, Any] | None) -> tuple[list[Event], dict[str, Any]]:
        with self._client(self._operation.timeout) as client:
            # With another account's token, the bot would not know its own messages.
            if not client.is_user():
                raise RequestError(f"The {_OTHER_ACCOUNT}")
            return Poll(client, self._options, self._operation).next_page(cursor)

    def _look(self, client: Client, target: str) -> Observation | Objection:
        room = self._options.room_of(target)
        if not client.is_user():
            return Objection(Reason.DISCONNECTED, f"the {_OTHER_ACCOUNT}", "other_account")
        if target != room and (named := client.resolve(target)) != room:
            if named is None:
                return Objection(Reason.IDENTITY_UNCERTAIN, f"the alias {target} names no room")
            detail = f"the alias {target} now names {printable(named, 300)}"
            return Objection(Reason.TARGET_MISMATCH, f"{detail}, but options.rooms pins {room}")
        if not client.has_joined(room):
            detail = f"the account is not in the room {target}. Invite it, and join"
            return Objection(Reason.DISCONNECTED, detail, "not_joined")
        if client.is_encrypted(room):
            detail = f"the room {target} is encrypted, and actlatch sends only plain messages"
            return Objection(Reason.DISCONNECTED, detail, "room_encrypted")
        if successor := client.replacement(room):
            detail = f"the room {target} was upgraded to {printable(successor, 300)}"
            return Objection(Reason.TARGET_MISMATCH, f"{detail}. Join it, and put it in the policy")
        return Observation(target=target)

    def _client(self, seconds: float) -> Client:
        return Client(self._options, self._operation.folder, seconds)


def _transaction_id(raw: Mapping[str, Any]) -> str | None:
    return text_at(raw, "unsigned", "transaction_id")
