"""The command `serve`."""

import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from actlatch.testing import Reply
from support import eventually
from support.cli import invoke, write_policy
from support.serve import serve_process

OPERATORS = '[operators]\nann = { may = ["approve", "run"] }'
REQUEST = {"id": "r1", "operation": "notify", "target": "t1", "payload": {"text": "hello"}}
SECRET = "a-secret-of-the-proxy"


def client_of(server, **headers):
    return httpx.Client(
        base_url=server.url, headers=headers, trust_env=False, verify=False, timeout=60
    )


def bearer(folder):
    return f"Bearer {invoke(folder, 'token', 'ann').out.strip()}"


def is_listening(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", httpx.URL(server.url).port)) == 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--user-header X-User", "ACTLATCH_PROXY_SECRET"),
        ("--user-header X-User:", "a header's name"),
        ("--allow-host https://example.com", "not a host name"),
        ("--root-path ops", "such as /ops"),
        ("--port 0 --demo --store a.db", "--demo brings its own"),
        ("--port 0 --engine a:b --mode mock", "--engine brings its own"),
        ("--port 0", "There is no policy"),
    ],
)
def test_a_bad_call_names_its_cause(tmp_path, words, cause):
    result = invoke(tmp_path, "serve", *words.split())
    assert (result.code, cause in result.err) == (2, True), result


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = invoke(tmp_path, "serve", "--demo", "--port", port)
    assert (result.code, f"port {port}. The port is in use." in result.err) == (2, True)


@pytest.mark.long
@pytest.mark.parametrize("use", ["actlatch.console", "sys.exit(actlatch.cli.main(['serve']))"])
def test_without_the_extra_the_error_names_it(use):
    script = f"import sys; sys.modules['starlette'] = None; import actlatch.cli; {use}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "the extra [console]" in done.stderr.splitlines()[-1]


@pytest.mark.long
def test_the_demo_has_something_to_decide_and_leaves_nothing_behind(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    with serve_process(tmp_path, "--demo", env={"TMPDIR": str(scratch)}) as server:
        with client_of(server) as client:
            assert client.get("/api/status").status_code == 401
            page = client.post("/sign-in", data={"link": server.link}, follow_redirects=True).text
            assert all(text in page for text in ("refund:A-1042", "480", "It arrived"))
            assert all(text in page for text in (">demo<", "This is a demo", ".60 left"))
            client.post("/api/approve", json={"id": "refund:A-1042"}).raise_for_status()
            eventually(lambda: '"event": "sent"' in server.printed())
        assert list(scratch.iterdir()) != []
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(120) == 0
    assert (list(scratch.iterdir()), "Traceback" in server.printed()) == ([], False)


@pytest.mark.long
@pytest.mark.parametrize("is_elsewhere", [True, False])
def test_links_to_another_loopback_port_are_warned_of(tmp_path, actlatch_receiver, is_elsewhere):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    alerts = f'[alerts]\nconsole = "http://localhost:{port - is_elsewhere}"'
    write_policy(tmp_path, actlatch_receiver.url, options=alerts)
    with serve_process(tmp_path, port=port) as server:
        assert (f"but this listens on port {port}" in server.printed()) == is_elsewhere


@pytest.mark.long
def test_sigterm_lets_a_request_under_way_finish(tmp_path, actlatch_receiver):
    write_policy(tmp_path, actlatch_receiver.url, timeout="2m", options=OPERATORS)
    token = bearer(tmp_path)
    with (
        serve_process(tmp_path) as server,
        client_of(server, authorization=token) as client,
        ThreadPoolExecutor(1) as pool,
    ):

        def answer_during_the_stop(_request):
            server.process.send_signal(signal.SIGTERM)
            eventually(lambda: not is_listening(server))
            return Reply()

        actlatch_receiver.respond = answer_during_the_stop
        answer = pool.submit(client.post, "/api/requests", json=REQUEST).result()
        assert server.process.wait(120) == 0
    assert (answer.json()["state"], len(actlatch_receiver.requests)) == ("confirmed", 1)
    assert token.split()[1] not in server.printed()


@pytest.mark.long
def test_behind_a_proxy_it_takes_the_name_the_host_and_the_prefix(tmp_path, actlatch_receiver):
    write_policy(tmp_path, actlatch_receiver.url, keys="approval = true", options=OPERATORS)
    words = ("--user-header", "X-User", "--allow-host", "ops.example.com", "--root-path", "/ops/")
    with (
        serve_process(tmp_path, *words, env={"ACTLATCH_PROXY_SECRET": SECRET}) as server,
        client_of(server, host="ops.example.com", **{"x-user": "ann"}) as client,
    ):
        assert server.link is None
        assert invoke(tmp_path, "login", "ann").out.startswith(f"{server.url}/sign-in#")
        assert client.get("/").headers["location"] == "/ops/sign-in?next=%2F"
        client.headers["x-actlatch-proxy-secret"] = SECRET
        assert 'href="/ops/actions"' in client.get("/").text
        assert client.get("/", headers={"host": "example.com"}).status_code == 400

        assert client.post("/api/requests", json=REQUEST).json()["state"] == "held"
        client.post("/api/approve", json={"id": "r1"}).raise_for_status()
        eventually(lambda: "needs_send" in server.printed())
        write_policy(tmp_path, actlatch_receiver.url, options=OPERATORS)
        eventually(lambda: "The old policy holds until you restart" in server.printed())
        assert actlatch_receiver.requests == []
        assert client.post("/api/requests", json=REQUEST).json()["state"] == "confirmed"
    assert len(actlatch_receiver.requests) == 1


@pytest.mark.long
def test_serve_and_reconcile_both_say_that_an_alert_failed(tmp_path, actlatch_receiver):
    actlatch_receiver.respond = lambda _request: Reply(500)
    alerts = f'[alerts]\nurls = ["{actlatch_receiver.url.replace("http", "json")}"]'
    for name in ("reconcile", "serve"):
        (folder := tmp_path / name).mkdir()
        write_policy(folder, actlatch_receiver.url, keys="approval = true", options=alerts)
        (folder / "one.jsonl").write_text(json.dumps(REQUEST))
        invoke(folder, "run", "one.jsonl")
    assert "An alert to" in invoke(tmp_path / "reconcile", "reconcile").err
    with serve_process(tmp_path / "serve") as server:
        eventually(lambda: "An alert to" in server.printed(), 120)
