"""What the commands tell a person to do next must be the thing that helps."""

import re
import shlex
import sqlite3
import time
from contextlib import closing

import pytest

from actlatch.cli.init import PLACEHOLDER_URL
from actlatch.testing.receiver import Receiver, Reply
from support.cli import invoke, start, write_policy, write_rows


@pytest.fixture
def receiver(tmp_path):
    with Receiver() as receiver:
        write_policy(tmp_path, receiver.url)
        write_rows(tmp_path, 3)
        yield receiver


@pytest.fixture
def cli(tmp_path, receiver):
    return lambda *arguments, **options: invoke(tmp_path, *arguments, **options)


def last_offer(text):
    return shlex.split(re.findall("run: actlatch (.*)", text)[-1])


@pytest.mark.long
def test_after_a_kill_each_command_names_what_is_still_in_flight(cli, tmp_path, receiver):
    receiver.script(Reply.hang())
    with start(tmp_path, "run", "rows.csv") as process:
        receiver.wait_for(1)
        process.kill()
    for command in (["recover"], ["status"], ["list", "--state", "unknown"]):
        out = cli(*command).out
        assert "Still in flight: 1 submitted action" in out
        assert [row["id"] for row in cli(*last_offer(out), "--json").rows] == ["r0"]
    with closing(sqlite3.connect(tmp_path / "actlatch.db")) as db, db:
        db.execute("UPDATE actions SET lease_until = ?", [time.time() + 2.5])
    rerun = cli("run", "rows.csv")
    assert re.fullmatch(r"Waiting for r0 until \S+Z at the latest: another run .*\n", rerun.err)
    assert (rerun.code, len(receiver.requests)) == (3, 3)
    assert "in flight" not in cli("status").out + cli("recover").out


@pytest.mark.parametrize(
    ("token", "status", "advice"),
    [("", 200, "variable TOKEN is"), ("x", 401, "Check the token"), ("x", 503, None)],
)
def test_a_run_stopped_by_outages_names_the_cause_if_the_adapters_code_shows_it(
    cli, tmp_path, receiver, token, status, advice
):
    write_policy(tmp_path, receiver.url, options='headers = { A = "${TOKEN}" }')
    receiver.script(Reply(status))
    out = cli("run", "rows.csv", "--stop-after", "1", env={"TOKEN": token}).out
    assert ("in a row. Check the destination" in out) == (advice is None)
    assert advice is None or advice in out


def test_a_dry_run_says_how_to_send_only_if_something_would_go(cli):
    assert "To send" in cli("run", "rows.csv", "--mode", "dry-run").out
    assert "To send" in cli("run", "rows.csv", "--mode", "read-only").out
    assert "To send" not in cli("run", "rows.csv", "--mode", "dry-run", "--target", "x").out


def test_a_run_that_reaches_a_limit_suggests_the_wait_option(cli, tmp_path, receiver):
    assert "--wait" not in cli("run", "rows.csv", "--target", "x").out
    write_policy(tmp_path, receiver.url, keys='limits = [{ count = 2, per = "1h" }]')
    assert "--wait" in cli("run", "rows.csv").out


def test_a_paused_run_ends_with_resume_which_says_what_it_lifted(cli):
    cli("init")
    cli("pause", "--operation", "notify")
    resume = last_offer(cli("run", "rows.csv").out)
    assert cli(*resume).out == "Lifted the pause on notify.\nNothing is paused.\n"
    assert cli(*resume).out == "Nothing is paused.\n"


def test_status_leads_to_the_approved_actions(cli, tmp_path, receiver):
    write_policy(tmp_path, receiver.url, keys="approval = true")
    cli("run", "rows.csv")
    cli("approve", "r1")
    assert [row["id"] for row in cli(*last_offer(cli("status").out), "--json").rows] == ["r1"]


def test_the_mistaken_flag_dry_run_is_refused_with_the_right_option(cli, receiver):
    result = cli("run", "rows.csv", "--dry-run")
    assert (result.code, "Use --mode dry-run" in result.err, receiver.requests) == (2, True, [])


def test_the_confirm_if_that_init_offers_keeps_an_error_from_confirming(cli, tmp_path, receiver):
    policy = tmp_path / "actlatch.toml"
    policy.unlink()
    cli("init")
    text = policy.read_text().replace('mode = "dry-run"', 'mode = "live"')
    text = text.replace(PLACEHOLDER_URL, receiver.url).replace("# confirm_if", "confirm_if")
    policy.write_text(text)
    receiver.script(*(Reply(json={"ok": ok}) for ok in (True, False, True)))
    rows = cli("run", "sample.csv", "--json").rows
    assert [row["state"] for row in rows] == ["confirmed", "unknown", "confirmed"]


def test_a_refused_request_for_a_token_points_to_the_oauth_table(cli, tmp_path, receiver):
    login = f'oauth = {{ token_url = "{receiver.url}", client_id = "a", client_secret = "b" }}'
    write_policy(tmp_path, receiver.url, options=login)
    receiver.script(Reply(401, json={"error": "invalid_client"}))
    assert "No OAuth token could be had (invalid_client)" in cli("run", "rows.csv").out


@pytest.mark.parametrize("options", ["", 'error_fields = ["why"]'])
def test_an_unknown_403_suggests_checking_the_token_and_not_sent_status(
    cli, tmp_path, receiver, options
):
    write_policy(tmp_path, receiver.url, options=options)
    receiver.respond = lambda _request: Reply(403, json={"why": "scope"})
    result = cli("run", "rows.csv", "--stop-after", "1")
    assert (result.code, "Check the token" in result.out) == (3, True)
    write_policy(tmp_path, receiver.url, options=re.search(r"not_sent_status = \S+", result.out)[0])
    rows = cli("run", "rows.csv", "--json").rows
    assert [row["state"] for row in rows] == ["unknown", "released", "released"]
