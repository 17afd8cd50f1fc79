"""`actlatch rehearse` as a real process, with browsers that are given only what it prints."""

import json
import shlex
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from actlatch.testing import Receiver
from support import eventually
from support.chromium import ARGUMENTS
from support.cli import finish, invoke
from support.form_site import SECRET, html, policy_text, posts, serve

# The proxy would forward Chromium's own traffic, and the offline plugin does not reach a child.
OFFLINE_COMMAND = """
import socket, sys
from actlatch.cli import main
look_up = socket.getaddrinfo
def only_loopback(host, *rest, **keys):
    if host != "127.0.0.1":
        raise socket.gaierror("Tests reach only loopback.")
    return look_up(host, *rest, **keys)
socket.getaddrinfo = only_loopback
sys.exit(main())
"""
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}


@contextmanager
def rehearsing(folder, site, *arguments, **options):
    (folder / "actlatch.toml").write_text(policy_text(site, **options))
    command = [sys.executable, "-c", OFFLINE_COMMAND, "rehearse", *arguments]
    with subprocess.Popen(command, cwd=folder, **PIPES) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.long
def test_rehearse_holds_and_records_the_final_request_until_a_pause_ends_it(
    tmp_path, actlatch_receiver
):
    site = serve(actlatch_receiver)
    with rehearsing(tmp_path, site, "--json") as process:
        settings = json.loads(process.stdout.readline())
        with httpx.Client(proxy=settings["proxy"], base_url=site.url, timeout=60) as client:
            assert client.post("/next").status_code == 200
            assert client.post(f"/apply?token={SECRET}", data={"plot": SECRET}).status_code == 403
            assert json.loads(process.stdout.readline())["fields"] == ["token", "plot"]
            invoke(tmp_path, "pause", "--operation", "apply")
            result = finish(process)
            with pytest.raises(httpx.ConnectError):
                client.post("/next")
    assert (result.code, "apply is paused" in result.err, posts(site)) == (2, True, ["/next"])
    (row,) = invoke(tmp_path, "ledger", "--json", "--id", settings["id"]).rows
    assert row["target"] == f"POST {site.url.removeprefix('http://')}/apply"
    assert (row["reason"], row["fields"]) == ("held_in_rehearsal", {"token": 0, "plot": 0})
    assert not any(SECRET.encode() in path.read_bytes() for path in tmp_path.glob("actlatch.db*"))
    again = invoke(tmp_path, "rehearse")
    assert (again.code, again.out, "apply is paused" in again.err) == (2, "", True)


def test_what_stops_a_rehearsal_from_starting_is_named(tmp_path, actlatch_receiver):
    def complaint(text, *arguments):
        (tmp_path / "actlatch.toml").write_text(text)
        result = invoke(tmp_path, "rehearse", *arguments)
        assert (result.code, result.out) == (2, "")
        return result.err

    good = policy_text(actlatch_receiver)
    assert "The policy has none" in complaint("")
    assert "--operation: apply, b" in complaint(f'{good}[operations.b]\nadapter = "browser"')
    assert "Did you mean apply?" in complaint(good, "--operation", "aply")
    assert "Cannot write to" in complaint(good, "--output", "actlatch.toml")
    assert "Cannot write a capture to" in complaint(good, "--capture", "actlatch.toml")
    assert "NO_SUCH_FILE" in complaint(policy_text(actlatch_receiver, ca_file="${NO_SUCH_FILE}"))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in complaint(good, "--port", taken.getsockname()[1])


@pytest.mark.long
@pytest.mark.parametrize("tls", [False, True])
def test_a_bare_chromium_with_the_printed_flags_cannot_submit(program, tmp_path, tls):
    page = """<script>for (const path of ["/next", "/apply"]) {
        const request = new XMLHttpRequest(); request.open("POST", path, false); request.send();
    }</script>"""

    def visit(profile, *flags):
        own = ["--headless", "--no-sandbox", f"--user-data-dir={tmp_path / profile}", "--dump-dom"]
        command = [program("chromium"), *ARGUMENTS, *own, *flags, f"{site.url}/go"]
        subprocess.run(command, capture_output=True, check=True, timeout=180)

    with Receiver(tls=tls) as site, rehearsing(tmp_path, serve(site, go=html(page))) as process:
        visit("guarded", *shlex.split(next(x for x in process.stdout if "--proxy-server" in x)))
        assert posts(site) == ["/next"]
        assert any(line.startswith("Held POST /apply") for line in process.stdout)
        process.terminate()
        result = finish(process)
        assert (result.code, "The guard has stopped" in result.out) == (0, True)
        visit("control", "--ignore-certificate-errors")
        assert posts(site) == ["/next", "/next", "/apply"]


@contextmanager
def mcp_server(folder, *arguments):
    """The MCP server that comes with Playwright, as a function that calls a tool."""
    command = [sys.executable, "-m", "playwright", "mcp", "--no-sandbox", *arguments]
    keys = PIPES | {"stdin": subprocess.PIPE, "stderr": None}
    with subprocess.Popen(command, cwd=folder, **keys) as server:

        def send(method, **rest):
            print(json.dumps({"jsonrpc": "2.0", "method": method, **rest}), file=server.stdin)
            server.stdin.flush()

        def ask(method, **params):
            send(method, id=1, params=params)
            reply = next(found for found in map(json.loads, server.stdout) if "method" not in found)
            assert not reply["result"].get("isError"), reply
            return json.dumps(reply["result"])

        client = {"name": "test", "version": "1"}
        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        send("notifications/initialized")
        yield lambda name, **given: ask("tools/call", name=name, arguments=given)


@pytest.mark.long
@pytest.mark.parametrize("tls", [False, True])
def test_playwrights_mcp_server_with_the_written_config_cannot_submit(program, tmp_path, tls):
    def drive(*arguments):
        with mcp_server(tmp_path, "--timeout-action", "120000", *arguments) as call:
            call("browser_navigate", url=f"{site.url}/forms/north")
            call("browser_click", target="text=Next")
            call("browser_type", target="input", text="plot 14")
            call("browser_click", target="text=Submit")
            call("browser_navigate", url=f"{site.url}/forms/shared")
            call("browser_click", target="text=Send it")
            return call("browser_snapshot")

    options = {"final_buttons": ["Send it"], "headless": True, "executable": program("chromium")}
    with (
        Receiver(tls=tls) as site,
        rehearsing(tmp_path, serve(site), "--json", "--capture", "out", **options) as guard,
    ):
        settings = json.loads(guard.stdout.readline())
        path, capture = Path(settings["mcp_config"]), Path(settings["capture"])
        assert "actlatch held POST /next" in drive("--config", path)
        assert posts(site) == ["/next"]
        eventually(lambda: len(list(capture.iterdir())) == 2)
        config = json.loads(path.read_text())
        del config["browser"]["launchOptions"]["proxy"], config["browser"]["initScript"]
        path.write_text(json.dumps(config))
        drive("--config", path, "--ignore-https-errors")
        assert posts(site) == ["/next", "/next", "/apply", "/next"]
    first, second = (json.loads(each.read_bytes()) for each in sorted(capture.iterdir()))
    assert (first["fields"], second["label"]) == ([{"name": "plot", "value": "plot 14"}], "Send it")
    codes = [row["code"] for row in invoke(tmp_path, "ledger", "--json").rows]
    assert "final, button: Submit, step: Review" in codes
    assert "final_button, button: Send it, step: Review" in codes
