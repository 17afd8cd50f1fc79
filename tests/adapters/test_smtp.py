import asyncio
import re
import socket
import threading
import time

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import support.mail
from actlatch import NotSent, Policy, PolicyError, RequestError, StoreError
from actlatch.adapters.smtp import message as smtp_message
from actlatch.adapters.smtp.addresses import mailbox
from actlatch.adapters.smtp.connection import Connection
from actlatch.adapters.smtp.letter import outline
from actlatch.model.adapter import Attempt
from actlatch.model.errors import AdapterSignal, InDoubt, NoBytesLeft, Refused
from actlatch.run.route import Route
from support import eventually
from support.cli import invoke
from support.mail import (
    LOGIN,
    PASSWORD,
    adapter,
    attempt,
    brief,
    cut_short,
    drip,
    drop,
    flood,
    hang,
    mail,
    parse,
    policy,
)

serve, box, engine = support.mail.serve, support.mail.box, support.mail.engine
certificate = support.mail.certificate

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")


def test_a_message_arrives_once_whole_and_with_bcc_in_no_header(box, engine):
    made, text = engine(box.port), "Grüße\n.\n..\nQUIT\n" + "x" * 3000 + "\n"
    request = mail(
        to='"Silva, Ana" <Ana@EXAMPLE.com>',
        subject="Grüße",
        text=text,
        html="<p>é</p>",
        cc='Zoë (Sales) <b@example.com>; "C; D" <c@example.com>, ana@example.com,',
        bcc=["hidden@example.com"],
    )
    assert made.run(request).unwrap() == {"smtp_status": 250, "recipients": 4}
    assert made.run(request).replayed
    (envelope,) = box.envelopes
    assert envelope.mail_from == "bot@example.org"
    assert envelope.rcpt_tos == [f"{name}@example.com" for name in ("Ana", "b", "c", "hidden")]
    assert b"hidden" not in envelope.content
    message, action = parse(envelope.content), made.show("a")
    assert message["Message-ID"] == f"<{action.key}@example.org>"
    assert message["Subject"] == "Grüße"
    assert message["Date"].datetime.tzinfo
    assert [one.display_name for one in message["Cc"].addresses] == ["Zoë (Sales)", "C; D", ""]
    parts = [part.get_content().replace("\r\n", "\n") for part in message.iter_parts()]
    assert parts == [text, "<p>é</p>\n"]
    marks = [entry.note for entry in action.history if entry.trigger == "mark"]
    assert marks[:3] == ["connected", "recipients accepted", "sending the message"]


def test_empty_fields_of_an_email_count_as_absent(box, engine):
    engine(box.port).run(mail(text="", html="<p>x</p>", cc=" ", bcc=None)).unwrap()
    message = parse(box.envelopes[0].content)
    assert (message.get_content_type(), message["Cc"]) == ("text/html", None)


@pytest.mark.parametrize("mode", ["live", "mock", "dry-run"])
def test_the_allowlist_judges_the_whole_envelope_in_any_case(box, engine, mode):
    made = engine(box.port, mode=mode)
    for request in (
        mail(to="Boss <ceo@EXAMPLE.COM>"),
        mail(cc="b@example.com, Ceo@example.com"),
        mail(bcc=["b@example.net"]),
    ):
        assert made.run(request).reason == "target_not_allowed"
    assert box.connections == 0
    assert made.run(mail(to="ANA@example.COM")).state in ("confirmed", "previewed")
    assert box.connections == len(box.envelopes) == (mode == "live")


def test_a_limit_counts_an_address_however_it_is_spelt(box, engine):
    made = engine(box.port, rules='limits = [{ count = 1, per = "1h", each = "target" }]')
    made.run(mail()).unwrap()
    assert made.run(mail("b", "b@example.com", bcc="A <ANA@example.com>")).reason == "limit_reached"
    assert len(box.envelopes) == 1


AMBIGUOUS = [
    "zq@example.net, b@example.com",
    "zq@example.net b@example.com",
    "zq@example.net <b@example.com>",
    '"zq@example.net" <b@example.com>',
    "<zq@example.net> <b@example.com>",
    "=?utf-8?q?zq=40example.net?= <b@example.com>",
    "Zq, Ana <b@example.com>",
    "zq: b@example.com;",
    "zq(x)@example.com",
    '"zq"@example.com',
    "zq%example.net@example.com",
    "example.net!zq@example.com",
    "<@example.net:zq@example.com>",
    "zq@example.net@example.com",
    "|zq@example.com",
    "zq@example.com.",
    "zq.@example.com",
    "zq@example",
    "zq@[127.0.0.1]",
    "zq@ex\u0430mple.com",
    "zq\u212a@example.com",
    "Zq\r\nBcc <b@example.com>",
    "zq",
]


@pytest.mark.parametrize("address", AMBIGUOUS)
def test_an_ambiguous_address_is_refused_without_being_quoted(address):
    for request in (mail(to=address), mail(cc=[address]), mail(bcc=[address])):
        with pytest.raises(RequestError) as caught:
            adapter(1).targets(request)
        assert "zq" not in str(caught.value).lower()


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("\u202aana@example.com\u202c", "U+202A LEFT-TO-RIGHT EMBEDDING. Remove it"),
        ("\u202aAna <ana@example.com>\u202c", "U+202A LEFT-TO-RIGHT EMBEDDING. Remove it"),
        ("ana@example.com\u200b", "U+200B ZERO WIDTH SPACE. Remove it"),
        ("ana\u00a0@example.com", "U+00A0 NO-BREAK SPACE. Remove it"),
        ("o\u2019hara@example.com", "U+2019 RIGHT SINGLE QUOTATION MARK. Remove or replace it"),
        ("ana@bücher.example", "U WITH DIAERESIS. Write such a domain in its xn-- form"),
    ],
)
def test_a_character_that_spoils_an_address_is_named(box, engine, address, words):
    outcome = engine(box.port).run(mail(to=address))
    assert outcome.state == "denied"
    assert words in outcome.message
    assert ("xn--" in outcome.message) == ("xn--" in words)


def test_a_bad_payload_is_denied_by_its_field(box, engine):
    made = engine(box.port)
    for payload, words in [
        ({"subject": "Hi\r\nBcc: zq@example.net"}, "subject holds a line break"),
        ({"subjet": "zq"}, "Did you mean subject"),
        ({"text": " "}, "needs text or html"),
        ({"html": 7}, "html must be text"),
        ({"cc": [["zq@example.com"]]}, "cc must be text or a list"),
        ({"cc": 'b@example.com, "zq@example.com'}, "entry 2 of cc"),
        ({"bcc": "zq@example.com," * 1001}, "more than 1000"),
    ]:
        outcome = made.run(mail(**payload))
        assert outcome.reason == "invalid_input"
        assert words in outcome.message
        assert "zq" not in outcome.message
    made.run(mail()).unwrap()
    assert box.connections == 1


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.text(), st.text(), st.text())
@example("=?utf-8?q?a=0D=0ABcc:_x@example.net?=", "é" * 100, "\r.\r\n\0")
@example("x" * 2000, "", "")
def test_no_payload_value_can_add_an_email_header(subject, name, text):
    request = mail(to=f'"{name}" <ana@example.com>', subject=subject, text=f"x{text}")
    try:
        letter = outline(request, adapter(1)._options)
    except RequestError:
        return
    data = smtp_message.write(letter, smtp_message.Letterhead(mailbox("bot@example.org")), "key")
    message = parse(data)
    assert {key for key in message if not key.startswith(("Content-", "MIME-"))} - {"Subject"} == {
        "From",
        "To",
        "Date",
        "Message-ID",
    }
    assert (message["Subject"] or "") == subject.strip()
    assert [one.addr_spec for one in message["To"].addresses] == ["ana@example.com"]
    assert data.isascii()
    assert data.splitlines() == data.split(b"\r\n")[:-1]
    assert max(map(len, data.splitlines())) <= 998


SECOND = "TO:<b@example.com>"


@pytest.mark.parametrize(
    ("step", "fault", "state", "code", "arrived"),
    [
        ("greeting", "554 go away", "released", "greeting_554", 0),
        ("greeting", flood, "released", "greeting_failed", 0),
        ("MAIL", "550 not you", "released", "sender_550", 0),
        ("MAIL", "552 too large", "failed", "size_552", 0),
        (SECOND, "550 b@example.com is unknown", "failed", "recipient_550:2", 0),
        (SECOND, "450 later", "released", "recipient_450:2", 0),
        (SECOND, "530 log in", "released", "recipient_530:2", 0),
        (SECOND, "550 5.1.8 bad sender", "released", "recipient_550:2", 0),
        (SECOND, drop, "released", "recipient_failed", 0),
        ("DATA", "451 later", "released", "data_451", 0),
        ("DATA", "554 no", "failed", "data_554", 0),
        ("DATA", drop, "released", "data_failed", 0),
        ("message", "554 spam", "failed", "message_554", 1),
        ("message", "451 4.3.0 queue file write error", "unknown", "message_451", 1),
        ("message", "500 what?", "unknown", "message_500", 1),
        ("message", "221 2.7.0 goodbye", "unknown", "message_221", 1),
        ("message", "550 5.4.5 daily limit", "released", "account_550", 1),
        ("message", "421 closing", "unknown", "message_421", 1),
        ("message", "what?", "unknown", "reply_unreadable", 1),
        ("message", drop, "unknown", "reply_lost", 1),
        ("message", cut_short, "unknown", "reply_lost", 1),
        ("QUIT", drop, "confirmed", None, 1),
        ("QUIT", hang, "confirmed", None, 1),
        ("QUIT", "554 no", "confirmed", None, 1),
    ],
)
def test_each_fault_ends_as_documented_and_only_a_release_is_sent_again(
    box, engine, step, fault, state, code, arrived
):
    made, request = engine(box.port), mail(cc="b@example.com")
    box.faults[step] = fault
    assert brief(made.run(request)) == (state, code)
    assert len(box.envelopes) == arrived
    box.faults.clear()
    assert made.run(request).state == ("confirmed" if state == "released" else state)
    assert len(box.envelopes) == arrived + (state == "released")


SESSION = {500, 502, 503, 504, 521, 530, 534, 535, 538}
VERDICTS = set(range(500, 600)) - SESSION
FIRST = "TO:<ana@example.com>"


@pytest.mark.long
@pytest.mark.parametrize(
    ("step", "goes_on", "refused", "otherwise"),
    [
        ("greeting", {220}, set(), NoBytesLeft),
        ("MAIL", {250}, {552}, NotSent),
        (FIRST, {250, 251}, VERDICTS, NotSent),
        ("DATA", {354}, VERDICTS, NotSent),
        ("message", {250, 251, 252}, VERDICTS, InDoubt),
    ],
    ids=["greeting", "sender", "recipient", "data", "message"],
)
def test_every_code_at_every_step_settles_only_what_it_proves(
    box, step, goes_on, refused, otherwise
):
    # The second digit of a code is at most 5.
    codes = [code for code in range(200, 600) if code % 100 < 60]
    smtp, found = adapter(box.port), {}
    for code in codes:

        async def answer(session, code=code):
            session.transport.write(b"%d words\r\n" % code)
            # Spares each call the wait for an answer to its QUIT.
            if code not in goes_on:
                session.transport.close()

        box.faults[step] = answer
        try:
            found[code] = type(smtp.submit(mail(), attempt(30)))
        except AdapterSignal as signal:
            found[code] = type(signal)
        # So that each code meets a new connection.
        smtp.close()
    assert found == {
        code: dict if code in goes_on else Refused if code in refused else otherwise
        for code in codes
    }
    assert len(box.envelopes) == len(codes if step == "message" else goes_on)


@pytest.mark.parametrize("step", ["MAIL", FIRST, "DATA", "message"])
def test_a_refusal_of_the_whole_account_is_not_sent_at_any_step(box, step):
    for reply in [
        "550-5.4.5 over the limit\r\n550 5.4.5 for today",
        "550 5.1.90 over the limit",
        "554 5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException; more",
        "550 5.7.233 over the limit",
        "550 5.7.705 blocked",
        "550 5.7.708 blocked",
        "454 Throttling failure: over the limit",
    ]:
        box.faults[step] = reply
        with pytest.raises(NotSent, match=f"account_{reply[:3]}"):
            adapter(box.port).submit(mail(), attempt(30))


@pytest.mark.slow
def test_a_daily_quota_stops_a_file_early_and_the_next_run_sends_every_row(box, tmp_path):
    (tmp_path / "actlatch.toml").write_text(policy(box.port))
    rows = "".join(f"r{n},mail,u{n}@example.com,Hello\n" for n in range(60))
    (tmp_path / "rows.csv").write_text(f"id,operation,target,text\n{rows}")
    box.faults["DATA"] = "550 5.4.5 over the limit"
    first = invoke(tmp_path, "run", "rows.csv", "--json", "--concurrency", "1")
    assert [row["state"] for row in first.rows] == ["released"] * 5
    assert (first.code, box.connections, box.envelopes) == (1, 5, [])
    box.faults.clear()
    assert invoke(tmp_path, "run", "rows.csv").code == 0
    assert len({one.rcpt_tos[0] for one in box.envelopes}) == len(box.envelopes) == 60


@pytest.mark.parametrize("mechanism", ["PLAIN", "LOGIN"])
@pytest.mark.parametrize("tls", ["starttls", "ssl"])
def test_a_login_over_tls_uses_no_id_until_it_is_right(
    serve, engine, certificate, monkeypatch, tmp_path, tls, mechanism
):
    others = {"auth_exclude_mechanism": {"PLAIN", "LOGIN"} - {mechanism}}
    if tls == "ssl":
        box = serve(certificate(), auth_require_tls=False, **others)
    else:
        box = serve(tls_context=certificate(), require_starttls=True, auth_required=True, **others)
    monkeypatch.setenv("SMTP_PORT", str(box.port))
    monkeypatch.delenv("SMTP_PASSWORD", raising=False)
    options = f'{LOGIN}tls = "{tls}"\nca_file = "ca.pem"'
    assert engine('"${SMTP_PORT}"', options, mode="dry-run").run(mail()).state == "previewed"
    made = engine('"${SMTP_PORT}"', options)
    assert brief(made.run(mail())) == ("released", "unset_variable:SMTP_PASSWORD")
    monkeypatch.setenv("SMTP_PASSWORD", "wrong")
    assert brief(made.run(mail())) == ("released", "auth_535")
    monkeypatch.setenv("SMTP_PASSWORD", PASSWORD + "\n")
    made.run(mail()).unwrap()
    assert (len(box.envelopes), box.logins) == (1, [mechanism] * 2)
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("actlatch.db*"))
    assert not any(secret in stored for secret in (PASSWORD.encode(), b"queued", b"Hello"))


def test_neither_password_nor_message_goes_to_an_unproven_server(
    serve, engine, certificate, monkeypatch
):
    monkeypatch.setenv("SMTP_PASSWORD", PASSWORD)
    trusting = 'ca_file = "ca.pem"\n'
    good = serve(tls_context=certificate())
    for box, options, code in [
        (serve(auth_require_tls=False), "", "tls_not_offered"),
        (good, "", "tls_failed"),
        (good, 'ca_file = "gone.pem"', "bad_ca_file"),
        (serve(tls_context=certificate("example.org")), trusting, "tls_failed"),
        (serve(certificate("example.org")), f'{trusting}tls = "ssl"', "tls_failed"),
    ]:
        assert brief(engine(box.port, LOGIN + options).run(mail())) == ("released", code)
        assert box.envelopes == box.logins == []
    engine(good.port, LOGIN + trusting).run(mail()).unwrap()
    assert len(good.envelopes) == 1


def test_a_closed_or_bad_smtp_port_releases_the_action(engine, monkeypatch):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        outcome = engine(unheard.getsockname()[1]).run(mail())
    assert brief(outcome) == ("released", "connect_failed")
    monkeypatch.setenv("SMTP_PORT", "many")
    assert brief(engine('"${SMTP_PORT}"').run(mail())) == ("released", "bad_port")


@pytest.mark.parametrize(("step", "fault"), [("greeting", hang), ("MAIL", drip)])
def test_a_stall_before_the_data_ends_by_itself_as_not_sent(box, step, fault):
    box.faults[step] = fault
    with pytest.raises(NotSent, match="_timeout"):
        adapter(box.port).submit(mail(), attempt(0.3))
    assert box.envelopes == []


@pytest.mark.slow
def test_the_engine_hears_of_a_stall_before_its_own_deadline(box, engine):
    box.faults["DATA"] = hang
    outcome = engine(box.port, rules='timeout = "1500ms"').run(mail())
    assert outcome.state == "released"
    assert outcome.code.endswith("_timeout")


@pytest.mark.slow
def test_a_final_smtp_reply_that_trickles_in_times_out_in_doubt(box):
    box.faults["message"] = drip
    with pytest.raises(InDoubt, match="reply_timeout"):
        adapter(box.port).submit(mail(), attempt(1))
    assert len(box.envelopes) == 1


def test_no_email_is_sent_if_storing_its_mark_took_until_the_deadline(box):
    slow = attempt(0.4, lambda mark: mark.startswith("sending") and time.sleep(slow.seconds_left))
    with pytest.raises(NotSent, match="_timeout"):
        adapter(box.port).submit(mail(), slow)
    assert box.envelopes == []


def test_a_failed_mark_stops_a_message_but_never_hides_its_verdict(box):
    def failing_at(word):
        def mark(boundary):
            if boundary.startswith(word):
                raise StoreError("full")

        return attempt(30, mark)

    with pytest.raises(NotSent, match="mark_failed"):
        adapter(box.port).submit(mail(), failing_at("sending"))
    assert adapter(box.port).submit(mail(), failing_at("sent"))["smtp_status"] == 250
    assert len(box.envelopes) == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (policy(70000), "port must be a number"),
        (policy("true"), "port must be a number"),
        (policy(1, 'password = "zq"'), "both username and password"),
        (policy(1, 'username = "a"\npassword = "${zq"'), "password has a"),
        (policy(1, rules='kind = "read"'), "only sends"),
        (policy(1).replace("127.0.0.1", "127.0.0.1:25"), "host must be"),
        (policy(1).replace("bot@", "zq"), "sender must be one address"),
        (policy(1).replace("CEO@", ""), r"deny_targets\[0\] can match no address"),
        (policy(1).replace("CEO@", "@"), "can match no address"),
        (policy(1).replace("CEO@", "é@"), "can match no address"),
    ],
    ids=range(10),
)
def test_a_bad_smtp_policy_is_refused_when_it_loads(text, words):
    with pytest.raises(PolicyError, match=words) as caught:
        Policy.parse(text)
    assert "zq" not in str(caught.value)


@pytest.mark.parametrize(
    ("step", "reply"), [("TO:<ana@example.com>", b"250 OK\r\n"), ("DATA", b"354 Go on\r\n")]
)
def test_a_cancel_while_the_server_is_slow_delivers_nothing(box, engine, step, reply):
    made, reached, cancelled = engine(box.port), threading.Event(), threading.Event()

    async def slow(session):
        reached.set()
        await asyncio.to_thread(cancelled.wait, 20)
        session.transport.write(reply)

    async def cancel():
        task = asyncio.create_task(made.arun(mail()))
        assert await asyncio.to_thread(reached.wait, 20)
        task.cancel()
        await asyncio.wait([task])
        cancelled.set()

    box.faults[step] = slow
    asyncio.run(cancel())
    eventually(lambda: made.show("a").state != "unknown")
    assert (brief(made.show("a")), box.envelopes) == (("released", "cancelled"), [])
    box.faults.clear()
    assert (made.run(mail()).state, len(box.envelopes)) == ("confirmed", 1)


def test_a_cancel_during_the_message_holds_the_final_dot_back(box, monkeypatch):
    written = []

    def send(line, data, real=Connection.send):
        real(line, data)
        written.append(isinstance(data, bytes) and b"Hello" in data)

    monkeypatch.setattr(Connection, "send", send)
    cancelling = Attempt("key", time.monotonic() + 30, print, lambda: any(written))
    with pytest.raises(NotSent, match="cancelled"):
        adapter(box.port).submit(mail(), cancelling)
    adapter(box.port).submit(mail(subject="Control"), attempt(30))
    assert [parse(envelope.content)["Subject"] for envelope in box.envelopes] == ["Control"]


def test_a_policy_with_no_new_key_keeps_its_message_destination_and_route(box, engine):
    """The message is what d014b4e sent. Stores hold digests of the other two."""
    copies = {"cc": "b@example.com", "bcc": ["c@example.com"]}
    request = mail(
        to="Zoë <ana@example.com>", subject="Grüße", text=".é", html="<p>é</p>", **copies
    )
    engine(box.port).run(request).unwrap()
    (envelope,) = box.envelopes
    assert envelope.rcpt_tos == ["ana@example.com", "b@example.com", "c@example.com"]
    varying = rb"={15}\d+==|(?<=Date: )[^\r]*|(?<=Message-ID: <)[^@]*"
    assert re.sub(varying, b"X", envelope.content) == (
        b"From: Bot <bot@example.org>\r\nTo: =?utf-8?q?Zo=C3=AB?= <ana@example.com>\r\n"
        b"Cc: b@example.com\r\nSubject: =?utf-8?b?R3LDvMOfZQ==?=\r\nDate: X\r\n"
        b"Message-ID: <X@example.org>\r\nMIME-Version: 1.0\r\n"
        b'Content-Type: multipart/alternative;\r\n boundary="X"\r\n\r\n--X\r\n'
        b'Content-Type: text/plain; charset="utf-8"\r\n'
        b"Content-Transfer-Encoding: quoted-printable\r\n\r\n.=C3=A9\r\n\r\n--X\r\n"
        b'Content-Type: text/html; charset="utf-8"\r\n'
        b"Content-Transfer-Encoding: quoted-printable\r\nMIME-Version: 1.0\r\n\r\n"
        b"<p>=C3=A9</p>\r\n\r\n--X--\r\n"
    )
    route = Route("smtp", Policy.parse(policy(25)).operations["mail"])
    place = b'["smtp",["127.0.0.1","25","Bot <bot@example.org>"]]'
    options = b'{"host":"127.0.0.1","port":25,"sender":"Bot <bot@example.org>","tls":"none"}'
    assert route.destinations() == [place, place]
    assert route.form() == b'["smtp",' + options + b",[]]" + place
