"""The README and the pages under docs/ are run as a reader would run them.

The blocks of a page run in order, in one namespace and one empty folder:

- `python` is executed.
- `toml` is loaded as a policy. One whose first line is `# actlatch.toml` is written there too.
- Any block under `<!-- save as NAME -->` is written to that file.
- In the tutorial, each `$ actlatch ...` of a `console` block is run. It must exit 0, or as its
  `# exits N` says, and print the lines shown under it, where `...` stands for any text. One that
  ends in `&` is killed.

A `python` block under `<!-- not run: WHY -->` is only compiled.
"""

import csv
import email.policy
import html
import inspect
import os
import re
import runpy
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from types import ModuleType
from typing import NamedTuple
from unittest import mock
from urllib.parse import unquote, urlsplit

import attrs
import httpx
import pytest
from aiosmtpd.controller import Controller

import actlatch
from actlatch import Engine, Policy, PolicyError
from actlatch.cli import main
from actlatch.model import records
from actlatch.model.states import Reason
from support import eventually
from support.cli import start

ROOT = Path(__file__).parents[2]
TUTORIAL = ROOT / "docs/tutorial.md"
DEMO = ROOT / "docs/examples/demo.py"
MAILROOM = ROOT / "docs/examples/email_run/mailroom.py"
README = ROOT / "README.md"
INDEX = ROOT / "docs/README.md"
PAGES = [README, *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLES = ROOT / "docs/examples"

# These need a server, which their tests start. Any other example is run here, with no arguments.
RUN_BY = {
    "dbos_refund.py": "docs/test_workflow_engines.py",
    "demo.py": "docs/test_pages.py",
    "email_run/mailroom.py": "docs/test_pages.py",
    "langgraph_refund.py": "docs/test_recipes.py",
    "openai_agents_refund.py": "docs/test_recipes.py",
    "reply_bot/reply_bot.py": "docs/test_reply_bot.py",
    "storm.py": "proofs/test_storm.py",
    "temporal_refund.py": "docs/test_workflow_engines.py",
    "web_form/apply.py": "forms/test_browser_form.py",
}

FENCE = re.compile(
    r"^(?: *<!-- (?P<marker>[^\n]*) -->\n+)?"
    r"(?P<indent> *)(?P<fence>```+)(?P<language>\w*)[^\n]*\n(?P<text>.*?)^ *(?P=fence) *$",
    re.MULTILINE | re.DOTALL,
)
LOOPBACK = {"127.0.0.1", "::1", "localhost"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


class Block(NamedTuple):
    language: str
    marker: str
    text: str
    line: int


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page):
    source = read(page)
    for found in FENCE.finditer(source):
        text = re.sub(f"(?m)^{found['indent']}", "", found["text"])
        line = source.count("\n", 0, found.start("text"))
        yield Block(found["language"], found["marker"] or "", text, line)


def run_page(page, on_console=None, only=lambda block: True):
    # A real module, since dataclasses and pickle look a class's module up by name.
    module = ModuleType("documentation")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, module.__name__, module)
        for block in filter(only, blocks(page)):
            # The blank lines make an error name the page's own line.
            in_place = "\n" * block.line + block.text
            if block.marker.startswith("save as "):
                Path(block.marker.removeprefix("save as ")).write_text(block.text, encoding="utf-8")
            if block.language == "python":
                code = compile(in_place, str(page), "exec")
                if not block.marker.startswith("not run: "):
                    exec(code, vars(module))
            elif block.language == "toml":
                Policy.parse(in_place)
                if block.text.startswith("# actlatch.toml\n"):
                    Path("actlatch.toml").write_text(block.text, encoding="utf-8")
            elif block.language == "console" and on_console:
                on_console(block.text)


def run_console(text, capsys):
    for entry in re.split(r"(?m)^\$ ", text)[1:]:
        command, *shown = entry.splitlines()
        words = shlex.split(command, comments=True)
        assert words[0] == "actlatch"
        capsys.readouterr()
        code = main(words[1:])
        printed = " ".join(re.sub(r"\x1b\[[\d;]*m", "", "".join(capsys.readouterr())).split())
        status = re.search(r"# exits (\d+)$", command)
        assert code == (int(status[1]) if status else 0), (command, printed)
        for line in shown:
            pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
            assert re.search(pattern, printed), (command, line, printed)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)$", FENCE.sub("", read(page)))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", read(page)))
    found = map(urlsplit, re.findall(r"\]\(([^)\s]+)", prose))
    return [link for link in found if not link.scheme]


def linked_files(page):
    return {page.parent / link.path for link in links(page)}


def broken_links(page):
    broken = []
    for link in links(page):
        target = page.parent / unquote(link.path) if link.path else page
        if not target.exists() or (link.fragment and link.fragment not in anchors(target)):
            broken.append(link.geturl())
    return broken


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder, from which this process reaches only loopback."""
    strays = []

    def on_loopback(function, host_of):
        def checked(*args, **kwargs):
            host = host_of(*args, **kwargs)
            if host is not None and host not in LOOPBACK:
                strays.append(host)
                raise OSError("The docs may reach only loopback.")
            return function(*args, **kwargs)

        return checked

    def peer(connection, address):
        return address[0] if isinstance(address, tuple) else None

    look_up = on_loopback(socket.getaddrinfo, lambda host, *_args, **_kwargs: host)
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    for name in ("connect", "connect_ex"):
        monkeypatch.setattr(socket.socket, name, on_loopback(getattr(socket.socket, name), peer))
    monkeypatch.chdir(tmp_path)
    # A proxy on loopback would lead off it, and a page may set variables of its own.
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    with mock.patch.dict(os.environ, environment, clear=True):
        yield tmp_path
    # The engine turns the refusal into an outcome, so it has to be noticed here.
    assert strays == []


@pytest.mark.parametrize("page", [p for p in PAGES if p != TUTORIAL], ids=lambda page: page.name)
def test_every_code_block_of_a_page_runs(page, folder):
    run_page(page)


def in_part_one(block):
    return block.line < read(TUTORIAL).partition("\n## Part two")[0].count("\n")


def test_the_tutorial_runs_as_shown_and_sends_each_message_once(folder, capsys):
    chat_service = runpy.run_path(str(DEMO))["chat_service"]
    with chat_service() as receiver:
        os.environ["CHAT_URL"] = receiver.url
        run_page(TUTORIAL, lambda text: run_console(text, capsys), in_part_one)
    rooms = [request.path.split("/")[2] for request in receiver.requests]
    assert rooms == ["team-ana", "team-ben", "team-flaky", "team-dara"]


@pytest.mark.long
def test_the_tutorials_500_invoices_arrive_once_each_across_a_sigkill(folder, capsys):
    example = runpy.run_path(str(MAILROOM))
    example["write_invoices"]()
    mailroom = example["Mailroom"]()
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    os.environ["SMTP_PORT"] = str(port)

    def console(text):
        if not text.endswith("&\n"):
            return run_console(text, capsys)
        assert mailroom.envelopes == []
        with start(folder, *shlex.split(text)[2:-1]) as run:
            try:
                eventually(lambda: len(mailroom.envelopes) >= 250 or run.poll() is not None, 300)
            finally:
                run.kill()
        assert (run.returncode, len(mailroom.envelopes)) == (-9, 250)
        return None

    server = Controller(mailroom, "127.0.0.1", port, server_hostname="mail", ready_timeout=30)
    server.start()
    try:
        run_page(TUTORIAL, console, lambda block: not in_part_one(block))
    finally:
        server.stop()

    with (folder / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["Invoice No"] for row in rows] == example["NUMBERS"]
    states = {row["Invoice No"]: row["actlatch_state"] for row in rows}
    assert {n: state for n, state in states.items() if state != "confirmed"} == {
        "INV-0250": "unknown"
    }
    for n, (row, envelope) in enumerate(zip(rows, mailroom.envelopes, strict=True), 1):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        assert envelope.rcpt_tos == [f"customer{n}@example.com"]
        assert message["Message-ID"] == f"<{row['actlatch_key']}@example.com>"
        (pdf,), name = message.iter_attachments(), f"{row['Invoice No']}.pdf"
        assert pdf.get_filename() == name
        assert pdf.get_content() == (folder / "pdf" / name).read_bytes()
        body = message.get_body(["html"]).get_content()
        greeting = re.match("<p>Dear ([^<>']*),</p>", body)[1]
        assert html.unescape(greeting) == example["CUSTOMERS"][n % 4]
        assert f"<b>{n * 2.5:.2f} EUR</b> by 2030-04-30" in body


@each_page
def test_every_relative_link_leads_somewhere(page):
    assert broken_links(page) == []


def test_the_readme_leads_to_the_index_and_the_index_to_every_page():
    assert INDEX in linked_files(README)
    assert set(PAGES) - {README, INDEX} - linked_files(INDEX) == set()


@pytest.mark.parametrize(
    "name", sorted(path.relative_to(EXAMPLES).as_posix() for path in EXAMPLES.rglob("*.py"))
)
def test_every_example_program_is_run(name, folder, monkeypatch):
    if name in RUN_BY:
        assert f"docs/examples/{name}" in read(ROOT / "tests" / RUN_BY[name])
        return
    copy = shutil.copytree(EXAMPLES, folder / "examples") / name
    monkeypatch.setattr(sys, "argv", [str(copy)])
    with pytest.raises(SystemExit) as stop:  # noqa: PT012
        runpy.run_path(str(copy), run_name="__main__")
        sys.exit()
    assert not stop.value.code


def reference():
    """The text under each heading of the API reference."""
    _, *parts = re.split(r"(?m)^## (.*)$", read(ROOT / "docs/reference/api.md"))
    return dict(zip(parts[::2], parts[1::2], strict=True))


def spelled(name, function):
    """A signature as the reference writes it: no types, no `self`, and `...` for a sentinel."""
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return re.sub(r"<.*?>", "...", f"`{name}{inspect.Signature(bare)}`")


def test_the_api_page_has_each_public_name_and_no_other():
    assert sorted(reference()) == sorted([*actlatch.__all__, "Other records"])


@pytest.mark.parametrize("name", actlatch.__all__)
def test_the_api_page_has_each_member_and_its_true_signature(name):
    value = getattr(actlatch, name)
    wanted = [spelled(name, value)] if value is Engine or inspect.isfunction(value) else []
    for member in set(dir(value)) - {*dir(Exception), *dir(str)}:
        if not member.startswith("_"):
            found = getattr(value, member)
            wanted.append(spelled(member, found) if inspect.isroutine(found) else f"`{member}`")
    assert [text for text in wanted if text not in reference()[name]] == []


def test_the_api_page_has_each_field_of_the_other_records():
    rows = re.findall(r"(?m)^\| ([a-z ]+) \| (`.*)$", reference()["Other records"])
    assert len(rows) == 6
    for name, text in rows:
        fields = attrs.fields_dict(getattr(records, name.title().replace(" ", "")))
        assert re.findall(r"`(\w+)`", re.sub(r"\(.*?\)", "", text)) == list(fields)


def test_each_reason_and_nothing_else_is_explained_once():
    explained = re.findall(r"(?m)^\| `(\w+)` \| \S", read(ROOT / "docs/reference/reasons.md"))
    assert sorted(explained) == sorted(Reason)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("```python\nx = 0\n```\n\n```python\n1 / x\n```\n", ZeroDivisionError),
        ("- In a list:\n  ```python\n  1 / 0\n  ```\n", ZeroDivisionError),
        ("<!-- not run: it never ends -->\n```python\nwhile True\n```\n", SyntaxError),
        ('```toml\nmood = "live"\n```\n', PolicyError),
    ],
)
def test_a_broken_example_is_noticed(text, error, folder):
    (folder / "page.md").write_text(text)
    with pytest.raises(error):
        run_page(folder / "page.md")


def test_only_the_block_under_a_not_run_marker_is_skipped(folder):
    touch = "```python\nopen({!r}, 'w').close()\n```\n".format
    (folder / "page.md").write_text(f"<!-- not run: why -->\n{touch('a')}\n{touch('b')}")
    run_page(folder / "page.md")
    assert sorted(path.name for path in folder.iterdir()) == ["b", "page.md"]


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`, c\n[1](#a-b-c) [2](page.md#d) [3](gone.md) [4](page.md)\n")
    assert broken_links(page) == ["page.md#d", "gone.md"]


@pytest.mark.long
def test_the_demo_ends_with_each_message_at_the_receiver_once(tmp_path):
    done = subprocess.run([sys.executable, DEMO], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    steps = re.findall(r"Exit status (\d)\. The receiver has (\d+) ", done.stdout)
    assert steps == [("0", "0"), ("0", "2"), ("3", "3"), ("3", "3"), ("0", "3"), ("0", "3")]
    assert done.stdout.endswith("(team-ana: 1, team-ben: 1, team-flaky: 1).\n")
    assert list(tmp_path.iterdir()) == []


def test_the_receiver_of_the_tutorial_prints_its_address_and_what_arrives():
    with subprocess.Popen([sys.executable, DEMO, "--serve"], stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            url = server.stdout.readline().decode().strip().removeprefix("export CHAT_URL=")
            reply = httpx.post(f"{url}/rooms/team-ana/messages", trust_env=False, timeout=30)
            assert reply.status_code == 201
            assert server.stdout.readline().startswith(b"1: POST '/rooms/team-ana/messages'")
        finally:
            server.kill()
