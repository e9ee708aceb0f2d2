"""Starting a gateway: its links to the shard servers, then its services."""

import asyncio

from muse_jobs.ab_tests.definition import Experiment
from muse_jobs.model.folder import Model
from muse_server.api.admin import AdminServicer
from muse_server.api.catalogue import CatalogueServicer
from muse_server.api.recommendation import RecommendationServicer
from muse_server.api.server import Host
from muse_server.api.titles import TitleServicer
from muse_server.cluster.replica_pool import ReplicaPool
from muse_server.cluster.runtimes import Runtimes
from muse_server.gateway.admission import Admission
from muse_server.gateway.recommender import Recommender
from muse_server.gateway.release_manager import ReleaseManager
from muse_server.gateway.rollout import Rollouts
from muse_server.gateway.store import Store
from muse_server.options import GatewayOptions


async def serve_gateway(
    host: Host,
    port: int,
    model: Model,
    replica_pool: ReplicaPool,
    store: Store,
    runtimes: Runtimes,
    gateway_options: GatewayOptions,
) -> None:
    experiment = Experiment.read(gateway_options.experiment) if gateway_options.experiment else None
    serving = ReleaseManager(model, replica_pool, runtimes, gateway_options)
    admission = Admission(gateway_options.max_requests, gateway_options.latency_target_ms / 1e3)
    recommender = Recommender(serving, store, admission)
    servicers = {
        "muse_jobs.v1.RecommendationService": RecommendationServicer(recommender, experiment),
        "muse_jobs.v1.TitleService": TitleServicer(lambda: serving.current.encoder.read_titles),
        "muse_jobs.v1.CatalogueService": CatalogueServicer(store),
        "muse_jobs.v1.AdminService": AdminServicer(
            serving, replica_pool, Rollouts(serving, replica_pool, store, recommender)
        ),
    }
    identifying = asyncio.create_task(_identify(store, replica_pool))
    tasks = [asyncio.create_task(replica_pool.discover())]
    try:
        await serving.start()
        tasks += map(asyncio.create_task, (serving.follow(), host.serve(servicers, port)))
        # A gateway that has stopped following the cluster must end, not go on with old routes.
        (ended, *_), _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        ended.result()
    finally:
        for task in (identifying, *tasks):
            task.cancel()
        await replica_pool.close()


async def _identify(store: Store, replica_pool: ReplicaPool) -> None:
    """The database may be down when the gateway starts."""
    while (catalogue_id := await store.catalogue_id()) is None:  # noqa: ASYNC110
        await asyncio.sleep(1)
    replica_pool.catalogue_id = catalogue_id
