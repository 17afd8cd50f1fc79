"""What `check` and `check --against` say about `options.verify`."""

from collections.abc import Iterator, Mapping
from typing import Any

from actlatch.adapters.matchers import tables
from actlatch.adapters.spec import Changes
from actlatch.model.payload import canonical
from actlatch.policy.operation import Operation

_ABSENCE_KEYS = ("absent_if", "absent_status", "absent_codes")


def verify_warnings(operation: Operation) -> Iterator[str]:
    if operation.absent_after is None:
        return
    verify = operation.options.get("verify")
    unless = "so it releases nothing unless a program gives the engine a verify function"
    if verify is None:
        yield f"has absent_after and no options.verify, {unless}"
    elif not any(map(verify.get, _ABSENCE_KEYS)):
        yield f'has absent_after, but options.verify names no answer for "not there", {unless}'


def verify_changes(old: Operation, new: Operation) -> Changes:
    before, after = old.options.get("verify"), new.options.get("verify")
    if before is None:
        yield "wider", "An unknown may now be settled by asking the destination."
    elif after is None:
        yield "narrower", "The destination is no longer asked about an unknown."
    else:
        found = [c for key in sorted({*before, *after}) for c in _key_changes(key, before, after)]
        yield from found or [("neutral", "verify is written differently, and means the same.")]


def _key_changes(key: str, before: Mapping[str, Any], after: Mapping[str, Any]) -> Changes:
    if key in ("url", "argv"):
        if before.get(key) != after.get(key):
            yield "wider", f"The question may go elsewhere, since verify.{key} changed."
        return
    if key == "result_fields":
        what = "fields that are stored"
    else:
        what = "answers that " + ('mean "not there"' if key in _ABSENCE_KEYS else "confirm")
    was, now = (set(map(canonical, tables(side.get(key)))) for side in (before, after))
    if now - was:
        yield "wider", f"verify.{key} has new {what}."
    if was - now:
        yield "narrower", f"verify.{key} loses {what}."
