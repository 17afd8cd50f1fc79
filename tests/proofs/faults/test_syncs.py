"""The order of a run's system calls, as strace sees them."""

import re

import pytest

from actlatch.testing.receiver import Receiver
from proofs.faults.nursery import GROUP, Nursery

pytestmark = pytest.mark.long

ONE_RUN = [(driver, seen, 1) for driver in ("sync", "async", "batch") for seen in (False, True)]
A_BATCH = ("batch", False, 3 * GROUP)

EVENTS = {
    "log": r"pwrite64\(\d+<.*-wal>",
    "sync": r"f(data)?sync\(\d+<.*-wal>",
    "other-sync": r"f(data)?sync\(",
    "send": r"connect\(.*AF_INET|send(to|msg)\(.*POST ",
    "heard": r"write\(\S+ \W+MARK-heard confirmed",
    "begin": r"write\(\S+ \W+MARK-begin",
    "pause": r"write\(\S+ \W+MARK-pause",
    "end": r"write\(\S+ \W+MARK-end",
}


def events(trace):
    """A sync counts from when it returns, and anything else from when it starts."""
    syncing = {}
    for line in trace.splitlines():
        thread, call = line.split(maxsplit=1)
        name = next((name for name, shape in EVENTS.items() if re.match(shape, call)), None)
        if name and name.endswith("sync") and call.endswith("<unfinished ...>"):
            syncing[thread] = name
        elif name or (name := syncing.pop(thread, None)):
            yield name


@pytest.fixture(scope="module")
def traces(program, tmp_path_factory):
    """For each case, the events of its runs and those of a pause. Repeats of a write are one."""
    folder, cases = tmp_path_factory.mktemp("syncs"), [*ONE_RUN, A_BATCH]
    calls = "trace=pwrite64,fsync,fdatasync,connect,sendto,sendmsg,write"
    strace = (program("strace"), "-fyqq", "--seccomp-bpf", "-e", calls, "-o", folder / "trace")
    with Receiver() as receiver, Nursery(folder, *strace) as nursery:
        for n, (driver, observes, count) in enumerate(cases):
            job = {"driver": driver, "observes": observes, "ids": [*map(str, range(count))]}
            nursery.fork("traced", store=folder / f"{n}.db", url=receiver.url, **job)
        assert len(receiver.requests) == sum(1 + count for *_, count in cases)
    order = re.sub(r"(log )+", "log ", " ".join(events((folder / "trace").read_text())))
    return dict(zip(cases, re.findall(r"begin (.*?) pause (.*?) end\b", order), strict=True))


def test_a_run_syncs_the_log_before_it_connects_and_before_it_answers_and_never_else(traces):
    # The two sends are the connection and the request's first bytes.
    expected = "log sync send send log sync heard"
    assert {case: traces[case][0] for case in ONE_RUN} == dict.fromkeys(ONE_RUN, expected)


def test_a_batch_syncs_before_its_first_send_and_after_its_last_and_shares_syncs(traces):
    order, runs = traces[A_BATCH][0], A_BATCH[2]
    assert order.startswith("log sync ")
    assert order.endswith("log sync" + " heard" * runs)
    assert order.count("send") == 2 * runs
    assert order.count("sync") < 2 * runs


def test_a_pause_is_synced_before_it_returns(traces):
    assert {pause for _, pause in traces.values()} == {"log sync"}
