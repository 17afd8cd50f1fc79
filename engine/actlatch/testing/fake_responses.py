"""A turn of the fake model, in the form of OpenAI's Responses API."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from actlatch.testing.receiver import Reply

Json = dict[str, Any]
Pieces = Callable[[str], list[str]]

_USAGE = {
    "input_tokens": 0,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 0,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 0,
}


def reply(body: Json, message: Json, number: int, pieces: Pieces) -> Reply:
    """`message` is the turn as a chat completion has it. A stream has each text in `pieces`."""
    response = {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 0,
        "model": body["model"],
        "status": "completed",
        "output": _output(message, number),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": _USAGE,
    }
    if not body.get("stream"):
        return Reply(json=response)
    events = (
        {"type": f"response.{kind}", "sequence_number": n} | fields
        for n, (kind, fields) in enumerate(_events(response, pieces))
    )
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Reply(body=text.encode(), headers={"content-type": "text/event-stream"})


def _output(message: Json, number: int) -> list[Json]:
    done = {"status": "completed"}
    if "tool_calls" in message:
        return [
            {"type": "function_call", "id": f"fc_{call['id']}", "call_id": call["id"]}
            | call["function"]
            | done
            for call in message["tool_calls"]
        ]
    part = {"type": "output_text", "text": message["content"], "annotations": []}
    return [
        {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": [part]} | done
    ]


def _events(response: Json, pieces: Pieces) -> Iterator[tuple[str, Json]]:
    started: Json = response | {"status": "in_progress", "output": [], "usage": None}
    yield "created", {"response": started}
    yield "in_progress", {"response": started}
    for index, item in enumerate(response["output"]):
        is_text, place = item["type"] == "message", {"output_index": index}
        empty: Json = {"content": []} if is_text else {"arguments": ""}
        yield "output_item.added", place | {"item": item | empty | {"status": "in_progress"}}
        for kind, fields in (_text_events if is_text else _call_events)(item, pieces):
            yield kind, place | {"item_id": item["id"]} | fields
        yield "output_item.done", place | {"item": item}
    yield "completed", {"response": response}


def _text_events(item: Json, pieces: Pieces) -> Iterator[tuple[str, Json]]:
    part, place = item["content"][0], {"content_index": 0}
    yield "content_part.added", place | {"part": part | {"text": ""}}
    for piece in pieces(part["text"]):
        yield "output_text.delta", place | {"delta": piece, "logprobs": []}
    yield "output_text.done", place | {"text": part["text"], "logprobs": []}
    yield "content_part.done", place | {"part": part}


def _call_events(item: Json, pieces: Pieces) -> Iterator[tuple[str, Json]]:
    for piece in pieces(item["arguments"]):
        yield "function_call_arguments.delta", {"delta": piece}
    yield "function_call_arguments.done", {"name": item["name"], "arguments": item["arguments"]}
