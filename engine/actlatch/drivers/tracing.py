"""An OpenTelemetry span around each run, if the host has set a tracer up.

A span holds no payload, target, result or exception text. A fault in the host's tracer never
reaches the run.
"""

import inspect
import sys
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from actlatch.model.outcome import Outcome
from actlatch.model.request import MAX_NAME_CHARS
from actlatch.model.states import State
from actlatch.model.text import printable
from actlatch.run.call import Call
from actlatch.run.claims import PreconditionUnmet
from actlatch.run.instructions import Steps
from actlatch.run.run import Run

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

T = TypeVar("T")

# A denial or a hold is the policy at work, and no error.
_ERRORS = (State.UNKNOWN, State.FAILED, State.RELEASED)


def traced(run: Run, steps: Steps[Outcome[Any]]) -> Steps[Outcome[Any]]:
    """`steps` in a span. With no tracer, the very same steps."""
    # A host that has not imported it has set nothing up.
    if (trace := sys.modules.get("opentelemetry.trace")) is not None:
        with suppress(Exception):
            provider = trace.get_tracer_provider()
            if not isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
                return _in_span(provider.get_tracer("actlatch"), run, steps)
    return steps


def _in_span(tracer: "Tracer", run: Run, steps: Steps[Outcome[Any]]) -> Steps[Outcome[Any]]:
    span = None
    with suppress(Exception):
        span = _start(tracer, run)
    if span is None:
        return (yield from steps)
    outcome, error = None, None
    try:
        outcome = yield from _with_calls_under(span, steps)
    except PreconditionUnmet:
        # No fault: the caller chooses again, and starts another run.
        raise
    except BaseException as raised:
        outcome, error = run.cancelled_as, type(raised).__name__
        raise
    finally:
        with suppress(Exception):
            _describe(span, outcome, error)
        with suppress(Exception):
            span.end()
    return outcome


def _start(tracer: "Tracer", run: Run) -> "Span":
    operation = printable(run.request.operation, MAX_NAME_CHARS)
    # Only the policy's names go into a span's name, so that a caller cannot make endless ones.
    name = "actlatch" if run.binding.operation is None else f"actlatch {operation}"
    attributes = {
        "actlatch.id": printable(run.request.id, MAX_NAME_CHARS),
        "actlatch.operation": operation,
        "actlatch.mode": str(run.setting.mode),
    }
    return tracer.start_span(name, attributes=attributes)


def _describe(span: "Span", outcome: Outcome[Any] | None, error: str | None) -> None:
    from opentelemetry.trace import StatusCode

    if outcome is not None:
        span.set_attributes(
            {
                "actlatch.state": str(outcome.state),
                "actlatch.replayed": outcome.replayed,
                "actlatch.invocations": outcome.invocations,
                "actlatch.run_id": outcome.run_id,
            }
        )
        if outcome.reason is not None:
            span.set_attribute("actlatch.reason", outcome.reason)
        if error is None and outcome.state in _ERRORS:
            error = outcome.reason or str(outcome.state)
    if error is not None:
        span.set_attribute("error.type", error)
        span.set_status(StatusCode.ERROR)


def _with_calls_under(span: "Span", steps: Steps[T]) -> Steps[T]:
    """`yield from steps`, but `span` is the current one inside each call into the user's code.

    It is never current in the steps themselves, since the runs of a batch share one thread.
    """
    error: BaseException | None = None
    while True:
        try:
            # The loop is inside the `try`, since Ctrl-C can land between any two lines.
            instruction = steps.send(None) if error is None else steps.throw(error)
            while True:
                if isinstance(instruction, Call):
                    instruction.set_context = partial(_make_current, span)
                instruction = steps.send((yield instruction))
        except StopIteration as stop:
            result: T = stop.value
            return result
        except BaseException as raised:
            if inspect.getgeneratorstate(steps) == inspect.GEN_CLOSED:
                raise
            error = raised


def _make_current(span: "Span") -> None:
    """It is never undone, since each call has a copy of the context that ends with it."""
    with suppress(Exception):
        from opentelemetry import context, trace

        context.attach(trace.set_span_in_context(span))
