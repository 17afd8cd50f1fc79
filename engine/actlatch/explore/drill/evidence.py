"""A report as Markdown. Whatever came from a policy or a request goes through `_text`."""

import json
import platform
import re
import sqlite3
from collections.abc import Iterable, Iterator
from importlib.metadata import version

from actlatch.explore.drill.cases import TIMEOUT_CASE
from actlatch.explore.drill.checklist import CHECKLIST
from actlatch.explore.drill.report import Report, Row
from actlatch.model.text import moment, printable

# An underscore inside a word is plain already. The last three would start a bare link.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~#$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@")

_SIMULATED = (
    "The source: a fixture that gives one cited finding, and then connection errors.",
    "The destination: a fixture that marks a boundary, and then hangs.",
    "The operator: the drill gave the pause, and any approval.",
)
_UNPROVEN = (
    "The real adapters, credentials, network and destination, and the policy's own timeouts.",
    "The real store: its place, its permissions and its disk.",
    "Your program's own adapters, guards and listeners, and the guards that observe a destination.",
    "A limit or a budget running out, crashes, and several workers at once.",
    "That anyone reads a message to the owner.",
)


def markdown(report: Report) -> str:
    return "\n\n".join(_blocks(report)) + "\n"


def _blocks(report: Report) -> Iterator[str]:
    passed = sum(row.passed for row in report.rows)
    yield "# Drill evidence"
    yield "**Fixture-only.** No destination was contacted, and the real store was not opened."
    yield _bullets(
        [
            f"Result: {'passed' if report.passed else 'FAILED'}, "
            f"{passed} of {len(report.rows)} cases as expected",
            f"Time: {moment(report.at)}",
            f"Policy: {report.policy}, with the digest {report.digest}",
            f"Versions: actlatch {version('actlatch')}, Python {platform.python_version()}, "
            f"SQLite {sqlite3.sqlite_version}, on {platform.system()}",
            *(f"Warning: {warning}" for warning in report.warnings),
        ]
    )
    yield "## Matrix"
    yield "Invocations are counted at the fixtures."
    yield _matrix(report.rows)
    for row in report.rows:
        yield f"### {_text(row.title)}"
        said = [f"The engine said: {row.message}"] if row.message else []
        yield _bullets([row.did, *said, *(f"FAILED: {problem}." for problem in row.problems)])
    yield "## Changes made to the policy for the drill"
    yield _bullets(report.changes)
    if timeouts := [row for row in report.rows if row.case == TIMEOUT_CASE]:
        yield "## Timeout decision"
        yield _decision(min(timeouts, key=lambda row: row.passed))
    yield "## Redacted ledger"
    yield (
        f"{len(report.ledger)} rows, checked for the policy's credentials, common shapes of token "
        f"and a secret planted in the fixture's error. Secret-like values: {report.secret_like}."
    )
    # Each line starts with a brace, so none can close the fence.
    lines = (json.dumps(run, default=moment) for run in report.ledger)
    yield "\n".join(["```json", *lines, "```"])
    yield "## Exercised"
    yield _bullets(
        [
            "The real engine and its guards, on a real SQLite store.",
            *(f"The policy's rules for {name}, with one sample." for name in report.drilled),
            *([] if report.drilled else ["None of the policy's own operations."]),
        ]
    )
    yield "## Simulated"
    yield _bullets(_SIMULATED)
    yield "## Unproven"
    yield _bullets([*(f"The operation {name}." for name in report.not_drilled), *_UNPROVEN])
    yield "## Recovery checklist"
    for number, step in enumerate(CHECKLIST, 1):
        yield f"### {number}. {step.title}"
        yield step.text
        if step.commands:
            yield "\n".join(["```sh", *step.commands, "```"])


def _matrix(rows: Iterable[Row]) -> str:
    table = [("case", "expected", "state", "reason", "invocations", "passed"), ("---",) * 6]
    for row in rows:
        seen = (row.state or "", row.reason or "", str(row.invocations))
        table.append((row.title, row.expected, *seen, "yes" if row.passed else "NO"))
    return "\n".join(f"| {' | '.join(map(_text, cells))} |" for cells in table)


def _decision(row: Row) -> str:
    operation = (
        "A call that times out after typing may have had its effect, so it must be stored as "
        "unknown. Unless the policy says that the destination drops repeats or can be asked, it is "
        "never retried. A person checks the destination, and then resolves it."
    )
    if row.passed:
        return (
            f"{operation} The engine did so, and a repeat of the request did not reach the fixture."
        )
    return f"{operation} **This drill did not show that:** {_text('; '.join(row.problems))}."


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {_text(line)}" for line in lines)


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))
