"""The gateway between the TypeScript SDK's client and servers, stock ones among them."""

import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from actlatch import Policy
from actlatch.admin.admin import Admin
from support import chromium, npm

pytestmark = pytest.mark.long

PACKAGES = (
    "@modelcontextprotocol/sdk@1.32.3",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
    "@modelcontextprotocol/server-memory@2026.8.31",
    "@playwright/mcp@0.0.86",
)
PAGE = b"""<!doctype html><title>Case</title>
<button onclick="this.remove(); document.forms[0].hidden = false">Next</button>
<form hidden method="post" action="/save">
<input name="reason" aria-label="Reason"><button>Save</button>
</form>"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(PAGE)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.posts.append((self.path, body.decode()))
        self.do_GET()

    def log_message(self, *_arguments):
        pass


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def home(program, tmp_path):
    """The scripts and the policy, beside the packages that they import."""
    folder = shutil.copytree(Path(__file__).with_name("stock"), tmp_path / "home")
    (folder / "node_modules").symlink_to(npm.installed(program("npm"), *PACKAGES))
    return folder


def test_an_agent_corrects_its_mistakes_alone_and_a_lost_refund_happens_once(program, home, site):
    node, work = program("node"), home / "work"
    work.mkdir()
    launch = {
        "executablePath": program("chromium"),
        "headless": True,
        "chromiumSandbox": False,
        "args": chromium.ARGUMENTS,
    }
    browser = {"browserName": "chromium", "isolated": True, "launchOptions": launch}
    timeouts = dict.fromkeys(("action", "navigation"), chromium.TIMEOUT_MS)
    (home / "browser.json").write_text(json.dumps({"browser": browser, "timeouts": timeouts}))
    guarded = [sys.executable, "-m", "actlatch", "mcp", "--", node]
    servers = {
        "files": [*guarded, "node_modules/.bin/mcp-server-filesystem", work],
        "memory": [*guarded, "node_modules/.bin/mcp-server-memory"],
        "browser": [*guarded, "node_modules/.bin/playwright-mcp", "--config", "browser.json"],
        "refunds": [*guarded, "refund_server.mjs", f"{site.url}/refund"],
    }
    task = json.dumps({"servers": servers, "folder": work, "page": site.url}, default=str)
    printed = subprocess.run(
        [node, "agent.mjs", task],
        cwd=home,
        env={**os.environ, "MEMORY_FILE_PATH": str(home / "memory.jsonl")},
        stdout=subprocess.PIPE,
        check=True,
        timeout=600,
    ).stdout

    calls = [json.loads(line) for line in printed.splitlines()]
    assert len(calls) == 30
    mistakes = [
        ("write_file", "ENOENT"),
        ("edit_file", "Could not find exact match"),
        ("add_observations", "Entity with name 17 not found"),
        ("create_entities", "The input is not valid"),
        ("browser_click", "not found in the current page snapshot"),
        ("refund", "UNKNOWN"),
        ("refund", "It was not sent again"),
        ("refund", "An earlier action on this target may have happened"),
        ("move_file", "ENOENT"),
    ]
    failed = [call for call in calls if call["failed"]]
    assert [call["name"] for call in failed] == [name for name, _ in mistakes], failed
    for call, (_, words) in zip(failed, mistakes, strict=True):
        assert words in call["text"]
    assert [call["text"] for call in calls if call["name"] == "read_text_file"] == ["open"]
    assert (work / "17-done.txt").read_text() == "refunding"
    assert json.loads((home / "memory.jsonl").read_text())["observations"] == ["damaged"]
    assert site.posts == [("/save", "reason=damaged"), ("/refund", "17")]
    with Admin.open(Policy.load(home / "actlatch.toml")) as admin:
        assert [action.id for action in admin.list(state="unknown")] == ["refund:17"]
        assert (len(list(admin.ledger())), admin.audit()) == (30, [])


@pytest.mark.anyio
async def test_the_sdk_gives_both_codes_after_an_effect_and_only_a_missing_method_is_proof(
    program, home, site, shop
):
    server = [program("node"), str(home / "careless_server.mjs")]
    shop.argv = [*server, site.url]
    async with shop.client("stop_on_unknown = false") as client:
        for then in ("ask", "answer"):
            await client.call_tool("send", {"then": then})
    shop.argv = server
    async with shop.client("stop_on_unknown = false") as client:
        await client.call_tool("send", {"then": "nothing"})
    assert site.posts == [("/", "ask"), ("/", "answer")]
    assert [(action.state, action.code) for action in shop.engine.list()] == [
        ("unknown", "rpc_error_-32601"),
        ("unknown", "rpc_error_-32602"),
        ("failed", "rpc_error_-32601"),
    ]
