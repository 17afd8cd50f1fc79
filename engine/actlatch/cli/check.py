"""The command `check`. It prints no alert URL, and of the options only a browser's rules."""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING

import attrs
import click

from actlatch.adapters import registry
from actlatch.admin.admin import Admin
from actlatch.admin.alerts.delivery import NEEDS_EXTRA
from actlatch.admin.alerts.trial import clear_failures, send_trial
from actlatch.cli import exits, options, output
from actlatch.cli.options import Shared
from actlatch.cli.output import Styled, say
from actlatch.explore.comparison.changes import Change, compare
from actlatch.explore.comparison.past_runs import PastRuns, count_past_runs
from actlatch.model.errors import NoStore, PolicyError, StoreError
from actlatch.model.states import Mode
from actlatch.model.store_address import is_url, store_name
from actlatch.model.text import duration
from actlatch.policy.keys import summarise
from actlatch.policy.operation import Operation
from actlatch.policy.policy import Policy, choose_mode, internals, store_path
from actlatch.policy.variables import VARIABLE

if TYPE_CHECKING:
    from actlatch.explore.comparison.witnesses import Witness

_MEANINGS = {
    Mode.READ_ONLY: "every action is denied",
    Mode.DRY_RUN: "actions are previewed, and nothing is sent",
    Mode.MOCK: "actions go to a stand-in, and nothing real is sent",
    Mode.LIVE: "actions are really sent",
}
_DIRECTIONS = {"wider": "bold red", "narrower": "green", "neutral": "dim"}
# From https://sqlite.org/wal.html#walresetbug: the first release with the fix, and its backports.
_WAL_RESET_FIXED = (3, 51, 3)
_WAL_RESET_BACKPORTS = ((3, 44, 6), (3, 50, 7))


@options.command("check", mode="Check for this mode. Default: the policy's.")
@click.option("--against", metavar="OLD", help="Compare with this policy, and exit 1 if wider.")
@click.option("--alerts", is_flag=True, help="Send a trial alert, and exit 1 if it fails.")
def check_command(shared: Shared, against: str | None, alerts: bool) -> int | None:
    """Summarise the policy and warn of traps in it, or compare it with an older one."""
    if alerts:
        if against is not None or shared.mode is not None:
            raise click.UsageError("--alerts really sends a trial. Drop --against and --mode.")
        return _try_alerts(shared)
    if against is None:
        _describe(shared)
        return None
    if shared.mode is not None:
        raise click.UsageError("--against compares two files as written. Drop --mode.")
    return _compare(shared, against)


def _compare(shared: Shared, against: str) -> int:
    # It brings in the whole engine, which a plain `check` does not need.
    from actlatch.explore.comparison.witnesses import find_witnesses

    new, old = shared.load_policy(), Policy.load(against)
    changes = sorted(compare(old, new), key=lambda change: [*_DIRECTIONS].index(change.direction))
    wider = [change for change in changes if change.direction == "wider"]
    past = None
    if shared.store is not None:
        with Admin.open(old, store=shared.store, upgrade=False) as admin:
            past = count_past_runs(old, new, admin.past_runs())
    witnesses = find_witnesses(old, new, wider)
    if shared.json:
        for change in changes:
            output.emit(_change_fields(change, witnesses.get(change)))
        if past is not None:
            output.emit({"past_runs": past})
    else:
        rows = (row for change in changes for row in _change_rows(change, witnesses.get(change)))
        if output.table(None, rows):
            say()
        if past is not None:
            say(_past_words(past))
        verdict = "is not wider than" if changes else "allows the same as"
        tail = f", in {output.counted(len(wider), 'way')}." if wider else "."
        say(f"{shared.policy_file} {'is wider than' if wider else verdict} {against}{tail}")
    return exits.NOT_ALL_WELL if wider else exits.OK


def _change_fields(change: Change, found: "Witness | str | None") -> dict[str, object]:
    fields = {name: getattr(change, name) for name in ("operation", "key", "direction", "text")}
    if isinstance(found, str):
        return fields | {"witness": None, "why_no_witness": found}
    return fields if found is None else fields | {"witness": found}


def _change_rows(
    change: Change, found: "Witness | str | None"
) -> Iterator[tuple[output.Part, ...]]:
    direction = Styled(change.direction, _DIRECTIONS[change.direction])
    yield direction, _place(change.operation, change.key), change.text
    if found is not None:
        yield (
            "",
            "",
            f"No witness: {found}." if isinstance(found, str) else f"Witness: {found.text}",
        )


def _past_words(past: PastRuns) -> str:
    return (
        f"Of {output.counted(past.runs, 'past run')}, {past.otherwise:,} would have ended "
        f"otherwise: {past.further:,} would have got further, and {past.less_far:,} less far. "
        f"For {past.cannot_tell:,}, the ledger cannot tell."
    )


def _try_alerts(shared: Shared) -> int:
    policy = shared.load_policy()
    if not internals(policy).alerts.urls:
        raise PolicyError(f"{shared.policy_file} has nobody to alert. Add urls under [alerts].")
    errors = send_trial(policy)
    for name, error in errors.items():
        if shared.json:
            output.emit({"channel": name, "sent": error is None, "error": error})
        else:
            say(f"{name} took the trial." if error is None else f"{name} failed: {error}.")
    if working := [name for name, error in errors.items() if error is None]:
        try:
            clear_failures(policy, shared.store, working)
        except NoStore:
            pass
        except (PolicyError, StoreError) as error:
            output.warn(f"status may still show an earlier failure. {error}")
    return exits.OK if len(working) == len(errors) else exits.NOT_ALL_WELL


def _place(operation: str | None, key: str) -> str:
    if operation is None:
        return key
    return operation if key == "operations" else f"{operation}.{key}"


def _describe(shared: Shared) -> None:
    policy = shared.load_policy()
    mode = choose_mode(policy, shared.mode)
    hook_rules = internals(policy).hook
    hook = {key: value for key, value in attrs.asdict(hook_rules, recurse=False).items() if value}
    warnings, notes = [], []
    if not policy.operations and not hook_rules.allow:
        warnings.append("No operation is listed, so everything is denied.")
    try:
        place = store_path(policy) if shared.store is None else shared.store
        store = store_name(place)
    except PolicyError as error:
        store = None
        warnings.append(str(error))
    for name, operation in policy.operations.items():
        warnings += (f"{name} {trap}." for trap in _traps(operation, mode))
    warnings += [*_approver_traps(policy), *_alert_traps(policy)]
    operators = {name: each.may for name, each in internals(policy).operators.items()}
    alerts = _alerts_summary(policy)
    if "urls" in alerts and mode is not Mode.LIVE:
        notes.append("Alerts are sent only in live mode.")
    if store is not None:
        warnings += _budget_warnings(policy, mode, place)
        notes += [] if is_url(place) else _sqlite_notes()
    operations = {name: _summary(operation) for name, operation in policy.operations.items()}
    if shared.json:
        facts = {"path": str(policy.path), "mode": mode, "owner": policy.owner, "store": store}
        content = {"digest": policy.digest, "operations": operations, "hook": hook}
        people = {"operators": operators, "alerts": alerts}
        output.emit(facts | content | people | {"warnings": warnings, "notes": notes})
        return
    say(f"{shared.policy_file} is a valid policy, with the digest {policy.digest}.")
    say("Mode: ", Styled(mode, "bold"), f" ({_MEANINGS[mode]})")
    if store is not None:
        say(
            "Store: ",
            store,
            "" if is_url(store) or os.path.lexists(store) else " (not created yet)",
        )
    if policy.owner:
        say("Owner: ", policy.owner)
    rights = {name: may or "nothing" for name, may in operators.items()}
    tables: dict[str, Mapping[str, object]] = {
        "[hook]": hook,
        "[operators]": rights,
        "[alerts]": alerts,
    }
    for name, summary in [*operations.items(), *(each for each in tables.items() if each[1])]:
        say()
        say(Styled(name, "bold"))
        shown = {k: v for k, v in summary.items() if v is not None and v is not False and v != ()}
        output.table(None, ([key, _words(value)] for key, value in shown.items()), "  ")
    if warnings or notes:
        say()
    for warning in warnings:
        say(Styled("Warning: ", "yellow"), warning)
    for note in notes:
        say(Styled("Note: ", "dim"), note)


def _budget_warnings(policy: Policy, mode: Mode, place: str | os.PathLike[str]) -> list[str]:
    """The store is opened only for a budget, and is neither created nor upgraded."""
    has_budget = any(
        limit.sum for operation in policy.operations.values() for limit in operation.limits
    )
    if not has_budget or not (is_url(place) or os.path.lexists(place)):
        return []
    try:
        with Admin.open(policy, store=place, mode=mode, upgrade=False) as admin:
            found = admin.unknown_spending()
    except NoStore:
        return []
    except StoreError as error:
        return [f"The budgets were not compared with what was spent. {error}"]
    return [
        f"{name} has {output.counted(count, 'submission')} in the last {duration(limit.per)} whose "
        f"{limit.sum} is not known. The budget of {limit} leaves that spending out."
        for name, limit, count in found
    ]


def _sqlite_notes() -> list[str]:
    version = sqlite3.sqlite_version_info
    backported = any(version[:2] == fix[:2] and version >= fix for fix in _WAL_RESET_BACKPORTS)
    if version >= _WAL_RESET_FIXED or backported:
        return []
    return [
        f"This Python uses SQLite {'.'.join(map(str, version))}. Unless its vendor has patched it, "
        "it has the WAL-reset bug, which in rare cases damages a store that several processes "
        "write at once. SQLite 3.51.3 and later have the fix, as do 3.50.7 and 3.44.6."
    ]


def _alerts_summary(policy: Policy) -> dict[str, object]:
    alerts = internals(policy).alerts
    summary: dict[str, object] = {"console": alerts.console} if alerts.console else {}
    if alerts.urls:
        summary |= {"urls": (*alerts.names.values(),), "remind": duration(alerts.remind)}
    return summary


def _alert_traps(policy: Policy) -> Iterator[str]:
    alerts = internals(policy).alerts
    for url, name in alerts.names.items():
        for variable in dict.fromkeys(VARIABLE.findall(url)):
            if not os.environ.get(variable):
                yield f"{name} needs the environment variable {variable}, and it is not set."
        if "://" not in url and not VARIABLE.search(url):
            yield f"{name} is no URL. To read it from the environment, write ${{NAME}}."
    if alerts.urls and alerts.console is None:
        yield "alerts.console is not set, so an alert has a command in place of a link."
    if alerts.urls and find_spec("apprise") is None:
        yield f"No alert can be sent: {NEEDS_EXTRA}"


def _approver_traps(policy: Policy) -> Iterator[str]:
    operators = internals(policy).operators
    able = {name for name, operator in operators.items() if "approve" in operator.rights}
    for name, operation in policy.operations.items():
        approvers = operation.approval.approvers if operation.approval and operators else ()
        if unable := [each for each in approvers if each not in able]:
            yield (
                f"{name} has approvers who cannot approve in the console: {', '.join(unable)}. "
                'Give them may = ["approve"] under [operators].'
            )


def _summary(operation: Operation) -> dict[str, object]:
    spec = registry.find(operation.adapter)
    can_verify = "verify" in operation.options and not spec.is_mock
    return {
        # The kind is listed first.
        "kind": operation.kind,
        **summarise(operation),
        **({"verify": True} if can_verify else {}),
        **spec.summary(operation),
    }


def _words(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(value)
    return "yes" if value is True else str(value)


def _traps(operation: Operation, mode: Mode) -> Iterator[str]:
    if not operation.targets:
        yield "lists no targets, so every request is denied"
    yield from registry.find(operation.adapter).warnings(operation, mode)
