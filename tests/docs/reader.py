"""Someone who types a page's commands into a shell, one after another.

Servers and other programs are always real processes, and so is every command of the tutorial. On
other pages, the remaining `muse` commands run in this process, and Ray's tasks are plain calls,
because each start of Ray costs ten seconds or more. Training and export are real on every page.
"""

import io
import os
import re
import shlex
import signal
import subprocess
import sys
import sysconfig
from contextlib import AbstractContextManager, chdir, contextmanager, nullcontext, redirect_stdout
from datetime import date
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

from muse_jobs.cli.app import build_app
from muse_jobs.cli.options import CHECK_FAILED
from muse_jobs.cli.processes import READY
from tests.deploy.tools import missing
from tests.docs.pages import blocks_of, commands_in, flags_of, muse_arguments, subcommand
from tests.server.harness import eventually
from tests.support import ROOT

SERVERS = "serve", "gateway", "shard-server"
SMALLER = {
    "simulate": "--seekers 600 --ads 150",
    "train": "--test-share 0.4",
    "audit": "--outcome wage",
    "loadtest": "--rate 20 --duration 1 --warm-up 0",
    "check-triton": "--calls 1 --batch 1",
    "--taxonomy": "--matcher lexical",
}
"""Added to a command that has this word. The last of an option's values holds."""
_END = "[ended] "
_PRELUDE = f"""
trap 'kill $(jobs -p); wait' EXIT
await() {{
    until grep -qs '^{READY}' "$1"; do
        kill -0 $! || {{ cat "$1"; return 1; }}
        sleep 0.1
    done
}}"""


class Reader(AbstractContextManager):
    def __init__(self, folder, port_for, real_ray=False):
        """`port_for` gives the port to use for one that the page names."""
        self._folder, self._port_for, self._real_ray = folder, port_for, real_ray
        self._servers, self._foreground = 0, None
        self._names = {}
        path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
        self._shell = subprocess.Popen(
            ["bash"],
            cwd=folder,
            env=os.environ | {"PATH": path},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self._type(_PRELUDE)

    def __exit__(self, *_):
        try:
            self._shell.communicate(timeout=60)
        except subprocess.TimeoutExpired:
            os.killpg(self._shell.pid, signal.SIGKILL)
            raise

    def follow(self, page):
        """Runs the page's blocks in order. Returns what each printed, by its text."""
        printed = {}
        for block in blocks_of(page):
            if block.file_name:
                (self._folder / block.file_name).write_text(block.to_run)
            elif run := {"python": self.run_python, "sh": self.run_shell}.get(block.language):
                printed[block.to_run] = run(block.to_run)
        return printed

    def run_python(self, code):
        """A block may use the names of the page's earlier blocks."""
        with (
            chdir(self._folder),
            patch.dict(os.environ, MUSE_TOKEN="0123456789abcdef"),
            redirect_stdout(io.StringIO()) as printed,
        ):
            exec(re.sub(r"timeout=[\d.]+", "timeout=60", self._local(code)), self._names)
        return printed.getvalue()

    def run_shell(self, script):
        """Returns what it printed."""
        return "".join(self._run(self._local(command)) for command in commands_in(script))

    def _local(self, text):
        """Free ports in place of the manual's, loopback for any host, and today for any day."""
        text = re.sub(r"--at [\d-]+", f"--at {date.today()}", text)
        text = re.sub(r"0\.0\.0\.0|[\w.]+\.example\.org", "127.0.0.1", text)
        return re.sub(r"(?:(?<=:)|(?<=port ))\d{4,5}\b", lambda n: str(self._port_for(n[0])), text)

    def _run(self, command):
        program, arguments = command.split()[0], muse_arguments(command)
        if program == "make":  # .ci/run does these in earnest.
            return self._type(f"make --dry-run -C {shlex.quote(str(ROOT))}{command[4:]}")
        if arguments is None:
            if program == "grpcurl" and not self._type("type -p grpcurl || true").strip():
                missing(program)
            return self._type(command)
        arguments += [word for key in SMALLER if key in arguments for word in SMALLER[key].split()]
        for flag, default in (("--port", "port 50051"), ("--server", "127.0.0.1:50051")):
            if flag in flags_of(subcommand(arguments)[0]) and flag not in arguments:
                arguments += [flag, self._local(default).removeprefix("port ")]
        if arguments[0] in SERVERS:
            return self._serve(arguments, in_background=command.endswith("&"))
        if self._real_ray:
            return self._type(f"muse {shlex.join(arguments)}")
        return self._call(arguments)

    def _serve(self, arguments, in_background):
        if self._foreground:  # The reader presses Ctrl-C.
            self._type(f"kill {self._foreground}; wait {self._foreground}")
        self._servers += 1
        log = f"server-{self._servers}.log"
        self._type(f"muse {shlex.join(arguments)} >{log} 2>&1 & await {log}")
        self._foreground = None if in_background else self._type("echo $!").strip()
        return ""

    def _call(self, arguments):
        exported = self._type("env | grep ^MUSE_ || true").split("\n")
        variables = dict(line.split("=", 1) for line in exported if line)
        # On so little data, a gate may well fail.
        fine = (0, CHECK_FAILED) if {"--max-gap", "--max-drop"} & set(arguments) else (0,)

        def attempt():
            with chdir(self._folder), without_ray():
                result = CliRunner().invoke(build_app(), arguments, env=variables)
            print("$ muse", *arguments, f"\n{result.output}", result.exception or "")
            return result if result.exit_code in fine else None

        # A gateway takes a moment to find a new shard server.
        result = eventually(attempt) if "--server" in arguments else attempt()
        assert result, f"muse {shlex.join(arguments)} failed"
        return result.stdout

    def _type(self, command):
        self._shell.stdin.write(f"{{ {command}\n}} </dev/null; printf '\\n{_END}%s\\n' $?\n")
        self._shell.stdin.flush()
        printed = ""
        for line in self._shell.stdout:
            if line.startswith(_END):
                assert line == f"{_END}0\n", f"{command}\n{printed}"
                return printed
            printed += line
        raise AssertionError(f"{command} ended the shell\n{printed}")


@contextmanager
def without_ray():
    def task(function):
        function.remote = function
        return function

    ray = module_from_spec(ModuleSpec("ray", None))
    vars(ray).update(
        init=lambda **_: None,
        shutdown=lambda: None,
        nodes=lambda: [{"Alive": True, "Resources": {"CPU": 1}}],
        wait=lambda results, **_: (results, []),
        remote=lambda **_: task,
        get=lambda result: result,
    )
    with pytest.MonkeyPatch.context() as patched:
        patched.setitem(sys.modules, "ray", ray)
        patched.setattr("muse_training.cluster.session.handlers_lent", nullcontext)
        yield
