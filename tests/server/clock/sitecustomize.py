"""On the PYTHONPATH, this moves a process's calendar by the days in the file `DAYS_AHEAD`."""

import os
import sys
import time
from pathlib import Path

_real, _days = time.time_ns, Path(os.environ["DAYS_AHEAD"])


def _ahead():
    return _real() + int(_days.read_text()) * 86_400 * 10**9


def _seconds():
    """`date.today()` calls this. So does gRPC, whose deadlines must keep to its own C clock."""
    return (_ahead() if "today" in sys._getframe(1).f_code.co_names else _real()) / 1e9


time.time_ns, time.time = _ahead, _seconds
