"""A disk that fails at each write and each sync in turn. strace makes the system call fail."""

import itertools
import re
import shutil
from collections import Counter

import pytest

from actlatch import State
from proofs.faults.nursery import FAILING_CALL, Nursery
from support import request
from support.sizes import size

# Which call syncs depends on how SQLite was built.
SYNC = "fdatasync,fsync"
ERRORS = {"pwrite64": "ENOSPC", SYNC: "EIO"}


def check_and_finish(world, said):
    """Hold what the worker was told against the receiver. Then the disk works again."""
    sent = world.arrived["a-1"]
    if said == "confirmed" or "a-1 may have been sent" in said:
        told = "confirmed" if said == "confirmed" else "may have been sent"
        assert sent == 1
    else:
        told = "sent nothing" if "sent nothing for a-1" in said else "cannot open"
        assert sent == 0
    assert said == "confirmed" or re.search("disk is full|disk I/O error", said)

    world.clock.advance(100)
    with world.engine() as engine:
        again = engine.run(request())
        if told == "confirmed":
            assert (again.state, again.replayed) == (State.CONFIRMED, True)
        if again.state is State.UNKNOWN:
            assert world.arrived["a-1"] == sent
            engine.resolve("a-1", "complete" if sent else "safe", "asked the receiver")
        assert engine.run(request()).state is State.CONFIRMED
        assert (world.arrived, engine.audit()) == ({"a-1": 1}, [])
    return told


def sweep(nursery, world, call, *, stride=1, new=False, **job):
    """Fail the first use of `call`, then the second, until a worker ends without a failure."""
    ready, trace, told = world.folder / "ready.db", world.folder / "trace", Counter()
    if not ready.exists():
        world.engine(store=ready).close()
    for nth in itertools.count(1, stride):
        assert nth < FAILING_CALL
        for file in world.folder.glob("actlatch.db*"):
            file.unlink()
        if not new:
            shutil.copy(ready, world.path)
        world.receiver._requests.clear()
        failures = trace.read_text().count("(INJECTED)") if trace.exists() else 0
        where = {"store": world.path, "url": world.receiver.url}
        (said,) = nursery.fork("failing", call=call, nth=nth, **where, **job)
        told[check_and_finish(world, said)] += 1
        if trace.read_text().count("(INJECTED)") == failures:
            assert said == "confirmed"
            assert told.keys() >= {"sent nothing", "may have been sent", "confirmed"}
            return told
    return None


def failing_nursery(program, world, lasting):
    when = f"{FAILING_CALL}+" if lasting else FAILING_CALL
    strace = [program("strace"), "-fqq", "--seccomp-bpf", "-o", world.folder / "trace"]
    strace += ["-e", f"trace={','.join(ERRORS)}"]
    for call, error in ERRORS.items():
        strace += ["-e", f"inject={call}:error={error}:when={when}"]
    return Nursery(world.folder, *strace)


@pytest.mark.long
def test_a_failing_disk_sends_nothing_unrecorded_and_says_whether_it_sent(program, world):
    with failing_nursery(program, world, lasting=True) as nursery:
        sweep(nursery, world, "pwrite64", stride=9, closes=False)
        sweep(nursery, world, SYNC, closes=False)


@pytest.mark.long
@pytest.mark.parametrize("lasting", [True, False], ids=["for good", "once"])
def test_a_disk_error_at_any_write_sends_nothing_twice(program, world, lasting, figures):
    told = Counter()
    with failing_nursery(program, world, lasting) as nursery:
        for call in ERRORS:
            stride = 1 if call == SYNC else size(3, 1)
            told += sweep(nursery, world, call, stride=stride, new=True, closes=True)
            told += sweep(nursery, world, call, stride=stride, observes=True, closes=False)
    figures(f"{told.total()} workers on a failing disk were told: {dict(told)}")
    assert told["cannot open"]
