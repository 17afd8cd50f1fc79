"""The recipes of docs/how-to/agents.md, run as programs on the real frameworks, with its policy."""

import re
import runpy
import signal
from contextlib import contextmanager
from inspect import unwrap
from pathlib import Path

import pytest

from actlatch.cli import main
from actlatch.testing import Reply
from support.recipes import block, require, run, started

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[2]
LANGGRAPH = ROOT / "docs/examples/langgraph_refund.py"
OPENAI = ROOT / "docs/examples/openai_agents_refund.py"
REFUND = {"order": "A-17", "customer": 5, "cents": 950}
TOLD = "The model was told: "
WAITING = "Waiting for an approval of refund:A-17\n"

DIE_BEFORE_THE_CHECKPOINT = """
import signal
from langgraph.checkpoint.sqlite import SqliteSaver

def deadly(save):
    def checked(self, config, data, *args, **kwargs):
        if "ToolMessage(" in repr(data):
            os.kill(os.getpid(), signal.SIGKILL)
        return save(self, config, data, *args, **kwargs)
    return checked

SqliteSaver.put = deadly(SqliteSaver.put)
SqliteSaver.put_writes = deadly(SqliteSaver.put_writes)
"""


@pytest.fixture(autouse=True)
def shop(tmp_path, monkeypatch, actlatch_receiver):
    require("langgraph", "agents")
    (tmp_path / "actlatch.toml").write_text(block("agents.md", "toml"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHOP_URL", actlatch_receiver.url)
    actlatch_receiver.respond = lambda _: Reply(
        body=b"receipt-%d" % len(actlatch_receiver.requests)
    )
    return actlatch_receiver


def verdicts(printed):
    return re.findall(f"(?m)^{TOLD}([A-Z ]+):", printed)


def refunds(shop):
    assert {request.path for request in shop.requests} <= {"/refunds"}
    return [request.json for request in shop.requests]


def kill_in_mid_call_and_resume(shop, *flags):
    shop.script(Reply.hang())
    with started(LANGGRAPH, "start", *flags) as process:
        shop.wait_for(1, timeout=120)
    assert process.returncode == -signal.SIGKILL
    return run(LANGGRAPH, "resume", *flags)


def kill_before_the_checkpoint_and_resume(shop, *flags):
    run(LANGGRAPH, "start", *flags, fault=DIE_BEFORE_THE_CHECKPOINT, status=-signal.SIGKILL)
    assert refunds(shop) == [REFUND]
    return run(LANGGRAPH, "resume", *flags)


@pytest.mark.parametrize(
    "crash", [kill_in_mid_call_and_resume, kill_before_the_checkpoint_and_resume]
)
def test_a_resumed_graph_refunds_twice_without_actlatch(shop, crash):
    assert crash(shop, "--unguarded") == f"{TOLD}receipt-2\n"
    assert refunds(shop) == [REFUND, REFUND]


def test_a_graph_killed_in_mid_call_refunds_once_and_its_model_is_told_unknown(shop):
    assert verdicts(kill_in_mid_call_and_resume(shop)) == ["UNKNOWN"]
    assert refunds(shop) == [REFUND]


def test_a_graph_killed_before_its_checkpoint_refunds_once_and_replays_the_result(shop):
    printed = kill_before_the_checkpoint_and_resume(shop)
    assert verdicts(printed) == ["ALREADY DONE"]
    assert printed.endswith("Result: receipt-1\n")
    assert refunds(shop) == [REFUND]


@pytest.mark.parametrize(
    ("decision", "verdict", "count"), [("approve", "DONE", 1), ("reject", "NOT DONE", 0)]
)
def test_a_held_refund_interrupts_the_graph_until_a_person_decides(shop, decision, verdict, count):
    assert run(LANGGRAPH, "start", "--cents", "25000") == WAITING
    assert run(LANGGRAPH, "resume") == WAITING
    assert main([decision, "refund:A-17"]) == 0
    assert refunds(shop) == []
    assert verdicts(run(LANGGRAPH, "resume")) == [verdict]
    assert refunds(shop) == [REFUND | {"cents": 25000}] * count


def test_the_graph_sends_no_trace_where_the_environment_asks_for_them(shop, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "true")
    monkeypatch.setenv("LANGSMITH_ENDPOINT", f"{shop.url}/traces")
    shop.respond = lambda _: Reply(json={})
    assert verdicts(run(LANGGRAPH, "start")) == ["DONE"]
    assert refunds(shop) == [REFUND]

    left_on = "import contextlib, langsmith\n"
    left_on += "langsmith.tracing_context = lambda enabled: contextlib.nullcontext()\n"
    run(LANGGRAPH, "start", fault=left_on)
    assert any(request.path.startswith("/traces/") for request in shop.requests)


@pytest.mark.parametrize(
    ("is_lost", "arguments", "told", "count"),
    [
        (False, [], ["DONE", "ALREADY DONE"], 1),
        (True, [], ["UNKNOWN", "UNKNOWN"], 1),
        (True, ["--second-order", "a-17"], ["UNKNOWN", "NOT DONE"], 1),
        (False, ["--cents", "25000"], ["NOT DONE YET", "NOT DONE YET"], 0),
    ],
    ids=["answered", "lost", "lost and reworded", "held"],
)
def test_a_call_repeated_under_a_new_call_id_refunds_twice_only_without_actlatch(
    shop, is_lost, arguments, told, count
):
    shop.script(*[Reply.drop()] * is_lost)
    assert verdicts(run(OPENAI, *arguments)) == told
    assert refunds(shop) == [REFUND] * count

    shop.script(*[Reply.drop()] * is_lost)
    printed = run(OPENAI, *arguments, "--unguarded")
    assert len(refunds(shop)) == count + 2
    assert printed.startswith(f"{TOLD}An error occurred") == is_lost


def test_another_spelling_of_a_confirmed_order_is_sent_as_the_page_warns(shop):
    assert verdicts(run(OPENAI, "--second-order", "a-17")) == ["DONE", "DONE"]
    assert [refund["order"] for refund in refunds(shop)] == ["A-17", "a-17"]


@contextmanager
def refund_of(recipe):
    names = runpy.run_path(str(recipe))
    with names["engine"]:
        yield names["refund"]


def check_schema(name, description, schema):
    assert name == "refund"
    assert description == "Refund an order to the customer who paid for it."
    types = {key: value["type"] for key, value in schema["properties"].items()}
    assert types == {"order": "string", "customer": "integer", "cents": "integer"}
    assert schema["required"] == list(REFUND)


def test_langchain_builds_the_schema_of_the_bare_function():
    from langchain_core.tools import tool
    from langchain_core.utils.function_calling import convert_to_openai_function as shown

    with refund_of(LANGGRAPH) as refund:
        bare = shown(tool(unwrap(refund.func)))
        assert shown(refund) == bare
    check_schema(bare["name"], bare["description"], bare["parameters"])


def test_the_agents_sdk_builds_the_schema_of_the_bare_function():
    from agents import function_tool

    def shown(function):
        tool = function_tool(function)
        return tool.name, tool.description, tool.params_json_schema

    with refund_of(OPENAI) as refund:
        bare = shown(unwrap(refund))
        assert shown(refund) == bare
    check_schema(*bare)
    assert bare[2]["properties"]["cents"]["description"] == "The amount."
