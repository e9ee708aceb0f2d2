"""Whether Triton answers, so that a server which depends on it can say so."""

import logging
import threading
import time

from muse_jobs.client.connection import Tls
from muse_jobs.model.runtimes.triton import is_live, open_client

_POLL_SECONDS = 0.5
_log = logging.getLogger(__name__)


class TritonWatch:
    """Polls Triton, since a server that reports a fault gets no calls to show that it is over."""

    def __init__(self, url: str, tls: Tls | None) -> None:
        self._url, self._client = url, open_client(url, tls)
        self.answers = True
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        while True:
            if is_live(self._client) != self.answers:
                self.answers = not self.answers
                state = "answers again" if self.answers else "does not answer"
                _log.warning("Triton at %s %s", self._url, state)
            time.sleep(_POLL_SECONDS)
