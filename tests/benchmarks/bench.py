"""`make bench`: each figure is a ratio of rates, from interleaved rounds of one run.

Name groups to run only those. Stores go in the temporary folder, so set TMPDIR to choose the disk.
"""

import json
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
from relay import relayed
from subjects import AT_ONCE, LIMIT, LIMIT_FOR_EACH, Subject
from workers import Workers

MILLION = 1_000_000
COMMAND = [sys.executable, "-m", "actlatch"]
# A child's peak memory starts at its parent's, so a small parent has to start it.
PEAK_OF = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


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
        dbos=(subjects.dbos(stack, f"sqlite:///{folder}/dbos"), 30),
    )
    compare("`engine.run`, to the floor", rates["one"], rates["floor"], 0.4)
    compare("the same with `inline`, so with no thread", rates["inline"], rates["floor"])
    compare("the floor with a bare thread between its commits", rates["handed"], rates["floor"])
    compare("`engine.run`, to DBOS on SQLite", rates["one"], rates["dbos"], 5)
    compare(f"`run_many`, {AT_ONCE} at once, to the floor", rates["many"], rates["floor"], 1.2)
    ideal = [AT_ONCE / 0.02] * len(rates["slow"])
    compare("the same at a 20 ms destination, to the ideal", rates["slow"], ideal, 0.8)
    compare("a replay, to the floor", rates["replay"], rates["floor"], 3)


def http(stack, folder):
    """Each contender is a new process for each round, and reads the same file of new rows."""
    import httpx

    rows, threads, here = int(os.environ.get("ROWS", 4000)), "16", Path(__file__).parent
    server = subprocess.Popen([sys.executable, here / "slow_server.py"], stdout=subprocess.PIPE)
    stack.enter_context(server)
    stack.callback(server.kill)
    url = f"http://127.0.0.1:{int(server.stdout.readline())}"
    (folder / "actlatch.toml").write_text(
        'mode = "live"\n[operations.notify]\nadapter = "http"\ntargets = ["*"]\n'
        f'options = {{ url = "{url}/{{target}}" }}'
    )

    def rates(*command):
        started = time.perf_counter()
        subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
        whole_s = time.perf_counter() - started
        arrived, sending_s = httpx.get(url, trust_env=False).json()
        assert arrived == rows
        return rows / whole_s, rows / sending_s

    guarded, bare = [], []
    for _ in range(1 + 5):
        lines = (f"{id},notify,room-{id[:3]},Hello\n" for id in subjects.new_ids(rows))
        (folder / "rows.csv").write_text("id,operation,target,text\n" + "".join(lines))
        guarded.append(rates(*COMMAND, "run", "rows.csv", "--concurrency", threads))
        bare.append(rates(sys.executable, here / "httpx_loop.py", "rows.csv", url, threads))
    whole, sending = zip(zip(*guarded[1:], strict=True), zip(*bare[1:], strict=True), strict=True)
    what = f"`actlatch run` of {rows:,} rows, {threads} at once, to an httpx loop; start to exit"
    compare(what, *whole, 0.8)
    compare("the same from the first request to the last answer", *sending)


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
    peak = subprocess.check_output([sys.executable, "-c", PEAK_OF, *command], cwd=folder)
    mb = int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e6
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


def explore(_stack, folder):
    import exploring

    took, name = exploring.slowest_published(folder)
    what = "`actlatch explore`, the slowest policy of the docs and `init`"
    report(what, f"{took:.1f} s", "under 10", took < 10, name)
    for every_key, what in ((False, "an approval and two limits"), (True, "every key")):
        took = exploring.fifty_operations(folder, every_key)
        report(f"the same, 50 operations with {what}", f"{took:.0f} s", "under 60", took < 60)


def postgresql(stack, _folder):
    """Set ROUNDS to try it with fewer than nine."""
    from support.postgres import Server, add_to_path

    add_to_path()
    server = stack.enter_context(Server(shutil.which("initdb"), durable=True))
    far = stack.enter_context(relayed(server.port, delay_s=0.001))

    def workers(open_subject, *arguments):
        return Workers(stack, 8, open_subject, server.url(server.new_database(), far), *arguments)

    bare, dbos = workers(subjects.postgres_floor), workers(subjects.dbos)
    each, whole = (workers(subjects.engine_run, rules) for rules in (LIMIT_FOR_EACH, LIMIT))
    turns = [(bare, 1), (each, 1), (bare, 8), (each, 8), (dbos, 8), (whole, 8)]
    rounds = [
        [contender.rate(processes, seconds=1.5) for contender, processes in turns]
        for _ in range(int(os.environ.get("ROUNDS", 9)) + 1)
    ]
    bare_1, each_1, bare_8, each_8, dbos_8, whole_8 = zip(*rounds[1:], strict=True)
    what = "PostgreSQL 2 ms away, eight processes, a limit for each target, to bare psycopg"
    compare(what, each_8, bare_8, 0.8)
    compare("the same, to DBOS", each_8, dbos_8, 1.5)
    what = "the same with one limit for the whole operation, to bare psycopg"
    compare(what, whole_8, bare_8, 0.4)
    compare("PostgreSQL 2 ms away, one process, to bare psycopg", each_1, bare_1, 1.0)


GROUPS = {
    group.__name__: group
    for group in (sqlite, http, large, console, start_up, explore, postgresql, memory)
}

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
