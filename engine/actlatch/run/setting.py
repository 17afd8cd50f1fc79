"""What every run and every operator's command of one engine have in common."""

import hmac
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import attrs

from actlatch.model.payload import FrozenDict
from actlatch.model.request import Request
from actlatch.model.states import Mode, Verdict
from actlatch.policy.policy import Policy

GuardFunction = Callable[[Request], Any]


@attrs.frozen(kw_only=True)
class Setting:
    """The policy, mode, key and clock of one engine.

    `flags` are the options that a printed `actlatch` command needs in order to find this store.
    """

    policy: Policy
    mode: Mode
    key: bytes = attrs.field(repr=False)
    clock: Callable[[], float]
    # How far `clock`, which is the store's, is ahead of this host's, which adapters go by.
    shift_s: Callable[[], float] = float
    # Given the operation and the guards' verdicts at the end of each run.
    on_verdicts: Callable[[str, Mapping[str, Verdict]], None] | None = None
    flags: tuple[str, ...] = ()
    guards: Mapping[str, GuardFunction] = FrozenDict()
    space: str = attrs.field(init=False)

    @space.default
    def _space(self) -> str:
        return "mock" if self.mode is Mode.MOCK else "live"

    @cached_property
    def _keyed(self) -> hmac.HMAC:
        return hmac.new(self.key, digestmod="sha256")

    def _digest(self, message: bytes) -> bytes:
        # `hmac.digest` would set the key up on each call, and release the GIL.
        mac = self._keyed.copy()
        mac.update(message)
        return mac.digest()

    # Each of these digests is part of the store format.

    def fingerprint(self, canonical_payload: bytes) -> bytes:
        return self._digest(b"payload\0" + canonical_payload)

    def attempt_key(self, id: str) -> str:
        """Shaped as a version 4 UUID, which some services insist on."""
        x = self._digest(f"key\0{self.space}\0{id}".encode()).hex()
        return f"{x[:8]}-{x[8:12]}-4{x[13:16]}-a{x[17:20]}-{x[20:32]}"

    def recipient_digest(self, recipient: str) -> str:
        """Recipients are stored only as digests, since one may come from the payload."""
        return self._digest(f"recipient\0{recipient}".encode())[:10].hex()

    def destination_digest(self, destination: bytes) -> str:
        return self._digest(b"destination\0" + destination)[:16].hex()

    def route_digest(self, route: bytes) -> str:
        return self._digest(b"route\0" + route)[:12].hex()

    def event_digest(self, target: str, id: str) -> bytes:
        text = f"event\0{len(target)}\0{target}{id}"
        return self._digest(text.encode(errors="surrogatepass"))[:16]
