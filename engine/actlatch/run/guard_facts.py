"""Gathering the facts that the guards judge: from the request, the store and the user's code."""

from decimal import Decimal
from typing import Any

import attrs

from actlatch.adapters import registry
from actlatch.lifecycle import guards
from actlatch.lifecycle.guards import Objection, Step
from actlatch.lifecycle.table import TARGET_GUARDS
from actlatch.lifecycle.votes import Hold
from actlatch.model.errors import RequestError
from actlatch.model.payload import canonical
from actlatch.model.request import validate
from actlatch.model.states import Mode, Reason, State
from actlatch.model.text import duration, printable
from actlatch.policy.operation import Limit, Operation
from actlatch.run import footprints, messages
from actlatch.run.bindings import Method
from actlatch.run.call import Answer, Call
from actlatch.run.instructions import Steps
from actlatch.run.run import Run
from actlatch.run.setting import Setting
from actlatch.store import actions, holds, ledger, pauses, usage
from actlatch.store.base import Transaction
from actlatch.store.footprint import touches
from actlatch.store.rows import StoredAction

_ONE = Decimal(1)
_KEPT_WITH_OTHER_FILES = Objection(
    Reason.INVALID_INPUT,
    "its templates or files changed after its payload was kept. Make the request again",
)


def judge_form(run: Run) -> Objection | None:
    """Check that the request is well formed, and take its fingerprint."""
    try:
        if run.binding.fault is not None:
            raise RequestError(run.binding.fault)
        form, identity = validate(run.request), run.binding.identity
        run.fingerprint = run.setting.fingerprint(form if identity is None else canonical(identity))
        objection = None
    except RequestError as error:
        objection = Objection(Reason.INVALID_INPUT, str(error))
    run.checks.judge("request_valid", objection)
    if objection is None and run.binding.may_resend:
        # The route is compared before the guards run. They report a fault in the files.
        _compose(run)
    return objection


def _compose(run: Run) -> Objection | None:
    """Read the request's templates and files, once. A replay needs none of them."""
    binding = run.binding
    if binding.compose is None or binding.caller is not None:
        return None
    try:
        composed = binding.compose(run.request)
    except RequestError as error:
        return Objection(Reason.INVALID_INPUT, printable(str(error), 300))
    except Exception as error:
        return guards.raised("reading its templates and files", error)
    if composed is not None:
        # In any other mode, `submit` is the mock's or None, and must stay so.
        submit = composed.submit if run.setting.mode is Mode.LIVE else binding.submit
        run.binding = attrs.evolve(binding, compose=None, contents=composed.contents, submit=submit)
    return None


def judge_action(run: Run) -> None:
    """The guards of an action that need only the policy and the request."""
    mode = run.setting.mode
    run.checks.judge("mode_permits", guards.mode_permits(mode))
    needs_adapter = mode in (Mode.MOCK, Mode.LIVE)
    judge_policy(run, "submit" if needs_adapter and run.binding.submit is None else None)


def judge_policy(run: Run, missing_method: str | None) -> None:
    """The guards that an action and a read share."""
    checks, request, operation = run.checks, run.request, run.binding.operation
    objection = guards.operation_listed(request.operation, run.setting.policy.operations)
    is_tool = run.binding.caller == messages.AGENT or (
        operation is not None and registry.find(operation.adapter).is_tool
    )
    if objection is None and missing_method and is_tool:
        detail = "only an agent's call through `actlatch mcp` reaches this tool. Ask the agent"
        objection = Objection(Reason.ADAPTER_MISSING, f"{detail} to make the call")
    elif objection is None and missing_method and run.binding.caller:
        detail = f"only the function {run.binding.caller} can send it. Make the same call again"
        objection = Objection(Reason.ADAPTER_MISSING, detail)
    elif objection is None and missing_method:
        objection = Objection(
            Reason.ADAPTER_MISSING,
            f"{request.operation} has no adapter with a {missing_method} method here. Name one in "
            "the policy, or run it from the program that supplies one",
        )
    elif objection is None and not _is_this_destination(run, run.binding.approved_for):
        objection = messages.other_destination(run.setting, request.id)
    checks.judge("operation_allowed", objection)
    if operation is None:
        return
    recipients = _judge_payload(run, operation)
    if isinstance(recipients, Objection):
        checks.judge("payload_valid", recipients)
    else:
        checks.judge("payload_valid", None)
        checks.judge("target_allowed", guards.target_allowed(request.target, recipients, operation))
        run.recipients = [run.setting.recipient_digest(recipient) for recipient in recipients]
    too_long = (
        None
        if operation.max_text is None
        else guards.text_fits(request.payload, operation.max_text)
    )
    checks.judge("text_fits", too_long)


def _judge_payload(run: Run, operation: Operation) -> list[str] | Objection:
    request, binding = run.request, run.binding
    if binding.check_schema and (
        fault := guards.fits_schema(request.payload, binding.check_schema)
    ):
        return fault
    if operation.amount_fields:
        amounts = guards.read_amounts(request.payload, operation)
        if isinstance(amounts, Objection):
            return amounts
        run.amounts = amounts
    if operation.requires:
        required = guards.list_steps(request, operation)
        if isinstance(required, Objection):
            return required
        run.required = required
    if fault := _compose(run):
        return fault
    if binding.from_kept_payload and not _has_these_contents(run, binding.approved_for):
        return _KEPT_WITH_OTHER_FILES
    if binding.targets is None:
        return [request.target]
    return guards.list_recipients(request, binding.targets)


def judge_pause(run: Run, tx: Transaction) -> None:
    run.checks.judge("not_paused", guards.not_paused(pauses.stopping(tx, run.request.operation)))


def judge_timing(run: Run, tx: Transaction) -> None:
    """The guards that say whether a call may start now. A resend has to pass them too."""
    judge_pause(run, tx)
    checks, operation = run.checks, run.binding.operation
    if operation is None or not run.recipients:
        return
    checks.judge("hours_permit", guards.hours_permit(operation.hours, tx.now))
    checks.judge("steps_done", _judge_steps(run, tx) if run.required else None)
    if run.previewed_steps:
        checks.skip("steps_done")


def _judge_steps(run: Run, tx: Transaction) -> Objection | None:
    previewed, run.previewed_steps = [], ()
    for step in run.required:
        action = actions.load(tx, run.setting.space, step.id)
        stored = None if action is None else (action.operation, action.state)
        objection = guards.step_done(step, stored)
        if objection is None:
            continue
        if not _was_previewed(run, step, action, tx):
            return objection
        previewed.append(step.id)
    run.previewed_steps = previewed
    return None


def _was_previewed(run: Run, step: Step, action: StoredAction | None, tx: Transaction) -> bool:
    """A dry run confirms nothing. So that it can show a whole job, a step's preview will do."""
    can_run = action is None or (action.operation, action.state) == (step.operation, State.RELEASED)
    is_dry = run.setting.mode is Mode.DRY_RUN
    return is_dry and can_run and ledger.was_previewed(tx, step.id, step.operation)


@touches(footprints.submitting)
def judge_store(run: Run, action: StoredAction | None, tx: Transaction) -> None:
    """The guards whose facts another process, or the clock, can change."""
    judge_timing(run, tx)
    checks, operation = run.checks, run.binding.operation
    if operation is None or not run.recipients:
        return
    space = run.setting.space
    doubtful = (
        actions.in_doubt_for(tx, space, run.recipients) if operation.stop_on_unknown else None
    )
    checks.judge("target_settled", guards.target_settled(doubtful))
    full = [
        _judge_limit(run, tx, limit, scope)
        for limit in operation.limits
        for scope in (run.recipients if limit.each else [usage.WHOLE_OPERATION])
    ]
    checks.judge("within_limits", guards.latest(full) if full else None)
    needed = guards.needs_approval(operation, run.amounts)
    granted = action is not None and action.approved and tx.now < (action.expires_at or 0)
    if granted and action is not None:
        held_for = actions.held_destination(tx, action)
        is_same = _is_this_destination(run, held_for) and _has_these_contents(run, held_for)
        granted = is_same and _has_votes(run, action, tx)
    checks.judge("approved", guards.approved(needed, granted))


def _has_votes(run: Run, action: StoredAction, tx: Transaction) -> bool:
    """The votes are counted again, since they may have been cast under another policy."""
    approval = run.binding.operation and run.binding.operation.approval
    if not approval or (not approval.approvers and approval.count == 1):
        return True
    return not read_hold(run.setting, action, tx).missing


def read_hold(setting: Setting, action: StoredAction, tx: Transaction) -> Hold:
    """The people of a held or approved action, under the policy as it is now."""
    ballot, operation = holds.load(tx, action), setting.policy.operations.get(action.operation)
    if operation is None:
        approvers, needed, why = ballot.approvers, ballot.needed, "This policy does not list it."
    elif (approval := operation.approval) is None:
        approvers, needed, why = (), 1, "An earlier policy asked for an approval."
    else:
        approvers, needed = approval.approvers, approval.count
        when = f" {approval.when}" if approval.field else ""
        why = f"The policy asks for an approval of each {action.operation}{when}."
    return Hold(
        requesters=holds.requesters(tx, action),
        cast=ballot.votes,
        needed=needed,
        approvers=approvers,
        why=why,
    )


def _destination_digests(run: Run) -> list[str]:
    """The digests under which this run's destination may be stored. A new hold takes the first.

    One is of the destination as written, since a process that only holds requests may not have the
    policy's variables.
    """
    return [*map(run.setting.destination_digest, run.binding.route.destinations())]


def stored_destination(run: Run) -> str:
    """What is stored with a payload: the digests of its destination, and of any files' contents."""
    return f"{_destination_digests(run)[0]} {_contents_digest(run)}".strip()


def _contents_digest(run: Run) -> str:
    contents = run.binding.contents
    return run.setting.destination_digest(b"contents\0" + contents) if contents else ""


def _has_these_contents(run: Run, held_for: str | None) -> bool:
    return (held_for or "").partition(" ")[2] == _contents_digest(run)


def approved_other_contents(run: Run, action: StoredAction, tx: Transaction) -> bool:
    """Whether the action is approved, but its templates or files have changed since its hold."""
    return action.approved and not _has_these_contents(run, actions.held_destination(tx, action))


def waits_elsewhere(run: Run, action: StoredAction, tx: Transaction) -> bool:
    """Whether the action is held or approved for another destination than this run's."""
    return not _is_this_destination(run, actions.held_destination(tx, action))


def _is_this_destination(run: Run, held_for: str | None) -> bool:
    if held_for is None:
        return True
    digests = _destination_digests(run)
    # A single digest means that a variable is unset. Let the run go on: the adapter then sends
    # nothing, and names that variable.
    return held_for.partition(" ")[0] in digests or len(digests) == 1


def _judge_limit(run: Run, tx: Transaction, limit: Limit, scope: str) -> Objection | None:
    window = usage.Window(
        run.setting.space, run.request.operation, scope, limit.per, limit.sum or ""
    )
    weight = _ONE if limit.sum is None else run.amounts[limit.sum]
    return guards.within_limit(
        limit, weight, usage.used(tx, window), usage.oldest_first(tx, window)
    )


def judge_own_guards(run: Run) -> Steps[None]:
    """Ask each of the program's guards, unless the request is denied already."""
    checks = run.checks
    if checks.objection:
        return
    first = None
    for name, guard in run.setting.guards.items():
        answer = yield from _consult(run, guard, f"the guard {name}")
        objection = answer if isinstance(answer, Objection) else guards.own_guard(name, answer)
        checks.judge(name, objection)
        first = first or objection
    checks.judge("own_guards", first)


def judge_target(run: Run) -> Steps[None]:
    """Call `observe` and judge its answer, unless there is none or a guard has objected."""
    observe = run.binding.observe
    if observe is None or run.checks.objection:
        run.checks.skip(*TARGET_GUARDS)
    else:
        seen = yield from _consult(run, observe, "observe")
        guards.judge_observation(run.checks, run.request.target, seen)


def _consult(run: Run, function: Method, who: str) -> Steps[Any]:
    answer = yield from ask(Call(function, run.request, run.binding.timeout_s, run.binding.inline))
    if answer is None:
        return guards.hung(who, duration(run.binding.timeout_s))
    return answer.value if answer.error is None else guards.raised(who, answer.error)


def ask(call: Call) -> Steps[Answer | None]:
    """Make a call that has no effect. None if it missed its deadline; a cancel in it is raised."""
    try:
        yield call
    finally:
        call.give_up()
    answer = call.answer
    if answer is not None and answer.error is not None and not isinstance(answer.error, Exception):
        raise answer.error
    return answer
