"""The lifecycle diagram, read back through Graphviz, and the files that are generated from it."""

import itertools
import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import attrs
import pytest

from actlatch.diagrams.diagram import Diagram, diagram
from actlatch.diagrams.views import lifecycle
from actlatch.lifecycle.table import EDGES, GUARDS, TABLE, Row
from actlatch.model.errors import ActlatchError
from actlatch.model.states import Mode, State

ROOT = Path(__file__).parents[2]
NAMES = ("lifecycle", "policy", "change", "action", "coverage")
PICTURES = [f"diagrams/{name}.svg" for name in NAMES]
GENERATED = [
    "diagrams/lifecycle.dot",
    "diagrams/lifecycle.mmd",
    *PICTURES,
    "docs/reference/transitions.md",
    "docs/reference/policy.schema.json",
]
MAIN_PATH = ["requested", "claimed", "rechecked", "submitted", "confirmed"]
SVG = "{http://www.w3.org/2000/svg}"
generate = runpy.run_path(str(ROOT / "diagrams/generate.py"))["main"]


@pytest.fixture(scope="module")
def parse(program):
    def parse(source):
        done = subprocess.run([program("dot"), "-Tjson"], input=source, capture_output=True)
        assert done.returncode == 0, done.stderr
        graph = json.loads(done.stdout)
        names = {item["_gvid"]: item["name"] for item in graph["objects"]}
        graph["nodes"] = {item["name"]: item for item in graph["objects"] if "pos" in item}
        for edge in graph["edges"]:
            edge["move"] = names[edge["tail"]], lines(edge)[0], names[edge["head"]]
        return graph

    return parse


@pytest.fixture(scope="module")
def drawn(parse):
    return parse(diagram().render("dot"))


def texts(item):
    return [op for op in item["_ldraw_"] if op["op"] == "T"]


def lines(item):
    return [op["text"] for op in texts(item)]


def test_graphviz_finds_exactly_the_tables_states_and_edges(drawn):
    assert sorted(drawn["nodes"]) == sorted(State)
    assert sorted(edge["move"] for edge in drawn["edges"]) == sorted(
        (source, row.trigger, row.dest) for row in TABLE for source in row.sources
    )


def test_each_edge_names_exactly_its_conditions_once_the_legends_groups_are_spelt_out(drawn):
    legend = " ".join(lines(drawn))
    groups = re.findall(r"(\w+ guards) ((?:\w+, )+\w+)", legend)
    labels = {edge["move"]: " ".join(lines(edge)[1:]) for edge in drawn["edges"]}
    for row in TABLE:
        wanted = [*row.guards, *(f"not {guard}" for guard in row.unless)]
        wanted += [] if row.modes == tuple(Mode) else [" or ".join(row.modes)]
        wanted += [" or ".join(row.any_of)] if row.any_of else []
        wanted += [f"as {row.word}"] if row.word else []
        if (row.trigger, row.sources) == ("confirm", ("released",)):
            wanted.append("if a confirmation comes late")
        for source in row.sources:
            label = labels[source, row.trigger, row.dest]
            for name, members in groups:
                label = label.replace(name, members)
            assert sorted(filter(None, re.split(r", | ?\[|\]", label))) == sorted(wanted)


def test_a_new_row_is_drawn_with_no_other_change(parse, monkeypatch):
    row = Row("abandon", (State.HELD,), State.DENIED, "never", guards=("connected",))
    monkeypatch.setattr(lifecycle, "TABLE", (*TABLE, row))
    labels = {edge["move"]: lines(edge) for edge in parse(diagram().render("dot"))["edges"]}
    assert labels["held", "abandon", "denied"] == ["abandon", "[connected]"]


def test_the_main_path_is_one_straight_line_downwards(drawn):
    places = [map(float, drawn["nodes"][name]["pos"].split(",")) for name in MAIN_PATH]
    xs, ys = zip(*places, strict=True)
    assert max(xs) - min(xs) < 2
    assert list(ys) == sorted(set(ys), reverse=True)


def test_final_states_doubt_and_operators_moves_differ_in_more_than_colour(drawn):
    nodes, edges = drawn["nodes"], drawn["edges"]
    double = {name for name, node in nodes.items() if node["peripheries"] == "2"}
    assert double == {"denied", "previewed", "confirmed"}
    assert double.isdisjoint(source for source, _, _ in EDGES)
    assert {name for name, node in nodes.items() if "dotted" in node["style"]} == {"unknown"}
    dashed = {edge["move"][1] for edge in edges if edge["style"] == "dashed"}
    assert dashed == {"approve", "reject", "resolve", "reopen"}
    assert {"ending", "in doubt", "operator's move", "main path"} <= set(lines(drawn))


def test_no_two_texts_overlap_in_the_lifecycle_diagram(drawn):
    boxes = [
        (op["text"], *op["pt"], op["width"])
        for item in [drawn, *drawn["nodes"].values(), *drawn["edges"]]
        for op in texts(item)
    ]
    assert len(boxes) > 60
    for (a, ax, ay, a_width), (b, bx, by, b_width) in itertools.combinations(boxes, 2):
        assert abs(ay - by) >= 11 or ax + a_width <= bx or bx + b_width <= ax, (a, b)


@pytest.mark.parametrize("name", PICTURES)
def test_each_committed_picture_fits_a_readme_and_brings_its_own_background(name):
    root = ElementTree.parse(ROOT / name).getroot()
    smallest = min(float(text.get("font-size")) for text in root.iter(f"{SVG}text"))
    assert smallest * 830 / float(root.get("viewBox").split()[2]) >= 11
    assert root.find(f"{SVG}g/{SVG}polygon").get("fill") in ("white", "#ffffff")


def test_markup_in_a_caption_or_label_is_drawn_as_text(parse):
    awkward = r'<b>"a" & \N \l &amp; ]; x -> y'
    graph = lifecycle.lifecycle_graph()
    node = attrs.evolve(graph.nodes[0], caption=awkward)
    edge = attrs.evolve(graph.edges[0], details=(awkward,), tooltip=awkward + "\\")
    drawing = Diagram(
        attrs.evolve(graph, nodes=(node, *graph.nodes[1:]), edges=(edge, *graph.edges[1:]))
    )
    assert len(parse(drawing.render("dot"))["edges"]) == len(graph.edges)
    root = ElementTree.fromstring(drawing.render("svg"))
    assert [text.text for text in root.iter(f"{SVG}text")].count(awkward) == 2


@pytest.mark.slow
def test_rendering_a_diagram_as_png_gives_a_png_file(program):
    program("dot")
    assert diagram().render("png").startswith(b"\x89PNG\r\n")


@pytest.mark.slow
def test_dot_and_mermaid_need_no_program_and_are_the_same_in_another_process(tmp_path):
    code = f"""
from actlatch import Policy, diagram
old = Policy.load({str(ROOT / "diagrams/before.toml")!r})
new = Policy.load({str(ROOT / "diagrams/after.toml")!r})
drawings = diagram(), diagram(new), diagram(new, against=old)
text = ascii([d.render(format) for d in drawings for format in ("dot", "mermaid")])
"""
    here = {}
    exec(code, here)
    env = os.environ | {"PATH": str(tmp_path), "PYTHONHASHSEED": "7"}
    there = subprocess.check_output(
        [sys.executable, "-c", code + "print(text)"], env=env, text=True
    )
    assert there.strip() == here["text"]


def test_a_notebook_gets_a_picture_and_without_graphviz_mermaid(program, tmp_path, monkeypatch):
    program("dot")
    shown = diagram()._repr_mimebundle_(include=None, exclude=None)
    assert ElementTree.fromstring(shown["image/svg+xml"]).tag == f"{SVG}svg"
    monkeypatch.setenv("PATH", str(tmp_path))
    shown = diagram()._repr_mimebundle_(include=None, exclude=None)
    assert "flowchart" in shown["text/vnd.mermaid"]
    assert "Install Graphviz" in shown["text/plain"]


@pytest.mark.parametrize("format", ["svg", "png"])
def test_a_picture_without_graphviz_says_what_to_install(format, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ActlatchError, match="apt install graphviz"):
        diagram().render(format)


def test_an_unknown_format_is_refused_with_the_choices():
    with pytest.raises(ActlatchError, match="Use one of: dot, mermaid, svg, png"):
        diagram().render("tiff")


@pytest.fixture(scope="module")
def fresh(program):
    program("dot")
    return generate.__globals__["generated"]()


@pytest.fixture
def drawn_once(fresh, monkeypatch):
    monkeypatch.setitem(generate.__globals__, "generated", lambda: fresh)


@pytest.fixture
def checkout(drawn_once, tmp_path):
    for name in GENERATED:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes((ROOT / name).read_bytes())
    return tmp_path


def stale(root, capsys):
    capsys.readouterr()
    code = generate(["--check", "--root", str(root)])
    names = re.findall(r"(\S+) is stale", capsys.readouterr().err)
    assert code == (1 if names else 0)
    return names


def test_the_committed_diagrams_are_current(checkout, capsys):
    assert stale(checkout, capsys) == []


def test_no_generated_file_names_a_line_of_code(fresh):
    assert [name for name, data in fresh.items() if re.search(rb"\.py:\d", data)] == []


def test_the_reference_page_explains_every_guard():
    page = (ROOT / "docs/reference/transitions.md").read_text(encoding="utf-8")
    assert [guard for guard in [*GUARDS, "quiet"] if f"\n| `{guard}` |" not in page] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("diagrams/lifecycle.dot", "released -> requested", "unknown -> requested"),
        ("diagrams/lifecycle.svg", ">reopen<", ">retry<"),
        ("diagrams/lifecycle.svg", "<title>held&#45;&gt;failed", "<title>held&#45;&gt;denied"),
        ("diagrams/lifecycle.svg", "DOT sha256 ", "DOT sha256 0"),
        ("diagrams/lifecycle.svg", "</svg>", ""),
        ("diagrams/lifecycle.mmd", "reopen", "retry"),
        ("diagrams/policy.svg", "customer", "anyone"),
        ("diagrams/change.svg", "became wider", "became narrower"),
        ("diagrams/action.svg", "step 8", "step 9"),
        ("docs/reference/transitions.md", "`quiet`", ""),
    ],
)
def test_check_names_a_changed_file_and_generating_mends_it(checkout, capsys, name, old, new):
    path = checkout / name
    changed = path.read_bytes().replace(old.encode(), new.encode())
    path.write_bytes(changed)
    assert stale(checkout, capsys) == [name]
    assert path.read_bytes() == changed
    assert generate(["--root", str(checkout)]) == 0
    assert stale(checkout, capsys) == []


def test_the_diagram_check_names_missing_files(drawn_once, tmp_path, capsys):
    assert stale(tmp_path, capsys) == GENERATED


def test_check_ignores_positions_fonts_and_the_version_of_graphviz(checkout, capsys):
    path = checkout / "diagrams/lifecycle.svg"
    svg = path.read_text(encoding="utf-8").replace("Helvetica", "Times")
    svg = re.sub(r"\d+\.\d\d", "1.00", re.sub(r"graphviz version \S+", "graphviz version 99", svg))
    path.write_text(svg, encoding="utf-8")
    assert stale(checkout, capsys) == []
