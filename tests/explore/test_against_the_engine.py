"""Generated policies: what `explore` says, against an ordinary `Engine` on a store in a file."""

import contextlib
import random
import shutil
import time
from types import SimpleNamespace

import attrs
import pytest

from actlatch import Engine, InDoubt, NotSent, OperatorError, Policy, Refused, Request
from actlatch.drivers import sync
from actlatch.explore import scenario
from actlatch.explore.exploration import explore
from actlatch.explore.scenario import Reply, Send
from actlatch.model.records import REMARKS
from actlatch.run import tries
from actlatch.run.call import Lease
from actlatch.store.sqlite.store import SqliteStore

CHOICES = {
    "targets": ['["t*"]', '["t1", "t2"]', '["t?", "u[0-3]"]', '["*"]', '["t1"]'],
    "deny_targets": [None, None, None, '["t2"]', '["*1"]', '["t*"]'],
    "max_text": [None, 0, 8],
    "timeout": ['"5m"', '"10m"'],
    "approval": [
        None,
        "true",
        '{ field = "n", over = 10, expires = "2h" }',
        '{ field = "n", over = 99.5, approvers = ["ana", "ben"], count = 2 }',
    ],
    "limits": [
        None,
        '[{ count = 2, per = "1h" }]',
        '[{ count = 35, per = "1d" }]',
        '[{ count = 1, per = "1m", each = "target" }, { count = 4, per = "1d" }]',
        '[{ sum = "n", max = 50, per = "90m" }]',
        '[{ sum = "n", max = 200, per = "7d", each = "target" }, { count = 2, per = "1m" }]',
    ],
    "schema": [None, '{ required = ["n"], properties.n = { type = "integer", maximum = 60 } }'],
    "requires": [None, None, '[{ operation = "first", id = "first:{target}" }]'],
    "hours": [
        None,
        '{ days = "tue-thu", from = "09:00", to = "17:30", zone = "America/New_York" }',
        '{ from = "22:00", to = "02:00", zone = "Australia/Lord_Howe" }',
    ],
    "stop_on_unknown": [None, "true"],
    "tries": [None, 2],
    "idempotent_for": [None, '"1h"'],
    "absent_after": [None, '"30s"'],
    "keep_payload": [None, '"1d"'],
}
ERRORS = {Reply.REFUSES: Refused, Reply.UNREACHABLE: NotSent}


def generate(chance):
    keys = ((key, chance.choice(values)) for key, values in CHOICES.items())
    table = "".join(f"{key} = {value}\n" for key, value in keys if value is not None)
    return Policy.parse(
        f'mode = "live"\n[operations.first]\ntargets = ["*"]\n[operations.op]\n{table}'
    )


class World:
    """An engine with its own drivers and threads, its adapter, and the clock that they share."""

    def __init__(self, policy, path):
        self.now, self.calls, self.arrived, self.moves = scenario.START, 0, set(), set()
        self.policy, self.send, self.asked = policy, None, False
        store = SqliteStore(path, clock=lambda: self.now)
        adapters = dict.fromkeys(policy.operations, self)
        self.engine = Engine(policy, store=store, adapters=adapters, listeners=[self.hear])

    def hear(self, move):
        if move.operation == "op" and move.trigger not in REMARKS:
            self.moves.add((move.source, move.trigger, move.state))

    def submit(self, request, attempt):
        self.calls += 1
        timeout = self.policy.operations[request.operation].timeout
        self.now += min(self.send.takes_s, timeout)
        if self.send.takes_s > timeout:
            raise TimeoutError
        if self.send.reply in (Reply.CONFIRMS, Reply.LOSES_REPLY):
            self.arrived.add(request.id)
        if self.send.reply is not Reply.CONFIRMS:
            raise ERRORS.get(self.send.reply, InDoubt)()

    def verify(self, action):
        if not self.asked:
            return None
        if action.id not in self.arrived:
            raise NotSent
        return {"found": True}

    def sleep(self, seconds):
        if not self.send.retries:
            # The nearest that a test can come to the worker's death: the run records nothing more.
            raise GeneratorExit
        self.now += seconds

    def do(self, step):
        """The state and the reason that the step ends in, and how often it entered the adapter."""
        engine, calls, ending = self.engine, self.calls, None
        self.asked = isinstance(step, scenario.Verify)
        match step:
            case Send():
                self.send = step
                try:
                    ending = engine.run(step.request, by=scenario.REQUESTER)
                except GeneratorExit:
                    ending = engine.show(step.request.id)
            case scenario.Operate(id, trigger, word, by):
                with contextlib.suppress(OperatorError):
                    getattr(engine, trigger)(id, *filter(None, [word]), "a note", by=by)
            case scenario.Verify(id):
                with contextlib.suppress(OperatorError):
                    ending = engine.verify(id)
            case scenario.Reconcile(id):
                self.send = Send(Request(id, "op", "any"))
                engine.reconcile(send=True)
                with contextlib.suppress(OperatorError):
                    ending = engine.show(id)
            case scenario.Pause(on):
                engine.pause() if on else engine.resume()
            case scenario.WaitUntil(at):
                self.now = max(self.now, at)
            case scenario.SendMore(id, times):
                for n in range(times):
                    self.deliver(attrs.evolve(self.send.request, id=f"{id}-copy-{n}"))
        return None if ending is None else (ending.state, ending.reason, self.calls - calls)

    def deliver(self, request):
        if self.engine.run(request).state == "held":
            for name in ("ana", "ben")[: self.policy.operations["op"].approval.count]:
                self.engine.approve(request.id, by=name)
        assert self.engine.run(request).state == "confirmed"


@pytest.fixture
def new_world(tmp_path, monkeypatch):
    SqliteStore(tmp_path / "empty.db").close()
    worlds = []
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=lambda s: worlds[-1].sleep(s))
    monkeypatch.setattr(sync, "time", clock)
    monkeypatch.setattr(tries, "_JITTER", 0)
    # This reads the real clock, on which a busy machine could miss the last second of a window.
    monkeypatch.setattr(Lease, "is_too_late_to_enter", lambda _: False)

    @contextlib.contextmanager
    def new_world(policy):
        path = shutil.copy(tmp_path / "empty.db", tmp_path / f"{len(worlds)}.db")
        worlds.append(World(policy, path))
        with worlds[-1].engine:
            yield worlds[-1]

    return new_world


def random_step(chance, world, made):
    if not made or chance.random() < 0.25:
        target = chance.choice(["t1", "t2", "t3", "u1", "other"])
        payload = {"n": chance.choice([0, 1, 10, 11, 50, 51, 60, 61, 100, 300, "120"])}
        made.append(Request(f"r{len(made)}", "op", target, payload))
        return Send(Request(f"first:{target}", "first", "any"))
    request = chance.choice(made[-3:])
    command = chance.choice(["approve", "approve", "reject", "reopen"])
    return chance.choice(
        [
            *(Send(request, reply, retries=True) for reply in Reply),
            scenario.Operate(request.id, command, by=chance.choice(["ana", "ben"])),
            scenario.Operate(request.id, "resolve", chance.choice(["safe", "complete", "failed"])),
            scenario.Verify(request.id),
            scenario.Reconcile(request.id),
            scenario.WaitUntil(world.now + chance.choice([40, 4000, 40000])),
        ]
    )


@pytest.mark.long
@pytest.mark.parametrize("seed", range(8))
def test_each_row_is_what_an_engine_does_and_no_request_takes_an_impossible_edge(seed, new_world):
    chance = random.Random(seed)
    policy = generate(chance)
    (explored,) = explore(policy, ["op"]).operations
    assert (explored.gaps, explored.broken) == ([], [])

    tried = [row for row in explored.decisions if row.steps]
    assert tried
    for row in tried:
        with new_world(policy) as world:
            *_, ending = map(world.do, row.steps)
        assert ending == (row.result.state, row.result.reason, row.result.calls), row.case

    with new_world(policy) as world:
        made = []
        for _ in range(250):
            world.do(random_step(chance, world, made))
    assert world.moves
    assert world.moves <= {(e.source, e.trigger, e.state) for e in explored.edges if e.allowed}
