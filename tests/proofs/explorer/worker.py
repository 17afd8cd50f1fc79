"""One process that runs one request, and all that can happen to it at a yield.

A generator cannot be copied. So a `Worker` keeps the log of what its process was told, and a
process in the same state is made by telling a new one the same.
"""

import math
import pickle
from typing import NamedTuple

import attrs

from actlatch import NotSent, Observation, Refused, State
from actlatch.drivers import leases
from actlatch.model.errors import NoBytesLeft, StoreError
from actlatch.run.call import Answer, Call
from actlatch.run.instructions import Read, Sleep, Write
from actlatch.run.run import Run

from .database import InjectedFailure
from .promises import Violation

TARGET = "room"
RECEIPT = {"receipt": 1}

# A transaction's body may change the run, so the log holds these as each one left them.
_RUN_FIELDS = [
    name for name in Run.__slots__ if name not in ("setting", "binding", "request", "call", "lease")
]
CALLER, KEEPER, ADAPTER = 0, 1, None

# What is raised, and whether the transaction was committed by then. None: it never began.
STORE_FAULTS = {
    "finds the store locked": (InjectedFailure, None),
    "fails before its commit": (InjectedFailure, False),
    "fails after its commit": (InjectedFailure, True),
    "is cancelled": (KeyboardInterrupt, None),
    "is cancelled before its commit": (KeyboardInterrupt, False),
    "is cancelled after its commit": (KeyboardInterrupt, True),
}
_ERRORS = {
    "raises NotSent": NotSent,
    "cannot connect": NoBytesLeft,
    "raises Refused": Refused,
    "raises an error": ConnectionError,
    "is interrupted": KeyboardInterrupt,
}


class Adapter:
    """The methods that a run asks for. The search answers in their place."""

    def __init__(self, methods, inline):
        self.inline = inline
        for name in {"observe", "verify"} - set(methods):
            setattr(self, name, None)

    def submit(self, request, attempt):
        raise NotImplementedError

    def observe(self, request):
        raise NotImplementedError

    def verify(self, action):
        raise NotImplementedError


def guard(request):
    raise NotImplementedError


class Event(NamedTuple):
    """`thread` is the caller's, the lease keeper's or the adapter's."""

    thread: int | None
    subject: str
    verb: str
    is_fault: bool = False
    uses_store: bool = False


@attrs.define(eq=False)
class Worker:
    """A state of a process, with what can happen next. The calmest of `events` come first.

    `may_send` says that its call runs or may yet start, and `has_lease` that it keeps a lease.
    `private` has the events of one thread whose next step nobody else can see or change, if there
    is such a thread.
    """

    name: str
    key: object = None
    log: tuple = ()
    events: tuple = ()
    may_send: bool = False
    has_lease: bool = False
    suspended: bool = False
    private: tuple = ()
    process: object = None


class Process:
    """`facts` gathers what the promises need to hear of a step."""

    def __init__(self, name, run, steps, keys):
        self._keys = keys
        self.name, self.run, self.log, self.facts = name, run, (), []
        self.steps, self.need, self.call = steps, None, None
        self.queued = self.sent = self.suspended = self.cancelled = False
        self.objections = frozenset()
        self._resume()

    @property
    def running(self):
        return self.call is not None and self.call.is_running

    @property
    def lease(self):
        """The lease that the keeper has, if any."""
        lease = self.run.lease
        return lease if lease and lease.has_begun and not lease.is_over else None

    def worker(self):
        events = tuple(self._events())
        if not events:
            return Worker(self.name)
        position = self.need and (self._keys.of_steps(self.steps), _name(self.need))
        may_send = self._may_send()
        suspended = self.suspended and self.running
        flags = self._flags(), suspended
        key = position, self._keys.of_run(self.run), flags, self.objections
        thread = next((e.thread for e in events if self._is_private(e.thread)), -1)
        private = tuple(event for event in events if event.thread == thread)
        details = may_send, self.lease is not None, suspended, private
        return Worker(self.name, key, self.log, events, *details, self)

    def _flags(self):
        return self.queued, self.sent, self.cancelled

    def _may_send(self):
        return self.running or (self.queued and self._may_enter())

    def _may_enter(self):
        """Asked of a copy of the call, so that the engine's own rule gives the answer."""
        call = self.call
        twin = Call(call.function, call.argument, call.timeout_s, call.inline, call.submission)
        twin.deadline, twin._given_up = call.deadline, call._given_up
        return twin.enter()

    def _is_private(self, thread):
        if thread is ADAPTER:
            return self.queued and self.call._given_up
        if thread is KEEPER:
            return False
        if self.need is self.call:
            return not (self.queued or self.running)
        return isinstance(self.need, Call) and _name(self.need) != "verify"

    def _events(self):
        if self.queued:
            yield Event(None, "submit", "is entered" if self._may_enter() else "comes too late")
        elif self.running:
            yield from (Event(None, "submit", verb) for verb in self._adapter_verbs())
            if self.call.inline:
                yield Event(None, "submit", "is interrupted", True)
                yield Event(None, "submit", "marks", False, True)
        if self.need is not None:
            for verb, *flags in self._verbs(self.need):
                yield Event(CALLER, _name(self.need), verb, *flags)
        if self.lease and leases.has_news(self.lease):
            yield Event(KEEPER, "news", "is done", False, True)
            for verb in ("fails before its commit", "fails after its commit"):
                yield Event(KEEPER, "news", verb, True, True)
        if self.lease and leases.needs_renewal(self.lease):
            yield Event(KEEPER, "renewal", "is done", False, True)

    def _adapter_verbs(self):
        verbs = ["returns"] if self.sent else ["sends", "raises NotSent", "raises Refused"]
        return [*verbs, "raises an error"]

    def _verbs(self, need):
        if isinstance(need, Read | Write):
            yield "is done", False, True
            for verb, (_, committed) in STORE_FAULTS.items():
                if committed is None or isinstance(need, Write):
                    yield verb, True, committed is not None
        elif need is self.call:
            if not (self.queued or self.running):
                yield "is over", False
            elif not (need.inline and need.deadline < 0):
                yield "is overdue", False
            if not (need.inline and self.running):
                yield "is cancelled", True
        else:
            yield "finds nothing" if _name(need) == "verify" else "passes", False
            if _name(need) == "verify":
                yield "finds the effect", False
            yield from ((verb, True) for verb in ("raises", "hangs", "objects", "is cancelled"))

    def store_need(self, event):
        if event.thread is None:
            return Write(self.call.submission.mark("typed"), False)
        if event.subject == "renewal":
            return leases.renewal([self.lease])
        if event.subject == "news":
            return Write(self.lease.store_news, True)
        # The search plays the keeper, so the driver is not given the lease.
        return Write(*self.need[:2]) if isinstance(self.need, Write) else self.need

    def happen(self, event, answer=None):
        """`answer` is the store's, if the event used it."""
        stored = None
        if answer is not None:
            values = [getattr(self.run, name) for name in _RUN_FIELDS]
            stored = pickle.dumps(
                (answer, values, bool(self.run.lease and self.run.lease.has_begun))
            )
        self.log += ((event, stored),)
        self._apply(event, answer)

    def catch_up(self, log):
        for event, stored in log:
            answer = None
            if stored is not None:
                answer, values, has_begun = pickle.loads(stored)
                for name, value in zip(_RUN_FIELDS, values, strict=True):
                    setattr(self.run, name, value)
                if has_begun:
                    self.run.lease.has_begun = True
            self._apply(event, answer)
        self.log, self.facts = log, []

    def _apply(self, event, answer):
        thread, verb, need = event.thread, event.verb, self.need
        if verb in ("is suspended", "outlasts its deadline"):
            self.suspended |= verb == "is suspended"
            self.lease.call.deadline = -math.inf
        self._stop_the_clock()
        if event.subject in ("", "renewal"):
            return
        if thread is ADAPTER:
            self._in_adapter(verb)
        elif thread is KEEPER:
            # The body has done the same, but not in a process that is catching up.
            self.lease.describe()
            if answer.error is None:
                self.lease.note_stored(answer.value)
        elif answer is not None:
            self._resume(*answer)
        elif verb.startswith("is cancelled"):
            self._resume(error=KeyboardInterrupt())
        elif verb == "finds the store locked":
            self._resume(error=InjectedFailure("Locked."))
        elif verb == "is overdue":
            need.deadline = -math.inf
            self._stop_the_clock()
            if not need.inline:
                self._resume()
        else:
            if need is not self.call:
                self._answer(need, verb)
            self._resume()

    def _stop_the_clock(self):
        """Only the search moves time: a lease has all of its length left, or none."""
        if lease := self.lease:
            spent = lease.call.deadline < 0
            lease._ends = lease._ends_by_date = -math.inf if spent else math.inf

    def _in_adapter(self, verb):
        if self.queued:
            self.queued = False
            if not self.call.enter():
                return
            verb = "is entered"
            if self.objections:
                raise Violation("promise 6", f"submit was entered after {min(self.objections)}")
        elif verb == "sends":
            self.sent = True
        elif verb != "marks":
            self.cancelled |= verb == "is interrupted"
            self.call.end(Answer(RECEIPT) if verb == "returns" else Answer(error=_ERRORS[verb]()))
        self.facts.append(verb)

    def _answer(self, call, verb):
        name = _name(call)
        if name != "verify":
            objection = {f"{name} did not pass"}
            self.objections -= objection
            self.objections |= set() if verb == "passes" else objection
        call.enter()
        if verb == "raises":
            call.end(Answer(error=ValueError()))
        elif name == "observe" and verb != "hangs":
            call.end(Answer(Observation(target=TARGET, connected=verb == "passes")))
        elif verb != "hangs":
            call.end(Answer({"passes": True, "finds the effect": RECEIPT}.get(verb, False)))

    def _resume(self, value=None, error=None):
        if isinstance(error, InjectedFailure) and self.call is None:
            self.objections |= {"the store failed"}
        elif isinstance(error, KeyboardInterrupt):
            self.cancelled = True
        elif error is not None and not isinstance(error, InjectedFailure):
            raise Violation("error", f"a transaction raised {error!r}") from error
        steps, need = self.steps, None
        try:
            need = steps.send(value) if error is None else steps.throw(error)
            # Nothing happens in a sleep, so it counts as part of the step that follows.
            while isinstance(need, Sleep):
                need = steps.send(None)
        except StopIteration as end:
            need = None
            if end.value is not None:
                self._hear(end.value)
        except StoreError as failure:
            if "sent nothing" in str(failure) and self.call and self.call.entered:
                raise Violation("false released", "a StoreError says nothing was sent") from None
        except KeyboardInterrupt:
            if not self.cancelled:
                raise
            if self.run.cancelled_as is not None:
                self._hear(self.run.cancelled_as)
        self.need = need
        if isinstance(need, Call):
            if self.run.setting.mode == "dry-run" and need.function is not guard:
                raise Violation("promise 3", f"a dry run called {_name(need)}")
            if need.submission:
                if self.call is not None:
                    raise Violation("promise 1", "one run called submit twice")
                self.call, self.queued = need, True

    def _hear(self, outcome):
        if outcome.state in (State.CLAIMED, State.RECHECKED, State.SUBMITTED):
            raise Violation("no answer", f"the caller heard {outcome.state}")
        unsent = outcome.state in (State.RELEASED, State.DENIED, State.HELD, State.PREVIEWED)
        answer = self.call and self.call.answer
        proof = answer and isinstance(answer.error, NotSent)
        if unsent and self.call and self.call.entered and not proof:
            raise Violation("false released", f"a caller that may have sent heard {outcome.state}")
        if outcome.state is State.CONFIRMED:
            self.facts.append("hears confirmed")
        if outcome.invocations:
            self.facts.append("hears of its call")


def _name(need):
    if isinstance(need, Call):
        return need.function.__name__
    if isinstance(need, Read | Write):
        body = getattr(need.body, "func", need.body).__name__
        return type(need).__name__.lower() + ("" if body == "<lambda>" else f" {body}")
    return type(need).__name__.lower()
