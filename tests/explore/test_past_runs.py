"""`check --against --store`. The oracle is a second engine, given the same runs."""

import random
import shutil
from pathlib import Path

import pytest

from actlatch import Engine, Policy, Request
from support.cli import invoke
from support.sizes import size

RELEASE = Path(__file__).parents[1] / "releases/d014b4e"
OVER = 'approval = { field = "amount", over = %s }\n'
COUNT = 'limits = [{ count = %s, per = "1d"%s }]\n'
BUDGET = 'limits = [{ sum = "amount", max = %s, per = "1d" }]\n'
SHOW = 'show = ["amount"]\n'
TEXT = 'schema.properties.text.type = "string"\nmax_text = %s\n'
STATES = ["denied", "previewed", "held", "confirmed"]


class Sink:
    def submit(self, request, attempt):
        return None


def text(rules, mode="live"):
    return f'mode = "{mode}"\n[operations.op]\ntargets = ["a", "b"]\n{rules}'


def run_all(folder, name, policy):
    """How far each of twelve runs gets."""
    (folder / f"{name}.toml").write_text(policy)
    requests = (
        Request(f"r{n}", "op", "abc"[n % 3], {"amount": 10 * n, "text": "x" * n}) for n in range(12)
    )
    with Engine(Policy.parse(policy), store=folder / f"{name}.db", adapters={"op": Sink()}) as e:
        return [STATES.index(e.run(request).state) for request in requests]


def compared(folder, old, new):
    """The command's counts, and how many runs really get further and less far."""
    pairs = [*zip(run_all(folder, "old", old), run_all(folder, "actlatch", new), strict=True)]
    result = invoke(folder, "check", "--against", "old.toml", "--store", "old.db", "--json")
    truth = sum(b > a for a, b in pairs), sum(b < a for a, b in pairs)
    return result.rows[-1]["past_runs"], truth


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (text('deny_targets = ["a"]'), text('deny_targets = ["b"]')),
        (text("", "dry-run"), text("")),
        (text(""), text("", "read-only")),
        (text("max_text = 3"), text("max_text = 11")),
        (text(TEXT % 9), text(TEXT % 3)),
        (text(COUNT % (2, "")), text(COUNT % (5, ""))),
        (text(""), text(COUNT % (1, ', each = "target"'))),
        (text(SHOW + OVER % 30), text(SHOW + OVER % 70)),
        (text(SHOW + BUDGET % 50), text(SHOW + BUDGET % 150)),
        (text(""), text("approval = true")),
        (text(""), text('schema.required = ["order"]')),
    ],
)
def test_the_counts_are_those_of_running_it_all_again(tmp_path, old, new):
    past, truth = compared(tmp_path, old, new)
    assert (past["further"], past["less_far"]) == truth
    assert (past["runs"], past["cannot_tell"]) == (12, 0)
    assert past["otherwise"] == sum(truth) > 0


def test_it_says_how_many_runs_turn_on_an_amount_that_the_ledger_lacks(tmp_path):
    past, _ = compared(tmp_path, text(OVER % 30), text(OVER % 70))
    assert (past["otherwise"], past["cannot_tell"]) == (0, 5)
    said = invoke(tmp_path, "check", "--against", "old.toml", "--store", "old.db").out
    assert "Of 12 past runs, 0 would have ended otherwise" in said
    assert "For 5, the ledger cannot tell." in said


@pytest.mark.long
@pytest.mark.parametrize("seed", range(size(20, 300)))
def test_the_truth_lies_within_what_it_cannot_tell(tmp_path, seed):
    chance = random.Random(seed)
    choices = [
        ["", SHOW],
        ["", 'deny_targets = ["a"]\n'],
        ["", "max_text = 4\n", TEXT % 7],
        ["", OVER % 30, OVER % 70, "approval = true\n"],
        ["", COUNT % (2, ""), COUNT % (2, ', each = "target"'), BUDGET % 50, BUDGET % 150],
    ]
    old, new = (text("".join(map(chance.choice, choices))) for _ in range(2))
    past, (further, less_far) = compared(tmp_path, old, new)
    assert past["further"] <= further
    assert past["less_far"] <= less_far
    assert further + less_far <= past["otherwise"] + past["cannot_tell"]


def test_a_postgresql_store_is_counted_and_left_as_it_was(tmp_path, postgres_world):
    (tmp_path / "old.toml").write_text(old := text(COUNT % (2, "")))
    (tmp_path / "actlatch.toml").write_text(text(COUNT % (5, "")))
    command = ("check", "--against", "old.toml", "--json", "--store", postgres_world.url)
    assert invoke(tmp_path, *command).code == 2
    assert postgres_world.sql("SELECT 1 FROM pg_namespace WHERE nspname = 'actlatch'") == []
    with Engine(Policy.parse(old), store=postgres_world.url, adapters={"op": Sink()}) as engine:
        for n in range(7):
            engine.run(Request(f"r{n}", "op", "a"))
    before = postgres_world.stored_bytes()
    past = invoke(tmp_path, *command).rows[-1]["past_runs"]
    assert past == {"runs": 7, "otherwise": 3, "further": 3, "less_far": 0, "cannot_tell": 0}
    assert postgres_world.stored_bytes() == before


def test_a_store_is_neither_created_nor_upgraded_nor_changed(tmp_path):
    shutil.copy(RELEASE / "actlatch.toml", tmp_path / "old.toml")
    shutil.copy(RELEASE / "store.sqlite3", store := tmp_path / "released.db")
    (tmp_path / "actlatch.toml").touch()
    command, before = ("check", "--against", "old.toml", "--json", "--store"), store.read_bytes()
    result = invoke(tmp_path, *command, store)
    assert (result.code, result.rows[-1]["past_runs"]["less_far"] > 0) == (0, True)
    assert store.read_bytes() == before
    assert invoke(tmp_path, *command, "missing.db").code == 2
    assert not (tmp_path / "missing.db").exists()
