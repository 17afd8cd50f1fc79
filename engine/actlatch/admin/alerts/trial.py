"""The trial alert of `check --alerts`."""

import os
from collections.abc import Collection
from contextlib import closing

from actlatch.admin.alerts import wording
from actlatch.admin.alerts.channels import channels, failures
from actlatch.admin.alerts.delivery import Delivery
from actlatch.model.states import Mode
from actlatch.policy.policy import Policy, internals
from actlatch.run.opening import open_under
from actlatch.store import alerts
from actlatch.store.base import Transaction


def send_trial(policy: Policy) -> dict[str, str | None]:
    """Send to every URL at once, and give each one's error by its printable name."""
    message, names = wording.trial(policy), internals(policy).alerts.names
    deliveries = {name: Delivery(url, message) for url, name in names.items()}
    return {name: delivery.error() for name, delivery in deliveries.items()}


def clear_failures(
    policy: Policy, place: str | os.PathLike[str] | None, working: Collection[str]
) -> None:
    """With nothing left to announce, a failure would otherwise stay in `status` once mended."""
    store, setting = open_under(policy, place, Mode.READ_ONLY, create=False, upgrade=False)

    def clear(tx: Transaction) -> None:
        for channel in channels(setting):
            state = alerts.channel_state(tx, setting.space, channel.digest)
            if channel.name in working and state.failures:
                cleared = state._replace(failures=0, error=None)
                alerts.save_channel(tx, setting.space, channel.digest, cleared)

    with closing(store):
        if store.read(lambda tx: failures(setting, tx)):
            store.write(clear, False)
