"""Answer each new Matrix message exactly once, however often this is killed and started again.

    MATRIX_URL=https://matrix.example.org MATRIX_TOKEN=... python reply_bot.py [POLICY]

Put your account and your room into the policy first. This makes one pass, so run it on a timer.
The first pass answers nothing: it only marks where new messages begin.
"""

import sys
from pathlib import Path

from actlatch import Engine, Event, Policy, Request, State

# In any other state, unknown too, the message comes back, and the next pass settles its reply.
HANDLED = (State.CONFIRMED, State.FAILED)


def reply_to(event: Event) -> Request:
    """The message shapes the reply's text, and nothing else: not its room, nor the policy."""
    payload = {
        "text": f"Thank you. We will look into: {event.payload['text'][:200]}",
        "reply_to": event.id,
        "thread": event.payload["thread"],
    }
    return Request(f"reply:{event.id}", "chat", event.target, payload)


def answer_new_messages(engine: Engine) -> None:
    for event in engine.poll("chat"):
        outcome = engine.run(reply_to(event))
        print(outcome.message)
        # Not `state`: a reply that is worded anew is denied, though the event has its answer.
        if outcome.stored_state in HANDLED:
            engine.ack(event)


def main() -> None:
    path = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("actlatch.toml")
    with Engine(Policy.load(path)) as engine:
        answer_new_messages(engine)
        # For a reply in doubt whose message has been deleted, and so does not come back.
        engine.reconcile()


if __name__ == "__main__":
    main()
