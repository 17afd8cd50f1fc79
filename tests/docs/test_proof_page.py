"""docs/explanation/proof.md covers each promise, and names only tests that exist."""

import re
from pathlib import Path

TESTS = Path(__file__).parents[1]
PAGE = (TESTS.parent / "docs/explanation/proof.md").read_text(encoding="utf-8")


def missing(page):
    """The tests that `page` names and that are not there: in the file before the name, if any."""
    found = re.findall(r"(?:`([\w/]+\.py)` \| )?`(test_\w+)`", page)
    assert found
    sources = {
        path.relative_to(TESTS).as_posix(): path.read_text(encoding="utf-8")
        for path in TESTS.rglob("test_*.py")
    }
    sources[""] = "".join(sources.values())
    return [name for file, name in found if f"def {name}(" not in sources.get(file, "")]


def test_every_test_that_the_proof_page_names_exists():
    assert missing(PAGE) == []


def test_a_test_that_is_gone_or_in_another_file_is_noticed():
    here = "test_every_test_that_the_proof_page_names_exists"
    assert missing(f"`{here}`, `test_gone`, `test_store.py` | `{here}`") == ["test_gone", here]


def test_each_promise_has_a_row_on_the_proof_page():
    promises = (TESTS.parent / "docs/explanation/promises.md").read_text(encoding="utf-8")
    assert re.findall(r"(?m)^\| (\d+)\. ", PAGE) == re.findall(r"(?m)^## (\d+)\. ", promises)
