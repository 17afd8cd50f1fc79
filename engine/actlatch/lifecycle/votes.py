"""Who may approve a hold, and when it has enough votes."""

from collections.abc import Iterable

import attrs

from actlatch.model.text import person, printable


def _among(name: str, names: Iterable[str]) -> bool:
    return person(name) in map(person, names)


def listing(names: Iterable[str]) -> str:
    return ", ".join(printable(name, 100) for name in names)


@attrs.frozen(kw_only=True)
class Hold:
    """A hold's people under a policy. Without `approvers`, anyone's vote counts.

    `cast` has every vote, and `votes` those that count. `why` says why the action was held, and
    `covers` what an approval covers beside the payload.
    """

    requesters: tuple[str, ...]
    cast: tuple[str, ...]
    needed: int
    approvers: tuple[str, ...]
    why: str = ""
    covers: str = ""

    @property
    def votes(self) -> tuple[str, ...]:
        counted = {person(name): name for name in self.cast if self._bar(name) is None}
        return tuple(counted.values())

    @property
    def missing(self) -> int:
        return max(self.needed - len(self.votes), 0)

    def refusal(self, name: str) -> str | None:
        """Why this person cannot approve.

        A second vote is taken only if it ends the hold, as after the policy's count was lowered.
        """
        if self.missing and _among(name, self.votes):
            return f"{printable(name, 100)} has already approved it"
        return self._bar(name)

    def progress(self) -> str:
        """Who has approved, and who still has to. Empty if any one vote is enough."""
        if not self.approvers and self.needed == 1:
            return ""
        text = f"Approved by {listing(self.votes)}. " if self.votes else ""
        if not self.missing:
            return text.strip()
        more = f"{self.missing}{' more' * bool(self.votes)} approval{'s' * (self.missing != 1)}"
        left = [name for name in self.approvers if self.refusal(name) is None]
        if not self.approvers:
            return f"{text}It needs {more}."
        if len(left) < self.missing:
            return (
                f"{text}It needs {more}, and too few approvers are left, since nobody approves "
                "what they asked for. Reject it, or add an approver to the policy."
            )
        return f"{text}It needs {more}, from: {listing(left)}."

    def _bar(self, name: str) -> str | None:
        if self.approvers and name not in self.approvers:
            return f"{printable(name, 100)} is not among its approvers ({listing(self.approvers)})"
        if self.approvers and _among(name, self.requesters):
            return f"{printable(name, 100)} asked for it, so someone else has to approve it"
        return None
