"""`audit --secrets`. The secrets here are random text in each issuer's shape."""

import base64
import random
import string
import uuid

import pytest

from actlatch import Engine, Policy, Request
from actlatch.admin import secret_scan
from actlatch.admin.secret_shapes import find_secret, without_secret
from support.cli import invoke

RNG = random.Random(16)


def noise(length, letters=string.ascii_letters + string.digits):
    return "".join(RNG.choices(letters, k=length))


@pytest.mark.parametrize(
    ("before", "secret"),
    [
        *(
            (f"send:{prefix}", f"{noise(length)}7")
            for prefix, length in [
                ("sk_live_", 24),
                ("whsec_", 32),
                (f"pi_{noise(24)}_secret_", 24),
                ("ghp_", 35),
                ("xoxb-1234567890-", 24),
                ("sk-proj-", 48),
                ("sk-ant-api03-", 48),
                ("AIza", 34),
                ("syt_YW5u_", 20),
                ("123456789:AA", 32),
                (f"eyJ{noise(17)}.eyJ", 40),
                ("https://hooks.slack.com/services/T0123/B0123/", 24),
                ("https://example.com/?access_token=", 16),
            ]
        ),
        ("AKIA", noise(16, string.ascii_uppercase)),
        ("api_key=", noise(32, "0123456789abcdef")),
        ("Sent with Bearer ", noise(32, "0123456789abcdef")),
        ("postgres://ann:", "pa55@db"),
        ("Logged in, password: ", "hunter2"),
        ("pwd=", "horse"),
        ('{"password": "', "correct horse"),
        ("-----BEGIN RSA PRIVATE KEY-----", "MIIE"),
        ("reset:", "q7XbT2mLw9RzK4vNc8HdY3sFj6PgA1uE"),
    ],
    ids=lambda text: text[:12],
)
def test_a_secret_is_found_and_no_part_of_it_is_kept(before, secret):
    kept = without_secret(before + secret)
    assert kept.endswith("[hidden]")
    assert before.startswith(kept.removesuffix("[hidden]"))


def test_ordinary_ids_targets_and_notes_raise_no_alarm():
    texts = [
        "reset-password:alice@example.com",
        "password-reset:2026-01-05",
        "refresh-token:user-123456789012",
        "rotate-secret:database-2026-01-05",
        "Asked Ann for the password: she has none",
        "https://ann@example.com:8443/a?page=2",
        "postgres://ann:${PASSWORD}@db/shop",
        "task-0123456789abcdef0123456789abcdef",
        "sk-invoice-2026-000000000000000017",
        "QuarterlyReportForNorthAmerica2026FinalVersion2",
        "The bearer responsibilities-and-duties form",
        "@ann:example.org",
    ]
    for _ in range(200):
        digest = RNG.randbytes(32)
        some_id = uuid.UUID(bytes=digest[:16])
        texts += (
            f"refund:{some_id}",
            str(some_id).upper(),
            digest.hex(),
            f"0x{noise(40, string.hexdigits)}",
            f"sha256:{base64.urlsafe_b64encode(digest).decode()}",
            f"refund:ch_{noise(24)}",
            f"cs_test_{noise(58)}",
            f"reply:${base64.urlsafe_b64encode(digest).decode().rstrip('=')}",
            f"!{noise(18)}:example.org",
            f"{noise(40)}@mail.example.com",
            f"https://docs.example.com/d/{noise(44)}/edit",
        )
    assert [text for text in texts if find_secret(text)] == []


def test_the_command_finds_each_place_on_every_page_and_prints_no_secret(tmp_path, monkeypatch):
    monkeypatch.setattr(secret_scan, "_PAGE", 2)
    rules = 'mode = "mock"\n[operations.mail]\ntargets = ["*"]\nshow = ["link"]\n'
    (tmp_path / "actlatch.toml").write_text(f"{rules}approval = {{ field = 'n', over = 1 }}")
    tail = noise(24)
    key = f"sk_live_{tail}"
    with Engine(Policy.load(tmp_path / "actlatch.toml")) as engine:
        for n in range(5):
            engine.run(Request(f"clean:{n}", "mail", "ann@example.com", {"n": n, "text": key}))
        assert invoke(tmp_path, "audit", "--secrets").code == 0
        for _ in range(2):
            engine.run(Request(f"mail:{key}", "mail", "ann", {"n": 0}))
        engine.run(Request("denied", key, key))
        engine.run(Request("shown", "mail", "ann", {"n": 0, "link": key}))
        engine.reject("clean:4", f"Tried {key}")
        engine.add_evidence("clean:0", "bounce", key)
        engine.pause(reason=f"{key} leaked")
    text, data = (invoke(tmp_path, "audit", "--secrets", *flag) for flag in ([], ["--json"]))
    assert (text.code, data.code, invoke(tmp_path, "audit").code) == (1, 1, 0)
    assert tail[:6] not in text.out + text.err + data.out + data.err
    found = [(row["id"], row["message"].partition("): ")[2]) for row in data.rows]
    assert found == [
        (id, f"{place} seems to hold a Stripe secret.")
        for id, place in [
            ("clean:0", "a note of its evidence"),
            ("clean:4", "a note in its history"),
            (None, "its id"),
            ("denied", "its target"),
            ("shown", "a field that show lists"),
            (None, "its reason"),
        ]
    ]
    assert "secret: mail:[hidden] (mail, 20" in text.out
