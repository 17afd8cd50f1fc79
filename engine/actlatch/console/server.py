"""uvicorn on a thread, which leaves the main thread to handle signals and to reconcile."""

import errno
import os
import socket
import threading
from typing import Self

import uvicorn
from starlette.types import ASGIApp

from actlatch.model.errors import ActlatchError
from actlatch.model.text import printable


def listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        # A name with both kinds of address, such as localhost, gets its IPv4 one.
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        listener = socket.create_server(address, family=family)
    except socket.gaierror:
        cause = "That name has no address."
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            cause = "The port is in use. Choose another with --port."
        else:
            cause = f"{os.strerror(error.errno or 0)}."
    else:
        # Connections inherit this. Without it, a small answer waits 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
    raise ActlatchError(f"Cannot listen on {printable(host)}, port {port}. {cause}")


class Server:
    """Serves within `with`. At the end, requests under way get `grace_s` to finish."""

    def __init__(self, app: ASGIApp, listener: socket.socket, root_path: str, grace_s: int) -> None:
        config = uvicorn.Config(
            app,
            root_path=root_path,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=grace_s,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        while not self._server.started:
            self._thread.join(0.01)
            if not self._thread.is_alive():
                raise ActlatchError("The web server did not start.")
        return self

    def __exit__(self, *_exception: object) -> None:
        self._server.should_exit = True
        self._thread.join()
