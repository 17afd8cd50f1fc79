"""One id stands for one request, and is sent at most once."""

import contextvars
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from actlatch import NotSent, OutcomeError, Refused, Request, State, current_attempt
from support import post, raising, request, triggers


def test_a_second_run_replays_the_result_whatever_the_guards_now_say(world, run):
    first = run(world.engine(), request())
    strict = world.engine("targets = []")
    strict.pause()
    second = run(strict, request())
    assert (first.replayed, first.invocations, first.unwrap()) == (False, 1, {"status": 200})
    assert (second.replayed, second.invocations, second.unwrap()) == (True, 0, {"status": 200})
    assert world.arrived == {"a-1": 1}
    assert [(row.run_id, row.replayed, row.side_effects) for row in strict.ledger()] == [
        (first.run_id, False, "confirmed"),
        (second.run_id, True, "none"),
    ]


def test_key_order_and_the_spelling_of_a_number_do_not_count(world, run):
    engine = world.engine()
    run(engine, request(a=1, b={"x": 2.0, "y": (3,)}))
    assert run(engine, request(b={"y": [3], "x": 2}, a=1.0)).replayed


@pytest.mark.parametrize(
    "other",
    [
        request(items=[2, 1], text="\u00e9"),
        request(items=[True, 2], text="\u00e9"),
        request(items=[1, 2], text="e\u0301"),
        request(items=[1, 2], text="\u00e9", target="other-room"),
        request(items=[1, 2], text="\u00e9", operation="other"),
    ],
)
@pytest.mark.parametrize(("fault", "state"), [(None, "confirmed"), (NotSent(), "released")])
def test_the_same_id_with_other_content_is_a_conflict(world, run, other, fault, state):
    first = request(items=[1, 2], text="\u00e9")
    run(world.engine(adapter=world.poster(before=fault and raising(fault))), first)
    engine = world.engine()
    before = engine.show("a-1")
    outcome = run(engine, other)
    assert (outcome.state, outcome.reason) == (State.DENIED, "id_conflict")
    assert (outcome.stored_state, outcome.result) == (state, None)
    assert f"which is {state}" in outcome.message
    assert engine.show("a-1") == before
    run(engine, first)
    assert world.arrived == {"a-1": 1}


def test_not_sent_releases_and_the_next_attempt_has_the_same_key(world, run):
    keys = []

    def before(_request, attempt):
        keys.append(attempt.key)
        if len(keys) == 1:
            raise NotSent("no_route")

    engine = world.engine(adapter=world.poster(before))
    outcome = run(engine, request())
    assert (outcome.state, outcome.reason, outcome.code) == ("released", "not_sent", "no_route")
    assert world.arrived == {}
    assert run(engine, request()).state is State.CONFIRMED
    run(engine, request("a-2"))
    assert keys[0] == keys[1] == engine.show("a-1").key != keys[2]
    assert world.arrived == {"a-1": 1, "a-2": 1}


def test_a_refusal_is_final_until_an_operator_reopens_it(world, run):
    outcome = run(world.engine(adapter=world.poster(raising(Refused("spam")))), request())
    assert (outcome.state, outcome.reason, outcome.code) == (State.FAILED, "refused", "spam")
    engine = world.engine()
    assert (run(engine, request()).state, world.arrived) == (State.FAILED, {})
    engine.reopen("a-1", "filter fixed", by="on-call")
    assert (run(engine, request()).state, world.arrived) == (State.CONFIRMED, {"a-1": 1})
    (entry,) = (e for e in engine.show("a-1").history if e.trigger == "reopen")
    assert (entry.by, entry.note) == ("on-call", "filter fixed")


def test_racing_threads_send_once_and_all_hear_the_answer(world, run):
    engine, start = world.engine(), threading.Barrier(8)

    def race(_n):
        start.wait()
        return run(engine, request())

    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(race, range(8)))
    assert world.arrived == {"a-1": 1}
    assert {outcome.state for outcome in outcomes} == {State.CONFIRMED}
    assert sum(outcome.invocations for outcome in outcomes) == 1


def test_an_action_cannot_run_itself_but_can_run_another(world, run):
    inner = {}

    def before(outer, _attempt):
        if outer.id == "a-1":
            inner.update({id: engine.run(request(id)) for id in ("a-1", "a-2")})

    engine = world.engine(adapter=world.poster(before))
    assert run(engine, request()).state is State.CONFIRMED
    assert (inner["a-1"].reason, inner["a-2"].state) == ("reentrant_call", State.CONFIRMED)
    assert world.arrived == {"a-1": 1, "a-2": 1}


@pytest.mark.parametrize("fault", [NotSent(), Refused()])
def test_unwrapping_an_inner_outcome_cannot_settle_the_outer_action(world, run, fault):
    inner = world.engine(adapter=world.poster(raising(fault)))
    outer = world.engine(adapter=world.poster(after=lambda *_: inner.run(request("b")).unwrap()))
    assert run(outer, request()).state is State.UNKNOWN


def test_an_outcome_has_no_truth_value_and_unwraps_only_when_confirmed(world, run):
    outcome = run(world.engine(mode="dry-run"), request())
    with pytest.raises(TypeError, match="neither true nor false"):
        bool(outcome)
    with pytest.raises(OutcomeError, match="a-1 is previewed") as raised:
        outcome.unwrap()
    assert raised.value.outcome is outcome


def test_context_variables_and_the_attempt_reach_the_adapter(world, run):
    tenant, seen = contextvars.ContextVar("tenant"), []
    tenant.set("acme")
    adapter = world.poster(
        lambda _r, attempt: seen.append((tenant.get(), current_attempt() is attempt))
    )
    run(world.engine(adapter=adapter), request())
    assert seen == [("acme", True)]


def test_an_inline_adapter_stays_on_the_callers_thread(world, run):
    threads = []
    for id, inline in (("a", True), ("b", False)):
        adapter = world.poster(lambda *_: threads.append(threading.get_ident()), inline=inline)
        run(world.engine(adapter=adapter), request(id))
    assert [thread == threading.get_ident() for thread in threads] == [True, False]


@pytest.mark.parametrize("inline", [False, True])
def test_an_awaitable_that_submit_returns_is_awaited(world, run, inline):
    async def submit(request, _attempt):
        return post(world.receiver.url, request.id)

    for id, method in (("a", submit), ("b", lambda r, attempt: submit(r, attempt))):
        adapter = world.poster(submit=method, inline=inline)
        assert run(world.engine(adapter=adapter), request(id)).unwrap() == 200
    assert world.arrived == {"a": 1, "b": 1}


@pytest.mark.parametrize(
    "unfinished", [lambda: (n for n in [1]), lambda: map(print, [1]), lambda: [Future()]]
)
def test_unfinished_work_is_never_a_result(world, run, unfinished):
    adapter = world.poster(submit=lambda _request, _attempt: unfinished())
    assert run(world.engine(adapter=adapter), request()).state is State.UNKNOWN


def test_a_future_that_submit_returns_is_waited_for(world, run):
    with ThreadPoolExecutor(1) as pool:
        adapter = world.poster(submit=lambda r, _: pool.submit(post, world.receiver.url, r.id))
        assert run(world.engine(adapter=adapter), request()).unwrap() == 200


def test_a_returned_outcome_confirms_only_if_it_is_confirmed(world, run):
    inner = world.engine('targets = ["team-room"]')
    adapter = world.poster(submit=lambda r, _: inner.run(request(f"in-{r.id}", r.target)))
    outer = world.engine(adapter=adapter)
    assert run(outer, request("a", "elsewhere")).state is State.UNKNOWN
    assert run(outer, request("b")).unwrap() == {"status": 200}


def test_an_absurd_retry_time_still_releases(world, run):
    fault = NotSent(retry_at=datetime.max.replace(tzinfo=UTC))
    outcome = run(world.engine(adapter=world.poster(raising(fault))), request())
    assert (outcome.state, outcome.retry_at) == (State.RELEASED, None)


@pytest.mark.parametrize("result", [object(), float("inf"), {1, 2}])
def test_a_result_that_is_not_json_still_confirms(world, run, result):
    engine = world.engine(adapter=world.poster(submit=lambda _request, _attempt: result))
    assert run(engine, request()).unwrap() is result
    again = run(engine, request())
    assert again.unwrap() is None
    assert "result is not JSON" in again.message


def test_keep_result_false_drops_the_result_from_the_store(world, run):
    engine = world.engine('targets = ["*"]\nkeep_result = false')
    assert [run(engine, request()).unwrap() for _ in range(2)] == [{"status": 200}, None]


def test_a_request_keeps_its_own_frozen_copy_of_the_payload(world, run):
    payload = {"items": [1]}
    made = Request("a-1", "notify", "room", payload)
    payload["items"].append(2)
    assert made.payload == {"items": [1]}
    outcome = run(world.engine(adapter=world.poster(lambda r, _: r.payload["items"].clear())), made)
    assert (outcome.code.split()[0], made.payload) == ("TypeError", {"items": [1]})


def test_a_plain_run_passes_through_each_state(world, run):
    engine = world.engine()
    run(engine, request())
    assert triggers(engine.show("a-1")) == ["claim", "recheck", "submit", "confirm"]
    assert engine.audit() == []


def test_a_conflict_names_the_usual_cause_and_does_not_advise_a_new_id(world):
    engine = world.engine()
    engine.run(request(amount="12.50"))
    message = engine.run(request(amount="12.5")).message
    assert "a sheet that was saved again, or an edited text" in message
    assert "under a new id it could be sent twice" in message
    assert (engine.run(request(amount="12.50")).replayed, world.arrived) == (True, {"a-1": 1})
