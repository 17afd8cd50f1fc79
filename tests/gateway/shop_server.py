"""An MCP server that acts first and then fails as `then` says. Each effect is a line in a file.

It speaks the protocol without the SDK, whose import would cost each test more than a second.
"""

import json
import os
import signal
import sys
import threading
import time
from pathlib import Path

FOLDER = Path(sys.argv[1])
TEXT = {"type": "string"}
INPUT = {
    "type": "object",
    "properties": {"to": TEXT, "text": TEXT, "order": {}, "then": TEXT},
    "required": ["to"],
}
OUTPUT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
if (FOLDER / "schemas").exists():
    INPUT, OUTPUT = json.loads((FOLDER / "schemas").read_text())
TOOLS = [
    {"name": "send", "description": "Send it.", "inputSchema": INPUT, "outputSchema": OUTPUT},
    {"name": "look", "inputSchema": INPUT, "annotations": {"readOnlyHint": True}},
    {"name": "wipe", "description": 'All.\nmode = "live"', "inputSchema": {"type": "object"}},
    {"name": 'odd."[x]*', "inputSchema": {"type": "object"}},
]
ANSWERS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}, "resources": {}, "prompts": {}},
        "serverInfo": {"name": "shop", "version": "1"},
        "instructions": "Be brief.",
    },
    "resources/list": {"resources": [{"uri": "shop://hours", "name": "hours"}]},
    "resources/read": {"contents": [{"uri": "shop://hours", "text": "9 to 5"}]},
    "prompts/list": {"prompts": [{"name": "greet"}]},
    "prompts/get": {"messages": [{"role": "user", "content": {"type": "text", "text": "Hi"}}]},
}
WRITING = threading.Lock()


def say(**message):
    with WRITING:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(id, params):
    with WRITING, (FOLDER / "effects").open("a+") as file:
        file.write(json.dumps(params) + "\n")
        file.seek(0)
        n = len(file.readlines())
    then = params["arguments"].get("then")
    if then == "die":
        os._exit(1)
    while then == "hang" and not (FOLDER / "go").exists():
        time.sleep(0.01)
    if then == "rpc_error":
        return say(id=id, error={"code": -32603, "message": "s3cret went wrong"})
    if then == "answer":
        return say(id=id, **params["arguments"]["order"])
    while then == "busy" and not (FOLDER / "go").exists():
        progress = {"progressToken": params["_meta"]["progressToken"], "progress": time.time()}
        say(method="notifications/progress", params=progress)
        time.sleep(0.01)
    if then == "error":
        content = [{"type": "text", "text": "s3cret went wrong"}]
        return say(id=id, result={"content": content, "isError": True})
    if then == "news":
        say(method="notifications/tools/list_changed")
        progress = {"progressToken": params["_meta"]["progressToken"], "progress": 1}
        say(method="notifications/progress", params=progress)
        while not (FOLDER / "go").exists():
            time.sleep(0.01)
    content = [
        {"type": "text", "text": f"number {n}"},
        {"type": "image", "data": "AAAA", "mimeType": "image/png"},
    ]
    if "--no-picture" in sys.argv:
        del content[1:]
    structured = {"n": "many" if then == "bad_output" else n, "note": None}
    result = {"content": content, "structuredContent": structured, "_meta": {"shop/till": 4}}
    return say(id=id, result=result)


if "--stubborn" in sys.argv:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
(FOLDER / "about").write_text(json.dumps({"pid": os.getpid(), "token": os.getenv("SHOP_TOKEN")}))
print("A banner that is not protocol", flush=True)
for line in sys.stdin:
    message = json.loads(line)
    id, method, params = message.get("id"), message["method"], message.get("params", {})
    with (FOLDER / "methods").open("a") as file:
        file.write(method + "\n")
    if method == "tools/call":
        threading.Thread(target=call, args=(id, params), daemon=True).start()
    elif method == "tools/list":
        page = {"tools": TOOLS[:1], "nextCursor": "2"}
        say(id=id, result={"tools": TOOLS[1:]} if params.get("cursor") else page)
    elif id is not None:
        say(id=id, result=ANSWERS.get(method, {}))
if "--stubborn" in sys.argv:
    time.sleep(120)
