"""A key that is only declared is read, listed, compared and drawn."""

import attrs
import pytest

from actlatch import Policy, PolicyError, diagram
from actlatch.diagrams import labels
from actlatch.explore.comparison.changes import compare
from actlatch.lifecycle.table import EDGES, GUARDS
from actlatch.model.states import State
from actlatch.policy import policy as policy_module
from actlatch.policy.keys import declared, key, summarise
from actlatch.policy.operation import Approval, Operation
from actlatch.policy.reading import Seconds


@attrs.frozen(kw_only=True)
class Grown(Operation):
    copies: int = attrs.field(
        default=1,
        metadata=key(
            minimum=1,
            only_for=("action",),
            wider="higher",
            subject="The number of copies",
            label="up to {} copies",
            moves=((State.SUBMITTED, "release"),),
        ),
    )
    calm: Seconds | None = attrs.field(
        default=None, metadata=key(wider="lower", removing_is="narrower", guard="text_fits")
    )
    span: Seconds | None = attrs.field(default=None, metadata=key(wider="higher"))
    bare: int = 0


@pytest.fixture(autouse=True)
def _grown(monkeypatch):
    monkeypatch.setattr(policy_module, "Operation", Grown)
    monkeypatch.setattr(labels, "Operation", Grown)


def policy(keys=""):
    return Policy.parse(f'mode = "live"\n[operations.op]\ntargets = ["*"]\n{keys}')


def edges_with(text, drawing):
    lines = drawing.render("mermaid").decode().splitlines()
    return [(line.split()[0], line.split()[-1]) for line in lines if text in line and "|" in line]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("copies = 0", "copies must be at least 1"),
        ("calm = 5", "calm must be a duration"),
        ('kind = "read"\ncopies = 2', "copies applies to actions"),
    ],
)
def test_a_declared_key_refuses_a_bad_value(keys, message):
    with pytest.raises(PolicyError, match=message):
        policy(keys)


def test_a_new_key_is_listed_only_when_it_is_set():
    plain = summarise(policy().operations["op"])
    assert plain == summarise(Operation(targets=("*",)))
    listed = summarise(policy('copies = 3\ncalm = "600s"').operations["op"])
    assert listed == plain | {"copies": 3, "calm": "10m"}


@pytest.mark.parametrize(
    ("old", "new", "back"),
    [
        ("", "copies = 2", "narrower"),
        ('calm = "2m"', 'calm = "1m"', "narrower"),
        ("", 'calm = "1m"', "narrower"),
        ("", 'span = "1m"', "wider"),
        ("", "bare = 1", "wider"),
    ],
)
def test_a_change_is_narrower_only_in_a_declared_direction(old, new, back):
    assert [change.direction for change in compare(policy(old), policy(new))] == ["wider"]
    assert [change.direction for change in compare(policy(new), policy(old))] == [back]


def test_a_declared_key_is_drawn_on_its_rows_and_only_when_it_is_set():
    after = policy('copies = 3\ncalm = "10m"')
    assert edges_with("copies", diagram(policy())) == []
    assert len(edges_with("up to 3 copies", diagram(after))) == 2
    assert len(edges_with("calm 10m", diagram(after))) == 1
    change = diagram(after, against=policy()).render("dot").decode()
    for text in ("was: up to 1 copies", "now: up to 3 copies", "was: no calm", "now: calm 10m"):
        assert text in change


def test_every_declaration_names_a_real_guard_and_real_rows():
    moves = {(source, trigger) for source, trigger, _ in EDGES}
    for declaration in (*declared(Operation).values(), *declared(Approval).values()):
        assert declaration.guard in (None, *GUARDS)
        assert moves.issuperset(declaration.moves)
