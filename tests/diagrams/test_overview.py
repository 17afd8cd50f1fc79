"""The picture of a large policy, the order of its steps, and diagrams as JSON."""

import json
from xml.etree import ElementTree

import pytest

from actlatch import Policy, diagram
from actlatch.lifecycle.table import EDGES
from support.cli import invoke

SVG = "{http://www.w3.org/2000/svg}"
RULES = """
targets = ["order-*"]
max_text = 500
approval = { field = "amount", over = 200, expires = "1d" }
limits = [{ count = 20, per = "1h" }]
"""
# One step is named like a state.
JOB = """
mode = "live"
[operations.held]
targets = ["*"]
[operations.ship]
targets = ["*"]
requires = [{ operation = "held", id = "held:{target}" }]
[operations.thank]
targets = ["*"]
requires = [{ operation = "ship", id = "ship:{target}" }]
"""


def operations(count):
    return "".join(f"[operations.op{n}]{RULES}" for n in range(count))


@pytest.fixture
def picture(program):
    program("dot")
    return lambda drawing: ElementTree.fromstring(drawing.render("svg"))


def test_twelve_operations_fit_a_screen_and_each_is_named_once(picture):
    drawing = diagram(Policy.parse(f'mode = "live"\n{operations(12)}'))
    root = picture(drawing)
    assert float(root.get("viewBox").split()[3]) < 1100
    texts = [text.text for text in root.iter(f"{SVG}text")]
    assert [texts.count(f"op{n}") for n in range(12)] == [1] * 12
    assert texts.count("at most 20 per 1h") == 12
    assert drawing.render("mermaid").count(b"limits: at most 20 per 1h") == 12


@pytest.mark.slow
def test_a_policy_too_large_for_a_picture_says_how_many_rows_are_missing():
    dot = diagram(Policy.parse(operations(800))).render("dot").decode()
    shown = dot.count("<b>op") - dot.count("<b>operation<")
    assert f"{800 - shown} more not shown" in dot


@pytest.mark.parametrize(
    ("more", "operation", "arrows"),
    [
        (0, None, {("held", "ship"), ("ship", "thank")}),
        (9, None, {("held", "ship"), ("ship", "thank")}),
        (9, "held", {("held", "ship")}),
        (9, "op1", set()),
    ],
)
def test_an_arrow_leads_from_each_step_to_the_one_that_waits(picture, more, operation, arrows):
    drawing = diagram(Policy.parse(JOB + operations(more)), operation=operation)
    parts = {g.findtext(f"{SVG}title"): g for g in picture(drawing).iter(f"{SVG}g")}
    drawn = {
        tuple(parts[end].findtext(f"{SVG}text") for end in title.split("->"))
        for title in parts
        if title and "->step" in title
    }
    assert drawn == arrows
    mermaid = drawing.render("mermaid").decode()
    assert all(f"{then} waits for {first}" in mermaid for first, then in arrows)


def test_json_gives_the_whole_table_without_a_policy(tmp_path):
    data = json.loads(invoke(tmp_path, "diagram", "--format", "json").out)
    moves = {(t["source"], t["trigger"], t["state"]): t for t in data["transitions"]}
    assert moves.keys() == EDGES
    assert moves["unknown", "resolve", "released"]["word"] == "safe"
    assert {guard for t in moves.values() for guard in t["guards"]} <= data["guards"].keys()
    assert invoke(tmp_path, "diagram", "-o", "table.json").code == 0
    assert json.loads((tmp_path / "table.json").read_text()) == data


def test_json_says_of_every_move_of_every_operation_why_it_cannot_happen():
    policy = Policy.parse(JOB + operations(9))
    listed = {o["operation"]: o for o in json.loads(diagram(policy).render("json"))["operations"]}
    assert listed["ship"]["waits_for"] == ["held"]
    assert listed["op0"]["rules"]["limits"] == ["at most 20 per 1h"]
    for operation in listed.values():
        assert len(operation["transitions"]) == len(EDGES)
        assert all(t["allowed"] != bool(t["why_not"]) for t in operation["transitions"])
    holds = {n: t for n, o in listed.items() for t in o["transitions"] if t["trigger"] == "hold"}
    assert holds["op0"]["allowed"]
    assert holds["ship"]["why_not"] == "The operation needs no approval."


def test_json_of_a_change_marks_the_move_that_widened():
    old, new = (Policy.parse(f'mode = "live"\n[operations.a]\ntargets = ["{g}"]') for g in "a*")
    moves = json.loads(diagram(new, against=old).render("json"))["transitions"]
    assert [move["trigger"] for move in moves if move["mark"] == "wider"] == ["claim"]


def test_an_operation_behind_a_step_that_is_never_sent_is_drawn_as_never_sent(tmp_path):
    text = 'mode = "live"\n[operations.a]\ntargets = %s\n[operations.b]\ntargets = ["t"]\n'
    text += 'requires = [{ operation = "a", id = "a:{id}" }]'
    (tmp_path / "old.toml").write_text(text % '["t"]')
    (tmp_path / "actlatch.toml").write_text(text % "[]")

    def drawn(*words):
        return invoke(tmp_path, "diagram", "--operation", "b", *words).out

    assert "no new request reaches submitted" in drawn("--policy", "actlatch.toml")
    assert "no new request reaches submitted" not in drawn("--policy", "old.toml")
    assert "this policy never sends" in drawn("--policy", "actlatch.toml", "--format", "json")
    assert "no longer reached" in drawn("--against", "old.toml")
