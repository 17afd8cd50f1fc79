"""A tour of the `actlatch` command against a real HTTP server on loopback.

Every count is the server's own. With --serve, only the server runs, for docs/tutorial.md.
"""

import argparse
import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from actlatch.testing import Received, Receiver, Reply

ACTLATCH = Path(sysconfig.get_path("scripts"), "actlatch")

POLICY = """\
mode = "live"
owner = "ops@example.com"

[operations.notify]
adapter = "http"
targets = ["team-*"]

[operations.notify.options]
url = "${CHAT_URL}/rooms/{target}/messages"
"""

HEADER = "id,operation,target,text\n"
WELCOME = """\
welcome:1,notify,team-ana,"Welcome, Ana"
welcome:2,notify,team-ben,"Welcome, Ben"
"""
ONE_MORE = 'welcome:3,notify,team-flaky,"Welcome, all"\n'


def chat_service() -> Receiver:
    """A server that takes every message, but hangs up without a reply for the room team-flaky."""
    receiver = Receiver()
    receiver.respond = lambda request: Reply.drop() if room(request) == "team-flaky" else Reply(201)
    return receiver


def room(request: Received) -> str:
    return request.path.removeprefix("/rooms/").removesuffix("/messages")


def counts(receiver: Receiver) -> str:
    rooms = Counter(map(room, receiver.requests))
    each = ", ".join(f"{name}: {count}" for name, count in rooms.items())
    return f"The receiver has {rooms.total()} messages" + (f" ({each})." if each else ".")


def tour(receiver: Receiver, folder: Path) -> None:
    def step(title: str, command: str, *, status: int, arrived: int) -> None:
        print(f"\n== {title}\n$ actlatch {command}", flush=True)
        done = subprocess.run(
            [ACTLATCH, *shlex.split(command)],
            cwd=folder,
            env={**os.environ, "CHAT_URL": receiver.url},
            timeout=120,
        )
        print(f"Exit status {done.returncode}. {counts(receiver)}")
        if (done.returncode, len(receiver.requests)) != (status, arrived):
            sys.exit(f"The demo expected exit status {status} and {arrived} messages.")

    (folder / "actlatch.toml").write_text(POLICY)
    messages = folder / "messages.csv"
    messages.write_text(HEADER + WELCOME)
    print(
        f"A receiver listens at {receiver.url}. This is messages.csv:\n\n{HEADER}{WELCOME}", end=""
    )

    step("A dry run sends nothing", "run messages.csv --mode dry-run", status=0, arrived=0)
    step("A live run sends each row", "run messages.csv", status=0, arrived=2)

    messages.write_text(HEADER + WELCOME + ONE_MORE)
    print(
        f"\nThe file gains a row, which the receiver will take but not answer:\n\n{ONE_MORE}",
        end="",
    )
    step("A lost reply is unknown", "run messages.csv", status=3, arrived=3)
    step("A replay sends nothing, not even the unknown", "run messages.csv", status=3, arrived=3)

    resolve = "resolve welcome:3 --as complete --note 'The receiver has it'"
    step("An operator checks the receiver, and resolves it", resolve, status=0, arrived=3)
    step("The file is done, and nothing went twice", "run messages.csv", status=0, arrived=3)


def serve(receiver: Receiver) -> None:
    print(f"Ctrl-C stops the receiver. In another terminal, run:\nexport CHAT_URL={receiver.url}")
    seen = 0
    while True:
        sys.stdout.flush()
        with suppress(TimeoutError):
            for request in receiver.wait_for(seen + 1)[seen:]:
                seen += 1
                key = request.headers.get("idempotency-key")
                print(f"{seen}: {request.method} {request.path!r}, key {key!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--serve", action="store_true", help="run only the server, until Ctrl-C")
    args = parser.parse_args()
    with chat_service() as receiver:
        if args.serve:
            with suppress(KeyboardInterrupt):
                serve(receiver)
        else:
            with tempfile.TemporaryDirectory() as folder:
                tour(receiver, Path(folder))


if __name__ == "__main__":
    main()
