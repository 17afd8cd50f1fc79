"""What stands before every endpoint: the login, the right, the host, the origin and the limits."""

import base64
import hashlib
import re
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse
from starlette.routing import Mount
from starlette.testclient import TestClient

from actlatch import OperatorError, RequestError, StoreError
from actlatch.admin.logins import Logins
from actlatch.console import api, app, application, pages
from actlatch.console.endpoints import Endpoint, HttpError
from actlatch.console.visitors import named_by_proxy
from actlatch.request_files.source import MAX_ROW_CHARS
from support import ANY_TARGET, eventually, raising, request

ROLES = ("view", "approve", "resolve", "pause", "run")
RULES = f"""{ANY_TARGET}
approval = true
[alerts]
console = "https://actions.example.com"
[operators]
""" + "\n".join(f'{role} = {{ may = ["{role}"] }}' for role in ROLES)

OPEN = {"/healthz", "/sign-in", "/sign-out"}
# Written out here, so that a route with the wrong right fails. Any other GET needs view.
WRITES = {
    "requests": "run",
    **dict.fromkeys(("approve", "reject"), "approve"),
    **dict.fromkeys(("resolve", "reopen", "evidence"), "resolve"),
    **dict.fromkeys(("pause", "resume"), "pause"),
}


def allowed(method, path):
    if method == "POST":
        return {WRITES[path.rpartition("/")[2]]}
    return set(ROLES) if path == "/api/openapi.json" else set(ROLES) - {"run"}


def routes(made, *methods):
    return [
        (method, route.path)
        for route in made.routes
        for method in sorted(route.methods)
        if method in methods and route.path not in OPEN
    ]


def by_header(request):
    return request.headers.get("x-name")


def visit(made, name=None, base_url="http://127.0.0.1:8642", **options):
    headers = {"x-name": name} if name else {}
    return TestClient(made, base_url, follow_redirects=False, headers=headers, **options)


def contents(world):
    with closing(sqlite3.connect(world.path)) as db:
        return list(db.iterdump())


@pytest.fixture
def engine(world):
    return world.engine(RULES)


@pytest.fixture
def made(engine):
    return app(engine, identify=by_header)


@pytest.fixture
def with_endpoints(engine, monkeypatch):
    def make(*endpoints, **options):
        monkeypatch.setattr(pages, "ENDPOINTS", endpoints)
        monkeypatch.setattr(api, "ENDPOINTS", [])
        return app(engine, **{"identify": by_header} | options)

    return make


def whoami(visit):
    return PlainTextResponse(f"{visit.name} {visit.prefix} {len(visit.body)}")


WHOAMI = Endpoint("GET", "/", "view", whoami), Endpoint("POST", "/", "view", whoami)


def test_without_a_login_every_route_is_closed(made):
    with visit(made) as client:
        for method, path in [*routes(made, "GET", "POST"), ("GET", "/api/no"), ("GET", "/no")]:
            answer = client.request(method, path)
            if path.startswith(("/api/", "/metrics")):
                assert (answer.status_code, list(answer.json())) == (401, ["error"]), path
            elif method == "GET":
                assert answer.headers["location"].startswith("/sign-in?"), path
            else:
                assert answer.status_code == 401, path
        assert client.get("/healthz").json() == {"status": "ok"}


@pytest.mark.parametrize("role", [*ROLES, "unlisted"])
def test_every_route_admits_only_the_roles_that_have_its_right(engine, with_endpoints, role):
    real = (*pages.ENDPOINTS, *api.ENDPOINTS)
    every = routes(app(engine), "GET", "POST", "PUT", "PATCH", "DELETE")
    made = with_endpoints(*(Endpoint(e.method, e.path, e.right, whoami) for e in real))
    with visit(made, role) as client:
        found = {route: client.request(*route).status_code for route in every}
    assert found == {route: 200 if role in allowed(*route) else 403 for route in every}


def test_no_get_changes_the_store(world, engine, made):
    engine.run(request())
    before = contents(world)
    with visit(made, "approve") as client:
        for _, path in [*routes(made, "GET", "POST"), ("GET", "/sign-out")]:
            if not path.endswith("diagram"):
                answer = client.get(path, params={"id": "a-1"})
                assert answer.status_code < 500, path
        assert contents(world) == before
        assert client.post("/api/approve", json={"id": "a-1"}).status_code == 200
    assert contents(world) != before


def test_every_write_refuses_another_origin(world, engine, made):
    engine.run(request())
    before = contents(world)
    foreign = {"origin": "http://127.0.0.1:3000"}
    for _, path in [*routes(made, "POST"), ("POST", "/sign-in"), ("POST", "/sign-out")]:
        client = visit(made, WRITES.get(path.rpartition("/")[2]))
        answer = client.post(path, json={"id": "a-1"}, headers=foreign)
        assert (answer.status_code, "another site" in answer.text) == (403, True), path
    assert contents(world) == before


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "http://127.0.0.1:8642"}, 200),
        ({"origin": "https://actions.example.com"}, 200),
        ({"sec-fetch-site": "same-origin", "origin": "https://behind.example.com"}, 200),
        ({}, 200),
        ({"origin": "http://actions.example.com"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"sec-fetch-site": "cross-site", "authorization": "Bearer wrong"}, 403),
    ],
)
def test_a_write_must_come_from_the_consoles_own_origin(with_endpoints, headers, status):
    assert visit(with_endpoints(*WHOAMI), "view").post("/", headers=headers).status_code == status


def test_a_call_with_a_token_may_have_any_origin(engine, with_endpoints):
    token = Logins(engine).new_token("pause")
    headers = {"authorization": f"bearer {token}", "origin": "https://n8n.example.com"}
    assert visit(with_endpoints(*WHOAMI)).post("/", headers=headers).text == "pause  0"


def test_only_listed_hosts_are_answered(with_endpoints):
    client = visit(with_endpoints(*WHOAMI, hosts=["Büro.example.com"]), "view", "http://192.0.2.7")
    good = ["localhost:1", "[::1]:80", "a.localhost", "ACTIONS.example.com.", "192.0.2.7:8642"]
    good.append("xn--bro-hoa.example.com")
    bad = ["example.com", "localhost.example.com", "127.0.0.1.example.com", "192.0.2.8", ""]
    bad += ["localhost/x?", "example.com@localhost", "notlocalhost"]
    found = {host: client.get("/", headers={"host": host}).status_code for host in good + bad}
    assert found == dict.fromkeys(good, 200) | dict.fromkeys(bad, 400)


def test_a_url_in_place_of_a_host_is_refused_at_the_start(engine):
    with pytest.raises(ValueError, match="no scheme or path"):
        app(engine, hosts=["https://ops.example.com"])


def test_every_kind_of_answer_has_the_safety_headers(made):
    known, unknown = visit(made, "view"), visit(made)
    answers = [known.get(path) for path in ("/", "/api/status", "/no", "/approve")]
    answers += [unknown.get(path) for path in ("/", "/sign-in", "/metrics", "/healthz")]
    answers.append(known.get("/", headers={"host": "example.com"}))
    assert [each.status_code for each in answers] == [200, 200, 404, 405, 303, 200, 401, 200, 400]
    for answer in answers:
        policy = answer.headers["content-security-policy"]
        assert {"default-src 'none'", "frame-ancestors 'none'"} <= set(policy.split("; "))
        assert "unsafe" not in policy
        assert answer.headers["x-content-type-options"] == "nosniff"
        assert answer.headers["cache-control"] == "no-store"
        assert answer.headers["referrer-policy"] == "same-origin"


def test_the_sign_in_page_allows_its_own_style_and_script_by_hash(made):
    answer = visit(made).get("/sign-in")
    for tag in ("style", "script"):
        [text] = re.findall(f"(?s)<{tag}>(.*?)</{tag}>", answer.text)
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        assert f"{tag}-src 'sha256-{digest}';" in answer.headers["content-security-policy"]


@pytest.mark.parametrize(
    ("error", "status", "cause"),
    [
        (HttpError(422, "no <b>such</b> \u202e"), 422, "no <b>such</b> \\u202e"),
        (RequestError("no id"), 400, "no id"),
        (OperatorError("not held"), 409, "not held"),
        (StoreError("the disk is full"), 503, "the disk is full"),
        (KeyError("s3cret"), 500, "KeyError"),
    ],
)
def test_an_error_names_its_cause_as_json_or_as_a_page(with_endpoints, error, status, cause):
    made = with_endpoints(*(Endpoint("GET", p, "view", raising(error)) for p in ("/x", "/api/x")))
    client = visit(Starlette(routes=[Mount("/api", made)]), "view")
    page, data = client.get("/api/x"), client.get("/api/api/x")
    assert (page.status_code, data.status_code) == (status, status)
    assert cause in data.json()["error"]
    assert cause.replace("<", "&lt;").replace(">", "&gt;") in page.text
    assert not re.search("s3cret|Traceback", page.text + data.text)


def test_a_stranger_is_not_told_why_the_store_failed(engine, made, monkeypatch, caplog):
    monkeypatch.setattr(engine._store, "read", raising(StoreError("db.internal is down")))
    answer = visit(made).get("/api/status", headers={"authorization": "Bearer x"})
    assert (answer.status_code, "db.internal" in answer.text) == (503, False)
    assert "db.internal is down" in caplog.text


def test_a_body_is_read_up_to_the_limit_of_a_row(with_endpoints):
    client, body = visit(with_endpoints(*WHOAMI), "view"), bytes(MAX_ROW_CHARS)
    assert client.post("/", content=body).text == f"view  {MAX_ROW_CHARS}"
    assert client.post("/", content=iter([body, b"x"])).status_code == 413
    assert client.post("/", headers={"content-length": "9" * 5000}).status_code == 413
    assert client.post("/sign-in", content=bytes(40_000)).status_code == 413


def test_slow_runs_do_not_hold_up_the_pages(with_endpoints, monkeypatch):
    monkeypatch.setattr(application, "_PAGE_THREADS", 1)
    monkeypatch.setattr(application, "_RUN_THREADS", 2)
    entered, go_on = [], threading.Event()

    def slow(visit):
        entered.append(visit)
        return PlainTextResponse(str(go_on.wait(60)))

    made = with_endpoints(*WHOAMI, Endpoint("POST", "/api/requests", "run", slow))
    with visit(made, "run") as client, ThreadPoolExecutor(3) as pool:
        runs = [pool.submit(client.post, "/api/requests") for _ in range(3)]
        eventually(lambda: len(entered) == 2)
        assert client.get("/", headers={"x-name": "view"}).status_code == 200
        go_on.set()
        assert [run.result().text for run in runs] == ["True"] * 3


def test_identify_may_be_async(with_endpoints):
    async def identify(request):
        return by_header(request)

    made = with_endpoints(*WHOAMI, identify=identify)
    assert [visit(made, name).get("/").status_code for name in ("view", None)] == [200, 303]


def test_identify_may_send_a_visitor_to_the_hosts_own_sign_in(with_endpoints):
    made = with_endpoints(*WHOAMI, identify=raising(HTTPException(303, None, {"Location": "/in"})))
    assert [visit(made).get(path).headers["location"] for path in ("/", "/no")] == ["/in", "/in"]


def test_an_identify_that_returns_no_name_admits_nobody(with_endpoints, caplog):
    assert visit(with_endpoints(*WHOAMI, identify=lambda _: True)).get("/").status_code == 500
    assert "a name or None, not bool" in caplog.text


def test_without_operators_the_hosts_users_have_no_rights(world, monkeypatch):
    monkeypatch.setenv("LOGNAME", "dee")
    made = app(world.engine(), identify=by_header)
    assert visit(made, "dee").get("/api/status").status_code == 403


def test_a_proxys_header_counts_only_once_and_beside_the_secret(with_endpoints):
    client = visit(with_endpoints(*WHOAMI, identify=named_by_proxy("X-User", "s3cret")))
    user, secret = ("x-user", "view"), ("x-actlatch-proxy-secret", "s3cret")
    tries = [[user, secret], [user], [secret], [user, (secret[0], "s3cre")], [user, user, secret]]
    assert [client.get("/", headers=each).status_code for each in tries] == [200, *[303] * 4]


@pytest.mark.parametrize("path", ["/my%20ops", "/my%20ops/"])
def test_the_prefix_comes_from_the_servers_root_path(with_endpoints, path):
    client = visit(with_endpoints(*WHOAMI), "view", root_path="/my ops")
    assert client.get(path).text == "view /my%20ops 0"
