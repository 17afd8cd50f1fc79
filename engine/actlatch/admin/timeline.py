"""Runs over time, in periods of a round length."""

from collections import Counter
from typing import NamedTuple

from actlatch.model.states import State
from actlatch.model.text import duration, utc
from actlatch.store import summaries
from actlatch.store.base import Transaction

# From the bottom of a bar to its top. A replay sent nothing, whatever state it reported.
OUTCOMES = (
    State.CONFIRMED,
    "replayed",
    "allowed",
    State.PREVIEWED,
    State.DENIED,
    State.RELEASED,
    "unfinished",
    State.HELD,
    State.FAILED,
    State.UNKNOWN,
)
_MOST_PERIODS = 48
_FEWEST_PERIODS = 12
_DAY = 86400
_LENGTHS_S = (60, 300, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600, _DAY, 2 * _DAY, 7 * _DAY)


class Period(NamedTuple):
    start: str
    counts: Counter[str]


class Timeline(NamedTuple):
    """`scale` is the round number at the top of the axis."""

    length: str
    periods: list[Period]
    totals: dict[str, int]
    scale: int


def timeline(tx: Transaction, space: str, first: float, last: float, after: int = 0) -> Timeline:
    fitting = (s for s in _LENGTHS_S if last // s - first // s < _MOST_PERIODS)
    length = next(fitting, 7 * _DAY * int((last - first) / (7 * _DAY * (_MOST_PERIODS - 2)) + 1))
    newest = int(last // length)
    starts = [
        float(n * length)
        for n in range(min(int(first // length), newest - _FEWEST_PERIODS + 1), newest + 1)
    ]
    form = "%Y-%m-%d" if length >= _DAY else "%Y-%m-%d %H:%M"
    periods = [Period(utc(start).strftime(form), Counter()) for start in starts]
    ends = [start + length for start in starts]
    for n, state, replayed, count in summaries.runs_by_period(tx, space, ends, after):
        periods[n].counts["replayed" if replayed else _outcome(state)] += count
    totals = sum((period.counts for period in periods), Counter())
    tallest = max(period.counts.total() for period in periods)
    unit = 10 ** (len(str(tallest)) - 1)
    return Timeline(
        length=duration(length),
        periods=periods,
        totals={outcome: totals[outcome] for outcome in OUTCOMES if totals[outcome]},
        scale=-(-tallest // unit) * unit,
    )


def _outcome(state: str) -> str:
    # Only a tool call that the hook let pass stays `requested` in the ledger.
    if state == State.REQUESTED:
        return "allowed"
    return state if state in OUTCOMES else "unfinished"
