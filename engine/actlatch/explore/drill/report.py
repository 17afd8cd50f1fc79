"""Running a drill, and what it saw. All text in a report is already redacted."""

import tempfile
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import attrs

from actlatch.explore.drill.cases import Case, Stage, cases
from actlatch.explore.drill.plan import Plan, make_plan
from actlatch.explore.drill.redaction import REDACTED, Redactor
from actlatch.explore.samples.sampler import require_listed
from actlatch.model.errors import StoreError
from actlatch.model.payload import FrozenDict
from actlatch.model.request import Request
from actlatch.model.states import Mode, State
from actlatch.model.text import describe_error
from actlatch.policy.policy import Policy

# The second is for a machine so busy that the fixture had not typed when the first ran out.
_TIMEOUTS_S = (0.25, 5.0)


@attrs.frozen(kw_only=True)
class Row:
    """One case. `invocations` is the fixtures' count, and `state` is None if the case raised.

    `operation` is set only where each operation has cases of its own.
    """

    case: str
    operation: str | None = None
    state: State | None
    reason: str | None
    invocations: int
    passed: bool
    expected: str
    did: str
    message: str
    problems: tuple[str, ...]

    @property
    def title(self) -> str:
        return self.case if self.operation is None else f"{self.operation}: {self.case}"


@attrs.frozen(kw_only=True)
class Report:
    """`secret_like` counts the ledger's values that looked like a secret."""

    at: datetime
    policy: str
    digest: str
    rows: tuple[Row, ...]
    ledger: tuple[dict[str, Any], ...]
    secret_like: int
    changes: tuple[str, ...]
    warnings: tuple[str, ...]
    drilled: tuple[str, ...]
    not_drilled: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return all(row.passed for row in self.rows)


def drill(policy: Policy, names: Sequence[str] = (), samples: Sequence[Request] = ()) -> Report:
    """Run the six cases on one read and one action, which `names` and `samples` may choose."""
    return _drill(policy, names, samples, None)


def drill_all(policy: Policy, samples: Sequence[Request] = ()) -> Report:
    """Run the four cases of its kind on each operation. One with no sample gets a warning."""
    require_listed(policy, (), samples)
    if not policy.operations:
        return drill(policy)
    reports = [
        _drill(policy, (), [sample for sample in samples if sample.operation == name], name)
        for name in policy.operations
    ]
    drilled = tuple(name for report in reports for name in report.drilled)
    return attrs.evolve(
        reports[0],
        rows=tuple(row for report in reports for row in report.rows),
        ledger=tuple(run for report in reports for run in report.ledger),
        secret_like=sum(report.secret_like for report in reports),
        changes=tuple(dict.fromkeys(change for report in reports for change in report.changes)),
        warnings=tuple(warning for report in reports for warning in report.warnings),
        drilled=drilled,
        not_drilled=tuple(name for report in reports for name in report.not_drilled),
    )


def _drill(
    policy: Policy, names: Sequence[str], samples: Sequence[Request], only: str | None
) -> Report:
    part = policy
    if only is not None:
        part = attrs.evolve(policy, operations=FrozenDict({only: policy.operations[only]}))
    for timeout_s in _TIMEOUTS_S:
        plan = make_plan(part, names, samples, timeout_s, alone=only is not None)
        try:
            folder = tempfile.TemporaryDirectory(prefix="actlatch-drill-")
        except OSError as error:
            raise StoreError(f"Cannot make a throwaway store: {error.strerror}.") from None
        with folder:
            store = Path(folder.name, "drill.db")
            stage = Stage(plan, store)
            try:
                report = _observe(policy, plan, stage, store, only)
            finally:
                stage.close()
        if not stage.too_slow:
            break
    return report


def _observe(policy: Policy, plan: Plan, stage: Stage, store: Path, only: str | None) -> Report:
    redactor, at = Redactor(policy), datetime.now(UTC)

    def clean(text: str) -> str:
        return str(redactor.clean(text.replace(str(store), "THROWAWAY")))

    ledger: list[dict[str, Any]] = []
    rows, secret_like = [], 0
    drilled = [subject.name for subject in (plan.read, plan.action) if subject.own]
    for case in cases(plan):
        if only is not None and not (drilled and case.is_about(policy.operations[only].kind)):
            continue
        id = f"drill-{case.name}"
        row = attrs.evolve(_run(case, stage, id, redactor, clean), operation=only and clean(only))
        runs = [run for run in _ledger(stage) if run["id"].startswith(id)]
        leaks = [key for run in runs for key, value in run.items() if redactor.finds(value)]
        found = (f"the ledger's {key} holds a secret-like value" for key in dict.fromkeys(leaks))
        rows.append(
            attrs.evolve(row, passed=row.passed and not leaks, problems=(*row.problems, *found))
        )
        secret_like += len(leaks)
        # The policy lets its own ledger hold these values, but evidence travels further.
        hidden = (run | {"shown": dict.fromkeys(run["shown"], REDACTED)} for run in runs)
        ledger += map(redactor.clean, hidden)
    listed = policy.operations if only is None else (only,)
    return Report(
        at=at,
        policy=clean(policy.path.name if policy.path else "given as text"),
        digest=policy.digest,
        rows=tuple(rows),
        ledger=tuple(ledger),
        secret_like=secret_like,
        changes=tuple(map(clean, plan.changes)),
        warnings=tuple(map(clean, plan.warnings)),
        drilled=tuple(map(clean, drilled)),
        not_drilled=tuple(clean(name) for name in listed if name not in drilled),
    )


def _run(case: Case, stage: Stage, id: str, redactor: Redactor, clean: Callable[[str], str]) -> Row:
    before = stage.invocations
    named = " or ".join(filter(None, case.reasons))
    expected = _ending(
        case.state, f"with or without {named}" if named and None in case.reasons else named
    )
    state, reason, did, message = None, None, "The case did not finish.", ""
    try:
        did, outcome, claims = case.run(stage, id)
    except StoreError:
        raise
    except Exception as error:
        problems = [f"it raised {describe_error(error)}"]
    else:
        state, reason, message = outcome.state, outcome.reason, outcome.message
        claims["the message holds no secret-like value"] = not redactor.finds(message)
        problems = [f"it is not true that {claim}" for claim, holds in claims.items() if not holds]
        if state is not case.state or reason not in case.reasons:
            problems.insert(0, f"it ended as {_ending(state, reason)}, not as {expected}")
    invocations = stage.invocations - before
    if invocations != case.invocations:
        problems.append(f"the fixtures' count is {invocations}, not {case.invocations}")
    return Row(
        case=case.name,
        state=state,
        reason=reason,
        invocations=invocations,
        passed=not problems,
        expected=f"{expected}, {case.invocations} invocation{'s' * (case.invocations != 1)}",
        did=clean(did),
        message=clean(message),
        problems=tuple(map(clean, problems)),
    )


def _ending(state: State, reason: str | None) -> str:
    return f"{state} ({reason})" if reason else state


def _ledger(stage: Stage) -> list[dict[str, Any]]:
    """Mock mode has a ledger of its own, so the dry run is in the other."""
    with stage.admin(Mode.DRY_RUN) as admin:
        return [attrs.asdict(row) for row in (*stage.engine.ledger(), *admin.ledger())]
