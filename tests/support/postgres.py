"""A real throwaway PostgreSQL server on loopback."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psycopg

from actlatch import Engine, Policy
from actlatch.store.migrations import tables
from actlatch.store.postgres.store import PostgresStore
from support import Poster, World, policy_text, request

PASSWORD = "SECRET-password"


def add_to_path():
    """Debian keeps the server's programs off the PATH."""
    for folder in sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)[:1]:
        os.environ["PATH"] += os.pathsep + str(folder)


class Server:
    """`durable` syncs to disk, which only a benchmark needs: a kill loses nothing without it."""

    def __init__(self, initdb, durable=False):
        self._programs = Path(initdb).resolve().parent
        self._folder = Path(tempfile.mkdtemp(prefix="actlatch-postgres-"))
        self._names = itertools.count()
        self._durable = durable
        # PostgreSQL refuses to run as root.
        self._as = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}
        (self._folder / "password").write_text(PASSWORD)
        if self._as:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, "nobody")
        options = ["--no-sync", "--encoding=UTF8", "--locale=C", "--auth=password", "-U", "tester"]
        subprocess.run(
            [initdb, *options, f"--pwfile={self._folder}/password", self._folder / "data"],
            check=True,
            capture_output=True,
            **self._as,
        )
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()
        shutil.rmtree(self._folder)

    def url(self, database="postgres", port=None):
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{port or self.port}/{database}"

    def new_database(self):
        name = f"test{next(self._names)}"
        with psycopg.connect(self.url(), autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        return name

    def drop_database(self, name):
        with psycopg.connect(self.url(), autocommit=True) as db:
            db.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def start(self):
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "on" if self._durable else "off",
        }
        command = [self._programs / "postgres", "-D", self._folder / "data"]
        command += [f"--{name}={value}" for name, value in settings.items()]
        self._process = None
        for _ in range(1500):
            # After a kill it refuses to start until the last of its old children has gone.
            if self._process is None or self._process.poll() is not None:
                self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self._as)
            with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
                return
            time.sleep(0.02)
        raise TimeoutError("PostgreSQL did not start.")

    def kill(self):
        """SIGKILL for the server and each of its children, so that nothing is tidied up."""
        pid = self._process.pid
        self._process.send_signal(signal.SIGSTOP)
        children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, check=False)
        for victim in (*map(int, children.stdout.split()), pid):
            with suppress(ProcessLookupError):
                os.kill(victim, signal.SIGKILL)
        self._process.wait()


class PostgresWorld(World):
    """A `World` whose store is a database of its own."""

    def __init__(self, folder, receiver, server):
        super().__init__(folder, receiver)
        self.server, self.database = server, server.new_database()
        self.url = server.url(self.database)

    def store(self, **options):
        return PostgresStore(self.url, skew=lambda: self.clock.offset, **options)

    def sql(self, statement):
        with psycopg.connect(self.url, autocommit=True) as db:
            cursor = db.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def stored_bytes(self):
        return repr([self.sql(f"SELECT * FROM actlatch.{table}") for table in tables()]).encode()

    def holds(self, text):
        return text.encode() in self.stored_bytes()

    def close(self):
        super().close()
        self.server.drop_database(self.database)


def open_engine(url, receiver_url, rules='targets = ["*"]', **options):
    policy = Policy.parse(f'store = "{url}"\n{policy_text(rules)}')
    return Engine(policy, adapters={"notify": Poster(receiver_url, **options)})


def work_through(url, receiver_url, rules, ids):
    """What a worker process does."""
    with open_engine(url, receiver_url, rules, after=lambda *_: time.sleep(0.02)) as engine:
        for id in ids:
            engine.run(request(id, target=id))
