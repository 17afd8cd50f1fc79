"""A command that a message offers must work when it is copied from the screen."""

import re
import shlex
import sqlite3
import subprocess
from contextlib import closing

import pytest

from actlatch.testing.receiver import Reply
from support.cli import COMMAND, invoke, write_policy, write_rows


def make_unknown(folder, receiver, *ids, flags=()):
    receiver.script(*[Reply(500)] * len(ids))
    rows = "".join(f"{id},notify,t{n}\n" for n, id in enumerate(ids))
    (folder / "rows.csv").write_text(f"id,operation,target\n{rows}", encoding="utf-8")
    result = invoke(folder, "run", "rows.csv", *flags)
    return re.findall(r"run: actlatch (resolve .*) --as", result.out)


@pytest.mark.parametrize("id", ["a\xa0b", "a\u202fb 'c'", "a\u200db", "a\\xa0b"])
def test_a_printed_command_finds_an_id_with_an_unprintable_character(
    tmp_path, actlatch_receiver, id
):
    write_policy(tmp_path, actlatch_receiver.url)
    (offer,) = make_unknown(tmp_path, actlatch_receiver, id)
    verb, copied = shlex.split(offer)
    assert invoke(tmp_path, "show", copied, "--json").rows[0]["id"] == id
    assert len(invoke(tmp_path, "ledger", "--id", copied, "--json").rows) == 1
    settled = invoke(tmp_path, verb, copied, "--as", "complete", "--note", "seen", "--json")
    assert [(row["id"], row["state"]) for row in settled.rows] == [(id, "confirmed")]


def test_a_printed_id_that_could_mean_two_actions_settles_neither(tmp_path, actlatch_receiver):
    write_policy(tmp_path, actlatch_receiver.url)
    make_unknown(tmp_path, actlatch_receiver, "a\xa0b", "a\\xa0b")
    assert "could mean two actions" in invoke(tmp_path, "show", "a\\xa0b").err
    assert invoke(tmp_path, "show", "a\\x5cxa0b", "--json").rows[0]["id"] == "a\\xa0b"


@pytest.mark.slow
def test_a_printed_command_finds_a_policy_in_a_folder_with_a_no_break_space(
    tmp_path, actlatch_receiver, program
):
    (folder := tmp_path / "June\xa02026's").mkdir()
    write_policy(folder, actlatch_receiver.url)
    flags = ("--policy", folder / "actlatch.toml")
    (offer,) = make_unknown(tmp_path, actlatch_receiver, "a", flags=flags)
    line = f"{shlex.join(COMMAND)} {offer} --as complete --note seen"
    done = subprocess.run([program("bash"), "-c", line], capture_output=True, text=True)
    assert "a is confirmed" in done.stdout


def test_running_the_approved_actions_tells_of_one_whose_approval_ran_out(
    tmp_path, actlatch_receiver
):
    write_policy(tmp_path, actlatch_receiver.url, keys="approval = true")
    write_rows(tmp_path, 2)
    invoke(tmp_path, "run", "rows.csv")
    invoke(tmp_path, "approve", "r0", "r1")
    with closing(sqlite3.connect(tmp_path / "actlatch.db")) as db, db:
        db.execute("UPDATE actions SET expires_at = 1.0 WHERE id = 'r0'")
    (offer,) = re.findall("run: actlatch (.*)", invoke(tmp_path, "run", "--approved").err)
    assert [row["id"] for row in invoke(tmp_path, *shlex.split(offer), "--json").rows] == ["r0"]
    assert [received.path for received in actlatch_receiver.requests] == ["/t1"]


def test_status_names_an_action_that_was_found_not_sent_until_it_runs_again(
    tmp_path, actlatch_receiver
):
    url = actlatch_receiver.url
    verify = f'url = "{url}/?k={{key}}", found_if = {{ k = "{{key}}" }}, absent_if = {{ n = 0 }}'
    write_policy(tmp_path, url, keys='absent_after = "1ms"', options=f"verify = {{ {verify} }}")
    write_rows(tmp_path, 1)
    actlatch_receiver.script(Reply.drop(), Reply(401), Reply(json={"n": 0}))
    invoke(tmp_path, "run", "rows.csv")
    assert "http_401" in invoke(tmp_path, "reconcile").err
    invoke(tmp_path, "reconcile")
    status = invoke(tmp_path, "status", "--check")
    assert (status.code, "Make each request again" in status.out) == (1, True)
    assert [
        invoke(tmp_path, *words).code for words in (["run", "rows.csv"], ["status", "--check"])
    ] == [0, 0]
