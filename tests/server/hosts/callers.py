"""The callers' host: steady reads and writes through one client with its default deadline.

It is a process of its own, since gRPC's threads would not follow a test into a namespace. The test
steers it through a socket file.
"""

import itertools
import sys
import threading
import time
from collections import Counter, deque
from multiprocessing.managers import BaseManager

from muse_jobs import Ad, Client, Event, MuseError, Seeker

KINDS = "recommend", "recommend_stored", "write_ads", "write_seekers"
KEY = b"callers"
_THREADS_OF_EACH, _ADS_KEPT = 2, 20


class Callers:
    def __init__(self, targets, tls, token):
        """`targets` are the name of all gateways, then each one's own."""
        self._clients = {each: Client(each, tls=tls, token=token) for each in targets}
        self._client, self._numbers = self._clients[targets[0]], itertools.count()
        self._lock, self._stopping, self._threads = threading.Lock(), threading.Event(), []
        self._succeeded, self._failures, self._slowest = Counter(), [], 0.0
        self._ads, self._deleted, self._seekers = deque(), [], []
        self._client.upsert_seekers([Seeker(seeker_id="regular")])
        self._client.upsert_ads([Ad(ad_id="applied-to")])

    def call(self, target, method, options):
        return getattr(self._clients[target], method)(**options)

    def start(self):
        self._stopping.clear()
        self._failures, self._slowest = [], 0.0
        kinds = KINDS * _THREADS_OF_EACH
        self._threads = [threading.Thread(target=self._repeat, args=[kind]) for kind in kinds]
        for thread in self._threads:
            thread.start()

    def stop(self):
        """The kind and the error of each call that failed, and the longest that a step took."""
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        return self._failures, self._slowest

    def succeeded(self):
        return self._succeeded.copy()

    def acknowledged(self):
        """The ids of the ads that stand, of those deleted, and of the seekers with an event."""
        return set(self._ads), set(self._deleted), set(self._seekers)

    def _repeat(self, kind):
        while not self._stopping.wait(0.15):
            started = time.monotonic()
            try:
                getattr(self, f"_{kind}")()
                with self._lock:
                    self._succeeded[kind] += 1
            except Exception as error:
                self._failures.append((kind, repr(error)))
            self._slowest = max(self._slowest, time.monotonic() - started)

    def _recommend(self):
        answer = self._client.recommend(Seeker())
        if answer.unavailable_regions or len(answer.matches) != 10:
            raise MuseError(f"the answer lacks {answer.unavailable_regions}")

    def _recommend_stored(self):
        self._client.recommend(seeker_id="regular", ad_fields=["title"], require_complete=True)

    def _write_ads(self):
        self._client.upsert_ads([Ad(ad_id=(ad_id := f"written-{next(self._numbers)}"))])
        self._ads.append(ad_id)
        if len(self._ads) > _ADS_KEPT:
            self._client.delete_ads([oldest := self._ads.popleft()])
            self._deleted.append(oldest)

    def _write_seekers(self):
        seeker_id = f"written-{next(self._numbers)}"
        self._client.upsert_seekers([Seeker(seeker_id=seeker_id)])
        event = Event(kind=Event.APPLIED, seeker_id=seeker_id, ad_id="applied-to")
        self._client.record_events([event])
        self._seekers.append(seeker_id)


class Steering(BaseManager):
    pass


Steering.register("Callers", Callers)

if __name__ == "__main__":
    server = Steering(sys.argv[1], KEY).get_server()
    print("ready", flush=True)
    server.serve_forever()
