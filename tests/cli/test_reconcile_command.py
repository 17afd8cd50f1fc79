"""`actlatch reconcile`, with effects counted at a receiver."""

import signal
import sqlite3
from contextlib import closing

import pytest

from actlatch.testing.receiver import Reply
from support import eventually
from support.cli import finish, invoke, spawn, start, write_policy, write_rows

KEEP = 'keep_payload = "1d"'
HOST = """

from actlatch import Engine, Policy

engine = Engine(Policy.load("actlatch.toml"))

@engine.action("notify", id="{id}", target="team", verify=lambda action: {"seen": action.id})
def tell(id: str):
    raise ConnectionResetError

"""


@pytest.fixture
def receiver(tmp_path, actlatch_receiver):
    write_policy(tmp_path, actlatch_receiver.url, keys=KEEP)
    write_rows(tmp_path, 2)
    return actlatch_receiver


@pytest.fixture
def cli(tmp_path, receiver):
    return lambda *arguments: invoke(tmp_path, *arguments)


def causes(result):
    return [(row["state"], row["why"], row["count"]) for row in result.rows if "why" in row]


def test_reconcile_creates_no_store(cli, tmp_path):
    assert (cli("reconcile").code, list(tmp_path.glob("*.db"))) == (2, [])


def test_reconcile_prints_nothing_when_all_is_settled(cli):
    cli("run", "rows.csv")
    assert cli("reconcile", "--send") == (0, "", "")


def test_reconcile_sends_only_with_send_and_says_why_the_rest_is_unsettled(cli, receiver):
    receiver.script(Reply(429), Reply(500))
    cli("run", "rows.csv")
    looked = cli("reconcile", "--json")
    assert causes(looked) == [("released", "needs_send", 1), ("unknown", "no_verify", 1)]
    dry = cli("reconcile", "--send", "--json", "--mode", "dry-run")
    assert {why for _, why, _ in causes(dry)} == {"mode"}
    cli("pause")
    assert {why for _, why, _ in causes(cli("reconcile", "--send", "--json"))} == {"paused"}
    assert len(receiver.requests) == 2
    cli("resume")
    sent, left = cli("reconcile", "--send", "--json").rows
    assert (sent["event"], sent["state"], left["why"]) == ("sent", "confirmed", "no_verify")
    assert [received.path for received in receiver.requests] == ["/t0", "/t1", "/t0"]


@pytest.mark.long
def test_a_decorated_function_is_verified_only_with_its_engine(cli, tmp_path):
    (tmp_path / "host.py").write_text(HOST)
    (tmp_path / "first.py").write_text('from host import *\ntell("lost")')
    (verified,) = spawn(tmp_path, "reconcile", "--engine", "first:engine", "--json").rows
    assert (verified["event"], verified["state"]) == ("verified", "confirmed")
    (tmp_path / "first.py").write_text('from host import *\ntell("second")\nengine = None')
    assert spawn(tmp_path, "reconcile", "--engine", "first:engine").code == 2
    assert causes(cli("reconcile", "--json")) == [("unknown", "needs_engine", 1)]
    assert "second is confirmed" in spawn(tmp_path, "reconcile", "--engine", "host:engine").out


@pytest.mark.parametrize(
    ("spec", "source", "cause"),
    [
        ("shop_a", "", "Write MODULE:NAME"),
        ("shop_b.py:engine", "", "Write MODULE:NAME"),
        ("elsewhere.shop:engine", "", "no module elsewhere"),
        ("shop:engine", "import not_installed", "imports not_installed"),
        ("shop:engine", "raise ValueError('hunter2')", "raised ValueError"),
        ("shop:engine", "raise SystemExit(0)", "raised SystemExit"),
        ("json:engine", "", "has no engine"),
        ("json:decoder.JSONDecoder", "", "must be an Engine"),
    ],
)
def test_an_engine_that_cannot_be_loaded_names_the_cause(
    tmp_path, monkeypatch, spec, source, cause
):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "shop.py").write_text(source)
    result = invoke(tmp_path, "reconcile", "--engine", spec)
    assert (result.code, cause in result.err, "hunter2" in result.err) == (2, True, False)


def test_reconcile_refuses_the_mode_option_beside_the_engine_option(cli):
    assert "its own" in cli("reconcile", "--engine", "a:b", "--mode", "dry-run").err


@pytest.mark.long
def test_a_watch_outlives_a_store_error_and_records_its_call_on_sigterm(cli, tmp_path, receiver):
    def rename(old, new):
        with closing(sqlite3.connect(tmp_path / "actlatch.db")) as db:
            db.execute(f"ALTER TABLE {old} RENAME TO {new}")

    receiver.script(Reply(429), Reply(200), Reply.hang())
    cli("run", "rows.csv")
    cli("pause")
    with start(tmp_path, "reconcile", "--watch", "--send") as watch:
        try:
            assert "during the pause" in watch.stdout.readline()
            rename("kept_payloads", "away")
            assert "The watch goes on" in watch.stderr.readline()
            rename("away", "kept_payloads")
            assert "answers again" in watch.stderr.readline()
            cli("resume")
            eventually(lambda: len(receiver.requests) == 3)
        finally:
            watch.send_signal(signal.SIGTERM)
        ended = finish(watch)
    assert (ended.code, ended.err, ended.out.count("\n")) == (0, "", 1)
    assert ended.out.startswith("r0 is unknown: the call was cancelled")
    assert cli("show", "r0", "--json").rows[0]["payload"] == {"text": "hello"}
