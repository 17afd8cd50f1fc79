"""`stop_on_unknown` finds the doubt about a recipient, and reads no other."""

import pytest

from actlatch import State
from actlatch.store import actions
from support import World, raising, request

RULES = 'targets = ["*"]\nstop_on_unknown = true'


def leave_unknown(world, requests, **attributes):
    adapter = world.poster(raising(OSError()), **attributes)
    outcomes = world.engine(adapter=adapter).run_many(requests, 32)
    assert {outcome.state for outcome in outcomes} == {State.UNKNOWN}


def test_doubt_about_one_of_several_recipients_stops_an_action_for_that_one(world):
    leave_unknown(world, [request("mail", "ann")], targets=lambda _request: ["ann", "bo"])
    engine = world.engine(RULES)
    assert engine.run(request("to-bo", "bo")).reason == "target_in_doubt"
    assert engine.run(request("to-cy", "cy")).state is State.CONFIRMED
    assert world.arrived == {"to-cy": 1}


@pytest.mark.slow
def test_a_run_does_no_more_work_beside_many_unknowns_for_other_targets(
    tmp_path, actlatch_receiver, monkeypatch
):
    world = World(tmp_path, actlatch_receiver)
    engine, steps = world.engine(RULES), []
    engine._store._db.set_progress_handler(lambda: steps.append(None), 1)
    loaded = []
    monkeypatch.setattr(
        actions, "checked", lambda *row, check=actions.checked: loaded.append(None) or check(*row)
    )

    def work_of(id):
        before = len(steps), len(loaded)
        assert engine.run(request(id, id)).state is State.CONFIRMED
        return len(steps) - before[0], len(loaded) - before[1]

    work_of("first")
    alone = work_of("alone")
    leave_unknown(world, [request(f"u-{n}", f"room-{n}") for n in range(300)])
    crowded = work_of("crowded")
    assert (crowded[0] < 1.2 * alone[0], crowded[1]) == (True, alone[1])
    assert engine.run(request("again", "room-7")).reason == "target_in_doubt"
    world.close()
