"""Which calls of a decorated function are the same one: models, sets, hidden fields and numpy."""

import dataclasses
import itertools
import os
import subprocess
import sys
import threading
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy
import pydantic
import pytest
from pydantic import BaseModel, Field

from actlatch import Request, RequestError, State
from support import post

ALWAYS = 'targets = ["*"]\napproval = true'
SECRET = 73_914_650_281
TICKS = itertools.count()


@pytest.fixture
def guard(world):
    def make(rules='targets = ["*"]', id="pay:{order}", target="shop", **options):
        make.engine = world.engine(rules, adapters={})
        return make.engine.action("notify", id=id, target=target, **options)

    return make


@pytest.fixture
def pay(world):
    def pay(order, what=None):
        return post(world.receiver.url, str(order))

    return pay


class Tagged(BaseModel, frozen=True):
    tags: frozenset[str]


class Excluded(BaseModel, frozen=True):
    amount: Any = Field(default=0, exclude=True)


class ExcludedIf(BaseModel):
    amount: int = Field(exclude_if=lambda amount: amount > 100)


class Loaded(BaseModel):
    amount: int
    _loaded_at: int = pydantic.PrivateAttr(default_factory=lambda: next(TICKS))


@pydantic.dataclasses.dataclass
class Charge:
    note: str = "x"
    amount: Any = Field(default=0, exclude=True)


@pydantic.dataclasses.dataclass
class ChargeIf:
    amount: int = Field(exclude_if=lambda amount: amount > 100)


class Base(BaseModel):
    pass


class Derived(Base):
    amount: int


class Holder(BaseModel):
    base: Base | None = None
    by_number: dict[int, list[Excluded]] = {}
    several: frozenset[Excluded] = frozenset()
    anything: Any = None


class Aliased(BaseModel, serialize_by_alias=True):
    inner: Excluded = Field(serialization_alias="Inner")


@dataclasses.dataclass
class Box:
    inner: Any


HIDING = {
    "exclude": lambda n: Excluded(amount=n),
    "exclude_if": lambda n: ExcludedIf(amount=n),
    "pydantic dataclass": lambda n: Charge(amount=n),
    "pydantic dataclass with exclude_if": lambda n: ChargeIf(amount=n),
    "pydantic dataclass in a dataclass": lambda n: Box([Charge(amount=n)]),
    "pydantic dataclass in a model": lambda n: Holder(anything=Charge(amount=n)),
    "secret in a pydantic dataclass": lambda n: Charge(amount=pydantic.SecretStr(str(n))),
    "subclass": lambda n: Holder(base=Derived(amount=n)),
    "nested": lambda n: Holder(by_number={1: [Excluded(amount=n)]}),
    "in a set": lambda n: Holder(several={Excluded(amount=n), Excluded(amount=1)}),
    "in a dataclass": lambda n: Box([Excluded(amount=n)]),
    "in a dataclass in a model": lambda n: Holder(anything=Box(Excluded(amount=n))),
    "under an alias": lambda n: Aliased(inner=Excluded(amount=n)),
    "secret": lambda n: Excluded(amount=pydantic.SecretStr(str(n))),
    "decimal": lambda n: Excluded(amount=Decimal(n)),
    "fraction": lambda n: Excluded(amount=Fraction(n, 7)),
    "bytes": lambda n: Excluded(amount=b"\xff%d" % n),
    "array": lambda n: Excluded(amount=numpy.array([n, 1])),
    "not finite": lambda n: Excluded(amount={"n": n, "a": float("nan"), "b": float("inf")}),
}


@pytest.mark.parametrize("make", HIDING.values(), ids=HIDING)
def test_a_hidden_field_counts_for_identity_and_approval_and_is_never_stored(
    world, guard, pay, make
):
    pay = guard(f'{ALWAYS}\nshow = ["what"]')(pay)
    assert pay("A", make(SECRET)).state is State.HELD
    assert str(SECRET) not in repr(guard.engine.show("pay:A").payload)
    assert not world.holds(str(SECRET))
    guard.engine.approve("pay:A")
    assert pay("A", make(SECRET + 1)).reason == "id_conflict"
    assert [outcome.reason for outcome in guard.engine.run_approved()] == ["adapter_missing"]
    assert not world.arrived
    assert pay("A", make(SECRET)).state is State.CONFIRMED
    assert pay("A", make(SECRET)).replayed
    assert pay("A", make(SECRET + 1)).reason == "id_conflict"
    assert world.arrived == {"A": 1}


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: Excluded(amount=model)])
def test_a_private_attribute_does_not_count_for_identity(world, guard, pay, wrap):
    pay = guard()(pay)
    assert pay("A", wrap(Loaded(amount=1))).state is State.CONFIRMED
    assert pay("A", wrap(Loaded(amount=1))).replayed
    assert pay("A", wrap(Loaded(amount=2))).reason == "id_conflict"
    assert world.arrived == {"A": 1}


def test_a_dataclass_that_was_stored_with_its_excluded_field_is_still_found(world, guard, pay):
    """Version 0.1.0 fingerprinted every field, which is what passing them as a dict does."""
    pay = guard()(pay)
    pay("A", [{"note": "x", "amount": {"note": "x", "amount": 5}}])
    assert pay("A", [Charge(amount=Charge(amount=5))]).replayed
    assert pay("A", [Charge(amount=Charge(amount=6))]).reason == "id_conflict"
    assert world.arrived == {"A": 1}


def test_a_dataclass_that_was_held_with_its_excluded_field_is_sent_as_approved(
    world, guard, monkeypatch
):
    def pay(order, what: Charge):
        return post(world.receiver.url, f"{order}{what.amount}")

    pay = guard(ALWAYS)(pay)
    with monkeypatch.context() as older:
        older.setattr("actlatch.decorator.identity.marked_dataclass", lambda _, data: data)
        for order in "AB":
            guard.engine.approve(pay(order, Charge(amount=5)).id)
    guard.engine.approve(pay("C", Charge(amount=5)).id)
    assert pay("A", Charge(amount=6)).reason == "id_conflict"
    assert pay("A", Charge(amount=5)).state is State.CONFIRMED
    assert [outcome.reason for outcome in guard.engine.run_approved()] == [None, "adapter_missing"]
    assert world.arrived == {"A5": 1, "B5": 1}


def test_a_hidden_field_that_is_not_data_stops_no_call(world, guard, pay):
    pay = guard()(pay)
    for _ in range(2):
        model = Excluded(amount=[threading.Thread, len, iter([1]), object()])
        model.amount.append(model)
        assert pay("A", model).state is State.CONFIRMED
    assert world.arrived == {"A": 1}


def test_an_approved_call_is_revived_only_if_its_hidden_field_has_the_default(world, guard):
    class Careless(Excluded):
        def __eq__(self, other):
            return True

    def pay(order, what):
        return post(world.receiver.url, f"{order}{what.amount}")

    pay.__annotations__["what"] = Careless
    pay = guard(ALWAYS)(pay)
    for order, amount in ("A", 0), ("B", 5):
        guard.engine.approve(pay(order, Careless(amount=amount)).id)
    assert [outcome.reason for outcome in guard.engine.run_approved()] == [None, "adapter_missing"]
    assert world.arrived == {"A0": 1}


PROGRAM = """
import dataclasses, sys, pydantic
from actlatch import Engine, Policy

class Tagged(pydantic.BaseModel, frozen=True):
    tags: frozenset[str]

class Mail(pydantic.BaseModel):
    to: set[str]
    parts: dict[str, list[Tagged]]
    hidden: set[str] = pydantic.Field(exclude=True)

@dataclasses.dataclass
class Box:
    mail: Mail

policy = Policy.parse('mode = "live"\\n[operations.mail]\\ntargets = ["*"]')
with Engine(policy, store=sys.argv[1]) as engine:
    @engine.action("mail", id="mail:{n}", target="all")
    def mail(n, box):
        print("sent")

    many = set("abcdefghijkl")
    print(mail(1, Box(Mail(to=many, parts={"a": [Tagged(tags=many)]}, hidden=many))).state)
"""


@pytest.mark.slow
def test_a_model_with_sets_is_the_same_call_in_the_next_process(tmp_path):
    command = [sys.executable, "-c", PROGRAM, tmp_path / "db"]
    printed = [
        subprocess.check_output(command, env={**os.environ, "PYTHONHASHSEED": seed}, text=True)
        for seed in "12"
    ]
    assert printed == ["sent\nconfirmed\n", "confirmed\n"]


def test_a_model_that_was_stored_as_its_plain_dump_is_still_found(world, guard, pay):
    """Version 0.1.0 fingerprinted the dump, which is what passing the dump itself does."""
    pay = guard()(pay)
    for n, tags in enumerate(itertools.permutations("abc")):
        pay(n, [{"tags": tags}, {}, {"tags": ["y", "x"]}])
        again = [Tagged(tags=set("abc")), Excluded(amount=5), Tagged(tags=set("xy"))]
        assert pay(n, again).replayed
        assert pay(n, [Tagged(tags=set("abd")), *again[1:]]).reason == "id_conflict"
    assert list(world.arrived.values()) == [1] * 6


def test_the_order_of_a_list_in_a_model_still_counts(guard, pay):
    pay = guard()(pay)
    pay("A", {"base": None, "by_number": {}, "several": [], "anything": [1, 2]})
    assert pay("A", Holder(anything=[1, 2])).replayed
    assert pay("A", Holder(anything=[2, 1])).reason == "id_conflict"


def test_an_approved_model_is_revived_in_whatever_order_its_set_was_stored(
    world, guard, monkeypatch
):
    def pay(order, what: Tagged):
        return post(world.receiver.url, order + "".join(sorted(what.tags)))

    pay = guard(ALWAYS)(pay)
    tags = list("lkjihgfedcba")
    guard.engine.approve(pay("A", Tagged(tags=tags)).id)
    with monkeypatch.context() as older:
        # In another order, as version 0.1.0 would hold it.
        older.setattr("actlatch.decorator.identity._sort_key", tags.index)
        guard.engine.approve(pay("B", Tagged(tags=tags)).id)
    assert guard.engine.show("pay:B").payload["what"]["tags"] == tags
    assert [outcome.state for outcome in guard.engine.run_approved()] == [State.CONFIRMED] * 2
    assert world.arrived == {"Aabcdefghijkl": 1, "Babcdefghijkl": 1}


def test_a_secret_in_a_frozenset_is_refused(guard, pay):
    with pytest.raises(RequestError, match="exclude="):
        guard()(pay)("A", Holder(anything=frozenset([pydantic.SecretStr("x")])))


@pytest.mark.parametrize(
    ("scalar", "plain"),
    [
        (numpy.int64(7), 7),
        (numpy.uint8(7), 7),
        (numpy.uint64(2**64 - 1), 2**64 - 1),
        (numpy.float32(0.1), 0.1),
        (numpy.float16(7), 7),
        (numpy.bool_(True), True),
    ],
    ids=repr,
)
def test_a_numpy_scalar_is_the_plain_value(world, guard, pay, scalar, plain):
    (frozen,) = Request("1", "notify", "shop", {"n": [scalar]}).payload["n"]
    assert (frozen, type(frozen)) == (plain, type(scalar.item()))
    pay = guard(target="shop-{order}")(pay)
    assert pay(scalar, [scalar, Holder(anything=scalar)]).id == f"pay:{plain}"
    assert pay(plain, [plain, Holder(anything=plain)]).replayed
    assert sum(world.arrived.values()) == 1


@pytest.mark.parametrize(
    "scalar", [numpy.timedelta64(5, "ns"), numpy.datetime64(5, "ns"), numpy.complex64(1)], ids=repr
)
def test_a_numpy_scalar_that_is_no_plain_number_is_refused(scalar):
    with pytest.raises(RequestError, match=type(scalar).__name__):
        Request("1", "notify", "shop", {"n": scalar})


@pytest.mark.parametrize("template", [{"id": "pay:{what}"}, {"target": "shop-{what:.2f}"}])
@pytest.mark.parametrize(
    "missing",
    [float("nan"), float("-inf"), numpy.float32("nan"), Decimal("NaN"), Decimal("Infinity")],
    ids=repr,
)
def test_nan_or_infinity_makes_no_id_or_target(world, guard, pay, template, missing):
    pay = guard(exclude=["what"], **template)(pay)
    outcome = pay("A", missing)
    assert outcome.reason == "invalid_input"
    assert "{what}, which is None, empty, NaN or infinite" in outcome.message
    assert not world.arrived
    assert pay("A", 1.5).state is State.CONFIRMED
    assert world.arrived == {"A": 1}
