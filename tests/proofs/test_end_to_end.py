"""The promises, with real processes and with effects counted at a real server."""

import json
from collections import Counter
from subprocess import PIPE

import pytest

from actlatch.testing.receiver import Receiver, Reply
from support.cli import finish, invoke, spawn, start, write_policy, write_rows

pytestmark = pytest.mark.long


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def arrivals(receiver):
    return Counter(request.path for request in receiver.requests)


def once_each(count):
    return Counter(f"/t{n}" for n in range(count))


def test_a_thousand_rows_arrive_once_each_and_only_in_the_first_live_run(tmp_path, receiver):
    write_policy(tmp_path, receiver.url)
    write_rows(tmp_path, 1000)

    def run(*options):
        result = spawn(tmp_path, "run", "rows.csv", "--json", *options)
        assert result.err == ""
        assert [row["id"] for row in result.rows] == [f"r{n}" for n in range(1000)]
        return result.code, {(row["state"], row["replayed"]) for row in result.rows}

    assert run("--mode", "read-only") == (1, {("denied", False)})
    assert run("--mode", "dry-run") == (0, {("previewed", False)})
    assert run("--mode", "mock") == (0, {("confirmed", False)})
    assert receiver.requests == []
    assert invoke(tmp_path, "list", "--json").rows == []

    assert run() == (0, {("confirmed", False)})
    assert arrivals(receiver) == once_each(1000)
    assert len({request.headers["idempotency-key"] for request in receiver.requests}) == 1000

    assert run() == (0, {("confirmed", True)})
    assert arrivals(receiver) == once_each(1000)
    assert invoke(tmp_path, "audit").code == 0


def test_a_rerun_after_sigkill_sends_the_rest_and_reports_the_killed_row_unknown(
    tmp_path, receiver
):
    write_policy(tmp_path, receiver.url, timeout="2s")
    write_rows(tmp_path, 6)
    with start(tmp_path, "run", "rows.csv") as first:

        def kill_before_answering(request):
            if request.path == "/t2":
                first.kill()
                return Reply.hang()
            return Reply()

        receiver.respond = kill_before_answering
        assert first.wait(60) == -9
    assert arrivals(receiver) == once_each(3)

    rerun = spawn(tmp_path, "run", "rows.csv", "--json")

    assert rerun.code == 3
    assert all(line.startswith("Waiting for r2 until") for line in rerun.err.splitlines())
    states = ["confirmed", "confirmed", "unknown", "confirmed", "confirmed", "confirmed"]
    assert [row["state"] for row in rerun.rows] == states
    assert rerun.rows[2]["reason"] == "unknown_after_crash"
    assert "actlatch resolve r2 " in rerun.rows[2]["message"]
    assert arrivals(receiver) == once_each(6)


def test_twelve_processes_racing_on_a_new_store_give_one_effect_for_each_id(tmp_path, receiver):
    write_policy(tmp_path, receiver.url, timeout="2m")
    write_rows(tmp_path, 40)
    rows = (tmp_path / "rows.csv").read_text()
    racers = [start(tmp_path, "run", "-", "--json", stdin=PIPE) for _ in range(12)]
    # A write far past a pipe's capacity returns only once its process reads. Each then waits for
    # the end of its input, so that all twelve reach the missing store together.
    for racer in racers:
        racer.stdin.write(rows + (" " * 1000 + "\n") * 200)
        racer.stdin.flush()
    assert not (tmp_path / "actlatch.db").exists()
    for racer in racers:
        racer.stdin.close()
        racer.stdin = None
    results = [finish(racer) for racer in racers]

    assert [result.code for result in results] == [0] * 12
    # On a busy machine, a racer waits long enough for another's row to say so.
    said = [line for result in results for line in result.err.splitlines()]
    assert [line for line in said if not line.startswith("Waiting for r")] == []
    assert arrivals(receiver) == once_each(40)
    outcomes = [row for result in results for row in result.rows]
    assert Counter(row["state"] for row in outcomes) == {"confirmed": 12 * 40}
    assert sum(not row["replayed"] for row in outcomes) == 40
    assert invoke(tmp_path, "audit").code == 0


def test_a_marker_in_a_token_a_url_or_a_payload_is_in_no_store_file_or_output(tmp_path, receiver):
    token, url, payload = markers = ("tokenQ7Z", "urlQ7Z", "payloadQ7Z")
    headers = 'headers = { Authorization = "Bearer ${TOKEN}" }'
    write_policy(tmp_path, f"{receiver.url}/{url}", options=headers)
    write_rows(tmp_path, 5, text=payload)
    env = {"TOKEN": token}
    echo = {"echo": markers}
    replies = [Reply(status, json=echo) for status in (200, 400, 401, 500)]
    stored = []

    def keep_store_files():
        stored.extend(file.read_bytes() for file in tmp_path.glob("actlatch.db*"))

    def respond(request):
        # The write-ahead log is there only while the run is.
        keep_store_files()
        return [*replies, Reply.drop()][int(request.path[-1])]

    receiver.respond = respond
    results = [
        spawn(tmp_path, "run", "rows.csv", env=env),
        spawn(tmp_path, "run", "rows.csv", "--json", env=env),
    ]
    states = [row["state"] for row in results[1].rows]
    assert states == ["confirmed", "failed", "released", "unknown", "unknown"]
    commands = [
        *([name] for name in ("check", "status", "list", "ledger", "audit", "recover")),
        *(["show", f"r{n}"] for n in range(5)),
        *(["run", "rows.csv", "--mode", mode] for mode in ("read-only", "dry-run", "mock")),
        ["run", "rows.csv", "--field", "other={text}"],
    ]
    for command in commands:
        results += [invoke(tmp_path, *command, *form, env=env) for form in ([], ["--json"])]
    keep_store_files()

    first = receiver.requests[0]
    sent = json.dumps([first.path, first.headers["authorization"], first.json])
    printed = "".join(result.out + result.err for result in results)
    assert {result.code for result in results} == {0, 1, 3}
    assert any(b"notify" in content for content in stored)
    for marker in markers:
        assert marker in sent
        assert marker not in printed
        assert not any(marker.encode() in content for content in stored)
