"""The guard: the proxy's lifetime, and the Playwright contexts that use it."""

import inspect
import os
import tempfile
from collections.abc import Awaitable, Callable, Iterable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

from actlatch.browser.capture import Capture
from actlatch.browser.certificates import CertificateAuthority, site_trust
from actlatch.browser.gate import Gate
from actlatch.browser.held import Held
from actlatch.browser.judge import Judge
from actlatch.browser.proxy import Proxy
from actlatch.browser.rules import parse_rules, strings
from actlatch.browser.script import page_script
from actlatch.model.errors import ActlatchError

if TYPE_CHECKING:
    from playwright import async_api, sync_api

# Playwright puts a proxy of its own in front for client certificates.
_RESERVED_OPTIONS = ("proxy", "ignore_https_errors", "client_certificates")


class Guard:
    """Lets a browser read a site and take the `allow`ed steps, and holds every other write.

    A rule is an optional method and a glob on the path or the whole URL. `final` holds reads too,
    and wins over `allow`. `final_buttons` are globs on a label, or `step > label`. `ignore` holds
    without a record. `ca_file` adds a CA certificate for the site's certificate. `on_held` gets
    each record on one of the proxy's threads, and nothing that it does lets the request go.

    The proxy runs for one `with` block. After it, the guard's contexts can reach nothing.
    """

    # For a browser that another program starts. Set inside the block, as is `_page_script` always.
    _proxy_url: str
    _ca_certificate_file: Path
    _spki_hash: str

    def __init__(
        self,
        *,
        allow: Iterable[str] = (),
        final: Iterable[str] = (),
        final_buttons: Iterable[str] = (),
        ignore: Iterable[str] = (),
        ca_file: str | os.PathLike[str] | None = None,
        on_held: Callable[[Held], object] | None = None,
        _port: int = 0,
        _capture: Capture | None = None,
    ) -> None:
        if inspect.iscoroutinefunction(on_held):
            raise TypeError("`on_held` runs on the proxy's threads, so it cannot be async.")
        self._judge = Judge(
            parse_rules(allow, "allow"),
            parse_rules(final, "final"),
            parse_rules(ignore, "ignore"),
            on_held,
            _capture,
        )
        self._page_script = page_script(strings(final_buttons, "final_buttons"), bool(_capture))
        self._trust = cache(partial(site_trust, None if ca_file is None else Path(ca_file)))
        if ca_file is not None:
            self._trust()
        self._port = _port
        self._running: ExitStack | None = None
        self._used = False

    def __enter__(self) -> Self:
        if self._used:
            raise ActlatchError("A guard serves one `with` block. Make a new one.")
        self._used = True
        ca = CertificateAuthority()
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="actlatch-guard-"))
            self._ca_certificate_file = Path(folder, "ca.pem")
            self._ca_certificate_file.write_bytes(ca.pem)
            proxy = Proxy(self._judge, ca, self._trust, self._port)
            stack.callback(proxy.close)
            self._proxy_url, self._spki_hash = proxy.url, ca.spki_hash
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_exception: object) -> None:
        running, self._running = self._running, None
        if running:
            running.close()

    @property
    def held(self) -> list[Held]:
        """A copy of the record, oldest first. It stays readable after the block."""
        return self._judge.held

    def wait_for(self, count: int = 1, timeout: float = 30) -> list[Held]:
        """`held`, once it has at least `count` records. Raises `TimeoutError`."""
        return self._judge.wait_for(count, timeout)

    @overload
    def new_context(
        self, browser: "sync_api.Browser", **options: Any
    ) -> "sync_api.BrowserContext": ...

    @overload
    def new_context(
        self, browser: "async_api.Browser", **options: Any
    ) -> "Awaitable[async_api.BrowserContext]": ...

    def new_context(self, browser: Any, **options: Any) -> Any:
        """A guarded context, to be awaited if the browser is async. `options` are Playwright's."""
        self._require_running()
        if browser.browser_type.name != "chromium":
            raise ActlatchError("The guard works with Chromium only.")
        for name in _RESERVED_OPTIONS:
            if options.pop(name, None):
                raise ActlatchError(f"A guarded context cannot take the option `{name}`.")
        # Playwright cannot give one context a CA certificate. This context sees no certificate but
        # the proxy's, and the proxy checks the site's.
        context = browser.new_context(
            proxy={"server": self._proxy_url, "bypass": "<-loopback>"},
            ignore_https_errors=True,
            **options,
        )
        if inspect.isawaitable(context):
            return self._with_script(context)
        context.add_init_script(self._page_script)
        return context

    async def _with_script(self, pending: Awaitable[Any]) -> Any:
        context = await pending
        await context.add_init_script(self._page_script)
        return context

    def _require_running(self) -> None:
        if not self._running:
            raise ActlatchError("The guard is not running. Use it inside its `with` block.")


class ManagedGuard(Guard):
    """A guard with the members that only actlatch uses: for a live run, and for `rehearse`."""

    @property
    def proxy_url(self) -> str:
        return self._proxy_url

    @property
    def spki_hash(self) -> str:
        return self._spki_hash

    @property
    def page_script(self) -> str:
        return self._page_script

    def let_one_final_through(self, too_late: Callable[[], bool] = bool) -> Gate:
        """Arm the guard, once in its life, to pass one final request and lift the script's hold.

        That request is the first that `final` matches with the rule's own method, or with any write
        if it names none, or else the first allowed write after a final button. From then on every
        write is held, allowed or not.
        """
        self._require_running()
        return self._judge.open_gate(too_late)
