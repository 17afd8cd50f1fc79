"""The command line obeys `approvers` and `count`, and shows an approver what is asked."""

import json

import pytest

from actlatch import Policy, PolicyError
from support.cli import invoke

POLICY = """
mode = "mock"
[operations.refund]
targets = ["*"]
show = ["amount"]
approval = { approvers = ["ann", "bo", "cy"], count = 2 }
"""


@pytest.fixture
def actlatch(tmp_path):
    (tmp_path / "actlatch.toml").write_text(POLICY)
    (tmp_path / "rows.csv").write_text("id,target,amount,iban\nr1,c1,250.00,DE02\n")

    def call(*words):
        code, out, err = invoke(tmp_path, *words)
        return code, out + err

    call("run", "rows.csv", "--operation", "refund", "--by", "cy")
    return call


def test_two_approvers_release_what_a_third_asked_for(actlatch):
    code, text = actlatch("approve", "r1", "--by", "cy")
    assert (code, "cy asked for it" in text) == (2, True)
    assert actlatch("approve", "r1", "--by", "ann") == (
        0,
        "r1 is still held. Approved by ann. It needs 1 more approval, from: bo.\n",
    )
    assert "approved, and not sent yet" in actlatch("approve", "r1", "--by", "bo")[1]
    assert "1 confirmed" in actlatch("run", "--approved")[1]


def test_a_hold_keeps_its_approvers_for_an_operator_with_no_policy(actlatch, tmp_path):
    (tmp_path / "actlatch.toml").unlink()
    store = ("--store", "actlatch.db", "--mode", "mock")
    assert actlatch("approve", "r1", "--by", "eve", *store)[0] == 2
    assert "still held" in actlatch("approve", "r1", "--by", "ann", *store)[1]


def test_the_list_of_holds_has_only_the_fields_that_show_lists(actlatch):
    text = actlatch("list", "--state", "held")[1]
    assert ('amount="250.00"' in text, "0 of 2" in text, "DE02" in text) == (True, True, False)
    row = json.loads(actlatch("list", "--state", "held", "--json")[1])
    assert (row["shown"], row["requesters"]) == ({"amount": "250.00"}, ["cy"])


@pytest.mark.parametrize(
    ("approval", "fault"),
    [
        ("approvers = []", "approvers is empty"),
        ('approvers = ["ann", "Ann"]', r"approvers\[1\] names the same person twice"),
        ('approvers = ["ann "]', r"approvers\[0\] cannot be used"),
        ('approvers = ["ann"], count = 2', "count is more than the number of approvers"),
        ("count = 0", "count must be at least 1"),
    ],
)
def test_an_approval_that_cannot_work_is_refused(approval, fault):
    with pytest.raises(PolicyError, match=fault):
        Policy.parse(f"[operations.a]\napproval = {{ {approval} }}")
