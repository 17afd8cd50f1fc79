"""Real throwaway servers on loopback: PostgreSQL, a standby of it, and PgBouncer."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psycopg

from actlatch import Engine, Policy
from actlatch.store.migrations import tables
from actlatch.store.postgres.store import PostgresStore
from support import Poster, World, eventually, policy_text, request

PASSWORD = "SECRET-password"
# Neither PostgreSQL nor PgBouncer runs as root.
_UNPRIVILEGED = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}


def add_to_path():
    """Debian keeps the servers' programs off a user's PATH."""
    os.environ["PATH"] += os.pathsep + "/usr/sbin"
    for folder in sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)[:1]:
        os.environ["PATH"] += os.pathsep + str(folder)


def _new_folder(**files):
    folder = Path(tempfile.mkdtemp(prefix="actlatch-postgres-"))
    for name, text in files.items():
        (folder / name).write_text(text)
    for path in (folder, *folder.iterdir()) if _UNPRIVILEGED else ():
        shutil.chown(path, "nobody")
    return folder


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _launch(command, url):
    process = None
    for _ in range(1500):
        # After a kill, PostgreSQL refuses to start until the last of its old children has gone.
        if process is None or process.poll() is not None:
            process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **_UNPRIVILEGED)
        with suppress(psycopg.OperationalError), psycopg.connect(url):
            return process
        time.sleep(0.02)
    process.kill()
    raise TimeoutError(f"{command[0]} did not start.")


def sql(url, statement, values=None):
    with psycopg.connect(url, autocommit=True) as db:
        cursor = db.execute(statement, values)
        return cursor.fetchall() if cursor.description else None


class Server:
    """`durable` syncs to disk, which only a benchmark needs: a kill loses nothing without it."""

    def __init__(self, initdb, durable=False, standby_of=None):
        self._programs = Path(initdb).resolve().parent
        self._folder = _new_folder(password=PASSWORD)
        self._names = itertools.count()
        self._durable = durable
        if standby_of is None:
            command = [initdb, "--encoding=UTF8", "--locale=C", "--auth=password", "-U", "tester"]
            command.append(f"--pwfile={self._folder}/password")
        else:
            command = [self._programs / "pg_basebackup", "--write-recovery-conf", "-c", "fast"]
            command.append(f"--dbname={standby_of.url()}")
        command += ["--no-sync", "-D", self._folder / "data"]
        subprocess.run(command, check=True, capture_output=True, **_UNPRIVILEGED)
        self.port = _free_port()
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()
        shutil.rmtree(self._folder)

    def url(self, database="postgres", port=None):
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{port or self.port}/{database}"

    def sql(self, statement, values=None):
        return sql(self.url(), statement, values)

    def new_database(self):
        name = f"test{next(self._names)}"
        self.sql(f"CREATE DATABASE {name}")
        return name

    def drop_database(self, name):
        self.sql(f"DROP DATABASE {name} WITH (FORCE)")

    def start(self):
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "on" if self._durable else "off",
            "max_connections": 200,
        }
        command = [self._programs / "postgres", "-D", self._folder / "data"]
        command += [f"--{name}={value}" for name, value in settings.items()]
        self._process = _launch(command, self.url())

    def stop_following(self):
        """Cut this standby off from its primary, as a broken link would."""
        self.sql("ALTER SYSTEM SET primary_conninfo = ''")
        self.sql("SELECT pg_reload_conf()")
        eventually(lambda: not self.sql("SELECT pid FROM pg_stat_wal_receiver"), 60)

    def promote(self):
        assert self.sql("SELECT pg_promote()") == [(True,)]

    def kill(self):
        """SIGKILL for the server and each of its children, so that nothing is tidied up."""
        pid = self._process.pid
        self._process.send_signal(signal.SIGSTOP)
        children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, check=False)
        for victim in (*map(int, children.stdout.split()), pid):
            with suppress(ProcessLookupError):
                os.kill(victim, signal.SIGKILL)
        self._process.wait()


class Pair:
    """A primary and its standby. `url` names the standby first, which a client must pass over."""

    def __init__(self, initdb, synchronous):
        with ExitStack() as stack:
            self.primary = stack.enter_context(Server(initdb))
            self.standby = stack.enter_context(Server(initdb, standby_of=self.primary))
            if synchronous:
                self.primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
                self.primary.sql("SELECT pg_reload_conf()")
            streaming = [("streaming", "sync" if synchronous else "async")]
            query = "SELECT state, sync_state FROM pg_stat_replication"
            eventually(lambda: self.primary.sql(query) == streaming, 60)
            self._stack = stack.pop_all()
        self.url = self.primary.url().replace("@", f"@127.0.0.1:{self.standby.port},")

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self._stack.close()

    def wait_for_the_standby(self):
        [(position,)] = self.primary.sql("SELECT pg_current_wal_lsn()")
        query = "SELECT pg_last_wal_replay_lsn() >= %s"
        eventually(lambda: self.standby.sql(query, (position,)) == [(True,)], 60)

    def fail_over(self):
        self.primary.kill()
        self.standby.promote()


class Bouncer:
    """PgBouncer in transaction mode, before every database of a server."""

    def __init__(self, pgbouncer, server):
        self._server, self.port = server, _free_port()
        self._folder = _new_folder(users=f'"tester" "{PASSWORD}"\n', settings="")
        (self._folder / "settings").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = plain\nauth_file = {self._folder}/users\n"
            "pool_mode = transaction\nserver_round_robin = 1\nmax_client_conn = 400\n"
        )
        command = [pgbouncer, self._folder / "settings"]
        self._process = _launch(command, server.url(port=self.port))

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def url(self, database):
        """Three server connections are opened, so a client's next transaction gets another."""
        url = self._server.url(database, self.port)
        with ExitStack() as stack:
            for _ in range(3):
                stack.enter_context(psycopg.connect(url)).execute("SELECT 1")
        return url


class PostgresWorld(World):
    """A `World` whose store is a database of its own, reached directly or through `bouncer`."""

    def __init__(self, folder, receiver, server, bouncer=None):
        super().__init__(folder, receiver)
        self.server, self.database = server, server.new_database()
        self.url = (bouncer or server).url(self.database)

    def store(self, **options):
        return PostgresStore(self.url, skew=lambda: self.clock.offset, **options)

    def sql(self, statement):
        return sql(self.server.url(self.database), statement)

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
