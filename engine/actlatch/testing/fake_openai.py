"""A scripted stand-in for the chat completions and responses of an OpenAI-compatible server."""

import itertools
import json
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from actlatch.testing import fake_responses
from actlatch.testing.receiver import Received, Receiver, Reply

Json = dict[str, Any]
Arguments = Mapping[str, Any] | str | Callable[[Json], Mapping[str, Any]]

_CHAT, _RESPONSES = "/v1/chat/completions", "/v1/responses"
# A request for a response needs no input, since it may go on from an earlier one.
_NEEDED = {_CHAT: ("model", "messages"), _RESPONSES: ("model",)}
_PIECE_CHARS = 8
_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}


class FakeOpenAI(Receiver):
    """Answers each chat completion or response with the next turn, streamed if it is asked to.

    Turns are queued by `say`, `call` and `script`. With none left, the answer is a 400.
    """

    def __init__(self, *, tls: bool = False) -> None:
        super().__init__(tls=tls)
        self.base_url = f"{self.url}/v1"
        self.respond = self._answer
        self._turns: deque[Reply | Callable[[Json], Json]] = deque()
        self._numbers = itertools.count(1)

    def say(self, text: str) -> None:
        """Queue a turn of text."""
        self._turns.append(lambda _body: {"content": text})

    def call(self, name: str, arguments: Arguments, *more: tuple[str, Arguments]) -> None:
        """Queue a turn that calls a tool, and with it each `(name, arguments)` of `more`.

        `arguments` is a mapping, a text that is sent as it is, or a function of the request's
        JSON. Every call gets a new id, as a model's retry does.
        """
        calls = [(name, arguments), *more]
        self._turns.append(
            lambda body: {
                "content": None,
                "tool_calls": [self._tool_call(*call, body) for call in calls],
            }
        )

    def script(self, *replies: Reply) -> None:
        """Queue raw replies, such as a 429 or a dropped connection, as turns."""
        self._turns.extend(replies)

    def _tool_call(self, name: str, arguments: Arguments, body: Json) -> Json:
        given = arguments(body) if callable(arguments) else arguments
        text = given if isinstance(given, str) else json.dumps(dict(given))
        function = {"name": name, "arguments": text}
        return {"id": f"call_{next(self._numbers)}", "type": "function", "function": function}

    def _answer(self, request: Received) -> Reply:
        path = request.path.partition("?")[0]
        if request.method != "POST" or path not in _NEEDED:
            return _error(404, f"FakeOpenAI serves only POST {_CHAT} and {_RESPONSES}.")
        try:
            body = request.json
        except ValueError:
            body = None
        if not (isinstance(body, dict) and body.keys() >= set(_NEEDED[path])):
            return _error(
                400, f"The body must be a JSON object with {' and '.join(_NEEDED[path])}."
            )
        try:
            turn = self._turns.popleft()
        except IndexError:
            return _error(400, "FakeOpenAI has no turn left. Queue one with say or call.")
        if isinstance(turn, Reply):
            return turn
        message = {"role": "assistant", **turn(body)}
        if path == _RESPONSES:
            return fake_responses.reply(body, message, next(self._numbers), _pieces)
        finish = "tool_calls" if "tool_calls" in message else "stop"
        head = {"id": f"chatcmpl-{next(self._numbers)}", "created": 0, "model": body["model"]}
        if body.get("stream"):
            with_usage = (body.get("stream_options") or {}).get("include_usage", False)
            return _stream(head, message, finish, with_usage)
        choices = [{"index": 0, "message": message, "finish_reason": finish}]
        return Reply(json=head | {"object": "chat.completion", "choices": choices, "usage": _USAGE})


def _error(status: int, message: str) -> Reply:
    return Reply(status, {"error": {"message": message, "type": "invalid_request_error"}})


def _stream(head: Json, message: Json, finish: str, with_usage: bool) -> Reply:
    steps = [*((delta, None) for delta in _deltas(message)), ({}, finish)]
    chunks: list[Json] = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}
        for delta, reason in steps
    ]
    if with_usage:
        chunks.append({"choices": [], "usage": _USAGE})
    events = [json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
    text = "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])
    return Reply(body=text.encode(), headers={"content-type": "text/event-stream"})


def _deltas(message: Json) -> Iterator[Json]:
    """In pieces, so that a client that fails to join them shows it."""
    yield {"role": "assistant", "content": None if message["content"] is None else ""}
    for piece in _pieces(message["content"] or ""):
        yield {"content": piece}
    for index, call in enumerate(message.get("tool_calls", ())):
        opening = call | {"index": index, "function": call["function"] | {"arguments": ""}}
        yield {"tool_calls": [opening]}
        for piece in _pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _pieces(text: str) -> list[str]:
    return [text[start : start + _PIECE_CHARS] for start in range(0, len(text), _PIECE_CHARS)]
