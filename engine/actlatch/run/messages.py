"""The messages. Each names the action, its state and the next step, and quotes no payload value."""

import shlex
from collections.abc import Iterable, Mapping

from actlatch.lifecycle.guards import Objection
from actlatch.lifecycle.votes import listing
from actlatch.model.request import Request
from actlatch.model.states import DOUBTS, Reason, State
from actlatch.model.text import moment, printable, utc
from actlatch.run.setting import Setting
from actlatch.store.rows import StoredAction

RESOLVE_OPTIONS = "--as safe|complete|failed --note ..."
# How the last sentence of a preview starts. `actlatch run` prints it once for a whole file.
NOT_CONTACTED = "The destination was not contacted"

# The `caller` of an MCP tool's action. It is stored, and no function can have this name.
AGENT = "mcp agent"

_CAUSES: Mapping[str | None, str] = {
    Reason.UNKNOWN_AFTER_TIMEOUT: "the call timed out",
    Reason.UNKNOWN_AFTER_ERROR: "the call ended without a clear answer",
    Reason.UNKNOWN_AFTER_CANCEL: "the call was cancelled",
    Reason.UNKNOWN_AFTER_CRASH: "its worker stopped or fell silent",
    Reason.CONFIRMED_LATE: "the answer came late",
    Reason.VERIFIED: "verify found the effect",
    Reason.VERIFIED_ABSENT: "the destination does not have it",
    Reason.RESOLVED_COMPLETE: "an operator found the effect",
    Reason.RESOLVED_FAILED: "an operator declared it failed",
    Reason.RESOLVED_SAFE: "an operator declared it not sent",
    Reason.REOPENED: "an operator reopened it",
    Reason.REFUSED: "the destination refused it",
    Reason.REJECTED: "an operator rejected it",
    Reason.NOT_SENT: "nothing was sent",
    Reason.CANCELLED: "it was cancelled before anything was sent",
    Reason.LEASE_EXPIRED: "its worker stopped before anything was sent",
    Reason.APPROVAL_EXPIRED: "the time for an approval ran out",
}

# The caller is not there to hear of these, and so does not come back by itself.
_RELEASED_WITHOUT_CALLER = (
    Reason.RESOLVED_SAFE,
    Reason.REOPENED,
    Reason.VERIFIED_ABSENT,
    Reason.APPROVAL_EXPIRED,
    Reason.LEASE_EXPIRED,
)
_NO_PAYLOAD = " Its payload is not kept, so nothing sends it until the request is made again."

_CHECKS = {
    "connected": "the connection",
    "identity_certain": "the target's identity",
    "target_matches": "the target's identity",
    "no_draft": "unsent drafts",
}


def command(setting: Setting, verb: str, id: str | None = None, options: str = "") -> str:
    """A command line that can be pasted into a shell."""
    flags = " ".join(map(_shell_word, setting.flags))
    name = "" if id is None else shlex.quote(id)
    dashed = id is not None and id.startswith("-")
    words = (options, flags, "--", name) if dashed else (name, flags, options)
    return " ".join(filter(None, ("actlatch", verb, *words)))


def _shell_word(text: str) -> str:
    """What cannot be printed, such as a no-break space, is spelt as bytes that the shell reads."""
    if text.isprintable():
        return shlex.quote(text)
    spelt = (
        c
        if c.isprintable() and c not in "\\'"
        else "".join(f"\\{byte:03o}" for byte in c.encode(errors="surrogateescape"))
        for c in text
    )
    return f"$'{''.join(spelt)}'"


def stored(
    setting: Setting,
    action: StoredAction,
    not_resent: str | None = None,
    note: str | None = None,
    obstacle: str | None = None,
) -> str:
    """What an action's state means, and what to do.

    `not_resent` says why it did not go again, `note` why it was rejected, and `obstacle` why its
    stored payload cannot go now.
    """
    id, state = action.id, action.state
    if state is State.CONFIRMED and action.reason is None:
        text = (
            f"{id} is confirmed{' in mock mode: nothing real was sent' * (action.space == 'mock')}."
        )
        return f"{text} Its {action.code}." if action.code else text
    if state is State.HELD:
        return (
            f"{id} is held for an approval until {moment(utc(action.expires_at or 0))}, and was "
            f"not sent. {_how_to_approve(setting, action)}"
        )
    if action.reason is None:
        until = moment(utc((action.lease_until or 0) + 0.999))
        lapsed = State.FAILED if action.repeatable else State.UNKNOWN
        fate = lapsed if state is State.SUBMITTED else State.RELEASED
        return f"{id} is {state}. If its worker says no more by {until}, it becomes {fate}."
    cause = _CAUSES.get(action.reason, f"a guard stopped it ({action.reason})")
    text = f"{id} is {state}: {cause}{f' ({action.code})' if action.code else ''}"
    if action.reason == Reason.APPROVED:
        text = f"{id} is approved, and not sent yet"
    if state is State.UNKNOWN:
        boundary = f' after "{action.mark}"' if action.mark else ""
        owner = f"Tell {printable(setting.policy.owner)}. " if setting.policy.owner else ""
        again = f"It was not sent again: {not_resent}. " if not_resent else ""
        again += _kept(setting, action)
        return (
            f"{text}{boundary}, so it may have been sent. {again}{owner}Check the "
            f"destination, then run: {command(setting, 'resolve', id, RESOLVE_OPTIONS)}"
        )
    if state is State.FAILED:
        text += ", so it may have been sent" * (action.reason in DOUBTS)
        text += f', and wrote "{printable(note, 300)}"' if note else ""
        operation = setting.policy.operations.get(action.operation)
        if operation.repeatable if operation else action.repeatable:
            return f"{text}. It is repeatable: the same request makes a new call."
        return f"{text}. To allow another try, run: {command(setting, 'reopen', id, '--note ...')}"
    if state is State.RELEASED and action.reason == Reason.NOT_SENT and action.retry_at:
        text += f". The destination asks for a wait until {moment(utc(action.retry_at))}"
    text += f". {obstacle}" if obstacle else ""
    to_send = f"{text}. To send it{' when it can go' * bool(obstacle)},"
    if action.approved and action.caller == AGENT:
        return f"{to_send} ask the agent to make the same call again."
    if action.approved and action.caller:
        return f"{to_send} call {printable(action.caller)} again or engine.run_approved()."
    if action.approved:
        return f"{to_send} run: {command(setting, 'run', None, '--approved')}"
    if state is not State.RELEASED:
        return f"{text}."
    if action.reason == Reason.REOPENED and action.submissions:
        text += ". If it was given up as unknown, it may have arrived, and could happen twice."
    else:
        text += ". It is safe to run again."
    if action.kept_until is None:
        return text + _NO_PAYLOAD * (action.reason in _RELEASED_WITHOUT_CALLER)
    dropping = command(setting, "reject", id)
    return f"{text} {_kept(setting, action)}To prevent that, run: {dropping}"


def _how_to_approve(setting: Setting, action: StoredAction) -> str:
    operation = setting.policy.operations.get(action.operation)
    approval = operation and operation.approval
    if not approval or (not approval.approvers and approval.count == 1):
        return f"To allow it, run: {command(setting, 'approve', action.id)}"
    who = (
        f"of {listing(approval.approvers)}, but not who asked," if approval.approvers else "people"
    )
    approving = command(setting, "approve", action.id, "--by NAME")
    return f"{approval.count} {who} must approve. To do so, run: {approving}"


def _kept(setting: Setting, action: StoredAction) -> str:
    if action.kept_until is None:
        return ""
    until = moment(utc(action.kept_until))
    operation = setting.policy.operations.get(action.operation)
    can_settle = operation and (operation.idempotent_for or operation.absent_after)
    if action.state is State.UNKNOWN and not can_settle:
        return f"Its payload is kept until {until}. "
    return f"Its payload is kept until {until}, so reconcile may send it later. "


def stopped(setting: Setting, id: str, state: State, objection: Objection) -> str:
    """A guard's objection, to a request that is then `denied` or `released`."""
    detail = objection.detail
    text = f"{printable(id, 200) or 'The request'} is {state}: {detail}"
    if objection.reason is Reason.OTHER_DESTINATION:
        return text
    text += "" if detail.endswith((".", "?")) else "."
    if objection.retry_at is not None:
        return f"{text} Try again at {moment(utc(objection.retry_at + 0.999))}."
    if objection.reason is Reason.CAPABILITY_DISABLED:
        return f"{text} To go on, run: {command(setting, 'resume')}"
    return text


def id_conflict(request: Request, action: StoredAction) -> Objection:
    advice = "Two different requests cannot share an id"
    if action.operation != request.operation:
        difference = f"the operation {action.operation}"
    else:
        same_target = action.target == request.target
        difference = "another payload" if same_target else f"the target {action.target}"
        advice = (
            "The usual cause is a sheet that was saved again, or an edited text. If it is the same "
            "action, put the first spelling back: under a new id it could be sent twice"
        )
    return Objection(
        Reason.ID_CONFLICT,
        f"this id already stands for a request with {difference}, which is {action.state}. "
        + advice,
    )


def other_destination(setting: Setting, id: str) -> Objection:
    return Objection(
        Reason.OTHER_DESTINATION,
        "it is held, approved or kept for another destination than this policy names. "
        "Send it under the policy that held it. To send it here instead, reject it, reopen it and "
        f"make the request again. To reject it, run: {command(setting, 'reject', id)}",
    )


def preview(
    request: Request,
    sizes: Mapping[str, int],
    held: bool,
    skipped: Iterable[str],
    previewed_steps: Iterable[str] = (),
) -> str:
    fields = ", ".join(
        f"{printable(name)} ({size} character{'s' * (size != 1)})" for name, size in sizes.items()
    )
    text = (
        f"{request.id} is previewed, and was not sent. A live run would "
        f"{'wait for an approval, then ' * held}send {request.operation} to {request.target} "
        f"with {fields or 'no payload'}."
    )
    for id in previewed_steps:
        text += f" It requires {printable(id, 200)}, which so far is only previewed."
    checks = list(dict.fromkeys(_CHECKS.get(guard, guard) for guard in skipped))
    if not checks:
        return text
    names = " and ".join(filter(None, (", ".join(checks[:-1]), checks[-1])))
    return f"{text} {NOT_CONTACTED}, so the checks of {names} were skipped."


def conflict(setting: Setting, action: StoredAction, answer: str) -> str:
    return (
        f"{action.id} is in conflict: this run's call {answer}, but meanwhile the store came to "
        f"say {action.state}. Check the destination, and run: {command(setting, 'show', action.id)}"
    )
