"""What `show` says of an action that is not sent."""

import re

from actlatch.testing import Reply
from support.cli import invoke, write_policy, write_rows


def test_an_approved_action_over_a_limit_is_shown_with_the_time_of_the_denial(
    tmp_path, actlatch_receiver
):
    rules = 'approval = true\nlimits = [{ count = 1, per = "1h" }]'
    write_policy(tmp_path, actlatch_receiver.url, keys=rules)
    write_rows(tmp_path, 2)
    invoke(tmp_path, "run", "rows.csv")
    for id in ("r0", "r1"):
        invoke(tmp_path, "approve", id)
    assert "cannot go" not in invoke(tmp_path, "show", "r1").out
    rows = invoke(tmp_path, "run", "--approved", "--json").rows
    (denied,) = (row for row in rows if row.get("state") == "denied")
    room = re.search(r"Try again at (\S+Z)", denied["message"])[1]
    shown = invoke(tmp_path, "show", denied["id"]).out
    assert f"It cannot go before {room}, since the limit of 1 per 1h is reached" in shown
    assert len(actlatch_receiver.requests) == 1


def test_an_unknown_that_was_given_up_and_reopened_is_not_called_safe(tmp_path, actlatch_receiver):
    write_policy(tmp_path, actlatch_receiver.url)
    write_rows(tmp_path, 1)
    actlatch_receiver.script(Reply(500))
    invoke(tmp_path, "run", "rows.csv")
    invoke(tmp_path, "resolve", "r0", "--as", "failed", "--note", "No answer")
    for command in (("reopen", "r0", "--note", "Again"), ("show", "r0")):
        said = invoke(tmp_path, *command).out
        assert ("may have arrived" in said, "safe to run" in said) == (True, False)
        assert "nothing sends it until the request is made again" in said
