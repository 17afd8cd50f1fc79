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

from actlatch.model.errors import RequestError
from actlatch.model.payload import MISSING, FrozenDict, pick
from actlatch.model.states import State
from actlatch.model.text import duration, person, printable
from actlatch.policy.adapter_rules import adapter_rules
from actlatch.policy.hours import Hours
from actlatch.policy.keys import SENDING_KINDS, Kind, declared, glob_list, key
from actlatch.policy.people import check_person
from actlatch.policy.reading import BadKey, Seconds
from actlatch.policy.requirements import Requirement

_HALF_A_MINUTE = Seconds(30)
_ONE_SECOND = Seconds(1)
_THREE_DAYS = Seconds(3 * 86400)
LONGEST_TIMEOUT_S = 86400
_KIND_IN_WORDS = {"action": "an action", "repeatable": "repeatable", "read": "a read"}
_WILDCARD = re.compile(r"[*?\[]")


def _visible(text: str) -> str:
    """`text` without its invisible characters."""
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

    A pattern is normalised less than a plain name, since it may be meant to deny an unusual
    character. Normalised, a zero-width space between two stars would deny every target, and a
    full-width @ between two stars every address.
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
    """Needed always, or when the payload's `field` is above `over`. It takes `count` votes."""

    field: str | None = None
    over: Decimal | None = None
    expires: Seconds = attrs.field(
        default=_THREE_DAYS,
        metadata=key(
            about="How long a request waits for a decision, and how long an approval lasts.",
            label="after {}",
            label_default=True,
            unset_label="no approval",
            moves=((State.HELD, "expire"),),
        ),
    )
    approvers: tuple[str, ...] = attrs.field(
        default=(),
        metadata=key(
            about="Only these names may approve, and none of them a request of their own.",
            label=lambda names: [f"by {glob_list(names)}", "never by who asked"],
            unset_label="by anyone",
            moves=((State.HELD, "approve"),),
        ),
    )
    count: int = attrs.field(
        default=1,
        metadata=key(
            about="How many different people must approve.",
            minimum=1,
            maximum=100,
            wider="lower",
            subject="The number of people who must approve",
            label="{} must approve",
            unset_label="one approves",
            moves=((State.HELD, "approve"),),
        ),
    )

    def __attrs_post_init__(self) -> None:
        if (self.field is None) != (self.over is None):
            raise ValueError('needs both field and over, as in { field = "amount", over = 200 }')
        declared(Approval)["count"].check_bounds(self.count)
        for index, name in enumerate(self.approvers):
            try:
                check_person(name)
            except RequestError as error:
                raise BadKey(f"approvers[{index}]", f"cannot be used: {error}") from None
            if person(name) in map(person, self.approvers[:index]):
                raise BadKey(f"approvers[{index}]", "names the same person twice")
        if 0 < len(self.approvers) < self.count:
            raise BadKey("count", "is more than the number of approvers, so nothing could pass")

    @property
    def when(self) -> str:
        return "always" if self.field is None else f"when {self.field} is over {self.over}"

    def __str__(self) -> str:
        who = f", by {self.count} of {glob_list(self.approvers)}" if self.approvers else ""
        who = who or f", by {self.count} people" * (self.count > 1)
        return f"{self.when}{who}, expires after {duration(self.expires)}"


@attrs.frozen(kw_only=True)
class Limit:
    """At most `count` submissions, or at most `max` of the field `sum`, in any span of `per`."""

    per: Seconds
    count: int | None = attrs.field(default=None, metadata=key(minimum=0))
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
        declared(Limit)["count"].check_bounds(self.count)

    @property
    def ceiling(self) -> Decimal:
        return Decimal(self.count or 0) if self.max is None else self.max

    def __str__(self) -> str:
        what = self.count if self.sum is None else f"{self.max} of {self.sum}"
        return f"{what} per {duration(self.per)}{' for each target' if self.each else ''}"


def _approval_label(approval: Approval) -> list[str]:
    when = f"if {approval.field} > {approval.over}" if approval.field else "always"
    return [f"approval {when}"]


def _limits_label(limits: tuple[Limit, ...]) -> list[str]:
    """Each limit, and what they leave open."""
    if not limits:
        return ["no limit"]
    lines = [f"at most {limit}" for limit in limits]
    return [*lines, "no limit across targets"] if all(limit.each for limit in limits) else lines


@attrs.frozen(kw_only=True)
class Operation:
    """One `[operations.NAME]` table. `options` is as written, with no variable filled in."""

    adapter: str | None = attrs.field(
        default=None,
        metadata=key(
            about="What sends the request. Without it, code supplies one.", listed="always"
        ),
    )
    kind: Kind = attrs.field(
        default="action",
        metadata=key(
            about="An action is sent at most once. A repeatable call is guarded like one, but is "
            "safe to do twice. A read runs in every mode.",
            listed="always",
        ),
    )
    targets: tuple[str, ...] = attrs.field(
        default=(),
        metadata=key(
            about="Globs for the targets that are allowed. With none, every request is denied.",
            listed="always",
            label=lambda globs: [f"to {glob_list(globs)}"],
            unset_label="to no target",
            guard="target_allowed",
        ),
    )
    deny_targets: tuple[str, ...] = attrs.field(
        default=(),
        metadata=key(
            about="Globs for the targets that are denied, even if targets allows them.",
            listed="always",
            label=lambda globs: [f"never to {glob_list(globs)}"],
            unset_label="no target denied",
            guard="target_allowed",
        ),
    )
    max_text: int | None = attrs.field(
        default=None,
        metadata=key(
            about="The most characters that any one string in the payload may have.",
            minimum=0,
            listed="always",
            wider="higher",
            removing_is="wider",
            unset="any length",
            subject="The longest text",
            unit="character",
            label=lambda most: [f"text up to {most:,} character{'s' * (most != 1)}"],
            unset_label="text of any length",
            guard="text_fits",
        ),
    )
    timeout: Seconds = attrs.field(
        default=_HALF_A_MINUTE,
        metadata=key(
            about="How long a call may take. An action that takes longer becomes unknown.",
            maximum=LONGEST_TIMEOUT_S,
            listed="always",
            wider="higher",
            subject="The timeout",
            label="timeout {}",
            label_default=True,
            moves=((State.SUBMITTED, "doubt"),),
        ),
    )
    approval: Approval | None = attrs.field(
        default=None,
        metadata=key(
            about="Hold each request for an operator, or only those with a field over an amount.",
            only_for=SENDING_KINDS,
            listed="always",
            label=_approval_label,
            unset_label="no approval",
            guard="approved",
        ),
    )
    limits: tuple[Limit, ...] = attrs.field(
        default=(),
        metadata=key(
            about="Counts and budgets, each over a span of time.",
            only_for=SENDING_KINDS,
            listed="always",
            summary=lambda limits: tuple(map(str, limits)),
            label=_limits_label,
            label_default=True,
            guard="within_limits",
        ),
    )
    requires: tuple[Requirement, ...] = attrs.field(
        default=(),
        metadata=key(
            about="The earlier steps of a job. Each must be confirmed before this one is sent.",
            only_for=SENDING_KINDS,
            summary=lambda steps: tuple(map(str, steps)),
            label=lambda steps: [f"after {printable(str(step), 200)}" for step in steps],
            unset_label="after no other step",
            guard="steps_done",
        ),
    )
    hours: Hours | None = attrs.field(
        default=None,
        metadata=key(
            about="The days and local times at which a request may be sent.",
            only_for=SENDING_KINDS,
            label="only {}",
            unset_label="at any time",
            guard="hours_permit",
        ),
    )
    stop_on_unknown: bool = attrs.field(
        metadata=key(
            about="Deny a request while another action for its target is unknown.",
            only_for=("action",),
            listed="always",
            wider="lower",
            turned_on="It now stops while another action for the target is unknown.",
            turned_off="It no longer stops while another action for the target is unknown.",
            label="no unknown for the target",
            unset_label="goes on despite an unknown",
            guard="target_settled",
        ),
    )
    tries: int = attrs.field(
        default=1,
        metadata=key(
            about="How many submissions one run may make, where another is safe.",
            minimum=1,
            maximum=1000,
            only_for=SENDING_KINDS,
            wider="higher",
            subject="The number of tries",
            label="up to {} tries",
            unset_label="one try",
            moves=((State.RELEASED, "rerun"),),
        ),
    )
    backoff: Seconds = attrs.field(
        default=_ONE_SECOND,
        metadata=key(
            about="The first wait before another try. Each further wait is twice as long.",
            only_for=SENDING_KINDS,
            wider="lower",
            subject="The first wait between tries",
            label="backoff {}",
            moves=((State.RELEASED, "rerun"),),
        ),
    )
    idempotent_for: Seconds | None = attrs.field(
        default=None,
        metadata=key(
            about="Your word that the destination drops a repeat of the key for this long.",
            only_for=("action",),
            wider="higher",
            removing_is="narrower",
            subject="The time in which an unknown is sent again",
            label="within {}",
            unset_label="never sent again",
            moves=((State.UNKNOWN, "resend"),),
        ),
    )
    absent_after: Seconds | None = attrs.field(
        default=None,
        metadata=key(
            about="Your word that what verify cannot find this long after the call was not sent.",
            only_for=("action",),
            wider="lower",
            removing_is="narrower",
            unset="never",
            subject='The wait before "not there" counts as not sent',
            label="after {}",
            unset_label="never",
            moves=((State.UNKNOWN, "absent"),),
        ),
    )
    keep_payload: Seconds | None = attrs.field(
        default=None,
        metadata=key(
            about="Keep an unsettled action's payload this long, so that reconcile can send it.",
            only_for=("action",),
            wider="higher",
            removing_is="narrower",
            subject="The time for which a payload is kept",
            label="payload kept {}",
            unset_label="payload not kept",
            moves=((State.RELEASED, "rerun"),),
        ),
    )
    schema: Mapping[str, Any] | None = attrs.field(
        default=None,
        hash=False,
        metadata=key(
            about="A JSON Schema that the payload must fit.",
            listed="always",
            summary=lambda schema: schema is not None,
            label="payload fits a schema",
            unset_label="no schema",
            guard="payload_valid",
        ),
    )
    show: tuple[str, ...] = attrs.field(
        default=(),
        metadata=key(
            about="The payload's fields whose values go in the ledger and in alerts.",
            listed="always",
        ),
    )
    keep_result: bool = attrs.field(
        default=True,
        metadata=key(
            about="Store the result, so that a repeat of the request gets it too.",
            listed="never",
            wider="higher",
            turned_on="Results are now stored.",
            turned_off="Results are no longer stored.",
        ),
    )
    mock_result: Any = attrs.field(
        default=None,
        hash=False,
        metadata=key(
            about="What mock mode returns, so that the next step of a job can use it.",
            summary=lambda result: result is not None,
        ),
    )
    retry: bool = attrs.field(
        default=False,
        metadata=key(
            about="Try a failed read once more.",
            only_for=("read",),
            listed="never",
            wider="higher",
            turned_on="A read is now tried twice.",
            turned_off="A read is no longer tried twice.",
        ),
    )
    options: Mapping[str, Any] = attrs.field(
        default=FrozenDict(),
        repr=False,
        hash=False,
        # Options hold URLs and credentials.
        metadata=key(about="The adapter's settings.", listed="never"),
    )
    # The policy's folder, where a relative path in `options` starts.
    folder: Path = attrs.field(init=False, factory=Path, repr=False, eq=False)

    @stop_on_unknown.default
    def _stops_by_default(self) -> bool:
        return self.kind == "action" and adapter_rules(self.adapter).stops_on_unknown

    def __attrs_post_init__(self) -> None:
        rules = adapter_rules(self.adapter)
        for name in ("targets", "deny_targets"):
            for index, glob in enumerate(getattr(self, name)):
                # No target looks like this, so such a denial would silently deny nothing.
                if not glob or glob != glob.strip():
                    raise BadKey(
                        f"{name}[{index}]",
                        "can match no target: it is empty, or starts or ends with a space",
                    )
                try:
                    rules.check_glob(glob)
                except ValueError as error:
                    raise BadKey(f"{name}[{index}]", str(error)) from None
        if self.kind == "read" and not rules.can_read:
            raise BadKey("kind", f'must be "action", since the {self.adapter} adapter only sends')
        if self.kind != "read" and self.retry:
            raise BadKey("retry", 'needs kind = "read". For an action, see tries')
        for name in ("idempotent_for", "absent_after"):
            if getattr(self, name) is not None and not rules.carries_key:
                raise BadKey(
                    name,
                    f"can never apply, since the {self.adapter} adapter does not give the "
                    "action's key to the destination. Remove it",
                )
        if self.idempotent_for is not None and self.idempotent_for <= self.timeout:
            raise BadKey("idempotent_for", "must be longer than timeout, or no call fits into it")
        table: type = type(self)
        for name, declaration in declared(table).items():
            value, kinds = getattr(self, name), declaration.only_for
            declaration.check_bounds(value)
            if self.kind not in kinds and declaration.is_set(value):
                actual = _KIND_IN_WORDS[self.kind]
                raise BadKey(
                    name, f"applies to {kinds[0]}s, and this operation is {actual}. Remove it"
                )

    @property
    def repeatable(self) -> bool:
        return self.kind == "repeatable"

    def allows(self, target: str) -> bool:
        return bool(self._allowed.match(target)) and not self.denies(target)

    def denies(self, target: str) -> bool:
        """Invisible characters, full-width letters and the like do not get past a denial."""
        return any(map(self._denied.match, _target_spellings(target)))

    def shown(self, payload: Mapping[str, Any]) -> dict[str, Any]:
        """The values of the fields that `show` lists. No other value may leave the payload."""
        values = {name: pick(payload, name) for name in self.show}
        return {name: value for name, value in values.items() if value is not MISSING}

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
        flags = re.IGNORECASE if adapter_rules(self.adapter).folds_case else re.NOFLAG
        return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)", flags)
