"""A real PostgreSQL, which a test may kill or promote, and a real PgBouncer."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psutil
import psycopg

from tests.server.harness import eventually, free_port
from tests.support import family, survivors

PASSWORD = "only-for-tests"


def programs():
    """Debian keeps the server's programs off the PATH."""
    folders = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    initdb = shutil.which("initdb", path=os.pathsep.join(folders))
    return initdb and Path(initdb).resolve().parent


def _signal(processes, number):
    for each in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            each.send_signal(number)


def _own_folder(prefix):
    """With the words to put before a command, since neither program runs as root."""
    folder = Path(tempfile.mkdtemp(prefix=prefix))
    if os.geteuid():
        return folder, []
    shutil.chown(folder, "nobody")
    return folder, ["setpriv", "--reuid=nobody", "--pdeathsig=QUIT", "env", f"HOME={folder}"]


def _answers(url):
    with contextlib.suppress(psycopg.OperationalError), psycopg.connect(url):
        return True


class Postgres(contextlib.AbstractContextManager):
    """On loopback, or on a `host` of a test's network, where it wants TLS and a password.

    Given a `primary`, it is its standby. The test's own statements go through a socket file.
    """

    def __init__(self, primary=None, host=None):
        self._folder, self._as_user = _own_folder("muse-postgres-")
        self._host, self.port = host, free_port()
        self.ip = host.ip if host else "127.0.0.1"
        if primary:
            source = f"--host={primary._folder}", f"--port={primary.port}", "--checkpoint=fast"
            self._run("pg_basebackup", *source)
            (self._folder / "data/standby.signal").touch()
            upstream = f"host={primary.ip} port={primary.port} user=muse password={PASSWORD}"
            self._configure(primary_conninfo=upstream)
        else:
            self._run("initdb", "--auth=trust", "--encoding=UTF8", "--no-locale")
        if host:
            self._secure(host.tls)
        self.start()
        if host and not primary:
            self.execute(f"ALTER ROLE muse PASSWORD '{PASSWORD}'")

    @property
    def address(self):
        return f"{self.ip}:{self.port}"

    def start(self):
        options = "-D", "data", "-h", self.ip, "-p", str(self.port), "-k", self._folder
        entering = self._host.entering if self._host else ()
        self._process = subprocess.Popen(
            [*entering, *self._as_user, programs() / "postgres", *options],
            cwd=self._folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        eventually(lambda: _answers(self.local_url()))

    def kill(self):
        processes = family(self._process)
        _signal(processes, signal.SIGKILL)
        self._process.wait()
        assert survivors(processes) == []
        (self._folder / "data/postmaster.pid").unlink()

    @contextlib.contextmanager
    def frozen(self):
        """Its sockets stay open, and the kernel goes on acknowledging what they are sent."""
        postmaster = psutil.Process(self._process.pid)
        postmaster.suspend()
        processes = [postmaster, *postmaster.children()]
        try:
            _signal(processes, signal.SIGSTOP)
            yield
        finally:
            _signal(processes, signal.SIGCONT)

    def execute(self, statement, database="postgres"):
        with psycopg.connect(self.local_url(database), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def set(self, name, value):
        self.execute(f"ALTER SYSTEM SET {name} = '{value}'")
        self.execute("SELECT pg_reload_conf()")
        eventually(lambda: self.execute(f"SHOW {name}") == [(value,)])

    def promote(self):
        assert self.execute("SELECT pg_promote()") == [(True,)]

    def new_database(self, options=""):
        name = f"muse_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name} {options}")
        return f"postgresql://muse@{self.address}/{name}"

    def local_url(self, database="postgres"):
        return f"postgresql://muse@/{database}?host={self._folder}&port={self.port}"

    def __exit__(self, *_):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()
        shutil.rmtree(self._folder)

    def _run(self, program, *options):
        command = programs() / program, "--pgdata=data", "--username=muse", "--no-sync", *options
        subprocess.run(
            [*self._as_user, *command], check=True, cwd=self._folder, stdout=subprocess.DEVNULL
        )

    def _configure(self, **settings):
        with (self._folder / "data/postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def _secure(self, tls):
        for source, name in ((tls.certificate, "server.crt"), (tls.key, "server.key")):
            shutil.chown(path := shutil.copy(source, self._folder / "data" / name), "nobody")
            path.chmod(0o600)
        self._configure(ssl="on")
        kinds = "local {} all trust\nhostssl {} all samenet scram-sha-256\n"
        rules = (kinds.format(each, each) for each in ("all", "replication"))
        (self._folder / "data/pg_hba.conf").write_text("".join(rules))


class PgBouncer(contextlib.AbstractContextManager):
    """In transaction mode. Each transaction gets another of its few connections than the last."""

    def __init__(self, postgres, connections):
        self._folder, as_user = _own_folder("muse-pgbouncer-")
        self._postgres, port = postgres, free_port()
        self.address = f"127.0.0.1:{port}"
        (self._folder / "users").write_text('"muse" ""\n')
        (self._folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={postgres.ip} port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\n"
            f"default_pool_size = {connections}\nserver_round_robin = 1\n"
        )
        self._process = subprocess.Popen(
            [*as_user, "pgbouncer", "--quiet", "pgbouncer.ini"], cwd=self._folder
        )
        eventually(lambda: _answers(f"postgresql://muse@{self.address}/postgres"))

    def new_database(self):
        return self._postgres.new_database().replace(self._postgres.address, self.address)

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)
