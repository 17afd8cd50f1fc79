"""Many actions at once: filters, exports and CSV. Also what `status` and `run` say is waiting."""

import csv
import json
import os
import pty
import re
import shlex
import tracemalloc

import pytest

from actlatch.request_files.exports import search_export
from actlatch.testing.receiver import Reply
from support.cli import finish, invoke, start, write_policy, write_rows

SAFE = ("resolve", "--as", "safe", "--note", "not there")
FROM = ("resolve", "--operation", "notify", "--from")


@pytest.fixture
def receiver(tmp_path, actlatch_receiver):
    write_policy(tmp_path, actlatch_receiver.url)
    write_rows(tmp_path, 4)
    return actlatch_receiver


@pytest.fixture
def cli(tmp_path, receiver):
    return lambda *arguments: invoke(tmp_path, *arguments)


@pytest.fixture
def send(cli, receiver):
    def send(*statuses):
        receiver.script(*map(Reply, statuses))
        return cli("run", "rows.csv")

    return send


def states(cli):
    return [row["state"] for row in cli("list", "--json").rows]


def code_in(result):
    return result.err.split()[-2:]


def offered(text, verb):
    return shlex.split(re.search(f"run: actlatch ({verb}.*)", text)[1])


def test_a_bulk_command_changes_nothing_until_its_count_is_confirmed(cli, send):
    send(500, 500, 500, 400)
    counted = cli(*SAFE, "--limit", "2")
    assert (counted.code, "2 unknown actions" in counted.out) == (2, True)
    assert cli(*SAFE, "--prefix", "r", *code_in(counted)).code == 2
    assert cli(*SAFE, "--as", "failed", "--limit", "2", *code_in(counted)).code == 2
    assert states(cli) == ["unknown", "unknown", "unknown", "failed"]
    assert cli(*SAFE, "--limit", "2", *code_in(counted)).code == 0
    reopen = ("reopen", "--note", "fixed", "--target", "t3", "--json")
    (asked,) = cli(*reopen).rows
    assert cli(*reopen, "--confirm", asked["confirm"]).code == 0
    assert states(cli) == ["released", "released", "unknown", "released"]


def test_a_confirmation_code_is_void_once_a_counted_action_is_sent_again(
    cli, send, tmp_path, receiver
):
    write_policy(tmp_path, receiver.url, keys='idempotent_for = "1h"')
    send(500)
    counted = cli(*SAFE, "--state", "unknown")
    send(500)
    assert cli(*SAFE, "--state", "unknown", *code_in(counted)).code == 2
    assert states(cli)[0] == "unknown"


@pytest.mark.long
@pytest.mark.parametrize(("typed", "after"), [("y", "unknown"), ("2", "released")])
def test_a_bulk_resolve_on_a_terminal_asks_for_the_count_and_skips_what_was_resent(
    cli, send, tmp_path, receiver, typed, after
):
    write_policy(tmp_path, receiver.url, keys='idempotent_for = "1h"')
    send(500, 500)
    ours, theirs = pty.openpty()
    with start(tmp_path, *SAFE, "--state", "unknown", stdin=theirs, stdout=theirs) as process:
        os.close(theirs)
        screen = b""
        while b"type their number" not in screen:
            screen += os.read(ours, 1000)
        write_rows(tmp_path, 1)
        send(500)
        os.write(ours, f"{typed}\n".encode())
        assert finish(process).code == 2
    os.close(ours)
    assert states(cli)[:2] == ["unknown", after]


@pytest.mark.parametrize(
    "arguments",
    [
        SAFE,
        (*SAFE, "r0", "--prefix", "r"),
        (*SAFE, "--state", "released"),
        (*SAFE, "r0", "--result", "1"),
        (*SAFE, "r0", "--where", "a=b"),
        (*SAFE, "--from", "rows.csv", "--operation", "notify", "--match", "id"),
        ("resolve", "--from", "rows.csv", "--match", "id"),
        (*FROM, "rows.csv", "--match", "reference"),
        ("resolve", "r0", "--as", "complete", "--note", "seen", "--result", "NaN"),
        ("resolve", "r0", "--as", "complete", "--note", "seen", "--result", "ch_1"),
    ],
)
def test_resolve_with_unclear_arguments_changes_nothing(cli, send, arguments):
    send(500)
    assert (cli(*arguments).code, states(cli)[0]) == (2, "unknown")


def test_a_null_result_is_shown_and_replayed_as_a_real_one(cli, send):
    send(500)
    cli("resolve", "r0", "--as", "complete", "--note", "seen", "--result", "null")
    assert re.search(r"result +null", cli("show", "r0").out)
    row = cli("run", "rows.csv", "--json").rows[0]
    assert (row["result"], row["result_kept"], row["kept_until"]) == (None, True, None)


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_an_export_confirms_exact_keys_and_ids_and_releases_nothing(
    cli, send, tmp_path, receiver, form
):
    send(500, 429, 500, 500)
    key = receiver.requests[0].headers["idempotency-key"]
    rows = [(key, "sent"), ("r1", "sent"), ("r2", "bounced"), ("R3", "sent"), ("r30", "sent")]
    lines = [json.dumps({"Our Ref": ref, "status": status}) for ref, status in rows]
    if form == "csv":
        lines = ["Report for May", "Our Ref;Status", *map(";".join, rows)]
    options = ("export", "--match", "our ref", "--where", "status=sent")
    (tmp_path / "export").write_text("\n".join([*lines, '"broken']))
    assert (cli(*FROM, *options).code, "confirmed" in states(cli)) == (2, False)
    (tmp_path / "export").write_text("\n".join(lines))
    assert cli(*FROM, *options, "--where", "satus=sent").code == 2
    assert "0 of 0" in cli(*FROM, *options, "--operation", "other").out
    assert "2 of 4" in cli(*FROM, *options).out.splitlines()[0]
    assert states(cli) == ["confirmed", "confirmed", "unknown", "unknown"]
    assert (send().code, len(receiver.requests), cli("audit").code) == (3, 4, 0)


@pytest.mark.slow
def test_an_export_is_searched_without_holding_its_cells(tmp_path):
    (file := tmp_path / "big.csv").write_text("ref\n" + "".join(f"{n:0500}\n" for n in range(8000)))
    tracemalloc.start()
    export = search_export(file, "ref", {}, {f"{7:0500}"}, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (export.rows, len(export.found), peak < file.stat().st_size / 4) == (8000, 1, True)


def test_no_cell_of_a_csv_list_starts_a_formula(cli, tmp_path):
    ids = ["=1+1", "+a", "-b", "@c", "d;=e", 'f,"g', "h-1"]
    rows = (json.dumps({"id": id, "operation": "notify", "target": "t"}) for id in ids)
    (tmp_path / "rows.jsonl").write_text("\n".join(rows))
    cli("run", "rows.jsonl")
    listed = [row["id"] for row in csv.DictReader(cli("list", "--csv").out.splitlines())]
    assert listed == ["'=1+1", "'+a", "'-b", "'@c", "d;'=e", 'f,"g', "h-1"]


def test_status_check_fails_while_something_needs_a_person(cli, send, tmp_path, receiver):
    send(500)
    assert (cli("status").code, cli("status", "--check", "--json").code) == (0, 1)
    cli(*SAFE, "r0")
    assert cli("status", "--check")[::2] == (0, "")
    cli("pause")
    assert cli("status", "--check").code == 1
    cli("resume")
    write_policy(tmp_path, receiver.url, keys="approval = true")
    assert "4 recent runs used another policy" in cli("status").err
    send()
    assert "Needs a person: 1 held." in cli("status", "--check").err


def test_a_kept_payload_is_counted_everywhere_and_shown_only_by_show(cli, send, tmp_path, receiver):
    write_policy(tmp_path, receiver.url, keys='keep_payload = "1d"')
    write_rows(tmp_path, 2, "the-kept-text")
    summary, status, report = send(429).out, cli("status").out, cli("report", "-o", "-").out
    assert ("kept payload: 1." in status, "1 action with a kept payload" in report) == (True, True)
    assert re.search(r"the-kept-text.*\nkept until +\d{4}", cli("show", "r0").out)
    lists = cli("ledger", "--json").out + cli("list", "--json").out + cli("list", "--csv").out
    assert "the-kept-text" not in summary + status + report + lists
    assert offered(summary, "reconcile") == offered(status, "reconcile")
    cli(*offered(status, "reconcile"))
    assert (states(cli), "kept payload" in cli("status").out) == (["confirmed"] * 2, False)


@pytest.mark.parametrize("resends", [False, True])
def test_the_summary_says_truly_whether_a_rerun_sends_an_unknown_again(
    send, tmp_path, receiver, resends
):
    write_policy(tmp_path, receiver.url, keys='idempotent_for = "1h"' * resends)
    out = send(500, 429).out
    assert ("sends an unknown again" in out, "is not tried again" in out) == (resends, not resends)
    assert ("No row is sent twice" in out) != resends
    send()
    assert [received.path for received in receiver.requests].count("/t0") == 1 + resends


def test_the_summary_offers_reconcile_when_the_destination_can_be_asked(
    cli, send, tmp_path, receiver
):
    verify = (
        f'[operations.notify.options.verify]\nurl = "{receiver.url}/find/{{id}}"\n'
        'found_if = { ref = "{id}" }'
    )
    write_policy(tmp_path, receiver.url, options=verify)
    out = send(500).out
    receiver.script(Reply(json={"ref": "r0"}))
    cli(*offered(out, "reconcile"))
    assert (states(cli)[0], "is not tried again" in out) == ("confirmed", False)
