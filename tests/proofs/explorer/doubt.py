"""Workers that send again or ask, against a `Destination`. Only its effects judge the promises.

The two keys vouch that no sender stalls beyond their margin, and that the clock is right. Here:

- A call sends nothing after its process was frozen past its lease, and a resend sends nothing after
  time has passed. Either may have sent before, and may answer at any time. A first call whose lease
  is kept may send however late.
- A clock that is set back goes behind every stored time, and never catches up.
"""

from actlatch import NotSent, State
from actlatch.run.call import Answer

from . import keys, promises
from .destination import KEYLESS, OTHER, USUAL
from .promises import Violation
from .worker import CALLER, Adapter, Process
from .world import FREE, WAIT, Model

SET_BACK_S = 86_400.0

_REACH_THE_DESTINATION = ("sends", "raises NotSent", "raises Refused", "raises an error")
_NOT_THERE = "says not there"


class OtherAdapter(Adapter):
    """Its name is its route."""


class DoubtProcess(Process):
    """`is_resend` says how its call was submitted, and `is_cut_off` that it can send no more."""

    is_resend = is_cut_off = False

    def _flags(self):
        may_send = self._may_send()
        return *super()._flags(), may_send, may_send and self.is_resend

    def _may_send(self):
        return super()._may_send() and not (self.sent or self.is_cut_off)

    def _adapter_verbs(self):
        verbs = super()._adapter_verbs()
        if self.sent:
            return verbs
        return [verb for verb in (*verbs, "cannot connect") if verb != "sends" or self._may_send()]

    def _verbs(self, need):
        for verb, *flags in super()._verbs(need):
            yield verb, *flags
            if verb == "finds the effect":
                yield _NOT_THERE, False

    def _apply(self, event, answer):
        if event.thread == CALLER and self.call is None:
            self.is_resend = event.subject == "write resend"
        stalls = event.verb == "outlasts its deadline" and self.is_resend
        self.is_cut_off |= self.running and (stalls or event.verb == "is suspended")
        super()._apply(event, answer)

    def _answer(self, call, verb):
        if verb != _NOT_THERE:
            return super()._answer(call, verb)
        call.enter()
        return call.end(Answer(error=NotSent()))

    def _hear(self, outcome):
        super()._hear(outcome)
        if self.call is not None and outcome.state in (State.RELEASED, State.FAILED):
            self.facts.append(f"hears {outcome.state}")


class DoubtModel(Model):
    process_type = DoubtProcess

    def __init__(self, scenario, merge=True):
        self._destination = scenario.destination
        self._routes = dict(zip("ABC", scenario.destination.routes, strict=False))
        super().__init__(scenario, merge)

    def _route(self, name):
        return self._routes.get(name, USUAL)

    def _engine_of(self, name):
        route, scenario = self._route(name), self.scenario
        if route == USUAL:
            return self._live
        adapter = (OtherAdapter if route == OTHER else Adapter)(scenario.methods, scenario.inline)
        adapter.carries_key = route != KEYLESS
        return self._engine("live", adapter)

    def needed_choices(self, world, budget):
        return [step for step in super().needed_choices(world, budget) if self._is_on(world, *step)]

    def choices(self, world, budget):
        yield from (step for step in super().choices(world, budget) if self._is_on(world, *step))
        if self._destination.clock_back and world.store.states and world.store.now >= keys.START:
            yield FREE, self.set_clock_back, (SET_BACK_S,)

    def _is_on(self, world, _cost, method, arguments):
        """Whether the scenario has this step, and the destination could give this answer."""
        if method != self.work:
            # An operator's `failed` is no claim about the destination.
            return arguments[0] not in ("failed", *self._destination.leave_out)
        destination, worker = self._destination, world.workers[arguments[0][0]]
        verb, route = arguments[1][0].verb, self._route(worker.name)
        if verb in destination.leave_out:
            return False
        if verb == "finds the effect":
            return destination.may_find(self.truth(world, worker), route)
        if verb == _NOT_THERE:
            return destination.may_miss(self.truth(world, worker), route, _true_time(world))
        return bool(worker.log) or sum(bool(w.log) for w in world.workers) < destination.at_once

    def _waits(self, world):
        if world.store.states:
            yield WAIT, self.wait, (keys.PAST_LEASES_S, False)
            if any(worker.has_lease for worker in world.workers):
                yield WAIT, self.wait, (keys.PAST_LEASES_S, True)

    def set_clock_back(self, world, seconds):
        unsynced = frozenset(self.later(store, -seconds) for store in world.unsynced)
        return world._replace(store=self.later(world.store, -seconds), unsynced=unsynced)

    def work(self, world, places, events):
        worker, verb = world.workers[places[0]], events[0].verb
        if events[0].subject == "submit" and verb in _REACH_THE_DESTINATION:
            truths, n = list(world.truths), self._id_of[worker.name]
            route, now = self._route(worker.name), _true_time(world)
            truths[n] = self._destination.receive(truths[n], route, now, verb == "sends")
            world = world._replace(truths=tuple(truths))
        return super().work(world, places, events)

    def _after_fact(self, truth, fact, on_disk):
        if fact in ("hears released", "hears failed") and truth.effects:
            raise Violation(f"false {fact.split()[1]}", f"a caller {fact} of what was sent")
        return promises.after_fact(truth, fact, on_disk) if fact.startswith("hears") else truth

    def check(self, world):
        for id, truth in zip(self.ids, world.truths, strict=True):
            state = world.store.states.get(id)
            if state in (State.RELEASED, State.FAILED) and truth.effects:
                raise Violation(f"false {state}", f"the store says {state} of what was sent")
        super().check(world)


def _true_time(world):
    now = world.store.now
    return now if now >= keys.START else now + SET_BACK_S
