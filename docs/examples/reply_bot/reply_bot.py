"""Answer each new chat message at most once, however often this is killed and started again.

    CHAT_URL=http://127.0.0.1:8000 python reply_bot.py [POLICY]

It makes one pass, so run it on a timer. The service lists recent messages at `GET /messages`, each
with an `id`, `room`, `author` and `text`, and takes one at `POST /rooms/ROOM/messages`.
"""

import os
import sys
from pathlib import Path
from urllib.parse import quote

import httpx

from actlatch import Engine, Event, NotSent, Policy, Refused, State

ACCOUNT = "reply-bot"

# An unknown is in an operator's hands. In any other state the event is left to come back.
HANDLED = (State.CONFIRMED, State.FAILED, State.UNKNOWN)


class Inbox:
    def __init__(self, chat: httpx.Client) -> None:
        self.chat = chat

    def poll(self) -> list[Event]:
        return [
            Event(str(m["id"]), m["room"], {"text": m["text"]}, own=m["author"] == ACCOUNT)
            for m in self.chat.get("/messages").raise_for_status().json()
        ]


def compose(event: Event) -> str:
    """The message shapes the reply's text, and nothing else: not its room, nor the policy."""
    return f"Thank you. We will look into: {event.payload['text'][:200]}"


def answer_new_messages(engine: Engine, chat: httpx.Client) -> None:
    @engine.action("reply", id="reply:{room}:{message_id}", target="{room}")
    def reply(room: str, message_id: str, text: str) -> None:
        body = {"reply_to": message_id, "text": text}
        try:
            response = chat.post(f"/rooms/{quote(room, safe='')}/messages", json=body)
        except (httpx.ConnectError, httpx.ConnectTimeout):
            raise NotSent("no_connection") from None
        if response.status_code in (401, 429):
            raise NotSent(f"http_{response.status_code}")
        # Not 403, which a firewall can give after the reply was posted.
        if response.status_code in (400, 404):
            raise Refused(f"http_{response.status_code}")
        response.raise_for_status()

    for event in engine.poll("inbox"):
        outcome = reply(event.target, event.id, compose(event))
        print(outcome.message)
        # Not `state`: a reply that is worded anew is denied, though the event has its answer.
        if outcome.stored_state in HANDLED:
            engine.ack(event)


def main() -> None:
    path = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("actlatch.toml")
    with (
        httpx.Client(base_url=os.environ["CHAT_URL"]) as chat,
        Engine(Policy.load(path), adapters={"inbox": Inbox(chat)}) as engine,
    ):
        answer_new_messages(engine, chat)
        for action in engine.list(state="unknown"):
            print(f"To be settled: {action.id}")


if __name__ == "__main__":
    main()
