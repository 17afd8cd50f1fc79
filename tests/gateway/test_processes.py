"""The real command, on real pipes, and in front of a stock server."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from actlatch import Engine, Policy
from actlatch.cli import main
from support import eventually
from support.gateway import over_stdio, policy, text

HI = {"to": "ana", "text": "hi"}
HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "host", "version": "1"},
}


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


@pytest.mark.long
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT, None])
def test_only_protocol_is_printed_and_a_stubborn_server_ends_with_the_gateway(
    shop, ending, program
):
    program("ps")
    (shop.world.folder / "actlatch.toml").write_text(policy())
    call = {"name": "send", "arguments": {**HI, "then": "hang"}}
    messages = [
        {"id": 1, "method": "initialize", "params": HELLO},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": call},
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "actlatch", "mcp", "--", *shop.argv, "--stubborn"],
        cwd=shop.world.folder,
        env={**os.environ, "SHOP_TOKEN": "t0ken"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as gateway:
        try:
            for message in messages:
                gateway.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            eventually(lambda: shop.effects, 60)
            assert shop.about["token"] == "t0ken"
            assert is_running(shop.about["pid"])
            if ending is None:
                gateway.stdin.close()
            else:
                gateway.send_signal(ending)
            assert gateway.wait(30) == -(ending or 0)
            printed = gateway.stdout.read().splitlines()
        finally:
            gateway.kill()
    assert {json.loads(line)["jsonrpc"] for line in printed} == {"2.0"}
    eventually(lambda: not is_running(shop.about["pid"]))

    if ending != signal.SIGKILL:
        with Engine(Policy.parse(policy()), store=shop.world.store()) as engine:
            assert [action.reason for action in engine.list()] == ["unknown_after_cancel"]

    async def call_again():
        async with shop.client() as client:
            return await client.call_tool(**call)

    shop.world.clock.advance(60)
    assert text(asyncio.run(call_again())).startswith("UNKNOWN")
    assert len(shop.effects) == 1


@pytest.mark.long
@pytest.mark.anyio
async def test_gateways_in_three_processes_send_a_call_once(shop):
    (shop.folder / "actlatch.toml").write_text(policy("stop_on_unknown = false"))
    start = asyncio.Barrier(3)

    async def host():
        async with over_stdio(shop.folder, *shop.argv) as client:
            for n in range(20):
                await start.wait()
                result = await client.call_tool("send", {"to": str(n)})
                assert result.structured_content["n"] == n + 1

    await asyncio.gather(host(), host(), host())
    assert len(shop.effects) == 20


@pytest.mark.long
@pytest.mark.anyio
async def test_the_guide_guards_the_stock_git_server(tmp_path, program, monkeypatch, capsys):
    def git(*words):
        done = subprocess.run([program("git"), *words], cwd=repo, capture_output=True, check=True)
        return done.stdout.decode()

    def snapshot():
        return {path: path.read_bytes() for path in repo.rglob("*") if path.is_file()}

    (repo := tmp_path / "repo").mkdir()
    git("init")
    git("config", "user.name", "Test")
    git("config", "user.email", "test@example.com")
    git("commit", "--allow-empty", "-m", "Start")
    (repo / "a.txt").write_text("a")
    git("add", "a.txt")
    (repo / "b.txt").write_text("b")
    server = [sys.executable, "-m", "mcp_server_git", "--repository", str(repo)]
    here = {"repo_path": str(repo)}
    commit, add = {**here, "message": "Add a"}, {**here, "files": ["b.txt"]}
    monkeypatch.chdir(tmp_path)

    assert await asyncio.to_thread(main, ["mcp", "--draft-policy", "--", *server]) == 0
    (file := tmp_path / "actlatch.toml").write_text(capsys.readouterr().out)
    before = snapshot()
    async with over_stdio(tmp_path, *server) as client:
        assert len((await client.list_tools()).tools) > 5
        for name, arguments in (("git_add", add), ("git_commit", commit)):
            assert "dry run" in text(await client.call_tool(name, arguments))
    assert snapshot() == before

    guide = (Path(__file__).parents[2] / "docs/how-to/mcp.md").read_text(encoding="utf-8")
    file.write_text(re.search(r"```toml\n(.*?)```", guide, re.DOTALL)[1].replace("dry-run", "live"))
    async with over_stdio(tmp_path, *server) as client:
        assert "a.txt" in text(await client.call_tool("git_status", here))
        assert not (await client.call_tool("git_commit", commit)).is_error
        # With something staged, the server itself would make a second commit.
        assert not (await client.call_tool("git_add", add)).is_error
        assert text(await client.call_tool("git_commit", commit)).startswith("ALREADY DONE")
        assert main(["pause"]) == 0
        second = {**here, "message": "Add b"}
        assert "paused" in text(await client.call_tool("git_commit", second))
        assert git("log", "--format=%s").splitlines() == ["Add a", "Start"]
        assert main(["resume"]) == 0
        await client.call_tool("git_commit", second)
    assert git("log", "--format=%s").splitlines() == ["Add b", "Add a", "Start"]
    capsys.readouterr()
    assert main(["ledger", "--json"]) == 0
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    states = [row["state"] for row in rows if row["operation"] == "git_commit"]
    assert states == ["previewed", "confirmed", "confirmed", "denied", "confirmed"]
