import os
import pty
import subprocess
import sys

WORK = """
from muse_jobs.cli.progress import progress_bar
with progress_bar("Exporting [/odd] name", 2) as advance:
    print("a result")
    advance(1)
"""


def work(stderr):
    variables = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "100"}
    command = sys.executable, "-c", WORK
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=stderr, env=variables, check=True)


def test_a_pipe_gets_no_bar_even_if_colour_is_forced():
    ended = work(subprocess.PIPE)
    assert (ended.stdout, ended.stderr) == (b"a result\n", b"")


def test_a_terminal_gets_the_bar_and_a_redirected_output_keeps_its_lines():
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", 0) as shown, os.fdopen(terminal, "wb") as stderr:
        assert work(stderr).stdout == b"a result\n"
        assert b"Exporting [/odd] name" in shown.read(4_096)
