"""The command `reconcile`."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import attrs
import click

from actlatch.admin.admin import Admin
from actlatch.admin.reconcile import Reconciler
from actlatch.admin.unsettled import Unsettled, Why, find_unsettled
from actlatch.cli import exits, host_engine, options, output
from actlatch.cli.interrupts import Interrupts
from actlatch.cli.options import Shared
from actlatch.engine import Engine, runner_of
from actlatch.model.errors import PolicyError, StoreError
from actlatch.model.json_forms import listed_fields, outcome_fields
from actlatch.model.log import LOG
from actlatch.model.outcome import Outcome
from actlatch.model.records import Action
from actlatch.policy.policy import Policy, load_policy

_BETWEEN_PASSES_S = 1.0

_CAUSES = {
    Why.IN_FLIGHT: "A worker has the lease. If it is dead, a pass recovers that when it ends.",
    Why.NEEDS_APPROVAL: "A person must approve or reject.",
    Why.PAUSED: "Nothing is asked or sent during the pause.",
    Why.MODE: "Nothing is asked or sent in this mode.",
    Why.NOT_IN_POLICY: "This policy does not list the operation.",
    Why.NEEDS_SEND: "The payload is stored, and goes only with --send.",
    Why.NOT_THROUGH: "Sending has not succeeded yet, and a later pass tries again.",
    Why.NO_PROOF: "Asking has given no proof yet, and a later pass asks again.",
    Why.NO_VERIFY: "There is no verify to ask with. With idempotent_for, running the request again "
    "may settle it.",
    Why.NEEDS_ENGINE: "The decorated function or adapter is not in this process. "
    "Give the engine that has it with --engine MODULE:NAME.",
    Why.NEEDS_CALLER: "The stored payload cannot make the call, so its caller must make it again.",
}


@options.command("reconcile", mode="Default: the policy's. live comes from the policy alone.")
@click.option("--send", is_flag=True, help="Also run what is approved, and what keep_payload kept.")
@click.option("--watch", is_flag=True, help="Go on making passes, until stopped.")
@host_engine.option
def reconcile_command(shared: Shared, send: bool, watch: bool, spec: str | None) -> int:
    """Settle what a machine can: recover, ask, and perhaps send.

    It prints what it did, then what is still unsettled and why. Several may run at once.
    """
    with Interrupts() as interrupts:
        try:
            with _open_engine(shared, spec) as engine, log_printed():
                passes = Passes(engine, interrupts, send, shared.json)
                if watch:
                    passes.watch()
                else:
                    passes.say_unsettled(passes.make_one())
        except KeyboardInterrupt:
            # A signal is the only way to end a watch, so a supervisor should see no failure.
            return exits.OK if watch else interrupts.exit_code
    return exits.OK


def _open_engine(shared: Shared, spec: str | None) -> Engine:
    if spec is not None:
        return host_engine.open_engine(shared, spec)
    policy = shared.load_policy()
    # An engine would create the store, and finding nothing in it would pass for success.
    shared.admin().close()
    return Engine(policy, store=shared.store, mode=shared.mode)


class Passes:
    """Makes passes, and prints what they do. `serve` has one too."""

    def __init__(self, engine: Engine, interrupts: Interrupts, send: bool, json: bool) -> None:
        self._admin, self._runner = Admin.of(engine), runner_of(engine)
        self._interrupts, self._send, self._json = interrupts, send, json
        self._reconciler = Reconciler(
            self._admin,
            self._runner,
            interruptible=interrupts.first_calls,
            tell=partial(_say_event, json),
        )

    def make_one(self) -> list[Unsettled]:
        output.require_reader()
        told = len(self._reconciler.without_proof)
        self._reconciler.run_pass(self._send)
        for operation, why in [*self._reconciler.without_proof][told:]:
            output.warn(f"For {operation}, {why}.")
        return find_unsettled(self._runner, self._send)

    def watch(self) -> None:
        """Say each thing once: what is unsettled when that changes, and a store's trouble."""
        said: list[Unsettled] = []
        trouble, policy_file = None, _PolicyFile(self._admin.policy)
        while True:
            policy_file.warn_if_changed()
            try:
                # Live workers always have something in flight, which is no news.
                left = [each for each in self.make_one() if each.why is not Why.IN_FLIGHT]
            except StoreError as error:
                if str(error) != trouble:
                    output.warn(f"{error} The watch goes on.")
                trouble = str(error)
            else:
                if trouble is not None:
                    output.say("The store answers again.", err=True)
                self.say_unsettled([each for each in left if each not in said])
                said, trouble = left, None
            self._interrupts.raise_if_signalled()
            time.sleep(_BETWEEN_PASSES_S)

    def say_unsettled(self, groups: list[Unsettled]) -> None:
        for group in groups:
            message = (
                f"Unsettled: {output.counted(group.count, f'{group.state} action')} of "
                f"{group.operation}. {_CAUSES[group.why]} To see them, run: "
                + options.offer(self._admin, "list", f"--state {group.state}")
            )
            if self._json:
                output.emit({"event": "unsettled", **attrs.asdict(group), "message": message})
            else:
                output.say(message)


class _PolicyFile:
    """A process keeps the policy that it started with. Whoever edits the file should hear that."""

    def __init__(self, policy: Policy) -> None:
        self._path, self._digest = policy.path, policy.digest
        self._modified_ns: int | None = None

    def warn_if_changed(self) -> None:
        if self._path is None:
            return
        try:
            before, self._modified_ns = self._modified_ns, self._path.stat().st_mtime_ns
            if before in (None, self._modified_ns):
                return
            if load_policy(self._path, schemas=False).digest == self._digest:
                return
        except OSError:
            # An editor may remove the file for a moment as it saves.
            return
        except PolicyError:
            pass
        output.warn(f"{self._path} has changed. The old policy holds until you restart this.")


def _say_event(json: bool, event: str, record: Action | Outcome[Any]) -> None:
    if json:
        fields = listed_fields(record) if isinstance(record, Action) else outcome_fields(record)
        output.emit({"event": event, **fields})
    else:
        output.say(record.message)


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # `Passes` prints its own warnings.
        if record.module != "reconcile":
            output.warn(record.getMessage())


@contextmanager
def log_printed() -> Iterator[None]:
    """A failed alert or page has no caller to tell."""
    LOG.addHandler(printer := _Printer(logging.WARNING))
    try:
        yield
    finally:
        LOG.removeHandler(printer)
