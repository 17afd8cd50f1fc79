"""The engine, with a real store and receiver, against a model that is a few dictionaries."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from actlatch import NotSent, Observation, OperatorError, Refused
from actlatch.run.call import Call
from proofs.properties.effort import seeded
from support import crash_at, post, request

HOUR_S, FREE_UP_TO, EACH_TARGET, BUDGET = 3600, 4, 2, 9
RULES = f"""targets = ["a", "b"]
approval = {{ field = "amount", over = {FREE_UP_TO}, expires = "1h" }}
limits = [
  {{ count = {EACH_TARGET}, per = "1h", each = "target" }},
  {{ sum = "amount", max = {BUDGET}, per = "1h" }},
]
"""
# Each id's target and amount.
USUAL = {"1": ("a", 1), "2": ("a", 4), "3": ("a", 5), "4": ("b", 5), "5": ("b", 1), "6": ("c", 1)}
IDS = st.sampled_from(list(USUAL))
# What the adapter does: whether it sends, what it raises, and the state and reason that follow.
ANSWERS = {
    "accepts": (True, None, "confirmed", None),
    "sends nothing": (False, NotSent, "released", "not_sent"),
    "refuses": (False, Refused, "failed", "refused"),
    "breaks before": (False, OSError, "unknown", "unknown_after_error"),
    "breaks after": (True, OSError, "unknown", "unknown_after_error"),
}
# The state that an operator's command needs, and the state and reason that it leaves.
COMMANDS = {
    "safe": ("unknown", "released", "resolved_safe"),
    "complete": ("unknown", "confirmed", "resolved_complete"),
    "failed": ("unknown", "failed", "resolved_failed"),
    "reopen": ("failed", "released", "reopened"),
    "approve": ("held", "released", "approved"),
    "reject": ("held", "failed", "rejected"),
}


@dataclass
class Record:
    target: str
    amount: int
    state: str = "released"
    reason: str | None = None
    expires_at: int | None = None
    use: SimpleNamespace | None = None


class Model:
    def __init__(self, stop_on_unknown):
        self.stop_on_unknown, self.paused, self.now = stop_on_unknown, False, 2_000_000_000
        self.records, self.uses, self.sent = {}, [], Counter()

    def objection(self, target, amount):
        recent = [use for use in self.uses if use.counted and use.at > self.now - HOUR_S]
        if self.paused:
            return "capability_disabled"
        if target == "c":
            return "target_not_allowed"
        doubtful = {r.target for r in self.records.values() if r.state == "unknown"}
        if self.stop_on_unknown and target in doubtful:
            return "target_in_doubt"
        crowded = sum(use.target == target for use in recent) >= EACH_TARGET
        if crowded or sum(use.amount for use in recent) + amount > BUDGET:
            return "limit_reached"
        return None

    def run(self, id, target, amount, answer):
        """The state, the reason and the invocations. Without an answer it is a dry run."""
        record = self.records.get(id, Record(target, amount))
        if (record.target, record.amount) != (target, amount):
            return "denied", "id_conflict", 0
        if record.state != "released":
            return record.state, record.reason, 0
        if objection := self.objection(target, amount):
            return "denied", objection, 0
        unapproved = amount > FREE_UP_TO and record.expires_at is None
        if answer is None:
            return "previewed", "approval_required" if unapproved else None, 0
        self.records[id] = record
        if unapproved:
            record.state, record.reason = "held", "approval_required"
            record.expires_at = self.now + HOUR_S
            return record.state, record.reason, 0
        sends, _, record.state, record.reason = answer
        self.sent.update([id] * sends)
        counted = record.state != "released"
        record.expires_at = None if counted else record.expires_at
        record.use = SimpleNamespace(at=self.now, target=target, amount=amount, counted=counted)
        self.uses.append(record.use)
        return record.state, record.reason, 1

    def command(self, id, word):
        record = self.records.get(id)
        takes_back = word == "reject" and id in self.approved()
        arrived_after_all = word == "complete" and record and record.state == "released"
        if not (record and (record.state == COMMANDS[word][0] or takes_back or arrived_after_all)):
            return False
        _, record.state, record.reason = COMMANDS[word]
        record.expires_at = self.now + HOUR_S if word == "approve" else None
        if record.use and (word == "safe" or arrived_after_all):
            record.use.counted = word == "complete"
        return True

    def wait(self, seconds):
        self.now += seconds
        for record in self.records.values():
            if record.expires_at is not None and record.expires_at <= self.now:
                record.state, record.reason = "released", "approval_expired"
                record.expires_at = None

    def open_commands(self):
        states = {id: record.state for id, record in self.records.items()}
        return [(id, word) for id in states for word in COMMANDS if COMMANDS[word][0] == states[id]]

    def approved(self):
        return [id for id, r in self.records.items() if r.state == "released" and r.expires_at]


class EngineAndModel(RuleBasedStateMachine):
    def __init__(self, world, reached):
        super().__init__()
        self.world, self.reached, self.model = world, reached, None

    @initialize(stop_on_unknown=st.booleans(), observes=st.booleans())
    def begin(self, stop_on_unknown, observes):
        self.model = Model(stop_on_unknown)
        for file in self.world.folder.glob("actlatch.db*"):
            file.unlink()
        self.world.receiver._requests.clear()
        self.world.clock = lambda: self.model.now
        self.rules = f"{RULES}stop_on_unknown = {str(stop_on_unknown).lower()}"
        self.adapter = SimpleNamespace(submit=self.submit)
        if observes:
            self.adapter.observe = lambda request: Observation(target=request.target)
        self.restart()

    def submit(self, request, _attempt):
        sends, error, *_ = self.answer
        if sends:
            post(self.world.receiver.url, request.id)
        if error:
            raise error

    def agree(self, outcome, expected):
        assert (outcome.state, outcome.reason, outcome.invocations) == expected
        self.reached.add(outcome.reason or outcome.state)

    @rule()
    def restart(self):
        self.world.close()
        self.world.engines.clear()
        self.engine = self.world.engine(self.rules, self.adapter)
        self.dry = self.world.engine(self.rules, self.adapter, mode="dry-run")

    @rule(
        ids=st.lists(IDS, min_size=1, max_size=3),
        answer=st.sampled_from(list(ANSWERS)),
        driver=st.sampled_from(["sync", "async", "batch"]),
    )
    def run(self, ids, answer, driver):
        self.answer = ANSWERS[answer]
        for id in ids:
            made = request(id, USUAL[id][0], amount=USUAL[id][1])
            if driver == "sync":
                outcome = self.engine.run(made)
            elif driver == "async":
                outcome = asyncio.run(self.engine.arun(made))
            else:
                (outcome,) = self.engine.run_many([made])
            self.agree(outcome, self.model.run(id, *USUAL[id], self.answer))

    @rule(id=IDS, extra=st.sampled_from([0, 1]))
    def dry_run(self, id, extra):
        target, amount = USUAL[id][0], USUAL[id][1] + extra
        outcome = self.dry.run(request(id, target, amount=amount))
        self.agree(outcome, self.model.run(id, target, amount, None))

    @rule(id=IDS)
    def crash_once_submitted(self, id):
        expected = self.model.run(id, *USUAL[id], (False, None, "unknown", "unknown_after_crash"))
        made = request(id, USUAL[id][0], amount=USUAL[id][1])
        try:
            crash_at(self.engine, made, lambda need: isinstance(need, Call) and need.submission)
        except StopIteration as end:
            self.agree(end.value, expected)
        else:
            assert expected[2] == 1
            self.model.wait(60)

    @precondition(lambda self: self.model.approved())
    @rule(answer=st.sampled_from(list(ANSWERS)))
    def run_approved(self, answer):
        self.answer = ANSWERS[answer]
        for id, outcome in zip(self.model.approved(), self.engine.run_approved(), strict=True):
            self.agree(outcome, self.model.run(id, *USUAL[id], self.answer))

    @precondition(lambda self: self.model.open_commands())
    @rule(data=st.data())
    def fitting_command(self, data):
        self.any_command(*data.draw(st.sampled_from(self.model.open_commands())))

    @rule(id=IDS, word=st.sampled_from(list(COMMANDS)))
    def any_command(self, id, word):
        def give():
            if COMMANDS[word][0] == "unknown":
                return self.engine.resolve(id, word, "a note")
            return getattr(self.engine, word)(id, "a note")

        if self.model.command(id, word):
            self.reached.add(give().reason)
        else:
            with pytest.raises(OperatorError):
                give()

    @rule(pause=st.sampled_from([False, False, True]), operation=st.sampled_from([None, "notify"]))
    def pause_or_resume(self, pause, operation):
        self.model.paused = pause
        self.dry.pause(operation) if pause else self.dry.resume()

    @rule(seconds=st.sampled_from([1, HOUR_S // 2, HOUR_S - 1, HOUR_S]))
    def wait(self, seconds):
        self.model.wait(seconds)

    # Not an invariant: looking settles what has run out, which runs and commands must do unaided.
    @rule()
    def look(self):
        stored = {action.id: (action.state, action.reason) for action in self.engine.list()}
        assert stored == {id: (r.state, r.reason) for id, r in self.model.records.items()}
        assert self.engine.audit() == []
        self.reached.update(reason for _, reason in stored.values())

    @invariant()
    def the_receiver_has_what_the_model_sent(self):
        assert self.world.arrived == self.model.sent

    def teardown(self):
        try:
            if self.model:
                self.look()
        finally:
            self.world.close()


def explore(world, examples, steps):
    reached = set()
    settings = seeded(examples, stateful_step_count=steps)
    run_state_machine_as_test(lambda: EngineAndModel(world, reached), settings=settings)
    return reached


def test_the_engine_agrees_with_the_reference_model_on_random_steps(world):
    assert len(explore(world, examples=8, steps=25)) > 3


@pytest.mark.long
def test_the_engine_follows_the_model_through_every_answer_command_and_objection(world):
    # Whole in CI too, since fewer examples do not reach each of these.
    expected = {row[-1] for row in (*ANSWERS.values(), *COMMANDS.values())} - {None}
    expected |= {"capability_disabled", "target_not_allowed", "target_in_doubt", "limit_reached"}
    expected |= {"id_conflict", "approval_required", "approval_expired", "unknown_after_crash"}
    assert explore(world, examples=250, steps=60) >= expected
