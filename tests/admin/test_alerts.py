"""Alerts, sent by the real Apprise and counted at a receiver."""

import logging
import sys
import threading

import pytest

from actlatch import Engine, Policy, PolicyError, StoreError
from actlatch.admin import overview
from actlatch.admin.admin import Admin
from actlatch.admin.alerts import announcer, delivery
from actlatch.admin.reconcile import Reconciler
from actlatch.store.sqlite.store import SqliteStore
from actlatch.testing.receiver import Receiver, Reply
from support import Clock, raising, request
from support.cli import finish, invoke, start, write_policy, write_rows

SECRET = "s3cretT0ken"
CONSOLE = "https://actions.example.com/ops"
HOLD = 'approval = { field = "amount", over = 200 }\nshow = ["amount", "note"]'
HOUR = 3600


def address(receiver):
    return f"{receiver.url.replace('http://', f'json://bot:{SECRET}@')}/{SECRET}"


def table(*urls):
    return f'[alerts]\nurls = {list(urls)}\nconsole = "{CONSOLE}/"\n'


@pytest.fixture
def chat():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def make(world, chat):
    """An engine that holds an amount above 200, and for which every submission ends unknown."""

    def make(keys=HOLD, alerts=None, adapter=None, **options):
        rules = f'targets = ["*"]\n{keys}\n{alerts or table(address(chat))}'
        lost = world.poster(before=raising(ConnectionResetError()))
        return world.engine(rules, adapter or lost, **options)

    return make


def hold(engine, id="h", **payload):
    assert engine.run(request(id, amount=480, **payload)).state == "held"


def doubt(engine, id="u", **payload):
    assert engine.run(request(id, amount=5, **payload)).state == "unknown"


def titles(chat):
    return [each.json["title"] for each in chat.requests]


def last_text(chat):
    return chat.requests[-1].json["message"]


def watcher(engine):
    return Reconciler(Admin.of(engine), engine._runner)


@pytest.mark.parametrize(("cause", "state"), [(hold, "held"), (doubt, "unknown")])
def test_another_engines_action_is_announced_once_with_a_link(make, chat, cause, state):
    cause(make(), "refund:A&17 #2.")
    assert chat.requests == []
    make().reconcile()
    make().reconcile()
    assert titles(chat) == [f"actlatch: 1 {state} action"]
    assert f"{CONSOLE}/action?id=refund%3AA%2617%20%232%2E" in last_text(chat).splitlines()


def test_without_a_console_an_alert_has_a_command(make, chat):
    engine = make(alerts=f'[alerts]\nurls = ["{address(chat)}"]')
    hold(engine)
    engine.reconcile()
    assert "To see it, run: actlatch show h" in last_text(chat)


def test_reminders_come_until_it_is_settled(make, chat, world):
    engine = make()
    hold(engine)
    doubt(engine)
    counts = []
    for hours in (0, 3.9, 0.2, 0, 4.1):
        world.clock.advance(hours * HOUR)
        engine.reconcile()
        counts.append(len(chat.requests))
    assert counts == [1, 1, 2, 2, 3]
    assert titles(chat)[-1] == "actlatch reminder: 1 held action and 1 unknown action"
    engine.reject("h", note="no")
    world.clock.advance(5 * HOUR)
    engine.reconcile()
    engine.resolve("u", "complete", note="found")
    world.clock.advance(5 * HOUR)
    engine.reconcile()
    assert titles(chat)[3:] == ["actlatch reminder: 1 unknown action"]


def test_a_second_hold_or_submission_is_news_though_no_pass_saw_the_first_end(make, chat):
    engine = make()
    hold(engine)
    doubt(engine)
    engine.reconcile()
    engine.reject("h", note="no")
    engine.reopen("h", note="again")
    hold(engine)
    engine.reconcile()
    engine.resolve("u", "safe", note="not there")
    doubt(engine)
    engine.reconcile()
    assert titles(chat)[1:] == ["actlatch: 1 held action", "actlatch: 1 unknown action"]


def test_an_unknown_that_verify_settles_is_not_announced(make, chat, world):
    adapter = world.poster(before=raising(ConnectionResetError()))
    engine = make(adapter=adapter)
    doubt(engine, "found")
    doubt(engine, "lost")
    adapter = world.poster(verify=lambda action: {"seen": 1} if action.id == "found" else None)
    make(adapter=adapter).reconcile()
    assert titles(chat) == ["actlatch: 1 unknown action"]
    assert '"lost"' in last_text(chat)


@pytest.mark.slow
def test_200_unknowns_are_one_message_even_if_they_come_during_a_watch(
    make, chat, world, monkeypatch
):
    monkeypatch.setattr(announcer, "_LONGEST_WAIT_S", (HOUR,))
    engine = make()
    watch = watcher(engine)
    watch.run_pass(False)
    for n in range(200):
        doubt(engine, f"u{n}")
        if n % 50 == 0:
            world.clock.advance(5)
            watch.run_pass(False)
    watch.run_pass(False)
    world.clock.advance(5)
    watch.run_pass(False)
    chat.wait_for(1)
    assert titles(chat) == ["actlatch: 200 unknown actions"]
    assert f"{CONSOLE}/" in last_text(chat).splitlines()
    assert last_text(chat).endswith("Not listed here: 190.")


def test_news_that_never_stops_is_announced_all_the_same(make, chat, world):
    engine = make()
    watch = watcher(engine)
    watch.run_pass(False)
    for n in range(3):
        hold(engine, f"h{n}")
        world.clock.advance(61 * (n == 2))
        watch.run_pass(False)
    assert chat.wait_for(1)[0].json["title"] == "actlatch: 3 held actions"


def test_a_destination_that_hangs_does_not_hold_alerts_up(make, chat, world, monkeypatch):
    monkeypatch.setattr(announcer, "_SLOW_PASS_S", 0.01)
    monkeypatch.setattr(announcer, "_QUIET_S", (0,))
    hold(engine := make())
    doubt(engine)
    heard_meanwhile = []
    hanging = world.poster(verify=lambda _action: heard_meanwhile.extend(chat.wait_for(1, 60)))
    make(f'{HOLD}\ntimeout = "90s"', adapter=hanging).reconcile()
    assert len(heard_meanwhile) == 1
    assert titles(chat) == ["actlatch: 1 held action and 1 unknown action"]


def test_a_damaged_approval_does_not_silence_alerts(make, chat):
    hold(engine := make(), "damaged")
    engine.approve("damaged")
    engine._store.write(lambda tx: tx.execute("UPDATE held_payloads SET payload = '{'", ()), False)
    hold(engine)
    with pytest.raises(StoreError, match="damaged"):
        engine.reconcile(send=True)
    assert titles(chat) == ["actlatch: 1 held action"]


def test_reconcilers_that_race_send_one_message(make, chat, monkeypatch):
    monkeypatch.setattr(announcer, "LEASE_S", 600)
    engines = [make() for _ in range(4)]
    hold(engines[0])
    # All have found the alert due before any takes the lease.
    together, take = threading.Barrier(4), announcer.secrets.token_hex
    fake = type("Secrets", (), {"token_hex": lambda n: (together.wait(60), take(n))[1]})
    monkeypatch.setattr(announcer, "secrets", fake)
    threads = [threading.Thread(target=engine.reconcile) for engine in engines]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert titles(chat) == ["actlatch: 1 held action"]


def test_an_alert_whose_sender_died_goes_again_once_the_lease_ends(make, chat, world, monkeypatch):
    monkeypatch.setattr(announcer, "LEASE_S", 600)
    hold(make())
    with monkeypatch.context() as dying:
        dying.setattr(announcer.Announcer, "_finish", raising(SystemExit()))
        make().reconcile()
    make().reconcile()
    assert len(chat.requests) == 1
    world.clock.advance(601)
    make().reconcile()
    make().reconcile()
    assert titles(chat) == ["actlatch: 1 held action"] * 2


@pytest.mark.parametrize("causes", [[hold], [doubt], [hold, doubt]])
def test_of_a_payload_an_alert_has_only_what_show_lists(make, chat, causes):
    engine = make()
    for cause in causes:
        cause(engine, note="late parcel", iban="DE02120300")
    engine.reconcile()
    assert last_text(chat).count('note: "late parcel"') == len(causes)
    assert b"DE02" not in chat.requests[0].body
    assert b"iban" not in chat.requests[0].body


def test_a_field_taken_out_of_show_stays_out_of_alerts(make, chat):
    doubt(make(), note="late parcel")
    make('show = ["amount"]').reconcile()
    assert "amount: 5" in last_text(chat)
    assert "parcel" not in last_text(chat)


def test_a_value_stays_text(make, chat):
    engine = make()
    hold(engine, note="@everyone <!here> [pay](https://example.org)\nTarget: x\u202e" + "y" * 5000)
    engine.reconcile()
    text = last_text(chat)
    assert "everyone" in text
    for markup in ("@everyone", "<!", "](", "https://example.org", "\nTarget: x", "\u202e"):
        assert markup not in text
    assert len(text) < 2000


@pytest.mark.parametrize("mode", ["read-only", "dry-run", "mock"])
def test_only_live_mode_sends_alerts(make, chat, mode):
    hold(make())
    hold(make(mode="mock"), "mocked")
    make(mode=mode).reconcile()
    make(policy_mode=mode).reconcile()
    assert chat.requests == []
    live = make()
    live.pause()
    live.reconcile()
    assert titles(chat) == ["actlatch: 1 held action"]


def test_a_failure_shows_until_a_later_try_succeeds_and_holds_no_other_url_up(make, chat, world):
    with Receiver() as other:
        engine = make(alerts=table(address(chat), address(other)))
        chat.script(Reply(503), Reply(503))
        hold(engine)
        engine.reconcile()
        engine.reconcile()
        (failure,) = engine.status().alert_failures
        assert failure.startswith(
            "alerts.urls[0] (json://) failed: the service answered with the status 503 (2 tries"
        )
        facts = engine._store.read(lambda tx: overview.gather(engine._setting, tx))
        assert facts.alert_failures == (failure,)
        world.clock.advance(6)
        engine.reconcile()
        engine.reconcile()
        assert engine.status().alert_failures == ()
        assert (len(chat.requests), len(other.requests)) == (3, 1)


def test_a_service_that_never_finishes_its_answer_is_a_failure(make, chat, monkeypatch):
    monkeypatch.setattr(delivery, "DEADLINE_S", 0.2)
    chat.script(Reply.drip())
    engine = make()
    hold(engine)
    engine.reconcile()
    assert "did not answer" in engine.status().alert_failures[0]


def test_a_fault_in_writing_the_message_is_a_failure(make, monkeypatch):
    monkeypatch.setattr(announcer, "compose", raising(KeyError(SECRET)))
    engine = make()
    hold(engine)
    engine.reconcile()
    assert "raised KeyError (1 try" in engine.status().alert_failures[0]


def test_a_missing_extra_is_a_failure_that_names_it(make, monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    engine = make()
    hold(engine)
    engine.reconcile()
    assert 'pip install ".[alerts]"' in engine.status().alert_failures[0]


def test_no_url_reaches_the_store_the_log_or_the_output(make, chat, world, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    chat.script(Reply(401, body=SECRET.encode()), Reply.drop())
    engine = make(alerts=table(address(chat), f"nosuch://{SECRET}", "${ACTLATCH_UNSET}"))
    hold(engine)
    seen = []
    for _ in range(3):
        engine.reconcile()
        seen.append(engine.status())
        world.clock.advance(60)
    assert [SECRET in each.path for each in chat.requests] == [True] * 3
    assert [len(status.alert_failures) for status in seen] == [3, 3, 2]
    for cause in ("status 401", "could not be reached", "does not take", "UNSET is not set"):
        assert cause in repr(seen)
        assert cause in caplog.text
    assert SECRET not in f"{seen}{engine.policy}{caplog.text}{capfd.readouterr()}"
    assert not world.holds(SECRET)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (f'urls = "json://{SECRET}"', "alerts.urls must be a list"),
        (f'urls = ["json://{SECRET}/${{"]', r"urls\[0\] has a \$\{"),
        ('urls = [" "]', "is empty"),
        (f'console = "https://me:{SECRET}@example.com"', "no login"),
        ('console = "https://${HOST}"', "takes no variable"),
    ],
)
def test_a_bad_table_is_refused_without_its_value(keys, message):
    with pytest.raises(PolicyError, match=message) as caught:
        Policy.parse(f"[alerts]\n{keys}")
    assert SECRET not in str(caught.value)


@pytest.fixture
def cli(tmp_path, chat, actlatch_receiver):
    write_policy(tmp_path, actlatch_receiver.url, options=table("${OPS_CHAT}"))
    write_rows(tmp_path, 1)

    def cli(*words):
        result = invoke(tmp_path, *words, env={"OPS_CHAT": address(chat)})
        assert SECRET not in result.out + result.err
        return result

    return cli


def test_status_shows_a_failure_until_a_trial_gets_through(cli, chat, actlatch_receiver):
    actlatch_receiver.script(Reply(500))
    chat.script(Reply(403), Reply(403))
    cli("run", "rows.csv")
    cli("reconcile")
    cli("resolve", "r0", "--as", "complete", "--note", "found")
    failure = "alerts.urls[0] (${OPS_CHAT}) failed: the service answered with the status 403"
    assert cli("check", "--alerts") == (1, f"{failure}.\n", "")
    status = cli("status", "--check")
    assert (status.code, status.err) == (1, "Needs a person: failing alerts.\n")
    assert f"Alerts: {failure}" in status.out
    assert "run: actlatch check --alerts" in status.out
    assert failure in cli("status", "--json").rows[0]["alert_failures"][0]
    assert cli("check", "--alerts") == (0, "alerts.urls[0] (${OPS_CHAT}) took the trial.\n", "")
    assert cli("status", "--check").code == 0


def test_a_trial_is_sent_only_when_asked_for_and_creates_no_store(cli, chat, tmp_path):
    assert cli("check").code == 0
    assert cli("check", "--alerts", "--mode", "dry-run").code == 2
    assert cli("check", "--alerts", "--against", "actlatch.toml").code == 2
    assert chat.requests == []
    (row,) = cli("check", "--alerts", "--json").rows
    assert row == {"channel": "alerts.urls[0] (${OPS_CHAT})", "sent": True, "error": None}
    assert titles(chat) == ["actlatch: a trial alert"]
    assert not list(tmp_path.glob("*.db"))
    (tmp_path / "actlatch.toml").write_text("")
    assert "Add urls under [alerts]" in cli("check", "--alerts").err


def test_check_lists_people_alerts_and_verify_and_warns_of_their_traps(tmp_path):
    write_policy(
        tmp_path,
        "https://example.com",
        mode="dry-run",
        keys='approval = { approvers = ["ann", "bo"], count = 2 }',
        options='verify = { url = "https://example.com/{key}", found_if.ref = "{key}" }\n'
        '[operators]\nann.may = ["approve", "pause"]\nbo.may = ["view"]\n'
        f'[alerts]\nurls = ["json://localhost/{SECRET}", "${{ACTLATCH_UNSET}}", "$CHAT"]',
    )
    text, (row,) = invoke(tmp_path, "check").out, invoke(tmp_path, "check", "--json").rows
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert {"verify yes", "ann approve, pause", "remind 4h"} <= set(lines)
    assert "by 2 of ann, bo" in text
    assert row["operators"] == {"ann": ["approve", "pause"], "bo": ["view"]}
    assert row["alerts"]["urls"][0] == "alerts.urls[0] (json://)"
    traps = ("in the console: bo.", "ACTLATCH_UNSET, and", "[2] is no URL", "console is not set")
    assert [trap in each for trap, each in zip(traps, row["warnings"], strict=True)] == [True] * 4
    assert "Alerts are sent only in live mode." in row["notes"]
    assert SECRET not in f"{text}{row}"


@pytest.mark.long
@pytest.mark.parametrize("victim", ["worker", "reconciler"])
def test_a_killed_process_loses_no_alert(
    cli, chat, tmp_path, actlatch_receiver, monkeypatch, victim
):
    monkeypatch.setenv("OPS_CHAT", address(chat))
    words, called = "run rows.csv", actlatch_receiver
    if victim == "reconciler":
        actlatch_receiver.script(Reply(500))
        cli("run", "rows.csv")
        words, called = "reconcile --watch", chat
    called.script(Reply.hang())
    process = start(tmp_path, *words.split())
    try:
        called.wait_for(1, 120)
    finally:
        process.kill()
        finish(process)
    unfinished = len(chat.requests)
    (later := Clock()).advance(HOUR)
    store = SqliteStore(tmp_path / "actlatch.db", clock=later)
    with Engine(Policy.load(tmp_path / "actlatch.toml"), store=store) as engine:
        engine.reconcile()
    assert titles(chat)[unfinished:] == ["actlatch: 1 unknown action"]
    assert len(actlatch_receiver.requests) == 1
