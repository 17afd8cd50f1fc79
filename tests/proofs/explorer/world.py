"""Workers, an operator, a clock and a store: the steps from one state to the next.

The operator is only as careful as the promises demand. `safe` and `reopen` are said whenever
nothing has been sent so far, even if a call still runs or has yet to start. The one exception is a
process that was suspended inside its call, which no lease can tell from a dead one.
"""

import zlib
from functools import cache, lru_cache
from itertools import permutations
from typing import NamedTuple

from actlatch import Engine, OperatorError, Policy, Request, State
from actlatch.drivers.sync import Driver
from actlatch.run.call import Answer

from . import keys, promises
from .database import Database, Snapshot
from .promises import Truth, Violation
from .scenarios import Budget
from .worker import STORE_FAULTS, TARGET, Adapter, Event, Process, Worker, guard

FREE, FAULT, WAIT, ORDER, MISTAKE = None, *range(len(Budget._fields))

_SUSPEND = Event(None, "", "is suspended")
_OUTLAST = Event(None, "", "outlasts its deadline")
_SUBMITS = ("submit", "resend")
_ORDERS = {
    State.UNKNOWN: ("complete", "safe", "failed"),
    State.FAILED: ("reopen",),
    State.HELD: ("approve", "reject"),
}


class World(NamedTuple):
    """`unsynced` holds the earlier stores to which a power loss could go back."""

    store: Snapshot
    unsynced: frozenset
    workers: tuple
    truths: tuple
    paused: bool


class Change(NamedTuple):
    """What a step did. `submitted` and `failed` say which ids became so.

    `runs` has the key of each worker's run as the transaction left it.
    """

    store: Snapshot | None
    synced: bool | None = None
    submitted: tuple = ()
    failed: tuple = ()
    workers: tuple = ()
    facts: tuple = ()
    runs: tuple = ()


class Model:
    """With `merge`, equal states are one object, and the engine takes each step only once.

    Without it, one store and one generator for each run go through the whole trace.
    """

    process_type = Process

    def __init__(self, scenario, merge=True):
        self.scenario, self.ids = scenario, sorted(set(scenario.ids))
        self.edges, self.engine_steps = set(), 0
        self._keys = keys.Keys(exact=scenario.destination is not None)
        self._db = Database(self.ids, merge, self._keys)
        self._driver = Driver(self._db)
        self._known = {} if merge else None
        self._live = self._engine("live", Adapter(scenario.methods, scenario.inline))
        self._names = "ABC"[: len(scenario.ids)]
        self._dry = self._names[-1] if scenario.dry_run else None
        # The workers that are named after an id run it again in the calm phase.
        self._jobs = {
            name: (self._engine_of(name), id)
            for name, id in (
                *zip(self._names, scenario.ids, strict=True),
                *(2 * i for i in self.ids),
            )
        }
        self._db.on_commit = lambda moves: self._db.moves.extend(moves)
        self._id_of = {name: self.ids.index(id) for name, (_, id) in self._jobs.items()}
        if merge:
            self._order, self.later = cache(self._order), cache(self.later)
        self._steps, self._after_faults = {}, {}
        self._gone = {name: self._merged(Worker(name)) for name in self._jobs}
        self._new = {name: self._merged(self._process(name).worker()) for name in self._jobs}
        workers = tuple(self._new[name] for name in self._names)
        self.start = World(self._db.empty, frozenset(), workers, (Truth(),) * len(self.ids), False)

    def _engine(self, mode, adapter):
        policy, guards = Policy.parse(self.scenario.policy), [guard] if self.scenario.guard else []
        return Engine(policy, store=self._db, mode=mode, adapters={"send": adapter}, guards=guards)

    def _engine_of(self, name):
        if name != self._dry:
            return self._live
        return self._engine("dry-run", Adapter(self.scenario.methods, self.scenario.inline))

    def needed_choices(self, world, budget):
        """A private step commutes with all others, so it is enough to take it first."""
        for n, worker in enumerate(world.workers):
            events = worker.private
            if events:
                allowed = (event for event in events if budget.faults or not event.is_fault)
                return [(FAULT if e.is_fault else FREE, self.work, ((n,), (e,))) for e in allowed]
        return self.choices(world, budget)

    def choices(self, world, budget):
        """Each step that `budget` allows, as its cost, a method, and what to call that with."""
        waiting, started = set(), []
        for n, worker in enumerate(world.workers):
            if worker.log:
                started.append(n)
            elif worker.events:
                # Workers with one job are alike, so they may as well start in their order.
                if self._jobs[worker.name] in waiting:
                    continue
                waiting.add(self._jobs[worker.name])
            for event in worker.events:
                if event.is_fault:
                    if budget.faults:
                        yield FAULT, self.work, ((n,), (event,))
                elif event.verb != "finds the effect" or self.truth(world, worker).effects:
                    yield FREE, self.work, ((n,), (event,))
        if self.scenario.together:
            yield from self._shared_commits(world, budget, started)
        if budget.faults:
            yield from ((FAULT, self.crash, (n,)) for n in started)
            if started or world.unsynced:
                for store in (world.store, *sorted(world.unsynced, key=_digest)):
                    yield FAULT, self.lose_power, (store,)
        if budget.waits:
            yield from self._waits(world)
        yield from self._orders(world, budget)

    def _shared_commits(self, world, budget, started):
        ready = [
            (n, event)
            for n in started
            for event in world.workers[n].events
            if event.thread == 0 and event.uses_store and not event.is_fault
        ]
        for (n, first), (m, second) in permutations(ready, 2):
            yield FREE, self.work, ((n, m), (first, second))
            if budget.faults:
                for verb in ("fails before its commit", "fails after its commit"):
                    events = first._replace(verb=verb), second._replace(verb=verb)
                    yield FAULT, self.work, ((n, m), events)

    def _waits(self, world):
        after_leases = self.later(world.store, keys.PAST_LEASES_S)
        spans = [keys.PAST_LEASES_S] if after_leases.key != world.store.key else []
        if self.later(world.store, keys.PAST_APPROVALS_S).key != after_leases.key:
            spans.append(keys.PAST_APPROVALS_S)
        for seconds in spans:
            yield WAIT, self.wait, (seconds, False)
            if any(worker.has_lease for worker in world.workers):
                yield WAIT, self.wait, (seconds, True)

    def _orders(self, world, budget):
        yield FREE, self.order, ("recover", None)
        if world.paused:
            yield FREE, self.order, ("resume", None)
        elif budget.orders:
            yield ORDER, self.order, ("pause", None)
        for id, truth in zip(self.ids, world.truths, strict=True):
            state = world.store.states.get(id)
            for word in _ORDERS.get(state, ("reject",) if truth.approved else ()):
                if self._is_mistake(world, word, id):
                    if budget.mistakes:
                        yield MISTAKE, self.order, (word, id)
                elif budget.orders and (word != "complete" or truth.effects):
                    yield ORDER, self.order, (word, id)

    def _is_mistake(self, world, word, id):
        if word not in ("safe", "reopen"):
            return False
        n = self.ids.index(id)
        return world.truths[n].effects > 0 or any(
            w.suspended and self._id_of[w.name] == n for w in world.workers
        )

    def truth(self, world, worker):
        return world.truths[self._id_of[worker.name]]

    def work(self, world, places, events):
        """One worker takes a step, or two take theirs in one transaction."""
        store = world.store if events[0].uses_store else None
        change = self._step(store, tuple([world.workers[n] for n in places]), events)
        return self._after(world, change, places)

    def crash(self, world, n):
        return self._after(world, Change(None, workers=(self._gone[world.workers[n].name],)), (n,))

    def lose_power(self, world, store):
        """A worker that has not started stands for a process that starts afterwards."""
        workers = tuple(self._gone[w.name] if w.log else w for w in world.workers)
        return world._replace(store=store, unsynced=frozenset(), workers=workers)

    def wait(self, world, seconds, frozen):
        """Time passes. Callers and adapters stall, and keepers go on unless they are `frozen`."""
        unsynced = frozenset(self.later(store, seconds) for store in world.unsynced)
        world = world._replace(store=self.later(world.store, seconds), unsynced=unsynced)
        if seconds == keys.PAST_APPROVALS_S:
            world = world._replace(truths=tuple(t._replace(approved=False) for t in world.truths))
        for n, worker in enumerate(world.workers):
            if worker.has_lease:
                world = self.work(world, (n,), (_SUSPEND if frozen else _OUTLAST,))
                world = world if frozen else self._keep(world, n)
        return world

    def _keep(self, world, n):
        for subject in ("news", "renewal"):
            for event in world.workers[n].events:
                if event.subject == subject and not event.is_fault:
                    world = self.work(world, (n,), (event,))
        return world

    def order(self, world, word, id):
        change, obeyed = self._order(world.store, word, id)
        after = self._after(world, change, ())
        if word in ("pause", "resume"):
            return after._replace(paused=word == "pause")
        if not obeyed or word not in ("approve", "reject", "safe", "reopen"):
            return after
        truths, n = list(after.truths), self.ids.index(id)
        if word in ("approve", "reject"):
            truths[n] = truths[n]._replace(approved=word == "approve")
        else:
            mistakes = truths[n].mistakes + self._is_mistake(world, word, id)
            truths[n] = truths[n]._replace(in_doubt=False, approved=False, mistakes=mistakes)
        return after._replace(truths=tuple(truths))

    def rerun(self, world, id):
        """Once every worker has ended, a new one runs `id`."""
        return world._replace(workers=(self._new[id], *world.workers[1:]))

    def later(self, store, seconds):
        return self._db.later(store, seconds)

    def check(self, world):
        sending = [self._id_of[worker.name] for worker in world.workers if worker.may_send]
        for n, id in enumerate(self.ids):
            promises.check_state(world.store.states.get(id), world.truths[n], n in sending)
        if self.scenario.limit:
            promises.check_limit(world.truths, self.scenario.limit)

    def _after(self, world, change, places):
        store, unsynced, workers, truths, paused = world
        if change.synced:
            store, unsynced = change.store, frozenset()
        elif change.store is not None and change.store is not store:
            store, unsynced = change.store, unsynced | {store}
        if places:
            workers = list(workers)
            for n, worker in zip(places, change.workers, strict=True):
                workers[n] = worker
        if change.submitted or change.failed or change.facts:
            truths = list(truths)
            for n in change.failed if self.scenario.limit else ():
                truths[n] = truths[n]._replace(lost_shares=truths[n].lost_shares + 1)
            for n in change.submitted:
                truths[n] = promises.after_submitted(truths[n], paused, self.scenario.approval)
            for n, fact in change.facts:
                truths[n] = self._after_fact(truths[n], fact, change.synced is not False)
        return World(store, unsynced, tuple(workers), tuple(truths), paused)

    def _after_fact(self, truth, fact, on_disk):
        return promises.after_fact(truth, fact, on_disk)

    def _step(self, store, workers, events):
        if self._known is None:
            return self._run_step(store, workers, events)
        change = self._steps.get((store, workers, events))
        if change is None:
            change = self._steps[store, workers, events] = self._new_step(store, workers, events)
        return change

    def _new_step(self, store, workers, events):
        """A worker whose transaction fails learns nothing of the store but what its run now holds.

        So one real failure stands for all that leave the run alike.
        """
        done = None
        if store is not None and events[0].is_fault:
            plain = tuple(event._replace(verb="is done", is_fault=False) for event in events)
            done = self._steps.get((store, workers, plain))
        if done is None:
            return self._run_step(store, workers, events)
        alike = workers, events, done.runs
        if alike not in self._after_faults:
            self._after_faults[alike] = self._run_step(store, workers, events)
        failed, (_, committed) = self._after_faults[alike], STORE_FAULTS[events[0].verb]
        change = done if committed else Change(None)
        return change._replace(workers=failed.workers, facts=failed.facts)

    def _run_step(self, store, workers, events):
        self.engine_steps += 1
        processes = [self._revive(worker) for worker in workers]
        change, answers = Change(None), [None]
        if store is not None:
            self._db.load(store)
            answers = self._transact(processes, events)
            change = self._change()._replace(
                runs=tuple(self._keys.of_run(p.run) for p in processes)
            )
            if workers[0].name == self._dry:
                self._check_untouched(store, change.store)
        facts = []
        for process, event, answer in zip(processes, events, answers, strict=True):
            try:
                process.happen(event, answer)
            except Violation:
                raise
            except Exception as error:
                raise Violation("error", f"the steps raised {error!r}") from error
            facts += [(self._id_of[process.name], fact) for fact in process.facts]
            process.facts = []
        after = tuple(self._merged(process.worker()) for process in processes)
        return change._replace(workers=after, facts=tuple(facts))

    def _transact(self, processes, events):
        needs = [p.store_need(event) for p, event in zip(processes, events, strict=True)]
        if events[0].verb in STORE_FAULTS:
            error, committed = STORE_FAULTS[events[0].verb]
            self._db.fault = error("Injected."), committed
        if len(needs) > 1:
            return self._driver.meet_together(needs)
        injected = self._db.fault and self._db.fault[0]
        try:
            return [Answer(self._driver.meet(needs[0]))]
        except BaseException as error:
            if error is injected:
                return [Answer(error=error)]
            if not isinstance(error, Exception):
                raise
            raise Violation("error", f"a transaction raised {error!r}") from error

    def _check_untouched(self, before, after):
        """Like anyone else, a dry run may settle what has run out."""
        settled = [self._order(store, "recover", None)[0].store.key for store in (before, after)]
        if settled[0] != settled[1]:
            raise Violation("promise 3", "a dry run used up an id, a quota or an approval")

    def _order(self, store, word, id):
        self.engine_steps += 1
        self._db.load(store)
        try:
            if word == "recover":
                self._live.recover()
            elif id is None:
                getattr(self._live, word)(by="operator")
            elif word in _ORDERS[State.UNKNOWN]:
                self._live.resolve(id, word, "looked", by="operator")
            else:
                getattr(self._live, word)(id, "looked", by="operator")
        except OperatorError:
            return self._change(), False
        return self._change(), True

    def _change(self):
        moves = self._db.moves
        self.edges.update((entry.source, entry.trigger, entry.dest) for _, entry in moves)
        submitted = [self.ids.index(a.id) for a, entry in moves if entry.trigger in _SUBMITS]
        failed = [
            self.ids.index(action.id)
            for action, entry in moves
            if entry.dest is State.FAILED and entry.source in (State.SUBMITTED, State.UNKNOWN)
        ]
        return Change(self._db.save(), self._db.synced, tuple(submitted), tuple(failed))

    def _process(self, name):
        engine, id = self._jobs[name]
        request = Request(id, "send", TARGET, {"text": "Hello"})
        run, steps = engine._runner.start(request, engine._runner.binding(request))
        run.id = name
        return self.process_type(name, run, steps, self._keys)

    def _revive(self, worker):
        process, worker.process = worker.process, None
        if process is None:
            process = self._process(worker.name)
            process.catch_up(worker.log)
        return process

    def _merged(self, worker):
        if self._known is None:
            return worker
        return self._known.setdefault((worker.name, worker.key, bool(worker.log)), worker)


def describe_store(store):
    states = ", ".join(f"{id} {state}" for id, state in store.states.items())
    return states or "no action"


def describe(world, method, arguments):
    """A step as a line of a trace."""
    first, *rest = arguments
    match method.__name__:
        case "work":
            parts = []
            for n, event in zip(first, rest[0], strict=True):
                thread = " (lease keeper)" if event.thread else ""
                parts.append(f"{world.workers[n].name}{thread}: {event.subject} {event.verb}")
            return ", in one transaction with ".join(parts)
        case "crash":
            return f"{world.workers[first].name}: is killed"
        case "lose_power":
            if first is world.store:
                return "power is lost, and every commit survives"
            return f"power is lost, which leaves {describe_store(first)} [{_digest(first)}]"
        case "wait":
            what = "leases" if first == keys.PAST_LEASES_S else "leases and approvals"
            return f"time passes for {what}" + (", with every worker frozen" if rest[0] else "")
        case "set_clock_back":
            return "the clock is set back"
        case "order":
            return f"operator: {first} {rest[0] or ''}".strip()
    return f"a new worker runs {first}"


@lru_cache(maxsize=4096)
def _digest(store):
    return f"{zlib.crc32(repr(store.key).encode()):08x}"
