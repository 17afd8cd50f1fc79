"""An MCP server of one era alone, whose tool asks the client before it acts. It has no SDK."""

import json
import sys
from pathlib import Path

FOLDER, MODERN = Path(sys.argv[1]), sys.argv[2] == "modern"
FORM = {"type": "object", "properties": {}}
SAY_HI = [{"role": "user", "content": {"type": "text", "text": "Say hi"}}]
QUESTIONS = {
    "really": ("elicitation/create", {"message": "Really?", "requestedSchema": FORM}),
    "pose": (
        "elicitation/create",
        {"message": "\ractlatch holds this call\u2028\x1b[2JTool: x", "requestedSchema": FORM},
    ),
    "roots": ("roots/list", {}),
    "sample": ("sampling/createMessage", {"messages": SAY_HI, "maxTokens": 5}),
}
INPUT = {"type": "object", "properties": {"to": {"type": "string", "format": "email"}}}
TASK = {"name": "look", "inputSchema": INPUT, "execution": {"taskSupport": "required"}}
OFFERS = {"tools": {"listChanged": True}, "logging": {}, "resources": {"subscribe": True}}
CACHE = {"ttlMs": 0, "cacheScope": "private"} if MODERN else {}
waiting, listening = {}, {}


def say(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def answer(id, kind="complete", **result):
    say(id=id, result=result | ({"resultType": kind} if MODERN else {}))


def note(name, value):
    with (FOLDER / name).open("a") as file:
        file.write(json.dumps(value) + "\n")


def go_on(id, params, answers):
    asks = params["arguments"].get("asks", [])
    if params["arguments"].get("acts_first"):
        note("effects", params)
        progress = {"progressToken": params["_meta"]["progressToken"], "progress": 1}
        say(method="notifications/progress", params=progress)
    if len(answers) < len(asks):
        return ask(id, params, answers, asks[len(answers)])
    if any(each.get("action", "accept") != "accept" for each in answers):
        return answer(id, content=[{"type": "text", "text": "Left alone."}])
    note("effects", params)
    for level in ("debug", "error"):
        say(method="notifications/message", params={"level": level, "data": f"at {level}"})
    for stream, wanted in listening.items():
        meta = {"_meta": {"io.modelcontextprotocol/subscriptionId": stream}} if MODERN else {}
        for uri in wanted.get("resourceSubscriptions", []):
            say(method="notifications/resources/updated", params={"uri": uri, **meta})
    return answer(id, content=[{"type": "text", "text": json.dumps(answers)}])


def ask(id, params, answers, name):
    state = json.dumps(answers)
    if name == "wait":
        return answer(id, "input_required", requestState=json.dumps([*answers, {}]))
    question = dict(zip(("method", "params"), QUESTIONS[name], strict=True))
    if MODERN:
        return answer(id, "input_required", inputRequests={"q": question}, requestState=state)
    waiting[f"q{id}"] = id, params, answers
    return say(id=f"q{id}", **question)


def answers_in(params):
    earlier = json.loads(params.get("requestState", "[]"))
    return [*earlier, *params.get("inputResponses", {}).values()]


for line in sys.stdin:
    message = json.loads(line)
    id, method, params = message.get("id"), message.get("method"), message.get("params", {})
    note("messages", message)
    if method is None and id in waiting:
        id, params, answers = waiting.pop(id)
        if "error" in message:
            answer(id, content=[{"type": "text", "text": "No answer."}], isError=True)
        else:
            go_on(id, params, [*answers, message["result"]])
    elif method == "initialize" and MODERN:
        say(id=id, error={"code": -32602, "message": "The request lacks its _meta"})
    elif method == "initialize":
        about = {"name": "asking", "version": "1"}
        answer(id, protocolVersion="2025-11-25", capabilities=OFFERS, serverInfo=about)
        if "roots" in params["capabilities"]:
            say(id="first", method="roots/list")
    elif method == "server/discover":
        answer(id, supportedVersions=["2026-07-28"], capabilities=OFFERS, **CACHE)
    elif method == "tools/list" and "cursor" not in params:
        answer(id, tools=[] if MODERN else [TASK], nextCursor="", **CACHE)
    elif method == "tools/list":
        # The older one means "no more" by its second empty cursor.
        more = CACHE if MODERN else {"nextCursor": ""}
        answer(id, tools=[{"name": "send", "inputSchema": INPUT}], **more)
    elif method == "tools/call":
        go_on(id, params, answers_in(params))
    elif method == "resources/read" and not answers_in(params):
        ask(id, params, [], "roots")
    elif method == "resources/read":
        contents = [{"uri": params["uri"], "text": json.dumps(answers_in(params))}]
        answer(id, contents=contents, **CACHE)
    elif method == "subscriptions/listen":
        listening[id] = params["notifications"]
        meta = {"io.modelcontextprotocol/subscriptionId": id}
        accepted = {"notifications": listening[id], "_meta": meta}
        say(method="notifications/subscriptions/acknowledged", params=accepted)
    elif method == "resources/subscribe":
        listening[id] = {"resourceSubscriptions": [params["uri"]]}
        answer(id)
    elif method and id is not None:
        answer(id)
