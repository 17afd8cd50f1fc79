"""A span for each run, as the real OpenTelemetry SDK records it."""

import asyncio
import json
import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from actlatch import NotSent, Request
from actlatch.drivers.tracing import traced
from conftest import DRIVERS
from support import ANY_TARGET, policy_text, post, recipes, request, scripted

each_driver = pytest.mark.parametrize("drive", DRIVERS.values(), ids=DRIVERS)


class Host:
    def __init__(self):
        self.provider, self._exporter = (
            TracerProvider(shutdown_on_exit=False),
            InMemorySpanExporter(),
        )
        self.provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.span = self.provider.get_tracer("host").start_as_current_span

    def note(self, request, _attempt):
        with self.span(f"inside {request.id}"):
            pass

    @property
    def spans(self):
        return self._exporter.get_finished_spans()

    def lineage(self, name):
        """The span with this name, its parent, and so on."""
        by_id = {span.context.span_id: span for span in self.spans}
        [span] = [span for span in self.spans if span.name == name]
        line = [span]
        while line[-1].parent:
            line.append(by_id[line[-1].parent.span_id])
        return line


@pytest.fixture
def host(monkeypatch):
    host = Host()
    # `set_tracer_provider` works only once in a process.
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", host.provider)
    return host


@each_driver
@pytest.mark.parametrize("inline", [False, True])
def test_a_run_is_a_child_of_its_caller_and_the_parent_of_its_adapter(world, host, drive, inline):
    engine = world.engine(adapter=world.poster(before=host.note, inline=inline))
    with host.span("caller") as caller:
        outcome = drive(engine, request())
        assert trace.get_current_span() is caller
    _, run, top = host.lineage("inside a-1")
    assert (run.name, top.name, run.status.is_ok) == ("actlatch notify", "caller", True)
    assert dict(run.attributes) == {
        "actlatch.id": "a-1",
        "actlatch.operation": "notify",
        "actlatch.mode": "live",
        "actlatch.state": "confirmed",
        "actlatch.replayed": False,
        "actlatch.invocations": 1,
        "actlatch.run_id": outcome.run_id,
    }


def test_the_runs_of_a_batch_are_siblings_each_with_its_own_call(world, host):
    engine, ids = world.engine(adapter=world.poster(before=host.note)), list("abcdef")
    with host.span("caller"):
        engine.run_many([request(id, target=id) for id in ids], concurrency=4)
    for id in ids:
        _, run, top = host.lineage(f"inside {id}")
        assert (run.attributes["actlatch.id"], top.name) == (id, "caller")


def test_a_decorated_coroutine_runs_inside_its_span(world, host):
    engine = world.engine(adapters={})

    @engine.action("notify", id="{id}", target="room")
    async def notify(id):
        with host.span("inside"):
            await asyncio.sleep(0)

    with host.span("caller"):
        asyncio.run(notify("a"))
    assert [span.name for span in host.lineage("inside")] == ["inside", "actlatch notify", "caller"]


def test_a_span_holds_no_payload_target_result_or_exception_text(world, host):
    class Adapter:
        fault = staticmethod(scripted(None, OSError("SECRET"), NotSent("SECRET")))

        def submit(self, _request, _attempt):
            self.fault()
            return "SECRET"

    engine = world.engine(adapter=Adapter())
    for id in "abc":
        engine.run(request(id, target="SECRET", SECRET="SECRET"))
    engine.run(Request("d", "unlisted", "SECRET"))
    assert [(s.name, s.attributes["actlatch.state"], s.status.is_ok) for s in host.spans] == [
        ("actlatch notify", "confirmed", True),
        ("actlatch notify", "unknown", False),
        ("actlatch notify", "released", False),
        ("actlatch", "denied", True),
    ]
    assert "SECRET" not in "".join(span.to_json() for span in host.spans)


def test_the_tries_of_one_run_share_one_span(world, host):
    rules = f'{ANY_TARGET}\ntries = 2\nbackoff = "0.01s"'
    world.engine(rules, world.poster(before=scripted(NotSent()))).run(request())
    assert [span.attributes["actlatch.invocations"] for span in host.spans] == [2]


def test_a_cancel_is_still_stored_and_ends_the_span(world, host):
    class Adapter:
        async def submit(self, request, _attempt):
            post(world.receiver.url, request.id)
            task.cancel()
            await asyncio.sleep(60)

    engine = world.engine(adapter=Adapter())

    async def main():
        nonlocal task
        task = asyncio.create_task(engine.arun(request()))
        await task

    task = None
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    [span] = host.spans
    assert engine.show("a-1").reason == span.attributes["actlatch.reason"] == "unknown_after_cancel"
    assert span.attributes["error.type"] == "CancelledError"


@each_driver
@pytest.mark.parametrize("step", ["get_tracer", "on_start", "on_end"])
def test_a_broken_tracer_changes_no_outcome(world, host, drive, step):
    host.provider.add_span_processor(processor := SpanProcessor())
    setattr(host.provider if step == "get_tracer" else processor, step, lambda *_, **__: 1 / 0)
    assert drive(world.engine(), request()).state == "confirmed"
    assert world.arrived == {"a-1": 1}


def test_with_the_api_imported_and_no_tracer_the_steps_are_not_wrapped(monkeypatch):
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", None)
    steps = object()
    assert traced(None, steps) is steps


@pytest.mark.long
def test_a_run_imports_no_opentelemetry_and_sees_a_tracer_that_is_set_up_later(tmp_path):
    script = f"""
import sys
from actlatch import Engine, Policy, Request
engine = Engine(Policy.parse({policy_text(mode="mock")!r}), store="a.db")
assert engine.run(Request("a", "notify", "room")).state == "confirmed"
assert "opentelemetry" not in sys.modules
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
engine.run(Request("b", "notify", "room"))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.count('"name": "actlatch notify"') == 1


@pytest.mark.long
def test_the_how_to_prints_a_span_without_the_payload(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "traced.py").write_text(recipes.block("monitor.md", "python"))
    span = json.loads(recipes.run("traced.py"))
    assert (span["name"], span["attributes"]["actlatch.state"]) == ("actlatch refund", "confirmed")
    assert not {480, "480", "cus_1"} & set(span["attributes"].values())
