"""The gateway under test: how to reach it, a check before the run, and the clean-up after it."""

from dataclasses import dataclass
from itertools import islice
from types import ModuleType
from typing import Any

import grpc

from muse_jobs import Client, MuseError, RecommendResponse, Tls
from muse_jobs.client.connection import QUICK_RECONNECTS, bearer, channel_credentials, proxy_options
from muse_jobs.errors import from_rpc_error
from muse_jobs.v1.catalogue_pb2 import UpsertAdRequest
from muse_loadtest.load.calls import RECOMMEND, Calls

_TIMEOUT_SECONDS = 30
_MOST_FILTERS_CHECKED = 100
_BATCH = 1_000
_OPTIONS = [
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.use_local_subchannel_pool", 1),  # Or a process's channels would share one connection.
    ("grpc.enable_retries", 0),  # They would hide errors, and add to the load.
    ("grpc.max_receive_message_length", -1),
    *QUICK_RECONNECTS,
]


@dataclass(frozen=True)
class Gateway:
    address: str
    tls: Tls | None = None
    token: str | None = None

    def channel(self, api: ModuleType) -> Any:
        """`api` is `grpc` or `grpc.aio`."""
        options = _OPTIONS + proxy_options(self.address)
        if self.tls:
            return api.secure_channel(self.address, channel_credentials(self.tls), options)
        return api.insecure_channel(self.address, options)

    def check(self, calls: Calls) -> str:
        """A wrong address, token or filter is an error now, not a run of failures.

        Returns the id of the model that answers.
        """
        seekers, metadata = calls.profiles[:1] + calls.seeker_ids[:1], bearer(self.token)
        filters = islice(dict.fromkeys(calls.filters), _MOST_FILTERS_CHECKED)
        requests = [*seekers[1:], *(seekers[0] + each for each in filters)]
        with self.channel(grpc) as channel:
            recommend = channel.unary_unary(RECOMMEND)
            try:
                for request in requests:
                    answer = recommend(request, timeout=_TIMEOUT_SECONDS, metadata=metadata)
            except grpc.RpcError as error:
                raise self._named(from_rpc_error(error)) from error
        self.delete_ads(calls.upserts[:1])  # A run that could not clean up must not start.
        return RecommendResponse.FromString(answer).model_id

    def delete_ads(self, upserts: list[bytes]) -> None:
        ids = [UpsertAdRequest.FromString(each).ad.ad_id for each in upserts]
        if not ids:
            return
        with Client(self.address, timeout=_TIMEOUT_SECONDS, token=self.token, tls=self.tls) as own:
            try:
                for start in range(0, len(ids), _BATCH):
                    own.delete_ads(ids[start : start + _BATCH])
            except MuseError as error:
                prefix = ids[0].rpartition("-")[0]
                raise self._named(error, f"cannot delete the ads {prefix}-*: ") from error

    def _named(self, error: MuseError, doing: str = "") -> MuseError:
        return type(error)(f"{self.address}: {doing}{error}")
