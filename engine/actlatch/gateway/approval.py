"""`--ask`: a held call is put to the person at the host, and their answer is one vote."""

import json
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import anyio
import attrs
from mcp import types

from actlatch.admin import commands
from actlatch.admin.standing import Standing, seen_as, standing
from actlatch.drivers import asynchronous
from actlatch.drivers.runner import Runner
from actlatch.gateway.host import Ask
from actlatch.model.errors import OperatorError
from actlatch.model.outcome import Outcome
from actlatch.model.states import State
from actlatch.model.text import printable
from actlatch.policy.people import CHAT
from actlatch.run.instructions import Steps, Write
from actlatch.run.moves import load_settled
from actlatch.run.setting import Setting
from actlatch.store.base import Body, Transaction
from actlatch.store.rows import StoredAction

Verdict = Literal["approve", "reject"]

ANSWER_S = 600.0
# Nobody checks more than this in a dialog, and to cut it would hide what is approved.
_LONGEST_QUESTION_CHARS = 20_000
# Some hosts accept a form that requires nothing without showing it to anyone.
_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Approve this call"}},
    "required": ["approve"],
}


async def decided(runner: Runner, held: Outcome[Any], ask: Ask) -> Outcome[Any] | None:
    """Ask about a held call. None means that it is approved, and is to be run again."""
    setting = runner.setting
    shown: Standing | None = await _write(runner, partial(_open_to_chat, setting, held.id))
    verdict = None
    if shown is not None and len(text := question(shown)) <= _LONGEST_QUESTION_CHARS:
        params = types.ElicitRequestFormParams(message=text, requested_schema=_FORM)
        with anyio.move_on_after(ANSWER_S):
            verdict = _verdict(await ask(types.ElicitRequest(params=params)))
    vote = partial(_vote, setting, held.id, verdict, shown.seen if shown else "")
    action: StoredAction | None = await _write(runner, vote)
    if action is None or action.state is State.HELD:
        return held
    if action.state is State.RELEASED and action.approved and verdict == "approve":
        return None
    # To run the call again would tell the same, but could also begin a new action.
    return attrs.evolve(
        held,
        state=action.state,
        stored_state=action.state,
        reason=action.reason,
        result=json.loads(action.result) if action.result else None,
        replayed=action.submissions > 0,
    )


def question(shown: Standing) -> str:
    """Each argument is one indented line of JSON, so no value can start a line of its own."""
    action = shown.action
    arguments = [
        f"    {_json(name)}: {_json(value)}" for name, value in (action.payload or {}).items()
    ]
    lines = [
        "actlatch holds this call until you approve it.",
        f"Tool: {_json(action.operation)}",
        f"Target: {_json(action.target)}",
        f"Id: {_json(action.id)}",
        "Arguments, as the agent wrote them:" if arguments else "It has no arguments.",
        *arguments,
        shown.hold.progress() if shown.hold else "",
        "Approve to let it be sent once, or decline to reject it.",
    ]
    return "\n".join(filter(None, lines))


def _json(value: object) -> str:
    return printable(json.dumps(value, ensure_ascii=False))


def _verdict(answer: types.InputResponse | None) -> Verdict | None:
    if not isinstance(answer, types.ElicitResult) or answer.action == "cancel":
        return None
    ticked = (answer.content or {}).get("approve")
    if answer.action == "decline" or ticked is False:
        return "reject"
    return "approve" if ticked is True else None


def _open_to_chat(setting: Setting, id: str, tx: Transaction) -> Standing | None:
    """The hold, if a vote from the chat would count."""
    action = load_settled(tx, setting.space, id)
    if action is None or action.state is not State.HELD:
        return None
    shown = standing(setting, action, tx)
    return shown if shown.hold and shown.hold.refusal(CHAT) is None else None


def _vote(
    setting: Setting, id: str, verdict: Verdict | None, seen: str, tx: Transaction
) -> StoredAction | None:
    """Give the verdict if the action still has the hold that was shown, and return the action."""
    action = load_settled(tx, setting.space, id)
    if action is None or verdict is None:
        return action
    now = seen_as(action, tx)
    # A no still counts if someone else has approved the same hold meanwhile.
    if verdict == "reject" and now.partition(".")[2] == seen.partition(".")[2]:
        seen = now
    with suppress(OperatorError):
        command = commands.Command(verdict, None, CHAT, None, seen=seen, from_chat=True)
        return commands.give(setting, id, command, tx)
    return action


async def _write(runner: Runner, body: Body) -> Any:
    def steps() -> Steps[Any]:
        return (yield Write(body, True))

    return await asynchronous.drive(runner.driver, steps())
