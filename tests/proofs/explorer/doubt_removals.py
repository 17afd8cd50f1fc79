"""The engine without one rule of `resend` or `absent`. A rule that is checked twice loses both."""

import math
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import attrs

from actlatch.lifecycle.table import ONLY_CALL, QUIET
from actlatch.model.states import Verdict
from actlatch.run import call_results, claims, doubt, guard_facts, moves
from actlatch.store.rows import StoredAction

from .removals import replaced


def _no_window(_spare_s, *_arguments):
    return math.inf


def _only_the_start_must_fit(spare_s, binding, action, now):
    spare = spare_s(binding, action, now)
    return spare if spare == -1 else spare + binding.timeout_s


def _any_clock_is_believed(spare_s, binding, action, now):
    return spare_s(binding, action, max(now, action.first_sent_at, action.updated_at))


def _restarting_window(at_resend):
    def begin(begin_submission, run, action, tx, **details):
        if bool(action.resends) == at_resend:
            action.first_sent_at = tx.now
        begin_submission(run, action, tx, **details)

    return begin


def _any_route(_same_route, _setting, binding, _action):
    return binding.carries_key


def _as_if_it_carried_the_key(route_of, setting, binding):
    return route_of(setting, attrs.evolve(binding, carries_key=True))


def _no_key_needed(_same_route, setting, binding, action):
    return action.route == claims.route_of(setting, binding)


def _running_is_no_reason(why_not_resend, *arguments):
    reason = why_not_resend(*arguments)
    return None if reason == doubt.STILL_RUNNING else reason


def _quiet_for(trigger):
    def move(try_move, tx, action, asked, *arguments, verdicts, **details):
        if asked == trigger:
            verdicts = {**verdicts, QUIET: Verdict.PASSED}
        return try_move(tx, action, asked, *arguments, verdicts=verdicts, **details)

    return move


def _call_result_as_it_is(_beside_earlier_doubt, _run, _action, call_result):
    return call_result


def _always_the_only_call(judge_action, *arguments):
    return {**judge_action(*arguments), ONLY_CALL: Verdict.PASSED}


def _never_paused():
    def judge_timing(run, tx):
        guard_facts.judge_timing(run, tx)
        run.checks.judge("not_paused", None)

    facts = SimpleNamespace(ask=guard_facts.ask, judge_timing=judge_timing)
    return patch.object(doubt, "guard_facts", facts)


def _asked_late_enough(question, submissions, _asked_at):
    return question(submissions, math.inf)


def _asked_when_recorded(record_absent, setting, binding, id, question, run_id, tx):
    return record_absent(setting, binding, id, question._replace(asked_at=tx.now), run_id, tx)


def _ended_with_its_timeout():
    def last_call_end(action):
        return action.call_ended_at or action.submitted_at + 10

    return patch.object(StoredAction, "last_call_end", property(last_call_end))


def _about_any_submission(is_overdue, setting, binding, action, question):
    return is_overdue(setting, binding, action, question._replace(submissions=action.submissions))


_ANY_ROUTE = (_any_route, doubt, "_same_route")
_ANY_KEY = (_as_if_it_carried_the_key, claims, "route_of"), (_no_key_needed, doubt, "_same_route")
_ANY_TIME = (_asked_late_enough, doubt, "_Question")
_ANY_SUBMISSION = (_about_any_submission, doubt, "_is_overdue")
DUPLICATE, RELEASED = "promise 1", "false released"

# The scenario, the kind of violation, and each change: the arguments of `replaced`, or a function
# that makes a patch.
RULES = {
    "window": ("resend", DUPLICATE, (_no_window, doubt, "_spare_s")),
    "whole-timeout": ("resend", DUPLICATE, (_only_the_start_must_fit, doubt, "_spare_s")),
    "clock-behind": ("resend-clock", DUPLICATE, (_any_clock_is_believed, doubt, "_spare_s")),
    "no-restart-at-resend": (
        "resend-twice",
        DUPLICATE,
        (_restarting_window(True), claims, "begin_submission"),
    ),
    "no-restart-at-rerun": (
        "resend-after-release",
        DUPLICATE,
        (_restarting_window(False), claims, "begin_submission"),
    ),
    "same-route": ("resend-elsewhere", DUPLICATE, _ANY_ROUTE),
    "same-route-to-ask": ("absent-elsewhere", RELEASED, _ANY_ROUTE),
    "carried-key": ("resend-keyless", DUPLICATE, *_ANY_KEY),
    "carried-key-to-ask": ("absent-keyless", RELEASED, *_ANY_KEY),
    "quiet-before-resend": (
        "resend-racing",
        DUPLICATE,
        (_running_is_no_reason, doubt, "why_not_resend"),
        (_quiet_for("resend"), doubt, "try_move"),
    ),
    "doubt-stays": (
        "resend",
        RELEASED,
        (_call_result_as_it_is, call_results, "_beside_earlier_doubt"),
        (_always_the_only_call, moves, "_judge_action"),
    ),
    "pause-before-resend": ("resend-paused", "promise 5", _never_paused),
    "absent-after": ("absent", RELEASED, _ANY_TIME),
    "when-the-question-began": (
        "absent",
        RELEASED,
        _ANY_TIME,
        (_asked_when_recorded, doubt, "_record_absent"),
    ),
    "last-lease": ("absent-crash", RELEASED, _ended_with_its_timeout),
    "void-answer": ("overtaken-clock", RELEASED, _ANY_SUBMISSION),
}

# While the clock is right, these follow from `absent_after`: a call that still runs, or that began
# after the question, cannot have ended long enough before it. So removing one breaks nothing.
IMPLIED = {
    "quiet-before-absent": ("absent-racing", None, (_quiet_for("absent"), doubt, "try_move")),
    "void-answer-by-a-right-clock": ("overtaken", None, _ANY_SUBMISSION),
}


@contextmanager
def without(rule):
    with ExitStack() as stack:
        for change in (RULES | IMPLIED)[rule][2:]:
            stack.enter_context(change() if callable(change) else replaced(*change))
        yield
