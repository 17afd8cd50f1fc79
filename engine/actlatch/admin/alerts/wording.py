"""What an alert says. Ids, targets and payloads are other people's text, and must stay text."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from actlatch.admin.alerts.delivery import Message
from actlatch.model.payload import MISSING, pick
from actlatch.model.states import State
from actlatch.model.text import moment, printable, utc
from actlatch.policy.policy import Policy, internals
from actlatch.run import messages
from actlatch.run.setting import Setting
from actlatch.store import actions, alerts, kept
from actlatch.store.alerts import Waiting
from actlatch.store.base import Transaction
from actlatch.store.rows import StoredAction

# Discord refuses a message of more than 2,000 characters, title included.
_MOST_CHARS = 1600
_MOST_VALUE_CHARS = 120
_MOST_LISTED = 10
_MOST_OPERATIONS = 5

# Apprise escapes for HTML and Markdown, but Discord and Mattermost find markup and mentions in
# what it sends as plain text. So these characters give way to ones that look like them.
_LOOK_ALIKES = str.maketrans("@<>`*|~", "\uff20\u2039\u203a\u02cb\u2217\u00a6\u223c")
_ADDRESS = re.compile(
    r"(?<![^\s\"'(,:])([a-z0-9][a-z0-9._+-]*(?<=[a-z0-9])@(?!everyone|here|channel|all\b|room)"
    r"[a-z0-9-]+(?:\.[a-z0-9-]+)+)(?![^\s\"'),])",
    re.IGNORECASE,
)
_BREAKS = (
    (re.compile(r"\](?=[(\[])"), "] "),
    (re.compile(r":(?=//)"), "[:]"),
    # Many programs make a link of a bare host name.
    (re.compile(r"(?<=\w)\.(?=[^\W\d_]{2})|(?<=\d)\.(?=\d+\.\d+\.\d)"), "[.]"),
    (re.compile(r"&(?=#?\w+;)"), "& "),
    (re.compile(r"(?<!\w)_|_(?!\w)|__+"), lambda found: "\uff3f" * len(found[0])),
)


def inert(text: str, limit: int | None = _MOST_VALUE_CHARS) -> str:
    """`text` on one line, with no mention, markup or link. A plain e-mail address stays whole."""
    parts = _ADDRESS.split(printable(printable(text, limit), limit))
    for index in range(0, len(parts), 2):
        parts[index] = parts[index].translate(_LOOK_ALIKES)
        for pattern, replacement in _BREAKS:
            parts[index] = pattern.sub(replacement, parts[index])
    return "".join(parts)


def trial(policy: Policy) -> Message:
    lines = ["This is a trial from actlatch check --alerts. Nothing needs a decision."]
    if (console := _console(policy)) is not None:
        lines.append(f"Alerts will lead to {console}/")
    return Message("actlatch: a trial alert", "\n".join(lines))


def compose(setting: Setting, waiting: Sequence[Waiting], tx: Transaction) -> Message:
    """One message for all of `waiting`. The link comes early, in case a service cuts the end."""
    news = [each for each in waiting if each.told_at is None]
    first = [*news, *(each for each in waiting if each.told_at is not None)][:_MOST_LISTED]
    listed = [found for each in first if (found := actions.load(tx, setting.space, each.id))]
    title = f"actlatch{'' if news else ' reminder'}: {_counts(waiting)}"
    if len(waiting) == 1:
        return Message(title, "\n".join(_fitting(_about_one(setting, listed[0], tx))))
    lines = [f"{len(waiting):,} actions need a person."]
    if 0 < len(news) < len(waiting):
        lines[0] += f" New since the last alert: {len(news):,}."
    if (console := _console(setting.policy)) is not None:
        lines.append(f"{console}/")
    else:
        lines += (_listing(setting, state) for state in sorted({each.state for each in waiting}))
    lines.append(_by_operation(waiting))
    heading = len(lines)
    for action in listed:
        facts = [f"{action.state}: {_value(action.id)} to {_value(action.target)}"]
        lines.append(f"- {', '.join(facts + _fields(setting, action, tx))}")
    lines = _fitting(lines, heading)
    if more := len(waiting) - (len(lines) - heading):
        lines.append(f"Not listed here: {more:,}.")
    return Message(title, "\n".join(lines))


def _about_one(setting: Setting, action: StoredAction, tx: Transaction) -> list[str]:
    is_held = action.state is State.HELD
    need = "is held, and needs an approval" if is_held else "is unknown: it may have been sent"
    lines = [
        f"The action {_value(action.id)} {need}.",
        _where_to_decide(setting, action),
        f"Operation: {inert(action.operation)}",
        f"Target: {_value(action.target)}",
    ]
    if is_held and action.expires_at is not None:
        lines.append(f"Expires: {moment(utc(action.expires_at))}")
    if not is_held and action.reason is not None:
        lines.append(f"Reason: {inert(action.reason)}")
    return lines + [f"- {field}" for field in _fields(setting, action, tx)]


def _where_to_decide(setting: Setting, action: StoredAction) -> str:
    if (console := _console(setting.policy)) is not None:
        # Chat programs leave punctuation at the end out of a link.
        id = re.sub(r"[._~-]$", lambda end: f"%{ord(end[0]):X}", quote(action.id, safe=""))
        return f"{console}/action?id={id}"
    # A command with a changed id would name another action.
    if inert(action.id, None) != action.id:
        return _listing(setting, action.state)
    return f"To see it, run: {messages.command(setting, 'show', action.id)}"


def _listing(setting: Setting, state: str) -> str:
    command = messages.command(setting, "list", options=f"--state {state}")
    return f"To see what is {state}, run: {command}"


def _console(policy: Policy) -> str | None:
    console = internals(policy).alerts.console
    return console and console.rstrip("/")


def _counts(waiting: Sequence[Waiting]) -> str:
    counts = sorted(Counter(each.state for each in waiting).items())
    return " and ".join(f"{n:,} {state} action{'s' * (n != 1)}" for state, n in counts)


def _by_operation(waiting: Sequence[Waiting]) -> str:
    counts = Counter(each.operation for each in waiting)
    most = [f"{inert(name, 60)} {n:,}" for name, n in counts.most_common(_MOST_OPERATIONS)]
    return f"By operation: {', '.join(most)}{', and others' * (len(counts) > len(most))}."


def _fitting(lines: list[str], at_least: int = 2) -> list[str]:
    while len(lines) > at_least and sum(len(line) + 1 for line in lines) > _MOST_CHARS:
        lines = lines[:-1]
    return lines


def _fields(setting: Setting, action: StoredAction, tx: Transaction) -> list[str]:
    """Only what `show` lists now, whatever it listed when the action ran."""
    operation = setting.policy.operations.get(action.operation)
    if operation is None or not operation.show:
        return []
    values = _known_values(action, tx)
    picked = ((name, pick(values, name)) for name in operation.show)
    return [f"{printable(name)}: {_value(value)}" for name, value in picked if value is not MISSING]


def _known_values(action: StoredAction, tx: Transaction) -> Mapping[str, Any]:
    payload = actions.held_payload(tx, action)[0]
    if payload is None and (found := kept.load(tx, action)):
        payload = found.payload
    return alerts.shown_in_ledger(tx, action) if payload is None else dict(json.loads(payload))


def _value(value: object) -> str:
    """As JSON, whose quotes show where someone's text ends."""
    if isinstance(value, str):
        return '"' + inert(value).replace('"', "'") + '"'
    return inert(json.dumps(value, ensure_ascii=False))
