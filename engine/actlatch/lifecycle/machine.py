"""The table as a `transitions` machine.

There is one machine and it holds no model, so threads share it and it keeps no action alive.
Guards are judged beforehand and its conditions read their verdicts, because `transitions` stops
at the first false condition and an outcome lists them all.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache

from transitions import Machine
from transitions import State as MachineState

from actlatch.lifecycle.table import TABLE, Row
from actlatch.model.states import STATES, Mode, State, Verdict

_NO_OBJECTION = frozenset({Verdict.PASSED, Verdict.SKIPPED})


class _Model:
    __slots__ = ("state",)

    def __init__(self, state: str) -> None:
        self.state = state


Condition = Callable[[Mapping[str, Verdict], Mode | None, str | None], bool]


def _conditions(row: Row) -> list[Condition]:
    """The row's conditions. A guard with no verdict meets none, so forgetting one is safe."""
    conditions: list[Condition] = []
    if row.modes != tuple(Mode):
        conditions.append(lambda _verdicts, mode, _word: mode in row.modes)
    if row.word:
        conditions.append(lambda _verdicts, _mode, word: word == row.word)
    if row.guards:
        conditions.append(
            lambda verdicts, _mode, _word: _NO_OBJECTION.issuperset(map(verdicts.get, row.guards))
        )
    if row.any_of:
        conditions.append(
            lambda verdicts, _mode, _word: Verdict.PASSED in map(verdicts.get, row.any_of)
        )
    if row.unless:
        conditions.append(
            lambda verdicts, _mode, _word: all(
                verdicts.get(guard) is Verdict.FAILED for guard in row.unless
            )
        )
    return conditions


class _QuietState(MachineState):
    """No state has callbacks, and the library would log each entry to the host's log at INFO."""

    def enter(self, event_data: object) -> None:
        pass

    def exit(self, event_data: object) -> None:
        pass


def _build() -> Machine:
    machine = Machine(
        model=None,
        states=[_QuietState(name) for name in STATES],
        initial=State.REQUESTED.value,
        auto_transitions=False,
        name="actlatch",
    )
    for row in TABLE:
        for source in row.sources:
            machine.add_transition(row.trigger, source.value, row.dest.value, [*_conditions(row)])
    return machine


MACHINE = _build()


def fire(
    state: State,
    trigger: str,
    verdicts: Mapping[str, Verdict],
    mode: Mode | None = None,
    word: str | None = None,
) -> State | None:
    """The state that `trigger` leads to, or None if the table or a guard forbids the move."""
    event = MACHINE.events[trigger]
    if state not in event.transitions:
        return None
    model = _Model(state.value)
    return STATES[model.state] if event.trigger(model, verdicts, mode, word) else None


def decide(verdicts: Mapping[str, Verdict], mode: Mode) -> str:
    """The trigger that takes a judged request out of `requested`."""
    for trigger in ("claim", "hold", "preview"):
        if fire(State.REQUESTED, trigger, verdicts, mode):
            return trigger
    return "deny"


# `fire_again` and `decide_again` are `fire` and `decide` with a cache. The answer depends only on
# the arguments, and working it out takes a fifth of a run's time.


def fire_again(
    state: State, trigger: str, verdicts: Mapping[str, Verdict], mode: Mode | None, word: str | None
) -> State | None:
    return _fired(state, trigger, (*verdicts,), (*verdicts.values(),), mode, word)


def decide_again(verdicts: Mapping[str, Verdict], mode: Mode) -> str:
    return _decided((*verdicts,), (*verdicts.values(),), mode)


@lru_cache(maxsize=4096)
def _fired(
    state: State,
    trigger: str,
    guards: tuple[str, ...],
    verdicts: tuple[Verdict, ...],
    mode: Mode | None,
    word: str | None,
) -> State | None:
    return fire(state, trigger, dict(zip(guards, verdicts, strict=True)), mode, word)


@lru_cache(maxsize=1024)
def _decided(guards: tuple[str, ...], verdicts: tuple[Verdict, ...], mode: Mode) -> str:
    return decide(dict(zip(guards, verdicts, strict=True)), mode)
