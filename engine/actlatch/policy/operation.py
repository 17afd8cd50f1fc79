"""What the policy says about one operation."""

import fnmatch
import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import attrs

from actlatch.model.payload import FrozenDict
from actlatch.model.text import duration
from actlatch.policy.reading import BadKey, Seconds

_HALF_A_MINUTE = Seconds(30)
_THREE_DAYS = Seconds(3 * 86400)
LONGEST_TIMEOUT_S = 86400
_WILDCARD = re.compile(r"[*?\[]")
_ADDRESS_GLOB = re.compile(r"(?=.*[@*?\[])(?!@)(?!.*[<>,;:\"])[!-~]+(?<![.@])")


def _visible(text: str) -> str:
    """Without the characters that print as nothing."""
    import regex

    shown = regex.sub(r"[\p{Default_Ignorable_Code_Point}\p{Cf}\p{Cc}\u2800]", "", text)
    return unicodedata.normalize("NFC", shown)


def _target_spellings(target: str) -> list[str]:
    """The target, and each name that a reader or a destination could take it for."""
    if target.isascii():
        return [target]
    visible = _visible(target).strip()
    plain = unicodedata.normalize("NFKC", visible).strip()
    return [target, unicodedata.normalize("NFC", target), visible, plain]


def denial_spellings(glob: str) -> list[str]:
    """The globs that one entry of `deny_targets` stands for.

    A pattern may be there to deny an odd character itself. Made plain, a zero-width space between
    two stars would deny everything, and a full-width @ every address.
    """
    if glob.isascii():
        return [glob]
    forms = [glob, unicodedata.normalize("NFC", glob)]
    if not _WILDCARD.search(glob):
        forms += [_WILDCARD.sub(r"[\g<0>]", form) for form in _target_spellings(glob) if form]
    elif "[" not in glob and all(_visible(run).strip() for run in _WILDCARD.split(glob) if run):
        forms.append(_visible(glob))
    return list(dict.fromkeys(forms))


@attrs.frozen(kw_only=True)
class Approval:
    """Needed always, or when the payload's `field` is above `over`."""

    field: str | None = None
    over: Decimal | None = None
    expires: Seconds = _THREE_DAYS

    def __attrs_post_init__(self) -> None:
        if (self.field is None) != (self.over is None):
            raise ValueError('needs both field and over, as in { field = "amount", over = 200 }')


@attrs.frozen(kw_only=True)
class Limit:
    """At most `count` submissions, or at most `max` of the field `sum`, in any span of `per`."""

    per: Seconds
    count: int | None = None
    sum: str | None = None
    max: Decimal | None = None
    each: Literal["target"] | None = None

    def __attrs_post_init__(self) -> None:
        given = (self.count is not None, self.sum is not None, self.max is not None)
        if given not in ((True, False, False), (False, True, True)):
            raise ValueError(
                'must be a count, { count = 100, per = "1h" }, '
                'or a budget, { sum = "amount", max = 1000, per = "1d" }'
            )
        if self.count is not None and self.count < 0:
            raise BadKey("count", "must not be negative")

    @property
    def ceiling(self) -> Decimal:
        return Decimal(self.count or 0) if self.max is None else self.max

    def __str__(self) -> str:
        what = self.count if self.sum is None else f"{self.max} of {self.sum}"
        return f"{what} per {duration(self.per)}{' for each target' if self.each else ''}"


@attrs.frozen(kw_only=True)
class Operation:
    """One `[operations.NAME]` table. `options` is as written, with no variable filled in."""

    adapter: Literal["mock", "http", "smtp", "command", "browser", "mcp"] | None = None
    kind: Literal["action", "read"] = "action"
    targets: tuple[str, ...] = ()
    deny_targets: tuple[str, ...] = ()
    max_text: int | None = None
    timeout: Seconds = _HALF_A_MINUTE
    approval: Approval | None = None
    limits: tuple[Limit, ...] = ()
    stop_on_unknown: bool = attrs.field()
    schema: Mapping[str, Any] | None = attrs.field(default=None, hash=False)
    show: tuple[str, ...] = ()
    keep_result: bool = True
    retry: bool = False
    options: Mapping[str, Any] = attrs.field(default=FrozenDict(), repr=False, hash=False)
    # The policy's folder, where a relative path in `options` starts.
    folder: Path = attrs.field(init=False, factory=Path, repr=False, eq=False)

    @stop_on_unknown.default
    def _is_called_by_a_model(self) -> bool:
        """A model rewords when it retries, so its retry would pass for a new action."""
        return self.adapter == "mcp" and self.kind == "action"

    def __attrs_post_init__(self) -> None:
        for key in ("targets", "deny_targets"):
            for index, glob in enumerate(getattr(self, key)):
                # No target looks like this, so such a denial would silently deny nothing.
                if not glob or glob != glob.strip():
                    raise BadKey(
                        f"{key}[{index}]",
                        "can match no target: it is empty, or starts or ends with a space",
                    )
                if self.adapter == "smtp" and not _ADDRESS_GLOB.fullmatch(glob):
                    raise BadKey(
                        f"{key}[{index}]",
                        "can match no address. Write a bare one in ASCII, or a glob such as "
                        '"*@example.com"',
                    )
        if self.adapter in ("smtp", "browser") and self.kind == "read":
            raise BadKey("kind", f'must be "action", since the {self.adapter} adapter only sends')
        if self.max_text is not None and self.max_text < 0:
            raise BadKey("max_text", "must not be negative")
        if self.timeout > LONGEST_TIMEOUT_S:
            raise BadKey("timeout", "must be at most 1d")
        if self.kind == "action" and self.retry:
            raise BadKey("retry", 'needs kind = "read": an action is never retried')
        for key in ("approval", "limits", "stop_on_unknown"):
            if self.kind == "read" and getattr(self, key):
                raise BadKey(key, "applies to actions, and this operation is a read. Remove it")

    def allows(self, target: str) -> bool:
        return bool(self._allowed.match(target)) and not self.denies(target)

    def denies(self, target: str) -> bool:
        """Invisible characters, full-width letters and the like do not get past a denial."""
        return any(map(self._denied.match, _target_spellings(target)))

    @cached_property
    def amount_fields(self) -> tuple[str, ...]:
        """The payload's fields that a budget or the approval reads as amounts."""
        names = [limit.sum for limit in self.limits]
        names.append(self.approval.field if self.approval else None)
        return tuple(dict.fromkeys(name for name in names if name is not None))

    @cached_property
    def _allowed(self) -> re.Pattern[str]:
        return self._compile(self.targets)

    @cached_property
    def _denied(self) -> re.Pattern[str]:
        globs = (form for glob in self.deny_targets for form in denial_spellings(glob))
        return self._compile(tuple(globs))

    def _compile(self, globs: tuple[str, ...]) -> re.Pattern[str]:
        flags = re.IGNORECASE if self.adapter == "smtp" else re.NOFLAG
        return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)", flags)
