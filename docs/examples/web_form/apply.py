"""A model drives a two-step form: first in a rehearsal, then in a live run that submits once.

The site and the model are stand-ins on loopback, and the store is thrown away. It needs Chromium,
and, in a clone of actlatch: pip install ".[browser]"
"""

import json
import os
import tempfile
from pathlib import Path

import httpx

from actlatch import BrowserForm, Engine, Policy, Receipt, Request
from actlatch.testing import FakeOpenAI, Receiver, Reply

PAGES = {
    "/forms/allotment-north": """<h1>About you</h1><form method=post action=/next>
        <label>Name <input name=name></label><button>Next</button></form>""",
    "/next": """<h1>Your plot</h1><form method=post action=/apply>
        <label>Plot <input name=plot></label><button>Submit</button></form>""",
    "/apply": "<h1>Application received</h1>Your number is <b id=number>AL-204</b>",
}
MOST_TURNS = 20


def tool(name, *parameters):
    properties = {parameter: {"type": "string"} for parameter in parameters}
    schema = {"type": "object", "properties": properties, "required": list(parameters)}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


def agent(base_url):
    """A `fill` that lets the model at `base_url` type and click until it has had enough."""

    def fill(page, request, attempt):
        task = f"Apply with {json.dumps(request.payload)}. The page: {page.inner_text('body')}"
        messages = [{"role": "user", "content": task}]
        tools = [tool("type", "label", "text"), tool("click", "button")]
        for _ in range(MOST_TURNS):
            body = {"model": "any", "messages": messages, "tools": tools}
            url = f"{base_url}/chat/completions"
            reply = httpx.post(url, json=body, timeout=attempt.seconds_left, trust_env=False)
            message = reply.raise_for_status().json()["choices"][0]["message"]
            if not message.get("tool_calls"):
                return
            messages.append(message)
            for call in message["tool_calls"]:
                name, given = call["function"]["name"], json.loads(call["function"]["arguments"])
                if name == "type":
                    page.get_by_label(given["label"]).fill(given["text"])
                    attempt.mark("typed into the form")
                else:
                    page.get_by_role("button", name=given["button"]).click()
                    page.wait_for_load_state()
                seen = page.inner_text("body")
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": seen})

    return fill


def received(page, request):
    page.get_by_text("Application received").wait_for()
    return Receipt(page.inner_text("#number"))


def script(model):
    """The model presses Submit each time. It is the guard that makes the difference."""
    model.call("type", {"label": "Name", "text": "Ana"}, ("click", {"button": "Next"}))
    model.call("type", {"label": "Plot", "text": "14"}, ("click", {"button": "Submit"}))
    model.say("I pressed Submit.")


def serve(request):
    page = PAGES.get(request.path)
    return Reply(body=page.encode(), headers={"content-type": "text/html"}) if page else Reply(404)


def main():
    policy = Policy.load(Path(__file__).with_name("actlatch.toml"))
    request = Request("allotment:ana", "apply", "allotment-north", {"name": "Ana", "plot": "14"})
    with Receiver() as site, FakeOpenAI() as model, tempfile.TemporaryDirectory() as folder:
        site.respond, os.environ["FORM_SITE"] = serve, site.url
        store = Path(folder, "actlatch.db")
        form = BrowserForm(policy, "apply", agent(model.base_url), check=received)

        def report(what):
            posts = [each.path for each in site.requests if each.method == "POST"]
            print(f"{what}. The site has: {' '.join(posts)}")

        script(model)
        for held in form.rehearse(request, store=store):
            report(f"The rehearsal held {held.method} {held.path}, button {held.label}")

        script(model)
        with Engine(policy, store=store, adapters={"apply": form}) as engine:
            report(f"The live run is {engine.run(request).state}")
            report(f"A second run is replayed: {engine.run(request).replayed}")


if __name__ == "__main__":
    main()
