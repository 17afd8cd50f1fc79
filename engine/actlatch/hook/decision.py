"""One call of the PreToolUse hook: read it, judge it, and put the decision in the ledger."""

from contextlib import closing

from actlatch.hook.call import ToolCall, read_call
from actlatch.hook.verdict import Decision, judge
from actlatch.model.errors import RequestError
from actlatch.model.payload import size
from actlatch.model.states import Reason
from actlatch.policy.policy import Policy, internals, store_path
from actlatch.run import decisions
from actlatch.store import pauses
from actlatch.store.base import Transaction
from actlatch.store.footprint import Footprint, touches
from actlatch.store.opening import open_store

OPERATION = "hook"

_PAUSED = Decision(
    Reason.CAPABILITY_DISABLED,
    message="An operator has paused actlatch, so no tool may run. Stop, and tell the user.",
)


def decide(policy: Policy, store: str | None, data: bytes) -> Decision:
    """The decision on the host's input, once its row is committed. Raises `StoreError`."""
    try:
        call = read_call(data)
        sizes = {name: size(value) for name, value in call.input.items()}
    except (ValueError, RecursionError) as error:
        call, sizes = ToolCall(None, "?", {}), {}
        fault = error if isinstance(error, RequestError) else "holds a value that JSON cannot carry"
        verdict = Decision(Reason.INVALID_INPUT, message=f"The hook's input {fault}.")
    else:
        verdict = judge(internals(policy).hook, call)

    @touches(lambda: Footprint("ledger"))
    def write(tx: Transaction) -> Decision:
        decision = _PAUSED if pauses.stopping(tx, OPERATION) else verdict
        decisions.record(
            tx,
            policy,
            id=call.id,
            operation=OPERATION,
            adapter="hook",
            target=call.tool,
            reason=decision.reason,
            code=decision.code,
            sizes=sizes,
        )
        return decision

    with closing(open_store(store_path(policy) if store is None else store, True)) as opened:
        return opened.write(write, False)
