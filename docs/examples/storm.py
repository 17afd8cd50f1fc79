"""Send a file of rows to a server that fails on purpose, and kill the sender again and again.

The server loses a tenth of its replies, drops a tenth of the requests before it acts, and answers
503 to one in twenty. Each way of sending is started again until every row is done, with no
operator's command. Every count is the server's own.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

POLICY = """\
mode = "live"

[operations.pay]
adapter = "http"
targets = ["*"]
timeout = "1s"
tries = 5
backoff = "10ms"
keep_payload = "1d"
%(keys)s

[operations.pay.options]
url = "%(url)s/payments/{target}"
"""
VERIFY = """
[operations.pay.options.verify]
url = "%(url)s/payments?reference={key}"
found_if = { "data.0.reference" = "{key}" }
absent_if = { data = [] }
"""
KEYS = {"idempotent_for": 'idempotent_for = "1d"', "absent_after": 'absent_after = "2s"'}
CONTROL = "a plain retry loop"

# It notes each row that is done, so that it can go on after a kill.
RETRY_LOOP = """\
import http.client, pathlib, sys
address, rows, log = sys.argv[1], int(sys.argv[2]), pathlib.Path("done")
for row in range(len(log.read_bytes()) if log.exists() else 0, rows):
    status = None
    while status != 201:
        connection = http.client.HTTPConnection(address, timeout=5)
        try:
            connection.request("POST", f"/payments/{row}", "{}")
            status = connection.getresponse().status
        except (OSError, http.client.HTTPException):
            pass
        connection.close()
    with log.open("ab") as file:
        file.write(b".")
"""
SEARCH_LAG_S = 0.5
MOST_ROUNDS = 50
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class Payments(ThreadingHTTPServer):
    """With `drops_repeats`, a key has one effect. Its search finds a payment only after a lag."""

    request_queue_size = 128

    def __init__(self, drops_repeats: bool) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.drops_repeats, self.chance = drops_repeats, random.Random(1)
        self.effects: Counter[str] = Counter()
        self.paid_at: dict[str | None, float] = {}
        self.lock = threading.Lock()

    def pay(self, row: str, key: str | None) -> None:
        with self.lock:
            if not (self.drops_repeats and key in self.paid_at):
                self.effects[row] += 1
                self.paid_at.setdefault(key, time.monotonic())

    def handle_error(self, request: object, client_address: object) -> None:
        """A killed sender breaks its connections."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Payments

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        luck = self.server.chance.random()
        # Half of the 503s come before the effect, and half after it.
        if luck >= 0.125:
            self.server.pay(self.path.rpartition("/")[2], self.headers["Idempotency-Key"])
        if luck < 0.1 or 0.15 <= luck < 0.25:
            self.close_connection = True
        else:
            self.reply(503 if luck < 0.15 else 201, {})

    def do_GET(self) -> None:
        (key,) = parse_qs(urlsplit(self.path).query)["reference"]
        visible = self.server.paid_at.get(key, float("inf")) + SEARCH_LAG_S < time.monotonic()
        if self.server.chance.random() < 0.1:
            self.close_connection = True
        else:
            self.reply(200, {"data": [{"reference": key}] if visible else []})

    def reply(self, status: int, data: object) -> None:
        body = json.dumps(data).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


class Result(NamedTuple):
    """`done` is how many rows the sender holds to be sent. The other counts are the server's."""

    kills: int
    done: int
    once: int
    duplicated: int
    missing: int


def storm(way: str, rows: int, kills: int, folder: Path) -> Result:
    """`way` is a key of `KEYS`, or `CONTROL`."""
    with Payments(drops_repeats=way == "idempotent_for") as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        if way == CONTROL:
            send = [sys.executable, "-c", RETRY_LOOP, server.address, str(rows)]
        else:
            write_files(way, rows, f"http://{server.address}", folder)
            send = actlatch("run", "rows.csv", "--concurrency", "16", "--stop-after", "0")
        killed = sum(
            kill_at(rows * n // (kills + 1), send, server, folder) for n in range(1, kills + 1)
        )
        subprocess.run(send, cwd=folder, **QUIET)
        done = len((folder / "done").read_bytes()) if way == CONTROL else reconcile(rows, folder)
        server.shutdown()
    times = Counter(min(server.effects[str(row)], 2) for row in range(rows))
    return Result(killed, done, once=times[1], duplicated=times[2], missing=times[0])


def actlatch(*words: str) -> list[str]:
    return [sys.executable, "-m", "actlatch", *words]


def write_files(way: str, rows: int, url: str, folder: Path) -> None:
    policy = POLICY + (VERIFY if way == "absent_after" else "")
    (folder / "actlatch.toml").write_text(policy % {"keys": KEYS[way], "url": url})
    lines = (f"pay:{row},pay,{row},10\n" for row in range(rows))
    (folder / "rows.csv").write_text("id,operation,target,amount\n" + "".join(lines))


def kill_at(arrived: int, command: list[str], server: Payments, folder: Path) -> bool:
    """Start the sender, and kill it once it is sending and that many rows have arrived."""
    goal = max(arrived, len(server.effects) + 1)
    with subprocess.Popen(command, cwd=folder, **QUIET) as sender:
        while len(server.effects) < goal and sender.poll() is None:
            time.sleep(0.002)
        sender.kill()
    return sender.returncode < 0


def reconcile(rows: int, folder: Path) -> int:
    """Make passes until nothing is left to settle. Returns the number of confirmed rows."""
    for _ in range(MOST_ROUNDS):
        status = subprocess.check_output(actlatch("status", "--json"), cwd=folder)
        confirmed = json.loads(status)["counts"].get("confirmed", 0)
        if confirmed == rows:
            break
        time.sleep(0.5)
        subprocess.run(actlatch("reconcile", "--send"), cwd=folder, **QUIET)
    return int(confirmed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--kills", type=int, default=2)
    args = parser.parse_args()
    print(f"\n== A storm: {args.rows:,} rows to a server that loses requests and replies\n")
    print(f"{'sent with':20}", *(f"{name:>10}" for name in Result._fields), flush=True)
    for way in (CONTROL, *KEYS):
        with tempfile.TemporaryDirectory() as folder:
            result = storm(way, args.rows, args.kills, Path(folder))
        print(f"{way:20}", *(f"{count:>10,}" for count in result), flush=True)
        if way != CONTROL and (result.done, result.once) != (args.rows, args.rows):
            sys.exit("The storm expected every row to be confirmed, with one effect each.")


if __name__ == "__main__":
    main()
