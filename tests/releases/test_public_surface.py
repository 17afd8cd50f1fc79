"""A program or a script written against a release finds every name, argument and flag."""

import json
from pathlib import Path

import pytest

from releases.surface import _function, breaks, describe

PINNED = json.loads((Path(__file__).parent / "d014b4e/public.json").read_text())


def test_all_that_was_public_in_d014b4e_is_there_and_takes_the_same_calls():
    assert breaks(PINNED, describe()) == []


@pytest.mark.parametrize(
    ("changed", "compatible"),
    [
        (lambda a, b=1, *, c=2, d=3: 0, True),
        (lambda a, b=1, d=3, *, c=2: 0, True),
        (lambda a=0, b=1, c=2, **more: 0, True),
        (lambda a, b=1: 0, False),
        (lambda x, b=1, *, c=2: 0, False),
        (lambda a, d=3, b=1, *, c=2: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda a, /, b=1, *, c=2: 0, False),
        (lambda a, b, *, c=2: 0, False),
        (lambda a, b=5, *, c=2: 0, False),
        (lambda a, b=1, *, c=2, d: 0, False),
    ],
)
def test_a_signature_may_gain_an_optional_argument_and_lose_nothing(changed, compatible):
    old = {"f": _function(lambda a, b=1, *, c=2: 0)}
    assert (breaks(old, {"f": _function(changed)}) == []) == compatible


@pytest.mark.parametrize(
    ("path", "change"),
    [
        ("actlatch.Engine.arun", {"async": False}),
        ("actlatch.PolicyError", {"bases": ["ActlatchError", "Exception", "BaseException"]}),
        ("actlatch run", {"required": ["--operation"]}),
        ("actlatch run --wait", {"takes_value": True}),
        ("actlatch run --mode", {"choices": ["live"]}),
        ("state HELD", {"value": "waiting"}),
    ],
)
def test_a_changed_or_removed_entry_is_a_break_and_a_new_one_is_not(path, change):
    assert len(breaks(PINNED, PINNED | {path: PINNED[path] | change})) == 1
    without = {name: facts for name, facts in PINNED.items() if name != path}
    assert (breaks(PINNED, without), breaks(without, PINNED)) == ([f"{path} is gone"], [])
