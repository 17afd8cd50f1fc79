"""`engine.action` on functions and methods."""

import asyncio
import dataclasses
import enum
import inspect
import threading
import typing
from datetime import date
from decimal import Decimal

import pydantic
import pytest

from actlatch import ActlatchError, RequestError, State, current_attempt
from support import post

ALWAYS = 'targets = ["*"]\napproval = true'


@pytest.fixture
def guard(world):
    def make(rules='targets = ["*"]', mode=None, id="refund:{order}", target="shop", **options):
        make.engine = world.engine(rules, adapters={}, mode=mode)
        return make.engine.action("notify", id=id, target=target, **options)

    return make


@pytest.fixture
def send(world):
    return lambda what: post(world.receiver.url, what)


def test_positional_keyword_and_default_arguments_give_one_identity(world, guard, send):
    @guard(target="{customer}")
    def refund(order, customer, amount=5, *, note=None):
        return send(order)

    assert refund("A", "kim").unwrap() == 200
    assert refund(customer="kim", order="A", amount=5.0, note=None).replayed
    assert refund("A", "kim", 6).reason == "id_conflict"
    assert world.arrived == {"A": 1}
    assert list(guard.engine.ledger()[0].fields) == ["order", "customer", "amount", "note"]
    assert guard.engine.show("refund:A").target == "kim"


@pytest.mark.parametrize("is_async", [False, True])
def test_the_signature_docstring_and_types_survive(guard, is_async):
    def plain(order: str, amount: "Decimal" = 1) -> dict:
        """Refund an order."""

    async def awaited(order: str, amount: "Decimal" = 1) -> dict:
        """Refund an order."""

    original = awaited if is_async else plain
    guarded = guard()(original)
    assert inspect.signature(guarded) == inspect.signature(original)
    assert (guarded.__name__, guarded.__doc__) == (original.__name__, "Refund an order.")
    assert typing.get_type_hints(guarded)["amount"] is Decimal
    assert inspect.iscoroutinefunction(guarded) is is_async


def test_an_async_method_runs_on_the_callers_loop_without_self_or_its_client(world, guard, send):
    class Billing:
        room = "team-room"

        @guard(target="{self.room}", exclude=["client"])
        async def refund(self, client, order, *tags, **extra):
            client(order)
            return asyncio.get_running_loop(), current_attempt().key

    async def main():
        first = await Billing().refund(send, "A", "x", rush=True)
        second = await Billing().refund(lambda _order: None, "A", "x", rush=True)
        assert first.unwrap() == (asyncio.get_running_loop(), guard.engine.show("refund:A").key)
        assert second.replayed

    asyncio.run(main())
    assert world.arrived == {"A": 1}
    assert list(guard.engine.ledger()[0].fields) == ["order", "tags", "rush"]
    with pytest.raises(ActlatchError, match="only while an action"):
        current_attempt()


@pytest.mark.parametrize(
    ("mode", "state"), [("read-only", "denied"), ("dry-run", "previewed"), ("mock", "confirmed")]
)
def test_only_live_mode_calls_the_function(world, guard, send, mode, state):
    def refund(order):
        send(order)

    assert (guard(mode=mode)(refund)("A").state, world.arrived) == (state, {})
    guard()(refund)("A")
    assert world.arrived == {"A": 1}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"id": "refund:{oder}"}, "names {oder}, which is no argument. It has: order"),
        ({"target": "{}"}, "names {}, which is no argument"),
        ({"id": "refund"}, "every call would have the same one"),
        ({"id": "{order!r}"}, "cannot use !r"),
        ({"exclude": ["client"]}, "no argument client"),
    ],
)
def test_a_bad_template_fails_at_decoration(guard, options, complaint):
    with pytest.raises(ValueError, match=complaint):
        guard(**options)(lambda order: None)


def test_a_generator_cannot_be_guarded(guard):
    with pytest.raises(TypeError, match="is a generator"):
        guard()(lambda order: (yield))


def test_an_id_needs_parts_that_are_there_and_read_the_same_every_time(guard):
    refund = guard(exclude="order")(lambda order, amount=1: None)
    assert [refund(order).reason for order in (None, "")] == ["invalid_input"] * 2
    assert [refund(order).id for order in (7, 7.0, Decimal("7.00"), "{amount}")] == [
        "refund:7",
        "refund:7",
        "refund:7",
        "refund:{amount}",
    ]
    with pytest.raises(RequestError, match="no lasting spelling"):
        refund(object())
    with pytest.raises(RequestError, match=r"payload\.amount .* exclude="):
        refund("A", object())


def test_a_change_to_an_argument_after_the_call_is_not_sent(world, guard):
    line, seen = Line(Decimal(5)), []
    engine = world.engine(adapters={}, guards=[lambda _r: setattr(line, "price", 9000) or True])
    engine.action("notify", id="{n}", target="t")(lambda n, lines: seen.extend(lines))(1, [line])
    assert (line, seen) == (Line(9000), [Line(5)])


def test_inline_keeps_the_callers_thread(guard):
    assert (
        guard(inline=True)(lambda order: threading.get_ident())("A").result == threading.get_ident()
    )


class Speed(enum.Enum):
    FAST = "fast"


@dataclasses.dataclass
class Line:
    price: Decimal


def test_run_approved_calls_the_function_with_its_arguments_as_they_were(guard):
    calls = []

    def refund(order, lines: list[Line], due: date, speed: Speed, client=None, **extra):
        calls.append((order, lines, due, speed, client, extra))

    arguments = ("A", [Line(Decimal("1.10"))], date(2030, 1, 2), Speed.FAST)
    assert guard(ALWAYS, exclude=["client"])(refund)(*arguments, rush=1).state is State.HELD
    guard.engine.approve("refund:A")
    guard(ALWAYS, exclude=["client"])(refund)
    assert [outcome.state for outcome in guard.engine.run_approved()] == [State.CONFIRMED]
    assert calls == [(*arguments, None, {"rush": 1})]


@pytest.mark.parametrize(
    "arguments", [{"amount": Decimal(250)}, {"amount": 5, "client": "sandbox"}]
)
def test_run_approved_makes_no_call_that_differs_from_the_approved_one(guard, arguments):
    calls = []
    refund = guard(f'{ALWAYS}\nadapter = "mock"', exclude=["client"])(
        lambda order, amount, client="production": calls.append((amount, client))
    )
    refund("A", **arguments)
    assert "again or engine.run_approved()" in guard.engine.approve("refund:A").message
    assert ([o.reason for o in guard.engine.run_approved()], calls) == (["adapter_missing"], [])
    refund("A", **arguments)
    assert calls == [(arguments["amount"], arguments.get("client", "production"))]


def test_one_annotation_that_cannot_be_resolved_does_not_spoil_the_others(guard):
    def refund(order: "OnlyForTypeCheckers", amount: "Decimal"):  # noqa: F821
        return type(amount).__name__

    guard(ALWAYS)(refund)("A", Decimal(5))
    guard.engine.approve("refund:A")
    assert guard.engine.run_approved()[0].unwrap() == "Decimal"


def test_a_secret_inside_a_model_is_refused_and_a_plain_model_is_data(guard):
    class Login(pydantic.BaseModel):
        password: pydantic.SecretStr | None = None

    refund = guard()(lambda order, login: None)
    with pytest.raises(RequestError, match="exclude="):
        refund("A", Login(password="x"))
    assert refund("A", Login()).state is State.CONFIRMED


def test_one_functions_verify_never_settles_anothers_unknown(guard):
    def other(order):
        raise OSError

    guard(verify=lambda _action: "found")(lambda order: None)
    guard.engine.action("notify", id="other:{order}", target="shop")(other)("B")
    with pytest.raises(ActlatchError, match="no verify method"):
        guard.engine.verify("other:B")


def test_run_approved_never_guesses_between_two_functions(world, guard, send):
    decorate = guard(ALWAYS)
    first, _second = (decorate(lambda order, t=tenant: send(t)) for tenant in ("one", "two"))
    first("A")
    guard.engine.approve("refund:A")
    assert [outcome.reason for outcome in guard.engine.run_approved()] == ["adapter_missing"]
    first("A")
    assert world.arrived == {"one": 1}


def test_a_function_can_be_verified_and_can_be_a_read(guard):
    refund = guard(verify=lambda action: action.id)(lambda order: 1 / 0)
    assert [refund(order).state for order in "AB"] == [State.UNKNOWN] * 2
    assert refund("A").unwrap() == guard.engine.show("refund:A").result == "refund:A"
    assert guard.engine.verify("refund:B").state is State.CONFIRMED

    look_up = guard('kind = "read"\ntargets = ["*"]', "read-only")(lambda order: order.lower())
    assert look_up("A").unwrap() == "a"
