"""The scripted destination. It counts effects, and keeps the word that the policy gives for it."""

import copy
from collections import Counter

from actlatch.explore.samples.sampler import Sampler
from actlatch.explore.scenario import Reply
from actlatch.model.adapter import Observation
from actlatch.model.errors import InDoubt, NotSent, Refused
from actlatch.model.request import Request
from actlatch.model.states import Reason
from actlatch.run.call import Answer

_RECEIPT = {"receipt": "scripted"}
_ERRORS = {
    Reply.REFUSES: Refused,
    Reply.UNREACHABLE: NotSent,
    Reply.LOSES_REPLY: InDoubt,
    Reply.LOSES_REQUEST: InDoubt,
}


class ScriptedAdapter:
    """What the engine binds. The sandbox answers each call itself, so no method is ever entered."""

    def __init__(self, sampler: Sampler) -> None:
        self.targets, self.carries_key = sampler.targets, sampler.carries_key

    def submit(self, request: object, attempt: object) -> None:
        raise RuntimeError("A scripted adapter was entered.")

    def read(self, request: object) -> None:
        raise RuntimeError("A scripted adapter was entered.")

    def observe(self, request: object) -> None:
        raise RuntimeError("A scripted adapter was entered.")

    def verify(self, action: object) -> None:
        raise RuntimeError("A scripted adapter was entered.")


class Destination:
    def __init__(self) -> None:
        self.effects: Counter[str] = Counter()
        self._first_seen: dict[str, float] = {}

    def copy(self) -> "Destination":
        twin = copy.copy(self)
        twin.effects, twin._first_seen = self.effects.copy(), {**self._first_seen}  # noqa: SLF001
        return twin

    def take(self, id: str, key: str, at: float, remembers_s: float, reply: Reply) -> Answer:
        """A call that began `at`. A repeat of a key is dropped for `remembers_s`, and no longer."""
        is_repeat = key in self._first_seen and at < self._first_seen[key] + remembers_s
        if reply in (Reply.CONFIRMS, Reply.LOSES_REPLY) and not is_repeat:
            self.effects[id] += 1
            self._first_seen[key] = at
        return answer(reply)

    def look_for(self, id: str) -> Answer:
        return answer(Reply.CONFIRMS if self.effects[id] else Reply.UNREACHABLE)


def answer(reply: Reply) -> Answer:
    return Answer(_RECEIPT) if reply is Reply.CONFIRMS else Answer(error=_ERRORS[reply]())


def observation(request: Request, fault: Reason | None) -> Observation:
    return Observation(
        connected=fault is not Reason.DISCONNECTED,
        certain=fault is not Reason.IDENTITY_UNCERTAIN,
        target=f"not {request.target}" if fault is Reason.TARGET_MISMATCH else request.target,
        draft=fault is Reason.DRAFT_PRESENT,
    )
