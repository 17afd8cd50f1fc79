"""Wrote the two stores in this folder, and beside each what d014b4e read back from it.

It runs only against d014b4e, and the files are never written again. From the repository's root:

    mkdir build/d014b4e && git archive d014b4e engine tests | tar -x -C build/d014b4e
    PYTHONPATH=build/d014b4e/engine:build/d014b4e/tests \\
        python tests/releases/d014b4e/write_stores.py
"""

import json
import multiprocessing
import os
import re
import shutil
import subprocess
import tempfile
import time
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import attrs
from postgres_server import Server, add_to_path

from actlatch import Engine, Event, MockAdapter, NotSent, Observation, Policy, Refused, Request
from actlatch.store.migrations import migrations
from actlatch.store.postgres import PostgresStore
from actlatch.store.sqlite import SqliteStore
from actlatch.testing import Receiver

HERE = Path(__file__).parent
WRITTEN_AT = 1_767_225_600
DAY = 86400
FAULTS = {"failed": Refused("no"), "released": NotSent("down"), "unknown": OSError()}
MIXED = {"z": [1, 1.0, 1e21, -0.5, None, True], "text": "Zoe\u0308 \u00e9 \U0001f600", "a": {}}


class Clock:
    offset = 0.0

    def set(self, at):
        self.offset = at - time.time()

    def __call__(self):
        return time.time() + self.offset


class Destination:
    """Ends each call as the first word of its id says. A crash ends the process."""

    looks = 0

    def observe(self, request):
        self.looks += 1
        if request.id == "claimed" and self.looks == 2:
            os._exit(0)
        return Observation(target=request.target)

    def submit(self, request, attempt):
        attempt.mark("connected")
        if request.id == "submitted":
            os._exit(0)
        if fault := FAULTS.get(request.id.partition(":")[0]):
            raise fault
        return {"key": attempt.key}


def write(open_store):
    clock, requests = Clock(), {}

    def open_engine(mode=None):
        adapters = dict.fromkeys(["notify", "counted", "pay", "careful", "paused"], Destination())
        adapters["inbox"] = MockAdapter(events=[Event(id, "room", {}) for id in ("seen", "new")])
        policy = Policy.load(HERE / "actlatch.toml")
        engine = Engine(policy, store=open_store(clock), mode=mode, adapters=adapters)
        engine._setting = attrs.evolve(engine._setting, clock=clock)
        return engine

    def request(id, operation="notify", target="room", **payload):
        requests[id] = [id, operation, target, payload]
        return Request(*requests[id])

    clock.set(WRITTEN_AT - 10 * DAY)
    with open_engine() as engine:
        # Enough for the budget to keep a total.
        engine.run_many([request(f"pruned:{n}", "pay", amount="2.10") for n in range(34)])
        engine.run(request("failed:pruned"))
        engine.run(request("expired", "refund", amount=50))
        clock.set(WRITTEN_AT)
        engine.recover()
        engine.prune(timedelta(days=5))

        engine.run(request("confirmed", **MIXED))
        engine.add_evidence("confirmed", "receipt", "read at noon", by="operator")
        engine.run(request("confirmed:007 \u00c9\u00a0x", target="Room \u00e9", amount="12.50"))
        for id in ("failed", "released", "unknown", "failed:reopened"):
            engine.run(request(id, text=id))
        engine.reopen("failed:reopened", "mended", by="operator")
        for word in ("safe", "complete", "failed"):
            engine.run(request(f"unknown:{word}"))
            engine.resolve(f"unknown:{word}", word, "looked", by="operator")
        engine.run(request("unknown:careful", "careful", "doubtful"))
        for target in ("x", "y"):
            engine.run(request(f"counted:{target}", "counted", target))
        engine.run(request("released:pay", "pay", amount=20))
        engine.run(request("refund:small", "refund", amount=5))
        for id in ("held", "approved", "rejected"):
            engine.run(request(id, "refund", amount=50, why=id))
        engine.approve("approved", "fine", by="operator")
        engine.reject("rejected", "not owed", by="operator")

        @engine.action("invoice", id="invoice:{number}", target="{customer}")
        def send_invoice(number, customer, total, lines=("a", "b"), urgent=False):
            return number

        send_invoice(7, "customer-1", Decimal("19.90")).unwrap()
        engine.ack(engine.poll("inbox")[0])
        engine.pause(reason="lifted", by="operator")
        engine.resume(by="operator")
        engine.pause("paused", reason="stocktaking", by="operator")
        engine.run(Request("denied", "paused", "room"))
    for mode in ("mock", "dry-run"):
        with open_engine(mode) as engine:
            engine.run(Request(mode, "notify", "room"))
    for id in ("claimed", "submitted"):
        child = multiprocessing.get_context("fork").Process(
            target=lambda one: open_engine().run(one), args=[request(id)]
        )
        child.start()
        child.join()
    with open_engine() as engine:
        return {
            "requests": list(requests.values()),
            "actions": [plain(engine.show(action.id)) for action in engine.list()],
            "ledger": [plain(row) for row in engine.ledger()],
            "pauses": [plain(pause) for pause in engine.status().pauses],
        }


def plain(record):
    """Without `message`, which may change and names the store's place."""
    return attrs.asdict(record, filter=lambda field, _: field.name != "message")


def save(name, facts):
    parts = (
        f'"{key}": [\n' + ",\n".join(json.dumps(row, default=str) for row in rows) + "\n]"
        for key, rows in facts.items()
    )
    (HERE / name).write_text("{\n" + ",\n".join(parts) + "\n}\n")


def main():
    assert len(migrations()) == 2, "This is not d014b4e."
    add_to_path()
    with Receiver() as receiver, tempfile.TemporaryDirectory() as folder:
        os.environ["RECEIVER_URL"] = receiver.url
        path = Path(folder, "actlatch.db")
        save("sqlite.json", write(lambda clock: SqliteStore(path, clock=clock)))
        assert list(Path(folder).iterdir()) == [path]
        shutil.copyfile(path, HERE / "store.sqlite3")
        with Server(shutil.which("initdb")) as server:
            url = server.url()
            facts = write(lambda clock: PostgresStore(url, skew=lambda: clock.offset))
            save("postgresql.json", facts)
            options = ["--inserts", "--no-owner", "--no-privileges"]
            dump = subprocess.check_output(["pg_dump", *options, url], encoding="utf-8")
    # Without comments and psql's own commands, so that any client can load it.
    statements = re.sub(r"(?m)^(--.*|\\.*)?\n", "", dump)
    (HERE / "postgresql.sql").write_text(statements, encoding="utf-8")


if __name__ == "__main__":
    main()
