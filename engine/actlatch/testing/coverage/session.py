"""The pytest hooks of transition coverage. They are registered only when it is asked for."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from actlatch.diagrams.diagram import SUFFIXES, Diagram
from actlatch.diagrams.views.coverage import Covered, coverage_graph, percent
from actlatch.model.errors import ActlatchError
from actlatch.model.text import printable
from actlatch.testing.coverage import report
from actlatch.testing.coverage.tally import Tally
from actlatch.testing.finding import each_engine


class CoverageSession:
    def __init__(self, config: pytest.Config, file: str | None, least: float | None) -> None:
        if file and Path(file).suffix.lower() not in SUFFIXES:
            raise pytest.UsageError(
                f"--actlatch-cov cannot draw {printable(file)}. "
                f"End the file's name in one of {', '.join(SUFFIXES)}."
            )
        if least is not None and not 0 <= least <= 100:
            raise pytest.UsageError("--actlatch-cov-fail-under is a percentage, from 0 to 100.")
        self._config, self._least = config, least
        self._file = config.invocation_params.dir / Path(file).expanduser() if file else None
        self._tally = Tally(config.rootpath.resolve())
        self._lines: list[str] = []
        self._notes: list[str] = []
        self._faults: list[str] = []
        watching = ExitStack()
        watching.enter_context(each_engine(self._tally.watch_runner, self._tally.watch_admin))
        config.add_cleanup(watching.close)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Under xdist, each worker counts by itself and sends its counts when it ends."""
        counts = getattr(node, "workeroutput", {}).get("actlatch_cov")
        if counts is None:
            self._notes.append("A worker crashed, so what its tests reached is not counted.")
        else:
            self._tally.merge(counts)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if (output := getattr(self._config, "workeroutput", None)) is not None:
            output["actlatch_cov"] = self._tally.export()
            return
        if self._config.getoption("collectonly"):
            return
        results = self._tally.results()
        self._lines += report.lines(results)
        if self._file is not None:
            self._draw(results, self._file)
        if self._least is not None and percent(results) < self._least:
            self._faults.append(f"Transition coverage is under {self._least:g}%.")
        if self._faults and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._lines:
            terminalreporter.section("actlatch transition coverage")
        for line in (*self._lines, *self._notes):
            terminalreporter.line(line)
        for line in self._faults:
            terminalreporter.line(f"FAILED: {line}", red=True, bold=True)

    def _draw(self, results: list[Covered], file: Path) -> None:
        name = printable(str(file))
        try:
            picture = Diagram(coverage_graph(results)).render(SUFFIXES[file.suffix.lower()])
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(picture)
        except ActlatchError as error:
            # The list above says it all, so a machine without Graphviz still passes.
            self._notes.append(f"{name} was not written. {error}")
        except OSError as error:
            self._faults.append(f"Cannot write {name}: {error.strerror}.")
        else:
            self._notes.append(f"Wrote {name}.")
