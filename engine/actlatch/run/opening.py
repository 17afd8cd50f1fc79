"""From a policy and a caller's choices to an open store, and the setting that runs share."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from actlatch.model.states import Mode
from actlatch.model.store_address import is_url, without_secrets
from actlatch.model.text import printable
from actlatch.policy.policy import Policy, choose_mode, store_path
from actlatch.run.setting import Setting
from actlatch.store.base import Store
from actlatch.store.opening import open_store
from actlatch.store.sqlite.memory import MemoryStore


def open_under(
    policy: Policy,
    store: str | os.PathLike[str] | Store | None,
    mode: str | None,
    *,
    create: bool,
    upgrade: bool = True,
) -> tuple[Store, Setting]:
    """`store` and `mode` override the policy's."""
    if not isinstance(policy, Policy):
        raise TypeError('The first argument is a Policy, such as Policy.load("actlatch.toml").')
    chosen = choose_mode(policy, mode)
    place = store_path(policy) if store is None else store
    opened = place if isinstance(place, Store) else open_store(place, create, upgrade)
    flags: list[str] = []
    if policy.path is not None and policy.path != Path("actlatch.toml").resolve():
        flags += ["--policy", str(policy.path)]
    if store is not None or policy.path is None:
        has_url = isinstance(place, str) and is_url(place)
        flags += ["--store", printable(without_secrets(str(place))) if has_url else opened.name]
    if (chosen is Mode.MOCK) != (policy.mode is Mode.MOCK):
        flags += ["--mode", chosen]
    setting = Setting(
        policy=policy,
        mode=chosen,
        key=opened.key,
        clock=lambda: time.time() + opened.ahead_s + opened.shift_s,
        shift_s=lambda: opened.ahead_s + opened.shift_s,
        flags=(*flags,),
    )
    return opened, setting


def open_throwaway(clock: Callable[[], float]) -> MemoryStore:
    """An empty store that no file backs, and whose time is `clock`."""
    return MemoryStore(clock)
