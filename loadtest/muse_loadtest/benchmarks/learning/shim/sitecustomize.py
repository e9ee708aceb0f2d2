"""On the PYTHONPATH, this moves a process's calendar by the seconds in the file `CLOCK_AHEAD`."""

import os
import sys
import time
from pathlib import Path

_real, _file = time.time_ns, Path(os.environ["CLOCK_AHEAD"])


def _ahead() -> int:
    return _real() + int(_file.read_text()) * 10**9


def _seconds() -> float:
    """`date.today()` calls this. So does gRPC, whose deadlines must keep to its own C clock."""
    return (_ahead() if "today" in sys._getframe(1).f_code.co_names else _real()) / 1e9


time.time_ns, time.time = _ahead, _seconds
