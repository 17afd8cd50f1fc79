"""Who takes part in a search, and how much may go wrong in it."""

from typing import NamedTuple

from .destination import Destination


class Budget(NamedTuple):
    """The most that one trace may hold. The adapter's answers and deadlines are not counted.

    `faults` are crashes, power losses, cancels, store failures, and guards or observations that
    do not pass. `waits` let leases or approvals run out. `orders` are an operator's, but for
    `resume` and `recover`, which are free. `mistakes` are orders that let a sent action run again.
    """

    faults: int = 0
    waits: int = 0
    orders: int = 0
    mistakes: int = 0


class Scenario(NamedTuple):
    """`ids` has the id that each worker runs. With `dry_run`, the last worker's is a dry run.

    `methods` are the adapter's beyond `submit`. With `together`, two workers may share a commit.
    With `walks`, the search takes that many seeded walks, and does not visit every state.
    With `destination`, the policy lets the engine settle doubt by itself.
    """

    budget: Budget
    ids: str = "aa"
    methods: tuple[str, ...] = ()
    guard: bool = False
    inline: bool = False
    approval: bool = False
    limit: int | None = None
    dry_run: bool = False
    together: bool = False
    walks: int = 0
    destination: Destination | None = None

    @property
    def policy(self):
        lines = ['mode = "live"', "[operations.send]", 'targets = ["*"]', 'timeout = "10s"']
        if self.approval:
            lines.append('approval = { expires = "1d" }')
        if self.limit:
            lines.append(f'limits = [{{ count = {self.limit}, per = "300d" }}]')
        if self.destination:
            lines += self.destination.policy_lines()
        return "\n".join(lines)


OBSERVE, BOTH = ("observe",), ("observe", "verify")

QUICK = {
    "faults": Scenario(Budget(1, 0, 0)),
    "orders": Scenario(Budget(0, 1, 1)),
    "observe": Scenario(Budget(0, 1, 0), methods=OBSERVE),
    "pause": Scenario(Budget(0, 0, 1), ids="a", methods=OBSERVE),
    "alone": Scenario(Budget(1, 1, 0), ids="a"),
    "guards": Scenario(Budget(1, 0, 0), ids="a", methods=OBSERVE, guard=True, inline=True),
    "mistake": Scenario(Budget(0, 1, 1, 1), ids="a", methods=("verify",)),
    "approval": Scenario(Budget(0, 1, 1), approval=True),
    "taken-back": Scenario(Budget(0, 0, 2), methods=OBSERVE, approval=True),
    "dry-run": Scenario(Budget(0, 0, 0), methods=BOTH, limit=1, dry_run=True),
    "together": Scenario(Budget(0, 0, 0), together=True),
}

LONG = {
    "one-worker": Scenario(Budget(2, 2, 2, 1), ids="a", methods=("verify",), inline=True),
    "two-workers": Scenario(Budget(1, 1, 1)),
    "two-observers": Scenario(Budget(1, 1, 0), methods=OBSERVE),
    "two-faults": Scenario(Budget(2, 0, 0)),
    "two-and-a-mistake": Scenario(Budget(0, 1, 1, 1), methods=("verify",)),
    "two-and-a-pause": Scenario(Budget(0, 0, 2), methods=OBSERVE, guard=True),
    "two-inline": Scenario(Budget(0, 1, 1), inline=True),
    "two-and-approval": Scenario(Budget(1, 1, 2), methods=OBSERVE, approval=True),
    "two-together": Scenario(Budget(1, 0, 0), together=True),
    "dry-beside-live": Scenario(Budget(0, 1, 1), "aaa", BOTH, approval=True, dry_run=True),
    "three-workers": Scenario(Budget(0, 1, 0), ids="aaa"),
    "two-ids": Scenario(Budget(1, 1, 1), ids="ab", limit=1),
    "everything": Scenario(
        Budget(3, 4, 6, 1), "aab", BOTH, guard=True, limit=1, together=True, walks=6000
    ),
}

SCENARIOS = QUICK | LONG
