"""`requires` and `mock_result`: the steps of a job go in order, and a job can be rehearsed."""

import threading
from datetime import timedelta

import pytest

from actlatch import MockAdapter, NotSent, Policy, PolicyError, Refused
from actlatch.explore.comparison.changes import compare
from support import ANY_TARGET, policy_text, raising, request, scripted

REQUIRES = 'requires = [{ operation = "charge", id = "charge:{payload.order}" }]'


def rules(notify="", charge="", requires=REQUIRES):
    return f"{ANY_TARGET}\n{requires}\n{notify}\n[operations.charge]\n{ANY_TARGET}\n{charge}"


def job(world, charging=None, text=None, **options):
    adapters = {"notify": world.poster(), "charge": charging or world.poster()}
    return world.engine(text or rules(), adapters=adapters, **options)


def charge(order=1):
    return request(f"charge:{order}", "bank", "charge")


def receipt(order=1, id="receipt"):
    return request(id, f"reader of {id}", order=order)


def test_a_step_is_denied_until_the_one_before_it_is_confirmed(world, run):
    engine = job(world)
    run(engine, charge(2))
    early = run(engine, receipt())
    assert (early.state, early.reason, early.retry_at) == ("denied", "requirement_unmet", None)
    assert "requires a confirmed charge, and charge:1 has not been sent" in early.for_model()
    assert (engine.ledger()[-1].guards["steps_done"], world.arrived) == ("failed", {"charge:2": 1})
    run(engine, charge())
    assert (run(engine, receipt(1.0)).state, world.arrived["receipt"]) == ("confirmed", 1)


@pytest.mark.parametrize(
    ("error", "state"), [(OSError(), "unknown"), (Refused(), "failed"), (NotSent(), "released")]
)
def test_a_step_in_any_other_state_does_not_count_and_is_named(world, error, state):
    engine = job(world, world.poster(raising(error)))
    engine.run(charge())
    assert engine.run(receipt()).message.endswith(f"charge:1 is {state}.")
    assert job(world, mode="dry-run").run(receipt()).reason == "requirement_unmet"
    assert world.arrived == {}


def test_each_required_step_must_be_of_its_operation_and_of_the_same_space(world):
    both = REQUIRES.replace("}]", '}, { operation = "charge", id = "fee:{target}" }]')
    job(world, mode="mock").run(charge())
    world.engine().run(request("charge:2"))
    engine = job(world, text=rules(requires=both))
    assert "charge:1 has not been sent" in engine.run(receipt(1)).message
    assert "is the id of another operation, notify" in engine.run(receipt(2)).message
    engine.run(charge())
    assert "fee:reader of receipt has not" in engine.run(receipt()).message
    assert "receipt" not in world.arrived
    engine.run(request("fee:reader of receipt", "bank", "charge"))
    assert (engine.run(receipt()).state, world.arrived["receipt"]) == ("confirmed", 1)


def test_a_pruned_step_still_counts(world):
    engine = job(world)
    engine.run(charge())
    world.clock.advance(100 * 86400)
    assert engine.prune(timedelta(days=90)).actions == 1
    assert engine.run(receipt()).state == "confirmed"


def test_a_payload_that_gives_no_id_is_invalid_and_is_not_quoted(world):
    engine = job(world)
    for order in (None, "", True, ["hidden"], "hidden\0", "hidden ", "hidden" * 200):
        outcome = engine.run(receipt(order))
        assert (outcome.reason, "hidden" in outcome.message) == ("invalid_input", False)
    assert "the payload lacks order" in engine.run(request()).message


def test_a_dry_run_previews_a_whole_job_and_unlocks_nothing(world):
    dry = job(world, mode="dry-run")
    assert dry.run(receipt()).reason == "requirement_unmet"
    first, second = dry.run_many([charge(), receipt()], 4)
    assert (first.state, second.state, second.guards["steps_done"]) == (
        *["previewed"] * 2,
        "skipped",
    )
    assert "It requires charge:1, which so far is only previewed." in second.message
    assert dry.run(receipt(2)).reason == "requirement_unmet"
    for mode in ("mock", "live"):
        assert job(world, mode=mode).run(receipt()).reason == "requirement_unmet"
    assert world.arrived == {}


def test_in_a_batch_steps_wait_for_the_one_they_require_and_not_for_each_other(world):
    other_is_in, together = threading.Event(), threading.Barrier(2, timeout=60)

    def slow_first_charge(request, _attempt):
        assert other_is_in.wait(60) if request.id == "charge:1" else not other_is_in.set()

    adapters = {
        "charge": world.poster(slow_first_charge),
        "notify": world.poster(lambda *_: together.wait()),
    }
    engine = world.engine(rules(), adapters=adapters)
    last = request("charge:2", "other bank", "charge")
    outcomes = engine.run_many([charge(), receipt(id="a"), receipt(id="b"), last], 3)
    assert [outcome.state for outcome in outcomes] == ["confirmed"] * 4


def test_a_requirement_added_later_stops_an_approved_action_and_a_resend(world):
    keys = 'idempotent_for = "1h"\napproval = { field = "order", over = 1 }'
    lossy = world.poster(after=scripted(OSError()))
    before = world.engine(rules(keys, requires=""), lossy)
    assert [before.run(receipt(n, f"r{n}")).state for n in (1, 2)] == ["unknown", "held"]
    before.approve("r2")
    engine = job(world, text=rules(keys))
    assert "not sent again: it requires a confirmed" in engine.run(receipt(1, "r1")).message
    assert [outcome.reason for outcome in engine.run_approved()] == ["requirement_unmet"]
    assert (engine.run(receipt(3, "r3")).state, world.arrived) == ("denied", {"r1": 1})
    engine.run_many([charge(1), charge(2), receipt(1, "r1")])
    engine.run_approved()
    assert (world.arrived["r1"], world.arrived["r2"]) == (2, 1)


def test_decorated_functions_wait_for_each_other_and_are_rehearsed_with_mock_result(world):
    result = 'mock_result = { id = "ch_{payload.order}", to = ["{target}", 1], raw = "{x}" }'
    engine = world.engine(rules(charge=result), adapters={}, mode="mock")
    take = engine.action("charge", id="charge:{order}", target="bank")(lambda order: 1 / 0)
    tell = engine.action("notify", id="receipt:{order}", target="ann")(lambda order: 1 / 0)
    assert tell(7).reason == "requirement_unmet"
    assert take(7).result == take(7).result == {"id": "ch_7", "to": ["bank", 1], "raw": "{x}"}
    assert tell(7).unwrap() == {"mock": True}


def test_mock_result_answers_reads_yields_to_a_mocks_own_and_is_never_live(world):
    text = f'{ANY_TARGET}\nkind = "read"\nmock_result = []'
    assert world.engine(text, adapters={}, mode="mock").run(request()).result == []
    assert world.engine(text, MockAdapter(), mode="mock").run(request()).result == []
    assert world.engine(text, MockAdapter(result=5), mode="mock").run(request()).result == 5
    assert world.engine(f"{ANY_TARGET}\nmock_result = 1").run(request()).result == {"status": 200}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (rules().replace('= "charge",', '= "chrage",'), "is not an operation.*mean charge"),
        (rules(charge='kind = "read"'), r"requires\[0\].operation is a read"),
        (rules('kind = "read"'), "requires applies to actions"),
        (rules().replace("payload.order", "order"), r"requires\[0\].id has a brace"),
        (rules().replace("order}", "order"), "has a brace"),
        (rules().replace("charge:{payload.order}", "{id}"), "would wait for itself"),
        (rules('kind = "repeatable"').replace("payload.order", "id"), r"\].id cannot use \{id\}"),
        (rules().replace("charge:{payload.order}", ""), "the id is empty"),
    ],
)
def test_a_requirement_that_could_never_be_met_is_a_policy_error(text, complaint):
    with pytest.raises(PolicyError, match=complaint):
        Policy.parse(policy_text(text))


def test_a_requirement_that_goes_is_wider_and_a_mock_result_is_neutral():
    def directions(old, new):
        policies = (Policy.parse(policy_text(text)) for text in (old, new))
        return [change.direction for change in compare(*policies)]

    assert directions(rules(), rules(requires="")) == ["wider"]
    assert directions(rules(requires=""), rules()) == ["narrower"]
    assert directions(rules(), rules().replace(".order", ".cart")) == ["wider", "narrower"]
    assert directions(rules(), rules("mock_result = 0")) == ["neutral"]


def test_a_denial_names_no_more_than_200_characters_of_the_steps_id(world):
    outcome = job(world).run(receipt("~" * 300))
    assert f"and charge:{'~' * 190}... has not been sent" in outcome.message
