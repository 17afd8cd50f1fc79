"""The Mermaid, as Mermaid's own parser reads it and as Chromium then shows it."""

import json
import subprocess

import pytest

from actlatch import Policy, diagram
from actlatch.lifecycle.table import EDGES
from support import policy_text, request

pytestmark = pytest.mark.long

USUAL_EDGES = {edge for edge in EDGES if edge[1] not in ("resend", "absent", "abandon")}
AWKWARD = [
    '"]; a --> b["',
    "<img src=x> &amp; #35;",
    "`a` **b** _c_ [d](e)",
    "%%{init: {}}%% |x|",
    "direction LR",
    "end",
    "1. a - b",
    r"\n \N $$x$$ $$$",
    "fa:fa-car fab:fa-x",
    "style a:#b;",
    "www.example.com",
    "é 日本語 🙂 ﬂ°°35¶ß",
]

DRAW = """async text => {
  await mermaid.parse(text);
  const {db} = await mermaid.mermaidAPI.getDiagramFromText(text);
  const edges = db.getEdges().filter(edge => edge.stroke != "invisible")
    .map(edge => [edge.start, edge.text, edge.end]);
  document.body.innerHTML = (await mermaid.render("picture", text)).svg;
  const labels = [...document.querySelectorAll("foreignObject")];
  const tags = [...document.querySelectorAll("foreignObject *")].map(tag => tag.localName);
  return [edges, labels.map(label => label.firstChild.innerText).join(" "), tags];
}"""


@pytest.fixture(scope="module")
def page(program, tmp_path_factory):
    from playwright.sync_api import sync_playwright

    folder = tmp_path_factory.mktemp("mermaid")
    program("node")
    quiet = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(
        [program("npm"), "install", "--prefix", folder, *quiet, "mermaid@11"], check=True
    )
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        page.add_script_tag(path=folder / "node_modules/mermaid/dist/mermaid.min.js")
        yield page


def shown(page, drawing, expected=USUAL_EDGES):
    edges, text, tags = page.evaluate(DRAW, drawing.render("mermaid").decode())
    moves = [
        (source, label.split("<br")[0].replace("<b>", "").replace("</b>", "").split()[-1], dest)
        for source, label, dest in edges
    ]
    assert sorted(moves) == sorted(expected)
    assert set(tags) <= {"div", "span", "p", "b", "br", "wbr"}
    return " ".join(text.split())


def test_mermaid_finds_exactly_the_tables_edges_and_refuses_a_broken_text(page):
    assert "[mock or live, has_token, target guards]" in shown(page, diagram(), EDGES)
    with pytest.raises(Exception, match="Parse error"):
        page.evaluate(DRAW, diagram().render("mermaid").decode().replace('"|', "|", 1))


def test_an_overview_has_each_row_and_the_order_of_steps(page):
    names = [json.dumps(text, ensure_ascii=False) for text in AWKWARD]
    rules = "".join(f'\n[operations.{name}]\ntargets = ["a"]' for name in names)
    rules += '\nrequires = [{ operation = "end", id = "x" }]'
    words = shown(page, diagram(Policy.parse(rules)), ())
    assert all(f"{text}, own adapter what: to a" in words for text in AWKWARD)
    assert f"{AWKWARD[-1]} waits for end" in words


@pytest.mark.parametrize("text", AWKWARD)
def test_awkward_ids_names_targets_marks_and_notes_stay_text(page, world, text):
    quoted = json.dumps(text, ensure_ascii=False)
    rules = f'targets = ["*"]\napproval = true\n[operations.{quoted}]\ntargets = [{quoted}]'
    engine = world.engine(rules, world.poster(lambda _, attempt: attempt.mark(text)))
    engine.run(request(text, text))
    engine.approve(text, text, by="lead")
    engine.run(request(text, text))
    action = shown(page, diagram(engine, action=text))
    for sentence in (f"{text} is confirmed", f"notify to {text},", f'"{text}"', f'mark: "{text}"'):
        assert sentence in action
    assert f"{text} impossible" in shown(page, diagram(engine))
    older = Policy.parse(policy_text(mode="dry-run"))
    assert f"wider: {text}: " in shown(page, diagram(engine, against=older))
    assert f"Traffic of {text}:" in shown(page, diagram(engine, traffic=True, operation=text))
