"""The real engine under a policy as if live, with a throwaway store and a virtual clock.

The engine's steps do no I/O of their own. Here they get a driver that answers each call from the
scenario, moves the clock in place of waiting, and can drop a run where a worker would die. No real
adapter is bound, so there is nothing that could send.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Self

import attrs

from actlatch.admin import commands
from actlatch.admin.admin import Admin
from actlatch.drivers.runner import Runner
from actlatch.engine import Engine, runner_of
from actlatch.explore import destination
from actlatch.explore.destination import Destination, ScriptedAdapter
from actlatch.explore.promises import Promises
from actlatch.explore.reach import Move
from actlatch.explore.samples.adapter_needs import AdapterFacts, facts_of
from actlatch.explore.samples.sampler import Sampler
from actlatch.explore.scenario import (
    OPERATOR,
    REQUESTER,
    START,
    Crash,
    LateReply,
    Operate,
    Pause,
    Reconcile,
    Reply,
    Result,
    Send,
    SendMore,
    Step,
    Verify,
    WaitUntil,
)
from actlatch.model.errors import OperatorError
from actlatch.model.outcome import Outcome
from actlatch.model.records import REMARKS
from actlatch.model.request import Request
from actlatch.model.states import Mode, Reason, State
from actlatch.model.text import describe_error
from actlatch.policy.policy import Policy
from actlatch.run import doubt, guard_facts, repeatable, tries
from actlatch.run.call import Answer, Call, Lease
from actlatch.run.instructions import Read, Sleep, Steps, Write
from actlatch.run.opening import open_throwaway
from actlatch.run.setting import Setting

_SPACE = "live"
# A guard of the program runs in real time, and a busy machine must not change the table.
_GUARD_WAIT_S = 30.0
_MOST_WRITES_PER_TRY = 50
_DENY: Move = (State.REQUESTED, "deny", State.DENIED)


class _Overdue(NamedTuple):
    lease: Lease
    key: str
    began_at: float


class Standing(NamedTuple):
    """All that decides what can happen to an action next, but for the time."""

    state: State | None = None
    approved: bool = False
    kept: bool = False
    leased: bool = False
    contradicted: bool = False
    resent: bool = False
    running: bool = False
    effects: int = 0


def run_scenario(source: Policy | Engine, steps: Iterable[Step]) -> list[Result]:
    """The result of each step, from an empty store. For many scenarios, keep one `Sandbox`."""
    with Sandbox(source) as sandbox:
        return sandbox.run(steps)


class Sandbox:
    """Of an `Engine`, it takes the policy, the guards, and what its own adapters' `targets` say.

    `steps` and `moves` are those of the scenario so far, and `promises` has judged them.
    """

    def __init__(self, source: Policy | Engine, mode: Mode = Mode.LIVE) -> None:
        host = runner_of(source) if isinstance(source, Engine) else None
        self.policy = policy = source.policy if isinstance(source, Engine) else source
        self._guards = guards = host.setting.guards if host else {}
        self.samplers = {
            name: Sampler(name, operation, _supplied(host, name))
            for name, operation in policy.operations.items()
        }
        self.now = START
        self._store = store = open_throwaway(self._clock)
        live = Setting(policy=policy, mode=mode, key=store.key, clock=self._clock, guards=guards)
        adapters = {name: ScriptedAdapter(sampler) for name, sampler in self.samplers.items()}
        self._live = Runner(store, live, adapters)
        self._dry = Runner(store, attrs.evolve(live, mode=Mode.DRY_RUN), adapters)
        # A program's tracer would report the samples as real runs.
        self._live.traced = self._dry.traced = lambda run, steps: steps
        self._admin = Admin(store, live)
        store.on_commit = self._note_moves
        self.reset()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._live.close()
        self._dry.close()
        self._store.close()

    def reset(self) -> None:
        """Begin another scenario."""
        self._store.restore({})
        self.now = START
        self.steps: list[Step] = []
        self.moves: list[tuple[str, Move]] = []
        self.promises = Promises(self.samplers, self._guards)
        self._destination, self._calls = Destination(), 0
        self._overdue: dict[str, _Overdue] = {}

    def bookmark(self) -> Callable[[], None]:
        """A function that brings the scenario back to this point, any number of times."""
        contents, now, steps, moves = self._store.dump(), self.now, [*self.steps], [*self.moves]
        promises, there, overdue = self.promises.copy(), self._destination.copy(), {**self._overdue}

        def go_back() -> None:
            self._store.restore(contents)
            self.now, self.steps, self.moves = now, [*steps], [*moves]
            self.promises, self._destination = promises.copy(), there.copy()
            self._overdue = {**overdue}
            for each in overdue.values():
                each.lease.call.answer = None

        return go_back

    def run(self, steps: Iterable[Step]) -> list[Result]:
        self.reset()
        return [self.do(step) for step in steps]

    def do(self, step: Step) -> Result:
        self.steps.append(step)
        calls, moves, outcome = self._calls, len(self.moves), None
        try:
            if isinstance(step, Send):
                step = self._with_own_id(step)
            outcome = self._perform(step)
        except Exception as error:
            self.promises.broken.append(f"the engine raised {describe_error(error)}")
        id = step.request.id if isinstance(step, Send) else getattr(step, "id", None)
        result, effects = Result(), self._destination.effects
        for each in dict.fromkeys([id, *(moved for moved, _ in self.moves[moves:])]):
            action = None if each is None else self._store.action(_SPACE, each)
            if each is not None:
                self.promises.check_effects(each, action.state if action else None, effects)
            if action and each == id:
                result = Result(action.state, action.reason, action.code)
        if outcome is not None:
            result = Result(outcome.state, outcome.reason, outcome.code)
            if outcome.stored_state is not None:
                self.promises.check_effects(outcome.id, outcome.state, effects)
        return result._replace(calls=self._calls - calls)

    def standing(self, id: str) -> Standing:
        action, effects = self._store.action(_SPACE, id), self._destination.effects[id]
        if action is None:
            return Standing(effects=effects)
        return Standing(
            action.state,
            action.approved,
            action.kept_until is not None,
            action.is_leased(self.now),
            bool(action.contradicted),
            action.resends > 0 and action.is_in_doubt,
            id in self._overdue,
            effects,
        )

    def _with_own_id(self, send: Send) -> Send:
        """A repeatable call is followed under the id that the engine gives it."""
        run = self._live.new_run(send.request)
        if not run.binding.is_repeatable or guard_facts.judge_form(run):
            return send
        id = self._store.read(partial(repeatable.choose, run))[0]
        return attrs.evolve(send, request=attrs.evolve(send.request, id=id))

    def _clock(self) -> float:
        return self.now

    def _note_moves(self, moves: list[tuple[Any, Any]]) -> None:
        for action, entry in moves:
            if entry.trigger not in REMARKS:
                move = (entry.source, entry.trigger, entry.dest)
                self.moves.append((action.id, move))
                self.promises.check_move(action.id, move, entry.reason, self.now)

    def _perform(self, step: Step) -> Outcome[Any] | None:
        match step:
            case Send():
                return self._send(step)
            case LateReply(id, reply):
                lease, key, began_at = self._overdue.pop(id)
                if reply is not None:
                    # Not `call.end`, which a bookmark could not undo.
                    lease.call.answer = self._arrive(lease.call, key, began_at, reply)
                    self._store.write(lease.store_news, False)
                if reply is Reply.CONFIRMS and not self.promises.is_abandoned(id):
                    now = self.standing(id)
                    self.promises.check_late_confirmation(
                        now.state is State.CONFIRMED or now.contradicted
                    )
            case Operate():
                self._operate(step)
            case Verify(id):
                action = self._store.action(_SPACE, id)
                if action is not None and action.state is State.UNKNOWN:
                    binding, asker = self._live.verifier(action), Request(id, action.operation, "")
                    self._drive(
                        doubt.verify(self._live.setting, binding, action, None), Send(asker)
                    )
            case Reconcile():
                for job in self._live.waiting_jobs():
                    self.promises.begin(send := Send(job.request))
                    self._drive(job.start()[1], send)
            case Pause(on):
                self._pause(on)
            case WaitUntil(at):
                self._advance(at)
                self._admin.recover()
            case SendMore(id, times):
                self._store.count_again(_SPACE, id, times)
                self.promises.note_more(id, times)
        return None

    def _pause(self, on: bool) -> None:
        (self._admin.pause if on else self._admin.resume)(by=OPERATOR)
        self.promises.paused = on

    def _advance(self, to: float) -> None:
        self.now = max(self.now, to)
        # A worker whose call still runs keeps its lease.
        for overdue in self._overdue.values():
            self._store.write(overdue.lease.store_news, False)

    def _operate(self, step: Operate) -> None:
        if step.trigger == "approve":
            self.promises.note_vote(step.id, step.by)
        command = commands.Command(step.trigger, step.word, step.by, "explored")
        # Not through `Admin`, which would wait in real time for a lease to end.
        with suppress(OperatorError):
            self._store.write(partial(commands.give, self._live.setting, step.id, command), False)
            if step.word == "complete":
                # The operator's word is taken as true: what had not arrived was done by hand.
                self._destination.effects[step.id] = self._destination.effects[step.id] or 1
            elif step.word == "failed" and step.id in self._overdue:
                self.promises.note_given_up(step.id)

    def _send(self, send: Send) -> Outcome[Any] | None:
        runner, calls = self._dry if send.dry_run else self._live, self._calls
        binding = runner.binding(send.request)
        looks = send.sees is not None or send.crash is Crash.AFTER_CLAIM
        binding = attrs.evolve(
            binding,
            observe=binding.observe if looks else None,
            verify=binding.verify if send.asks else None,
        )
        self.promises.begin(send)
        with runner.acting_for(REQUESTER):
            steps = runner.steps(send.request, binding)
        outcome: Outcome[Any] | None = self._drive(steps, send)
        if outcome is not None and binding.operation and binding.operation.kind == "read":
            self.promises.check_read(send, outcome.reason, self._calls - calls, self.now)
            self.moves += [(outcome.id, _DENY)] * (outcome.state is State.DENIED)
        return outcome

    def _drive(self, steps: Steps[Any], send: Send) -> Any:
        """The steps' value, or None if their worker died."""
        value, waits, writes, is_waiting, calls = None, 0, 0, False, self._calls
        try:
            while True:
                instruction, value = steps.send(value), None
                if isinstance(instruction, Read):
                    value = self._store.read(instruction.body)
                elif isinstance(instruction, Write):
                    value, is_waiting = self._store.write(instruction.body, False), False
                    if (writes := writes + 1) > _MOST_WRITES_PER_TRY * (waits + 1):
                        raise RuntimeError("A run does not end.")
                elif not isinstance(instruction, Sleep):
                    if not self._call(instruction, send):
                        return None
                    if send.unreachable and self._calls > calls:
                        send = attrs.evolve(send, unreachable=send.unreachable - 1)
                    calls = self._calls
                elif instruction.lease_until is not None:
                    if instruction.lease_until <= self.now:
                        raise RuntimeError("A run waits for a lease that is over.")
                    self._advance(instruction.lease_until)
                elif not send.retries:
                    return None
                elif not is_waiting:
                    # The whole wait at once, and without its jitter, which is random.
                    first_s = self.policy.operations[send.request.operation].backoff
                    wait_s = min(first_s * 2**waits, max(first_s, tries.LONGEST_WAIT_S))
                    waits, is_waiting = waits + 1, True
                    self._advance(self.now + wait_s)
        except StopIteration as stop:
            return stop.value
        finally:
            steps.close()

    def _call(self, call: Call, send: Send) -> bool:
        """Answer the call. False if the worker dies here."""
        id = send.request.id
        if not isinstance(getattr(call.function, "__self__", None), ScriptedAdapter):
            self._ask_guard(call)
            return True
        method, answer = call.function.__name__, None
        if method == "observe":
            is_claimed = self.standing(id).state is State.CLAIMED
            if is_claimed and send.crash is Crash.AFTER_CLAIM:
                return False
            fault = send.sees if is_claimed or not send.after_claim else None
            if fault is Reason.CAPABILITY_DISABLED:
                self._pause(True)
            answer = Answer(destination.observation(send.request, fault))
        elif method == "verify":
            answer = self._destination.look_for(id)
        elif send.crash is Crash.BEFORE_CALL:
            return False
        else:
            answer = self._enter(call, send)
        # Not `call.enter`, which reads the real clock.
        call.entered = True
        if answer is not None:
            call.end(answer)
        return call.submission is None or send.crash is not Crash.AFTER_CALL

    def _enter(self, call: Call, send: Send) -> Answer | None:
        """A call of `submit` or `read`. None if it is overdue."""
        id, submission, began_at = send.request.id, call.submission, self.now
        self._calls += 1
        if submission is not None:
            self.promises.check_call(id, id in self._overdue)
        self._advance(self.now + min(send.takes_s, call.timeout_s))
        if send.takes_s > call.timeout_s:
            if submission is not None:
                self._overdue[id] = _Overdue(submission.lease, submission.key, began_at)
            return None
        reply = Reply.UNREACHABLE if send.unreachable else send.reply
        if submission is None:
            return destination.answer(reply)
        return self._arrive(call, submission.key, began_at, reply)

    def _arrive(self, call: Call, key: str, began_at: float, reply: Reply) -> Answer:
        request: Any = call.argument
        sampler = self.samplers[request.operation]
        remembers_s = sampler.operation.idempotent_for if sampler.carries_key else None
        return self._destination.take(request.id, key, began_at, remembers_s or 0.0, reply)

    def _ask_guard(self, call: Call) -> None:
        self._live.driver.enter_on_thread(call)
        call.wait(_GUARD_WAIT_S)
        self.promises.guard_answers |= dict.fromkeys(_names(self._guards, call), call.answer)


def _names(guards: Mapping[str, object], call: Call) -> list[str]:
    return [name for name, guard in guards.items() if guard is call.function]


def _supplied(host: Runner | None, name: str) -> AdapterFacts | None:
    """None unless the program gave the operation an adapter of its own."""
    adapter = host.supplied.get(name) if host else None
    return None if adapter is None else facts_of(adapter)
