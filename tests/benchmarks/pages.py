"""A console on a large store, and visitors to it, for the benchmark."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

import subjects

from actlatch import Engine, Policy, Request

# The shortest time after which an open page asks again.
REFRESH_S = 5
_POLICY = f"""
mode = "live"
[operators.ann]
may = ["approve", "resolve", "pause"]
[operations.notify]
targets = ["*"]
{subjects.LIMIT}
[operations.refund]
targets = ["*"]
approval = {{}}
limits = [{{ sum = "amount", max = 1000000, per = "1d" }}]
"""


def open_engine(path):
    """An engine on a filled store, in which 2% are then unknown, 2% failed and 1,000 held."""
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        for rest, state, reason in (
            (0, "unknown", "unknown_after_timeout"),
            (1, "failed", "refused"),
        ):
            sql = "UPDATE actions SET state = ?, reason = ? WHERE seq % 50 = ?"
            db.execute(sql, (state, reason, rest))
    adapters = {"notify": subjects.Destination(), "refund": subjects.Destination()}
    engine = Engine(Policy.parse(_POLICY), store=path, adapters=adapters)
    for n in range(1000):
        engine.run(Request(f"refund:{n}", "refund", f"customer-{n}", {"amount": 250}))
    engine.run(Request("first", "notify", "room", {})).unwrap()
    return engine


def addresses(engine, count):
    """Each page by name. The first five are those that stay open."""
    oldest = quote(engine.list(limit=1)[0].id)
    return {
        "Needs you": "/",
        "Actions": "/actions",
        "One action": f"/action?id={oldest}",
        "Overview": "/overview",
        "Policy": "/policy",
        "Needs you, a page of holds": f"/?after={count}",
        "Actions, a page in the middle": f"/actions?before={count // 2}",
        "Actions, a search that finds nothing": "/actions?q=nowhere",
        "Actions, a search for the oldest id": f"/actions?q={oldest}",
        "Actions, filters that nothing matches": "/actions?operation=refund&reason=rejected",
        "Actions, a state that nothing is in": "/actions?state=released",
        "Actions, every filter": (
            "/actions?q=nowhere&state=unknown&operation=notify&reason=unknown_after_timeout&within=1d"
        ),
    }


def visit(url):
    with build_opener(ProxyHandler({})).open(url) as response:
        response.read()


def runs_per_second(engine, urls):
    """The rate of runs for `REFRESH_S`, during which each of `urls` is loaded once."""
    with ThreadPoolExecutor(1) as visitor:
        visits = [visitor.submit(visit, url) for url in urls]
        started, runs = time.perf_counter(), 0
        while time.perf_counter() - started < REFRESH_S:
            for id in subjects.new_ids(20):
                engine.run(Request(id, "notify", f"room-{id[:3]}", {"text": "Hello"})).unwrap()
                runs += 1
        for each in visits:
            each.result()
        return runs / (time.perf_counter() - started)
