"""A two-step form on a `Receiver`, and a policy for it."""

import json

from actlatch.testing import Reply
from support.chromium import ARGUMENTS

SECRET = "hunter2"
_STEP = "<h1>{}</h1><form method=post action={}><input name={}><button>{}</button></form>".format
PAGES = {
    "/forms/north": _STEP("About you", "/next", "name", "Next"),
    "/next": _STEP("Review", "/apply", "plot", "Submit"),
    "/forms/shared": _STEP("Review", "/next", "plot", "Send it"),
    "/apply": "<h1>Received</h1>",
}


def html(text, status=200):
    return Reply(status, body=text.encode(), headers={"content-type": "text/html"})


def serve(site, **replies):
    """`apply=Reply(...)` changes the answer to /apply."""

    def respond(request):
        usual = html(PAGES[request.path]) if request.path in PAGES else html("Gone", 404)
        return replies.get(request.path.removeprefix("/"), usual)

    site.respond = respond
    return site


def posts(site):
    return [request.path for request in site.requests if request.method == "POST"]


def policy_text(site, keys='timeout = "3m"', **options):
    usual = {"url": f"{site.url}/forms/{{target}}", "allow": ["POST /next"], "args": ARGUMENTS}
    usual |= {"final": ["POST /apply"], "ca_file": site.ca_file and str(site.ca_file)}
    lines = (f"{k} = {json.dumps(v)}\n" for k, v in (usual | options).items() if v is not None)
    return (
        f'mode = "live"\n[operations.apply]\nadapter = "browser"\ntargets = ["*"]\n{keys}\n'
        f"[operations.apply.options]\n{''.join(lines)}"
    )
