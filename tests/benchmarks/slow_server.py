"""An HTTP server that answers each POST after 20 ms, and takes little of the processor itself.

It prints its port. A GET says how many POSTs came since the last GET, and how many seconds passed
from the first one's arrival to the last one's answer.
"""

import asyncio
import json
import re
import time
from contextlib import closing, suppress

DELAY_S = 0.02
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"

spans = []


async def answer(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    if head.startswith(b"GET"):
        tally = [len(spans), spans[-1][1] - min(spans)[0]]
        spans.clear()
        return tally
    arrived = time.perf_counter()
    await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
    await asyncio.sleep(DELAY_S)
    spans.append((arrived, time.perf_counter()))
    return {"ok": True}


async def converse(reader, writer):
    with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            body = json.dumps(await answer(reader)).encode()
            writer.write(HEAD % len(body) + body)


async def serve():
    server = await asyncio.start_server(converse, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(serve())
