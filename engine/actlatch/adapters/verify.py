"""Asking a destination about an unknown: what the HTTP and the command adapter share.

To the engine, `NotSent` from `verify` means "not there", which can release the action. A question
that could not be put is a `NotSent` too, of the question. So only `VerifyOptions.judge` may raise
one, and everything before it runs inside `asking`.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import attrs

from actlatch.adapters.matchers import check_matcher, has_variable, matches, picked, tables
from actlatch.model.errors import InDoubt, NotSent, Refused, UnprovenAbsence
from actlatch.model.payload import strings
from actlatch.model.records import Action
from actlatch.policy.reading import BadKey

PLACEHOLDER = re.compile(r"\{(key|id|target)\}")
_ANY_PLACEHOLDER = re.compile(r"\{[\w.]+\}")


@attrs.frozen(kw_only=True, repr=False)
class VerifyOptions:
    """The keys of `options.verify` that say what an answer means."""

    found_if: Any = attrs.field(hash=False)
    absent_if: Any = attrs.field(default=None, hash=False)
    result_fields: tuple[str, ...] = ()

    def __attrs_post_init__(self) -> None:
        for key in ("found_if", "absent_if", "result_fields"):
            if has_variable(getattr(self, key)):
                raise BadKey(key, "takes no ${NAME}")
        for key in ("found_if", "absent_if"):
            matcher = getattr(self, key)
            check_matcher(key, matcher)
            unfilled = [*_names(matcher), *(PLACEHOLDER.sub("", s) for s in strings(matcher))]
            if any(map(_ANY_PLACEHOLDER.search, unfilled)):
                raise BadKey(
                    key, "has a placeholder that nothing fills. A value takes {key}, {id}, {target}"
                )
        for table in tables(self.found_if):
            if not any("{key}" in text or "{id}" in text for text in strings(table)):
                raise BadKey(
                    "found_if",
                    "must compare a field with {key} or {id} in each table, as in "
                    '{ reference = "{key}" }, since a service may ignore a filter',
                )

    def judge(
        self, action: Action, data: Any, code: str, *, succeeded: bool, says_absent: bool
    ) -> dict[str, Any]:
        """The `result_fields` of an answer that shows the effect. Any other answer raises.

        `code` names the status or the exit code, and `says_absent` is whether the policy lists it.
        """
        found = matches(_filled(self.found_if, action), data)
        absent = matches(_filled(self.absent_if, action), data)
        if found and (absent or says_absent or not succeeded):
            raise InDoubt("reply_ambiguous")
        if found:
            return picked(self.result_fields, data)
        if absent:
            raise NotSent("absent_if")
        raise UnprovenAbsence(code) if says_absent else InDoubt("reply_unmatched")


@contextmanager
def asking() -> Iterator[None]:
    """Turn a failure to ask into an error that proves nothing about the action."""
    try:
        yield
    except (NotSent, Refused) as failure:
        raise InDoubt(failure.code) from None


def fill(text: str, action: Action, encode: Callable[[str], str] = str) -> str:
    """In one pass, so that an id which holds `{key}` stays as it is."""
    return PLACEHOLDER.sub(lambda found: encode(getattr(action, found[1])), text)


def _filled(value: Any, action: Action) -> Any:
    if isinstance(value, dict):
        return {name: _filled(item, action) for name, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, action) for item in value]
    return fill(value, action) if isinstance(value, str) else value


def _names(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _names(item)
