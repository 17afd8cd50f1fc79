"""The recipes of docs/how-to/workflow-engines.md, on real DBOS and Temporal, with its policy."""

import signal
import socket
import subprocess
from pathlib import Path

import pytest

from actlatch.cli import main
from actlatch.testing import Reply
from support.recipes import block, require, run, started
from support.sizes import size

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[2]
DBOS = ROOT / "docs/examples/dbos_refund.py"
TEMPORAL = ROOT / "docs/examples/temporal_refund.py"
REFUND = ("/orders/A-17/refunds", {"cents": 950})
DONE = "The refund is confirmed\n"


@pytest.fixture
def shop(tmp_path, monkeypatch, actlatch_receiver):
    require("dbos", "temporalio")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHOP_URL", actlatch_receiver.url)
    Path("actlatch.toml").write_text(block("workflow-engines.md", "toml").replace('"5s"', '"2s"'))
    return actlatch_receiver


@pytest.fixture
def temporal(program, tmp_path):
    """The address of a development server in memory, with no web page and no version check."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program("temporal"), "server", "start-dev", "--headless", "--ip", "127.0.0.1"]
    command += ["--port", str(port)]
    command += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
    environment = {"HOME": str(tmp_path), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            # It prints its address once it serves.
            assert any(f":{port}" in line for line in server.stdout)
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()


def refunds(shop):
    return [(request.path, request.json) for request in shop.requests]


def kill_in_mid_call(shop, *recipe):
    shop.script(Reply.hang())
    with started(*recipe) as process:
        shop.wait_for(1, timeout=120)
    assert process.returncode == -signal.SIGKILL


def lose_the_reply(shop, *_recipe):
    shop.script(Reply.drop())


def settle_while_it_waits(shop, *recipe):
    with started(*recipe) as process:
        # The second line is from a second run of the step.
        for _ in range(2):
            assert process.stdout.readline().startswith("refund:A-17 is unknown")
        assert refunds(shop) == [REFUND]
        assert main(["resolve", "refund:A-17", "--as", "complete", "--note", "It arrived"]) == 0
        assert process.wait(120) == 0
        assert process.stdout.read().endswith(DONE)
    assert refunds(shop) == [REFUND]


def test_a_dbos_step_killed_in_mid_call_refunds_twice_without_actlatch(shop):
    kill_in_mid_call(shop, DBOS, "--unguarded")
    assert run(DBOS, "--unguarded") == DONE
    assert refunds(shop) == [REFUND, REFUND]


def test_a_dbos_step_killed_in_mid_call_refunds_once_and_goes_on_when_settled(shop):
    kill_in_mid_call(shop, DBOS)
    settle_while_it_waits(shop, DBOS)


# Temporal notices a dead worker only at the activity's timeout.
each_fault = pytest.mark.parametrize(
    "fault", size([lose_the_reply], [lose_the_reply, kill_in_mid_call])
)


@each_fault
def test_a_temporal_activity_that_is_tried_again_refunds_twice_without_actlatch(
    shop, temporal, fault
):
    recipe = TEMPORAL, "--server", temporal, "--unguarded"
    fault(shop, *recipe)
    assert run(*recipe) == DONE
    assert refunds(shop) == [REFUND, REFUND]


@each_fault
def test_a_temporal_activity_that_is_tried_again_refunds_once_and_goes_on_when_settled(
    shop, temporal, fault
):
    recipe = TEMPORAL, "--server", temporal
    fault(shop, *recipe)
    settle_while_it_waits(shop, *recipe)
