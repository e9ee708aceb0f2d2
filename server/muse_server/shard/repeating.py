"""Background work that outlasts its failures."""

import logging
import threading
from collections.abc import Callable

from muse_jobs.errors import MuseError

_log = logging.getLogger(__name__)


def repeat(step: Callable[[], None], seconds: float, until: threading.Event) -> None:
    """Keeps calling `step` even if it fails, and logs only the first failure in a row."""
    failing = False
    while not until.wait(max(seconds, failing)):
        try:
            step()
            failing = False
        except Exception as error:
            if not failing:
                known = isinstance(error, MuseError | OSError)
                _log.error("%s; trying again", error if known else "failed", exc_info=not known)
            failing = True
