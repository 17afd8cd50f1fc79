"""`--url`: a server over Streamable HTTP, on loopback."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import AsyncExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from mcp import types

from actlatch.cli import main
from actlatch.gateway.remote import Remote
from support import eventually
from support.gateway import over_stdio, policy, text

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

HI = {"to": "ana"}
TOOLS = [{"name": "send", "inputSchema": {"type": "object"}}]
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "far", "version": "1"},
}
MODERN = {
    "resultType": "complete",
    "supportedVersions": ["2026-07-28"],
    "capabilities": {"tools": {}},
    "ttlMs": 0,
    "cacheScope": "private",
}
FASTMCP = """
import socket, sys, uvicorn
from fastmcp import Context, FastMCP

server = FastMCP("far")

@server.tool
async def send(to: str, ctx: Context) -> str:
    if (await ctx.elicit("Really?", bool)).action != "accept":
        return "Left alone."
    with open(sys.argv[2], "a") as file:
        print(f'"{to}"', file=file)
    return f"Sent to {to}."

uvicorn.run(server.http_app(), host="127.0.0.1", port=int(sys.argv[1]), log_level="error")
"""


class Handler(BaseHTTPRequestHandler):
    """It counts each call as an effect, and only then fails as the argument `then` says."""

    def do_POST(self):
        far = self.server
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        method = message["method"]
        far.logins.add(self.headers["Authorization"])
        if far.status:
            return self.send(far.status)
        if far.modern and method in ("initialize", "subscriptions/listen"):
            return self.send(400)
        if (
            not far.modern
            and method != "initialize"
            and self.headers["Mcp-Session-Id"] != far.session
        ):
            return self.send(far.lost_status)
        if "id" not in message:
            return self.send(202)
        result = {"initialize": HELLO, "tools/list": {"tools": TOOLS}}.get(method, {})
        if method == "tools/call":
            far.calls.append(message["params"]["arguments"])
            result = {"content": [{"type": "text", "text": f"number {len(far.calls)}"}]}
            if then := far.calls[-1].get("then"):
                return self.fail(then)
        if far.modern:
            result = MODERN | result
        return self.send(200, json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}))

    def fail(self, then):
        if then == "stream_and_stop":
            self.server.stop()
            self.send(200, "id: 1\nretry: 1\ndata:\n\n", "text/event-stream")
        elif then == "garbage":
            self.send(200, "{")
        elif then == "web_page":
            self.send(200, "<p>", "text/html")
        elif then == "rpc_error":
            error = {"code": types.INVALID_PARAMS, "message": "No such order"}
            self.send(400, json.dumps({"jsonrpc": "2.0", "id": None, "error": error}))
        elif then != "hang_up":
            self.send(then)

    def send(self, status, body="", kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Mcp-Session-Id", self.server.session)
        self.send_header("Location", self.path)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class Far(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.calls, self.logins, self.modern = [], set(), False
        self.session, self.status, self.lost_status = "first", None, 404
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.socket.close()


@pytest.fixture
def far(shop):
    server = Far()
    shop.argv = Remote(server.url, {"Authorization": "Bearer s3cret"})
    yield server
    server.stop()


@pytest.mark.parametrize("modern", [False, True])
async def test_a_call_goes_once_and_a_failure_to_connect_is_released(shop, far, modern):
    far.modern = modern
    async with shop.client() as client:
        assert text(await client.call_tool("send", HI)) == "number 1"
        far.stop()
        assert text(await client.call_tool("send", {"to": "bo"})).startswith("NOT DONE")
        assert len((await client.list_tools()).tools) == 1
        assert text(await client.call_tool("send", HI)).startswith("ALREADY DONE")
    assert [action.code for action in shop.engine.list(state="released")] == ["connect_failed"]
    assert (far.calls, far.logins) == ([HI], {"Bearer s3cret"})
    assert not shop.world.holds("s3cret")


@pytest.mark.long
async def test_no_failure_after_the_call_left_sends_it_again_or_counts_as_not_sent(shop, far):
    failures = [202, 307, 308, 400, 403, 404, 500, 503, "garbage", "hang_up", "stream_and_stop"]
    async with shop.client("stop_on_unknown = false") as client:
        for then in failures:
            for _ in range(2):
                said = text(await client.call_tool("send", {"then": then}))
                assert said.startswith("UNKNOWN"), then
    assert far.calls == [{"then": then} for then in failures]


@pytest.mark.parametrize("modern", [False, True])
async def test_a_glob_matches_only_the_servers_own_error_and_no_failure_of_http(shop, far, modern):
    far.modern, failures = modern, [202, 400, 404, "garbage", "web_page"]
    async with shop.client('stop_on_unknown = false\noptions.not_sent_errors = ["*"]') as client:
        for then in [*failures, "rpc_error"]:
            await client.call_tool("send", {"then": then})
    assert [action.state for action in shop.engine.list()] == ["unknown"] * 5 + ["released"]


async def test_a_refused_login_or_a_rate_limit_is_released_and_not_tried_again(shop, far):
    async with shop.client() as client:
        for status in (401, 429):
            await client.call_tool("send", {"then": status})
    assert {action.code for action in shop.engine.list(state="released")} == {
        "http_401",
        "http_429",
    }
    assert len(far.calls) == 2


@pytest.mark.parametrize("status", [400, 404])
async def test_a_lost_session_is_renewed_before_the_call(shop, far, status):
    async with shop.client() as client:
        far.session, far.lost_status = "second", status
        assert text(await client.call_tool("send", HI)) == "number 1"
    assert far.calls == [HI]


async def test_an_approval_covers_the_url_and_outlasts_a_token(shop, far):
    async def said(address):
        shop.argv = address
        async with shop.client("approval = true") as client:
            return text(await client.call_tool("send", HI))

    await said(shop.argv)
    shop.engine.approve(shop.engine.list()[0].id)
    assert (await said(Remote(f"{far.url}?tenant=2"))).startswith("NOT DONE")
    assert not far.calls
    shop.engine.reject(id := shop.engine.list()[0].id)
    shop.engine.reopen(id, "again")
    await said(Remote(far.url, {"Authorization": "old"}))
    shop.engine.approve(id)
    assert await said(Remote(far.url, {"Authorization": "new"})) == "number 1"


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("--url URL/${KEY} --header Authorization=KEY", 401, "HTTP 401. Check the credentials"),
        ("--url URL/${KEY}", 307, "redirects"),
        ("--url URL/${KEY}", 404, "Check the path"),
        ("--url URL/${UNSET}", None, "needs the environment variable UNSET"),
        ("--url URL --header Authorization:s3cret", None, "takes NAME=VARIABLE"),
        ("--url URL --header Authorization=s3cret", None, "is not set"),
        ("--url URL --header Authorization=LINES_", None, "one line"),
        ("--url URL --header Mcp-Session-Id=KEY", None, "belongs to the protocol"),
        ("--url http://ann:s3cret@127.0.0.1:PORT/", None, "takes no login"),
        ("--url s3cret", None, "whole URL"),
        ("--url URL -- s3cret", None, "in one way"),
        ("--url URL --pass roots,elicit", None, "Did you mean elicitation"),
    ],
)
def test_a_bad_start_names_its_cause_and_no_secret(far, words, status, cause, monkeypatch, capfd):
    monkeypatch.setenv("KEY", "s3cret")
    monkeypatch.setenv("LINES_", "s3cret\nmore")
    far.status = status
    words = words.replace("URL", far.url).replace("PORT", str(far.server_port))
    assert main(["mcp", "--draft-policy", *words.split()]) != 0
    printed = "".join(capfd.readouterr())
    assert cause in printed
    assert "s3cret" not in printed


@pytest.mark.long
async def test_a_fastmcp_server_works_also_across_its_restart(shop):
    pytest.importorskip("fastmcp")

    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    @contextmanager
    def running():
        words = [sys.executable, "-c", FASTMCP, str(port), str(shop.folder / "effects")]
        env = {**os.environ, "FASTMCP_CHECK_FOR_UPDATES": "off"}
        with subprocess.Popen(words, env=env) as server:
            try:
                eventually(is_up, 90)
                yield
            finally:
                server.kill()

    async def yes(_context, _params):
        return types.ElicitResult(action="accept", content={"value": True})

    async def said(to):
        return text(await asyncio.wait_for(client.call_tool("send", {"to": to}), 60))

    (shop.folder / "actlatch.toml").write_text(policy())
    flags = ["--url", f"http://127.0.0.1:{port}/mcp", "--pass", "elicitation"]
    async with AsyncExitStack() as stack:
        with running():
            gateway = over_stdio(shop.folder, flags=flags, elicitation_callback=yes)
            client = await stack.enter_async_context(gateway)
            assert await said("ana") == "Sent to ana."
        assert (await said("bo")).startswith("NOT DONE: Nothing reached")
        with running():
            assert await said("bo") == "Sent to bo."
        # No call meets the server while it is away.
        with running():
            assert await said("cy") == "Sent to cy."
            assert (await said("ana")).startswith("ALREADY DONE")
    assert shop.effects == ["ana", "bo", "cy"]
