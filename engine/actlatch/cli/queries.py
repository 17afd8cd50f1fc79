"""The commands that look at a store: status, list, show and ledger."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from itertools import starmap
from operator import attrgetter
from typing import Any

import attrs
import click

from actlatch.admin.admin import Admin
from actlatch.admin.browsing import Browsing
from actlatch.admin.standing import may_have_arrived
from actlatch.cli import exits, options, output
from actlatch.cli.options import Shared
from actlatch.cli.output import Part, Styled, say
from actlatch.lifecycle.votes import Hold
from actlatch.model.records import REMARKS, Action, LedgerRow, Pause, Status, Transition
from actlatch.model.states import IN_FLIGHT, Mode, Reason, State
from actlatch.model.text import moment

_ONLY_IN_SHOW = ("result", "payload", "history", "evidence")
_CSV_COLUMNS = (
    "id",
    "state",
    "operation",
    "target",
    "reason",
    "code",
    "key",
    "mark",
    "submissions",
    "created_at",
    "updated_at",
)


@options.command("status")
@click.option("--check", is_flag=True, help="Exit 1 if something needs a person.")
def status_command(shared: Shared, check: bool) -> int:
    """Show the mode, the pauses and the counts by state."""
    with shared.admin(urgent=True) as admin:
        status, unsent = admin.status(), _released_with_no_payload(admin)
        # Without a policy, nothing says which mode a run would have.
        mode = status.mode if admin.policy.path else shared.mode
        if shared.json:
            output.emit(attrs.asdict(status, recurse=False) | {"mode": mode})
        else:
            _say_status(admin, status, mode)
            if unsent:
                listing = options.offer(admin, "list", f"--reason {Reason.VERIFIED_ABSENT}")
                say(
                    f"Found not sent, with no payload to send: {unsent:,}. Make each request "
                    f"again. To see them, run: {listing}"
                )
        if admin.policy.path and (other := admin.runs_under_other_policy()):
            output.warn(
                f"{output.counted(other[0], 'recent run')} used another policy than "
                f"{shared.policy_file} now holds, the last at {moment(other[1])}. "
                "A running program keeps its policy until it is restarted."
            )
    needs = [f"{status.counts[s]:,} {s}" for s in (State.UNKNOWN, State.HELD) if s in status.counts]
    needs += [f"{unsent:,} found not sent"] * bool(unsent)
    needs += ["a pause"] * bool(status.pauses)
    needs += ["failing alerts"] * bool(status.alert_failures)
    if check and needs:
        say(f"Needs a person: {', '.join(needs)}.", err=True)
        return exits.NOT_ALL_WELL
    return exits.OK


def _released_with_no_payload(admin: Admin) -> int:
    """Their callers last heard `unknown`, and so will not come back by themselves."""
    absent = admin.each_action(state=State.RELEASED, reason=Reason.VERIFIED_ABSENT)
    return sum(action.kept_until is None for action in absent)


def _say_status(admin: Admin, status: Status, mode: str | None) -> None:
    say("Mode: ", mode or "not known without a policy")
    say("Store: ", status.store)
    for pause in status.pauses:
        say_pause(pause)
    if status.pauses:
        say("To go on, run: ", options.offer(admin, "resume"))
    for failure in status.alert_failures:
        say(Styled("Alerts: ", "bold yellow"), failure)
    if status.alert_failures:
        say("To send a trial, run: ", options.offer(admin, "check", "--alerts"))
    say(f"{output.counted(sum(status.counts.values()), f'{space(admin)} action')}.")
    counts = ((s, status.counts[s]) for s in State if s in status.counts)
    output.table(None, ([output.state(s), f"{n:,}"] for s, n in counts), "  ")
    if status.approved:
        listing = options.offer(admin, "list", "--reason approved")
        say(f"Approved and not yet sent: {status.approved:,}. To see them, run: {listing}")
    if status.kept:
        sending = options.offer(admin, "reconcile", "--send")
        say(f"Waiting with a kept payload: {status.kept:,}. To send them, run: {sending}")
    say_in_flight(admin, status.counts)
    if State.UNKNOWN in status.counts:
        say("To see what is in doubt, run: ", options.offer(admin, "list", "--state unknown"))


@options.command("list")
@options.filters
@click.option("--csv", is_flag=True, help="Print CSV for a spreadsheet, with each action's key.")
def list_command(shared: Shared, csv: bool, **filters: Any) -> None:
    """List stored actions, oldest first."""
    if csv and shared.json:
        raise click.UsageError("Give either --csv or --json.")
    state, for_a_program = filters["state"], csv or shared.json
    with shared.admin() as admin:
        actions = admin.each_action(**filters)
        if csv:
            count = _print_csv(actions)
        elif state == State.HELD:
            count = _print_held(shared, admin, actions)
        else:
            count = print_actions(shared, actions)
        if not count:
            if not for_a_program:
                say(f"No {space(admin)} action matches.")
            if state == State.UNKNOWN:
                say_in_flight(admin, admin.status().counts, err=for_a_program)
            if state in (State.DENIED, State.PREVIEWED):
                ledger = options.offer(admin, "ledger")
                say(f"A {state} run stores no action. For those, run: {ledger}", err=True)


def _print_held(shared: Shared, admin: Admin, actions: Iterable[Action]) -> int:
    """With what an approver needs: who asked, the votes, and the fields that `show` lists."""

    def each_hold() -> Iterator[tuple[Action, Hold, dict[str, Any]]]:
        for listed in actions:
            action, _, hold = admin.standing(listed.id)
            if hold is not None and action.state is State.HELD:
                operation = admin.policy.operations.get(action.operation)
                yield action, hold, operation.shown(action.payload or {}) if operation else {}

    def cells(action: Action, hold: Hold, shown: dict[str, Any]) -> list[Part]:
        names: list[Part] = [action.id, output.state(action.state), action.operation, action.target]
        people = [", ".join(hold.requesters), f"{len(hold.votes)} of {hold.needed}"]
        fields = ", ".join(f"{name}={output.as_json(value)}" for name, value in shown.items())
        return [*names, moment(action.updated_at), _why(action), *people, fields]

    if not shared.json:
        header = ("id", "state", "operation", "target", "updated", "reason", "asked by", "votes")
        return output.table((*header, "shown"), starmap(cells, each_hold()))
    count = 0
    for action, hold, shown in each_hold():
        people = {"requesters": hold.requesters, "votes": hold.votes, "needed": hold.needed}
        output.emit({**listed_fields(action), **people, "shown": shown})
        count += 1
    return count


def _print_csv(actions: Iterable[Action]) -> int:
    output.csv_row(_CSV_COLUMNS)
    count = 0
    for cells in map(attrgetter(*_CSV_COLUMNS), actions):
        output.csv_row(cells)
        count += 1
    return count


@options.command("show")
@click.argument("id")
def show_command(shared: Shared, id: str) -> None:
    """Show one action with its key, result and history."""
    with shared.admin() as admin:
        action, _, hold = admin.standing(admin.copied_id(id))
        action = Browsing.of(admin).explained(action)
    if shared.json:
        output.emit(action)
        return
    facts: dict[str, Part | None] = {
        "id": action.id,
        "state": output.state(action.state),
        "reason": _why(action),
        "operation": action.operation,
        "target": action.target,
        "mode": action.mode,
        "key": action.key,
        "last mark": action.mark,
        "submissions": str(action.submissions),
        "expires": moment(action.expires_at) if action.expires_at else None,
        "asked by": ", ".join(hold.requesters) if hold else None,
        "votes": hold.progress() if hold else None,
        "result": output.as_json(action.result) if action.result_kept else None,
        "payload": None if action.payload is None else output.as_json(action.payload),
        "also covers": hold.covers if hold else None,
        "kept until": moment(action.kept_until) if action.kept_until else None,
    }
    output.table(None, ([Styled(name, "bold"), fact] for name, fact in facts.items() if fact))
    say()
    output.table(("at", "trigger", "state", "reason", "by", "note"), map(_step, action.history))
    if action.evidence:
        say()
        rows = ([moment(e.at), e.kind, e.by, e.note] for e in action.evidence)
        output.table(("at", "evidence", "by", "note"), rows)
    say()
    if may_have_arrived(action):
        say(Styled("An earlier attempt may have arrived: ", "bold yellow"), "it was given up.")
    say(action.message)


@options.command("ledger", mode="mock for mock runs; those of all other modes otherwise.")
@click.option("--id", metavar="ID", help="Only the runs of this id.")
@options.since
def ledger_command(shared: Shared, id: str | None, since: datetime | timedelta | None) -> None:
    """List every run, denials and replays included."""
    with shared.admin() as admin:
        rows = admin.each_ledger_row(id=id and admin.copied_id(id), since=since)
        if shared.json:
            for row in rows:
                output.emit(row)
            return
        header = ("started", "id", "operation", "target", "mode", "state", "effects", "reason")
        if not output.table((*header, "by"), map(_ledger_cells, rows)):
            say("No run matches.")


def space(admin: Admin) -> str:
    return "mock" if admin.mode == Mode.MOCK else "live"


def listed_fields(action: Action) -> dict[str, object]:
    fields = attrs.asdict(action, recurse=False)
    return {name: value for name, value in fields.items() if name not in _ONLY_IN_SHOW}


def emit_action(action: Action) -> None:
    output.emit(listed_fields(action))


def print_actions(shared: Shared, actions: Iterable[Action]) -> int:
    """Print a line for each, and return how many."""
    if not shared.json:
        return output.table(
            ("id", "state", "operation", "target", "updated", "reason"),
            (
                [a.id, output.state(a.state), a.operation, a.target, moment(a.updated_at), _why(a)]
                for a in actions
            ),
        )
    count = 0
    for action in actions:
        emit_action(action)
        count += 1
    return count


def say_in_flight(admin: Admin, counts: Mapping[State, int], *, err: bool = False) -> None:
    """After a crash, these are the doubts to come, which no list of unknowns has yet."""
    for state in State:
        if state in IN_FLIGHT and counts.get(state):
            fate = State.UNKNOWN if state is State.SUBMITTED else State.RELEASED
            say(
                f"Still in flight: {output.counted(counts[state], f'{state} action')}. One whose "
                f"run was killed becomes {fate} when its lease ends. To see them, run: ",
                options.offer(admin, "list", f"--state {state}"),
                err=err,
            )


def say_pause(pause: Pause) -> None:
    say(
        Styled("Paused: ", "bold yellow"),
        f"{pause.operation or 'everything'}, by {pause.by} at {moment(pause.at)}",
        f": {pause.reason}" if pause.reason else "",
    )


def _why(record: Action | LedgerRow) -> str:
    return " ".join(filter(None, (record.reason, record.code and f"({record.code})")))


def _step(step: Transition) -> list[Part]:
    state = "" if step.trigger in REMARKS else output.state(step.state)
    return [moment(step.at), step.trigger, state, step.reason or "", step.by or "", step.note or ""]


def _ledger_cells(row: LedgerRow) -> list[Part]:
    remarks = (_why(row), "replayed" * row.replayed, "not ended" * (row.ended_at is None))
    names = [moment(row.started_at), row.id, row.operation, row.target, row.mode]
    why = ", ".join(filter(None, remarks))
    return [*names, output.state(row.state), row.side_effects, why, row.by or ""]
