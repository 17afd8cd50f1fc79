"""What each transaction of a run touches, so that PostgreSQL need lock no more than that.

Each function here takes the arguments of the bodies that it is for. It names what they usually
need. On a rarer path, a query finds its lock missing and the body is run again with it.
"""

from actlatch.model.states import State
from actlatch.run.run import Run
from actlatch.store import actions, usage
from actlatch.store.footprint import STORE, Footprint
from actlatch.store.rows import StoredAction


def ledger_row(run: Run, *_rest: object, **_named: object) -> Footprint:
    """For a run that only adds its row, or completes it."""
    return Footprint("ledger") if run.ledger_seq is None else Footprint()


def ending(run: Run, *_rest: object) -> Footprint:
    """`ledger_row` for an action's run. Whoever settles its claim writes to that row too."""
    footprint = ledger_row(run)
    if run.fingerprint:
        footprint.lock(actions.lock(run.setting.space, run.request.id), False)
    return footprint


def replay(run: Run, action: StoredAction, **_named: object) -> Footprint:
    """Asking for a held action makes a requester, who may then no longer vote."""
    return ending(run).lock(actions.lock(action.space, action.id), action.state is State.HELD)


def own_action(run: Run, *_rest: object) -> Footprint:
    return actions.changing(run.setting.space, run.request.id) if run.fingerprint else Footprint()


def recording(run: Run, state: State) -> Footprint:
    """For storing that the run's call points to `state`."""
    footprint, space = own_action(run), run.setting.space
    if state is State.UNKNOWN:
        for recipient in run.recipients:
            footprint.lock(actions.doubt_lock(space, recipient), True)
    elif state is State.RELEASED:
        usage.will_charge(footprint, space, run.request.operation, run.recipients)
    return footprint


def resending(run: Run) -> Footprint:
    footprint = actions.will_load(ledger_row(run), run.setting.space, run.request.id)
    for step in run.required:
        actions.will_load(footprint, run.setting.space, step.id, alone=False)
    # A precondition may depend on any other action, as a gateway's search for repeats does.
    return footprint.lock(STORE, run.binding.precondition is not None)


def submitting(run: Run, *_rest: object) -> Footprint:
    """For judging every guard that needs the store, and charging the limits."""
    footprint, operation, space = resending(run), run.binding.operation, run.setting.space
    if operation is None or not run.recipients:
        return footprint
    usage.will_charge(footprint, space, run.request.operation, run.recipients)
    for limit in operation.limits:
        for scope in run.recipients if limit.each else [usage.WHOLE_OPERATION]:
            window = usage.Window(space, run.request.operation, scope, limit.per, limit.sum or "")
            usage.will_judge(footprint, window)
    if operation.stop_on_unknown:
        actions.will_look_for_doubt(footprint, space, run.recipients)
    return footprint


def beginning(run: Run, *_rest: object) -> Footprint:
    footprint = submitting(run)
    if run.lease is not None:
        footprint.new_rows.append("actions")
    return footprint
