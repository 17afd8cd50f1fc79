"""The offline bootstrap: no inherited key, no real data folder, no socket beyond loopback."""

import ipaddress
import os
import socket
import tempfile
from collections.abc import Callable, Generator
from fnmatch import fnmatchcase
from typing import Any

import pytest
import pytest_socket

_LOOPBACK = ["127.0.0.1", "::1", "localhost"]
_DATA_FOLDERS = ("XDG_DATA_HOME", "XDG_STATE_HOME")
_REMOVED = (
    *("ACTLATCH_*", "ANTHROPIC_*", "AWS_*", "AZURE_*", "OPENAI_*"),
    *("*_APIKEY", "*_CREDENTIALS", "*_KEY", "*PASSWORD", "*_SECRET", "*_TOKEN"),
    # A proxy on loopback would lead off it.
    "*_PROXY",
)


class Offline:
    """A pytest plugin, in force from before the first conftest.py until pytest ends."""

    def __init__(self, config: pytest.Config) -> None:
        self._sockets = pytest.MonkeyPatch()
        self._connect = socket.socket.connect
        self._blocked = False
        hosts = getattr(config.known_args_namespace, "allow_hosts", None)
        self._allowed = _LOOPBACK + ([host.strip() for host in hosts.split(",")] if hosts else [])
        _clean_environment(config)
        config.add_cleanup(self._unblock)
        self._block()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        if _has_own_rules(item):
            self._unblock()
            return (yield)
        yield
        # pytest-socket lifts its block before fixtures are torn down. This finalizer runs first.
        item.addfinalizer(self._block)
        return None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        try:
            return (yield)
        finally:
            self._unblock()
            self._block()

    def _block(self) -> None:
        pytest_socket.socket_allow_hosts(self._allowed, allow_unix_socket=True)
        if self._blocked:
            return
        self._blocked = True
        # pytest-socket watches `connect` alone, and each of these sends packets too.
        for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex"):
            self._sockets.setattr(socket, name, self._guard_lookup(getattr(socket, name)))
        for name in ("connect_ex", "sendto"):
            self._sockets.setattr(socket.socket, name, self._guard(getattr(socket.socket, name)))

    def _unblock(self) -> None:
        self._blocked = False
        self._sockets.undo()
        socket.socket.connect = self._connect  # type: ignore[method-assign]

    def _guard_lookup(self, look_up: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(host: str | bytes | None, *args: Any, **kwargs: Any) -> Any:
            name = host.decode() if isinstance(host, bytes) else host
            if name and name.lower() not in self._allowed and not _is_address(name):
                raise socket.gaierror(socket.EAI_NONAME, f"The tests are offline: {name}")
            return look_up(host, *args, **kwargs)

        return guarded

    def _guard(self, send: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(sock: socket.socket, *args: Any) -> Any:
            address = args[-1]
            if isinstance(address, tuple) and address[0] not in self._allowed:
                raise pytest_socket.SocketConnectBlockedError(self._allowed, address[0])
            return send(sock, *args)

        return guarded


def _clean_environment(config: pytest.Config) -> None:
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    kept = config.getini("actlatch_keep_env")
    # People also separate these with commas, and a glob that ends in one would remove nothing.
    added = " ".join(config.getini("actlatch_scrub_env")).upper().replace(",", " ").split()
    for name in list(os.environ):
        removed = any(fnmatchcase(name.upper(), pattern) for pattern in (*_REMOVED, *added))
        if removed and not any(fnmatchcase(name, pattern) for pattern in kept):
            patch.delenv(name)
    folder = tempfile.TemporaryDirectory(prefix="actlatch-data-")
    config.add_cleanup(folder.cleanup)
    for name in _DATA_FOLDERS:
        patch.setenv(name, folder.name)


def _has_own_rules(item: pytest.Item) -> bool:
    """Whether the test uses one of pytest-socket's ways to let more through."""
    return bool(
        item.get_closest_marker("enable_socket")
        or item.get_closest_marker("allow_hosts")
        or "socket_enabled" in getattr(item, "fixturenames", ())
        or item.config.getoption("force_enable_socket", False)
    )


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
