"""The engine with one rule taken out. Each has a scenario in which the search must then fail."""

from contextlib import contextmanager
from unittest.mock import patch

from actlatch.lifecycle.table import QUIET
from actlatch.model.states import Reason, Verdict
from actlatch.runtime import claims, moves, orders, steps
from actlatch.runtime.needs import Await
from actlatch.store import actions


class _AnyToken(str):
    __hash__ = str.__hash__

    def __eq__(self, other):
        return True

    def __ne__(self, other):
        return False


def _unsynced_submission(write, body, sync):
    submits = getattr(body, "func", None) in (claims.begin, claims.recheck_and_submit)
    return write(body, sync and not submits)


def _any_token_fits(load, *arguments):
    action = load(*arguments)
    if action is not None and action.token is not None:
        action.token = _AnyToken(action.token)
    return action


def _expiry_releases(move, tx, action, trigger, reason=None, **details):
    if reason is Reason.UNKNOWN_AFTER_CRASH:
        trigger = "release"
    move(tx, action, trigger, reason, **details)


def _pause_judged_once(judge_store, run, action, tx):
    passed_before = run.checks.verdicts.get("not_paused") is Verdict.PASSED
    judge_store(run, action, tx)
    if passed_before:
        run.checks.judge("not_paused", None)


def _always_quiet(try_move, *arguments, **details):
    return try_move(*arguments, **details | {"verdicts": {QUIET: Verdict.PASSED}})


def _no_renewal(_renew_lease, run, call):
    while call.answer is None:
        yield Await(call, 1.0)


# The scenario, what is replaced, and a function that is given the original and its arguments.
RULES = {
    "write-ahead": ("faults", steps, "Write", _unsynced_submission),
    "fence": ("orders", actions, "load", _any_token_fits),
    "expiry-is-unknown": ("orders", moves, "move", _expiry_releases),
    "pause-in-transaction": ("pause", claims, "judge_store", _pause_judged_once),
    "quiet-before-safe": ("orders", orders, "try_move", _always_quiet),
    "lease-renewal": ("orders", steps, "_renew_lease", _no_renewal),
}


@contextmanager
def without(rule):
    _, module, name, replacement = RULES[rule]
    original = getattr(module, name)
    with patch.object(module, name, lambda *a, **k: replacement(original, *a, **k)):
        yield
