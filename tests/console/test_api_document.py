"""The OpenAPI document tells the truth about a real server."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from actlatch import Refused, Request
from actlatch.console.api import ENDPOINTS
from actlatch.console.api.routes import ROUTES
from support.api import serve
from support.sizes import size


def doubt_or_refuse(request, _attempt):
    if request.id.startswith(("unknown", "failed")):
        raise OSError if request.id.startswith("unknown") else Refused


def with_every_state(world, **options):
    rules = 'approval = { field = "amount", over = 200 }\nshow = ["amount"]'
    return serve(world, rules, world.poster(after=doubt_or_refuse), **options)


def fill(api):
    ids = [f"{state}-{n}" for state in ("confirmed", "held", "unknown", "failed") for n in (1, 2)]
    for id in ids:
        api.engine.run(Request(id, "notify", "room", {"amount": 900 if "held" in id else 1}))
    assert len(api.engine.status().counts) == 4
    return ids


def test_the_document_has_each_route_and_leads_to_it_under_a_prefix(world):
    with serve(world, prefix="/ops/latch") as api:
        document = api.get("openapi.json", "bot").json()
    assert document["servers"] == [{"url": "/ops/latch"}]
    described = {(m.upper(), path) for path, item in document["paths"].items() for m in item}
    assert {(each.method, each.path) for each in ENDPOINTS} - described == {
        ("GET", "/api/openapi.json"),
        ("GET", "/metrics"),
    }


def test_the_reference_page_has_each_route_with_its_right_and_its_fields():
    page = (Path(__file__).parents[2] / "docs/reference/http-api.md").read_text(encoding="utf-8")
    for route in ROUTES:
        fields = (f"**`{f.name}`**" if f.required else f"`{f.name}`" for f in route.fields)
        row = f"| `{route.method} {route.path}` | `{route.right}` | {', '.join(fields)} |"
        assert row.replace("  ", " ") in page


def test_each_route_succeeds_with_exactly_the_fields_that_the_document_gives(world):
    with with_every_state(world) as api:
        fill(api)
        document = api.get("openapi.json").json()
        replies = [
            api.run(amount=1),
            api.post("approve", id="held-1"),
            api.post("reject", id="held-2"),
            api.post("resolve", id="unknown-1", as_="failed", note="Gone."),
            api.post("reopen", id="failed-1", note="Mended."),
            api.post("evidence", id="confirmed-1", kind="receipt"),
            api.post("pause"),
            api.get("action", id="held-1"),
            *map(api.get, ("actions", "status", "ledger")),
            api.post("resume"),
        ]
    assert {reply.url.path for reply in replies} == set(document["paths"])
    for schema in document["components"]["schemas"].values():
        schema["additionalProperties"] = False
    for reply in replies:
        operation = document["paths"][reply.url.path][reply.request.method.lower()]
        schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
        Draft202012Validator(schema | {"components": document["components"]}).validate(reply.json())


@pytest.mark.long
def test_schemathesis_finds_no_500_and_no_reply_that_breaks_the_document(world, tmp_path, figures):
    pytest.importorskip("schemathesis")
    checks = (
        "not_a_server_error,status_code_conformance,content_type_conformance,"
        "response_schema_conformance,negative_data_rejection,ignored_auth"
    )
    with with_every_state(world, prefix="/ops") as api:
        # Random names would only ever be refused, so real ones are offered as examples.
        known = {"id": fill(api), "operation": ["notify"], "target": ["room"]}
        document = api.get("openapi.json").json()
        for item in document["paths"].values():
            if body := item.get("post", {}).get("requestBody"):
                fields = body["content"]["application/json"]["schema"]["properties"]
                for name in known.keys() & fields.keys():
                    fields[name]["examples"] = known[name]
        (tmp_path / "openapi.json").write_text(json.dumps(document))
        command = [sys.executable, "-m", "schemathesis.cli", "run", "openapi.json"]
        command += ["--url", api.url]
        command += ["--header", f"Authorization: Bearer {api.token('ann')}", "--checks", checks]
        command += ["--seed", "1", "--max-examples", str(size(10, 500)), "--no-color"]
        command += ["--phases", "examples,coverage,fuzzing", "--suppress-health-check", "all"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        runs = api.engine.ledger()
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Tested: 12" in done.stdout
    assert any(run.by == "ann" for run in runs)
    assert set(world.arrived.values()) == {1}
    figures(f"Schemathesis: {done.stdout.partition('Test cases:')[2].split(chr(10))[1].strip()}")
