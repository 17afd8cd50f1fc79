"""The policy's alert URLs as the store knows them, and which of them are failing."""

import attrs

from actlatch.model.text import moment, printable, utc
from actlatch.policy.policy import internals
from actlatch.run.setting import Setting
from actlatch.store import alerts
from actlatch.store.base import Transaction


@attrs.frozen
class Channel:
    """One URL, as the policy writes it. `name` is safe to print, and `digest` to store."""

    name: str
    digest: str
    url: str = attrs.field(repr=False)


def channels(setting: Setting) -> list[Channel]:
    return [
        Channel(name, setting.destination_digest(b"alert\0" + url.encode()), url)
        for url, name in internals(setting.policy).alerts.names.items()
    ]


def failures(setting: Setting, tx: Transaction) -> tuple[str, ...]:
    """A sentence for each of the policy's URLs whose last try failed."""
    found = []
    for channel in channels(setting):
        state = alerts.channel_state(tx, setting.space, channel.digest)
        if state.error is not None and state.tried_at is not None:
            tries = "1 try" if state.failures == 1 else f"{state.failures:,} tries"
            found.append(
                f"{channel.name} failed: {printable(state.error)} "
                f"({tries}, the last at {moment(utc(state.tried_at))})."
            )
    return tuple(found)
