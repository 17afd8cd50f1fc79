"""What a change of policy opens and closes.

`narrower` and `neutral` both claim that no request can do more than before. A change for which that
cannot be shown is `wider`. A number or a switch is judged by its declaration (policy/keys.py), and
a list or a table by a function here. A key with neither is always `wider`.
"""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, Literal

import attrs

from actlatch.adapters import registry
from actlatch.explore.comparison import globs, schemas
from actlatch.model.payload import canonical
from actlatch.model.states import Mode
from actlatch.model.text import duration, printable
from actlatch.policy.keys import Key, declared
from actlatch.policy.operation import Approval, Limit, Operation
from actlatch.policy.policy import Policy, internals

Direction = Literal["wider", "narrower", "neutral"]
_Found = Iterator[tuple[Direction, str]]
# Where a key can have several wider rows, each names its part.
_Parts = Iterator[tuple[Direction, str] | tuple[Direction, str, str | Limit]]


@attrs.frozen(kw_only=True)
class Change:
    """One difference. `text` is a sentence, and quotes no option, store or alert URL.

    `part` tells the wider rows of one key apart: a key of `approval`, or the limit that was lost.
    """

    operation: str | None
    key: str
    direction: Direction
    text: str
    part: str | Limit | None = None


def compare(old: Policy, new: Policy) -> list[Change]:
    """The differences, top-level keys first. Both policies are taken to lie in one folder."""
    changes = list(_by_key(None, old, new, _POLICY_COMPARERS, {"digest", "path", "operations"}))
    for name in {**new.operations, **old.operations}:
        before, after = old.operations.get(name), new.operations.get(name)
        if before and after:
            changes += _by_key(name, before, after, _OPERATION_COMPARERS, ())
        elif after:
            reach = ", ".join(after.targets) or "no target yet"
            kind = {"read": "read, which runs in every mode,", "repeatable": "repeatable call"}.get(
                after.kind, "action"
            )
            changes.append(_change(name, "operations", "wider", f"This {kind} is new: {reach}."))
        else:
            changes.append(_change(name, "operations", "narrower", "It is gone, and so denied."))
    return changes


def _change(
    operation: str | None,
    key: str,
    direction: Direction,
    text: str,
    part: str | Limit | None = None,
) -> Change:
    text = printable(text)
    return Change(operation=operation, key=key, direction=direction, text=text, part=part)


def _by_key(
    operation: str | None,
    old: Any,
    new: Any,
    comparers: Mapping[str, Callable[[Any, Any], _Parts]],
    ignored: Collection[str],
) -> Iterator[Change]:
    for key in _differing(old, new, ignored):
        if key in comparers:
            found = comparers[key](old, new)
        else:
            declaration = declared(new.__class__).get(key, Key(name=key))
            found = _as_declared(declaration, getattr(old, key, None), getattr(new, key, None))
        yield from (_change(operation, key, *each) for each in found)


def _differing(old: Any, new: Any, ignored: Collection[str]) -> list[str]:
    return [
        field.name.lstrip("_")
        for field in attrs.fields(type(new))
        if field.name.lstrip("_") not in (*ignored, "folder")
        and _form(getattr(old, field.name)) != _form(getattr(new, field.name))
    ]


def _form(value: object) -> bytes:
    """A value as bytes to compare. `==` takes true for 1, and skips fields with `eq=False`."""

    def plain(item: Any) -> object:
        if not attrs.has(type(item)):
            return repr(item)
        return attrs.asdict(item, recurse=False, filter=lambda a, _: a.name.lstrip("_") != "folder")

    return canonical(json.loads(json.dumps(value, default=plain)))


def _unjudged(key: str) -> _Found:
    yield "wider", f"{key} changed, in a way that cannot be shown to be narrower."


def _as_declared(key: Key, before: Any, after: Any) -> _Found:
    """A change of a number, a duration or a switch."""
    if key.wider is None:
        yield from _unjudged(key.name)
        return
    if after is None:
        narrower = key.removing_is == "narrower"
    elif before is None:
        narrower = key.removing_is == "wider"
    else:
        narrower = after < before if key.wider == "higher" else after > before
    text = f"{key.subject or key.name} goes from {key.words(before)} to {key.words(after)}."
    yield _wider_if(not narrower), (key.turned_on if after else key.turned_off) or text


def _wider_if(opened: bool) -> Direction:
    return "wider" if opened else "narrower"


def _mode(old: Policy, new: Policy) -> _Found:
    order = list(Mode)
    stronger = order.index(new.mode) > order.index(old.mode)
    sends = ", so actions are really sent" * (new.mode is Mode.LIVE)
    yield _wider_if(stronger), f"The mode goes from {old.mode} to {new.mode}{sends}."
    reads = [
        name
        for name, operation in new.operations.items()
        if operation.kind == "read" and not registry.find(operation.adapter).is_mock
    ]
    if old.mode is Mode.MOCK and reads and not stronger:
        yield "wider", f"Outside mock mode, reads go to the real source: {', '.join(reads)}."


def _store(_old: Policy, _new: Policy) -> _Found:
    yield "wider", "The store is another, which may know nothing of past sends, limits or pauses."


def _owner(old: Policy, new: Policy) -> _Found:
    yield "neutral", f"The owner goes from {old.owner or 'nobody'} to {new.owner or 'nobody'}."


def _adapter(old: Operation, new: Operation) -> _Found:
    before, after = (operation.adapter or "the program's own" for operation in (old, new))
    yield "wider", f"The adapter goes from {before} to {after}, which is another destination."


def _kind(old: Operation, new: Operation) -> _Found:
    if new.kind == "read":
        yield "wider", "It becomes a read, which runs in every mode and can be repeated."
    elif old.kind == "action":
        yield "wider", "It becomes repeatable: each repeat is sent again, also after a lost reply."
    elif old.repeatable:
        yield "narrower", "It becomes an action, which is sent at most once."
    else:
        yield "wider", f"Its kind goes from {old.kind} to {new.kind}, so it may have effects."


def _options(old: Operation, new: Operation) -> _Found:
    if old.adapter != new.adapter:
        # Under the mock adapter even the names are unchecked, so one may hold a secret.
        yield "wider", "The options changed along with the adapter."
        return
    names = sorted(
        name
        for name in {*old.options, *new.options}
        if _form(old.options.get(name)) != _form(new.options.get(name))
    )
    yield from registry.find(new.adapter).changes(old, new, names)


def _both_fold_case(old: Operation, new: Operation) -> bool:
    return all(registry.find(operation.adapter).folds_case for operation in (old, new))


def _targets(old: Operation, new: Operation) -> _Found:
    fold = _both_fold_case(old, new)
    if opened := globs.uncovered(new.targets, old.targets, fold):
        yield "wider", f"It may now reach {', '.join(opened)}."
    if closed := globs.uncovered(old.targets, new.targets, fold):
        yield "narrower", f"It may no longer reach {_some(closed)}."
    if not opened and not closed and set(old.targets) != set(new.targets):
        yield "neutral", "The targets are written differently, and match the same."


def _deny_targets(old: Operation, new: Operation) -> _Found:
    fold = _both_fold_case(old, new)
    before, after = (globs.spellings(operation.deny_targets) for operation in (old, new))
    if lost := globs.uncovered(before, after, fold):
        yield "wider", f"It no longer denies {_some(lost)}."
    if gained := globs.uncovered(after, before, fold):
        yield "narrower", f"It now denies {', '.join(gained)}."
    if not lost and not gained and set(old.deny_targets) != set(new.deny_targets):
        yield "neutral", "The denials are written differently, and match the same."


def _some(lost: list[str]) -> str:
    """Says "all of" a pattern, since another glob may still match a part of it."""
    return ", ".join(f"all of {g}" if globs.is_pattern(g) else g for g in lost)


def _approval(old: Operation, new: Operation) -> _Parts:
    before, after = old.approval, new.approval
    if after is None:
        yield "wider", "It no longer needs an approval.", "over"
        return
    if before is None:
        yield "narrower", f"It now needs an approval, {after.when}."
        return
    if (before.field, before.over) != (after.field, after.over):
        lower = after.field == before.field and (after.over or 0) < (before.over or 0)
        text = f"An approval was needed {before.when}, and is now needed only {after.when}."
        if after.field is None:
            text = f"An approval is always needed, and not only {before.when}."
        elif after.field == before.field:
            span = f"from {before.over} to {after.over}"
            text = f"The {after.field} above which an approval is needed goes {span}."
        yield _wider_if(not lower and after.field is not None), text, "over"
    if after.field is None and before.field not in (None, *new.amount_fields):
        yield (
            "wider",
            f"A missing or bad {before.field} was denied, and can now be approved.",
            "field",
        )
    if before.expires != after.expires:
        spans = f"{duration(after.expires)} in place of {duration(before.expires)}"
        yield _wider_if(after.expires > before.expires), f"An approval lasts {spans}.", "expires"
    yield from ((*each, "approvers") for each in _approvers(before.approvers, after.approvers))
    if before.count != after.count:
        found = _as_declared(declared(Approval)["count"], before.count, after.count)
        yield from ((*each, "count") for each in found)
    for key in _differing(before, after, {"field", "over", "expires", "approvers", "count"}):
        yield from _unjudged(f"approval.{key}")


def _approvers(before: tuple[str, ...], after: tuple[str, ...]) -> _Found:
    if before and not after:
        yield "wider", "Anyone may now approve, even a request of their own."
    elif after and not before:
        yield "narrower", f"Only {', '.join(after)} may now approve."
    else:
        if added := [name for name in after if name not in before]:
            yield "wider", f"{', '.join(added)} may now approve."
        if removed := [name for name in before if name not in after]:
            yield "narrower", f"{', '.join(removed)} may no longer approve."


def _implies(strict: Limit, loose: Limit) -> bool:
    """Whether `strict` denies whenever `loose` does, whatever was sent before.

    So 1 per 1h does not imply 100 per 1d: the store may hold a burst from before the change.
    """
    return (
        strict.ceiling <= loose.ceiling
        and strict.per >= loose.per
        and strict.each in (None, loose.each)
        and not _differing(strict, loose, {"count", "max", "per", "each"})
    )


def lost_limits(old: Collection[Limit], new: Collection[Limit]) -> list[Limit]:
    """Those of `old` that no one limit of `new` covers."""
    return [was for was in old if not any(_implies(now, was) for now in new)]


def _limits(old: Operation, new: Operation) -> _Parts:
    lost = iter(lost_limits(old.limits, new.limits))
    for direction, text in limit_changes(old.limits, new.limits):
        yield (direction, text, next(lost)) if direction == "wider" else (direction, text)


def limit_changes(old: Collection[Limit], new: Collection[Limit]) -> _Found:
    lost, gained = lost_limits(old, new), lost_limits(new, old)
    for was in lost:
        alike = [str(now) for now in new if now.sum == was.sum and now not in old]
        fate = f"gives way to {' and '.join(alike)}" if alike else "is gone"
        yield "wider", f"The limit of {was} {fate}."
    for now in gained:
        alike = [str(was) for was in old if was.sum == now.sum and was not in new]
        instead = f", in place of {' and '.join(alike)}" if alike else ""
        yield "narrower", f"It is now limited to {now}{instead}."
    if not lost and not gained and set(old) != set(new):
        yield "neutral", "The limits are written differently, and allow the same."


def _requires(old: Operation, new: Operation) -> _Found:
    before, after = ({(s.operation, s.pieces): s for s in each.requires} for each in (old, new))
    if lost := [str(step) for form, step in before.items() if form not in after]:
        yield "wider", f"It no longer requires {', '.join(lost)}."
    if gained := [str(step) for form, step in after.items() if form not in before]:
        yield "narrower", f"It now requires {', '.join(gained)}."
    if not lost and not gained:
        yield "neutral", "The required steps are written differently, and are the same."


def _hours(old: Operation, new: Operation) -> _Found:
    before, after = old.hours, new.hours
    if after is None:
        yield "wider", f"It may now be sent at any time, and not only {before}."
    elif before is None:
        yield "narrower", f"It may now be sent only {after}."
    elif (before.zone, before.minutes) == (after.zone, after.minutes):
        yield "neutral", "The hours are written differently, and are the same."
    else:
        is_inside = before.zone == after.zone and after.minutes <= before.minutes
        yield _wider_if(not is_inside), f"The hours were {before}, and are now {after}."


def _mock_result(_old: Operation, _new: Operation) -> _Found:
    yield "neutral", "Mock mode returns another result."


def _schema(old: Operation, new: Operation) -> _Found:
    before, after = old.schema or {}, new.schema or {}
    if not schemas.implies(after, before):
        fate = "may accept payloads that it refused" if after else "is gone"
        yield "wider", f"The schema {fate}."
    elif schemas.implies(before, after):
        yield "neutral", "The schema is written differently, and accepts the same."
    else:
        yield "narrower", f"Payloads must fit a {'stricter ' * bool(before)}schema."


def _show(old: Operation, new: Operation) -> _Found:
    if shown := [field for field in new.show if field not in old.show]:
        yield "wider", f"The ledger and any alerts now hold the values of {', '.join(shown)}."
    if hidden := [field for field in old.show if field not in new.show]:
        yield "narrower", f"show no longer lists {', '.join(hidden)}."


def _hook(old: Policy, new: Policy) -> _Found:
    before, after = internals(old).hook, internals(new).hook
    for key, opens in (("allow", True), ("deny", False), ("script_tools", False)):
        was, now = getattr(before, key), getattr(after, key)
        if gained := globs.uncovered(now, was, False):
            yield _wider_if(opens), f"hook.{key} now covers {', '.join(gained)}."
        if lost := globs.uncovered(was, now, False):
            yield _wider_if(not opens), f"hook.{key} no longer covers {_some(lost)}."
        if not gained and not lost and set(was) != set(now):
            yield "neutral", f"hook.{key} is written differently, and matches the same."
    # Only a script tool may be given a helper's name as its filename.
    freed = globs.uncovered(after.script_tools, before.script_tools, False)
    if freed and (kept := [name for name in after.helpers if name in before.helpers]):
        yield "wider", f"{', '.join(freed)} may now be given the filename {', '.join(kept)}."
    if added := [name for name in after.helpers if name not in before.helpers]:
        yield "wider", f"A script tool may now run {', '.join(added)}."
    if removed := [name for name in before.helpers if name not in after.helpers]:
        yield "narrower", f"A script tool may no longer run {', '.join(removed)}."
        yield "wider", f"Other tools may now save a file as {', '.join(removed)}."
    if before.handoff != after.handoff:
        text = f"The hand-off goes from {before.handoff or 'none'} to {after.handoff or 'none'}."
        yield _wider_if(after.handoff is not None), text
    for key in _differing(before, after, {"allow", "deny", "script_tools", "helpers", "handoff"}):
        yield from _unjudged(f"hook.{key}")


def _operators(old: Policy, new: Policy) -> _Found:
    before, after = internals(old).operators, internals(new).operators
    if before and not after:
        yield "wider", "With no operators, serve lets a local one approve, resolve and pause."
    if after and not before:
        yield "narrower", "serve no longer signs a local operator in."
    for name in {**after, **before}:
        was, now = (each[name].rights if name in each else frozenset() for each in (before, after))
        if now - was:
            yield "wider", f"{name} may now {', '.join(sorted(now - was))}."
        if was - now:
            yield "narrower", f"{name} may no longer {', '.join(sorted(was - now))}."
        if name in before and name in after:
            for key in _differing(before[name], after[name], {"may"}):
                yield from _unjudged(f"operators.{name}.{key}")


def _alerts(old: Policy, new: Policy) -> _Found:
    before, after = internals(old).alerts, internals(new).alerts
    for url, name in after.names.items():
        if url not in before.urls:
            yield "wider", f"{name} is new, and will be told ids, targets and what show lists."
    for url, name in before.names.items():
        if url not in after.urls:
            yield "narrower", f"The former {name} is no longer told anything."
    if (before.console or "").rstrip("/") != (after.console or "").rstrip("/"):
        span = f"from {before.console or 'none'} to {after.console or 'none'}"
        yield "wider", f"The address in alerts and sign-in links goes {span}."
    if before.remind != after.remind:
        spans = f"{duration(after.remind)} in place of {duration(before.remind)}"
        yield "neutral", f"A reminder comes after {spans}."
    for key in _differing(before, after, {"urls", "console", "remind"}):
        yield from _unjudged(f"alerts.{key}")


_POLICY_COMPARERS = {
    "mode": _mode,
    "store": _store,
    "owner": _owner,
    "hook": _hook,
    "operators": _operators,
    "alerts": _alerts,
}
_OPERATION_COMPARERS: Mapping[str, Callable[[Operation, Operation], _Parts]] = {
    "adapter": _adapter,
    "kind": _kind,
    "options": _options,
    "targets": _targets,
    "deny_targets": _deny_targets,
    "approval": _approval,
    "limits": _limits,
    "requires": _requires,
    "hours": _hours,
    "mock_result": _mock_result,
    "schema": _schema,
    "show": _show,
}
