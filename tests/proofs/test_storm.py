"""The storm of docs/examples/storm.py: lost requests, lost replies, 503s and SIGKILLs."""

import runpy
from pathlib import Path

import pytest

from actlatch import Engine, Policy
from support.sizes import size

STORM = runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/storm.py"))
ROWS, KILLS = size((600, 4), (10_000, 100))

pytestmark = pytest.mark.long


@pytest.mark.parametrize("way", STORM["KEYS"])
def test_in_a_storm_every_row_is_confirmed_with_one_effect_and_no_operator(way, tmp_path, figures):
    result = STORM["storm"](way, ROWS, KILLS, tmp_path)
    with Engine(Policy.load(tmp_path / "actlatch.toml")) as engine:
        moves = [move for each in engine.list() for move in engine.show(each.id).history]
        assert engine.audit() == []
    doubts = sum(move.trigger == "doubt" for move in moves)
    figures(f"storm with {way}: {result}, after {doubts:,} unknowns")
    assert result == (KILLS, ROWS, ROWS, 0, 0)
    assert (doubts > ROWS // 10, {move.by for move in moves}) == (True, {None})


def test_in_a_storm_a_plain_retry_loop_sends_rows_twice(tmp_path, figures):
    result = STORM["storm"](STORM["CONTROL"], ROWS, KILLS, tmp_path)
    figures(f"storm with a plain retry loop: {result}")
    assert result.duplicated > ROWS // 20
