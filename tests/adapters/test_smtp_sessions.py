"""Reusing a connection, and logging in with a token."""

import os
from urllib.parse import parse_qs

import pytest
from aiosmtpd.smtp import AuthResult

import support.mail
from actlatch.adapters.smtp import dialogue, pool
from actlatch.testing import Reply, check_adapter
from support.mail import PLAIN, Box, adapter, attempt, brief, drop, hang, mail, parse

serve, box, engine = support.mail.serve, support.mail.box, support.mail.engine
certificate = support.mail.certificate

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data", "ignore:.*multi-threaded")

# As long as Microsoft's, which do not fit a command line.
TOKEN = "t" * 2000


def subjects(box):
    return sorted(parse(envelope.content)["Subject"] for envelope in box.envelopes)


def test_threads_share_connections_but_no_message(box, engine):
    requests = [mail(f"{n}", f"u{n}@example.com", subject=f"u{n}") for n in range(40)]
    outcomes = engine(box.port).run_many(requests, concurrency=4)
    assert {outcome.state for outcome in outcomes} == {"confirmed"}
    assert box.connections <= 4
    assert subjects(box) == sorted(f"u{n}" for n in range(40))
    for envelope in box.envelopes:
        assert envelope.rcpt_tos == [f"{parse(envelope.content)['Subject']}@example.com"]


@pytest.mark.parametrize(
    ("step", "fault"),
    [
        ("RSET", drop),
        ("RSET", hang),
        ("RSET", "421 idle for too long"),
        ("RSET", "250 one\r\n250 too many"),
        ("MAIL", "421 too many messages"),
        ("MAIL", "535 5.7.3 the token has expired"),
        ("TO:<ana@example.com>", "550 too many recipients in this session"),
        ("DATA", drop),
    ],
)
def test_a_used_connection_that_fails_early_costs_no_doubt_and_no_duplicate(
    box, engine, monkeypatch, step, fault
):
    monkeypatch.setattr(dialogue, "_LONGEST_PROBE_S", 0.2)
    made = engine(box.port)
    made.run(mail(subject="a")).unwrap()
    box.sessions[0].faults = {step: fault}
    made.run(mail("b", subject="b")).unwrap()
    assert (subjects(box), box.connections) == (["a", "b"], 2)


@pytest.mark.parametrize(
    ("fault", "state"), [(drop, "unknown"), ("421 bye", "unknown"), ("554 no", "failed")]
)
def test_a_message_written_to_a_used_connection_is_never_repeated(box, engine, fault, state):
    made = engine(box.port)
    made.run(mail(subject="a")).unwrap()
    box.sessions[0].faults = {"message": fault}
    assert made.run(mail("b", subject="b")).state == state
    assert (subjects(box), box.connections) == (["a", "b"], 1)
    made.run(mail("c", subject="c")).unwrap()
    assert (subjects(box), box.connections) == (["a", "b", "c"], 2)


@pytest.mark.parametrize(("limit", "value", "connections"), [("MESSAGES", 2, 2), ("AGE_S", 0, 4)])
def test_a_connection_is_retired_by_its_limits(box, engine, monkeypatch, limit, value, connections):
    monkeypatch.setattr(pool, f"MAX_{limit}", value)
    made = engine(box.port)
    for id in "abcd":
        made.run(mail(id)).unwrap()
    assert box.connections == connections


def test_a_connection_is_not_used_once_a_variable_leads_elsewhere(serve, engine, monkeypatch):
    made, boxes = engine('"${SMTP_PORT}"'), {"a": serve(), "b": serve()}
    for id, box in boxes.items():
        monkeypatch.setenv("SMTP_PORT", str(box.port))
        made.run(mail(id, subject=id)).unwrap()
    assert [subjects(box) for box in boxes.values()] == [["a"], ["b"]]


def test_a_forked_child_neither_uses_nor_ends_its_parents_connection(box):
    smtp = adapter(box.port)
    smtp.submit(mail(subject="a"), attempt(30))
    if (child := os.fork()) == 0:
        try:
            smtp.submit(mail(subject="b"), attempt(30))
            smtp.close()
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    smtp.submit(mail(subject="c"), attempt(30))
    smtp.close()
    assert (subjects(box), box.connections) == (["a", "b", "c"], 2)


def test_the_adapter_conforms_on_a_used_connection(serve):
    def destination(situation):
        box = serve()
        smtp = adapter(box.port)
        smtp.submit(mail(), attempt(30))
        box.faults.update(
            {"drop": {"message": drop}, "refuse": {"DATA": "554 no"}}.get(situation, {})
        )
        yield smtp, lambda: list(box.envelopes)
        smtp.close()

    states = check_adapter(destination, mail(), timeout=30, skip=["hang", "down"])
    assert states == {"accept": "confirmed", "drop": "unknown", "refuse": "failed"}


@pytest.fixture
def xoauth2(monkeypatch):
    async def auth(box, server, _arguments):
        box.logins.append(said := await server.challenge_auth(""))
        if said == f"user=bot\1auth=Bearer {TOKEN}\1\1".encode():
            return AuthResult(success=True)
        await server.challenge_auth('{"status":"401"}')
        return AuthResult(success=False, handled=False)

    monkeypatch.setattr(Box, "auth_XOAUTH2", auth, raising=False)
    monkeypatch.setattr(support.mail.Session, "line_length_limit", 12288)


def test_a_token_logs_in_once_and_is_not_stored(
    xoauth2, serve, engine, certificate, monkeypatch, tmp_path
):
    box = serve(tls_context=certificate(), auth_required=True)
    made = engine(box.port, 'ca_file = "ca.pem"\nusername = "bot"\ntoken = "${SMTP_TOKEN}"')
    monkeypatch.setenv("SMTP_TOKEN", "expired")
    assert brief(made.run(mail())) == ("released", "auth_535")
    monkeypatch.setenv("SMTP_TOKEN", f"{TOKEN}\n")
    for id in "ab":
        made.run(mail(id)).unwrap()
    assert (len(box.envelopes), len(box.logins)) == (2, 2)
    assert b"t" * 50 not in b"".join(file.read_bytes() for file in tmp_path.glob("actlatch.db*"))


def test_a_token_is_never_given_as_a_password(serve, engine):
    box = serve(auth_require_tls=False)
    outcome = engine(box.port, f'{PLAIN}\nusername = "bot"\ntoken = "t"').run(mail())
    assert (brief(outcome), box.logins) == (("released", "auth_not_offered"), [])


def oauth(url):
    table = f'token_url = "{url}", client_id = "app", client_secret = "s", scope = "mail"'
    return f'username = "bot"\noauth = {{ {table} }}'


def test_client_credentials_get_a_token_and_replace_a_rejected_one(
    xoauth2, serve, engine, actlatch_receiver
):
    box, issuer = serve(auth_require_tls=False), actlatch_receiver
    tokens = (Reply(json={"access_token": each, "expires_in": 3600}) for each in ("old", TOKEN))
    issuer.script(Reply(401, json={"error": "invalid_client"}), *tokens)
    made = engine(box.port, f"{PLAIN}\n{oauth(issuer.url)}")
    assert brief(made.run(mail())) == ("released", "token_failed:invalid_client")
    assert brief(made.run(mail())) == ("released", "auth_535")
    for id in "ab":
        made.run(mail(id)).unwrap()
    assert (len(issuer.requests), len(box.envelopes)) == (3, 2)
    assert parse_qs(issuer.requests[0].body.decode())["scope"] == ["mail"]
    assert brief(engine(box.port, oauth(issuer.url)).run(mail("c"))) == (
        "released",
        "bad_token_url",
    )
