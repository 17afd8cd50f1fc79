"""`make bench`: each figure is a ratio of rates, from interleaved rounds of one run.

Name groups to run only those. Stores go in the temporary folder, so set TMPDIR to choose the disk.
"""

import json
import multiprocessing
import os
import platform
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))

import subjects
from subjects import AT_ONCE, LIMIT, Subject

MILLION = 1_000_000
COMMAND = [sys.executable, "-m", "actlatch"]


def interleave(rounds, **contenders):
    """Each contender's rate in each round. A first round warms up, and is not counted."""
    rates = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, (subject, count) in contenders.items():
            started = time.perf_counter()
            subject(count)
            rates[name].append(count / (time.perf_counter() - started))
    return {name: values[1:] for name, values in rates.items()}


def compare(what, rates, against, target=None):
    ratios = sorted(rate / other for rate, other in zip(rates, against, strict=True))
    quartiles = f"{ratios[len(ratios) // 4]:.2f} to {ratios[len(ratios) * 3 // 4]:.2f}"
    detail = f"{quartiles}; {median(rates):,.0f}/s against {median(against):,.0f}/s"
    goal = ("", None) if target is None else (f"{target} or more", median(ratios) >= target)
    report(what, f"{median(ratios):.2f}", *goal, detail)


def report(what, figure, target="", met=None, detail=""):
    verdict = {True: "met", False: "MISSED", None: ""}[met]
    print(f"| {what} | {figure} | {target} | {verdict} | {detail} |", flush=True)


def sqlite(stack, folder):
    def subject(name, **options):
        return stack.enter_context(closing(Subject(folder / name, **options)))

    rates = interleave(
        15,
        floor=(subjects.sqlite_floor(stack, folder / "floor"), 600),
        one=(subject("one").one, 400),
        inline=(subject("inline", inline=True).one, 400),
        handed=(subjects.sqlite_floor(stack, folder / "handed", subjects.hand_over(stack)), 600),
        many=(subject("many").many, 1280),
        replay=(subject("replay").replay, 2000),
        slow=(subject("slow", seconds=0.02).many, 640),
        dbos=(subjects.dbos(stack, folder / "dbos"), 30),
    )
    compare("`engine.run`, to the floor", rates["one"], rates["floor"], 0.5)
    compare("the same with `inline`, so with no thread", rates["inline"], rates["floor"])
    compare("the floor with a bare thread between its commits", rates["handed"], rates["floor"])
    compare("`engine.run`, to DBOS on SQLite", rates["one"], rates["dbos"], 5)
    compare(f"`run_many`, {AT_ONCE} at once, to the floor", rates["many"], rates["floor"], 1.5)
    ideal = [AT_ONCE / 0.02] * len(rates["slow"])
    compare("the same at a 20 ms destination, to the ideal", rates["slow"], ideal, 0.8)
    compare("a replay, to the floor", rates["replay"], rates["floor"], 3)


def large(stack, folder):
    subjects.fill(folder / "large", MILLION)
    os.sync()
    full, empty = (
        stack.enter_context(closing(Subject(folder / name, LIMIT))) for name in ("large", "empty")
    )
    rates = interleave(15, full=(full.one, 400), empty=(empty.one, 400))
    what = "1,000,000 stored, all in a limit's window, to an empty store"
    compare(what, rates["full"], rates["empty"], 0.8)
    id = next(full.engine._each_action(None, None, None, None)).id
    for command in (["status"], ["list", "--state", "unknown"], ["show", id]):
        ms = wall_ms([*COMMAND, *command, "--store", folder / "large"], folder, rounds=5)
        report(f"`actlatch {' '.join(command).replace(id, 'ID')}` on that store", f"{ms:.0f} ms")


def console(stack, folder):
    """The console shares the process and the connection of the runs, as when a host mounts it.

    Set STORED to try it with fewer than a million actions.
    """
    import pages

    from actlatch.console import app
    from support.shop import served

    stored = int(os.environ.get("STORED", MILLION))
    subjects.fill(folder / "large", stored)
    engine = stack.enter_context(pages.open_engine(folder / "large"))
    os.sync()
    base = stack.enter_context(served(app(engine, identify=lambda _request: "ann")))
    urls = {name: base + path for name, path in pages.addresses(engine, stored).items()}
    for name, url in urls.items():
        rates = interleave(9, page=(lambda _count, url=url: pages.visit(url), 1))["page"]
        ms, slowest = 1000 / median(rates), f"the slowest took {1000 / min(rates):.0f} ms"
        report(f"{name}, with {stored:,} stored", f"{ms:.0f} ms", "under 300", ms < 300, slowest)
    five = [*urls.values()][:5]
    rounds = [[pages.runs_per_second(engine, each) for each in (five, [])] for _ in range(7)]
    what = f"runs while all five pages reload every {pages.REFRESH_S} s, to runs alone"
    compare(what, *zip(*rounds, strict=True), 0.9)


def memory(_stack, folder):
    (folder / "actlatch.toml").write_text('mode = "mock"\n[operations.notify]\ntargets = ["*"]')
    with (folder / "rows.csv").open("w") as file:
        file.write("id,operation,target,text\n")
        file.writelines(f"n{n},notify,room-{n % 4096},Hello {n}\n" for n in range(MILLION))
    command = [*COMMAND, "run", "rows.csv", "--concurrency", str(AT_ONCE)]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0
    mb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    report(
        "peak memory, a file of 1,000,000 rows in mock mode", f"{mb:.0f} MB", "under 200", mb < 200
    )


def wall_ms(command, folder, rounds, stdin=b""):
    def once(_count):
        subprocess.run(command, cwd=folder, input=stdin, stdout=subprocess.DEVNULL, check=True)

    return 1000 / median(interleave(rounds, once=(once, 1))["once"])


def start_up(_stack, folder):
    def import_rate(statement):
        code = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
        return 1 / float(subprocess.check_output([sys.executable, "-c", code]))

    statements = ("import dbos", "import actlatch", "from actlatch import Engine, Policy, Request")
    rounds = [[import_rate(statement) for statement in statements] for _ in range(8)]
    dbos, *ours = zip(*rounds[1:], strict=True)
    for statement, rates in zip(statements[1:], ours, strict=True):
        compare(f"`{statement}`, times as quick as `import dbos`", rates, dbos, 5)

    (folder / "actlatch.toml").write_text('mode = "live"\n[hook]\nallow = ["Read"]')
    call = {"hook_event_name": "PreToolUse", "tool_name": "Read", "tool_input": {"file_path": "a"}}
    ms = wall_ms([*COMMAND, "hook"], folder, 21, json.dumps({**call, "tool_use_id": "1"}).encode())
    report("`actlatch hook`, a whole call", f"{ms:.0f} ms", "under 150", ms < 150)
    report("Python's own start", f"{wall_ms([sys.executable, '-c', ''], folder, 21):.0f} ms")


def serve(url, pipe):
    with closing(Subject(url)) as subject:
        while count := pipe.recv():
            subject.one(count)
            pipe.send(None)


def postgresql(stack, _folder):
    from support.postgres import Server, add_to_path

    add_to_path()
    url = stack.enter_context(Server(shutil.which("initdb"), durable=True)).url()
    context, pipes = multiprocessing.get_context("spawn"), []
    for _ in range(8):
        ours, theirs = context.Pipe()
        process = context.Process(target=serve, args=(url, theirs))
        process.start()
        stack.callback(process.join)
        stack.callback(ours.send, 0)
        pipes.append(ours)

    def together(count):
        for pipe in pipes:
            pipe.send(count // len(pipes))
        for pipe in pipes:
            pipe.recv()

    rates = interleave(
        11,
        floor=(subjects.postgres_floor(stack, url), 300),
        one=(stack.enter_context(closing(Subject(url))).one, 200),
        together=(together, 320),
    )
    compare("PostgreSQL, one caller, to two bare commits", rates["one"], rates["floor"], 0.5)
    compare("PostgreSQL, 8 processes, to one caller", rates["together"], rates["one"], 0.7)


GROUPS = {group.__name__: group for group in (sqlite, large, console, start_up, postgresql, memory)}

if __name__ == "__main__":
    names = sys.argv[1:] or GROUPS
    if not GROUPS.keys() >= set(names):
        sys.exit(f"The groups are: {' '.join(GROUPS)}")
    versions = f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    print(f"{versions}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
    print("| what | median | target | | middle half of the rounds |\n|---|---|---|---|---|")
    for name in names:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            GROUPS[name](stack, Path(folder))
