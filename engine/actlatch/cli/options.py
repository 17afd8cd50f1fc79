"""The options that commands share, and the policy and store that they lead to."""

import functools
import json
import os
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import attrs
import click

from actlatch.admin.admin import Admin
from actlatch.cli import output
from actlatch.model.errors import PolicyError
from actlatch.model.states import Mode
from actlatch.policy.policy import Policy
from actlatch.policy.reading import seconds

DEFAULT_POLICY = "actlatch.toml"

Callback = Callable[..., int | None]


@attrs.frozen(kw_only=True)
class Shared:
    """What the shared options said. None means that one was not given."""

    policy: str | None
    store: str | None
    mode: str | None
    json: bool

    @property
    def policy_file(self) -> str:
        return DEFAULT_POLICY if self.policy is None else self.policy

    def load_policy(self) -> Policy:
        return Policy.load(self.policy_file)

    def admin(self, *, urgent: bool = False, operation: str | None = None) -> Admin:
        """Open the store, which must exist. With `--store`, there need be no policy.

        An `urgent` command also goes on past a broken policy, and takes `operation` on trust.
        """
        try:
            policy = self.load_policy()
        except PolicyError as error:
            absent = self.policy is None and not os.path.lexists(DEFAULT_POLICY)
            if self.store is None and urgent:
                raise PolicyError(
                    f"{error}\nTo go on without the policy, name the store with --store FILE."
                ) from None
            if self.store is None or not (urgent or absent):
                raise
            if not absent:
                output.warn(f"Going on without the policy. {str(error).splitlines()[0]}")
            if operation is not None:
                output.warn(f"With no policy, the spelling of {operation} is not checked.")
            policy = _stand_in(operation)
        admin = Admin.open(policy, store=self.store, mode=self.mode)
        if moved_to := admin.moved_to:
            output.warn(f"This store has moved to {moved_to}, and is out of date.")
        return admin


def _stand_in(operation: str | None) -> Policy:
    """A policy for an `Admin` alone. It allows no target."""
    text = 'mode = "live"\n'
    if operation is not None:
        text += f"[operations.{json.dumps(operation, ensure_ascii=False)}]"
    return Policy.parse(text)


def offer(admin: Admin, verb: str, options: str = "") -> str:
    """A command to copy, with the options that lead to this admin's store."""
    return admin.command_line(verb, None, options)


def command(
    name: str, *, mode: str | None = "mock for mock actions; live ones otherwise."
) -> Callable[[Callback], click.Command]:
    """Make a command with the shared options. Its function gets a `Shared` first.

    `mode` is the help for `--mode`, or None for a command without it. The function returns the
    exit code, or None for 0.
    """

    def decorate(function: Callback) -> click.Command:
        @functools.wraps(function)
        def call(
            policy: str | None, store: str | None, json: bool, mode: str | None = None, **own: Any
        ) -> int | None:
            return function(Shared(policy=policy, store=store, mode=mode, json=json), **own)

        made = click.command(name)(call)
        if mode is not None:
            modes = click.Choice([choice.value for choice in Mode])
            made.params.append(click.Option(["--mode"], type=modes, help=mode))
        made.params += [
            click.Option(["--policy"], metavar="FILE", help=f"Default: ./{DEFAULT_POLICY}."),
            click.Option(["--store"], metavar="FILE", help="Or a URL. Default: the policy's."),
            click.Option(["--json"], is_flag=True, help="Print JSON Lines."),
        ]
        return made

    return decorate


def _read_since(
    _context: click.Context, _option: object, text: str | None
) -> datetime | timedelta | None:
    if text is None:
        return None
    try:
        return timedelta(seconds=seconds(text))
    except ValueError:
        pass
    try:
        when = datetime.fromisoformat(text.strip())
    except ValueError:
        raise click.BadParameter(
            "Give a duration of up to 3650d, such as 90m or 2d, or an ISO date or time, such as "
            "2025-03-01 or 2025-03-01T09:30+01:00."
        ) from None
    return when if when.tzinfo else when.replace(tzinfo=UTC)


since = click.option(
    "--since",
    metavar="T",
    callback=_read_since,
    help="A duration such as 2h, or an ISO date or time, in UTC unless it has an offset.",
)
_FILTERS = (
    click.option("--state", metavar="S", help="Only this state, such as unknown."),
    click.option("--reason", metavar="R", help="Only this reason, such as not_sent."),
    click.option("--operation", metavar="O", help="Only this operation."),
    click.option("--target", metavar="T", help="Only this exact target."),
    click.option("--prefix", metavar="TEXT", help="Only ids that start with this very text."),
    since,
    click.option("--limit", metavar="N", type=click.IntRange(min=0), help="Only the oldest N."),
)


def filters(function: Callback) -> Callback:
    """The options that are the arguments of `Admin.each_action`."""
    return functools.reduce(lambda made, add: add(made), reversed(_FILTERS), function)


def pairs(form: str, noun: str) -> Callable[..., dict[str, str] | None]:
    """The callback of an option that is given as NAME=VALUE, any number of times."""

    def read(
        _context: click.Context, _option: object, given: tuple[str, ...]
    ) -> dict[str, str] | None:
        found: dict[str, str] = {}
        for text in given:
            name, equals, value = text.partition("=")
            name = name.strip()
            if not (name and equals):
                raise click.BadParameter(f"Write {form}.")
            if name in found:
                raise click.BadParameter(f"The {noun} {name} is given twice.")
            found[name] = value
        return found or None

    return read


by = click.option("--by", metavar="NAME", help="Who gives the command. Default: your login name.")
