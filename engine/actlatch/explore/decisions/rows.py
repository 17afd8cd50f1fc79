"""Which rows an operation's decision table has: both sides of each of its rules."""

from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import attrs

from actlatch.explore.decisions.limits import limit_rows
from actlatch.explore.decisions.sheet import Decision, Sheet, tick
from actlatch.explore.local_time import is_open
from actlatch.explore.samples.boundaries import boundary_requests
from actlatch.explore.scenario import (
    REQUESTER,
    Operate,
    Pause,
    Reconcile,
    Reply,
    Send,
    Verify,
)
from actlatch.explore.script import NoExample, Script, to_hold, votes
from actlatch.explore.wording import code, counted, span
from actlatch.model.request import Request
from actlatch.model.states import State
from actlatch.run.tries import LONGEST_WAIT_S

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
# The engine waits in quarters of a second, so even a virtual wait takes time.
_LONGEST_TRIES_S = 4 * 3600
_MOST_SAMPLES = 20


def decisions(script: Script, sample: Request) -> list[Decision]:
    sheet = Sheet(script, sample)
    parts = [_boundaries, _given, limit_rows, _approvals, _hours, _requirements, _calls]
    if sheet.operation.kind == "action":
        parts += [_unknowns, _resends, _absences, _kept_payloads]
    for part in parts:
        try:
            part(sheet)
        except NoExample as error:
            sheet.skip("requires", "a further request", code(error))
    # One rule's rows stand together, whichever part made them.
    order = list(dict.fromkeys(row.rule for row in sheet.rows))
    places = {rule: place for place, rule in enumerate(order)}
    return sorted(sheet.rows, key=lambda row: places[row.rule])


def _boundaries(sheet: Sheet) -> None:
    for rule, words, request in boundary_requests(sheet.sampler, sheet.sample):
        sheet.add(rule, words, Send(sheet.start(request)))


def _given(sheet: Sheet) -> None:
    own = [each for each in sheet.script.given if each.operation == sheet.sample.operation]
    for number, request in enumerate(own[:_MOST_SAMPLES], 1):
        case = f"sample {number}, to {code(request.target)}"
        sheet.add("your samples", case, Send(sheet.start(request)))


def _approvals(sheet: Sheet) -> None:
    script, approval = sheet.script, sheet.operation.approval
    like = to_hold(sheet.sampler, sheet.sample)
    if approval is None or like is None:
        return
    names = ", ".join(map(code, approval.approvers))
    rule = f"approved by {approval.count}" + (f" of {names}" if names else "")

    def hold() -> Request:
        request = sheet.start(like, approval.expires)
        script.do(Send(request))
        return request

    request = hold()
    *early, last = votes(request.id, approval)
    for vote in early * 2:
        script.do(vote)
    case = f"held, with {counted(len(early), 'approval')}" + ", each given twice" * bool(early)
    sheet.add(rule, case, Send(request), State.HELD)
    if approval.approvers:
        script.do(attrs.evolve(last, by="a stranger"))
        sheet.add(rule, "then approved by someone else", Send(request), State.HELD)
    script.do(last if approval.approvers else attrs.evolve(last, by=REQUESTER))
    who = code(last.by) if approval.approvers else "whoever asked for it"
    sheet.add(rule, f"then approved by {who}", Send(request))
    script.do(Operate(hold().id, "reject"))
    # A rejection is of one call, so a repeatable request asks anew.
    again = State.HELD if sheet.operation.repeatable else State.FAILED
    sheet.add(rule, "held, and rejected", Send(request), again)

    rule, sides = f"expires {span(approval.expires)}", _sides(approval.expires)
    for wait_s, expected in zip(sides, (State.RELEASED, None), strict=True):
        request = hold()
        script.wait_until(sheet.sandbox.now + wait_s)
        for vote in votes(request.id, approval):
            script.do(vote)
        sheet.add(
            rule, f"approved {span(wait_s)} after the hold", Send(request), _held(sheet, expected)
        )
    for wait_s in sides:
        request = hold()
        for vote in votes(request.id, approval):
            script.do(vote)
        script.wait_until(sheet.sandbox.now + wait_s)
        sheet.add(rule, f"run {span(wait_s)} after its approval", Send(request))


def _held(sheet: Sheet, in_time: State | None) -> State | None:
    if not is_open(sheet.operation.hours, sheet.sandbox.now):
        return None
    return State.CONFIRMED if in_time else State.HELD


def _sides(span_s: float) -> tuple[float, float]:
    return span_s - tick(span_s), span_s


def _hours(sheet: Sheet) -> None:
    hours, script = sheet.operation.hours, sheet.script
    if hours is None:
        return
    opens, length = hours.spans[0]
    edges = [opens * 60 - 1, opens * 60, (opens + length) * 60 - 1, (opens + length) * 60]
    days = [(day * 1440 + opens % 1440) * 60 for day in range(7)]
    # In half a year, a zone that has daylight saving is on its other time.
    cases = [(0, second) for second in dict.fromkeys(edges + days)] + [(26, s) for s in edges[:2]]
    for weeks, second in cases:
        script.begin()
        script.send_required(request := script.fresh(sheet.sample))
        today = datetime.fromtimestamp(sheet.sandbox.now, zone := ZoneInfo(hours.zone)).date()
        monday = today + timedelta(days=14 - today.weekday(), weeks=weeks)
        local = datetime.combine(monday, time(), zone) + timedelta(seconds=second)
        script.wait_until(local.timestamp())
        case = f"on {_DAYS[local.weekday()]} at {local:%H:%M:%S}" + ", half a year later" * bool(
            weeks
        )
        sheet.add(f"hours {code(hours)}", case, Send(request))


def _requirements(sheet: Sheet) -> None:
    script = sheet.script
    for index, step in enumerate(sheet.operation.requires):
        for reply, words in (
            (None, "not sent"),
            (Reply.LOSES_REPLY, "unknown"),
            (Reply.CONFIRMS, "confirmed"),
        ):
            script.begin()
            script.send_required(request := script.fresh(sheet.sample), but=index)
            earlier = script.required(request, index)
            if reply is not Reply.CONFIRMS and sheet.sandbox.standing(earlier.id).state:
                sheet.skip(
                    f"requires {code(step)}",
                    f"with that step {words}",
                    "another step requires it too",
                )
                continue
            if reply is not None:
                script.send_required(earlier)
                script.approve_if_needed(script.make_room(earlier))
                script.do(Send(earlier, reply))
            script.wait_for_hours(request)
            sheet.add(f"requires {code(step)}", f"with that step {words}", Send(request))


def _ready(sheet: Sheet, again_after_s: float = 0.0) -> Request:
    """A request whose next send enters the adapter."""
    request = sheet.start(again_after_s=again_after_s)
    sheet.script.approve_if_needed(request)
    return request


def _calls(sheet: Sheet) -> None:
    operation, script = sheet.operation, sheet.script
    is_read = operation.kind == "read"
    script.do(Send(request := _ready(sheet)))
    # A repeatable call meets the approval and the limits again.
    again = None if operation.repeatable else State.CONFIRMED
    sheet.add("repeats", "the same id a second time", Send(request), again)
    request = _ready(sheet)
    script.do(Pause(True))
    sheet.add("pause", "while paused", Send(request), State.DENIED)

    rule = f"timeout {span(operation.timeout)}"
    lost = State.UNKNOWN if operation.kind == "action" else State.FAILED
    for takes_s, expected in (
        (operation.timeout, State.CONFIRMED),
        (operation.timeout + tick(operation.timeout), lost),
    ):
        # Another try may follow, once the overdue call has ended.
        call = "the first call" if operation.tries > 1 and operation.idempotent_for else "the call"
        case = f"{call} takes {span(takes_s)}"
        sheet.add(rule, case, Send(_ready(sheet), takes_s=takes_s), expected)

    rule = "retry" if operation.retry else "one try"
    if operation.tries > 1:
        rule = f"{operation.tries} tries, backoff {span(operation.backoff)}"
    longest_s = max(operation.backoff, LONGEST_WAIT_S)
    waits_s = sum(
        min(operation.backoff * 2 ** min(n, 60), longest_s) for n in range(operation.tries - 1)
    )
    retries = waits_s <= _LONGEST_TRIES_S
    for reply, case, ending in (
        (Reply.REFUSES, "the destination refuses", State.FAILED),
        (Reply.UNREACHABLE, "the destination cannot be reached", State.FAILED if is_read else None),
        (Reply.LOSES_REPLY, "the reply is lost", lost),
    ):
        send = Send(_ready(sheet), reply, retries=retries)
        sheet.add(rule, case if retries else f"{case}, on the first try", send, ending)


def _unknowns(sheet: Sheet) -> None:
    script, operation = sheet.script, sheet.operation
    rule = f"stop_on_unknown {str(operation.stop_on_unknown).lower()}"
    script.do(Send(_ready(sheet), Reply.LOSES_REPLY))
    script.send_required(request := script.fresh(sheet.sample))
    case = "while another for the target is unknown"
    sheet.add(rule, case, Send(script.make_room(request)))


def _resends(sheet: Sheet) -> None:
    operation, script = sheet.operation, sheet.script
    rule, cases = "no idempotent_for", [(0.0, False)]
    if operation.idempotent_for is not None:
        rule = f"idempotent_for {span(operation.idempotent_for)}"
        # A whole call must fit. At the very edge it depends on how soon the call can start.
        edge_s = operation.idempotent_for - operation.timeout
        cases = [(edge_s - tick(edge_s), sheet.sampler.carries_key), (edge_s + tick(edge_s), False)]
    for wait_s, goes in cases:
        script.do(Send(request := _ready(sheet, wait_s), Reply.LOSES_REPLY))
        script.wait_until(sheet.sandbox.now + wait_s)
        goes_now = goes and is_open(operation.hours, sheet.sandbox.now)
        case = f"an unknown is run again{f' after {span(wait_s)}' if wait_s else ''}"
        sheet.add(rule, case, Send(request), State.CONFIRMED if goes_now else State.UNKNOWN)


def _absences(sheet: Sheet) -> None:
    after_s, script = sheet.operation.absent_after, sheet.script
    if after_s is None:
        return
    for wait_s in _sides(after_s):
        script.do(Send(request := _ready(sheet), Reply.LOSES_REQUEST))
        script.wait_until(sheet.sandbox.now + wait_s)
        is_absent = wait_s == after_s and sheet.sampler.carries_key
        case = f"verify finds nothing after {span(wait_s)}"
        expected = State.RELEASED if is_absent else State.UNKNOWN
        sheet.add(f"absent_after {span(after_s)}", case, Verify(request.id), expected)


def _kept_payloads(sheet: Sheet) -> None:
    operation, script = sheet.operation, sheet.script
    keep_s = operation.keep_payload
    if keep_s is None:
        return
    for wait_s in _sides(keep_s):
        script.do(Send(request := _ready(sheet, keep_s), Reply.UNREACHABLE))
        script.wait_until(sheet.sandbox.now + wait_s)
        expected = State.CONFIRMED if wait_s < keep_s else State.RELEASED
        # An approval also keeps the payload, for a time of its own.
        is_plain = is_open(operation.hours, sheet.sandbox.now) and not sheet.sampler.needs_approval(
            request
        )
        case = f"not sent, and reconcile runs {span(wait_s)} later"
        sheet.add(
            f"keep_payload {span(keep_s)}",
            case,
            Reconcile(request.id),
            expected if is_plain else None,
        )
