"""Templates, attachments, and what an approval of them covers."""

import html
import os

import pytest
from starlette.testclient import TestClient

import support.mail
from actlatch import Engine, Policy, PolicyError, Request, console
from actlatch.adapters import registry
from actlatch.adapters.smtp import attachments
from actlatch.admin.admin import Admin
from support.cli import invoke
from support.mail import PLAIN, drop, mail, parse, policy

serve, box, engine = support.mail.serve, support.mail.box, support.mail.engine

MERGE = f"""{PLAIN}
subject = "Invoice {{{{ payload['Invoice No'] }}}}"
text_file = "body.txt"
html_file = "body.html"
attachments_dir = "pdf"
attachments = ["{{{{ payload['Invoice No'] }}}}.pdf"]
"""
FILES = f'{PLAIN}\nattachments_dir = "pdf"\n'
PDF = b"%PDF\r\n.\n\0\xff"
RUN = ("run", "rows.csv", "--operation", "mail", "--id", "i:{Invoice No}", "--target", "{to}")


@pytest.fixture(autouse=True)
def pdf(tmp_path):
    (tmp_path / "body.txt").write_text("Dear {{ name }}\n")
    (tmp_path / "body.html").write_text('<p title="{{ name }}">{{ name }}</p>\n')
    (tmp_path / "pdf").mkdir()
    (tmp_path / "pdf/7.pdf").write_bytes(PDF)
    return tmp_path / "pdf/7.pdf"


def invoice(id="a", **payload):
    return Request(id, "mail", "ana@example.com", {"Invoice No": "7", "name": "Ana", **payload})


def body(envelope, kind="plain"):
    return parse(envelope.content).get_body([kind]).get_content().strip()


def files(envelope):
    parts = parse(envelope.content).iter_attachments()
    return [(part.get_filename(), part.get_payload(decode=True)) for part in parts]


def test_a_cell_becomes_no_markup_header_or_template(box, engine, tmp_path):
    made, name = engine(box.port, MERGE), '"><b>{{ 7 * 7 }}</b> & é'
    made.run(invoice(name=name, html="<i>zq</i>", text="zq", subject="zq")).unwrap()
    (envelope,) = box.envelopes
    escaped = "&#34;&gt;&lt;b&gt;{{ 7 * 7 }}&lt;/b&gt; &amp; é"
    assert body(envelope, "html") == f'<p title="{escaped}">{escaped}</p>'
    assert body(envelope) == f"Dear {name}"
    assert (parse(envelope.content)["Subject"], files(envelope)) == ("Invoice 7", [("7.pdf", PDF)])
    outcome = made.run(invoice("b", **{"Invoice No": "7\r\nBcc: zq@example.net"}))
    assert "subject holds a line break" in outcome.message
    only_text = engine(box.port, f'{PLAIN}\ntext_file = "body.txt"')
    only_text.run(invoice("c", html="<i>zq</i>", subject="Own")).unwrap()
    message = parse(box.envelopes[1].content)
    assert (message.get_content_type(), message["Subject"]) == ("text/plain", "Own")


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("\n{{ nmae }}", "in its line 2, needs the field nmae, which the payload lacks"),
        ("{{ invoice_no }}", 'It has payload["Invoice No"]'),
        ("{{ payload['Due on'] }}", "needs the field Due on"),
        ("{% if paid %}x{% endif %}", "needs the field paid"),
        ("{{ range }}", "needs"),
        ("{{ payload[name] }}", "needs a field that the payload lacks"),
        ("{{ Invoice No }}", "Due On is written due_on"),
        ("{{ name | float }}", "needs a plain number"),
        ("{{ name | int }}", "needs a plain number"),
        ("{{ name.__class__ }}", "SecurityError"),
        ("{{ name + 1 }}", "TypeError"),
        ("{% include 'actlatch.toml' %}", "cannot use another file"),
        ("{% for _ in range(9999) %}{{ name * 999 }}{% endfor %}", "more than 8,388,608"),
        ("x" * (2**20 + 1), "larger than 1 MiB"),
        ("Grüße".encode("cp1252"), "not in UTF-8"),
    ],
    ids=range(15),
)
def test_a_template_that_cannot_be_filled_in_says_why_and_uses_no_id(
    box, engine, tmp_path, template, words
):
    made, file = engine(box.port, MERGE), tmp_path / "body.txt"
    file.write_bytes(template if isinstance(template, bytes) else template.encode())
    outcome = made.run(invoice(name="zq12,50"))
    assert (outcome.state, outcome.reason) == ("denied", "invalid_input")
    assert words in outcome.message
    assert "zq" not in outcome.message
    file.write_text("{{ name }}")
    made.run(invoice()).unwrap()
    assert len(box.envelopes) == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_template_as_notepad_saves_it_gives_the_same_text(box, engine, tmp_path, encoding):
    source = "é {{ name }}{{ nothing }}\r\n{{ id }} {{ due | default('soon') }}{{ 1 if false }}"
    (tmp_path / "body.txt").write_bytes(source.encode(encoding))
    engine(box.port, MERGE).run(invoice(nothing=None)).unwrap()
    assert body(box.envelopes[0]) == "é Ana\r\na soon"


@pytest.mark.parametrize("column", ["CC", "Attachment", "Attachments", "bcc "])
def test_a_column_that_nearly_names_recipients_or_files_is_not_dropped(box, engine, column):
    outcome = engine(box.port, MERGE).run(invoice(**{column: "x"}))
    assert f"no template uses the field {column}. Name it" in outcome.message


def test_files_arrive_byte_for_byte_under_their_own_names(box, engine, pdf):
    names = ['Zoë, "März" ' + "x" * 90 + ".txt", "mail.eml", "sub/a.tar.gz"]
    (pdf.parent / "sub").mkdir()
    for name in names:
        (pdf.parent / name).write_bytes(PDF)
    (pdf.parent / "link.pdf").symlink_to(pdf)
    listed = "; ".join([*names, "link.pdf", "./link.pdf", ""])
    engine(box.port, FILES).run(mail(attachments=listed)).unwrap()
    assert files(box.envelopes[0]) == [(n, PDF) for n in (*names[:2], "a.tar.gz", "link.pdf")]
    last = [*parse(box.envelopes[0].content).iter_attachments()][-1]
    assert last.get_content_type() == "application/pdf"


@pytest.mark.parametrize("mode", ["live", "mock", "dry-run"])
def test_only_an_ordinary_file_inside_the_folder_is_attached(box, engine, tmp_path, pdf, mode):
    folder, outside = pdf.parent, tmp_path / "pdf2"
    outside.mkdir()
    for file in (outside / "zq", folder / ".zq"):
        file.write_text("private")
    (folder / "zq-link").symlink_to(outside / "zq")
    (folder / "zq-folder").symlink_to(outside)
    (folder / "zq-loop").symlink_to(folder / "zq-loop")
    os.mkfifo(folder / "zq-pipe")
    (folder / "zq-empty").touch()
    with (folder / "zq-large").open("wb") as file:
        file.truncate(attachments.MAX_BYTES - len(PDF) + 1)
    made = engine(box.port, FILES, mode=mode)
    for name, words in [
        ("../pdf2/zq", "leads out of"),
        (str(outside / "zq"), "leads out of"),
        ("zq-link", "is a link that leads out of"),
        ("zq-folder/zq", "is a link that leads out of"),
        (".zq", "is a hidden file"),
        ("zq-loop", "cannot be read"),
        (".", "cannot be read"),
        ("zq-pipe", "is not an ordinary file"),
        ("zq-empty", "is an empty file"),
        ("zq-large", "brings the attachments to more than 25 MiB"),
        ("zq", "is not in attachments_dir"),
        ("zq\0", "has a control character"),
    ]:
        outcome = made.run(mail(attachments=["7.pdf", name]))
        assert outcome.reason == "invalid_input"
        assert f"attachment 2 {words}" in outcome.message
        assert "zq" not in outcome.message
    assert "at most 100" in made.run(mail(attachments=[*map(str, range(101))])).message
    assert "attachments_dir" in engine(box.port).run(mail(attachments="7.pdf")).message
    assert made.run(mail(attachments="7.pdf")).state in ("confirmed", "previewed")
    assert box.connections == len(box.envelopes) == (mode == "live")


@pytest.mark.parametrize("changed", ["pdf/7.pdf", "body.txt", "body.html"])
@pytest.mark.parametrize("before_the_vote", [True, False])
def test_a_changed_file_needs_a_new_approval(box, engine, tmp_path, changed, before_the_vote):
    made = engine(box.port, MERGE, "approval = true")
    assert made.run(invoice()).state == "held"
    steps = [lambda: made.approve("a"), lambda: (tmp_path / changed).write_text("New")]
    for step in reversed(steps) if before_the_vote else steps:
        step()
    outcome = made.run(invoice()) if before_the_vote else made.run_approved()[0]
    assert (outcome.state, box.envelopes) == ("held", [])
    assert outcome.message.startswith("An earlier approval is void")
    assert any("void" in (entry.note or "") for entry in made.show("a").history)
    made.approve("a")
    assert [outcome.state for outcome in made.run_approved()] == ["confirmed"]
    (envelope,) = box.envelopes
    assert "New" in (body(envelope), body(envelope, "html"), files(envelope)[0][1].decode("latin1"))
    assert made.audit() == []


@pytest.mark.parametrize(
    ("added", "reason"),
    [
        ('subject = "Other"', "approval_required"),
        ('reply_to = "other@example.net"', "other_destination"),
        ('headers = { X-Route = "other" }', "other_destination"),
    ],
)
def test_an_approval_does_not_pass_to_a_policy_that_adds_to_the_message(box, engine, added, reason):
    plain = engine(box.port, rules="approval = true")
    plain.run(mail())
    plain.approve("a")
    (outcome,) = engine(box.port, f"{PLAIN}\n{added}", "approval = true").run_approved()
    assert (outcome.reason, box.envelopes) == (reason, [])
    if outcome.state == "denied":
        assert (plain.run_approved()[0].state, len(box.envelopes)) == ("confirmed", 1)


def test_a_file_that_changes_after_the_check_is_sent_as_it_was_approved(box, tmp_path, pdf):
    (tmp_path / "actlatch.toml").write_text(policy(box.port, MERGE, "approval = true"))
    made_from = Policy.load(tmp_path / "actlatch.toml")
    with Engine(made_from) as made:
        made.run(invoice())
        made.approve("a")
    # A program's guard runs after the files were read, and before the submission.
    with Engine(made_from, guards=[lambda _request: pdf.write_text("Swapped") > 0]) as made:
        made.run(invoice()).unwrap()
    assert (pdf.read_text(), files(box.envelopes[0])) == ("Swapped", [("7.pdf", PDF)])


def test_a_sent_invoice_replays_whatever_became_of_its_files(box, engine, tmp_path, pdf):
    made = engine(box.port, MERGE)
    made.run(invoice()).unwrap()
    for change in (lambda: pdf.write_text("New"), pdf.unlink, (tmp_path / "body.txt").unlink):
        change()
        outcome = made.run(invoice())
        assert (outcome.state, outcome.replayed) == ("confirmed", True)
    assert len(box.envelopes) == 1


def test_an_unknown_goes_again_only_with_the_same_files(box, engine, pdf):
    made = engine(box.port, MERGE, 'idempotent_for = "1h"')
    box.faults["message"] = drop
    assert made.run(invoice()).state == "unknown"
    box.faults.clear()
    pdf.write_text("New")
    assert (made.run(invoice()).state, len(box.envelopes)) == ("unknown", 1)
    pdf.write_bytes(PDF)
    assert (made.run(invoice()).state, len(box.envelopes)) == ("confirmed", 2)


def test_a_kept_payload_goes_only_with_the_files_that_it_was_kept_with(box, engine, pdf):
    made = engine(box.port, MERGE, 'keep_payload = "1h"')
    box.faults["DATA"] = "451 later"
    assert made.run(invoice()).state == "released"
    box.faults.clear()
    pdf.write_text("Another customer's")
    assert ([each.state for each in made.reconcile(True).sent], box.envelopes) == (["denied"], [])
    pdf.write_bytes(PDF)
    assert [each.state for each in made.reconcile(True).sent] == ["confirmed"]


def test_a_missing_file_or_field_stops_a_run_before_its_first_row(box, tmp_path, pdf):
    by_column = MERGE.replace("payload['Invoice No']", "invoice_no")
    (tmp_path / "actlatch.toml").write_text(policy(box.port, by_column))
    rows = "7,a@example.com,Ana\n8,b@example.com,Ben\n"
    for header, words in (("nom", "line 2: options.text_file"), ("name", "line 3: attachment 1")):
        (tmp_path / "rows.csv").write_text(f"Invoice No,to,{header}\n{rows}")
        stopped = invoke(tmp_path, *RUN)
        assert (stopped.code, box.connections) == (2, 0)
        assert words in stopped.err
    pdf.with_name("8.pdf").write_bytes(PDF)
    assert invoke(tmp_path, *RUN).code == 0
    pdf.unlink()
    assert (invoke(tmp_path, *RUN).code, len(box.envelopes)) == (0, 2)


def test_fixed_headers_are_sent_and_a_preview_differs_only_by_secrets_and_bcc(
    box, engine, monkeypatch
):
    headers = 'headers = { X-Team = "Büro", X-Route = "${ROUTE}", X-Auth-Token = "zq" }'
    made = engine(box.port, f'{MERGE}reply_to = "Zoë <help@example.org>"\n{headers}')
    request = invoice(bcc="b@example.com")
    monkeypatch.setenv("ROUTE", "a\r\nBcc: c@example.net")
    assert made.run(request).code == "bad_header"
    monkeypatch.setenv("ROUTE", "zq")
    made.run(request).unwrap()
    sent = parse(box.envelopes[0].content)
    names = ("Reply-To", "X-Team", "X-Route", "Bcc")
    assert [sent[name] for name in names] == ["Zoë <help@example.org>", "Büro", "zq", None]
    operation = made.policy.operations["mail"]
    preview = registry.find("smtp").preview(operation, request, made.show("a").key)
    shown = parse(preview.content)
    assert (preview.suffix, b"zq" in preview.content) == (".eml", False)
    differing = {name for name in shown if shown[name] != sent[name]} - {"Date", "Content-Type"}
    assert differing == {"Bcc", "X-Route", "X-Auth-Token"}
    assert (body(preview), files(preview)) == ("Dear Ana", [("7.pdf", PDF)])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ('headers = { BCC = "a@example.com" }', "headers.BCC is written from"),
        ('headers = { Content-Type = "text/html" }', "is written from"),
        ('headers = { "X-A: b" = "c" }', "not a header's name"),
        ('headers = { X-A = "a\\nb" }', "must be one line"),
        ('headers = { X-A = "a", x-a = "b" }', "given twice"),
        ('reply_to = "help"', "reply_to must be one address"),
        ('attachments = ["a.pdf"]', "needs attachments_dir"),
        ('subject = "${SECRET}"', "takes no"),
        ('token = "t"', "both username and password"),
        ('username = "u"\npassword = "p"\ntoken = "t"', "both username and password"),
    ],
)
def test_a_bad_mail_merge_option_is_refused_when_the_policy_loads(options, words):
    with pytest.raises(PolicyError, match=words):
        Policy.parse(policy(1, options))


def test_check_warns_of_a_broken_template_and_judges_each_new_option(tmp_path):
    (tmp_path / "old.toml").write_text(policy(1))
    more = 'reply_to = "a@example.com"\nheaders = { X-A = "b" }\nusername = "u"\ntoken = "t"'
    (tmp_path / "actlatch.toml").write_text(policy(1, MERGE.replace('"pdf"', '"."') + more))
    (tmp_path / "body.html").write_text("\n{% if %}")
    checked = invoke(tmp_path, "check")
    assert "html_file has a mistake in line 2" in checked.out + checked.err
    assert "can attach the policy" in checked.out + checked.err
    compared = invoke(tmp_path, "check", "--against", "old.toml")
    assert compared.code == 1
    for name in ("subject", "text_file", "html_file", "attachments", "reply_to", "headers"):
        assert f"since {name} changed" in compared.out
    (tmp_path / "files.toml").write_text(policy(1, FILES))
    assert invoke(tmp_path, "check", "--policy", "files.toml", "--against", "old.toml").code == 1
    assert invoke(tmp_path, "check", "--policy", "old.toml", "--against", "files.toml").code == 0


def test_evidence_is_recorded_by_id_by_key_or_by_message_id(box, engine, tmp_path, monkeypatch):
    monkeypatch.setattr("actlatch.admin.admin._IDS_AT_ONCE", 2)
    made = engine(box.port)
    for id in "abcde":
        made.run(mail(id)).unwrap()
    header = parse(box.envelopes[0].content)["Message-ID"]
    keys = ("--key", header, "--key", made.show("c").key.upper(), "--key", made.show("b").key)
    done = invoke(tmp_path, "evidence", "b", *keys, "--kind", "bounce", "--note", "Full", "--json")
    assert (done.code, sorted(row["id"] for row in done.rows)) == (0, ["a", "b", "c"])
    assert made.show("a").evidence[0].note == "Full"
    stranger = "00000000-0000-4000-a000-000000000000"
    partly = invoke(tmp_path, "evidence", "zq", "e", "--key", stranger, "--kind", "receipt")
    assert (partly.code, "id zq" in partly.err, stranger in partly.err) == (2, True, True)
    for bad in (["--key", "a"], []):
        assert invoke(tmp_path, "evidence", *bad, "--kind", "bounce").code == 2
    kinds = [[each.kind for each in made.show(id).evidence] for id in "abcde"]
    assert kinds == [["bounce"], ["bounce"], ["bounce"], [], ["receipt"]]
    assert {action.state for action in made.list()} == {"confirmed"}


@pytest.mark.long
def test_a_key_leads_to_its_id_in_postgresql_too(postgres_world):
    made = postgres_world.engine()
    made.run(support.request("a")).unwrap()
    key = made.show("a").key
    assert Admin.of(made).ids_of_keys([key, "other"]) == {key: "a"}


def test_the_pytest_plugins_engine_misses_a_field_and_a_file_as_a_live_one_would(
    actlatch_engine, actlatch_mock, box, tmp_path
):
    (tmp_path / "actlatch.toml").write_text(policy(box.port, MERGE))
    made = actlatch_engine(tmp_path / "actlatch.toml")
    nameless = Request("a", "mail", "ana@example.com", {"Invoice No": "7"})
    assert "needs the field name" in made.run(nameless).message
    assert "is not in attachments_dir" in made.run(invoice(**{"Invoice No": "8"})).message
    assert made.run(invoice()).state == "confirmed"
    assert (actlatch_mock.sent, box.connections) == ([invoice()], 0)


def test_a_private_method_of_a_programs_adapter_is_left_to_that_adapter(tmp_path):
    class Mailer:
        def _compose(self, request):
            return f"Dear {request.target}"

        def submit(self, request, attempt):
            return {"sent": self._compose(request)}

    rules = Policy.parse('mode = "live"\n[operations.mail]\ntargets = ["*"]')
    with Engine(rules, store=tmp_path / "s.db", adapters={"mail": Mailer()}) as made:
        assert made.run(mail()).unwrap() == {"sent": "Dear ana@example.com"}


def test_an_approver_is_told_of_the_files_and_of_why_it_is_held_anew(box, engine, tmp_path, pdf):
    operator = '[operators.ann]\nmay = ["approve"]'
    made = engine(box.port, MERGE + operator, "approval = true")
    pdf.with_name("<b>.pdf").write_bytes(PDF)
    made.run(invoice(attachments="<b>.pdf"))
    client = TestClient(console.app(made, identify=lambda _request: "ann"))

    def page():
        return html.unescape(client.get("/").text.replace("<b>.pdf", ""))

    for text in (page(), invoke(tmp_path, "show", "a").out):
        assert "policy's templates" in text
        assert "the attachments 7.pdf, <b>.pdf" in text
        assert "void" not in text
    made.approve("a")
    pdf.write_text("New")
    made.run_approved()
    assert "templates or files changed" in page()
    made.reject("a", "No")
    made.reopen("a", "Yes")
    made.run(invoice(attachments="<b>.pdf"))
    assert ("7.pdf" in page(), "templates or files changed" in page()) == (True, False)
    plain = engine(box.port, rules="approval = true")
    plain.run(mail("b"))
    assert "covers" not in invoke(tmp_path, "show", "b").out
