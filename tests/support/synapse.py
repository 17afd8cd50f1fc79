"""A real Synapse on loopback, and people who use it.

Synapse pins many packages, so it gets an environment of its own, in the user's cache folder.
"""

import atexit
import fcntl
import functools
import itertools
import json
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import quote

import httpx

from actlatch.testing.receiver import Reply
from support import eventually

VERSION = "1.163.2"
NO_LIMIT = {"per_second": 10_000, "burst_count": 10_000}
_numbers = itertools.count(1)


def install():
    """The Python that has Synapse. pip is another process, so the offline guard lets it be."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "actlatch-tests")
    cache.mkdir(parents=True, exist_ok=True)
    venv = cache / f"synapse-{VERSION}-{sys.implementation.cache_tag}"
    python, done = venv / "bin/python", venv / "installed"
    with (cache / "synapse.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (done.exists() and python.exists()):
            subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
            pip = [python, "-I", "-m", "pip", "install", "--quiet", f"matrix-synapse=={VERSION}"]
            subprocess.run(pip, check=True, timeout=900)
            done.touch()
    return python


@functools.cache
def shared():
    """The one server of this process. Tests keep apart by making their own accounts and rooms."""
    stack = ExitStack()
    atexit.register(stack.close)
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="actlatch-synapse-"))
    return stack.enter_context(Synapse(Path(folder)))


class Synapse:
    def __init__(self, folder):
        self._python, self._folder = install(), folder
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        # No connection is kept, since a forked child would share it.
        self.http = httpx.Client(
            base_url=f"{self.url}/_matrix/client/v3",
            timeout=60,
            limits=httpx.Limits(max_keepalive_connections=0),
        )
        listener = {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http"}
        config = {
            "server_name": "localhost",
            "listeners": [listener | {"resources": [{"names": ["client"]}]}],
            "database": {"name": "sqlite3", "args": {"database": str(folder / "synapse.db")}},
            "signing_key": "ed25519 a_test " + "A" * 43,
            "macaroon_secret_key": "test",
            "federation_domain_whitelist": [],
            "federation_sender_instances": ["nobody"],
            "trusted_key_servers": [],
            "report_stats": False,
            "enable_media_repo": False,
            "enable_registration": True,
            "enable_registration_without_verification": True,
            "bcrypt_rounds": 4,
            "rc_message": NO_LIMIT,
            "rc_registration": NO_LIMIT,
            "rc_room_creation": NO_LIMIT,
            "rc_login": dict.fromkeys(("address", "account"), NO_LIMIT),
            "rc_joins": {"local": NO_LIMIT},
            "rc_invites": dict.fromkeys(("per_room", "per_user", "per_issuer"), NO_LIMIT),
        }
        # JSON is YAML too.
        (folder / "homeserver.yaml").write_text(json.dumps(config))

    def __enter__(self):
        self._start()
        return self

    def __exit__(self, *_error):
        self._kill()
        self.http.close()

    def crash_and_restart(self):
        self._kill()
        self._start()

    def relay(self, request):
        """Pass on what a `Receiver` got, so that a test can step in before or after."""
        token = {"Authorization": request.headers["authorization"]}
        url = self.url + request.path
        reply = self.http.request(request.method, url, headers=token, content=request.body)
        return Reply(reply.status_code, body=reply.content)

    def limit(self, account):
        """Let the account send three events, and then one in 1,000 s. Call it before the first."""
        with closing(sqlite3.connect(self._folder / "synapse.db", timeout=60)) as db, db:
            db.execute("INSERT INTO ratelimit_override VALUES (?, 0.001, 3)", (account.id,))

    def account(self):
        name = f"user{next(_numbers)}"
        body = {"username": name, "password": "test", "auth": {"type": "m.login.dummy"}}
        return Account(self, self.http.post("/register", json=body).raise_for_status().json())

    def _start(self):
        log = self._folder / "synapse.log"
        command = [self._python, "-I", "-m", "synapse.app.homeserver", "-c", "homeserver.yaml"]
        with log.open("a") as output:
            self._process = subprocess.Popen(
                command, cwd=self._folder, stdout=output, stderr=output
            )

        def answers():
            assert self._process.poll() is None, log.read_text()[-3000:]
            try:
                return self.http.get("/login").is_success
            except httpx.TransportError:
                return False

        try:
            eventually(answers, 180)
        except BaseException:
            self._kill()
            raise

    def _kill(self):
        self._process.kill()
        self._process.wait()


class Account:
    def __init__(self, server, login):
        self.server, self.id, self.token = server, login["user_id"], login["access_token"]

    def call(self, method, *path, params=None, **body):
        reply = self.server.http.request(
            method,
            "/".join(quote(part, safe="") for part in path),
            headers={"Authorization": f"Bearer {self.token}"},
            params=params,
            json=None if method == "GET" else body,
        )
        assert reply.is_success, reply.text
        return reply.json()

    def on_another_device(self):
        who = {"type": "m.id.user", "user": self.id}
        login = self.call("POST", "login", type="m.login.password", identifier=who, password="test")
        return Account(self.server, login)

    def room(self, *members):
        room = self.call("POST", "createRoom", preset="public_chat")["room_id"]
        for member in members:
            member.join(room)
        return room

    def join(self, room):
        self.call("POST", "join", room)

    def alias(self, room):
        alias = f"#room{next(_numbers)}:localhost"
        self.call("PUT", "directory", "room", alias, room_id=room)
        return alias

    def remove(self, room, member, how="kick"):
        self.call("POST", "rooms", room, how, user_id=member.id)

    def encrypt(self, room):
        state = ("rooms", room, "state", "m.room.encryption")
        self.call("PUT", *state, algorithm="m.megolm.v1.aes-sha2")

    def send(self, room, kind, content):
        path = ("rooms", room, "send", kind, uuid.uuid4().hex)
        return self.call("PUT", *path, **content)["event_id"]

    def say(self, room, text, **more):
        return self.send(room, "m.room.message", {"msgtype": "m.text", "body": text} | more)

    def redact(self, room, event_id):
        self.call("PUT", "rooms", room, "redact", event_id, uuid.uuid4().hex)

    def messages(self, room, sender):
        """What `sender` has said in the room, oldest first, as this account sees it."""
        only = json.dumps({"types": ["m.room.message"], "senders": [sender.id]})
        params = {"dir": "f", "limit": 1000, "filter": only}
        return self.call("GET", "rooms", room, "messages", params=params)["chunk"]

    def texts(self, room, sender):
        return [message["content"].get("body") for message in self.messages(room, sender)]
