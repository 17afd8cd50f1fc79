"""A container's SIGTERM and a closed terminal's SIGHUP stop `actlatch run` as Ctrl-C does."""

import os
import signal

import pytest

from actlatch.testing.receiver import Receiver, Reply
from support.cli import finish, invoke, start, write_policy, write_rows

pytestmark = pytest.mark.long


@pytest.fixture
def receiver(tmp_path):
    with Receiver() as receiver:
        write_policy(tmp_path, receiver.url)
        yield receiver


def start_run(folder, number, handling, *arguments):
    # The suite itself may have been started with the signal ignored.
    return start(folder, "run", *arguments, preexec_fn=lambda: signal.signal(number, handling))


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 143), (signal.SIGHUP, 129)])
def test_a_signal_lets_the_rows_in_flight_end_and_starts_no_more(tmp_path, receiver, number, code):
    def signal_then_answer(_request):
        receiver.wait_for(4)
        # Once for each row, since a supervisor may signal more than once.
        process.send_signal(number)
        return Reply(delay=0.1)

    write_rows(tmp_path, 6)
    receiver.respond = signal_then_answer
    process = start_run(tmp_path, number, signal.SIG_DFL, "rows.csv", "--concurrency", 4)
    result = finish(process)
    assert (result.code, len(receiver.requests)) == (code, 4)
    assert "4 confirmed (4 new, 0 replayed)\n  2 not tried\nInterrupted" in result.out

    receiver.respond = lambda _request: Reply()
    assert (invoke(tmp_path, "run", "rows.csv").code, len(receiver.requests)) == (0, 6)


def test_a_run_under_nohup_goes_on(tmp_path, receiver):
    write_rows(tmp_path, 3)
    receiver.respond = lambda _request: process.send_signal(signal.SIGHUP) or Reply()
    process = start_run(tmp_path, signal.SIGHUP, signal.SIG_IGN, "rows.csv")
    assert (finish(process).code, len(receiver.requests)) == (0, 3)


def test_sigterm_ends_a_run_that_still_reads_its_file(tmp_path, receiver):
    os.mkfifo(tmp_path / "pipe")
    process = start_run(tmp_path, signal.SIGTERM, signal.SIG_DFL, "pipe")
    with (tmp_path / "pipe").open("w"):
        process.terminate()
    assert finish(process) == (143, "", "")


def test_a_run_leaves_the_handlers_as_it_found_them(tmp_path, receiver):
    write_rows(tmp_path, 1)
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    before = [*map(signal.getsignal, numbers)]
    assert invoke(tmp_path, "run", "rows.csv").code == 0
    assert [*map(signal.getsignal, numbers)] == before
