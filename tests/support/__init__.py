"""A real engine, a real store and a real receiver, for the behaviour tests."""

import http.client
import json
import subprocess
import time
from collections import Counter

from actlatch import Engine, Policy, Request
from actlatch.run.instructions import Write
from actlatch.store.sqlite.store import SqliteStore

ANY_TARGET = 'targets = ["*"]'


def request(id="a-1", target="team-room", operation="notify", **payload):
    return Request(id=id, operation=operation, target=target, payload=payload or {"text": "Hello"})


def policy_text(rules=ANY_TARGET, mode="live"):
    return f'mode = "{mode}"\nowner = "ops@example.com"\n[operations.notify]\n{rules}\n'


def post(url, id):
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)
    try:
        connection.request("POST", "/", json.dumps(id))
        return connection.getresponse().status
    finally:
        connection.close()


def eventually(check, seconds=20):
    """Wait for something that a background thread does."""
    give_up_at = time.monotonic() + seconds
    while not check():
        assert time.monotonic() < give_up_at, "it never happened"
        time.sleep(0.005)


def triggers(action):
    return [entry.trigger for entry in action.history]


class Poster:
    """Posts each request's id to the receiver. `before` and `after` run around the effect."""

    def __init__(self, url, before=None, after=None):
        self.url, self.before, self.after = url, before, after

    def submit(self, request, attempt):
        if self.before:
            self.before(request, attempt)
        status = post(self.url, request.id)
        if self.after:
            self.after(request, attempt)
        return {"status": status}


def raising(error):
    def fault(*_arguments):
        raise error

    return fault


def scripted(*errors):
    """A function that raises each of `errors` in turn, and then nothing. None skips a turn."""
    left = list(errors)

    def fault(*_arguments):
        if left and (error := left.pop(0)) is not None:
            raise error

    return fault


def http_rules(url, rules=ANY_TARGET, options=""):
    return f'adapter = "http"\n{rules}\n[operations.notify.options]\nurl = "{url}"\n{options}'


class Clock:
    """The real time, plus however far a test has moved it."""

    def __init__(self):
        self.offset = 0.0

    def __call__(self):
        return time.time() + self.offset

    def advance(self, seconds):
        self.offset += seconds


class World:
    """Engines made here share one store, one clock and one receiver."""

    def __init__(self, folder, receiver):
        self.folder, self.receiver = folder, receiver
        self.path = folder / "actlatch.db"
        self.clock = Clock()
        self.engines = []

    def store(self, **options):
        return SqliteStore(self.path, clock=self.clock, **options)

    def poster(self, before=None, after=None, **attributes):
        adapter = Poster(self.receiver.url, before, after)
        vars(adapter).update(attributes)
        return adapter

    def engine(self, rules=ANY_TARGET, adapter=None, policy_mode="live", **options):
        options.setdefault("adapters", {"notify": adapter or self.poster()})
        options["store"] = options.get("store") or self.store()
        self.engines.append(Engine(Policy.parse(policy_text(rules, policy_mode)), **options))
        return self.engines[-1]

    @property
    def arrived(self):
        """How often each id reached the receiver."""
        return Counter(received.json for received in self.receiver.requests)

    def stored_bytes(self):
        """All that is on disk. Call it when no engine is open: it would drop their file locks."""
        return b"".join(file.read_bytes() for file in self.folder.glob("actlatch.db*"))

    def holds(self, text):
        """Whether `text` is on disk now. Another process looks, so the file locks stay."""
        return subprocess.run(["grep", "-rqa", text, self.folder], check=False).returncode == 0

    def close(self):
        for engine in self.engines:
            engine.close()


def without_keeper(need):
    """The same need, but nobody keeps its lease, as in a process that is frozen or dead."""
    return need._replace(lease=None) if isinstance(need, Write) else need


def crash_at(engine, request, stop):
    """Drive a run until `stop(need)` holds, and leave it there as a frozen process would.

    Returns a function that thaws the run and gives its outcome.
    """
    (run, steps), driver = (
        engine._runner.start(request, engine._runner.binding(request)),
        engine._runner.driver,
    )
    need = next(steps)
    while not stop(need):
        need = steps.send(driver.meet(without_keeper(need)))

    def thaw(need=need):
        if run.lease is not None:
            driver.leases.keep(run.lease)
        try:
            while True:
                need = steps.send(driver.meet(need))
        except StopIteration as end:
            return end.value

    return thaw
