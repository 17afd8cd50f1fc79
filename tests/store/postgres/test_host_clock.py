"""Waits and the ledger go by the server's clock, whatever the host's says."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from actlatch import NotSent, State
from support import request, scripted
from support.cli import invoke, write_policy, write_rows

LIMIT = 'limits = [{ count = 1, per = "1s" }]'


@pytest.fixture(params=[30, -3600], ids=["ahead", "behind"])
def world(postgres_world, monkeypatch, request):
    true_time = time.time
    monkeypatch.setattr(time, "time", lambda: true_time() + request.param)
    return postgres_world


def test_run_many_waits_once_for_a_limit_and_the_ledger_has_the_servers_times(world):
    engine, before = world.engine(f'targets = ["*"]\n{LIMIT}'), datetime.now(UTC)
    outcomes = engine.run_many([request("a"), request("b")], concurrency=1, wait=True)
    assert [outcome.state for outcome in outcomes] == [State.CONFIRMED] * 2
    rows = engine.ledger()
    assert len(rows) <= 3
    for row in rows:
        assert before - timedelta(seconds=20) < row.started_at <= row.ended_at <= datetime.now(UTC)


def test_the_command_waits_once_for_a_limit_and_counts_since_from_the_servers_time(world):
    write_policy(world.folder, world.receiver.url, keys=LIMIT)
    write_rows(world.folder, 2)
    assert invoke(world.folder, "run", "rows.csv", "--wait", "--store", world.url).code == 0
    rows = invoke(world.folder, "ledger", "--json", "--since", "29s", "--store", world.url).rows
    assert (len(world.receiver.requests), len(rows) in (2, 3)) == (2, True)


def test_a_wait_that_the_destination_asks_for_keeps_its_length(world):
    in_a_minute = datetime.fromtimestamp(time.time() + 60, UTC)
    engine = world.engine(adapter=world.poster(scripted(NotSent(retry_at=in_a_minute))))
    wait = engine.run(request()).retry_at - datetime.now(UTC)
    assert timedelta(seconds=35) < wait <= timedelta(seconds=60)
