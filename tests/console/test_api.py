"""The JSON API, over real HTTP. Effects are counted at the receiver."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from actlatch import Refused, Request, StoreError
from actlatch.cli import main
from actlatch.request_files import read_requests
from support import eventually, raising, request, scripted
from support.api import serve

TWO_OF_THREE = 'approval = { approvers = ["ann", "bo", "cy"], count = 2 }'
ENVELOPE = '"id": "a-1", "operation": "notify", "target": "team-room"'


@pytest.fixture(params=["world", pytest.param("postgres_world", marks=pytest.mark.long)])
def any_world(request):
    return request.getfixturevalue(request.param)


def test_a_request_is_sent_once_and_recorded_under_its_tokens_name(world):
    with serve(world) as api:
        first, again, other = api.run().json(), api.run().json(), api.run(text="Bye")
        runs = api.get("ledger").json()["runs"]
    assert (first["state"], first["result"], first["replayed"]) == (
        "confirmed",
        {"status": 200},
        False,
    )
    assert (again["state"], again["result"], again["replayed"]) == (
        "confirmed",
        {"status": 200},
        True,
    )
    assert (other.status_code, other.json()["reason"]) == (200, "id_conflict")
    assert [run["by"] for run in runs] == ["bot"] * 3
    assert world.arrived == {"a-1": 1}


def test_a_caller_is_told_of_no_command_that_it_has_no_right_to(world):
    with serve(world, TWO_OF_THREE) as api:
        held, for_ann = api.run().json(), api.run(login="ann").json()
        api.post("reject", id="a-1")
        rejected = api.run()
        api.post("pause")
        paused = api.run("a-2")
    assert held["message"] == held["for_model"] == for_ann["for_model"]
    assert held["for_model"].startswith("NOT DONE YET")
    assert "actlatch approve a-1" in for_ann["message"]
    assert [each.json()["state"] for each in (rejected, paused)] == ["failed", "denied"]
    assert "actlatch" not in json.dumps(held) + rejected.text + paused.text


def test_many_clients_with_one_request_send_it_once(world):
    with serve(world) as api, ThreadPoolExecutor(8) as pool:
        api.token("bot")
        replies = list(pool.map(lambda _: api.run().json(), range(8)))
    assert [reply["state"] for reply in replies] == ["confirmed"] * 8
    assert world.arrived == {"a-1": 1}


def test_a_dry_run_sends_nothing(world):
    with serve(world, mode="dry-run") as api:
        assert api.run().json()["state"] == "previewed"
    assert world.arrived == {}
    world.engine().run(request())
    assert world.arrived == {"a-1": 1}


def test_an_unknown_is_a_200_that_holds_no_exception_text(world):
    with serve(world, adapter=world.poster(after=raising(OSError("SECRET")))) as api:
        replies = [api.run(), api.run()]
    assert [(each.status_code, each.json()["state"]) for each in replies] == [(200, "unknown")] * 2
    assert "SECRET" not in replies[0].text
    assert world.arrived == {"a-1": 1}


def test_a_client_that_hangs_up_cancels_nothing_and_gets_the_outcome_by_asking_again(world):
    entered, go_on = threading.Event(), threading.Event()
    adapter = world.poster(before=lambda *_: (entered.set(), go_on.wait(30)))
    body = f'{{{ENVELOPE}, "payload": {{"text": "Hello"}}}}'
    with serve(world, adapter=adapter) as api:
        url = urlsplit(api.url)
        with socket.create_connection((url.hostname, url.port)) as client:
            client.sendall(
                f"POST /api/requests HTTP/1.1\r\nHost: {url.netloc}\r\n"
                f"Authorization: Bearer {api.token('bot')}\r\n"
                f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
            )
            assert entered.wait(30)
        assert api.get("action", id="a-1").json()["state"] == "submitted"
        go_on.set()
        again = api.run().json()
    assert (again["state"], again["replayed"]) == ("confirmed", True)
    assert world.arrived == {"a-1": 1}


def test_a_store_that_fails_after_the_call_is_a_503_that_says_it_may_have_been_sent(
    world, monkeypatch
):
    store = world.store()

    def break_store(*_arguments):
        monkeypatch.setattr(store, "write", raising(StoreError("The disk is full.")))

    with serve(world, adapter=world.poster(after=break_store), store=store) as api:
        reply = api.run()
        monkeypatch.undo()
        eventually(lambda: api.engine.show("a-1").state == "confirmed")
        assert api.run().json()["replayed"]
    assert reply.status_code == 503
    assert "a-1 may have been sent" in reply.json()["error"]
    assert world.arrived == {"a-1": 1}


def test_a_body_is_the_same_request_as_the_same_line_of_a_file(world, tmp_path):
    line = '\ufeff{"id": 17, "operation": "notify", "target": " room ", "payload": {"n": 1.0}}\r\n'
    (tmp_path / "rows.jsonl").write_text(line, encoding="utf-8")
    with serve(world) as api:
        sent = api.send("POST", "/api/requests", content=line.encode()).json()
        [replay] = api.engine.run_many(read_requests(tmp_path / "rows.jsonl"))
    assert (sent["state"], replay.replayed) == ("confirmed", True)
    assert world.arrived == {"17": 1}


def with_payload(text):
    return f'{{{ENVELOPE}, "payload": {text}}}'


BAD_BODIES = {
    "": "not valid JSON",
    "id=a-1": "not valid JSON",
    f"{{{ENVELOPE}}} {{{ENVELOPE}}}": "not valid JSON",
    f"[{{{ENVELOPE}}}]": "one JSON object",
    f"{{{ENVELOPE}}}".encode("utf-16"): "not UTF-8",
    f'{{{ENVELOPE}, "by": "ann"}}': '"by" cannot be given',
    f'{{{ENVELOPE}, "paylod": {{}}}}': "Did you mean payload?",
    f'{{{ENVELOPE}, "\\ud800": 1}}': "no field",
    f'{{{ENVELOPE}, "id": "a-2"}}': 'key "id" appears twice',
    '{"id": "a-1", "operation": "notify"}': '"target" is missing',
    '{"id": " ", "operation": "notify", "target": "t"}': '"id" is empty',
    '{"id": "NaN", "operation": "notify", "target": "t"}': "a missing number",
    '{"id": "a\\nb", "operation": "notify", "target": "t"}': "control character",
    '{"id": true, "operation": "notify", "target": "t"}': "text or a whole number",
    with_payload('"SECRET"'): '"payload" must be a JSON object',
    with_payload('{"n": NaN}'): "NaN and Infinity",
    with_payload('{"n": 1e999}'): "would change",
    with_payload('{"n": 0.12345678901234567890123}'): "would change",
    with_payload(f'{{"n": {"9" * 5000}}}'): "longer than 600",
    with_payload('{"text": "SECRET\\ud800"}'): "lone surrogate",
    with_payload(f'{{"n": {"[" * 70}{"]" * 70}}}'): "more than 64 levels",
    with_payload(f'{{"n": {"[" * 100_000}{"]" * 100_000}}}'): "more than 64 levels",
}


def test_a_bad_body_is_a_400_that_names_the_cause_and_runs_nothing(world, no_collector):
    with serve(world) as api:
        for body, cause in BAD_BODIES.items():
            reply = api.send("POST", "/api/requests", content=body)
            assert (reply.status_code, cause in reply.json()["error"]) == (400, True), reply.text
            assert "SECRET" not in reply.text
        assert (api.engine.ledger(), world.arrived) == ([], {})
        api.send("POST", "/api/requests", content=with_payload('{"by": "anyone"}'))
    assert world.arrived == {"a-1": 1}


def test_a_bad_query_is_a_400_that_names_the_cause(world):
    causes = {
        "actions?stat=held": "Did you mean state?",
        "actions?state=unkown": "Did you mean unknown?",
        "actions?state=held&state=failed": "given twice",
        "actions?operation=": "is empty",
        "actions?target=a%00": "NUL",
        "actions?limit=0": "at least 1",
        "actions?limit=1001": "at most 1,000",
        "actions?limit=ten": "a whole number",
        f"actions?after={'9' * 30}": "earlier page",
        "ledger?since=2025-03-01T09:30+01:00": "%2B",
        "action": '"id" is missing',
        "status?verbose=1": "Remove it",
    }
    with serve(world) as api:
        for path, cause in causes.items():
            reply = api.send("GET", f"/api/{path}")
            assert (reply.status_code, cause in reply.json()["error"]) == (400, True), reply.text


def test_two_approvers_release_a_hold_and_its_requester_cannot(world):
    with serve(world, TWO_OF_THREE) as api:
        assert api.run(login="ann", amount=250).json()["state"] == "held"
        assert "asked for it" in api.post("approve", "ann", id="a-1").json()["error"]
        assert api.post("approve", "bo", id="a-1", by="cy").status_code == 400
        assert api.post("approve", "bo", id="a-1").json()["state"] == "held"
        assert api.post("approve", "bo", id="a-1").status_code == 409
        shown = api.get("action", id="a-1").json()
        assert shown["payload"] == {"amount": 250}
        assert shown["hold"] | {"why": ""} == {
            "requesters": ["ann"],
            "votes": ["bo"],
            "needed": 2,
            "approvers": ["ann", "bo", "cy"],
            "why": "",
        }
        assert api.post("approve", "cy", id="a-1", seen=shown["seen"]).json()["state"] == "released"
        assert world.arrived == {}
        assert api.run(amount=250).json()["state"] == "confirmed"
    assert world.arrived == {"a-1": 1}


def test_a_decision_on_an_earlier_hold_is_refused(world):
    with serve(world, "approval = true") as api:
        api.run()
        earlier = api.get("action", id="a-1").json()["seen"]
        assert (
            api.post("reject", id="a-1", note="Too much.", seen=earlier).json()["state"] == "failed"
        )
        assert api.run().json()["note"] == "Too much."
        assert api.post("reopen", id="a-1", note="Asked again.").json()["state"] == "released"
        assert api.run().json()["state"] == "held"
        for command in ("approve", "reject"):
            assert api.post(command, id="a-1", seen=earlier).status_code == 409
            assert api.post(command, id="a-1", seen=None).status_code == 400
        later = api.get("action", id="a-1").json()["seen"]
        assert api.post("approve", id="a-1", seen=later).status_code == 200


def test_safe_for_an_earlier_submission_does_not_let_a_later_one_go_again(world):
    with serve(world, adapter=world.poster(after=raising(OSError()))) as api:
        api.run()
        safe = {
            "as_": "safe",
            "note": "Not there.",
            "seen": api.get("action", id="a-1").json()["seen"],
        }
        assert api.post("resolve", id="a-1", **safe).json()["state"] == "released"
        api.run()
        assert api.post("resolve", id="a-1", **safe).status_code == 409
        assert api.run().json()["state"] == "unknown"
    assert world.arrived == {"a-1": 2}


def test_a_resolved_result_is_replayed_and_null_is_a_result(world):
    cases = {"a": {"result": {"n": 7}}, "b": {"result": None}, "c": {}}
    with serve(world, adapter=world.poster(after=raising(OSError()))) as api:
        for id, result in cases.items():
            api.run(id)
            api.post("resolve", id=id, as_="complete", note="Found.", **result)
        replays = [api.run(id).json() for id in cases]
        shown = api.post("evidence", id="a", kind="receipt").json()
        assert "Did you mean as_?" in api.post("resolve", id="a", **{"as": "safe"}).text
    kept = [(each["result"], each["result_kept"]) for each in replays]
    assert kept == [({"n": 7}, True), (None, True), (None, False)]
    assert (shown["history"][-1]["by"], shown["evidence"][0]["by"]) == ("ann", "ann")


def test_a_pause_stops_requests_until_it_is_lifted(world):
    with serve(world) as api:
        assert "Did you mean notify?" in api.post("pause", operation="notfy").json()["error"]
        [pause] = api.post("pause", operation="notify", reason="Audit").json()["pauses"]
        assert (pause["operation"], pause["reason"], pause["by"]) == ("notify", "Audit", "ann")
        assert len(api.send("POST", "/api/pause").json()["pauses"]) == 2
        assert api.send("POST", "/api/resume?operation=notify").status_code == 400
        assert len(api.post("resume", operation="notify").json()["pauses"]) == 1
        assert (api.run().json()["reason"], world.arrived) == ("capability_disabled", {})
        assert api.post("resume").json() == {"pauses": []}
        api.run()
    assert world.arrived == {"a-1": 1}


def test_pages_hold_each_matching_row_once(any_world):
    adapter = any_world.poster(before=scripted(None, Refused(), None, Refused()))

    def ids(path, key, **query):
        pages = [api.get(path, limit=2, **query).json()]
        while after := pages[-1]["next"]:
            pages.append(api.get(path, limit=2, after=after, **query).json())
        return ["".join(row["id"][-1] for row in page[key]) for page in pages]

    with serve(any_world, adapter=adapter) as api:
        for id in ("a%0", "a%1", "ab2", "ab3", "é/4"):
            api.engine.run(Request(id, "notify", f"room-{id[0]}"))
        any_world.clock.advance(3600)
        api.engine.reopen("ab3", "Again.")
        since = api.get("action", id="ab3").json()["updated_at"]
        assert ids("actions", "actions") == ids("ledger", "runs") == ["01", "23", "4"]
        assert ids("actions", "actions", prefix="a%") == ["01"]
        assert ids("actions", "actions", state="confirmed") == ["02", "4"]
        assert ids("actions", "actions", reason="refused") == ["1"]
        assert (
            ids("actions", "actions", target="room-é") == ids("ledger", "runs", id="é/4") == ["4"]
        )
        assert (
            ids("actions", "actions", operation="other")
            == ids("ledger", "runs", since="2999-01-01")
            == [""]
        )
        assert ids("actions", "actions", since=since[:19]) == ["3"]
        assert api.get("action", id="nobody").status_code == 404


def test_replies_have_the_forms_that_json_prints(world, capsys):
    def printed(*words):
        assert main([*words, "--json", "--store", str(world.path)]) == 0
        return json.loads(capsys.readouterr().out) | {"message": ""}

    with serve(world) as api:
        api.run()
        shown, runs = api.get("action", id="a-1").json(), api.get("ledger").json()["runs"]
        [listed] = api.get("actions").json()["actions"]
        assert api.get("status").json()["counts"] == {"confirmed": 1}
    assert shown | {"message": ""} == printed("show", "a-1") | {"seen": shown["seen"], "hold": None}
    assert listed | {"message": ""} == printed("list")
    assert runs[0] | {"message": ""} == printed("ledger")
