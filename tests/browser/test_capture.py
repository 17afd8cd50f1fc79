"""What a capture writes of a request, and what the guard holds with no record."""

import hashlib
import json
import stat
from urllib.parse import quote

import httpx
import pytest

from actlatch import ActlatchError
from actlatch.browser import Held
from actlatch.browser.capture import Capture
from actlatch.browser.contents import MASK, Masks
from actlatch.browser.message import Message
from browser.site import Site, send

PASSWORD = 'hün"ter 2'
RECORD = Held("POST", "/apply", host="jobs.example", reason="final")


def written(folder, target="/apply", id="a:1", **request):
    made = httpx.Request("POST", f"https://jobs.example{target}", **request)
    headers = tuple(made.headers.raw)
    capture = Capture(folder, id)
    capture.saw_password("1", "h")
    capture.saw_password("1", PASSWORD)
    capture.saw_request(RECORD, Message("POST", "https", "", 443, target, headers, made.read()))
    (path,) = capture.save().iterdir()
    return path, json.loads(path.read_bytes())


def test_secrets_are_masked_by_name_and_by_value_at_any_depth(tmp_path):
    plain = {"passport": "P1", "secretary": "h", "shipping": 2, "lang": "en"}
    body = plain | {
        "user": {"p": PASSWORD, "newPassword": ["x"], "card_pin": 1234},
        "inner": json.dumps({"pwd": "x", "a": 1}),
        "text": f"mutation {{ a(b: {json.dumps(PASSWORD)}) }} {quote(PASSWORD)}",
        "copy": "cookie-value",
        "bearer": "bearer-value",
    }
    headers = {"Cookie": "lang=en; s=cookie-value", "Authorization": "Bearer bearer-value"}
    path, found = written(tmp_path, "/apply?access_token=x&job=7", json=body, headers=headers)
    assert found["json"] == plain | {
        "user": {"p": MASK, "newPassword": MASK, "card_pin": MASK},
        "inner": json.dumps({"pwd": MASK, "a": 1}),
        "text": f'mutation {{ a(b: "{MASK}") }} {MASK}',
        "copy": MASK,
        "bearer": MASK,
    }
    assert [field["value"] for field in found["query"]] == [MASK, "7"]
    assert "-value" not in path.read_text(encoding="utf-8")


def test_a_secret_that_the_page_trims_or_takes_the_spaces_out_of_is_masked():
    masks = Masks(["4242 4242 4242 4242", "123-456", " hunter 2 "])
    sent = {"n": "4242424242424242", "code": 123456, "p": "hunter 2", "cardNumber": "5555"}
    assert masks.data(sent | {"amount": "4242"}) == dict.fromkeys(sent, MASK) | {"amount": "4242"}


@pytest.mark.parametrize("kind", ["application/pdf", "message/rfc822"])
def test_an_upload_is_named_and_hashed_and_its_name_makes_no_file(tmp_path, kind):
    content = b"Subject: a\r\n\r\n\r\n--\xff\n\r" + bytes(range(256)) + b"\r\n"
    files = {"cv": ("../../é.pdf", content, kind)}
    path, found = written(tmp_path / "out", id="../../a/b", files=files, data={"a": ["1", "Zoë"]})
    digest = {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    assert found["files"] == [{"name": "cv", "filename": "../../é.pdf", **digest}]
    assert [field["value"] for field in found["fields"]] == ["1", "Zoë"]
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "out", path.parent, path]
    modes = [stat.S_IMODE(each.stat().st_mode) for each in (tmp_path / "out", path.parent, path)]
    assert modes == [0o700, 0o700, 0o600]


def test_a_body_that_cannot_be_read_is_only_hashed(tmp_path):
    assert written(tmp_path, content=b"password x")[1]["body"]["bytes"] == 10


def test_controls_and_bytes_that_are_not_utf_8_are_escaped(tmp_path):
    path, found = written(tmp_path, "/apply?a=%1b%C2%9B%E4%C3%A9")
    assert found["query"] == [{"name": "a", "value": "\x1b\x9b\udce4é"}]
    assert r"\u001b\u009b\udce4é" in path.read_text(encoding="utf-8")


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ActlatchError, match=r"Cannot write a capture to .*file"):
        written(tmp_path / "file")


def test_ignore_wins_over_allow_and_reads_but_not_over_final_or_a_form():
    rules = {"allow": ["POST /api/*"], "final": ["POST /stats/apply"]}
    with Site() as site, site.guard(ignore=["POST /api/track", "/stats/*"], **rules) as guard:
        for line in ("POST /api/track", "GET /stats/pixel", "POST /stats/apply"):
            assert send(guard, site, *line.split()) == 403
        assert send(guard, site, "POST", "/stats/a", None, {"Sec-Fetch-Dest": "document"}) == 403
        assert send(guard, site, "POST", "/api/draft") == 200
        assert [held.path for held in guard.held] == ["/stats/apply", "/stats/a"]
        assert [request.path for request in site.requests] == ["/api/draft"]


@pytest.mark.parametrize(
    "headers",
    [{"Sec-Fetch-Site": "none", "Sec-Fetch-Mode": "no-cors"}, {"X-Goog-Update-Updater": "a"}],
)
def test_the_browsers_own_write_cannot_use_the_gate_under_the_widest_rule(headers):
    with Site() as site, site.guard(final=["POST *"]) as guard:
        gate = guard.let_one_final_through()
        assert send(guard, site, "POST", "/update", None, headers) == 403
        assert (gate.is_open, guard.held, site.writes) == (True, [], [])
        of_a_page = {"Sec-Fetch-Site": "same-origin", "Origin": site.url}
        assert send(guard, site, "POST", "/apply", None, headers | of_a_page) == 200
