"""Write the diagrams and the generated reference files, or with --check, find stale ones."""

import argparse
import hashlib
import itertools
import json
import re
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

from actlatch import Attempt, Engine, Observation, Policy, Request, diagram
from actlatch.adapters.policy_schema import policy_schema
from actlatch.diagrams.diagram import Diagram
from actlatch.diagrams.views.coverage import coverage_graph
from actlatch.diagrams.views.lifecycle import GUARD_GROUPS, guard_terms
from actlatch.engine import runner_of
from actlatch.lifecycle.table import ACTION_GUARDS, GUARDS, TABLE
from actlatch.model.errors import ActlatchError, InDoubt
from actlatch.model.states import Mode
from actlatch.store.sqlite.store import SqliteStore
from actlatch.testing.coverage.tally import Tally
from actlatch.testing.scripted_mock import ScriptedMock

HERE = Path(__file__).parent
SVG = "{http://www.w3.org/2000/svg}"

PAGE = """\
<!-- Written by diagrams/generate.py from the lifecycle table. Do not edit. -->
# Transitions and guards

These are all the moves that a request can make. The engine runs the table that this page and the
diagram are made from.

![The lifecycle of a request](../../diagrams/lifecycle.svg)

## Transitions

{transitions}

`released` means known not sent, and `unknown` means maybe sent. `denied` and `previewed` end a run
and leave the stored action, if there is one, untouched.

## Guards

A guard's verdict is `passed`, `failed` or `skipped`, which means that it had nothing to judge. A
move needs each of its guards to be `passed` or `skipped`; `not approved` needs `approved` to be
`failed`. A guard that gave no verdict closes every move that names it. When several fail, the first
in this table gives the reason.

{guards}

## Making this page

`make diagrams` writes this page and the pictures in `diagrams/`.
`python diagrams/generate.py --check` writes nothing, and exits 1 if one is stale. Both need
Graphviz.
"""


def markdown_table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def reference_page() -> str:
    transitions = [
        [
            f"`{row.trigger}`" + (f" as `{row.word}`" if row.word else ""),
            ", ".join(f"`{source}`" for source in row.sources),
            f"`{row.dest}`",
            row.by,
            "any" if row.modes == tuple(Mode) else ", ".join(row.modes),
            ", ".join(term if term in GUARD_GROUPS else f"`{term}`" for term in guard_terms(row)),
            row.when + (f"; only with `{row.opt_in}`" if row.opt_in else ""),
        ]
        for row in TABLE
    ]
    guards = [
        [f"`{name}`", ", ".join(g for g in GUARD_GROUPS if name in GUARD_GROUPS[g]), meaning]
        for name, meaning in (GUARDS | ACTION_GUARDS).items()
    ]
    return PAGE.format(
        transitions=markdown_table(
            ["trigger", "from", "to", "by", "modes", "guards", "when"], transitions
        ),
        guards=markdown_table(["guard", "groups", "passes when"], guards),
    )


class LostReply:
    """A destination that takes a second, and whose answer never comes. It also keeps the time."""

    def __init__(self) -> None:
        self.now = datetime(2025, 3, 3, 9, 30, tzinfo=UTC).timestamp()

    def submit(self, request: Request, attempt: Attempt) -> None:
        self.now += 0.25
        attempt.mark("request written")
        self.now += 1
        # Any other exception is recorded with its line number, which each edit here would move.
        raise InDoubt("reply_lost")


def sample_action(policy: Policy) -> Diagram:
    """A refund that is held, approved, sent without an answer and settled, on a real engine."""
    bank = LostReply()
    refund = Request("refund:A-17", "refund", "order-17", {"amount": 640})
    with tempfile.TemporaryDirectory() as folder:
        store = SqliteStore(Path(folder, "actlatch.db"), clock=lambda: bank.now)
        with Engine(policy, store=store, adapters={"refund": bank}) as engine:
            engine.run(refund)
            bank.now += 754
            engine.approve(refund.id, "The parcel came back", by="support lead")
            bank.now += 41
            engine.run(refund)
            bank.now += 3900
            engine.resolve(refund.id, "complete", "It is on the bank statement", by="on call")
            return diagram(engine, action=refund.id)


def sample_coverage(policy: Policy) -> Diagram:
    """What a suite reaches that tries the usual cases, and forgets the rarer ones."""
    tally, mock, ids = Tally(HERE.resolve()), ScriptedMock(), itertools.count()
    adapters = dict.fromkeys(policy.operations, mock)
    with (
        tempfile.TemporaryDirectory() as folder,
        Engine(policy, store=Path(folder, "actlatch.db"), mode="mock", adapters=adapters) as engine,
    ):
        tally.watch_runner(runner_of(engine))

        def run(operation: str, target: str, **payload: object) -> Request:
            request = Request(f"{operation}:{next(ids)}", operation, target, payload)
            engine.run(request)
            return request

        for operation, target in (("refund", "order-17"), ("notify", "team-a")):
            sent = run(operation, target, amount=20)
            engine.run(Request(sent.id, operation, target, {"amount": 21}))
            run(operation, "everyone", amount=20)
            mock.script("refused", "not_sent")
            engine.reopen(run(operation, target, amount=20).id, "The account is open again")
            engine.run(run(operation, target, amount=20))
            for word in ("complete", "failed", "safe"):
                mock.script("error")
                unknown = run(operation, target, amount=20)
                run(operation, target, amount=20)
                engine.resolve(unknown.id, word, "The destination's records say so")
            engine.resolve(unknown.id, "complete", "It arrived after all")
            mock.script(None, "refused", "not_sent", late=True)
            for _ in range(3):
                run(operation, target, amount=20)
            mock.script_recheck(Observation(target="another"))
            run(operation, target, amount=20)
        engine.approve(run("refund", "order-17", amount=640).id)
        engine.run_approved()
        engine.reject(run("refund", "order-17", amount=640).id)
        run("refund", "order-17", amount=5000)
        run("refund", "order-17")
    return Diagram(coverage_graph(tally.results()))


def generated() -> dict[str, bytes]:
    before, after = Policy.load(HERE / "before.toml"), Policy.load(HERE / "after.toml")
    return {
        "diagrams/lifecycle.dot": diagram().render("dot"),
        "diagrams/lifecycle.mmd": diagram().render("mermaid"),
        "diagrams/lifecycle.svg": stamped_svg(diagram()),
        "diagrams/policy.svg": stamped_svg(diagram(after)),
        "diagrams/change.svg": stamped_svg(diagram(after, against=before)),
        "diagrams/action.svg": stamped_svg(sample_action(after)),
        "diagrams/coverage.svg": stamped_svg(sample_coverage(after)),
        "docs/reference/transitions.md": reference_page().encode(),
        "docs/reference/policy.schema.json": f"{json.dumps(policy_schema(), indent=2)}\n".encode(),
    }


def stamped_svg(drawing: Diagram) -> bytes:
    """The SVG with the digest of its DOT, which stands for all that `svg_content` leaves out."""
    digest = hashlib.sha256(drawing.render("dot")).hexdigest()
    return drawing.render("svg") + f"<!-- DOT sha256 {digest} -->\n".encode()


def svg_content(svg: bytes) -> object:
    """The stamp, and each node and edge with its words: what no version or font changes."""

    def words(element: ElementTree.Element) -> list[str]:
        return sorted(w for text in element.iter(f"{SVG}text") for w in (text.text or "").split())

    try:
        root = ElementTree.fromstring(svg)
    except ElementTree.ParseError:
        return None
    # Versions of Graphviz differ on whether an edge's title names its ports.
    parts = sorted(
        (re.sub(r":\w+", "", group.findtext(f"{SVG}title", "")), words(group))
        for group in root.iter(f"{SVG}g")
        if group.get("class") in ("node", "edge")
    )
    return re.findall(rb"DOT sha256 (\w+)", svg), parts, words(root)


def is_current(path: Path, fresh: bytes) -> bool:
    if not path.exists():
        return False
    if path.suffix == ".svg":
        return svg_content(path.read_bytes()) == svg_content(fresh)
    return path.read_bytes().splitlines() == fresh.splitlines()


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 if stale")
    parser.add_argument(
        "--root", type=Path, default=Path(__file__).parents[1], help="the checkout's top folder"
    )
    args = parser.parse_args(argv)
    try:
        files = generated()
    except ActlatchError as error:
        print(error, file=sys.stderr)
        return 2
    stale = [name for name, fresh in files.items() if not is_current(args.root / name, fresh)]
    for name in stale:
        if args.check:
            print(f"{name} is stale. Run: python diagrams/generate.py", file=sys.stderr)
        else:
            (args.root / name).parent.mkdir(parents=True, exist_ok=True)
            (args.root / name).write_bytes(files[name])
            print(f"Wrote {name}")
    return 1 if args.check and stale else 0


if __name__ == "__main__":
    sys.exit(main())
