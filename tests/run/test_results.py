"""What an outcome holds of the call's result and of its exception."""

import copy
import dataclasses
import json
import pickle
from datetime import date
from decimal import Decimal
from types import SimpleNamespace

import attrs
import pydantic
import pytest

from actlatch import OutcomeError
from support import raising, request


@dataclasses.dataclass
class Plain:
    total: Decimal
    due: date


@attrs.frozen
class Attrs:
    total: Decimal
    due: date


class Model(pydantic.BaseModel):
    total: Decimal
    due: date


def returning(world, result, rules=""):
    adapter = SimpleNamespace(submit=lambda _request, _attempt: result)
    engine = world.engine(f'targets = ["*"]\n{rules}', adapter)
    return engine.run(request()), engine.run(request()), engine.show("a-1")


@pytest.mark.parametrize("kind", [Plain, Attrs, Model])
def test_a_record_is_returned_as_it_is_and_replayed_as_json(world, kind):
    result = kind(total=Decimal("2.50"), due=date(2026, 3, 1))
    first, replay, _ = returning(world, result)
    assert first.result is result
    assert replay.result == first.to_dict()["result"] == {"total": "2.50", "due": "2026-03-01"}


@pytest.mark.parametrize(
    ("result", "rules", "kept"),
    [(None, "", True), (object(), "", False), ("receipt", "keep_result = false", False)],
    ids=["None", "not JSON", "not to be kept"],
)
def test_result_kept_tells_a_missing_result_from_none(world, result, rules, kept):
    first, replay, action = returning(world, result, rules)
    assert (first.result_kept, replay.result_kept, action.result_kept) == (True, kept, kept)
    assert (replay.result, json.loads(json.dumps(first.to_dict()))["state"]) == (None, "confirmed")


def test_the_adapters_exception_is_the_cause_of_unwraps_error_and_is_never_stored(world, run):
    error = OSError("token=s3cret")
    engine = world.engine(adapter=world.poster(raising(error)))
    outcome = run(engine, request())
    with pytest.raises(OutcomeError) as caught:
        outcome.unwrap()
    assert outcome.exception is caught.value.__cause__ is error
    forms = (outcome, outcome.to_dict(), attrs.asdict(outcome), pickle.dumps(outcome), caught.value)
    assert ("s3cret" in repr(forms), world.holds("s3cret")) == (False, False)
    assert (copy.copy(outcome), copy.copy(outcome).exception) == (outcome, None)
    assert run(engine, request()).exception is None
