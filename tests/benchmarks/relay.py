"""A relay on loopback that holds each byte for a while, as the way to a managed database does."""

import multiprocessing
import select
import socket
import time
from collections import deque
from contextlib import contextmanager, suppress


@contextmanager
def relayed(port, delay_s):
    """The port of a relay to `port`. It has a process of its own, so it waits for nobody's GIL."""
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        context = multiprocessing.get_context("spawn")
        process = context.Process(target=_relay, args=(listener, port, delay_s))
        process.start()
        try:
            yield listener.getsockname()[1]
        finally:
            process.kill()
            process.join()


def _relay(listener, port, delay_s):
    peers, held = {}, deque()
    while True:
        # select, since poll and epoll would round the wait up to a whole millisecond.
        wait_s = max(held[0][0] - time.monotonic(), 0) if held else None
        ready, _, _ = select.select([listener, *peers], [], [], wait_s)
        for end in ready:
            if end is listener:
                client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                peers |= {client: server, server: client}
                for each in (client, server):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            elif end in peers:
                data = b""
                with suppress(OSError):
                    data = end.recv(65536)
                held.append((time.monotonic() + delay_s, peers[end], data))
                if not data:
                    del peers[peers.pop(end)]
                    end.close()
        while held and held[0][0] <= time.monotonic():
            _, end, data = held.popleft()
            with suppress(OSError):
                end.sendall(data) if data else end.close()
