"""A real PostgreSQL on loopback, which a test may kill."""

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


def programs():
    """Debian keeps the server's programs off the PATH."""
    folders = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    initdb = shutil.which("initdb", path=os.pathsep.join(folders))
    return initdb and Path(initdb).parent


def _signal(processes, number):
    for each in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            each.send_signal(number)


class Postgres(contextlib.AbstractContextManager):
    def __init__(self):
        self.port, self._folder = free_port(), Path(tempfile.mkdtemp(prefix="muse-postgres-"))
        self._as_user = {"cwd": self._folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(self._folder, "nobody")
            self._as_user["user"] = "nobody"
        options = "--username=muse", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"
        subprocess.run([programs() / "initdb", "data", *options], check=True, **self._as_user)
        self.start()

    def start(self):
        options = "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""
        self._process = subprocess.Popen(
            [programs() / "postgres", *options], stderr=subprocess.DEVNULL, **self._as_user
        )
        eventually(self._answers)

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

    def new_database(self, options=""):
        name = f"muse_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self._url(name)

    def __exit__(self, *_):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()
        shutil.rmtree(self._folder)

    def _url(self, name):
        return f"postgresql://muse@127.0.0.1:{self.port}/{name}"

    def _answers(self):
        with contextlib.suppress(psycopg.OperationalError), psycopg.connect(self._url("postgres")):
            return True
