"""The engine with one rule taken out. Each has a scenario in which the search must then fail."""

from contextlib import contextmanager
from unittest.mock import patch

from actlatch.admin import commands
from actlatch.drivers import leases
from actlatch.lifecycle.table import NOT_SENT, QUIET
from actlatch.model.states import Reason, Verdict
from actlatch.run import claims, moves, steps
from actlatch.run.call import Call
from actlatch.store import actions


class _AnyToken(str):
    __hash__ = str.__hash__

    def __eq__(self, other):
        return True

    def __ne__(self, other):
        return False


def _unsynced_submission(write, body, sync, lease=None):
    submits = getattr(body, "func", None) in (claims.begin, claims.recheck_and_submit)
    return write(body, sync and not submits, lease)


def _any_token_fits(load, *arguments):
    action = load(*arguments)
    if action is not None and action.token is not None:
        action.token = _AnyToken(action.token)
    return action


def _expiry_releases(move, tx, action, trigger, reason=None, **details):
    if reason is Reason.UNKNOWN_AFTER_CRASH:
        trigger, details = "release", {"token": action.token, "proof": NOT_SENT}
    move(tx, action, trigger, reason, **details)


def _pause_judged_once(judge_store, run, action, tx):
    passed_before = run.checks.verdicts.get("not_paused") is Verdict.PASSED
    judge_store(run, action, tx)
    if passed_before:
        run.checks.judge("not_paused", None)


def _always_quiet(try_move, *arguments, **details):
    return try_move(*arguments, **details, verdicts={QUIET: Verdict.PASSED})


def _no_renewal(_renew, _leases, _tx):
    pass


def _kept_only_once_the_caller_has_left(is_needed, lease):
    return lease.caller_left and is_needed(lease)


def _enter_at_any_time(_enter, call):
    call.entered = not call._given_up
    return call.entered


# The scenario, a function that is given an original and its arguments, and what it replaces.
RULES = {
    "write-ahead": ("faults", _unsynced_submission, steps, "Write"),
    "fence": ("orders", _any_token_fits, actions, "load"),
    "expiry-is-unknown": ("orders", _expiry_releases, moves, "move"),
    "pause-in-transaction": ("pause", _pause_judged_once, claims, "judge_store"),
    "quiet-before-safe": ("orders", _always_quiet, commands, "try_move"),
    "lease-renewal": ("orders", _no_renewal, leases, "renew"),
    "lease-from-the-commit": (
        "orders",
        _kept_only_once_the_caller_has_left,
        leases,
        "has_news",
        "needs_renewal",
    ),
    "no-late-entry": ("orders", _enter_at_any_time, Call, "enter"),
}


def without(rule):
    return replaced(*RULES[rule][1:])


@contextmanager
def replaced(replacement, owner, *names):
    def replacing(original):
        return lambda *arguments, **details: replacement(original, *arguments, **details)

    with patch.multiple(owner, **{name: replacing(getattr(owner, name)) for name in names}):
        yield
