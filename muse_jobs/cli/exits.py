"""How a process of ours ends: one line on standard error, and the exit code of its cause."""

import atexit
import gc
import sys
from collections.abc import Callable

from muse_jobs.cli.extras import explain_missing
from muse_jobs.cli.signals import interruptible
from muse_jobs.environment import collect_garbage_seldom, disable_telemetry
from muse_jobs.errors import MuseError


def run_to_exit(program: Callable[[], object]) -> None:
    disable_telemetry()
    collect_garbage_seldom()
    atexit.register(gc.freeze)  # Or Python's last collections walk every library, for 0.3 s.
    try:
        with interruptible():
            program()
    except MuseError as error:
        _fail(str(error), error.exit_code)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except ModuleNotFoundError as error:
        _fail(explain_missing(error.name, "".join(sys.argv[1:2])), 1)


def _fail(message: str, exit_code: int) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(exit_code)
